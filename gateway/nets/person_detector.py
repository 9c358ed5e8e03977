"""A user's own detector from `--weights`, once it is wrapped to look like YOLOX-Nano."""

from dataclasses import replace

from gateway.nets import yolox_nano

NET = replace(yolox_nano.NET, model="person_detector", recipes=(), default_in=(), partner=None)
