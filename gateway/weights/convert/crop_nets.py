"""A user's nets for one crop: a pose net in RTMPose's or ViTPose's layout, and a head."""

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto

from gateway.errors import SetupError
from gateway.weights.convert.exports import CropInput, Export
from gateway.weights.convert.graph import Graph

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_JOINTS = 17  # the larger skeletons start with COCO's
_PEAK_CELLS = 1.5
_MOST_NUMBERS = 4096


def pose_net(model: onnx.ModelProto, size: tuple[int, int]) -> onnx.ModelProto:
    """`points` are x and y, as shares of the crop, and a score."""
    export = Export(model)
    crop, graph = CropInput.of(export), export.graph
    shapes = {name: tensor.shape for name, tensor in export.trial(crop.blank).items()}
    outputs = export.run({crop.name: crop.fed(graph, size, *_IMAGENET)})
    ranks = [
        len(shape) if len(shape) > 2 and shape[1] >= _JOINTS else 0 for shape in shapes.values()
    ]
    if ranks == [3, 3]:  # SimCC: a score for each column, and for each row
        names = sorted(shapes) if {*shapes} == {"simcc_x", "simcc_y"} else list(shapes)
        profiles = [(outputs[name], shapes[name][2], shapes[name][2]) for name in names]
    elif ranks == [4]:  # heat maps, whose first and last cells lie on the crop's edges
        ((name, (*_, rows, columns)),) = shapes.items()
        profiles = [
            (graph.largest(outputs[name], axis, keep=False), cells, cells - 1)
            for axis, cells in ((2, columns), (3, rows))
        ]
    else:
        found = ", ".join(f"'{name}' {list(shape)}" for name, shape in shapes.items())
        raise SetupError(
            "it must give 'simcc_x' and 'simcc_y', each [1, 17, bins], or one output of heat maps "
            f"[1, 17, rows, columns], and gives {found}."
        )
    (x, x_score), (y, y_score) = (_peak(graph, *profile) for profile in profiles)
    score = graph.op("Clip", graph.op("Min", x_score, y_score), *map(graph.constant, (0, 1)))
    points = graph.op("Concat", x, y, score, axis=2)
    first = graph.op("Slice", points, *(graph.ints([n]) for n in (0, _JOINTS, 1)))
    return export.wrapped({"points": (first, [_JOINTS, 3])})


def _peak(graph: Graph, profile: str, cells: int, span: int) -> tuple[str, str]:
    """Where it is highest, between its cells, and how high."""
    op, places = graph.op, graph.constant(np.arange(cells))
    best = op("Cast", op("ArgMax", profile, axis=2), to=TensorProto.FLOAT)
    is_near = op("Less", op("Abs", op("Sub", places, best)), graph.constant(_PEAK_CELLS))
    weights = op("Max", profile, graph.constant(1e-6))
    weights = op("Where", is_near, weights, graph.constant(0))
    total, moment = (
        op("ReduceSum", w, graph.ints([2])) for w in (weights, op("Mul", weights, places))
    )
    return op("Div", op("Div", moment, total), graph.constant(span)), graph.largest(profile, 2)


def head(
    model: onnx.ModelProto, mean: ArrayLike, std: ArrayLike, size: tuple[int, int] | None = None
) -> onnx.ModelProto:
    """`values` are its one output, flat. It takes crops of `size`, or else of its own."""
    export = Export(model)
    crop, name = CropInput.of(export), export.only("output").name
    if not 0 < (count := export.trial(crop.blank)[name].size) <= _MOST_NUMBERS:
        raise SetupError(f"its output '{name}' has {count} numbers; the most is {_MOST_NUMBERS}.")
    graph = export.graph
    (values,) = export.run(
        {crop.name: crop.fed(graph, size or (crop.width, crop.height), mean, std)}
    ).values()
    flat = graph.op(
        "Reshape", graph.op("Cast", values, to=TensorProto.FLOAT), graph.ints([-1, count])
    )
    return export.wrapped({"values": (flat, [count])})
