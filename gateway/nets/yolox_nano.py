"""People and furniture by YOLOX-Nano, or by a user's own detector that was wrapped to match it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Nets, Pixels, Tensors
from gateway.imaging.picture import resized
from gateway.nets.description import NetDescription
from gateway.nets.detections import Objects
from gateway.nets.inputs import at_area, each_answer
from gateway.weights.recipes import Recipe, WebFile

_PADDING_GREY = 114  # as in both families' training
_SAME_OBJECT_IOU = 0.5
_MOST_CANDIDATES = 1000  # suppression's cost grows with their square


class Yolo:
    def __init__(self, parameters: Mapping[str, str], nets: Nets) -> None:
        self._net = nets(parameters["object_detector"])
        self._pixels = int(parameters["detector_pixels"])
        # The width and height of an export that takes no other.
        self._fixed_size = [int(side) for side in parameters.get("detector_size", "").split()]
        self.default_score = float(parameters["object_score"])
        self.turned_score = float(parameters["turned_score"])

    def find(
        self, pictures: Sequence[Pixels], min_score: float, detail: float = 1
    ) -> list[Objects]:
        views = [self._view(picture, detail) for picture in pictures]
        answers = each_answer(self._net, [pixels for pixels, _ in views])
        return [
            _decode(heads, picture, filled, min_score)
            for heads, picture, (_, filled) in zip(answers, pictures, views, strict=True)
        ]

    def _view(self, picture: Pixels, detail: float) -> tuple[Pixels, Array]:
        """The net's input, and the width and height of the picture in it."""
        if not self._fixed_size:
            view = at_area(picture, self._pixels * detail)
            return view, np.array(view.shape[1::-1])
        size = np.array(picture.shape[1::-1])
        filled = np.maximum(size * (self._fixed_size / size).min(), 1).round().astype(int)
        view = np.full((*self._fixed_size[::-1], 3), _PADDING_GREY, np.uint8)
        view[: filled[1], : filled[0]] = resized(picture, *filled.tolist())
        return view, filled


def _decode(heads: Tensors, picture: Pixels, filled: Array, min_score: float) -> Objects:
    anchors, categories = np.nonzero(heads["scores"] >= min_score)
    scores, rows = heads["scores"][anchors, categories], heads["boxes"][anchors]
    shares = boxes.around(rows[:, :2], rows[:, 2:]) / np.tile(filled, 2)
    found = Objects(shares.clip(0, 1) * np.tile(picture.shape[1::-1], 2), scores, categories)
    found = found[np.argsort(-scores, kind="stable")[:_MOST_CANDIDATES]]
    return found[boxes.areas(found.boxes) > 0].distinct(_SAME_OBJECT_IOU)


def _convert(source: Path) -> bytes:
    from gateway.weights.convert.yolo import yolox_nano

    return yolox_nano(source.read_bytes()).SerializeToString()


_SOURCE = WebFile(
    "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_nano.onnx",
    "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d",
)
NET = NetDescription(
    "yolox_nano",
    "object_detector",
    (Recipe("yolox_nano", _SOURCE, _convert),),
    Yolo,
    default_in=("fast",),
    # Its scores run lower than DETR's. Tuned on the sets in docs/models.md.
    parameters={"object_score": 0.35, "turned_score": 0.45, "glance_score": 0},
)
