"""Tiny ONNX graphs in the layouts that nets' makers export. Each answers from its input's red."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node


def model(nodes, inputs, outputs, constants, opset=13):
    def declared(tensors):
        return [
            helper.make_tensor_value_info(name, *(shape if type(shape) is tuple else (1, shape)))
            for name, shape in tensors.items()
        ]

    stored = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    graph = helper.make_graph(nodes, "tiny", declared(inputs), declared(outputs), stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def saved_as(net, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(net, path)
    return path.parent


def mean_colour(batch="n", planar=True, name="x", side=32):
    sides = [3, side, side] if planar else [side, side, 3]
    mean = node("ReduceMean", [name], ["mean"], axes=[2, 3] if planar else [1, 2], keepdims=0)
    return model([mean], {name: [batch, *sides]}, {"mean": [batch, 3]}, {})


def rt_detr(label=0, batch="n", opset=16):
    """One box, the picture's middle half, whose score is the mean red."""
    nodes = [
        node("GlobalAveragePool", ["images"], ["pooled"]),
        node("Flatten", ["pooled"], ["mean"]),
        node("Gather", ["mean", "red"], ["scores"], axis=1),
        node("Cast", ["orig_target_sizes"], ["sizes"], to=1),
        node("Concat", ["sizes", "sizes"], ["twice"], axis=1),
        node("Mul", ["twice", "shares"], ["flat"]),
        node("Unsqueeze", ["flat", "second"], ["boxes"]),
        node("Shape", ["scores"], ["shape"]),
        node("Expand", ["label", "shape"], ["labels"]),
    ]
    constants = {"red": [0], "second": [1], "label": label}
    constants["shares"] = np.array([0.25, 0.25, 0.75, 0.75], "f4")
    inputs = {"images": [batch, 3, 64, 64], "orig_target_sizes": (TensorProto.INT64, [batch, 2])}
    outputs = {"labels": (TensorProto.INT64, [batch, 1]), "boxes": [batch, 1, 4]}
    return model(nodes, inputs, outputs | {"scores": [batch, 1]}, constants, opset)


def pose(layout, batch="n", height=256, width=192):
    """Every joint is at the reddest place."""
    red = np.zeros((17, 3, 4, 4), "f4")
    red[:, 0] = 0.9 / 16 / 2.25  # full red is 2.25 once it is normalised
    nodes = [node("Conv", ["input", "red"], ["heat"], strides=[4, 4])]
    outputs = {"heat": [batch, 17, height // 4, width // 4]}
    if layout == "simcc":
        nodes += [
            node("ReduceMax", ["heat"], [name], axes=[axis], keepdims=0)
            for name, axis in (("simcc_x", 2), ("simcc_y", 3))
        ]
        outputs = {"simcc_y": [batch, 17, height // 4], "simcc_x": [batch, 17, width // 4]}
    return model(nodes, {"input": [batch, 3, height, width]}, outputs, {"red": red})
