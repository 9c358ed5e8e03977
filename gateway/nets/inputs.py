"""What the nets are fed: padded frames, crops and views, in as few calls as their shapes allow."""

import math
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence, Sized
from itertools import islice
from typing import TypeVar

import cv2
import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Net, Pixels, Tensors, joined
from gateway.imaging.picture import resized
from gateway.imaging.views import Size, fitted_size, frame_scale

_MOST_ZOOM, _MOST_STRETCH = 2.0, 1.25
_CELL_PX = 32
# A net keeps the memory of its largest call, and a CPU gains nothing from a batch of frames.
_CPU_CALL_BYTES, _GPU_CALL_BYTES = 2_000_000, 36_000_000
_GREY = 114  # what detectors are padded with as they learn

T = TypeVar("T")


class Fitter:
    """Fits pictures to a net: in whole cells of its grid, or in the few shapes that it is given."""

    def __init__(self, model: str, parameters: Mapping[str, str]) -> None:
        shapes = (shape.split("x") for shape in parameters.get(f"{model}_shapes", "").split())
        self._shapes = [(int(width), int(height)) for width, height in shapes]

    def as_it_is(self, picture: Pixels) -> tuple[Pixels, Size]:
        """The net's input, and the size of the picture in it. Black fills the rest."""
        size, shape = self._place((picture.shape[1], picture.shape[0]))
        return _padded(resized(picture, *size), shape, 0), size

    def at_area(self, picture: Pixels, pixels: float) -> tuple[Pixels, Size]:
        """Every shape of picture is scaled to the same area. Grey fills the rest."""
        height, width = picture.shape[:2]
        zoom = min(np.sqrt(pixels / (height * width)), _MOST_ZOOM)
        cell = 1 if self._shapes else _CELL_PX  # whole cells cost as much as part-filled ones
        across, down = (max(round(side * zoom / cell), 1) * cell for side in (width, height))
        size, shape = self._place((across, down))
        return _padded(_scaled(picture, size), shape, _GREY), size

    def stretched(self, picture: Pixels, pixels: float) -> tuple[Pixels, Size]:
        """As `at_area`, for a net that minds padding: it fills the shape that is most like it."""
        if not self._shapes:
            return self.at_area(picture, pixels)
        height, width = picture.shape[:2]
        shape = min(self._shapes, key=lambda s: abs(math.log(s[0] / s[1] * height / width)))
        fitted = np.multiply(fitted_size(shape, width, height), _MOST_STRETCH).astype(int)
        size = min(fitted[0], shape[0]), min(fitted[1], shape[1])
        return _padded(_scaled(picture, size), shape, _GREY), size

    def _place(self, size: Size) -> tuple[Size, Size]:
        """The size that the picture gets, and the first shape in which it loses least."""
        if not self._shapes:
            return size, (size[0] + -size[0] % _CELL_PX, size[1] + -size[1] % _CELL_PX)
        shape = max(self._shapes, key=lambda shape: min(frame_scale(shape, *size), 1))
        return size if frame_scale(shape, *size) >= 1 else fitted_size(shape, *size), shape


def _scaled(picture: Pixels, size: Size) -> Pixels:
    if size[0] < picture.shape[1]:
        return resized(picture, *size)
    return cv2.resize(picture, size, interpolation=cv2.INTER_CUBIC)


def _padded(image: Pixels, shape: Size, grey: int) -> Pixels:
    below, right = shape[1] - image.shape[0], shape[0] - image.shape[1]
    if not (below or right):
        return image
    return cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(grey,) * 3)


class Crop:
    """A square, possibly turned, cut from an image for a net, with the way back."""

    def __init__(self, centre: Array, side: float, size: int, angle: float = 0.0) -> None:
        cos, sin = np.cos(angle), np.sin(angle)
        self._size = size
        self._step = side / size
        self._linear = np.array([[cos, -sin], [sin, cos]]) * self._step
        self._origin = centre - self._linear @ np.full(2, size / 2)

    def cut(self, image: Pixels) -> Pixels:
        # Sampling finely and shrinking afterwards keeps a large subject from aliasing.
        fine = 2 if self._step > 1.5 else 1
        linear = self._linear / fine
        first_pixel = self._origin + linear @ np.full(2, 0.5) - 0.5
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = self._size * fine
        crop = cv2.warpAffine(image, np.c_[linear, first_pixel], (size, size), flags=flags)
        return resized(crop, self._size, self._size) if fine > 1 else crop

    def to_image(self, points: Array) -> Array:
        in_image: Array = points @ self._linear.T + self._origin
        return in_image


def alone(picture: Pixels, box: Array, context: float) -> Pixels:
    """Black beyond the box and a share of its size around it, or a pose drifts to a neighbour."""
    region = boxes.around(boxes.centres(box), boxes.sizes(box) * (1 + 2 * context))
    x1, y1, x2, y2 = np.maximum(region, 0).round().astype(int)
    shown = np.zeros(picture.shape, np.uint8)
    shown[y1:y2, x1:x2] = picture[y1:y2, x1:x2]
    return shown


def in_calls(net: Net, model: str, parameters: Mapping[str, str]) -> Net:
    """A net that takes any batch, from one that takes up to `NET_batch` rows a call.

    With `NET_batch_sizes`, every call is filled up with black rows to one of those sizes.
    """
    sizes = [int(size) for size in parameters.get(f"{model}_batch_sizes", "").split()]
    most = int(parameters.get(f"{model}_batch", sys.maxsize))

    def call(rows: Array) -> Tensors:
        size = next((size for size in sizes if size >= len(rows)), len(rows))
        if size == len(rows):
            return net(rows)
        filled = np.zeros((size, *rows.shape[1:]), rows.dtype)
        filled[: len(rows)] = rows
        return {name: tensor[: len(rows)] for name, tensor in net(filled).items()}

    def calls(batch: Array) -> Tensors:
        step = min(most, max(_CPU_CALL_BYTES // batch[0].nbytes, 1))
        step = largest_gpu_batch(sizes, batch[0].nbytes) if sizes else step
        return joined([call(batch[at : at + step]) for at in range(0, len(batch), step)])

    return calls


def largest_gpu_batch(sizes: Sequence[int], row_bytes: int) -> int:
    return max((size for size in sizes if size * row_bytes <= _GPU_CALL_BYTES), default=1)


def each_answer(net: Net, inputs: Sequence[Array]) -> list[Tensors]:
    """In the order of the inputs. Those of one shape share a call."""
    alike = defaultdict(list)
    for index, tensor in enumerate(inputs):
        alike[tensor.shape].append(index)
    answers = {}
    for indices in alike.values():
        some = [inputs[index] for index in indices]
        outputs = net(np.stack(some) if len(some) > 1 else some[0][None])
        for row, index in enumerate(indices):
            answers[index] = {name: tensor[row] for name, tensor in outputs.items()}
    return [answers[index] for index in range(len(inputs))]


def regrouped(answers: Sequence[T], groups: Sequence[Sized]) -> list[list[T]]:
    """One flat list of answers, cut to the lengths of the groups that were joined to ask."""
    remaining = iter(answers)
    return [list(islice(remaining, len(group))) for group in groups]
