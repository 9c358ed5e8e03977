"""A detector in YOLOX's or YOLOv8's export layout, to a net with tensors that hide which.

It takes UINT8 RGB `pixels`. It gives, for each anchor, `boxes` as a centre and a size in pixels,
and `scores` for `CLASSES`, for any animal, and for any other thing.
"""

import ast
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, compose, numpy_helper, version_converter

from gateway.errors import SetupError
from gateway.weights.convert.graph import OPSET, Graph

# The columns of `scores`, and the place of each among COCO's 80.
CLASSES = {"bed": 59, "couch": 57, "chair": 56, "dining table": 60, "toilet": 61, "person": 0}
_ANIMALS = [*range(14, 24), 77]  # with the teddy bear
_STRIDES = (8, 16, 32)
_TRIAL_SIDES = (96, 160)  # for a net whose size is free
_THEIRS = "theirs/"


@dataclass(frozen=True)
class Layout:
    is_yolox: bool
    decoded: bool  # YOLOX leaves its boxes relative to their cells, unless asked not to
    columns: dict[str, int]  # where the net scores each of `CLASSES` that it knows
    count: int  # of its classes
    takes_batches: bool


def yolox_nano(source: bytes) -> onnx.ModelProto:
    """The release is for one image of 416 px, though only its declared shapes say so."""
    model = onnx.load_model_from_string(source)
    graph = model.graph
    del graph.value_info[:]
    for tensor, free in ((graph.input[0], (0, 2, 3)), (graph.output[0], (0, 1))):
        for axis in free:
            tensor.type.tensor_type.shape.dim[axis].dim_param = f"{tensor.name}_{axis}"
    shapes = {node.input[1] for node in graph.node if node.op_type == "Reshape"}
    for constant in graph.initializer:
        if constant.name in shapes:
            constant.CopyFrom(numpy_helper.from_array(np.array([0, 0, -1]), constant.name))
    return detector(model)


def detector(model: onnx.ModelProto) -> onnx.ModelProto:
    """It keeps whatever batch and picture size the export fixed. Its `classes` are metadata."""
    image, layout = _image_input(model), _layout(model)
    _, _, height, width = _dims(image)
    graph = Graph()
    planar = graph.pixels(height or "height", width or "width")
    if layout.is_yolox:
        fed = graph.op("Gather", planar, graph.ints([2, 1, 0]), axis=1)
    else:
        fed = graph.op("Div", planar, graph.constant(255))
    opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    if opset < OPSET:
        model = version_converter.convert_version(model, OPSET)
    theirs = compose.add_prefix_graph(model.graph, _THEIRS)
    (rows,) = graph.include(theirs, {_THEIRS + image.name: fed})
    boxes, scores = _read_rows(graph, rows, planar, layout)
    wrapped = graph.model(
        {"boxes": (boxes, ["anchors", 4]), "scores": (scores, ["anchors", len(CLASSES) + 2])}
    )
    wrapped.opset_import[0].version = max(opset, OPSET)
    wrapped.ir_version = max(wrapped.ir_version, model.ir_version)
    onnx.helper.set_model_props(
        wrapped,
        {"classes": ",".join(layout.columns), "largest_batch": "" if layout.takes_batches else "1"},
    )
    return wrapped


def _read_rows(graph: Graph, rows: str, planar: str, layout: Layout) -> tuple[str, str]:
    op = graph.op
    if not layout.is_yolox:
        rows = op("Transpose", rows, perm=[0, 2, 1])

    def columns(*wanted: int) -> str:
        # Slices, because Gather copies one number at a time along the last axis.
        parts = (op("Slice", rows, *(graph.ints([n]) for n in (at, at + 1, 2))) for at in wanted)
        return op("Concat", *parts, axis=2)

    scores = columns(*(4 + layout.is_yolox + layout.columns.get(name, 0) for name in CLASSES))
    scores = op("Mul", scores, graph.constant([name in layout.columns for name in CLASSES]))
    animals = _ANIMALS if layout.columns == CLASSES else []
    others = set(range(layout.count)) - {*animals, *layout.columns.values()}
    every = op("Slice", rows, *(graph.ints([n]) for n in (4 + layout.is_yolox, 1 << 30, 2)))
    for group in (animals, others):
        own = op("Mul", every, graph.constant([at in group for at in range(layout.count)]))
        scores = op("Concat", scores, op("ReduceMax", own, axes=[2]), axis=2)
    if layout.is_yolox:
        scores = op("Mul", scores, columns(4))
    if layout.decoded:
        return columns(0, 1, 2, 3), scores
    cells, strides = _anchors(graph, planar)
    boxes = op("Concat", op("Add", columns(0, 1), cells), op("Exp", columns(2, 3)), axis=2)
    return op("Mul", boxes, strides), scores


def _anchors(graph: Graph, planar: str) -> tuple[str, str]:
    """Each anchor's column and row, and its stride."""
    op, ints = graph.op, graph.ints
    height, width = (op("Gather", op("Shape", planar), ints(axis)) for axis in (2, 3))
    cells, strides = [], []
    for stride in _STRIDES:
        down, across = (op("Div", side, ints(stride)) for side in (height, width))
        index = op("Unsqueeze", op("Range", ints(0), op("Mul", down, across), ints(1)), ints([1]))
        cells.append(op("Concat", op("Mod", index, across), op("Div", index, across), axis=1))
        strides.append(op("Expand", ints(stride), op("Shape", index)))
    joined = (op("Concat", *parts, axis=0) for parts in (cells, strides))
    cell, stride_of_cell = (op("Cast", tensor, to=TensorProto.FLOAT) for tensor in joined)
    return cell, stride_of_cell


def _dims(tensor: onnx.ValueInfoProto) -> list[int]:
    """0 where it is free."""
    return [max(dim.dim_value, 0) for dim in tensor.type.tensor_type.shape.dim]


def _image_input(model: onnx.ModelProto) -> onnx.ValueInfoProto:
    constants = {constant.name for constant in model.graph.initializer}
    inputs = [tensor for tensor in model.graph.input if tensor.name not in constants]
    for kind, tensors in (("input", inputs), ("output", model.graph.output)):
        if len(tensors) != 1:
            names = ", ".join(repr(tensor.name) for tensor in tensors)
            raise SetupError(f"it must have one {kind}, and has {names}.")
    image, dims = inputs[0], _dims(inputs[0])
    fits = len(dims) == 4 and dims[0] <= 1 and dims[1] == 3 and bool(dims[2]) == bool(dims[3])
    fits = fits and not any(side % _STRIDES[-1] for side in dims[2:])
    if not fits or image.type.tensor_type.elem_type != TensorProto.FLOAT:
        raise SetupError(
            f"its input '{image.name}' must be FP32 [1 or free, 3, height, width], with sides that "
            f"are multiples of 32 or both free, not {onnx.helper.printable_type(image.type)}."
        )
    return image


def _layout(model: onnx.ModelProto) -> Layout:
    """Read from a trial run, since exports leave their output's shape undeclared."""
    image, name = _image_input(model), model.graph.output[0].name
    height, width = (
        side or free for side, free in zip(_dims(image)[2:], _TRIAL_SIDES, strict=True)
    )
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # a failed trial is raised, and need not be logged too
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    blanks = np.zeros((2, 3, height, width), np.float32)
    (rows,) = session.run(None, {image.name: blanks[:1]})
    try:
        takes_batches = session.run(None, {image.name: blanks})[0].shape == (2, *rows.shape[1:])
    except Exception:  # onnxruntime's errors share no base class
        takes_batches = False
    anchors = sum(height * width // stride**2 for stride in _STRIDES)
    if rows.dtype == np.float32:
        for count, columns in _class_lists(model).items():
            if rows.shape == (1, anchors, 5 + count):
                decoded = bool(rows[..., 0].max() > width / 2)
                return Layout(True, decoded, columns, count, takes_batches)
            if rows.shape[:-1] == (1, 4 + count):
                return Layout(False, True, columns, count, takes_batches)
    raise SetupError(
        f"for {width}x{height} pixels its output '{name}' must be FP32 [1, {anchors}, 5 + classes] "
        f"as YOLOX's is, or [1, 4 + classes, anchors] as YOLOv8's is, not {rows.dtype} "
        f"{list(rows.shape)}. The classes are COCO's 80, a person alone, or those in its `names`."
    )


def _class_lists(model: onnx.ModelProto) -> dict[int, dict[str, int]]:
    """Our classes' columns, by how many classes the net may have. YOLOv8's exports name theirs."""
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if "names" not in metadata:
        return {80: CLASSES, 1: {"person": 0}}
    names = ast.literal_eval(metadata["names"])
    columns = {str(name).lower().replace("_", " "): int(column) for column, name in names.items()}
    if len(names) == 1:  # whatever it is called
        columns = {"person": 0}
    if "person" not in columns:
        raise SetupError(f"no class of its output '{model.graph.output[0].name}' is 'person'.")
    return {len(names): {name: columns[name] for name in CLASSES if name in columns}}
