"""What a face's mesh shows: whether its eyes and mouth are open, a smile, and where it points.

Each belief is a logit. A cheap measure decides the clear cases, and a net is asked about the rest.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gateway.geometry.arrays import Array, Nets, Pixels, Tensors, sigmoid
from gateway.nets.face_mesh import Mesh
from gateway.nets.iris import lid_arches
from gateway.nets.multiemotion import EmotionNet

# Each is the value at which the belief is a half, and the change that makes one logit.
_OPEN_LID = 0.11, 0.015  # tuned on half of CEW
_SMILING_WIDTH = 0.387, 0.012  # on half of GENKI
_OPEN_LIPS = 0.06, 0.015  # set by looking at examples, since no data set labels it
_SMILING_HAPPINESS = 0.25  # on half of GENKI
_SQUINT_LOGITS = 1.2  # by which a smile narrows the eyes
_CLEAR_LOGITS = 4

_RIGID_PAIRS = ("eye_outer", "eye_inner", "brow_outer", "brow_top", "nostril")
# Both were fitted to the tuning half of GENKI.
_YAW_GAIN = 1.15  # the mesh's depth is too shallow
_LEVEL_PITCH = -75.7  # the slope from the eyes back to the jaw's top, in a level head


@dataclass(frozen=True)
class Meshed:
    image: Pixels
    box: Array
    mesh: Mesh


class Expression:
    def __init__(self, parameters: Mapping[str, str], net: Nets) -> None:
        self._iris = net("iris")
        self._emotions = EmotionNet(parameters, net)
        self._happiness_column = parameters.get("happiness_column")

    def __call__(self, faces: list[Meshed]) -> Tensors:
        gaps = [_lip_gap(face.mesh) / _span(face.mesh, "eye_outer") for face in faces]
        smile = self._smile(faces)
        return {
            "eyes_open": self._eyes_open(faces) + _SQUINT_LOGITS * sigmoid(smile),
            "smile": smile,
            "mouth_open": _logits(np.array(gaps), *_OPEN_LIPS),
        }

    def _eyes_open(self, faces: list[Meshed]) -> Array:
        """The narrower eye decides, so a wink is not open eyes. In doubt, both do."""

        def read(eyes: list[tuple[Meshed, int]]) -> Array:
            corners = [
                (face.image, face.mesh.pair("eye_outer")[side], face.mesh.pair("eye_inner")[side])
                for face, side in eyes
            ]
            return _logits(lid_arches(self._iris, corners), *_OPEN_LID)

        narrower = [_narrower_eye(face.mesh) for face in faces]
        logits = read(list(zip(faces, narrower, strict=True)))
        unclear = np.flatnonzero(abs(logits) < _CLEAR_LOGITS)
        logits[unclear] = (
            logits[unclear] + read([(faces[i], 1 - narrower[i]) for i in unclear])
        ) / 2
        return logits

    def _smile(self, faces: list[Meshed]) -> Array:
        widths = [_span(face.mesh, "mouth_corner") / _span(face.mesh, "jaw_top") for face in faces]
        logits = _logits(np.array(widths), *_SMILING_WIDTH)
        if self._happiness_column is not None:
            unclear = np.flatnonzero(abs(logits) < _CLEAR_LOGITS)
            readings = self._emotions.read((faces[i].image, faces[i].box, 0) for i in unclear)
            happiness = np.array([r["becs"][int(self._happiness_column)] for r in readings])
            logits[unclear] = logits[unclear] / 4 + _odds(happiness) - _odds(_SMILING_HAPPINESS)
        return logits


def _logits(measures: Array, middle: float, step: float) -> Array:
    return (measures - middle) / step


def _odds(score: Array | float) -> Array:
    log_odds: Array = np.log((score + 1e-4) / (1 - score + 1e-4))
    return log_odds


def _narrower_eye(mesh: Mesh) -> int:
    heights = np.linalg.norm(mesh.pair("eye_top") - mesh.pair("eye_bottom"), axis=1)
    widths = np.linalg.norm(mesh.pair("eye_outer") - mesh.pair("eye_inner"), axis=1)
    return int((heights / widths).argmin())


def _lip_gap(mesh: Mesh) -> float:
    return float(np.linalg.norm(mesh["upper_lip_inner"] - mesh["lower_lip_inner"]))


def _span(mesh: Mesh, name: str) -> float:
    return float(np.linalg.norm(np.subtract(*mesh.pair(name))))


def head_angles(mesh: Mesh) -> tuple[float, float, float]:
    """Yaw, pitch and roll in degrees. A face is symmetric, so no mean face is needed."""
    right, left = np.sum([mesh.pair(name) for name in _RIGID_PAIRS], axis=0)
    across = (left - right) / np.linalg.norm(left - right)
    yaw, roll = np.arcsin(across[2]), np.arctan2(across[1], across[0])
    down = np.array([-np.sin(roll), np.cos(roll), 0])
    eyes = (mesh.pair("eye_outer") + mesh.pair("eye_inner")).mean(axis=0) / 2
    backwards = mesh.pair("jaw_top").mean(axis=0) - eyes
    pitch = np.arctan2(-backwards @ np.cross(across, down), backwards @ down)
    return (
        float(np.degrees(yaw)) * _YAW_GAIN,
        float(np.degrees(pitch)) - _LEVEL_PITCH,
        float(np.degrees(roll)),
    )
