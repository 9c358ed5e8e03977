"""Faces' attributes. A face that is not found, or not read, counts as wrong."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from benchmarks.accuracy.service import Service, as_jpeg
from gateway.results import Face

Row = dict[str, str]
Scores = Iterator[tuple[str, float]]

_MISSED_DEGREES = 90
_SMEAR = 0.15  # of the face's width
_AGE_BANDS = {0: "0-12", 13: "13-24", 25: "25-39", 40: "40-59", 60: "60 and over"}


def held_out(data: Path, name: str, half: slice) -> list[Row]:
    """Every second picture, or every second person."""
    with (data / "face_attributes" / name / "labels.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["file"])
    for row in rows:
        row["file"] = str(data / "face_attributes" / name / "images" / row["file"])
    if name == "groups":  # nothing was tuned for these figures
        return rows
    if name == "head_pose":
        people = sorted({int(row["person"]) for row in rows})[half]
        return [row for row in rows if int(row["person"]) in people]
    return rows[half]


def largest(faces: list[Face] | None) -> Face | None:
    return max(faces or [], key=lambda face: face.box.width * face.box.height, default=None)


def _read(
    service: Service, rows: list[Row], change: Callable[[Image.Image], Image.Image] | None = None
) -> list[Face | None]:
    paths = (Path(row["file"]) for row in rows)
    files = (as_jpeg(change(Image.open(p))) if change else p.read_bytes() for p in paths)
    return [largest(found.faces) for found in service.analyze(files, features="attributes")]


def _shaken(row: Row, face: Face | None, degrees: float) -> bytes:
    image = Image.open(row["file"]).convert("RGB")
    length = _SMEAR * (face.box.width if face else image.width / 2)
    along = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    shifts = (np.c_[np.eye(2), along * length * step] for step in np.linspace(-0.5, 0.5, 25))
    pixels, border = np.asarray(image), cv2.BORDER_REPLICATE
    moved = [cv2.warpAffine(pixels, shift, image.size, borderMode=border) for shift in shifts]
    return as_jpeg(Image.fromarray(np.mean(moved, axis=0).round().astype(np.uint8)))


def _error(faces: list[Face | None], truth: list[float], angle: str) -> float:
    errors = [
        abs(getattr(face.pose, angle) - true) if face and face.pose else _MISSED_DEGREES
        for face, true in zip(faces, truth, strict=True)
    ]
    return float(np.mean(errors))


def _right(faces: list[Face | None], truth: list[bool], field: str) -> float:
    beliefs = [getattr(face, field, None) for face in faces]
    return float(np.mean([bool(b and b.value == t) for b, t in zip(beliefs, truth, strict=True)]))


def _named(faces: list[Face | None], *problems: str) -> float:
    return float(np.mean([bool(face and {*problems} & {*(face.problems or [])}) for face in faces]))


def score_attributes(service: Service, data: Path) -> Scores:
    rows = held_out(data, "smile", service.half)
    faces = _read(service, rows)
    for angle in ("yaw", "pitch", "roll"):
        yield f"GENKI, mean error in {angle}", _error(faces, [float(r[angle]) for r in rows], angle)
    yield "GENKI, smile right", _right(faces, [row["smile"] == "1" for row in rows], "smile")
    yield "GENKI, untouched, called blurred or dark", _named(faces, "blurred", "too_dark")
    blurred = _read(service, rows, lambda image: image.filter(ImageFilter.GaussianBlur(4)))
    yield "GENKI, blurred by 4 px, called blurred", _named(blurred, "blurred")
    for name, angles in (("level", [0]), ("upright", [90]), ("any way", range(7, 180, 13))):
        files = map(_shaken, rows, faces, cycle(angles))
        shaken = [largest(found.faces) for found in service.analyze(files, features="attributes")]
        yield f"GENKI, smeared {name}, called blurred", _named(shaken, "blurred")
        yield f"GENKI, smeared {name}, called eyes_closed", _named(shaken, "eyes_closed")
    smiling = [face for face, row in zip(faces, rows, strict=True) if row["smile"] == "1"]
    yield "GENKI, smiling, called eyes_closed", _named(smiling, "eyes_closed")
    dark = _read(service, rows, lambda image: ImageEnhance.Brightness(image).enhance(0.15))
    yield "GENKI, at 15% brightness, called too_dark", _named(dark, "too_dark")

    rows = held_out(data, "eyes", service.half)
    truth = [row["eyes"] == "open" for row in rows]
    yield "CEW, eyes_open right", _right(_read(service, rows), truth, "eyes_open")

    rows = held_out(data, "head_pose", service.half)
    rows = [row for row in rows if abs(int(row["yaw"])) <= 60 and abs(int(row["pitch"])) <= 30]
    yaws = [-float(row["yaw"]) for row in rows]  # this set counts to the left
    yield "Pointing'04, mean error in yaw", _error(_read(service, rows), yaws, "yaw")


def score_covers(service: Service, data: Path) -> Scores:
    rows, kinds = held_out(data, "covered", service.half), defaultdict(list)
    for row, face in zip(rows, _read(service, rows), strict=True):
        kinds[row["label"]].append(face)
    for kind, faces in sorted(kinds.items()):
        yield f"of {len(faces)} {kind}: called covered", _named(faces, "covered")
        for field in ("mask", "sunglasses"):
            beliefs = [getattr(face, field, None) for face in faces]
            yield f"  {field} is true", float(np.mean([bool(b and b.value) for b in beliefs]))
            yield f"  {field} is null", beliefs.count(None) / len(faces)


def score_groups(service: Service, data: Path) -> Scores:
    rows = held_out(data, "groups", service.half)
    groups: dict[str, list[Face | None]] = defaultdict(list)
    for row, face in zip(rows, _read(service, rows), strict=True):
        band = _AGE_BANDS[max(age for age in _AGE_BANDS if age <= int(row["age"]))]
        for group in (f"age {band}", f"sex {row['sex']}", f"race {row['race']}"):
            groups[group].append(face)
    for group, faces in sorted(groups.items()):
        yield f"UTKFace, {group}: share found", float(np.mean([bool(face) for face in faces]))
        yield f"UTKFace, {group}: share called too_dark", _named(faces, "too_dark")
