"""COCO's 17 joints of a person, by MoveNet."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Nets, Pixels, Tensors
from gateway.nets.description import NetDescription, OnGpu
from gateway.nets.detections import Pose
from gateway.nets.inputs import Crop, alone, each_answer, regrouped
from gateway.weights.recipes import Recipe, WebFile

_HEAD, _JOINTS = slice(5), slice(5, 17)  # among COCO's 17 points
_TORSO, _KNEES = [0, 1, 6, 7], [8, 9]  # among those joints
_SIZE = 192
# Tuned on every other photo of the COCO set in docs/models.md.
_MARGIN = 1.1
_CONTEXT = 0.1
# Tuned on the GMDCSA-24 clips.
_HIDDEN_TO_SEEN = (0.5, 0.65)
_PART_TO_WHOLE = (0.245, 0.295)
_WIDE = 1.2
_GOOD_FIT = 0.5


class MoveNet:
    def __init__(self, parameters: Mapping[str, str], nets: Nets) -> None:
        self._net = nets("movenet")

    def find(self, pictures: Sequence[Pixels], bodies: Sequence[Array]) -> list[list[Pose]]:
        """The net knows few people who lie, so a wide box is also read turned each way."""
        people = [(p, box) for p, own in zip(pictures, bodies, strict=True) for box in own]
        poses = self._read([(*person, 0) for person in people])
        retries = [
            (at, angle)
            for at, (_, box) in enumerate(people)
            if poses[at].fit < _GOOD_FIT and np.divide(*boxes.sizes(box)) > _WIDE
            for angle in (np.pi / 2, -np.pi / 2)
        ]
        again = self._read([(*people[at], angle) for at, angle in retries])
        for (at, _), pose in zip(retries, again, strict=True):
            poses[at] = max(poses[at], pose, key=lambda pose: pose.fit)
        return regrouped(poses, bodies)

    def _read(self, tries: list[tuple[Pixels, Array, float]]) -> list[Pose]:
        crops = [
            Crop(boxes.centres(box), float(boxes.long_sides(box) * _MARGIN), _SIZE, angle)
            for _, box, angle in tries
        ]
        cuts = [c.cut(alone(p, box, _CONTEXT)) for c, (p, box, _) in zip(crops, tries, strict=True)]
        return list(map(_decode, each_answer(self._net, cuts), crops))


def _decode(heads: Tensors, crop: Crop) -> Pose:
    points = np.c_[crop.to_image(heads["points"][:, :2]), heads["points"][:, 2]]
    return pose_of(points, presence=float(heads["centre"][0]))


def pose_of(points: Array, presence: float) -> Pose:
    """From COCO's 17, each with its x, y and heat."""
    heat = points[_JOINTS, 2]
    # It guesses at hidden knees, but is less sure of them than of the torso.
    knees = heat[_KNEES].mean() / max(heat[_TORSO].mean(), 0.01)
    return Pose(
        points[_JOINTS],
        points[_HEAD],
        presence,
        fit=float(heat.mean()),
        knees_seen=float(np.interp(knees, _HIDDEN_TO_SEEN, [0, 1])),
        whole=float(np.interp(heat.mean(), _PART_TO_WHOLE, [0, 1])),
    )


def _convert(source: Path) -> bytes:
    from gateway.weights.convert.movenet import movenet

    return movenet(source.read_bytes()).SerializeToString()


SOURCE = WebFile(
    "https://raw.githubusercontent.com/google-coral/test_data/"
    "104342d2d3480b3e66203073dac24f4e2dbb4c41/movenet_single_pose_lightning_ptq.tflite",
    "cd7cc22fa946e5d146a7b98d496853e1923e22828d3972d579973f27f91bb105",
)
NET = NetDescription(
    "movenet",
    "pose_net",
    (Recipe("movenet", SOURCE, _convert),),
    MoveNet,
    default_in=("accurate", "fast"),
    stand_in=(
        "blazepose",
        "Joints are found by BlazePose, which is slower and less exact than MoveNet.",
    ),
    cpu_batch_size=6,  # it keeps 10 MB for each crop of the largest batch it has seen
    gpu=OnGpu(448),
)
