"""The 468 points of a face, for its attributes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Net, Pixels
from gateway.nets.description import NetDescription, from_mediapipe
from gateway.nets.inputs import Crop

_SIDE_PX = 192
_MARGIN = 1.35
# fmt: off
_PAIRS = {  # the subject's right, then left
    "eye_outer": (33, 263), "eye_inner": (133, 362), "eye_top": (159, 386),
    "eye_bottom": (145, 374), "brow_outer": (70, 300), "brow_top": (105, 334),
    "brow_inner": (107, 336), "nostril": (98, 327), "mouth_corner": (61, 291),
    "cheek": (205, 425), "jaw_top": (234, 454), "jaw_middle": (172, 397),
}
_MIDLINE = {  # each is the mean of these
    "glabella": (9,), "nose_bridge": (168,), "nose_tip": (1,), "nose_bottom": (2,),
    "upper_lip": (0,), "upper_lip_inner": (13,), "mouth_centre": (13, 14),
    "lower_lip_inner": (14,), "lower_lip": (17,), "chin": (152,),
}
# fmt: on


@dataclass(frozen=True)
class Mesh:
    points: Array  # [468, 3]: x and y in the image, and depth at the same scale
    presence: float  # the net's belief that this is a face

    def pair(self, name: str) -> Array:
        return self.points[list(_PAIRS[name])]

    def __getitem__(self, name: str) -> Array:
        side, _, paired = name.partition("_")
        rows = _MIDLINE.get(name) or (_PAIRS[paired][side == "left"],)
        point: Array = self.points[list(rows)].mean(axis=0)
        return point


def fit_meshes(net: Net, faces: Sequence[tuple[Pixels, Array, Array]]) -> list[Mesh]:
    """Each face is an image, a box in it, and the line from its right eye to its left."""
    if not faces:
        return []
    sides = [float(boxes.long_sides(box)) * _MARGIN for _, box, _ in faces]
    crops = [
        Crop(boxes.centres(box), side, _SIDE_PX, np.arctan2(line[1], line[0]))
        for (_, box, line), side in zip(faces, sides, strict=True)
    ]
    outputs = net(np.stack([crop.cut(face[0]) for crop, face in zip(crops, faces, strict=True)]))
    return [
        Mesh(
            np.c_[crop.to_image(points[:, :2]), points[:, 2] * side / _SIDE_PX], float(presence[0])
        )
        for crop, side, points, presence in zip(
            crops, sides, outputs["points"], outputs["presence"], strict=True
        )
    ]


MEMBER = "mediapipe/modules/face_landmark/face_landmark.tflite"
NET = NetDescription("face_mesh", "attributes", (from_mediapipe("face_mesh", MEMBER),))
