"""A small builder for ONNX graphs, with convolutions and dense layers in FP32 or INT8."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper, numpy_helper

from gateway.geometry.arrays import Array

OPSET = 17
Shape = Sequence[int | str]

Ranges = Mapping[str, tuple[float, float]]
# Seven bits, because a CPU without VNNI saturates on eight, and so answers differently.
_WEIGHT_LIMIT = 64


class Graph:
    """Collects nodes; each call returns the name of the tensor that it made."""

    def __init__(self, opset: int = OPSET) -> None:
        self._opset = opset
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def ints(self, value: ArrayLike) -> str:
        return self.constant(value, np.int64)

    def op(self, kind: str, *inputs: str, name: str | None = None, **attributes: Any) -> str:
        name = name or f"{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def op_with_outputs(self, kind: str, *inputs: str, count: int, **attributes: Any) -> list[str]:
        names = [f"{kind}_{len(self._nodes)}_{index}" for index in range(count)]
        self._nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names

    def largest(self, x: str, axis: int, *, keep: bool = True) -> str:
        if self._opset < 18:
            return self.op("ReduceMax", x, axes=[axis], keepdims=int(keep))
        return self.op("ReduceMax", x, self.ints([axis]), keepdims=int(keep))

    def resized(self, planar: str, sides: str) -> str:
        """`sides` are a height and a width."""
        shape = self.op("Concat", self.op("Shape", planar, end=2), sides, axis=0)
        return self.op("Resize", planar, "", "", shape, mode="linear")

    def include(self, other: onnx.GraphProto, inputs: Mapping[str, str]) -> list[str]:
        """Add a whole graph, whose names must be unlike ours, and return its outputs."""
        for name, tensor in inputs.items():
            self.op("Identity", tensor, name=name)
        self._nodes += other.node
        self._constants += other.initializer
        return [output.name for output in other.output]

    def pixels(self, height: int | str, width: int | str) -> str:
        """Declare the UINT8 NHWC input, and return it as FP32 NCHW from 0 to 255."""
        planar = self.op("Transpose", self._input(height, width), perm=[0, 3, 1, 2])
        return self.op("Cast", planar, to=TensorProto.FLOAT)

    def normalised_pixels(
        self, height: int | str, width: int | str, mean: ArrayLike, std: ArrayLike
    ) -> str:
        """As `pixels`, less `mean` and over `std`. Whole rows are far quicker than runs of 3."""
        op, pixels = self.op, self._input(height, width)
        rows = op("Reshape", op("Cast", pixels, to=TensorProto.FLOAT), self.ints([0, 0, -1]))
        for kind, channels in (("Sub", mean), ("Div", std)):
            row = op("Tile", self.constant(channels), op("Shape", pixels, start=2, end=3))
            rows = op(kind, rows, row)
        return op("Transpose", op("Reshape", rows, op("Shape", pixels)), perm=[0, 3, 1, 2])

    def _input(self, height: int | str, width: int | str) -> str:
        shape: Shape = ["batch", height, width, 3]
        self._inputs.append(helper.make_tensor_value_info("pixels", TensorProto.UINT8, shape))
        return "pixels"

    def model(self, outputs: Mapping[str, tuple[str, Shape]]) -> onnx.ModelProto:
        """Finish the graph, keeping only what `outputs` (name: tensor and shape) need."""
        needed = {self.op("Identity", tensor, name=name) for name, (tensor, _) in outputs.items()}
        nodes = []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        declared = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape])
            for name, (_, shape) in outputs.items()
        ]
        constants = [constant for constant in self._constants if constant.name in needed]
        graph = helper.make_graph(nodes[::-1], "net", self._inputs, declared, constants)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", self._opset)], ir_version=8
        )


class FloatLayers:
    """`activation` marks each tensor that INT8 needs a range for."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.activations: dict[str, str] = {}

    def activation(self, x: str, name: str) -> str:
        self.activations[name] = x
        return x

    def conv(self, x: str, kernel: Array, bias: Array, stride: int) -> str:
        weights = self._conv_weights(x, kernel, bias)
        pads = [kernel.shape[-1] // 2] * 4
        return self.graph.op("Conv", x, *weights, strides=[stride] * 2, pads=pads)

    def dense(self, x: str, weight: Array, bias: Array) -> str:
        return self.graph.op("Add", self._product(x, weight), self.graph.constant(bias))

    def _conv_weights(self, x: str, kernel: Array, bias: Array) -> tuple[str, str]:
        return self.graph.constant(kernel), self.graph.constant(bias)

    def _product(self, x: str, weight: Array) -> str:
        return self.graph.op("MatMul", x, self.graph.constant(weight.T))


class Int8Layers(FloatLayers):
    """Static per-channel QDQ for convolutions; dynamic quantisation for dense layers."""

    def __init__(self, graph: Graph, ranges: Ranges) -> None:
        super().__init__(graph)
        self._ranges = ranges
        self._scales: dict[str, float] = {}

    def activation(self, x: str, name: str) -> str:
        low, high = self._ranges[name]
        scale = (high - low) / 255
        grid = self.graph.constant(scale), self.graph.constant(round(-low / scale), np.uint8)
        y = self.graph.op("DequantizeLinear", self.graph.op("QuantizeLinear", x, *grid), *grid)
        self._scales[y] = scale
        return y

    def _conv_weights(self, x: str, kernel: Array, bias: Array) -> tuple[str, str]:
        # A dead channel's scale would be so small that its bias overflows INT32.
        levels, scales = _quantised(kernel, least_scale=np.abs(bias) / self._scales[x] / 2**30)
        bias_scales = scales * np.float32(self._scales[x])
        bias_levels = np.round(bias / bias_scales).astype(np.int32)
        return self._dequantised(levels, scales), self._dequantised(bias_levels, bias_scales)

    def _dequantised(self, levels: Array, scales: Array) -> str:
        constant = self.graph.constant
        zeros = constant(np.zeros(len(scales)), levels.dtype)
        stored = constant(levels, levels.dtype)
        return self.graph.op("DequantizeLinear", stored, constant(scales), zeros, axis=0)

    def _product(self, x: str, weight: Array) -> str:
        graph = self.graph
        levels, scales = _quantised(weight)
        x_levels, x_scale, x_zero = graph.op_with_outputs("DynamicQuantizeLinear", x, count=3)
        zeros = graph.constant(np.zeros(len(scales)), np.int8)
        sums = graph.op("MatMulInteger", x_levels, graph.constant(levels.T, np.int8), x_zero, zeros)
        scale = graph.op("Mul", x_scale, graph.constant(scales))
        return graph.op("Mul", graph.op("Cast", sums, to=TensorProto.FLOAT), scale)


def _quantised(weight: Array, least_scale: Array | float = 0.0) -> tuple[Array, Array]:
    rows = weight.reshape(len(weight), -1)
    scales = np.maximum(np.abs(rows).max(axis=1) / _WEIGHT_LIMIT, least_scale + 1e-12)
    levels = np.round(rows / scales[:, None]).astype(np.int8)
    return levels.reshape(weight.shape), scales.astype(np.float32)
