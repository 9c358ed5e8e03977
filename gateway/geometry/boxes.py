"""Arithmetic on boxes, which are rows of x1, y1, x2, y2."""

import cv2
import numpy as np

from gateway.geometry.arrays import Array


def sizes(boxes: Array) -> Array:
    size: Array = boxes[..., 2:] - boxes[..., :2]
    return size


def long_sides(boxes: Array) -> Array:
    side: Array = sizes(boxes).max(axis=-1)
    return side


def centres(boxes: Array) -> Array:
    centre: Array = (boxes[..., :2] + boxes[..., 2:]) / 2
    return centre


def areas(boxes: Array) -> Array:
    area: Array = np.maximum(sizes(boxes), 0).prod(axis=-1)
    return area


def around(centre: Array, size: Array) -> Array:
    return np.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def clipped(boxes: Array, width: float, height: float) -> Array:
    inside: Array = np.clip(boxes, 0, np.array([width, height, width, height], boxes.dtype))
    return inside


def overlaps(a: Array, b: Array) -> Array:
    """The area that each box of `a` shares with each box of `b`."""
    corners = np.maximum(a[:, None, :2], b[:, :2]), np.minimum(a[:, None, 2:], b[:, 2:])
    return areas(np.concatenate(corners, axis=-1))


def ious(a: Array, b: Array) -> Array:
    shared = overlaps(a, b)
    iou: Array = shared / np.maximum(areas(a)[:, None] + areas(b) - shared, 1e-9)
    return iou


def shares_inside(a: Array, b: Array) -> Array:
    """The share of each box of `a` that lies in each box of `b`."""
    share: Array = overlaps(a, b) / np.maximum(areas(a)[:, None], 1e-9)
    return share


def suppress(boxes: Array, scores: Array, iou: float) -> Array:
    """The indices that survive non-maximum suppression, best first."""
    rectangles = np.concatenate([boxes[:, :2], sizes(boxes)], axis=1)
    return np.array(cv2.dnn.NMSBoxes(rectangles.tolist(), scores.tolist(), 0, iou), np.int64)


def pair_up(candidates: list[tuple[float, int, int]]) -> list[tuple[int, int]]:
    """From (cost, row, column), rows to columns, one to one, the cheapest pair first."""
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for _, row, column in sorted(candidates):
        if row not in pairs and column not in taken:
            pairs[row] = column
            taken.add(column)
    return list(pairs.items())
