"""People, furniture and joints, on COCO."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy.coco_format import LOW_SCORE, Guess, Labels, corners_of
from benchmarks.accuracy.service import Service
from gateway.analysis.pairing import corners
from gateway.geometry import boxes
from gateway.results import Body

# COCO's keypoints after the five of the head.
_JOINTS = [
    f"{side}_{joint}"
    for joint in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
    for side in ("left", "right")
]
_VISIBLE = 2


def score_bodies(service: Service, data: Path) -> Iterator[tuple[str, float]]:
    labels = Labels(data / "coco", set_aside=True)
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


def score_joints(service: Service, data: Path) -> Iterator[tuple[str, float]]:
    """With default options. The joints of a person who was not found all count as wrong."""
    labels = Labels(data / "coco", set_aside=True)
    hits: list[bool] = []
    fallen: list[bool] = []
    found = service.analyze(labels.files(), features="bodies")
    for image, analysis in zip(labels.images, found, strict=True):
        bodies = analysis.bodies or []
        fallen += [body.fall is not None and body.fall.fallen for body in bodies]
        for annotation in labels.annotations(image):
            if annotation.get("keypoints") and labels.frame_height(annotation) >= 96:
                hits += _joint_hits(annotation, bodies)
    yield "visible joints within a tenth of the box, people of 96 px and up", float(np.mean(hits))
    yield "share of the people found who are called fallen", float(np.mean(fallen))


def _joint_hits(annotation: dict[str, Any], bodies: list[Body]) -> list[bool]:
    overlaps = boxes.ious(corners_of(annotation)[None], corners(bodies))[0]
    joints = (bodies[overlaps.argmax()].joints if overlaps.max(initial=0) >= 0.5 else None) or {}
    reach = max(annotation["bbox"][2:]) / 10
    truth = np.reshape(annotation["keypoints"], (17, 3))[5:]
    return [
        (point := joints.get(name)) is not None and np.hypot(point.x - x, point.y - y) <= reach
        for name, (x, y, visibility) in zip(_JOINTS, truth, strict=True)
        if visibility == _VISIBLE
    ]
