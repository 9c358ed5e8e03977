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
_SHARP_DETAIL, _DETAIL_STEP = 0.42, 0.08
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


@dataclass(frozen=True)
class Quality:
    detail: float  # fine contrast over coarse contrast, which exposure does not change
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
        soft, softer = (cv2.GaussianBlur(small, (0, 0), sigma) for sigma in (0.8, 2.4))
        return cls(
            float(np.std(small - soft) / max(np.std(soft - softer), 1e-3)),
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
