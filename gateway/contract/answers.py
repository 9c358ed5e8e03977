"""Tensors to typed results in the user's pixels, as the field table says.

It works on lists, because for a few rows each numpy call costs more than the work in it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from gateway.contract.card import Card
from gateway.contract.fields import (
    BODIES,
    FACES,
    FURNITURE,
    GROUPS,
    HINTS,
    RAW_FACE,
    ROWS,
    TENSORS,
    Field,
    Form,
    Group,
    is_face_extra,
)
from gateway.geometry.arrays import Array, Tensors, sigmoid, softmax
from gateway.geometry.rotation import nearest_turn
from gateway.imaging.views import Placement
from gateway.results import Body, Face, Furniture

# Whole lists are validated at once, which is what keeps a crowd cheap.
_FACES, _BODIES, _FURNITURE = (
    TypeAdapter(list[Face]),
    TypeAdapter(list[Body]),
    TypeAdapter(list[Furniture]),
)
_BOX_KEYS = ("x1", "y1", "x2", "y2")
Thing = dict[str, Any]


@dataclass(frozen=True)
class FrameAnswer:
    """A row is real when its box has area. A row that is all zero, or not finite, is `null`."""

    tensors: Tensors
    card: Card
    free_rows: frozenset[str] = frozenset()  # the tensors that are as long as their content

    @property
    def truncated(self) -> bool:
        return any(map(self.is_full, GROUPS))

    def is_full(self, group: Group) -> bool:
        rows = self.tensors.get(name := f"{group.prefix}bboxes")
        if rows is None or len(rows) < (ROWS if name in self.free_rows else 1):
            return False
        return bool(rows[-1, 2] > rows[-1, 0] and _have_area(rows).all())

    def faces(self, placement: Placement) -> list[Face]:
        return _FACES.validate_python(self._things(FACES, placement))

    def hints(self, placement: Placement) -> Array:
        rows = self.tensors.get(HINTS, np.zeros((0, 4)))
        placed = [placement.box_to_image(*row) for row in rows[_have_area(rows)].tolist()]
        return np.array(placed).reshape(-1, 4)

    def bodies(self, placement: Placement) -> list[Body]:
        return _BODIES.validate_python(self._things(BODIES, placement))

    def furniture(self, placement: Placement) -> list[Furniture]:
        return _FURNITURE.validate_python(self._things(FURNITURE, placement))

    def _things(self, group: Group, placement: Placement) -> list[Thing]:
        found = self._found(group, placement)
        rows, things = list(found), list(found.values())
        if not rows:
            return []
        for field in group.fields:
            if field.form not in (Form.BOX, Form.SCORE):
                tensor = self.tensors.get(group.tensor(field))
                _fill(things, field, None if tensor is None else tensor[rows], self.card, placement)
        for name, tensor in self.tensors.items():
            if name.startswith(group.prefix) and name not in TENSORS:
                for thing, row in zip(things, rows, strict=True):
                    values = _numbers(tensor[row]) if row < len(tensor) else None
                    thing.setdefault("extra", {})[name.removeprefix(group.prefix)] = values
        return things

    def _found(self, group: Group, placement: Placement) -> dict[int, Thing]:
        """The box and the score of each real row, best first."""
        box_field, score_field, *_ = group.fields
        if (all_boxes := self.tensors.get(group.tensor(box_field))) is None:
            return {}
        rows = _have_area(all_boxes).nonzero()[0]
        all_scores = self.tensors[group.tensor(score_field)][rows]
        all_scores = all_scores[:, None] if all_scores.ndim == 1 else all_scores
        column = self.card.furniture_score_column if group is FURNITURE else None
        found: dict[int, Thing] = {}
        for row, raw, scores in zip(
            rows.tolist(), all_boxes[rows].tolist(), all_scores.tolist(), strict=True
        ):
            if isfinite(sum(raw) + sum(scores)):
                box = [round(edge, 1) for edge in placement.box_to_image(*raw)]
                if box[0] < box[2] and box[1] < box[3]:
                    score = max(scores) if column is None else scores[column]
                    (score,) = _probabilities([score], score_field, self.card)
                    found[row] = {"box": dict(zip(_BOX_KEYS, box, strict=True)), "score": score}
        return dict(sorted(found.items(), key=lambda entry: -entry[1]["score"]))


def with_close_up(face: Face, tensors: Tensors, card: Card, placement: Placement) -> Face:
    """The face, with what a face model read in its crop, or found to be unreadable."""
    read: Thing = {}
    for field in FACES.fields:
        tensor = tensors.get(RAW_FACE + field.suffix)
        if tensor is not None or "." in field.place:
            _fill([read], field, None if tensor is None else tensor[None], card, placement)
    if extras := {n.removeprefix(RAW_FACE): t for n, t in tensors.items() if is_face_extra(n)}:
        read["extra"] = (face.extra or {}) | {name: _numbers(t) for name, t in extras.items()}
    read["landmarks"] = read.get("landmarks") or face.landmarks  # it was not found again
    return Face.model_validate(vars(face) | read)


def _fill(
    things: list[Thing], field: Field, rows: Array | None, card: Card, placement: Placement
) -> None:
    if rows is None or card.hides(field):
        values = [None] * len(things)
    else:
        rows = rows if field.form is Form.POINTS else rows.reshape(len(rows), -1)
        read, how = (
            _READERS[field.form],
            _Reading(field, card, card.names(field, rows.shape[1]), placement),
        )
        values = [read(row, how) for row in rows.tolist()]
    outer, _, key = field.place.rpartition(".")
    for thing, value in zip(things, values, strict=True):
        if (holder := thing.get(outer) if outer else thing) is not None:
            holder[key] = holder[key] | (value or {}) if holder.get(key) else value


@dataclass(frozen=True)
class _Reading:
    field: Field
    card: Card
    names: tuple[str, ...]
    placement: Placement


def _points(row: list[list[float]], how: _Reading) -> Any:
    to_image, logits = how.placement.to_image, how.field.name in how.card.logits

    def placed(x: float, y: float, score: float) -> dict[str, float]:
        x, y = to_image(x, y)
        score = float(sigmoid(np.array(score))) if logits else score
        # Three times as quick as round(x, 1), which counts in a crowd.
        return {"x": round(x * 10) / 10, "y": round(y * 10) / 10, "score": round(score * 1e4) / 1e4}

    points = [placed(*point) if _is_known(point) else None for point in row]
    return dict(zip(how.names, points, strict=True)) if any(points) else None


def _class(row: list[float], how: _Reading) -> Any:
    index = int(row[0])
    return how.names[index] if 0 <= index < len(how.names) else f"class_{index}"


def _scores(row: list[float], how: _Reading) -> Any:
    if not _is_known(row):
        return None
    return dict(zip(how.names, _probabilities(row, how.field, how.card), strict=True))


def _choice(row: list[float], how: _Reading) -> Any:
    scores = _scores(row, how)
    return scores and {"label": max(scores, key=scores.__getitem__), "scores": scores}


def _number(row: list[float], how: _Reading) -> Any:
    return round(row[0], 4) if isfinite(row[0]) else None


def _fall(row: list[float], how: _Reading) -> Any:
    # A lone column's zero says "not fallen"; several zeros say nothing.
    known = _is_known(row) or row == [0]
    if how.card.fallen_column is None or not known:
        return None
    score = _probabilities(row, how.field, how.card)[how.card.fallen_column]
    return {"fallen": score >= 0.5, "score": score}


def _turn(row: list[float], how: _Reading) -> Any:
    return nearest_turn(row[0] + how.placement.degrees) if isfinite(row[0]) else None


def _belief(row: list[float], how: _Reading) -> Any:
    if not _is_known(row):
        return None
    (score,) = _probabilities(row, how.field, how.card)
    return {"value": score >= 0.5, "score": score}


def _record(row: list[float], how: _Reading) -> Any:
    record = {key: round(value, 2) for key, value in zip(how.names, row, strict=True)}
    if "roll" in record and how.placement.turn:
        record["roll"] = round((record["roll"] - how.placement.degrees + 180) % 360 - 180, 2)
    return record if _is_known(row) else None


def _flags(row: list[float], how: _Reading) -> Any:
    flags = zip(how.names, row, strict=True)
    # A face that is upright in a turned picture is tilted in the one that was sent.
    raised = [name for name, flag in flags if flag > 0 or (name == "tilted" and how.placement.turn)]
    return raised if _is_known(row) else None


_READERS: dict[Form, Callable[[Any, _Reading], Any]] = {
    Form.POINTS: _points,
    Form.CLASS: _class,
    Form.CHOICE: _choice,
    Form.SCORES: _scores,
    Form.NUMBER: _number,
    Form.FALL: _fall,
    Form.TURN: _turn,
    Form.BELIEF: _belief,
    Form.RECORD: _record,
    Form.FLAGS: _flags,
}


def _probabilities(row: list[float], field: Field, card: Card) -> list[float]:
    if field.name in card.logits:
        exclusive = field.form in (Form.CHOICE, Form.FALL) and len(row) > 1
        row = (softmax if exclusive else sigmoid)(np.array(row)).tolist()
    return [round(value * 1e4) / 1e4 for value in row]


def _numbers(values: Array) -> list[float | None]:
    """With the digits that the tensor's own type holds, since their scale is unknown."""
    flat = np.ravel(values)
    if flat.dtype.kind != "f":
        return [int(value) for value in flat.tolist()]
    return [value if isfinite(value) else None for value in flat.astype(str).astype(float).tolist()]


def _have_area(rows: Array) -> Array:
    real: Array = (rows[:, 2] > rows[:, 0]) & (rows[:, 3] > rows[:, 1])
    return real


def _is_known(row: list[float]) -> bool:
    return any(row) and isfinite(sum(row))
