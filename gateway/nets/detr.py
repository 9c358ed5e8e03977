"""People and furniture by DETR."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Nets, Pixels, Tensors
from gateway.nets.description import NetDescription, OnGpu
from gateway.nets.detections import ANIMAL, LEAST_CONTEXT_SCORE, OTHER, Objects
from gateway.nets.inputs import Fitter, each_answer
from gateway.weights.recipes import HubFile, Recipe

_COLUMNS = [65, 63, 62, 67, 70, 1]  # COCO's category ids of `detections.CLASSES`
_ANIMALS, _CATEGORIES = [*range(16, 26), 88], 91  # with the teddy bear


class Detr:
    def __init__(self, parameters: Mapping[str, str], nets: Nets) -> None:
        self._net, self._fitter = nets("detr"), Fitter("detr", parameters)
        self._pixels = int(parameters["detector_pixels"])
        self.default_score = float(parameters["object_score"])
        self.turned_score = float(parameters["turned_score"])

    def find(
        self, pictures: Sequence[Pixels], min_score: float, detail: float = 1
    ) -> list[Objects]:
        views = [self._fitter.stretched(picture, self._pixels * detail) for picture in pictures]
        answers = each_answer(self._net, [pixels for pixels, _ in views])
        return [
            _decode(heads, picture, np.divide(pixels.shape[1::-1], filled), min_score)
            for heads, picture, (pixels, filled) in zip(answers, pictures, views, strict=True)
        ]


def _decode(heads: Tensors, picture: Pixels, stretch: Array, min_score: float) -> Objects:
    """`stretch` is the size of the net's input, over that of the picture in it."""
    height, width = picture.shape[:2]
    scores, shares = heads["scores"][:, :_CATEGORIES], heads["boxes"] * np.tile(stretch, 2)
    places = boxes.around(shares[:, :2], shares[:, 2:]).clip(0, 1) * np.tile([width, height], 2)
    ours = Objects(places, scores[:, _COLUMNS].max(axis=1), scores[:, _COLUMNS].argmax(axis=1))
    best = scores.argmax(axis=1)
    others = Objects(places, scores.max(axis=1), np.where(np.isin(best, _ANIMALS), ANIMAL, OTHER))
    is_context = ~np.isin(best, _COLUMNS) & (others.scores >= LEAST_CONTEXT_SCORE)
    found = Objects.joined([ours, others[is_context]])
    return found[(found.scores >= min_score) & (boxes.areas(found.boxes) > 0)].distinct()


def _convert(source: Path, *, int8: bool) -> bytes:
    from safetensors.numpy import load_file

    from gateway.weights.convert.detr import RANGES, detr
    from gateway.weights.convert.graph import FloatLayers, Graph, Int8Layers

    layers = Int8Layers(Graph(), json.loads(RANGES.read_bytes())) if int8 else FloatLayers(Graph())
    return detr(load_file(source), layers).SerializeToString()


SOURCE = HubFile(
    "detr-resnet-50.safetensors",
    "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    "facebook/detr-resnet-50",
    "model.safetensors",
    "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
)
NET = NetDescription(
    "detr",
    "object_detector",
    (Recipe("detr", SOURCE, partial(_convert, int8=False)),),
    Detr,
    default_in=("accurate",),
    partner=("yolox_nano", "DETR reads every picture, which is slower than with YOLOX-Nano first."),
    parameters={"object_score": 0.7, "turned_score": 0.75, "glance_score": 0.5},
    cpu_recipe=Recipe("detr_int8", SOURCE, partial(_convert, int8=True)),
    cpu_batch_size=1,  # INT8 picks one scale for a batch, so neighbours would change an answer
    cpu_threads="all_when_alone",
    gpu=OnGpu(
        1024,
        (1, 2, 4, 8),
        dict.fromkeys((720, 1280), ((768, 512), (640, 640), (512, 768))),
    ),
)
