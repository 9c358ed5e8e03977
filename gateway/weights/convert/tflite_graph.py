"""TFLite graphs to ONNX. Feature maps are NHWC there and NCHW here."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tflite

from gateway.geometry.arrays import Array
from gateway.weights.convert.graph import Graph

_DTYPES: dict[int, type[np.generic]] = {
    tflite.TensorType.FLOAT32: np.float32,
    tflite.TensorType.FLOAT16: np.float16,
    tflite.TensorType.INT32: np.int32,
    tflite.TensorType.INT8: np.int8,
}
_SPARSE_VECTORS = {
    tflite.SparseIndexVector.Int32Vector: tflite.Int32Vector,
    tflite.SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    tflite.SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}


def _read_table(kind: Callable[[], Any], table: Any) -> Any:
    view = kind()
    view.Init(table.Bytes, table.Pos)
    return view


class Translation:
    """Replays one TFLite graph on a `Graph`. Each `_op_*` method is one TFLite operator."""

    def __init__(self, source: bytes, graph: Graph) -> None:
        self._model = tflite.Model.GetRootAsModel(source, 0)
        self._net = self._model.Subgraphs(0)
        self._graph = graph
        self._names: dict[int, str] = {}
        self._aliases: dict[int, int] = {}

    def run(self, net_input: str) -> list[str]:
        return self.between({self._net.Inputs(0): net_input}, self._net.OutputsAsNumpy())

    def between(self, given: Mapping[int, str], wanted: Sequence[int]) -> list[str]:
        """Only the operators that lead from some tensors to others, which go by their numbers."""
        needed, operators = set(wanted), []
        for op in map(self._net.Operators, reversed(range(self._net.OperatorsLength()))):
            if op.Outputs(0) in needed and op.Outputs(0) not in given:
                needed.update(op.InputsAsNumpy())
                operators.append(op)
        self._names.update(given)
        for op in reversed(operators):
            kind = tflite.opcode2name(self._model.OperatorCodes(op.OpcodeIndex()).BuiltinCode())
            if kind in ("DEQUANTIZE", "DENSIFY"):  # `_weights` does both as it reads
                self._aliases[op.Outputs(0)] = op.Inputs(0)
            else:
                translate = getattr(self, f"_op_{kind.lower()}")
                self._names[op.Outputs(0)] = translate(op, self._names[op.Inputs(0)])
        return [self._names[index] for index in wanted]

    def _weights(self, index: int) -> Array:
        while index in self._aliases:
            index = self._aliases[index]
        tensor = self._net.Tensors(index)
        shape = tensor.ShapeAsNumpy()
        values: Array = (
            self._model.Buffers(tensor.Buffer()).DataAsNumpy().view(_DTYPES[tensor.Type()])
        )
        if (grid := tensor.Quantization()) and grid.ScaleLength():  # weights' zero is always 0
            along = [-1 if axis == grid.QuantizedDimension() else 1 for axis in range(len(shape))]
            scales = grid.ScaleAsNumpy().reshape(along if len(shape) > 1 else -1)
            values = (values.reshape(shape) * scales).astype(np.float32)
        if tensor.Sparsity() is None:
            return values.reshape(shape)
        csr = tensor.Sparsity().DimMetadata(len(shape) - 1)
        starts = _read_table(_SPARSE_VECTORS[csr.ArraySegmentsType()], csr.ArraySegments())
        columns = _read_table(_SPARSE_VECTORS[csr.ArrayIndicesType()], csr.ArrayIndices())
        counts = np.diff(starts.ValuesAsNumpy().astype(np.int64))
        dense = np.zeros((len(counts), shape[-1]), values.dtype)
        dense[np.repeat(np.arange(len(counts)), counts), columns.ValuesAsNumpy()] = values
        return dense.reshape(shape)

    def _activated(self, x: str, options: Any) -> str:
        match options.FusedActivationFunction():
            case tflite.ActivationFunctionType.NONE:
                return x
            case tflite.ActivationFunctionType.RELU:
                return self._graph.op("Relu", x)
            case tflite.ActivationFunctionType.RELU6:
                return self._graph.op("Clip", x, self._graph.constant(0), self._graph.constant(6))
            case other:
                raise NotImplementedError(f"TFLite activation {other}")

    @staticmethod
    def _window(options: Any) -> dict[str, Any]:
        return {
            "strides": [options.StrideH(), options.StrideW()],
            "auto_pad": "SAME_UPPER" if options.Padding() == tflite.Padding.SAME else "NOTSET",
        }

    def _convolve(self, op: Any, x: str, kernel: Array, options: Any, group: int) -> str:
        weights = self._graph.constant(kernel), self._graph.constant(self._weights(op.Inputs(2)))
        y = self._graph.op("Conv", x, *weights, group=group, **self._window(options))
        return self._activated(y, options)

    def _op_conv_2d(self, op: Any, x: str) -> str:
        options = _read_table(tflite.Conv2DOptions, op.BuiltinOptions())
        return self._convolve(op, x, self._weights(op.Inputs(1)).transpose(0, 3, 1, 2), options, 1)

    def _op_depthwise_conv_2d(self, op: Any, x: str) -> str:
        options = _read_table(tflite.DepthwiseConv2DOptions, op.BuiltinOptions())
        kernel = self._weights(op.Inputs(1)).transpose(3, 0, 1, 2)
        return self._convolve(op, x, kernel, options, len(kernel))

    def _op_max_pool_2d(self, op: Any, x: str) -> str:
        options = _read_table(tflite.Pool2DOptions, op.BuiltinOptions())
        size = [options.FilterHeight(), options.FilterWidth()]
        y = self._graph.op("MaxPool", x, kernel_shape=size, **self._window(options))
        return self._activated(y, options)

    def _op_add(self, op: Any, x: str) -> str:
        y = self._graph.op("Add", x, self._names[op.Inputs(1)])
        return self._activated(y, _read_table(tflite.AddOptions, op.BuiltinOptions()))

    # onnxruntime leaves its fast memory layout for Pad and PRelu, but not for convolutions.
    # Written as those, the face mesh and the iris net take well under half the time.
    def _op_pad(self, op: Any, x: str) -> str:
        pads = self._weights(op.Inputs(1))[[0, 3, 1, 2]].T.ravel()
        if pads.sum() == pads[5]:  # only more channels
            channels = self._net.Tensors(op.Inputs(0)).Shape(3)
            kernel = np.eye(channels + pads[5], channels)[..., None, None]
            return self._graph.op("Conv", x, self._graph.constant(kernel))
        return self._graph.op("Pad", x, self._graph.ints(pads))

    def _op_prelu(self, op: Any, x: str) -> str:
        slopes = self._weights(op.Inputs(1)).reshape(-1, 1, 1, 1)

        def times(tensor: str, gains: Array) -> str:
            return self._graph.op("Conv", tensor, self._graph.constant(gains), group=len(gains))

        return self._graph.op("Add", times(self._graph.op("Relu", x), 1 - slopes), times(x, slopes))

    def _op_logistic(self, op: Any, x: str) -> str:
        return self._graph.op("Sigmoid", x)

    def _op_resize_bilinear(self, op: Any, x: str) -> str:
        options = _read_table(tflite.ResizeBilinearOptions, op.BuiltinOptions())
        # A ratio rather than a size keeps the net fully convolutional.
        ratio = self._weights(op.Inputs(1)) / self._net.Tensors(op.Inputs(0)).ShapeAsNumpy()[1:3]
        grid = "half_pixel" if options.HalfPixelCenters() else "asymmetric"
        scales = self._graph.constant([1, 1, *ratio])
        return self._graph.op(
            "Resize", x, "", scales, mode="linear", coordinate_transformation_mode=grid
        )

    def _op_depth_to_space(self, op: Any, x: str) -> str:
        options = _read_table(tflite.DepthToSpaceOptions, op.BuiltinOptions())
        return self._graph.op("DepthToSpace", x, blocksize=options.BlockSize(), mode="DCR")

    def _op_reshape(self, op: Any, x: str) -> str:
        shape = self._net.Tensors(op.Outputs(0)).ShapeAsNumpy()
        channels_last = self._graph.op("Transpose", x, perm=[0, 2, 3, 1])
        return self._graph.op("Reshape", channels_last, self._graph.ints([0, -1, *shape[2:]]))
