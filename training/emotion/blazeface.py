"""BlazeFace's boxes. The emotion net learns from them too, so that it is not tied to YuNet's."""

import zipfile
from pathlib import Path

import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Net, Pixels, sigmoid
from gateway.nets.description import MEDIAPIPE
from gateway.nets.detections import Faces
from gateway.nets.inputs import Fitter
from gateway.weights.convert.graph import Graph
from gateway.weights.convert.tflite_graph import Translation
from gateway.weights.recipes import Recipe

_MEMBER = "mediapipe/modules/face_detection/face_detection_full_range_sparse.tflite"
_STRIDE = 4
# Its boxes are square, from the brows down; these bring them to the usual hairline-to-chin box.
_STRETCH = np.array([0.86, 1.18])
_LIFT = np.array([0.0, 0.07])


def look(image: Pixels, net: Net, min_score: float) -> Faces:
    """Every anchor's face in the image."""
    pixels, _ = Fitter("blazeface", {}).as_it_is(image)
    outputs = net(pixels[None])
    scores = sigmoid(outputs["logits"][0, :, 0])
    kept = np.flatnonzero(scores >= min_score)
    rows, columns = np.divmod(kept, pixels.shape[1] // _STRIDE)
    anchors, raw = (np.stack([columns, rows], axis=1) + 0.5) * _STRIDE, outputs["boxes"][0, kept]
    landmarks = np.full((len(kept), 5, 2), np.nan)  # it has a mouth centre, but no corners
    landmarks[:, :3] = anchors[:, None] + raw[:, 4:10].reshape(-1, 3, 2)
    centres, sizes = anchors + raw[:, :2], raw[:, 2:4]
    return Faces(boxes.around(centres - sizes * _LIFT, sizes * _STRETCH), scores[kept], landmarks)


def _convert(source: Path) -> bytes:
    graph = Graph()
    scaled = graph.op("Div", graph.pixels("height", "width"), graph.constant(127.5))
    with zipfile.ZipFile(source) as wheel:
        translation = Translation(wheel.read(_MEMBER), graph)
    found, logits = translation.run(graph.op("Sub", scaled, graph.constant(1)))
    outputs = {"boxes": (found, ["anchors", 16]), "logits": (logits, ["anchors", 1])}
    return graph.model(outputs).SerializeToString()  # type: ignore[arg-type]


RECIPE = Recipe("blazeface", MEDIAPIPE, _convert)
