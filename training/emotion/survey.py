"""Runs the service's own face nets over FER+, for the boxes and meshes that training needs."""

from dataclasses import dataclass

import cv2
import numpy as np
from rich.progress import track

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Net
from gateway.nets import face_mesh, yunet
from gateway.nets.detections import Faces
from training.emotion import blazeface
from training.emotion.ferplus import SIDE

_MARGIN = 16
# Each detector misses fewest of these faces at its own scale.
_YUNET_ZOOM = 2.0
_BLAZEFACE_ZOOM = 1.2


@dataclass(frozen=True)
class Survey:
    """In the pixels of the 48x48 face. NaN where a net found nothing."""

    boxes: Array  # [N, 2, 4]: YuNet's and BlazeFace's
    meshes: Array  # [N, 468, 3]


def survey(faces: Array, yunet_net: Net, blazeface_net: Net, mesh_net: Net) -> Survey:
    found = np.full((len(faces), 2, 4), np.nan, np.float32)
    meshes = np.full((len(faces), 468, 3), np.nan, np.float32)
    for index, face in enumerate(track(faces, "Finding boxes and meshes")):
        scene = _scene(face)
        by_blazeface = blazeface.look(_zoomed(scene, _BLAZEFACE_ZOOM), blazeface_net, 0.3)
        views = found_by_yunet(face, yunet_net), _the_face(by_blazeface.scaled(1 / _BLAZEFACE_ZOOM))
        for detector, view in enumerate(views):
            if len(view):
                found[index, detector] = view.boxes[0]
        if len(best := Faces.joined(list(views))[:1]):
            eye_line = best.landmarks[0, 1] - best.landmarks[0, 0]
            (mesh,) = face_mesh.fit_meshes(mesh_net, [(scene, best.boxes[0] + _MARGIN, eye_line)])
            if mesh.presence >= 0.5:
                meshes[index] = mesh.points - [_MARGIN, _MARGIN, 0]
    return Survey(found, meshes)


def found_by_yunet(face: Array, net: Net) -> Faces:
    finder = yunet.YuNet({"yunet_score": "0.4"}, lambda _: net)
    (seen,) = finder.look([_zoomed(_scene(face), _YUNET_ZOOM)], 0.4)
    return _the_face(seen.scaled(1 / _YUNET_ZOOM))


def _scene(face: Array) -> Array:
    return cv2.cvtColor(np.pad(face, _MARGIN, constant_values=128), cv2.COLOR_GRAY2RGB)


def _the_face(in_scene: Faces) -> Faces:
    faces = Faces(in_scene.boxes - _MARGIN, in_scene.scores, in_scene.landmarks - _MARGIN)
    overlaps = boxes.ious(faces.boxes, np.array([[0, 0, SIDE, SIDE]]))[:, 0]
    return faces[overlaps > 0.35].distinct()[:1]


def _zoomed(scene: Array, zoom: float) -> Array:
    return cv2.resize(scene, None, fx=zoom, fy=zoom)
