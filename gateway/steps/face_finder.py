"""The faces of `multitask`."""

from collections.abc import Mapping

import cv2
import numpy as np

from gateway import nets
from gateway.contract.fields import FRAME, HINTS
from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Nets, Pixels
from gateway.nets.detections import FaceDetector, Faces
from gateway.steps.face_check import FaceCheck
from gateway.steps.face_orientation import find_at_any_turn
from gateway.steps.face_quality import well_exposed
from gateway.steps.tensors import FrameTask

_MOST_ZOOM = 1.8
# Whoever asks for less than this, as hiding does, wants whatever may be a face.
_LEAST_CHECKED_SCORE = 0.2
_HINT_SCORE, _CROWD_HINT_SCORE, _CROWD = 0.45, 0.25, 4


class FaceFinder:
    def __init__(self, parameters: Mapping[str, str], net: Nets) -> None:
        self._detector: FaceDetector = nets.chosen("face_detector", parameters, net)
        self._check = FaceCheck(parameters, net)
        self._any_turn = parameters["any_turn"] == "yes"

    def __call__(self, tasks: list[FrameTask]) -> None:
        if not tasks:
            return
        # A portrait fills under half of the frame, and its faces are seen better enlarged.
        zooms = [min(max(max(FRAME) / max(t.picture.shape[:2]), 1), _MOST_ZOOM) for t in tasks]
        enlarged = [_zoomed(well_exposed(t.picture), z) for t, z in zip(tasks, zooms, strict=True)]
        scores = [task.min_score(self._detector.default_score) for task in tasks]
        found = self._find(enlarged, min(*scores, _CROWD_HINT_SCORE))
        checked = [at for at, least in enumerate(scores) if least >= _LEAST_CHECKED_SCORE]
        false = self._check.unconfirmed([(enlarged[at], *found[at]) for at in checked])
        for at, rows in zip(checked, false, strict=True):
            found[at][0].scores[rows] /= 2
        for task, (faces, turns), zoom, least in zip(tasks, found, zooms, scores, strict=True):
            faces, order = faces.scaled(1 / zoom), np.argsort(-faces.scores, kind="stable")
            shown = order[faces.scores[order] >= least]
            self._write(task, faces[shown], turns[shown])
            _write_hints(task, faces[order[len(shown) :]])

    def _find(self, pictures: list[Pixels], min_score: float) -> list[tuple[Faces, Array]]:
        if self._any_turn:
            return find_at_any_turn(self._detector, pictures, min_score)
        upright = self._detector.find(pictures, min_score)
        return [(faces, np.full(len(faces), np.nan)) for faces in upright]

    def _write(self, task: FrameTask, faces: Faces, turns: Array) -> None:
        (height, width), rows = task.picture.shape[:2], task.rows
        # Dropping small faces here keeps them from taking the rows of large ones.
        least_sides = boxes.sizes(boxes.clipped(faces.boxes, width, height)).min(axis=1)
        large = (least_sides > 0) & (least_sides >= (task.controls.min_face_size or 0))
        kept = np.flatnonzero(large)[: len(rows["face_bboxes"])]
        faces = faces[kept]
        rows["face_bboxes"][: len(faces)] = boxes.clipped(faces.boxes, width, height)
        rows["face_scores"][: len(faces), 0] = faces.scores
        rows["face_keypoints"][: len(faces)] = faces.keypoints()
        rows["face_upright_turns"][: len(faces), 0] = turns[kept]


def _write_hints(task: FrameTask, faint: Faces) -> None:
    """One faint box is little sign of a face, but several are a sign of a crowd."""
    faint = faint[faint.scores >= _CROWD_HINT_SCORE]
    faint = faint[faint.scores >= _HINT_SCORE] if len(faint) < _CROWD else faint
    hints = faint.boxes[: len(task.rows[HINTS])]
    task.rows[HINTS][: len(hints)] = hints


def _zoomed(picture: Pixels, zoom: float) -> Pixels:
    if zoom == 1:
        return picture
    return cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
