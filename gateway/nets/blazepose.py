"""COCO's 17 joints of a person, by BlazePose."""

from collections.abc import Mapping, Sequence

import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Nets, Pixels, Tensors, sigmoid
from gateway.nets.description import NetDescription, OnGpu, from_mediapipe
from gateway.nets.detections import Pose
from gateway.nets.inputs import Crop, alone, each_answer, regrouped

# Shoulders, elbows, wrists, hips, knees and ankles, left before right, among its 39 landmarks.
_JOINTS = [*range(11, 17), *range(23, 29)]
_HEAD = [0, 2, 5, 7, 8]
_KNEES, _LEGS = [8, 9], slice(8, 12)  # among those joints
# Tuned on the stills that docs/models.md describes.
_HIDDEN_TO_SEEN, _PART_TO_WHOLE, _NO_LEGS = (0.3, 0.6), (0.27, 0.33), (0.04, 0.1)
_SIZE, _HEATMAP = 256, 64
_MARGIN = 1.25
_CONTEXT = 0.1
_WIDE = 0.9
_GOOD_FIT = 0.5
_MOST_RETRIED = 6


class BlazePose:
    def __init__(self, parameters: Mapping[str, str], nets: Nets) -> None:
        self._net = nets("blazepose")

    def find(self, pictures: Sequence[Pixels], bodies: Sequence[Array]) -> list[list[Pose]]:
        """The net expects a whole, upright person with the hips in the middle of the crop.

        Where that fits badly, other crops are tried, for each picture's first few such bodies.
        """
        scenes = list(zip(pictures, bodies, strict=True))
        first = self._read([(p, box, _whole(box)) for p, own in scenes for box in own])
        poses = regrouped(first, bodies)
        retries = [
            (image, row, crop)
            for image, own in enumerate(poses)
            for row in [row for row, pose in enumerate(own) if pose.fit < _GOOD_FIT][:_MOST_RETRIED]
            for crop in _other_crops(bodies[image][row])
        ]
        again = self._read([(pictures[i], bodies[i][row], crop) for i, row, crop in retries])
        for (image, row, _), pose in zip(retries, again, strict=True):
            poses[image][row] = max(poses[image][row], pose, key=lambda pose: pose.fit)
        return poses

    def _read(self, tries: list[tuple[Pixels, Array, Crop]]) -> list[Pose]:
        cuts = [crop.cut(alone(picture, box, _CONTEXT)) for picture, box, crop in tries]
        return list(map(_decode, each_answer(self._net, cuts), (crop for *_, crop in tries)))


def _whole(box: Array, angle: float = 0.0) -> Crop:
    return Crop(boxes.centres(box), float(boxes.long_sides(box) * _MARGIN), _SIZE, angle)


def _other_crops(box: Array) -> list[Crop]:
    """The person seen to the thighs, or to the waist; and lying either way if the box is wide."""
    width, height = boxes.sizes(box)
    centre, down = boxes.centres(box), np.array([0, height])
    crops = [
        Crop(centre + down * drop, max(height * (1 + 2 * drop), width) * _MARGIN, _SIZE)
        for drop in (0.25, 0.5)
    ]
    lying = [_whole(box, np.pi / 2), _whole(box, -np.pi / 2)] if width > height * _WIDE else []
    return crops + lying


def _decode(heads: Tensors, crop: Crop) -> Pose:
    landmarks = heads["landmarks"].reshape(39, 5)
    points, heat = _refined(landmarks[_JOINTS, :2], heads["heatmaps"])
    joints = np.c_[crop.to_image(points), sigmoid(landmarks[_JOINTS, 3])]
    head = np.c_[crop.to_image(landmarks[_HEAD, :2]), sigmoid(landmarks[_HEAD, 3])]
    fit, legs = float(heat.mean()), joints[_LEGS, 2].mean()
    return Pose(
        joints,
        head,
        presence=float(heads["presence"][0]),
        fit=fit,
        knees_seen=float(np.interp(joints[_KNEES, 2].mean(), _HIDDEN_TO_SEEN, [0, 1])),
        whole=float(np.interp(fit, _PART_TO_WHOLE, [0, 1]) * np.interp(legs, _NO_LEGS, [0, 1])),
    )


def _refined(points: Array, heatmaps: Array) -> tuple[Array, Array]:
    """Move each point to the centre of the heat around it, where there is any; and its peak."""
    cell = _SIZE / _HEATMAP
    refined, peaks = points.copy(), np.zeros(len(points))
    for joint, (column, row) in enumerate((points // cell).astype(int)):
        if not (0 <= column < _HEATMAP and 0 <= row < _HEATMAP):
            continue
        top, left = max(row - 3, 0), max(column - 3, 0)
        heat = sigmoid(heatmaps[joint, top : row + 4, left : column + 4])
        peaks[joint] = heat.max()
        if peaks[joint] >= 0.5:
            rows, columns = np.indices(heat.shape)
            centre = np.array([(columns * heat).sum(), (rows * heat).sum()]) / heat.sum()
            refined[joint] = (centre + np.array([left, top])) * cell
    return refined, peaks


MEMBER = "mediapipe/modules/pose_landmark/pose_landmark_full.tflite"
NET = NetDescription(
    "blazepose",
    "pose_net",
    (from_mediapipe("blazepose", MEMBER),),
    BlazePose,
    cpu_batch_size=4,  # the net keeps 12 MB for each crop of the largest batch it has seen
    gpu=OnGpu(320, (1, 4, 12)),
)
