"""`resnet50_preprocess`: image files to the crops that ResNet-50 was trained on."""

import numpy as np
from PIL import Image

from gateway.geometry.arrays import Pixels, Tensors
from gateway.imaging.photo_decoder import ImageFile, PixelLimits

_SIDE, _SHORT_SIDE = 224, 256


def preprocess(inputs: Tensors) -> Tensors:
    return {"pixels": np.stack([_crop(file) for file in inputs["INPUT"].ravel()])}


def _crop(file: bytes) -> Pixels:
    # Twice the size that is needed, so that the last step down is the filter it learned on.
    picture = ImageFile(file, PixelLimits()).decode(lambda *size: 2 * _SHORT_SIDE / min(size))
    image = Image.fromarray(picture.pixels)
    sides = np.array(image.size)
    scaled = sides * _SHORT_SIDE // sides.min()
    corner = (scaled - _SIDE) // 2
    box = np.r_[corner, corner + _SIDE] * np.tile(sides / scaled, 2)
    return np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC, tuple(box)))
