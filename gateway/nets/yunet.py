"""Faces by YuNet."""

import zipfile
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Nets, Pixels, Tensors
from gateway.imaging.picture import resized
from gateway.nets.description import NetDescription, OnGpu
from gateway.nets.detections import Faces
from gateway.nets.inputs import Fitter, each_answer
from gateway.weights.recipes import HubFile, Recipe, Wheel

_STRIDES = (8, 16, 32)
# YuNet learned faces of up to 300 px, so a close-up needs a smaller view. A blurred one needs
# one that is smaller still.
_CLOSE_UP_SHRINKS = (3, 6)
_LEAST_SHRUNK_PX = 50  # a face that is smaller in such a view is seen better in the one before


class YuNet:
    def __init__(self, parameters: Mapping[str, str], nets: Nets) -> None:
        self._net, self._fitter = nets("yunet"), Fitter("yunet", parameters)
        self.default_score = float(parameters["yunet_score"])

    def find(self, pictures: Sequence[Pixels], min_score: float) -> list[Faces]:
        shrunk = [
            (index, resized(p, p.shape[1] // shrink, p.shape[0] // shrink))
            for shrink in _CLOSE_UP_SHRINKS
            for index, p in enumerate(pictures)
            if min(p.shape[:2]) >= _LEAST_SHRUNK_PX * shrink
        ]
        seen = self.look([*pictures, *(small for _, small in shrunk)], min_score)
        for (index, small), faces in zip(shrunk, seen[len(pictures) :], strict=True):
            close_ups = faces[boxes.long_sides(faces.boxes) >= _LEAST_SHRUNK_PX]
            scale = pictures[index].shape[1] / small.shape[1]
            seen[index] = Faces.joined([seen[index], close_ups.scaled(scale)])
        return [faces.distinct() for faces in seen[: len(pictures)]]

    def look(self, views: Sequence[Pixels], min_score: float) -> list[Faces]:
        """Every anchor's face in each view."""
        inputs = [self._fitter.as_it_is(view) for view in views]
        answers = each_answer(self._net, [pixels for pixels, _ in inputs])
        return [
            _decode(heads, pixels, min_score).scaled(view.shape[1] / width)
            for heads, view, (pixels, (width, _)) in zip(answers, views, inputs, strict=True)
        ]


def _decode(heads: Tensors, pixels: Pixels, min_score: float) -> Faces:
    squares = heads["cls"][:, 0] * heads["obj"][:, 0]
    kept = np.flatnonzero(squares >= min_score**2)
    anchors = _anchors(*pixels.shape[:2])[kept]
    cells, strides = anchors[:, :2], anchors[:, 2:]
    box = heads["bbox"][kept]
    return Faces(
        boxes.around((cells + box[:, :2]) * strides, np.exp(box[:, 2:]) * strides),
        np.sqrt(squares[kept]),
        (cells[:, None] + heads["kps"][kept].reshape(-1, 5, 2)) * strides[:, None],
    )


@lru_cache(maxsize=64)
def _anchors(height: int, width: int) -> Array:
    """Column, row and stride of each output row."""
    levels = []
    for stride in _STRIDES:
        rows, columns = np.indices((height // stride, width // stride)).reshape(2, -1)
        levels.append(np.stack([columns, rows, np.full_like(rows, stride)], axis=1))
    anchors: Array = np.concatenate(levels).astype(np.float32)
    return anchors


def convert(source: Path) -> bytes:
    """Any export of YuNet."""
    from gateway.weights.convert.yunet import yunet

    return yunet(source.read_bytes()).SerializeToString()


def _convert_from_wheel(source: Path) -> bytes:
    from gateway.weights.convert.yunet import read_arrays, yunet_of

    with zipfile.ZipFile(source) as wheel:
        return yunet_of(read_arrays(wheel.read("yuface/libfacedetection.so"))).SerializeToString()


HUB_FILE = HubFile(
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar.onnx",
    "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
)
# The same weights, from YuNet's authors. Some of the hub's mirrors refuse the file above.
WHEEL = Wheel(
    "yuface-2023.5.1-cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64.whl",
    "fd03270a672da75b89809a2c999d5728ef19c6e701408a4d0bc9c00480c864a0",
)
NET = NetDescription(
    "yunet",
    "face_detector",
    (Recipe("yunet", HUB_FILE, convert), Recipe("yunet_from_wheel", WHEEL, _convert_from_wheel)),
    YuNet,
    parameters={"yunet_score": 0.6},
    gpu=OnGpu(
        768,
        (1, 4, 12, 48, 192),
        {720: ((128, 128), (256, 256), (736, 736)), 1280: ((128, 128), (448, 256), (1280, 736))},
    ),
)
