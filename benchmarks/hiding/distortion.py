"""Photos as a tipped head, or a poster seen at a slant, would look."""

from enum import StrEnum

import numpy as np
from PIL import Image

from gateway.geometry import boxes
from gateway.geometry.arrays import Array

_SQUEEZE = 0.6


class Distortion(StrEnum):
    NONE = "none"
    LEANED = "leaned"  # by 45°
    SQUEEZED = "squeezed"

    def of(self, photo: Image.Image, faces: Array) -> tuple[Image.Image, Array]:
        """A leaned face keeps its box's size, so that the same faces count, by their middles."""
        if self is Distortion.SQUEEZED:
            size = round(photo.width * _SQUEEZE), photo.height
            return photo.resize(size), faces * [_SQUEEZE, 1, _SQUEEZE, 1]
        if self is Distortion.NONE:
            return photo, faces
        leaned = photo.rotate(45, Image.Resampling.BICUBIC, expand=True)
        turn = np.array([[1, -1], [1, 1]]) / np.sqrt(2)
        centres = (boxes.centres(faces) - np.divide(photo.size, 2)) @ turn
        return leaned, boxes.around(centres + np.divide(leaned.size, 2), boxes.sizes(faces))
