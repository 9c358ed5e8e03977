"""YuNet as a net that takes UINT8 RGB batches of any size.

It comes from any export, or from the arrays that its authors compiled into a library, which is
only read.
"""

import io

import numpy as np
import onnx
from elftools.elf.elffile import ELFFile
from onnx import TensorProto, helper, numpy_helper

from gateway.errors import SetupError
from gateway.geometry.arrays import Tensors
from gateway.weights.convert.graph import Graph

_STRIDES = (8, 16, 32)
HEAD_WIDTHS = {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}


def yunet(source: bytes) -> onnx.ModelProto:
    """Its outputs are joined over the three strides into `cls`, `obj`, `bbox` and `kps`."""
    model = onnx.load_model_from_string(source)
    graph = model.graph
    _check(graph)
    _free_the_batch(graph)

    graph.initializer.append(numpy_helper.from_array(np.array([2, 1, 0], np.int64), "to_bgr"))
    nodes = [
        helper.make_node("Transpose", ["pixels"], ["planar_rgb"], perm=[0, 3, 1, 2]),
        helper.make_node("Gather", ["planar_rgb", "to_bgr"], ["planar_bgr"], axis=1),
        helper.make_node("Cast", ["planar_bgr"], [graph.input[0].name], to=TensorProto.FLOAT),
        *graph.node,
        *(
            helper.make_node("Concat", [f"{head}_{stride}" for stride in _STRIDES], [head], axis=1)
            for head in HEAD_WIDTHS
        ),
    ]
    pixels = helper.make_tensor_value_info(
        "pixels", TensorProto.UINT8, ["batch", "height", "width", 3]
    )
    outputs = [
        helper.make_tensor_value_info(head, TensorProto.FLOAT, ["batch", "anchors", width])
        for head, width in HEAD_WIDTHS.items()
    ]
    used = {name for node in nodes for name in node.input}
    constants = [constant for constant in graph.initializer if constant.name in used]
    wrapped = helper.make_graph(nodes, "yunet", [pixels], outputs, constants)
    return helper.make_model(wrapped, opset_imports=model.opset_import, ir_version=8)


def _check(graph: onnx.GraphProto) -> None:
    widths = {
        output.name: [dim.dim_value for dim in output.type.tensor_type.shape.dim][-1:]
        for output in graph.output
    }
    for head, width in HEAD_WIDTHS.items():
        for stride in _STRIDES:
            if widths.get(f"{head}_{stride}") != [width]:
                raise SetupError(
                    f"a YuNet has an output '{head}_{stride}' of [N, anchors, {width}]"
                )
    image = graph.input[0]
    dims = [dim.dim_value for dim in image.type.tensor_type.shape.dim]
    if image.type.tensor_type.elem_type != TensorProto.FLOAT or len(dims) != 4 or dims[1] != 3:
        raise SetupError(f"a YuNet's input '{image.name}' is FP32 [N, 3, height, width]")


def _free_the_batch(graph: onnx.GraphProto) -> None:
    """OpenCV's export reshapes each head to [1, -1, width]; a 0 keeps the batch instead."""
    constants = {constant.name: constant for constant in graph.initializer}
    for node in graph.node:
        if node.op_type == "Reshape" and (constant := constants.get(node.input[1])) is not None:
            shape = [0, -1, numpy_helper.to_array(constant)[-1]]
            constant.CopyFrom(numpy_helper.from_array(np.array(shape, np.int64), constant.name))


def read_arrays(library: bytes) -> Tensors:
    """The FP32 arrays among an ELF file's exported symbols."""
    elf = ELFFile(io.BytesIO(library))
    arrays = {}
    for symbol in elf.get_section_by_name(".dynsym").iter_symbols():
        if symbol.name.endswith(("_weight", "_bias")):
            start = next(elf.address_offsets(symbol["st_value"]))
            arrays[symbol.name] = np.frombuffer(library, "<f4", symbol["st_size"] // 4, start)
    return arrays


def yunet_of(arrays: Tensors) -> onnx.ModelProto:
    """The same tensors as `convert.yunet` gives the hub's file."""
    graph = Graph()

    def unit(x: str, name: str, relu: bool = True) -> str:
        """A pointwise convolution, and then a depthwise one."""
        width = len(arrays[f"{name}_pw_bias"])
        pointwise = arrays[f"{name}_pw_weight"].reshape(width, -1, 1, 1)
        depthwise = arrays[f"{name}_dw_weight"].reshape(3, 3, 1, width).transpose(3, 2, 0, 1)
        x = graph.op("Conv", x, *map(graph.constant, (pointwise, arrays[f"{name}_pw_bias"])))
        weights = map(graph.constant, (depthwise, arrays[f"{name}_dw_bias"]))
        x = graph.op("Conv", x, *weights, group=width, pads=[1] * 4)
        return graph.op("Relu", x) if relu else x

    # Each row is [3, 3, BGR], padded from 27 to 32.
    stem = arrays["backbone__model0_pw_weight"].reshape(16, 32)[:, :27].reshape(16, 3, 3, 3)
    stem_weights = stem[..., ::-1].transpose(0, 3, 1, 2), arrays["backbone__model0_pw_bias"]
    x = graph.pixels("height", "width")
    x = graph.op("Conv", x, *map(graph.constant, stem_weights), strides=[2, 2], pads=[1] * 4)
    x = unit(graph.op("Relu", x), "backbone__model0_dp")
    stages = []
    for stage in range(1, 6):
        if stage != 2:
            x = graph.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
        x = unit(unit(x, f"backbone__model{stage}_dp1"), f"backbone__model{stage}_dp2")
        stages.append(x)

    levels = stages[2:]
    for level in (2, 1, 0):
        if level < 2:
            coarser = graph.op(
                "Resize",
                levels[level + 1],
                "",
                graph.constant([1, 1, 2, 2]),
                coordinate_transformation_mode="asymmetric",
                nearest_mode="floor",
            )
            levels[level] = graph.op("Add", levels[level], coarser)
        levels[level] = unit(levels[level], f"neck__lateral_convs__{level}")

    def head(name: str, width: int) -> str:
        rows = []
        for level, x in enumerate(levels):
            y = unit(x, f"bbox_head__multi_level_{name}__{level}", relu=False)
            y = graph.op("Transpose", y, perm=[0, 2, 3, 1])
            rows.append(graph.op("Reshape", y, graph.ints([0, -1, width])))
        joined = graph.op("Concat", *rows, axis=1)
        return graph.op("Sigmoid", joined) if name in ("cls", "obj") else joined

    return graph.model(
        {n: (head(n, width), ["anchors", width]) for n, width in HEAD_WIDTHS.items()}
    )
