"""A body's action, and whether it has fallen, worked out by rules from one frame.

The box's shape comes first. Joints count only as far as the pose net is sure of them.
"""

import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, sigmoid
from gateway.nets.detections import BED, COUCH, Objects, Pose

LYING = 2  # of standing, sitting, lying, bending and crouching
_SHOULDERS, _HIPS, _KNEES, _ANKLES = ([row, row + 1] for row in (0, 6, 8, 10))
# Tuned on the clips that `benchmarks.falls` does not set aside.
_FIRST_LOOK_BED = 0.35
_BED_SIDE, _DOUBTED_BED_SIDE = 0.03, 0.2  # the share of its height that must show below a sleeper
_HEADROOM, _OVER_A_BED, _IN_BED_DISCOUNT = 0.3, 0.85, 0.15
_EDGE_PX = 4
_WIDEST_BUST = 1.55
_NARROW, _SHORT_TORSO, _ON_FEET = 0.55, 0.24, 0.4  # each of the box's height
# These two were tuned for MoveNet on the GMDCSA-24 clips.
_LEAST_TORSO = 0.33  # of the box's height
_LEAST_THIGH = 0.76  # its drop, over the shin's


def beds(sure: Objects, first_look: Objects) -> Array:
    """Boxes within which someone who lies is on a bed or a couch, and not on the floor before it.

    DETR takes the floor under a lying person for a bed, so one that only it sees must be deeper.
    """
    places = []
    for seen, side in (
        (first_look[first_look.scores >= _FIRST_LOOK_BED], _BED_SIDE),
        (sure, _DOUBTED_BED_SIDE),
    ):
        soft = seen.boxes[np.isin(seen.categories, [BED, COUCH])]
        places.append(soft - boxes.sizes(soft)[:, 1:] * [0, _HEADROOM, 0, side])
    return np.concatenate(places)


def judge(
    box: Array, pose: Pose, beds: Array, shape: tuple[int, ...]
) -> tuple[Array, float | None]:
    """The five actions' scores, and the score for having fallen, or `None` if that is open.

    The five sum to 1. They are all 0 for someone upright whose legs do not show.
    """
    lying = _lying(box, pose, shape)
    standing, sitting, bending, crouching = _upright_actions(pose) * (1 - lying)
    actions = np.array([standing, sitting, lying, bending, crouching])
    actions *= lying >= 0.5 or _legs_show(box, pose)
    under = beds[boxes.shares_inside(box[None], beds)[0] >= _OVER_A_BED]
    if (box[3] < under[:, 3]).any():
        return actions, lying * _IN_BED_DISCOUNT
    if lying >= 0.5:  # the picture's edge may hide the side of a bed
        return actions, None if len(under) and box[3] > shape[0] - _EDGE_PX else lying
    return actions, lying if lying < 0.25 and _is_upright(box, pose) else None


def _is_upright(box: Array, pose: Pose) -> bool:
    """Not lying by its box is not enough: someone who fell towards the camera is not wide."""
    width, height = boxes.sizes(box)
    shoulders, hips, ankles = (_middle(pose, pair) for pair in (_SHOULDERS, _HIPS, _ANKLES))
    head_is_up = pose.nose[1] < shoulders[1] < hips[1]
    if width < _NARROW * height:
        return bool(head_is_up or pose.whole < 0.5 or ankles[1] - hips[1] > _ON_FEET * height)
    torso_is_up = _tilt(shoulders, hips) < 40 and hips[1] - shoulders[1] > _SHORT_TORSO * height
    on_feet = _legs_show(box, pose) and ankles[1] - hips[1] > _ON_FEET * height
    eyes_are_level = abs(_tilt(*pose.head[1:3, :2]) - 90) < 30 and pose.head[:3, 2].min() > 0.2
    is_a_bust = eyes_are_level and pose.nose[1] < shoulders[1] and not _legs_show(box, pose)
    return bool((head_is_up and torso_is_up) or (on_feet and width < height) or is_a_bust)


def _over(value: float, threshold: float, softness: float) -> float:
    """A comparison that goes from 0 to 1 gradually."""
    return float(sigmoid(np.array((value - threshold) / softness)))


def _middle(pose: Pose, pair: list[int]) -> Array:
    middle: Array = pose.joints[pair, :2].mean(axis=0)
    return middle


def _tilt(upper: Array, lower: Array) -> float:
    """Degrees from upright, 0 to 180."""
    across, down = lower - upper
    return float(np.degrees(np.arctan2(abs(across), down)))


def _lying(box: Array, pose: Pose, shape: tuple[int, ...]) -> float:
    width, height = boxes.sizes(box)
    wide = _over(width / height, 1.18, 0.07)
    # Close-ups are wide too: they fill the picture's height, or show a head above level shoulders.
    fills_height = _over(height / shape[0], 0.72, 0.04)
    shoulders, hips = _middle(pose, _SHOULDERS), _middle(pose, _HIPS)
    upright_bust = (
        _over(pose.presence, 0.5, 0.1)
        * _over(45, _tilt(shoulders, hips), 5)
        * _over((shoulders[1] - pose.nose[1]) / height, 0.12, 0.03)
        * _over((_middle(pose, _KNEES)[1] - shoulders[1]) / height, 0.45, 0.05)
        # Someone who lies with their feet to the camera has all that, but hardly any torso.
        * _over((hips[1] - shoulders[1]) / height, _LEAST_TORSO, 0.03)
    )
    # A bust, or a head or an arm that pokes into the picture, lies only if a whole body fits it.
    at_an_edge = min(box[0], box[1], shape[1] - box[2], shape[0] - box[3]) < _EDGE_PX
    fragment = max(at_an_edge, _over(_WIDEST_BUST, width / height, 0.04)) * (1 - pose.whole)
    big_enough = _over(width / max(shape), 0.12, 0.015)
    return float(wide * big_enough * (1 - fills_height) * (1 - upright_bust) * (1 - fragment))


def _legs_show(box: Array, pose: Pose) -> bool:
    shins = (box[3] - _middle(pose, _KNEES)[1]) / boxes.sizes(box)[1]
    return bool(pose.knees_seen * _over(shins, 0.08, 0.03) * _over(pose.fit, 0.33, 0.04) >= 0.5)


def _upright_actions(pose: Pose) -> Array:
    """Standing, sitting, bending and crouching."""
    shoulders, hips, knees, ankles = (
        _middle(pose, p) for p in (_SHOULDERS, _HIPS, _KNEES, _ANKLES)
    )
    torso = max(float(np.linalg.norm(hips - shoulders)), 1)
    # A seated person's thighs lie flat, or point at the camera; either way they drop little.
    thigh, shin = knees[1] - hips[1], max(ankles[1] - knees[1], 1)
    folded = max(_over(0.5, thigh / torso, 0.06), _over(_LEAST_THIGH, thigh / shin, 0.04))
    leaning = _over(_tilt(shoulders, hips), 45, 6)
    on_heels = _over(0.42, (ankles[1] - hips[1]) / torso, 0.06) * _over(
        _tilt(shoulders, hips), 20, 5
    )
    return np.array(
        [
            (1 - folded) * (1 - leaning),
            folded * (1 - on_heels),
            (1 - folded) * leaning,
            folded * on_heels,
        ]
    )
