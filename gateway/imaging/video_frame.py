"""A video's frame as a player shows it: deinterlaced, cropped, upright, with square pixels."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

import av
import cv2
import numpy as np
from av.filter import Graph
from av.video.reformatter import ColorRange

from gateway.errors import InvalidOption
from gateway.geometry.arrays import Pixels
from gateway.imaging.container_crop import NO_CROP, Crop, container_crop
from gateway.imaging.picture import Picture
from gateway.imaging.stamps import READ_FAULTS

# The narrowest pixels that recorders use are 1:3, and the widest 32:11. This also bounds memory.
_MOST_STRETCH = 4
# In these, the container's pixel shape overrules the codec's. Elsewhere it can change midway.
_SHAPE_IN_CONTAINER = ("mov", "matroska", "avi", "asf")
# Colour matrices, by their numbers in H.273. FFmpeg's converter refuses all but the first set.
_CONVERTIBLE, _YCGCO, _BT2020 = (0, 1, 2, 4, 5, 6, 7, 9), 8, 9
_YCGCO_TO_RGB = np.array([[1, -1, 1, 0], [1, 1, 0, -128], [1, -1, -1, 256]], np.float32)

_LEAST_SIDE = 16
# A comb is a patch in which this share of the pixels zigzag by so many shades, line after line.
# None of 322 photos of COCO and WIDER FACE has one, and 59 of 60 do once a field is moved 3 px.
_PATCH, _COMBED_SHARE, _TOOTH, _LINES = 16, 0.3, 8, 11


@dataclass(frozen=True)
class Display:
    """How a frame is stored. Phones record sideways or mirrored, and say so beside the pixels."""

    crop: Crop = NO_CROP
    matrix: tuple[int, ...] | None = None
    turns: int = 0
    pixel_aspect: Fraction = Fraction(1)
    is_ycgco: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Display":
        return frame.opaque if isinstance(frame.opaque, cls) else cls()

    def shown(self, stored: Pixels) -> Pixels:
        left, top, right, bottom = self.crop
        kept = stored[top : -bottom or None, left : -right or None]
        return np.ascontiguousarray(np.rot90(kept[:: self._row_step], self.turns))

    def stored(self, shown: Pixels) -> Pixels:
        return np.ascontiguousarray(np.rot90(shown, -self.turns)[:: self._row_step])

    @property
    def _row_step(self) -> int:
        m = self.matrix
        return -1 if m and m[0] * m[4] < m[1] * m[3] else 1


def parse_aspect_ratio(text: str | float) -> float:
    """Width over height, from `16:9`, `16/9` or `1.78`."""
    found = re.fullmatch(r"\s*(\d{1,5}(?:\.\d*)?)\s*(?:[:/x]\s*([1-9]\d{0,4})\s*)?", str(text))
    if not found or not 1 / 8 <= (ratio := float(found[1]) / int(found[2] or 1)) <= 8:
        raise ValueError("it should be a width and a height, like 16:9")
    return ratio


def as_played(
    decoded: Iterable[av.VideoFrame], stream: av.VideoStream, *, find_interlacing: bool = False
) -> Iterator[av.VideoFrame]:
    """Every reader's frames pass through here, since `as_shown` needs what only a stream knows."""
    crop = container_crop(stream)
    return _deinterlaced((_noted(frame, stream, crop) for frame in decoded), find_interlacing)


def _noted(frame: av.VideoFrame, stream: av.VideoStream, crop: Crop) -> av.VideoFrame:
    stated = [stream.codec_context.sample_aspect_ratio, stream.sample_aspect_ratio]
    if stream.container.format.name.startswith(_SHAPE_IN_CONTAINER):
        stated.reverse()
    credible = (shape for shape in stated if shape and _is_credible(float(shape)))
    matrix = frame.side_data.get("DISPLAYMATRIX")
    frame.opaque = Display(
        crop if sum(crop[::2]) < frame.width and sum(crop[1::2]) < frame.height else NO_CROP,
        None if matrix is None else tuple(np.frombuffer(bytes(matrix), np.int32).tolist()),
        round(frame.rotation / 90),
        next(credible, Fraction(1)),
        frame.colorspace == _YCGCO,
    )
    if frame.colorspace not in _CONVERTIBLE:
        frame.colorspace = _BT2020  # the nearest to the others, which are all for wide colour
    return frame


def as_shown(frame: av.VideoFrame, aspect_ratio: float | None = None) -> Picture:
    """The height is kept and the width corrected. `aspect_ratio` overrules what the video says."""
    display = Display.of(frame)
    stored = _from_ycgco(frame) if display.is_ycgco else frame.to_ndarray(format="rgb24")
    upright = display.shown(np.asarray(stored, np.uint8))
    height, width = upright.shape[:2]
    stretch = float(1 / display.pixel_aspect if display.turns % 2 else display.pixel_aspect)
    if aspect_ratio and not _is_credible(stretch := aspect_ratio * height / width):
        raise InvalidOption(
            f"aspect_ratio would stretch or squeeze the video's {width}x{height} pixels more than "
            f"{_MOST_STRETCH} times; give the picture's width and then its height, like 16:9."
        )
    if (shown_width := max(round(width * stretch), 1)) != width:
        method = cv2.INTER_LINEAR if shown_width > width else cv2.INTER_AREA
        upright = np.asarray(cv2.resize(upright, (shown_width, height), interpolation=method))
    return Picture(upright, shown_width, height, "video")


def _is_credible(stretch: float) -> bool:
    return 1 / _MOST_STRETCH <= stretch <= _MOST_STRETCH


def _from_ycgco(frame: av.VideoFrame) -> Pixels:
    planes = frame.to_ndarray(format="yuv444p", dst_color_range=ColorRange.JPEG, channel_last=True)
    return cv2.transform(np.ascontiguousarray(planes, np.uint8), _YCGCO_TO_RGB)


def _deinterlaced(frames: Iterable[av.VideoFrame], find_unmarked: bool) -> Iterator[av.VideoFrame]:
    """An interlaced frame holds two moments, in alternate lines. This gives the first of each.

    Until a frame is interlaced, none is held back.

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
    except READ_FAULTS:  # damage is raised after the good frames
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
                whole.opaque = frame.opaque
                if frame.time_base:
                    whole.time_base = frame.time_base
                yield whole if is_interlaced else frame


def _form(frame: av.VideoFrame) -> tuple[int, int, str]:
    return frame.width, frame.height, frame.format.name
