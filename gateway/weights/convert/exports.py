"""Someone else's ONNX export, as a part of a graph that has the tensors of one of our models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike
from onnx import TensorProto, compose, helper, version_converter

from gateway.errors import SetupError
from gateway.geometry.arrays import Tensors
from gateway.weights.convert.graph import OPSET, Graph, Shape

_THEIRS = "theirs/"


def dims_of(tensor: onnx.ValueInfoProto) -> list[int]:
    """0 where it is free."""
    return [max(dim.dim_value, 0) for dim in tensor.type.tensor_type.shape.dim]


def names_of(tensors: Any) -> str:
    return ", ".join(repr(tensor.name) for tensor in tensors)


class Export:
    def __init__(self, model: onnx.ModelProto) -> None:
        opset = next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        self._model = version_converter.convert_version(model, OPSET) if opset < OPSET else model
        self.graph = Graph(max(opset, OPSET))
        constants = {constant.name for constant in model.graph.initializer}
        self.inputs = [tensor for tensor in model.graph.input if tensor.name not in constants]
        self.outputs = list(model.graph.output)
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        self.takes_batches = True

    def only(self, kind: str) -> onnx.ValueInfoProto:
        """Its one `input` or `output`."""
        tensors = self.inputs if kind == "input" else self.outputs
        if len(tensors) != 1:
            raise SetupError(f"it must have one {kind}, and has {names_of(tensors)}.")
        return tensors[0]

    def trial(self, feeds: Tensors) -> Tensors:
        """Runs one row, since exports leave shapes undeclared, and learns if two will do."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # a failed trial is raised, and need not be logged too
        session = onnxruntime.InferenceSession(self._model.SerializeToString(), options)
        ones = session.run(None, feeds)
        try:
            twos = session.run(None, {name: row.repeat(2, 0) for name, row in feeds.items()})
            shapes = zip(ones, twos, strict=True)
            self.takes_batches = all(two.shape == (2, *one.shape[1:]) for one, two in shapes)
        except Exception:  # onnxruntime's errors share no base class
            self.takes_batches = False
        return {tensor.name: one for tensor, one in zip(self.outputs, ones, strict=True)}

    def run(self, feeds: Mapping[str, str]) -> dict[str, str]:
        """Adds it to the graph. One that takes no batches is run on each row in turn."""
        theirs = compose.add_prefix_graph(self._model.graph, _THEIRS)
        if self.takes_batches:
            results = self.graph.include(theirs, {_THEIRS + n: t for n, t in feeds.items()})
        else:
            body = _on_one_row(theirs, [_THEIRS + name for name in feeds])
            results = self.graph.op_with_outputs(
                "Scan",
                *feeds.values(),
                count=len(self.outputs),
                body=body,
                num_scan_inputs=len(feeds),
            )
        return {tensor.name: result for tensor, result in zip(self.outputs, results, strict=True)}

    def wrapped(self, outputs: Mapping[str, tuple[str, Shape]], **facts: str) -> onnx.ModelProto:
        model = self.graph.model(outputs)
        model.ir_version = max(model.ir_version, self._model.ir_version)
        model.opset_import.extend(
            e for e in self._model.opset_import if e.domain not in ("", "ai.onnx")
        )
        model.functions.extend(self._model.functions)
        helper.set_model_props(model, facts)
        return model


def _on_one_row(theirs: onnx.GraphProto, inputs: list[str]) -> onnx.GraphProto:
    kinds = {t.name: t.type.tensor_type.elem_type for t in (*theirs.input, *theirs.output)}
    outputs, first = [tensor.name for tensor in theirs.output], "row/axis"
    nodes = [
        *(helper.make_node("Unsqueeze", [f"row/{name}", first], [name]) for name in inputs),
        *theirs.node,
        *(helper.make_node("Squeeze", [name, first], [f"row/{name}"]) for name in outputs),
    ]
    rows_in, rows_out = (
        [helper.make_tensor_value_info(f"row/{name}", kinds[name], None) for name in names]
        for names in (inputs, outputs)
    )
    constants = [*theirs.initializer, helper.make_tensor(first, TensorProto.INT64, [1], [0])]
    return helper.make_graph(nodes, "row", rows_in, rows_out, constants)


@dataclass(frozen=True)
class CropInput:
    """The input of a net that is shown a crop of a fixed size."""

    name: str
    width: int
    height: int
    is_planar: bool

    @classmethod
    def of(cls, export: Export) -> "CropInput":
        tensor = export.only("input")
        dims, is_float = dims_of(tensor), tensor.type.tensor_type.elem_type == TensorProto.FLOAT
        if not (is_float and len(dims) == 4 and dims[0] <= 1 and all(dims[1:]) and 3 in dims[1::2]):
            raise SetupError(
                f"its input '{tensor.name}' must be FP32 [1 or free, 3, height, width], or have "
                f"its 3 channels last, with fixed sides, not {helper.printable_type(tensor.type)}."
            )
        height, width = dims[2:] if dims[1] == 3 else dims[1:3]
        return cls(tensor.name, width, height, dims[1] == 3)

    @property
    def blank(self) -> Tensors:
        sides = (self.height, self.width)
        return {self.name: np.zeros((1, 3, *sides) if self.is_planar else (1, *sides, 3), "f4")}

    def fed(self, graph: Graph, size: tuple[int, int], mean: ArrayLike, std: ArrayLike) -> str:
        """From UINT8 `pixels` of this width and height. `mean` and `std` are of RGB from 0 to 1."""
        planar = graph.normalised_pixels(*size[::-1], np.multiply(mean, 255), np.multiply(std, 255))
        if size != (self.width, self.height):
            planar = graph.resized(planar, graph.ints([self.height, self.width]))
        return planar if self.is_planar else graph.op("Transpose", planar, perm=[0, 2, 3, 1])
