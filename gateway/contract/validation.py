"""How a model's tensors contradict the field table, each other, or the model's card."""

from collections.abc import Iterator, Mapping

from gateway.contract.card import Card
from gateway.contract.fields import (
    FRAME,
    GROUPS,
    IMAGES,
    IMAGES_UINT8,
    TENSORS,
    Field,
    Form,
    Group,
    Shape,
)
from gateway.contract.inputs import UNSET
from gateway.triton.spec import ModelSpec, TensorSpec

_FRAMES = {
    IMAGES: (("FP32", "FP16"), 0, "FP32 [3, height, width]"),
    IMAGES_UINT8: (("UINT8",), 2, "UINT8 [height, width, 3]"),
}
# The shapes that a row may have, with -1 for any count, and how a message says it.
_ROWS: dict[Form, tuple[list[Shape], str]] = {
    Form.BOX: ([(4,)], "[rows, 4]"),
    Form.SCORE: ([(), (-1,)], "[rows, columns]"),
    Form.POINTS: ([(-1, 3)], "[rows, points, 3]"),
    Form.CLASS: ([(), (1,)], "integers, [rows]"),
    Form.CHOICE: ([(-1,)], "[rows, labels]"),
    Form.SCORES: ([(-1,)], "[rows, labels]"),
    Form.NUMBER: ([(), (1,)], "[rows, 1]"),
    Form.FALL: ([(-1,)], "[rows, columns]"),
    Form.TURN: ([(), (1,)], "[rows, 1]"),
    Form.BELIEF: ([(), (1,)], "[rows, 1]"),
    Form.RECORD: ([(-1,)], "[rows, columns]"),
    Form.FLAGS: ([(-1,)], "[rows, columns]"),
}


def frame_size(tensor: TensorSpec) -> tuple[int, int]:
    height, width = tensor.dims[1:] if tensor.name == IMAGES else tensor.dims[:2]
    return width if width > 0 else FRAME[0], height if height > 0 else FRAME[1]


def input_mismatches(model: ModelSpec, frame: str) -> Iterator[str]:
    if not model.max_batch_size:
        yield "max_batch_size is 0, and must be 1 or more"
    datatypes, channels_at, wanted = _FRAMES[frame]
    if (found := model.inputs.get(frame)) is None:
        yield f"it has no input '{frame}' ({wanted})"
    elif (
        found.datatype not in datatypes
        or len(found.dims) != 3
        or found.dims[channels_at] not in (3, -1)
    ):
        yield f"input '{frame}' is {found}, and must be {wanted}"
    for name, tensor in model.inputs.items():
        if name != frame and name not in UNSET and not tensor.optional:
            yield f"it needs an input '{name}' that the contract lacks"


def output_mismatches(outputs: Mapping[str, TensorSpec], card: Card) -> Iterator[str]:
    if not outputs.keys() & TENSORS.keys():
        boxes = ", ".join(f"'{group.prefix}bboxes'" for group in GROUPS)
        yield f"it has none of the outputs {boxes}"
    for group in GROUPS:
        present = {f: outputs[group.tensor(f)] for f in group.fields if group.tensor(f) in outputs}
        yield from _missing(group, present)
        counted = next((t for t in present.values() if t.dims and t.dims[0] >= 0), None)
        for field, tensor in present.items():
            if fault := row_mismatch(field, tensor, tensor.dims[1:] if tensor.dims else None, card):
                yield fault
            elif counted and tensor.dims[0] not in (-1, counted.dims[0]):
                yield (
                    f"output '{tensor.name}' has {tensor.dims[0]} rows, "
                    f"and '{counted.name}' has {counted.dims[0]}"
                )


def row_mismatch(field: Field, tensor: TensorSpec, row: Shape | None, card: Card) -> str | None:
    shapes, wanted = _ROWS[field.form]
    right_type = ("INT" if field.form is Form.CLASS else "FP") in tensor.datatype
    if row is None or not right_type or not any(fits(row, shape) for shape in shapes):
        kind = "" if field.form is Form.CLASS else "floats, "
        return f"output '{tensor.name}' is {tensor}, and must be {kind}{wanted}"
    columns = row[0] if row else 1
    if columns < 0 or field.form is Form.CLASS or card.hides(field):
        return None
    if (count := len(card.names(field, columns))) not in (0, columns):
        named_by = f"the card's {field.labels}" if field.labels else f"the answer's {field.name}"
        return f"output '{tensor.name}' is {tensor}, but {named_by} has {count} names"
    key = {"body_fall_scores": "fallen_column", "furniture_scores": "furniture_score_column"}
    if tensor.name in key and (column := getattr(card, key[tensor.name]) or 0) >= columns:
        return f"output '{tensor.name}' is {tensor}, but the card's {key[tensor.name]} is {column}"
    return None


def fits(shape: Shape, other: Shape) -> bool:
    """Whether two shapes agree in every side that both fix."""
    sides = zip(shape, other, strict=False)
    return len(shape) == len(other) and all(a == b or min(a, b) < 0 for a, b in sides)


def _missing(group: Group, present: Mapping[Field, TensorSpec]) -> Iterator[str]:
    for field in group.fields:
        if field.needed and field not in present:
            users = (t.name for f, t in present.items() if field.feature in (None, f.feature))
            if user := next(users, None):
                yield f"it has the output '{user}', but no '{group.tensor(field)}'"
