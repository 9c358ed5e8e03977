"""What the nets are fed: padded frames, crops and views, in as few calls as their shapes allow."""

from collections import defaultdict
from collections.abc import Sequence, Sized
from itertools import islice
from typing import TypeVar

import cv2
import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Net, Pixels, Tensors
from gateway.imaging.picture import resized

_MOST_ZOOM = 2.0
_CELL_PX = 32

T = TypeVar("T")


def padded(image: Pixels, multiple: int) -> Pixels:
    """Add black below and to the right, until both sides are multiples."""
    below, right = (-side % multiple for side in image.shape[:2])
    return cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT)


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


def at_area(picture: Pixels, pixels: float) -> Pixels:
    """Every shape of picture is scaled to the same area, so no work goes to padding."""
    height, width = picture.shape[:2]
    zoom = min(np.sqrt(pixels / (height * width)), _MOST_ZOOM)
    # Whole cells of the net's grid cost as much as part-filled ones, and bound the shapes seen.
    size = [max(round(side * zoom / _CELL_PX), 1) * _CELL_PX for side in (width, height)]
    return cv2.resize(picture, size, interpolation=cv2.INTER_CUBIC)


def alone(picture: Pixels, box: Array, context: float) -> Pixels:
    """Black beyond the box and a share of its size around it, or a pose drifts to a neighbour."""
    region = boxes.around(boxes.centres(box), boxes.sizes(box) * (1 + 2 * context))
    x1, y1, x2, y2 = np.maximum(region, 0).round().astype(int)
    shown = np.zeros(picture.shape, np.uint8)
    shown[y1:y2, x1:x2] = picture[y1:y2, x1:x2]
    return shown


def each_answer(net: Net, inputs: Sequence[Array]) -> list[Tensors]:
    """In the order of the inputs. Those of one shape share a call."""
    alike = defaultdict(list)
    for index, tensor in enumerate(inputs):
        alike[tensor.shape].append(index)
    answers = {}
    for indices in alike.values():
        outputs = net(np.stack([inputs[index] for index in indices]))
        for row, index in enumerate(indices):
            answers[index] = {name: tensor[row] for name, tensor in outputs.items()}
    return [answers[index] for index in range(len(inputs))]


def regrouped(answers: Sequence[T], groups: Sequence[Sized]) -> list[list[T]]:
    """One flat list of answers, cut to the lengths of the groups that were joined to ask."""
    remaining = iter(answers)
    return [list(islice(remaining, len(group))) for group in groups]
