"""Eyelids by MediaPipe's iris net. The face mesh's own lids hardly ever close."""

from collections.abc import Sequence

import numpy as np

from gateway.geometry.arrays import Array, Net, Pixels
from gateway.nets.description import NetDescription, from_mediapipe
from gateway.nets.inputs import Crop

_SIDE_PX = 64
_EYES_ACROSS = 2.6
_CORNERS, _UPPER_LID = [0, 8], slice(11, 14)


def lid_arches(net: Net, eyes: Sequence[tuple[Pixels, Array, Array]]) -> Array:
    """How far each upper lid rises above its corners, in eye widths.

    Each eye is an image of an upright face, its outer corner and its inner one.
    """
    if not eyes:
        return np.zeros(0)
    contours = net(np.stack([_cut(*eye) for eye in eyes]))["contours"][..., :2]
    corners = contours[:, _CORNERS]
    rise = corners[..., 1].mean(axis=1) - contours[:, _UPPER_LID, 1].mean(axis=1)
    arches: Array = rise / np.linalg.norm(corners[:, 0] - corners[:, 1], axis=1)
    return arches


def _cut(image: Pixels, outer: Array, inner: Array) -> Pixels:
    """The net knows only eyes whose outer corner is on the left, so the other is mirrored."""
    mirror = -1 if outer[0] > inner[0] else 1
    across, down = (inner - outer)[:2] * mirror
    side = float(np.linalg.norm(inner - outer)) * _EYES_ACROSS
    crop = Crop((outer + inner)[:2] / 2, side, _SIDE_PX, np.arctan2(down, across))
    return crop.cut(image)[:, ::mirror]


MEMBER = "mediapipe/modules/iris_landmark/iris_landmark.tflite"
NET = NetDescription("iris", "attributes", (from_mediapipe("iris", MEMBER),))
