"""Quarter turns of a picture, and of the points and boxes in it."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from gateway.geometry.arrays import Array

TURNS = (0, 90, 180, 270)
_CV_TURNS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


def nearest_turn(degrees: float) -> int:
    return round(degrees / 90) * 90 % 360


@dataclass(frozen=True)
class Rotation:
    degrees: int  # clockwise; one of TURNS
    width: float  # of the picture before it is turned
    height: float

    @classmethod
    def of(cls, picture: Array, degrees: float) -> Self:
        return cls(nearest_turn(degrees), picture.shape[1], picture.shape[0])

    @property
    def size(self) -> tuple[float, float]:
        """Of the turned picture."""
        return (self.height, self.width) if self.degrees % 180 else (self.width, self.height)

    @property
    def back(self) -> "Rotation":
        return Rotation(-self.degrees % 360, *self.size)

    def pixels(self, picture: Array) -> Array:
        return cv2.rotate(picture, _CV_TURNS[self.degrees]) if self else picture

    def points(self, points: Array) -> Array:
        x, y = points[..., 0], points[..., 1]
        across, down = self.width - x, self.height - y
        turned = {0: (x, y), 90: (down, x), 180: (across, down), 270: (y, across)}
        return np.stack(turned[self.degrees], axis=-1)

    def boxes(self, boxes: Array) -> Array:
        one, other = self.points(boxes[..., :2]), self.points(boxes[..., 2:])
        return np.concatenate([np.minimum(one, other), np.maximum(one, other)], axis=-1)

    def __bool__(self) -> bool:
        return self.degrees != 0
