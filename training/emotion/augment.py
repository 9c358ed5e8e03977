"""Random crops like those that `multiemotion_preprocess` makes, as the net sees them."""

import cv2
import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array
from training.emotion.ferplus import SIDE

# The net halves its 100x100 input and drops the outermost pixel, which leaves 48x48.
_HALF_CROP = 50


def pipeline_crop(
    face: Array, box: Array, rng: np.random.Generator | None = None, occluded_share: float = 0.3
) -> Array:
    """`box` of the face, centred on black, from 0 to 1. With `rng`, as a worse photo of it."""
    centre, size, angle = boxes.centres(box), boxes.sizes(box), 0.0
    border, outside = cv2.BORDER_CONSTANT, 128.0
    if rng is not None:
        centre = centre + rng.normal(0, 1.5, 2)
        size = size * np.exp(rng.normal(0, 0.06) + rng.normal(0, 0.04, 2))
        angle = rng.normal(0, 0.13)
        # FER+ stops at the face's edge, and a detector's box often does not.
        border = (cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT)[rng.integers(3)]
        outside = rng.uniform(0, 255)
        face = _degraded(face, rng)
    step = size.max() / _HALF_CROP
    linear = step * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = np.c_[linear, centre - 0.5 - linear @ np.full(2, (SIDE - 1) / 2)]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(
        face, matrix, (SIDE, SIDE), flags=flags, borderMode=border, borderValue=(outside,)
    ).astype(np.float32)
    crop /= 255
    if rng is not None:
        crop = _relit_and_occluded(crop, rng, occluded_share)
    inside = np.abs(np.arange(SIDE) - (SIDE - 1) / 2)[:, None] <= size / step / 2
    masked: Array = crop * (inside[:, 1:] & inside[:, 0])
    return masked


def _degraded(face: Array, rng: np.random.Generator) -> Array:
    if rng.random() < 0.25:
        side = int(rng.integers(18, 42))
        small = cv2.resize(face, (side, side), interpolation=cv2.INTER_AREA)
        return cv2.resize(small, (SIDE, SIDE))
    if rng.random() < 0.15:
        return cv2.GaussianBlur(face, (5, 5), rng.uniform(0.4, 1.1))
    return face


def _relit_and_occluded(crop: Array, rng: np.random.Generator, occluded_share: float) -> Array:
    crop = crop ** np.exp(rng.normal(0, 0.22)) * rng.uniform(0.65, 1.2) + rng.normal(0, 0.05)
    if rng.random() < occluded_share:
        (x, y), (width, height) = rng.integers(0, 40, 2), rng.integers(6, 18, 2)
        crop[y : y + height, x : x + width] = rng.random()
    if rng.random() < 0.5:
        crop = crop[:, ::-1]
    relit: Array = np.clip(crop, 0, 1)
    return relit
