"""How sharp and how well lit a face is, and the brightening that the face nets need."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Pixels, sigmoid

_SAMPLES_ACROSS = 64
_DARK = 100  # highlights below this are raised to it
_MOST_GAIN = 8

_INNER_SHARE = 0.8  # of the box, which leaves the background out
_SIDE_PX = 32  # every face is judged at one size, so its size in the picture does not count
# Tuned on half of GENKI, as it is and blurred or darkened.
_SHARP_DETAIL, _DETAIL_STEP = 0.585, 0.11
_FINE_PX, _COARSE_PX = 0.5, 1.6
_DIRECTIONS = np.arange(8) * np.pi / 8
_USUAL_DETAIL = 4.3 - 1.25 * np.cos(2 * _DIRECTIONS)  # most of a face's fine lines lie level
_LEAST_HIGHLIGHTS = 70
_BURNT_OUT, _MOST_BURNT_SHARE = 243, 0.4


def highlights(picture: Pixels) -> float:
    """From 0 to 255: the level that only a hundredth of the picture passes, in any colour."""
    step = max(min(picture.shape[:2]) // _SAMPLES_ACROSS, 1)
    red, green, blue = picture[::step, ::step].transpose(2, 0, 1)
    levels = np.maximum(np.maximum(red, green), blue).ravel()
    rank = len(levels) * 99 // 100
    return float(np.partition(levels, rank)[rank])


def well_exposed(picture: Pixels) -> Pixels:
    gain = min(_DARK / max(highlights(picture), 1), _MOST_GAIN)
    return cv2.convertScaleAbs(picture, alpha=gain) if gain > 1 else picture


def _contrasts(grey: Array, sigma: float) -> Array:
    """The strength of the second derivative along each direction."""
    smooth = cv2.GaussianBlur(grey, (0, 0), sigma)
    parts = [cv2.Sobel(smooth, -1, 2 - down, down)[2:-2, 2:-2].ravel() for down in range(3)]
    cos, sin = np.cos(_DIRECTIONS), np.sin(_DIRECTIONS)
    contrasts: Array = np.sqrt(((np.c_[cos**2, 2 * cos * sin, sin**2] @ parts) ** 2).mean(axis=1))
    return contrasts


@dataclass(frozen=True)
class Quality:
    # Fine contrast over coarse contrast, which exposure does not change. It is that of the worst
    # direction, since a shaken photo stays sharp across the shake. A usual face has 1.
    detail: float
    brightness: float  # the mean grey, from 0 to 1
    # The brightest parts, from 0 to 255. Eyes, teeth and sheen are bright on any well-lit skin.
    highlights: float
    burnt_share: float

    @classmethod
    def of(cls, image: Pixels, box: Array) -> Self:
        inner = boxes.around(boxes.centres(box), boxes.sizes(box) * _INNER_SHARE)
        (x1, y1), (x2, y2) = np.floor(inner[:2]).astype(int), np.ceil(inner[2:]).astype(int)
        face = image[y1:y2, x1:x2]
        grey = cv2.cvtColor(face, cv2.COLOR_RGB2GRAY)
        small = cv2.resize(grey.astype(np.float32), (_SIDE_PX,) * 2, interpolation=cv2.INTER_AREA)
        fine, coarse = _contrasts(small, _FINE_PX), _contrasts(small, _COARSE_PX) + 1e-3
        return cls(
            float((fine / np.sqrt(coarse * coarse.mean()) / _USUAL_DETAIL).min()),
            float(grey.mean()) / 255,
            highlights(face),
            float((grey >= _BURNT_OUT).mean()),
        )

    @property
    def sharpness(self) -> float:
        return float(sigmoid(np.array((self.detail - _SHARP_DETAIL) / _DETAIL_STEP)))

    @property
    def is_blurred(self) -> bool:
        return self.detail < _SHARP_DETAIL

    @property
    def is_too_dark(self) -> bool:
        return self.highlights < _LEAST_HIGHLIGHTS

    @property
    def is_too_bright(self) -> bool:
        return self.burnt_share > _MOST_BURNT_SHARE
