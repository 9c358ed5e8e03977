"""A model's output tensors as JSON, as classes, or as a picture."""

import numpy as np
from PIL import Image

from gateway.errors import InvalidOption
from gateway.geometry.arrays import Array, Tensors
from gateway.rendering import drawing
from gateway.results import Class, Tensor
from gateway.triton.client import datatype_of

# Each value becomes a Python object on its way to JSON.
_MOST_VALUES = 4_000_000


def joined(parts: list[Tensors], *, batched: bool) -> Tensors:
    """Along the batch. Where the model has none, several images' tensors gain one."""
    if len(parts) == 1:
        return parts[0]
    join = np.concatenate if batched else np.stack
    try:
        return {name: join([part[name] for part in parts]) for name in parts[0]}
    except ValueError:
        raise InvalidOption(
            "The images' outputs differ in shape, so they cannot share an answer; send each alone."
        ) from None


def check_size(parts: list[Tensors]) -> None:
    if sum(tensor.size for part in parts for tensor in part.values()) > _MOST_VALUES:
        raise InvalidOption(
            f"The outputs have over {_MOST_VALUES:,} values, too many for JSON; choose some with "
            "the option outputs, or ask for a mask with Accept: image/png."
        )


def as_tensors(outputs: Tensors) -> dict[str, Tensor]:
    check_size([outputs])
    return {
        name: Tensor(datatype=datatype_of(tensor), shape=list(tensor.shape), data=_values(tensor))
        for name, tensor in outputs.items()
    }


def as_classes(ranked: Array) -> list[Class]:
    """From the classification extension's `score:index:label`, whose label may hold colons."""
    entries = (str(entry).split(":", 2) for entry in _values(ranked))
    return [
        Class(index=int(index), label=label[0] if label else None, score=float(score))
        for score, index, *label in entries
    ]


def as_png(outputs: Tensors) -> bytes:
    """Floats run from 0, black, to 1, white. Integers are kept as they are, such as class ids."""
    masks = [
        tensor.squeeze()
        for tensor in outputs.values()
        if tensor.size and tensor.dtype != object and tensor.squeeze().ndim == 2
    ]
    if len(masks) != 1:
        shapes = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in outputs.items())
        raise InvalidOption(
            f"A PNG needs exactly one output with one channel, and there are: {shapes}. "
            "Choose one with the option outputs."
        )
    (mask,) = masks
    if mask.dtype.kind in "fb":
        mask = np.nan_to_num(mask.astype(np.float32)).clip(0, 1) * 255 + 0.5
    grey = (
        mask.astype(np.uint8)
        if mask.max() < 256 and mask.min() >= 0
        else mask.astype(np.int64).clip(0, 65535).astype(np.uint16)
    )
    return drawing.encode(Image.fromarray(grey), "png")


def _values(tensor: Array) -> list[float | int | bool | str | None]:
    values: list[float | int | bool | str | None] = tensor.ravel().tolist()
    if tensor.dtype == object:
        return [value.decode(errors="replace") for value in tensor.ravel()]
    return values
