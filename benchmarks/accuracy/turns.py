"""Photos that are sideways or upside down, with no EXIF to say so."""

from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.accuracy.attributes import Scores, held_out, largest
from benchmarks.accuracy.service import Service, as_jpeg
from gateway.analysis.pairing import corners
from gateway.geometry import boxes
from gateway.geometry.rotation import TURNS, Rotation

_ROLL_TOLERANCE = 10


def score_turned_portraits(service: Service, data: Path) -> Scores:
    rows = held_out(data, "smile", service.half)
    for degrees in TURNS:  # Pillow turns anticlockwise, so this is also the right `rotation`
        files = (as_jpeg(Image.open(row["file"]).rotate(degrees, expand=True)) for row in rows)
        right = []
        for row, found in zip(rows, service.analyze(files, features="attributes"), strict=True):
            face = largest(found.faces)
            off = face.pose.roll + degrees - float(row["roll"]) if face and face.pose else 180
            level = abs((off + 180) % 360 - 180) <= _ROLL_TOLERANCE
            right.append(level and found.image.rotation == degrees)
        yield f"GENKI turned by {degrees}: right rotation and roll", float(np.mean(right))


def score_turned_groups(service: Service, data: Path) -> Scores:
    photos = sorted((data / "faces").rglob("*.jpg"))[1::2]  # the others were used in tuning
    upright = list(service.analyze((as_jpeg(Image.open(p)) for p in photos), features="faces"))
    wrong = [found.image.rotation not in (0, None) for found in upright]
    yield "WIDER upright: share of photos given another rotation", float(np.mean(wrong))
    for degrees in TURNS[1:]:
        files = (as_jpeg(Image.open(photo).rotate(degrees, expand=True)) for photo in photos)
        hits: list[bool] = []
        for before, after in zip(upright, service.analyze(files, features="faces"), strict=True):
            turn = Rotation(degrees, after.image.width, after.image.height)
            again = turn.boxes(corners(after.faces or []))
            hits += list((boxes.ious(corners(before.faces or []), again) > 0.5).any(axis=1))
        yield (
            f"WIDER turned by {degrees}: faces found, of those found upright",
            float(np.mean(hits)),
        )
