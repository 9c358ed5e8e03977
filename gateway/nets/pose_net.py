"""COCO's 17 joints by a user's own net, once it is wrapped to hide its layout."""

from collections.abc import Mapping

import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Nets, Pixels
from gateway.nets.description import NetDescription, OnGpu
from gateway.nets.detections import Pose
from gateway.nets.inputs import Crop, each_answer
from gateway.nets.movenet import MoveNet, pose_of

SIZE = (192, 256)
_MARGIN = 1.25  # as RTMPose and ViTPose are trained
_NOBODY = 0.05


class PoseNet(MoveNet):
    """Like MoveNet, such a net knows few people who lie, so it is tried turned in the same way."""

    def __init__(self, parameters: Mapping[str, str], nets: Nets) -> None:
        self._net = nets(NET.model)

    def _read(self, tries: list[tuple[Pixels, Array, float]]) -> list[Pose]:
        (width, height), crops, cuts = SIZE, [], []
        left = (height - width) // 2
        for picture, box, angle in tries:
            across, down = boxes.sizes(box)[:: -1 if angle else 1]
            side = max(down, across * height / width) * _MARGIN
            crops.append(Crop(boxes.centres(box), side, height, angle))
            cuts.append(crops[-1].cut(picture)[:, left : left + width])
        poses = []
        for crop, answer in zip(crops, each_answer(self._net, cuts), strict=True):
            shares, scores = answer["points"][:, :2], answer["points"][:, 2]
            points = np.c_[crop.to_image(shares * SIZE + (left, 0)), scores]
            poses.append(pose_of(points, presence=float(scores.mean() > _NOBODY)))
        return poses


NET = NetDescription("pose_net", "pose_net", (), PoseNet, gpu=OnGpu(448))
