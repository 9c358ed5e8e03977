"""MediaPipe's TFLite nets to ONNX."""

import onnx

from gateway.weights.convert.graph import Graph
from gateway.weights.convert.tflite_graph import Translation


def blazepose(source: bytes) -> onnx.ModelProto:
    """BlazePose landmarks, without the mask, which would double the cost."""
    graph = Graph()
    scaled = graph.op("Div", graph.pixels(256, 256), graph.constant(255))
    landmarks, presence, _mask, heatmaps, _world = Translation(source, graph).run(scaled)
    body_points = graph.op("Gather", heatmaps, graph.ints([*range(11, 17), *range(23, 29)]), axis=1)
    return graph.model(
        {
            "landmarks": (landmarks, [195]),
            "presence": (presence, [1]),
            "heatmaps": (body_points, [12, 64, 64]),
        }
    )


def face_mesh(source: bytes) -> onnx.ModelProto:
    graph = Graph()
    scaled = graph.op("Div", graph.pixels(192, 192), graph.constant(255))
    points, presence = Translation(source, graph).run(scaled)
    return graph.model(
        {
            "points": (graph.op("Reshape", points, graph.ints([0, 468, 3])), [468, 3]),
            "presence": (graph.op("Sigmoid", graph.op("Flatten", presence)), [1]),
        }
    )


def iris(source: bytes) -> onnx.ModelProto:
    """The eye's outline, without the iris, which would cost a third more."""
    graph = Graph()
    scaled = graph.op("Div", graph.pixels(64, 64), graph.constant(255))
    contours, _iris = Translation(source, graph).run(scaled)
    return graph.model(
        {"contours": (graph.op("Reshape", contours, graph.ints([0, 71, 3])), [71, 3])}
    )
