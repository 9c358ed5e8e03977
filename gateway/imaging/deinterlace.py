"""An interlaced frame holds two moments, in alternate lines. A player shows one at a time."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction

import av
import cv2
import numpy as np
from av.filter import Graph

_LEAST_SIDE = 16
# A comb is a patch in which this share of the pixels zigzag by so many shades, line after line.
# None of 322 photos of COCO and WIDER FACE has one, and 59 of 60 do once a field is moved 3 px.
_PATCH, _COMBED_SHARE, _TOOTH, _LINES = 16, 0.3, 8, 11


def deinterlaced(
    frames: Iterable[av.VideoFrame], *, find_unmarked: bool = False
) -> Iterator[av.VideoFrame]:
    """One frame for each, at its first moment. Until one is interlaced, none is held back.

    A converter may keep the lines and lose the mark. `find_unmarked` looks at every frame for that.
    """
    running: _Filter | None = None
    try:
        for frame in frames:
            if running and running.form != _form(frame):
                yield from running.finish()
                running = None
            is_interlaced = min(frame.width, frame.height) >= _LEAST_SIDE and (
                frame.interlaced_frame or (find_unmarked and _is_combed(frame))
            )
            if is_interlaced and not running:
                running = _Filter(frame)
            yield from running.add(frame, is_interlaced) if running else [frame]
    except (av.FFmpegError, OSError, EOFError):  # damage is raised after the good frames
        yield from running.finish() if running else ()
        raise
    yield from running.finish() if running else ()


def _is_combed(frame: av.VideoFrame) -> bool:
    """FFmpeg's `idet` judges a whole frame, and so misses one small thing that moves quickly."""
    steps = np.diff(frame.to_ndarray(format="gray").astype(np.int16), axis=0)
    up, down = steps > _TOOTH, steps < -_TOOTH
    turns = (up[:-1] & down[1:]) | (down[:-1] & up[1:])
    teeth = cv2.erode(turns.view(np.uint8), np.ones((_LINES, 1), np.uint8), borderValue=[0])
    return bool(cv2.blur(teeth * 255, (_PATCH, _PATCH)).max() > _COMBED_SHARE * 255)


class _Filter:
    """FFmpeg's `bwdif`, which looks at the next frame before it gives this one."""

    def __init__(self, first: av.VideoFrame) -> None:
        self.form, self._graph = _form(first), Graph()
        self._waiting: deque[tuple[av.VideoFrame, bool]] = deque()
        self._graph.link_nodes(
            self._graph.add_buffer(
                width=first.width,
                height=first.height,
                format=first.format,
                time_base=first.time_base or Fraction(1, 1000),
            ),
            self._graph.add("bwdif", mode="send_frame", deint="all"),
            self._graph.add("buffersink"),
        ).configure()

    def add(self, frame: av.VideoFrame, is_interlaced: bool) -> Iterator[av.VideoFrame]:
        self._waiting.append((frame, is_interlaced))
        self._graph.vpush(frame)
        return self._ready()

    def finish(self) -> Iterator[av.VideoFrame]:
        self._graph.vpush(None)
        return self._ready()

    def _ready(self) -> Iterator[av.VideoFrame]:
        with suppress(BlockingIOError, EOFError):
            while self._waiting:
                whole = self._graph.vpull()
                frame, is_interlaced = self._waiting.popleft()
                whole.pts, whole.duration = frame.pts, frame.duration  # the filter halves the unit
                if frame.time_base:
                    whole.time_base = frame.time_base
                yield whole if is_interlaced else frame


def _form(frame: av.VideoFrame) -> tuple[int, int, str]:
    return frame.width, frame.height, frame.format.name
