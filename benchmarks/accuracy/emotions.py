"""Emotions, on FER+ validation faces set in larger pictures, so the detector makes the crop."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.accuracy.service import Service, as_jpeg
from gateway.analysis.pairing import corners
from gateway.geometry import boxes
from gateway.geometry.arrays import Array
from gateway.results import Emotion
from training.emotion.ferplus import EMOTIONS, read_split


@dataclass(frozen=True)
class Scene:
    """Faces of one size in a grid, on mid grey."""

    size: tuple[int, int]
    face: int
    columns: int
    rows: int

    def places(self) -> Array:
        cells = np.indices((self.columns, self.rows)).reshape(2, -1).T
        centres = (cells + 0.5) * self.size / (self.columns, self.rows)
        return boxes.around(centres, np.full(2, self.face)).astype(int)

    def pictures(self, faces: Array) -> Iterator[Image.Image]:
        places = self.places()
        for start in range(0, len(faces), len(places)):
            picture = Image.new("L", self.size, 128)
            for face, place in zip(faces[start:], places, strict=False):
                large = Image.fromarray(face).resize((self.face,) * 2, Image.Resampling.BICUBIC)
                picture.paste(large, tuple(place[:2].tolist()))
            yield picture


SNAPSHOT = Scene((720, 405), face=96, columns=4, rows=2)
PHONE_PHOTO = Scene((3024, 4032), face=160, columns=3, rows=4)


def agreed_faces(data: Path) -> tuple[Array, Array]:
    split = read_split(data / "emotion", "val")
    return split.faces[split.majority >= 0], split.majority[split.majority >= 0]


def score_emotions(service: Service, data: Path) -> Iterator[tuple[str, float]]:
    faces, truth = agreed_faces(data)
    readings = _read(service, SNAPSHOT, faces)
    yield from label_scores(
        "96 px faces", [reading.label if reading else None for reading in readings], truth
    )

    def of(emotion: str) -> list[Emotion]:
        return [r for r, t in zip(readings, truth, strict=True) if r and EMOTIONS[t] == emotion]

    for unit, emotion in (("AU12", "happiness"), ("AU26", "surprise")):
        on, off = (
            np.array([(r.action_units or {})[unit] for r in of(e)]) for e in (emotion, "neutral")
        )
        yield (
            f"AUC of {unit}, {emotion} against neutral",
            float((np.sign(on[:, None] - off).mean() + 1) / 2),
        )
    for emotion in ("happiness", "sadness", "anger"):
        yield f"mean valence, {emotion}", float(np.mean([r.valence or 0 for r in of(emotion)]))


def score_small_emotions(service: Service, data: Path) -> Iterator[tuple[str, float]]:
    faces, truth = agreed_faces(data)
    labels = [reading.label if reading else None for reading in _read(service, PHONE_PHOTO, faces)]
    yield from label_scores("160 px faces in 3024x4032", labels, truth)


def label_scores(name: str, labels: list[str | None], truth: Array) -> Iterator[tuple[str, float]]:
    found = np.array([label is not None for label in labels])
    right = np.array([label == EMOTIONS[t] for label, t in zip(labels, truth, strict=True)])
    recalls = [right[found & (truth == emotion)].mean() for emotion in np.unique(truth[found])]
    yield f"{name}: share found", float(found.mean())
    yield f"{name}: accuracy on those found", float(right[found].mean())
    yield f"{name}: mean class recall on those found", float(np.mean(recalls))


def match_places(scene: Scene, found: Array) -> list[int | None]:
    """For each place in the grid, the found box that lies on it."""
    overlaps = boxes.ious(scene.places(), found)
    return [int(row.argmax()) if row.max(initial=0) > 0.3 else None for row in overlaps]


def _read(service: Service, scene: Scene, faces: Array) -> list[Emotion | None]:
    readings: list[Emotion | None] = []
    for analysis in service.analyze(map(as_jpeg, scene.pictures(faces)), features="emotions"):
        found = analysis.faces or []
        readings += [
            None if i is None else found[i].emotion for i in match_places(scene, corners(found))
        ]
    return readings[: len(faces)]
