"""The parts of a camera's picture that the user has marked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from gateway.errors import InvalidOption
from gateway.geometry import boxes
from gateway.geometry.arrays import Array
from gateway.results import ImageInfo
from gateway.tracking.options import StreamOptions, ZoneKind
from gateway.tracking.tracks import Tracker

_CELLS = 64  # a box is laid over this many squares each way, and those in the zone are counted
_WHOLLY = 0.96  # a box on a screen can reach a little over its edge
_AROUND = np.array([[0, 1], [2, 1], [2, 3], [0, 3]])  # a box's corners, from its edges


@dataclass(frozen=True)
class Zone:
    name: str
    kind: ZoneKind
    corners: Array  # [N, 2], in pixels

    @property
    def bounds(self) -> Array:
        return np.concatenate([self.corners.min(axis=0), self.corners.max(axis=0)])

    def shares_of(self, found: Array) -> Array:
        """The share of each box that lies in the zone."""
        shares = np.zeros(len(found))
        for row in np.flatnonzero(boxes.overlaps(found, self.bounds[None])):
            outline = (self.corners - found[row, :2]) / boxes.sizes(found[row]) * _CELLS - 0.5
            cells = np.zeros((_CELLS, _CELLS), np.uint8)
            shares[row] = cv2.fillPoly(cells, [outline.round().astype(np.int32)], [1]).mean()
        return shares


def zones_of(options: StreamOptions, image: ImageInfo) -> list[Zone]:
    size = image.width, image.height
    return [
        *_rectangles("rest", options.rest_zone, image),
        *_rectangles("ignore", options.ignore_zone, image),
        *(Zone(zone.name, zone.kind, np.array(zone.corners) * size) for zone in options.zones),
    ]


def unignored(found: Array, zones: list[Zone], tracker: Tracker[Any], time: float) -> list[int]:
    """The rows to follow. Someone can fall in front of a screen, so no zone ends a track."""
    ignored = np.zeros(len(found), bool)
    for zone in zones:
        if zone.kind == "ignore":
            ignored |= zone.shares_of(found) >= _WHOLLY
    followed = tracker.followed(found, time) if ignored.any() else set()
    return [row for row in range(len(found)) if row in followed or not ignored[row]]


def _rectangles(kind: ZoneKind, given: Sequence[Sequence[float]], image: ImageInfo) -> list[Zone]:
    zones = []
    for number, rectangle in enumerate(given, 1):
        # No zone is meant to be one pixel, so such numbers are shares, as corners are.
        scale = [image.width, image.height] * 2 if max(rectangle) <= 1 else 1
        visible = boxes.clipped(np.array(rectangle, np.float64) * scale, image.width, image.height)
        if not boxes.areas(visible):
            raise InvalidOption(
                f"The {kind}_zone {','.join(f'{edge:g}' for edge in rectangle)} is outside the "
                f"picture, which is {image.width}x{image.height} pixels."
            )
        zones.append(Zone(f"{kind}_zone_{number}", kind, visible[_AROUND]))
    return zones
