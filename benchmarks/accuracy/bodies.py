"""People, furniture and joints, on COCO."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy.coco_format import LOW_SCORE, Guess, Labels, corners_of
from benchmarks.accuracy.service import Service
from gateway.analysis.pairing import corners
from gateway.geometry import boxes
from gateway.geometry.arrays import Array
from gateway.results import Body

_LIMBS = {"elbow": ([5, 7, 9], [6, 8, 10]), "knee": ([11, 13, 15], [12, 14, 16])}
_LOW_JOINT = 0.3
_VISIBLE = 2


def score_bodies(service: Service, data: Path) -> Iterator[tuple[str, float]]:
    labels = Labels(data / "coco", service.half)
    person = labels.categories["person"]
    furniture = [category for category in labels.categories.values() if category != person]
    guesses: list[Guess] = []
    found = service.analyze(labels.files(), features="bodies,furniture", min_score=LOW_SCORE)
    for image, analysis in zip(labels.images, found, strict=True):
        guesses += [(image["id"], person, body) for body in analysis.bodies or []]
        guesses += [(image["id"], labels.categories[f.label], f) for f in analysis.furniture or []]
    yield "AP50, people", labels.ap50(guesses, [person])
    yield "AP50, people of 96 px and up", labels.ap50(guesses, [person], 96)
    yield "AP50, furniture", labels.ap50(guesses, furniture)


def score_joints(service: Service, data: Path) -> Iterator[tuple[str, Any]]:
    """With default options. The joints of a person who was not found all count as wrong."""
    labels = Labels(data / "coco", service.half)
    found = list(service.analyze(labels.files(), features="bodies"))
    everyone, people = [], []
    for image, analysis in zip(labels.images, found, strict=True):
        everyone += [(image["id"], body) for body in analysis.bodies or []]
        people += [
            (_joints(annotation, analysis.bodies or []), annotation)
            for annotation in labels.annotations(image)
            if any(annotation.get("keypoints") or ()) and labels.frame_height(annotation) >= 96
        ]
    ours = np.array([joints for joints, _ in people])
    truth = np.reshape([annotation["keypoints"] for _, annotation in people], (-1, 17, 3))
    reach = np.array([[max(annotation["bbox"][2:]) / 10] for _, annotation in people])
    hits = np.linalg.norm(ours[..., :2] - truth[..., :2], axis=2) <= reach
    visible, is_low = truth[..., 2] == _VISIBLE, ours[..., 2] < _LOW_JOINT
    yield "OKS AP", labels.oks_ap(everyone)
    yield "visible joints within a tenth of the box, people of 96 px and up", hits[visible].mean()
    for name, limbs in _LIMBS.items():
        errors = [
            abs(_angles(ours[:, limb]) - _angles(truth[:, limb]))[visible[:, limb].all(axis=1)]
            for limb in limbs
        ]
        yield f"median error of {name} angles", np.median(np.nan_to_num(np.hstack(errors), nan=180))
    is_read = ~np.isnan(ours[..., 2])
    yield "joints out of sight that score under 0.3", is_low[is_read & (truth[..., 2] == 0)].mean()
    yield "visible joints that score under 0.3", is_low[is_read & visible].mean()
    falls = [body.fall for _, body in everyone if body.joints]
    yield "of people with joints, called fallen", np.mean([bool(f and f.fallen) for f in falls])
    yield "of people with joints, whose fall is null", np.mean([f is None for f in falls])


def _joints(annotation: dict[str, Any], bodies: list[Body]) -> Array:
    """[17, 3], with NaN for a person who was not found."""
    overlaps = boxes.ious(corners_of(annotation)[None], corners(bodies))[0]
    joints = bodies[overlaps.argmax()].joints if overlaps.max(initial=0) >= 0.5 else None
    points = joints.values() if joints else [None] * 17
    return np.array([(p.x, p.y, p.score) if p else (np.nan,) * 3 for p in points])


def _angles(limbs: Array) -> Array:
    """In degrees, at the middle of each three joints."""
    one, middle, other = (limbs[..., :2] @ np.array([1, 1j])).T
    angles: Array = abs(np.angle((one - middle) * (other - middle).conjugate(), deg=True))
    return angles
