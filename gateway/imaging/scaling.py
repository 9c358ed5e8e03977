"""The usual ways in which nets want their pixel values."""

from typing import Literal

import numpy as np

from gateway.geometry.arrays import Array

Scaling = Literal["none", "unit", "inception", "vgg", "imagenet"]

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)

# Mean and deviation on a scale of 0 to 255, for RGB and then for grey.
_SCALINGS = {
    "unit": ((0, 255), (0, 255)),
    "inception": ((127.5, 127.5), (127.5, 127.5)),
    "vgg": (((123, 117, 104), 1), (128, 1)),
    "imagenet": ((IMAGENET_MEAN, IMAGENET_STD), (np.mean(IMAGENET_MEAN), np.mean(IMAGENET_STD))),
}


def scaled(pixels: Array, scaling: Scaling) -> Array:
    """`pixels` is RGB or grey, with its channels last."""
    if scaling == "none":
        return pixels
    mean, std = (
        np.asarray(value, np.float32) for value in _SCALINGS[scaling][pixels.shape[-1] == 1]
    )
    values: Array = (pixels.astype(np.float32) - mean) / std
    return values
