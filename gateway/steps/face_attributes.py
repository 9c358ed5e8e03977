"""Fills in a face's pose, eyes, mouth and quality, and what is wrong with it as a portrait."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from gateway.contract.fields import MESH_POINTS, MOST_ROLL, PROBLEMS, Feature
from gateway.contract.inputs import CROP_FEATURES, CROPS
from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Nets, Pixels, Tensors, sigmoid
from gateway.geometry.rotation import Rotation
from gateway.nets.face_cover import UNREAD, FaceCover
from gateway.nets.face_mesh import Mesh, fit_meshes
from gateway.steps.face_expression import Expression, Meshed, head_angles
from gateway.steps.face_quality import Quality, well_exposed

_LEAST_PRESENCE, _SURE_PRESENCE = 0.02, 0.5
# The detector and the mesh both understate a tilt, so a mesh that leans is fitted again.
_MESH_ROLL_RANGE, _MOST_REFITS = 6, 3
_LEAST_DETAIL_PX = 32  # in a smaller face, lids, lips and blur cannot be told from the pixels
_MOST_READABLE_YAW = 50  # beyond it, one eye and half of the mouth are hidden
# What a portrait needs. docs/faces.md lists these for users.
_LEAST_PORTRAIT_PX = 64
_MOST_YAW, _MOST_PITCH = 25, 20
_LEAST_MARGIN = 0.01  # from the picture's edge, in face sides
_UNSURE = 0.15  # a belief this near to a half is no answer
_AT_THE_EYES = ["eye" in name for name in MESH_POINTS]
_AT_THE_MOUTH = ["mouth" in name or "lip" in name for name in MESH_POINTS]


@dataclass
class CloseUp:
    pixels: Pixels
    turn: Rotation  # from the crop as it was sent
    box: Array
    picture_box: Array
    source_px: float  # the face's long side in the user's image
    features: set[Feature]
    rows: Tensors  # this face's part of each output
    eyes: Array | None = None  # [2, 2], the subject's right first
    cover: FaceCover = UNREAD

    @classmethod
    def of_row(cls, inputs: Tensors, row: int, outputs: Tensors) -> Self:
        crop = inputs[CROPS][row]
        turn = Rotation.of(crop, inputs["upright_turn"][row, 0])
        asked = zip(CROP_FEATURES, inputs["features"][row], strict=True)
        return cls(
            turn.pixels(crop),
            turn,
            turn.boxes(inputs["face_box"][row]),
            turn.boxes(inputs["picture_box"][row].clip(0, len(crop))),
            float(inputs["face_size"][row, 0]),
            {feature for feature, on in asked if on},
            {name: tensor[row] for name, tensor in outputs.items()},
        )

    @property
    def seen_box(self) -> Array:
        """The part of the face that lies in the picture."""
        return self.box.clip(np.tile(self.picture_box[:2], 2), np.tile(self.picture_box[2:], 2))


class Attributes:
    def __init__(self, parameters: Mapping[str, str], net: Nets) -> None:
        self._mesh = net("face_mesh")
        self._expression = Expression(parameters, net)

    def __call__(self, faces: list[CloseUp]) -> None:
        fitted = self._fit(faces)
        readable = []
        for face, meshed in zip(faces, fitted, strict=True):
            if meshed.mesh.presence >= _LEAST_PRESENCE:
                yaw = _write_shape(face, meshed.mesh)
                if abs(yaw) <= _MOST_READABLE_YAW and face.source_px >= _LEAST_DETAIL_PX:
                    readable.append((face, meshed))
        qualities = [Quality.of(face.pixels, face.seen_box) for face in faces]
        for name, logits in self._expression([meshed for _, meshed in readable]).items():
            for (face, _), score in zip(readable, sigmoid(logits), strict=True):
                _write_belief(face, name, score)
        for face, meshed, quality in zip(faces, fitted, qualities, strict=True):
            _forget_what_is_hidden(face, quality)
            _write_problems(face, meshed.mesh, quality)

    def _fit(self, faces: list[CloseUp]) -> list[Meshed]:
        images = [well_exposed(face.pixels) for face in faces]
        lines = [np.array([1, 0]) if f.eyes is None else f.eyes[1] - f.eyes[0] for f in faces]
        crops = [(image, f.box, line) for image, f, line in zip(images, faces, lines, strict=True)]
        meshes = fit_meshes(self._mesh, crops)
        for _ in range(_MOST_REFITS):
            found = [np.diff(mesh.pair("eye_outer"), axis=0)[0, :2] for mesh in meshes]
            askew = [
                index
                for index, (line, fit) in enumerate(zip(lines, found, strict=True))
                if abs(np.angle(complex(*fit) * complex(*line).conjugate(), True))
                > _MESH_ROLL_RANGE
            ]
            again = fit_meshes(self._mesh, [(*crops[index][:2], found[index]) for index in askew])
            for index, mesh in zip(askew, again, strict=True):
                lines[index] = found[index]
                if mesh.presence >= min(meshes[index].presence, _SURE_PRESENCE):
                    meshes[index] = mesh
        return list(map(Meshed, images, (face.seen_box for face in faces), meshes))


def _write_shape(face: CloseUp, mesh: Mesh) -> float:
    """Returns the yaw."""
    yaw, pitch, roll = head_angles(mesh)
    face.rows["face_head_angles"][:] = yaw, pitch, (roll - face.turn.degrees + 180) % 360 - 180
    points = face.rows["face_mesh_keypoints"]
    points[:, :2] = face.turn.back.points(np.array([mesh[name] for name in MESH_POINTS]))
    points[:, 2] = mesh.presence
    return yaw


def _write_belief(face: CloseUp, name: str, score: float) -> None:
    face.rows[f"face_{name}_scores"][:] = max(score, 1e-4)  # a zero would mean "not read"


def _forget_what_is_hidden(face: CloseUp, quality: Quality) -> None:
    cover, rows = face.cover, face.rows
    if cover is not UNREAD:
        _write_belief(face, "covered", cover.anything)
        for name, score in (("mask", cover.mask), ("sunglasses", cover.sunglasses)):
            if abs(score - 0.5) > _UNSURE:
                _write_belief(face, name, score)
    if cover.eyes >= 0.5 or quality.is_blurred:
        rows["face_eyes_open_scores"][:] = 0
    if cover.eyes >= 0.5:
        rows["face_mesh_keypoints"][_AT_THE_EYES] = 0
    if cover.mouth >= 0.5:
        rows["face_smile_scores"][:] = rows["face_mouth_open_scores"][:] = 0
        rows["face_mesh_keypoints"][_AT_THE_MOUTH] = 0


def _write_problems(face: CloseUp, mesh: Mesh, quality: Quality) -> None:
    has_detail = face.source_px >= _LEAST_DETAIL_PX
    if has_detail:
        face.rows["face_quality_scores"][:] = quality.sharpness, quality.brightness
    has_mesh = mesh.presence >= _LEAST_PRESENCE
    yaw, pitch, roll = abs(face.rows["face_head_angles"])
    outline = np.r_[face.box.reshape(2, 2), mesh.points[:, :2] if has_mesh else np.zeros((0, 2))]
    has = {
        "too_small": face.source_px < _LEAST_PORTRAIT_PX,
        "cut_off": _margin(outline, face.picture_box) < boxes.long_sides(face.box) * _LEAST_MARGIN,
        "turned": yaw > _MOST_YAW or pitch > _MOST_PITCH,
        "tilted": roll > MOST_ROLL if has_mesh else bool(face.turn),
        "eyes_closed": 0 < face.rows["face_eyes_open_scores"][0] < 0.5,
        "blurred": has_detail and quality.is_blurred,
        "too_dark": quality.is_too_dark,
        "too_bright": quality.is_too_bright,
    }
    if has_mesh or any(has.values()):  # a face that could not be read is never called good
        face.rows["face_problem_flags"][:] = [1 if has[name] else -1 for name in PROBLEMS]


def _margin(points: Array, box: Array) -> float:
    return float(min((points - box[:2]).min(), (box[2:] - points).min()))
