"""Which face belongs to which body, and where a body's head is."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gateway.geometry.arrays import Array
from gateway.geometry.boxes import pair_up
from gateway.geometry.rotation import Rotation
from gateway.results import Body, Face, Furniture

_SURE = 0.5


def corners(things: Sequence[Face | Body | Furniture]) -> Array:
    return np.array([thing.box.corners for thing in things], np.float64).reshape(-1, 4)


def link_faces(faces: list[Face], bodies: list[Body], turn: Rotation | None = None) -> None:
    """Set each face's `body_index`: the body around it whose head should be nearest.

    `turn` would put the bodies upright.
    """
    candidates = []
    for body_index, body in enumerate(bodies):
        (left, top, right, bottom), head = body.box.corners, _head_centre(body, turn)
        for face_index, face in enumerate(faces):
            box = face.box
            if box.x2 < left or box.x1 > right:
                continue
            across, down = (
                min(box.x2, right) - max(box.x1, left),
                min(box.y2, bottom) - max(box.y1, top),
            )
            if across * down >= 0.6 * box.width * box.height:
                apart = math.dist(head, ((box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2))
                # A doubtful body is often a second box on the same person, so it gets a face last.
                cost = apart / max(box.width, box.height) + 2 * (1 - body.score)
                candidates.append((cost, face_index, body_index))
    for face_index, body_index in pair_up(candidates):
        faces[face_index].body_index = body_index


def _head_centre(body: Body, turn: Rotation | None) -> tuple[float, float]:
    neck, hips = _middle(body, "shoulder"), _middle(body, "hip")
    if neck and hips:
        return neck[0] + (neck[0] - hips[0]) * 0.4, neck[1] + (neck[1] - hips[1]) * 0.4
    if not turn:
        return _below_the_top(body.box.corners, neck)
    box, upright_neck = turn.boxes(np.array(body.box.corners)), neck and turn.points(np.array(neck))
    x, y = turn.back.points(np.array(_below_the_top(box, upright_neck)))
    return x, y


def _below_the_top(box: Any, neck: Any) -> tuple[float, float]:
    x1, y1, x2, y2 = box
    if neck is None:
        return (x1 + x2) / 2, y1 + min((y2 - y1) / 8, (x2 - x1) / 2)
    return neck[0], (neck[1] + y1) / 2


def _middle(body: Body, joint: str) -> tuple[float, float] | None:
    left, right = ((body.joints or {}).get(f"{side}_{joint}") for side in ("left", "right"))
    if left is None or right is None or min(left.score, right.score) < _SURE:
        return None
    return (left.x + right.x) / 2, (left.y + right.y) / 2
