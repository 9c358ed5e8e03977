"""People and furniture by YOLOX-Nano, or by a user's own detector that was wrapped to match it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Nets, Pixels, Tensors
from gateway.imaging.views import Size
from gateway.nets.description import NetDescription, OnGpu
from gateway.nets.detections import ANIMAL, LEAST_CONTEXT_SCORE, OTHER, Objects
from gateway.nets.inputs import Fitter, each_answer
from gateway.weights.recipes import Recipe, WebFile

_SAME_OBJECT_IOU = 0.5
_MOST_CANDIDATES = 1000  # suppression's cost grows with their square


class Yolo:
    def __init__(self, parameters: Mapping[str, str], nets: Nets) -> None:
        model = parameters["object_detector"]
        self._net, fitter = nets(model), Fitter(model, parameters)
        # Nano loses people to padding. A user's net keeps the letterbox that it was exported for.
        self._fit = fitter.stretched if model == NET.name else fitter.at_area
        self._pixels = int(parameters.get(f"{model}_pixels", parameters["detector_pixels"]))
        self.default_score = float(parameters["object_score"])
        self.turned_score = float(parameters["turned_score"])

    def find(
        self, pictures: Sequence[Pixels], min_score: float, detail: float = 1
    ) -> list[Objects]:
        views = [self._fit(picture, self._pixels * detail) for picture in pictures]
        answers = each_answer(self._net, [pixels for pixels, _ in views])
        return [
            _decode(heads, picture, filled, min_score)
            for heads, picture, (_, filled) in zip(answers, pictures, views, strict=True)
        ]


def _decode(heads: Tensors, picture: Pixels, filled: Size, min_score: float) -> Objects:
    is_context = np.isin(np.arange(heads["scores"].shape[1]), [ANIMAL, OTHER])
    least = np.maximum(min_score, LEAST_CONTEXT_SCORE * is_context)
    anchors, categories = np.nonzero(heads["scores"] >= least)
    scores, rows = heads["scores"][anchors, categories], heads["boxes"][anchors]
    shares = boxes.around(rows[:, :2], rows[:, 2:]) / np.tile(filled, 2)
    found = Objects(shares.clip(0, 1) * np.tile(picture.shape[1::-1], 2), scores, categories)
    found = found[np.argsort(-scores, kind="stable")[:_MOST_CANDIDATES]]
    return found[boxes.areas(found.boxes) > 0].distinct(_SAME_OBJECT_IOU)


def _convert(source: Path) -> bytes:
    from gateway.weights.convert.detectors import yolox_nano

    return yolox_nano(source.read_bytes()).SerializeToString()


_SOURCE = WebFile(
    "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_nano.onnx",
    "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d",
)
NET = NetDescription(
    "yolox_nano",
    "object_detector",
    (Recipe("yolox_nano", _SOURCE, _convert, version=2),),
    Yolo,
    default_in=("fast",),
    partner=("detr", "Most people who lie in bed are missed, since DETR is not there to ask."),
    # Its scores run lower than DETR's. Tuned on the sets in docs/models.md.
    parameters={"object_score": 0.35, "turned_score": 0.45, "glance_score": 0},
    gpu=OnGpu(512, shapes=dict.fromkeys((720, 1280), ((672, 448), (544, 544), (448, 672)))),
)
