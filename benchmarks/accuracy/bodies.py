"""People, furniture and joints, on COCO."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy.labelled import files, in_the_frame, labelled, scored
from benchmarks.accuracy.service import Service
from gateway.analysis.pairing import corners
from gateway.evaluation.labels import Annotation
from gateway.evaluation.scores import LOW_SCORE
from gateway.geometry import boxes
from gateway.geometry.arrays import Array
from gateway.results import Body

_LIMBS = {"elbow": ([5, 7, 9], [6, 8, 10]), "knee": ([11, 13, 15], [12, 14, 16])}
_LOW_JOINT = 0.3
_VISIBLE = 2


def score_bodies(service: Service, data: Path) -> Iterator[tuple[str, Any]]:
    labels = labelled(data / "coco", service.half)
    found = list(service.analyze(files(labels), features="bodies,furniture", min_score=LOW_SCORE))
    by_class = scored(labels, found).boxes
    yield "AP50, people", by_class.pop("person").ap50
    yield "AP50, people of 96 px and up", scored(labels, found, 96).boxes["person"].ap50
    yield "AP50, furniture", np.mean([p.ap50 for p in by_class.values() if p.ap50 is not None])


def score_joints(service: Service, data: Path) -> Iterator[tuple[str, Any]]:
    """With default options. The joints of a person who was not found all count as wrong."""
    labels = labelled(data / "coco", service.half)
    found = list(service.analyze(files(labels), features="bodies"))
    people = [
        (_joints(annotation, analysis.bodies or []), annotation)
        for image, analysis in zip(labels.images, found, strict=True)
        for annotation in labels.annotations(image)
        if any(annotation.keypoints or ()) and in_the_frame(image, annotation.bbox[3]) >= 96
    ]
    ours = np.array([joints for joints, _ in people])
    truth = np.reshape([annotation.keypoints or [] for _, annotation in people], (-1, 17, 3))
    reach = np.array([[max(annotation.bbox[2:]) / 10] for _, annotation in people])
    hits = np.linalg.norm(ours[..., :2] - truth[..., :2], axis=2) <= reach
    visible, is_low = truth[..., 2] == _VISIBLE, ours[..., 2] < _LOW_JOINT
    yield "OKS AP", getattr(scored(labels, found).joints, "ap", None)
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
    falls = [body.fall for analysis in found for body in analysis.bodies or [] if body.joints]
    yield "of people with joints, called fallen", np.mean([bool(f and f.fallen) for f in falls])
    yield "of people with joints, whose fall is null", np.mean([f is None for f in falls])


def _joints(annotation: Annotation, bodies: list[Body]) -> Array:
    """[17, 3], with NaN for a person who was not found."""
    overlaps = boxes.ious(np.array([annotation.corners]), corners(bodies))[0]
    joints = bodies[overlaps.argmax()].joints if overlaps.max(initial=0) >= 0.5 else None
    points = joints.values() if joints else [None] * 17
    return np.array([(p.x, p.y, p.score) if p else (np.nan,) * 3 for p in points])


def _angles(limbs: Array) -> Array:
    """In degrees, at the middle of each three joints."""
    one, middle, other = (limbs[..., :2] @ np.array([1, 1j])).T
    angles: Array = abs(np.angle((one - middle) * (other - middle).conjugate(), deg=True))
    return angles
