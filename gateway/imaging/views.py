"""Fits a picture, or parts of it, into model frames, each with its way back."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gateway.geometry.arrays import Pixels
from gateway.geometry.rotation import Rotation
from gateway.imaging.picture import Picture, resized

Fit = Literal["letterbox", "letterbox_centred", "stretch"]
Region = tuple[float, float, float, float]
Size = tuple[int, int]  # width and height

_MOST_TILES = 11
_TILE_OVERLAP = 64  # frame pixels: any smaller face lies whole in some tile
_MOST_TILE_ZOOM = 2.0
LEAST_TILE_GAIN = 1.2


@dataclass(frozen=True)
class Placement:
    """Where a region of the user's image lies inside a model frame."""

    region: Region  # in the turned picture, if it was turned
    scale: tuple[float, float]
    corner: tuple[int, int]
    turn: Rotation | None = None  # what the image was given before the region was cut from it

    @property
    def image_region(self) -> Region:
        return self._turned_back(self.region)

    def to_image(self, x: float, y: float) -> tuple[float, float]:
        point = self._to_picture(x, y)
        return tuple(self.turn.back.points(np.array(point)).tolist()) if self.turn else point

    def box_to_image(self, x1: float, y1: float, x2: float, y2: float) -> Region:
        """Clipped to the region, so a box that lay in the padding is left with no area."""
        (x1, y1), (x2, y2) = self._to_picture(x1, y1), self._to_picture(x2, y2)
        left, top, right, bottom = self.region
        x1, y1 = max(x1, left), max(y1, top)
        return self._turned_back((x1, y1, max(min(x2, right), x1), max(min(y2, bottom), y1)))

    @property
    def degrees(self) -> int:
        """How far clockwise the frame shows the image turned."""
        return self.turn.degrees if self.turn else 0

    def _to_picture(self, x: float, y: float) -> tuple[float, float]:
        return (
            (x - self.corner[0]) / self.scale[0] + self.region[0],
            (y - self.corner[1]) / self.scale[1] + self.region[1],
        )

    def _turned_back(self, box: Region) -> Region:
        return tuple(self.turn.back.boxes(np.array(box)).tolist()) if self.turn else box

    def box_to_frame(self, x1: float, y1: float, x2: float, y2: float) -> Region:
        """Of a picture that was not turned."""
        (across, down), (left, top) = self.scale, self.region[:2]
        x, y = self.corner[0] - left * across, self.corner[1] - top * down
        return x + x1 * across, y + y1 * down, x + x2 * across, y + y2 * down


@dataclass(frozen=True)
class View:
    """A region at the frame's scale. The padding is added only as the frame is written."""

    pixels: Pixels
    placement: Placement

    @property
    def extent(self) -> Size:
        """From the frame's top left, to where only padding follows."""
        (left, top), (height, width) = self.placement.corner, self.pixels.shape[:2]
        return left + width, top + height

    def paste_into(self, frame: Pixels) -> None:
        (left, top), (right, bottom) = self.placement.corner, self.extent
        frame[top:bottom, left:right] = self.pixels

    def fill(self, frame: Pixels, padding: int = 0) -> None:
        if self.pixels.shape != frame.shape:
            frame.fill(padding)
        self.paste_into(frame)


def frame_scale(frame: Size, width: float, height: float) -> float:
    return min(frame[0] / width, frame[1] / height)


def fitted_size(frame: Size, width: int, height: int) -> Size:
    scale = frame_scale(frame, width, height)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def whole_view(picture: Picture, frame: Size, fit: Fit) -> View:
    size = frame if fit == "stretch" else fitted_size(frame, picture.width, picture.height)
    centred = (frame[0] - size[0]) // 2, (frame[1] - size[1]) // 2
    corner = centred if fit == "letterbox_centred" else (0, 0)
    return cut(picture, (0, 0, picture.width, picture.height), size, corner)


def cut(picture: Picture, region: Region, size: tuple[int, int], corner: tuple[int, int]) -> View:
    """The region grows to whole decoded pixels, and its placement says so."""
    rows, columns = picture.pixels.shape[:2]
    across, down = columns / picture.width, rows / picture.height
    x1, y1 = math.floor(region[0] * across), math.floor(region[1] * down)
    x2, y2 = min(math.ceil(region[2] * across), columns), min(math.ceil(region[3] * down), rows)
    region = x1 / across, y1 / down, x2 / across, y2 / down
    scale = size[0] / (region[2] - region[0]), size[1] / (region[3] - region[1])
    pixels = resized(picture.pixels[y1:y2, x1:x2], *size)
    return View(pixels, Placement(region, scale, corner, picture.turn))


def _overlap(side: int) -> int:
    return min(_TILE_OVERLAP, side // 2)


def tile_scale(frame: Size, width: int, height: int, most_tiles: int = _MOST_TILES) -> float:
    """The largest scale that so many overlapping tiles cover; the frame's if that gains little."""

    def covered(tiles: int, side: int) -> int:
        return tiles * (side - _overlap(side)) + _overlap(side)

    best = max(
        min(covered(n, frame[0]) / width, covered(most_tiles // n, frame[1]) / height)
        for n in range(1, most_tiles + 1)
    )
    scale, whole = min(best, _MOST_TILE_ZOOM), frame_scale(frame, width, height)
    return scale if scale >= whole * LEAST_TILE_GAIN else whole


def tile_regions(region: Region, scale: float, frame: Size) -> list[Region]:
    """Overlapping parts that cover the region, and each fit the frame at that scale."""

    def spans(first: float, last: float, side: int) -> list[tuple[float, float]]:
        span = min(side / scale, length := last - first)
        count = math.ceil((length * scale - _overlap(side)) / (side - _overlap(side)) - 1e-6)
        starts = np.linspace(first, last - span, max(count, 1)).tolist()
        return [(start, start + span) for start in starts]

    across, down = spans(*region[::2], frame[0]), spans(*region[1::2], frame[1])
    return [(x1, y1, x2, y2) for y1, y2 in down for x1, x2 in across]


def tile_view(picture: Picture, region: Region, scale: float) -> View:
    x1, y1, x2, y2 = region
    width, height = (max(round(side * scale), 1) for side in (x2 - x1, y2 - y1))
    return cut(picture, region, (width, height), (0, 0))
