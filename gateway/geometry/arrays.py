"""The numpy types that every layer passes around, and the few functions that numpy lacks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Pixels = NDArray[Any]  # UINT8 RGB, rows first; OpenCV's stubs do not keep the element type
Tensors = dict[str, Array]
# A batch in, named outputs back: a BLS call inside Triton, onnxruntime itself anywhere else.
Net = Callable[[Array], Tensors]
Nets = Callable[[str], Net]  # by its model's name


def joined(batches: Sequence[Tensors]) -> Tensors:
    if len(batches) == 1:
        return batches[0]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def parted(answer: Tensors, batches: Sequence[Tensors]) -> list[Tensors]:
    """The answer to `joined(batches)`, as one for each of them."""
    if len(batches) == 1:
        return [answer]
    ends = np.cumsum([len(next(iter(batch.values()))) for batch in batches])
    return [
        {name: tensor[start:end] for name, tensor in answer.items()}
        for start, end in zip([0, *ends], ends, strict=False)
    ]


def sigmoid(logits: Array) -> Array:
    probabilities: Array = (1 + np.tanh(logits / 2)) / 2
    return probabilities


def softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    probabilities: Array = weights / weights.sum(axis=-1, keepdims=True)
    return probabilities
