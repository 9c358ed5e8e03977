"""Writes the annotated copy of a photo or a video. The gateway finds; the painting is done here."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
from PIL import Image

from gateway.cli.file_runs import in_order
from gateway.cli.marks import WORDS, Mark, checksum, complete_video_mark, marked_photo
from gateway.client import Client
from gateway.imaging.photo_decoder import ImageFile, PixelLimits
from gateway.imaging.picture import Picture, full_scale
from gateway.imaging.video import read_video, sample_video
from gateway.imaging.video_frame import as_shown
from gateway.options import BlurStyle
from gateway.rendering import covers, drawing
from gateway.rendering.trails import Trails
from gateway.rendering.video_copy import MOST_FRAME_PIXELS, stated_seconds, video_copy
from gateway.results import Analysis, Cover, Covers
from gateway.system.files import whole_file

# A full search is several times the work of a quick look, so only a run's first frame gets one.
_LONGEST_RUN_S, _MOST_IN_A_RUN = 0.45, 16
_SMALL_HEAD, _SURE = 0.08, 0.7  # of the picture's height; a quick look may miss a smaller one

Run = list[tuple[float, bytes]]


@dataclass(frozen=True)
class Found:
    hidden: Covers | None
    drawn: Analysis | None


@dataclass(frozen=True)
class Marking:
    """What goes on a copy. Each set of options is the API's, and `None` leaves that part off."""

    draw: dict[str, Any] | None
    hide: dict[str, Any] | None = None
    style: BlurStyle = BlurStyle.SOFT

    def find(self, client: Client, image: bytes, *, quick: bool | None = None) -> Found:
        return Found(
            None if self.hide is None else client.covers(image, **self.hide, quick=quick),
            None if self.draw is None else client.analyze(image, **self.draw),
        )


@dataclass(frozen=True)
class Sampling:
    fps: float | None  # every frame, if None
    aspect_ratio: float | None
    jobs: int


def write_photo(
    data: bytes, copy: Path, found: Found, style: BlurStyle = BlurStyle.SOFT
) -> list[str]:
    """Returns what the user should be told of the copy."""
    picture = ImageFile(data, PixelLimits()).decode(full_scale)
    canvas = Image.fromarray(picture.pixels)
    if found.hidden:
        covers.hide(canvas, found.hidden.covers, style, canvas.width / found.hidden.image.width)
    if found.drawn:
        drawing.draw(canvas, found.drawn)
    mark = Mark(found.hidden is not None, checksum(data))
    with whole_file(copy) as file:
        file.write(marked_photo(canvas, "PNG" if copy.suffix.lower() == ".png" else "JPEG", mark))
    return list(picture.warnings)


def _lacks(parts: list[str]) -> list[str]:
    return [f"Its copy leaves out {', '.join(parts)}."] if parts else []


def write_video(
    client: Client,
    path: Path,
    copy: Path,
    marking: Marking,
    sampling: Sampling,
    progress: Callable[[float], None],
    heed: Callable[[Analysis | None], None] = lambda _: None,
) -> list[str]:
    """The file is read twice at once: ahead for the gateway, and behind to be painted.

    So a cover can start before its face is first found, and no frames wait in memory for that.
    Returns what the user should be told of the copy.
    """
    drawn: deque[tuple[float, Analysis | None]] = deque()

    def covers_of(
        ahead: Iterator[list[tuple[float, Found]]],
    ) -> Iterator[tuple[float, list[Cover]]]:
        for time_s, found in chain.from_iterable(ahead):
            heed(found.drawn)
            drawn.append((time_s, found.drawn))
            yield time_s, found.hidden.covers if found.hidden else []

    seconds, mark = stated_seconds(path), Mark(marking.hide is not None, checksum(path))
    careful = {"find_interlacing": mark.hides_faces}  # the detector misses a face in two fields
    with path.open("rb") as leading, path.open("rb") as trailing, whole_file(copy) as file:
        samples = sample_video(
            leading, sampling.fps, MOST_FRAME_PIXELS, sampling.aspect_ratio, **careful
        )
        with (
            closing(samples),
            closing(
                in_order(partial(_search, client, marking), _runs(samples), sampling.jobs)
            ) as ahead,
            closing(read_video(trailing, MOST_FRAME_PIXELS, **careful)) as frames,
            video_copy(path, file, copy.suffix, WORDS, mark.details()) as video,
        ):
            trails = Trails(covers_of(ahead), max(1 / (sampling.fps or math.inf), _LONGEST_RUN_S))
            for time_s, frame in frames:
                canvas = Image.fromarray(as_shown(frame, sampling.aspect_ratio).pixels)
                covers.hide(canvas, trails.at(time_s), marking.style)
                while len(drawn) > 1 and drawn[1][0] <= time_s:
                    drawn.popleft()
                if analysis := drawn[0][1]:
                    drawing.draw(canvas, analysis)
                video.add(np.asarray(canvas), frame, time_s)
                progress(time_s / seconds)
        complete_video_mark(file, mark)
    return _lacks(video.left_out)


def _runs(samples: Iterator[tuple[float, Picture]]) -> Iterator[Run]:
    """Neighbouring frames of one shot, as JPEGs."""
    run: Run = []
    for time_s, picture in samples:
        is_full = len(run) == _MOST_IN_A_RUN or (run and time_s - run[0][0] >= _LONGEST_RUN_S)
        if run and (is_full or picture.follows_a_cut):
            yield run
            run = []
        run.append((time_s, simplejpeg.encode_jpeg(picture.pixels, quality=92)))
    yield run


def _search(client: Client, marking: Marking, run: Run) -> list[tuple[float, Found]]:
    (start_s, first), *rest = run
    found = marking.find(client, first)
    quick = found.hidden is not None and not any(
        cover.score >= _SURE and cover.height < _SMALL_HEAD * found.hidden.image.height
        for cover in found.hidden.covers
    )
    return [(start_s, found), *((t, marking.find(client, image, quick=quick)) for t, image in rest)]
