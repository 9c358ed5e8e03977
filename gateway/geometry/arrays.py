"""The numpy types that every layer passes around, and the two functions that numpy lacks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Pixels = NDArray[Any]  # UINT8 RGB, rows first; OpenCV's stubs do not keep the element type
Tensors = dict[str, Array]
# A batch in, named outputs back: a BLS call inside Triton, onnxruntime itself anywhere else.
Net = Callable[[Array], Tensors]
Nets = Callable[[str], Net]  # by its model's name


def sigmoid(logits: Array) -> Array:
    probabilities: Array = (1 + np.tanh(logits / 2)) / 2
    return probabilities


def softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    probabilities: Array = weights / weights.sum(axis=-1, keepdims=True)
    return probabilities
