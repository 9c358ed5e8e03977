"""The two steps around `motion_net`."""

import numpy as np

from gateway.geometry.arrays import Tensors

# A change below this share of full brightness is taken for noise.
_LEAST_CHANGE = 0.08


def preprocess(inputs: Tensors) -> Tensors:
    """UINT8 [512, 512, 3] to FP16 [1, 256, 256, 3], from 0 to 1."""
    image = inputs["image"].astype(np.float32)
    rows = image[::2] + image[1::2]
    return {"frame": ((rows[:, ::2] + rows[:, 1::2]) / (4 * 255)).astype(np.float16)[None]}


def postprocess(inputs: Tensors) -> Tensors:
    return {"mask": (inputs["change"] > _LEAST_CHANGE).astype(np.float16)}
