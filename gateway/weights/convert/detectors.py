"""A detector in YOLOX's, YOLOv8's or RT-DETR's export layout, to a net whose tensors hide which.

It takes UINT8 RGB `pixels`. It gives, for each anchor, `boxes` as a centre and a size in pixels,
and `scores`: for `CLASSES`, for any animal, for any other thing, and for each further class.
"""

import ast
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from gateway.errors import SetupError
from gateway.weights.convert.exports import Export, dims_of, names_of
from gateway.weights.convert.graph import Graph

CLASSES = ("bed", "couch", "chair", "dining_table", "toilet", "person")
# fmt: off
COCO = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat",
    "traffic_light", "fire_hydrant", "stop_sign", "parking_meter", "bench", "bird", "cat", "dog",
    "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella",
    "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports_ball", "kite",
    "baseball_bat", "baseball_glove", "skateboard", "surfboard", "tennis_racket", "bottle",
    "wine_glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange",
    "broccoli", "carrot", "hot_dog", "pizza", "donut", "cake", "chair", "couch", "potted_plant",
    "bed", "dining_table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard", "cell_phone",
    "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase", "scissors",
    "teddy_bear", "hair_drier", "toothbrush",
)
# fmt: on
_ANIMALS = {*COCO[14:24], "teddy_bear"}
_STRIDES = (8, 16, 32)
_TRIAL_SIDES, _RT_DETR_SIDE = (96, 160), 640  # for a net whose size is free
_GREY = 114


@dataclass(frozen=True)
class Slot:
    """What is fixed before the file is read: by `nets.toml`, or by the model that it goes into."""

    classes: Sequence[str] = ()
    takes_any_size: bool = False
    has_more: bool = True  # it scores the classes beyond ours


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
    return detector(model, Slot(has_more=False))


def detector(model: onnx.ModelProto, slot: Slot) -> onnx.ModelProto:
    """Its metadata lists its classes, and says if the export takes no batches."""
    export = Export(model)
    read = _read_rt_detr if len(export.inputs) == 2 else _read_yolo
    boxes, scores, names = read(export, slot)
    if "person" not in names:
        raise SetupError(f"no class of its output {names_of(export.outputs[:1])} is 'person'.")
    more = more_classes(slot.classes or names)
    if unknown := set(more_classes(names)) - set(more):
        raise SetupError(f"its class '{min(unknown)}' is new; build the repository again with it.")
    columns = _our_columns(export.graph, scores, names, more if slot.has_more else [])
    return export.wrapped(
        {"boxes": (boxes, ["anchors", 4]), "scores": (columns, ["anchors", "classes"])},
        classes=",".join(slot.classes or names),
        largest_batch="" if export.takes_batches else "1",
    )


def more_classes(names: Sequence[str]) -> list[str]:
    return [name for name in names if name not in CLASSES]


def plain_name(name: object) -> str:
    """It becomes a label in an answer, and an item of a list in a config."""
    return re.sub(r"[\s,]+", "_", str(name).strip().lower())


def _our_columns(graph: Graph, scores: str, names: Sequence[str], more: Sequence[str]) -> str:
    op = graph.op

    def column(name: str) -> str:
        at = names.index(name) if name in names else 0
        # Slices, because Gather copies one number at a time along the last axis.
        own = op("Slice", scores, *(graph.ints([n]) for n in (at, at + 1, 2)))
        return own if name in names else op("Mul", own, graph.constant(0))

    def best_of(group: Collection[str]) -> str:
        return graph.largest(op("Mul", scores, graph.constant([n in group for n in names])), 2)

    others = set(more_classes(names)) - _ANIMALS
    parts = [*map(column, CLASSES), best_of(_ANIMALS), best_of(others), *map(column, more)]
    return op("Concat", *parts, axis=2)


def _class_lists(export: Export, slot: Slot) -> list[Sequence[str]]:
    """Those that it may have. YOLOv8's exports name theirs."""
    if "names" not in export.metadata:
        return [*filter(None, [slot.classes]), COCO, ["person"]]
    names = ast.literal_eval(export.metadata["names"])
    if len(names) == 1:  # whatever it is called
        return [["person"]]
    return [[plain_name(names[key]) for key in sorted(names, key=int)]]


def _image_sides(image: onnx.ValueInfoProto) -> tuple[int, int]:
    """Its height and width, with 0 for free."""
    dims = dims_of(image)
    fits = len(dims) == 4 and dims[0] <= 1 and dims[1] == 3 and bool(dims[2]) == bool(dims[3])
    fits = fits and not any(side % _STRIDES[-1] for side in dims[2:])
    if not fits or image.type.tensor_type.elem_type != TensorProto.FLOAT:
        raise SetupError(
            f"its input '{image.name}' must be FP32 [1 or free, 3, height, width], with sides that "
            f"are multiples of 32 or both free, not {onnx.helper.printable_type(image.type)}."
        )
    return dims[2], dims[3]


def _read_rt_detr(export: Export, slot: Slot) -> tuple[str, str, Sequence[str]]:
    """It is given the picture stretched, and the size that it wants the boxes in."""
    image, size = sorted(export.inputs, key=lambda tensor: -len(dims_of(tensor)))
    if {tensor.name for tensor in export.outputs} != {"labels", "boxes", "scores"}:
        raise SetupError(
            "with two inputs it must give 'labels', 'boxes' and 'scores', as RT-DETR does, and it "
            f"gives {names_of(export.outputs)}."
        )
    sides = [side or _RT_DETR_SIDE for side in _image_sides(image)]
    kind = size.type.tensor_type.elem_type
    sizes = np.array([sides], onnx.helper.tensor_dtype_to_np_dtype(kind))
    export.trial({image.name: np.zeros((1, 3, *sides), np.float32), size.name: sizes})
    graph, names = export.graph, _class_lists(export, slot)[0]
    op, ints, planar = graph.op, graph.ints, graph.pixels("height", "width")
    shape = op("Shape", planar)
    for_each = op("Concat", op("Gather", shape, ints([0])), ints([2]), axis=0)
    given = op("Cast", op("Expand", op("Gather", shape, ints([3, 2])), for_each), to=kind)
    fed = op("Div", graph.resized(planar, ints(sides)), graph.constant(255))
    found = export.run({image.name: fed, size.name: given})
    labels = op("Unsqueeze", op("Cast", found["labels"], to=TensorProto.INT64), ints([2]))
    is_its_class = op("Equal", labels, ints(np.arange(len(names))))
    scores = op(
        "Where", is_its_class, op("Unsqueeze", found["scores"], ints([2])), graph.constant(0)
    )
    centred = graph.constant([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
    return op("MatMul", found["boxes"], centred), scores, names


def _read_yolo(export: Export, slot: Slot) -> tuple[str, str, Sequence[str]]:
    image, output = export.only("input"), export.only("output").name
    own = _image_sides(image)
    height, width = (side or free for side, free in zip(own, _TRIAL_SIDES, strict=True))
    tried = export.trial({image.name: np.zeros((1, 3, height, width), np.float32)})[output]
    anchors = sum(height * width // stride**2 for stride in _STRIDES)
    for names in _class_lists(export, slot):
        is_yolox = tried.shape == (1, anchors, 5 + len(names))
        if tried.dtype == np.float32 and (is_yolox or tried.shape[:-1] == (1, 4 + len(names))):
            break
    else:
        raise SetupError(
            f"for {width}x{height} pixels its output '{output}' must be FP32 [1, {anchors}, 5 + "
            f"classes] as YOLOX's is, or [1, 4 + classes, anchors] as YOLOv8's is, not "
            f"{tried.dtype} {list(tried.shape)}. The classes are COCO's 80, a person alone, or "
            "those in its `names`."
        )
    graph = export.graph
    op, zoom = graph.op, graph.constant(1)
    if all(own) and not slot.takes_any_size:
        planar = graph.pixels(*own)
    elif all(own):
        planar, zoom = _letterboxed(graph, graph.pixels("height", "width"), own)
    else:
        planar = graph.pixels("height", "width")
    if is_yolox:
        fed = op("Gather", planar, graph.ints([2, 1, 0]), axis=1)
    else:
        fed = op("Div", planar, graph.constant(255))
    rows = export.run({image.name: fed})[output]
    rows = rows if is_yolox else op("Transpose", rows, perm=[0, 2, 1])

    def columns(start: int, end: int) -> str:
        return op("Slice", rows, *(graph.ints([n]) for n in (start, end, 2)))

    boxes, scores = columns(0, 4), columns(4 + is_yolox, 4 + is_yolox + len(names))
    if is_yolox:
        scores = op("Mul", scores, columns(4, 5))
    # YOLOX leaves its boxes relative to their cells, unless asked not to.
    if is_yolox and tried[..., 0].max() <= width / 2:
        cells, strides = _anchors(graph, planar)
        boxes = op("Concat", op("Add", columns(0, 2), cells), op("Exp", columns(2, 4)), axis=2)
        boxes = op("Mul", boxes, strides)
    return op("Div", boxes, zoom), scores, names


def _letterboxed(graph: Graph, planar: str, sides: tuple[int, int]) -> tuple[str, str]:
    """With how much it was enlarged."""
    op, ints, wanted = graph.op, graph.ints, graph.constant(sides)
    given = op("Cast", op("Shape", planar, start=2), to=TensorProto.FLOAT)
    zoom = op("Reciprocal", graph.largest(op("Div", given, wanted), 0))
    fitted = op(
        "Cast", op("Min", op("Round", op("Mul", given, zoom)), wanted), to=TensorProto.INT64
    )
    pads = op("Concat", ints([0] * 6), op("Sub", ints(sides), fitted), axis=0)
    return op("Pad", graph.resized(planar, fitted), pads, graph.constant(_GREY)), zoom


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
