"""Writes analyses as they come: a table, JSON, JSON Lines or CSV."""

import csv
import json
import re
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gateway.client import ApiError
from gateway.results import Analysis, Face, FrameAnalysis

_ATTRIBUTE_NUMBERS = ("yaw", "pitch", "roll", "sharpness", "brightness")
ATTRIBUTE_COLUMNS = (*_ATTRIBUTE_NUMBERS, "eyes_open", "smile", "mouth_open", "problems")
_COLUMNS = (
    "file",
    "width",
    "height",
    "faces",
    "emotions",
    "bodies",
    "actions",
    "fallen",
    "furniture",
    "error",
    "rotation",
    *ATTRIBUTE_COLUMNS,
)
_FACE_NUMBERS = ("emotion_score", "valence", "arousal", "x1", "y1", "x2", "y2")
_VIDEO_COLUMNS = ("time_s", "frame", "track_id", "event", "emotion", *_FACE_NUMBERS)
_CAVEAT_COLUMNS = ("truncated", "warnings")
_NUMBER_COLUMNS = {*_ATTRIBUTE_NUMBERS, *_FACE_NUMBERS, "time_s"}
_FRAME_TABLE_COLUMNS = ("time_s", "track_id", "event", "emotion", "yaw", "eyes_open", "smile")
_TABLE_COLUMNS = (
    "file",
    *_FRAME_TABLE_COLUMNS,
    "faces",
    "emotions",
    "bodies",
    "actions",
    "fallen",
    "furniture",
    "problems",
    "error",
    *_CAVEAT_COLUMNS,
)

# What a terminal would obey, and bytes that are not text. CSV can quote tabs and line ends.
_UNSAFE_IN_A_CELL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    JSONL = "jsonl"
    CSV = "csv"


@dataclass(frozen=True)
class Outcome:
    file: str
    result: Analysis | None = None
    error: ApiError | None = None


def printable(text: str) -> str:
    """A file name may hold a terminal's escape codes, or bytes that are not text."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def write(outcomes: Iterable[Outcome], output: Format, emotions: list[str] | None) -> None:
    """If the outcomes stop with an error, those before it still make a whole document.

    `emotions` are the model's labels, for a CSV that will hold a video.
    """
    if output is Format.CSV:
        of_videos = [] if emotions is None else [*_VIDEO_COLUMNS, *map(_score_column, emotions)]
        # A rollout may bring a model with other labels.
        writer = csv.DictWriter(
            sys.stdout, [*_COLUMNS, *of_videos, *_CAVEAT_COLUMNS], extrasaction="ignore"
        )
        writer.writeheader()
        for outcome in outcomes:
            for row in _rows(outcome):
                writer.writerow(
                    {n: v if n in _NUMBER_COLUMNS else _as_cell(v) for n, v in row.items()}
                )
    elif output is Format.TABLE:
        rows: list[dict[str, str]] = []
        try:
            for outcome in outcomes:
                rows += _rows(outcome)
        finally:
            _print_table(rows)
    elif output is Format.JSONL:
        for outcome in outcomes:
            print(as_json(outcome), flush=True)
    else:
        written = 0
        try:
            for written, outcome in enumerate(outcomes, 1):
                sys.stdout.write(f"{',' if written > 1 else '['}\n{as_json(outcome)}")
        finally:
            sys.stdout.write("\n]\n" if written else "")


def _print_table(rows: list[dict[str, str]]) -> None:
    rows = [
        {n: cell for n, cell in row.items() if "time_s" in row or n not in _FRAME_TABLE_COLUMNS}
        for row in rows
    ]
    columns = [name for name in _TABLE_COLUMNS if any(row.get(name) for row in rows)]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(row.get(name, ""))) for name in columns))
    if rows:
        Console(width=10_000).print(table)  # squeezed to a terminal, words would break


def as_json(outcome: Outcome) -> str:
    result, error = outcome.result, outcome.error
    problem = error and {"code": error.code, "detail": error.detail}
    return json.dumps(
        {"file": outcome.file, "result": result and result.model_dump(), "error": problem}
    )


def _as_cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless a quote comes first."""
    text = _UNSAFE_IN_A_CELL.sub(lambda found: printable(found[0]), text)
    return (
        f"'{text}" if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else text
    )


def _rows(outcome: Outcome) -> list[dict[str, str]]:
    """One for a photo. For a video's frame, one for each face and each event."""
    if not isinstance(frame := outcome.result, FrameAnalysis):
        return [_summary(outcome)]
    where = {"file": outcome.file, "width": frame.image.width, "height": frame.image.height}
    when = {"time_s": frame.time_s, "frame": frame.frame, **_caveats(frame)}
    rows = [_face_cells(face) | {"track_id": face.track_id} for face in frame.faces or []]
    rows += [{"event": e.type, "track_id": e.track_id, "time_s": e.time_s} for e in frame.events]
    rows += [{"event": "alarm_closed", "track_id": a.track_id} for a in frame.closed_alarms]
    return [{n: str(v) for n, v in (where | when | row).items() if v is not None} for row in rows]


def _caveats(result: Analysis) -> dict[str, str]:
    return {"truncated": "true" * result.truncated, "warnings": " ".join(result.warnings)}


def _face_cells(face: Face) -> dict[str, object]:
    cells: dict[str, object] = {**dict(face.box), **attribute_cells(face)}
    if emotion := face.emotion:
        cells |= {"emotion": emotion.label, "emotion_score": emotion.scores[emotion.label]}
        cells |= {"valence": emotion.valence, "arousal": emotion.arousal}
        cells |= {_score_column(name): score for name, score in emotion.scores.items()}
    return cells


def _score_column(emotion: str) -> str:
    return f"score_{printable(emotion)}"


def _summary(outcome: Outcome) -> dict[str, str]:
    if (result := outcome.result) is None:
        return {"file": outcome.file, "error": outcome.error.code if outcome.error else ""}
    row = {
        "file": outcome.file,
        "width": str(result.image.width),
        "height": str(result.image.height),
        **_caveats(result),
    }
    if result.faces is not None:
        row["faces"] = str(len(result.faces))
        row["emotions"] = _tally(face.emotion.label for face in result.faces if face.emotion)
        row["rotation"] = "" if result.image.rotation is None else str(result.image.rotation)
        each = [attribute_cells(face) for face in result.faces]
        for name in ATTRIBUTE_COLUMNS:  # a value for each face, in the answer's order
            if any(name in cells for cells in each):
                row[name] = "; ".join(cells.get(name, "") for cells in each)
    if result.bodies is not None:
        row["bodies"] = str(len(result.bodies))
        row["actions"] = _tally(body.action.label for body in result.bodies if body.action)
        falls = [body.fall.fallen for body in result.bodies if body.fall]
        row["fallen"] = str(sum(falls)) if falls or not result.bodies else ""
    row["furniture"] = _tally(item.label for item in result.furniture or [])
    return row


def attribute_cells(face: Face) -> dict[str, str]:
    """Those that could be read."""
    cells = {name: str(value) for part in (face.pose, face.quality) for name, value in part or ()}
    for name in ("eyes_open", "smile", "mouth_open"):
        if belief := getattr(face, name):
            cells[name] = str(belief.value).lower()
    if face.problems is not None:
        cells["problems"] = " ".join(face.problems) or "none"
    return cells


def _tally(labels: Iterable[str]) -> str:
    return ", ".join(f"{count} {label}" for label, count in Counter(labels).most_common())
