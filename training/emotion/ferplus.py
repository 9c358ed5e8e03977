"""Reads FER+: `labels.csv`, and each split's 48x48 grey faces stacked in one PNG."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from gateway.geometry.arrays import Array

SIDE = 48
EMOTIONS = ("neutral", "happiness", "surprise", "sadness", "anger", "disgust", "fear")


@dataclass(frozen=True)
class Split:
    faces: Array  # [N, 48, 48] UINT8
    votes: Array  # [N, 7], of ten
    majority: Array  # [N]: the emotion with over half of the votes, or -1


def read_split(folder: Path, name: str) -> Split:
    """The faces to which at least half of the voters gave one of our seven emotions."""
    with (folder / "labels.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == name]
    strip = np.asarray(Image.open(folder / f"{name}_strip.png").convert("L"))
    faces = strip.reshape(-1, SIDE, SIDE)[[int(row["index"]) for row in rows]]
    votes = np.array([[row[f"votes_{emotion}"] for emotion in EMOTIONS] for row in rows], "f4")
    agreed = [row["majority"] == "1" and row["emotion"] in EMOTIONS for row in rows]
    majority = np.where(agreed, votes.argmax(axis=1), -1)
    usable = votes.sum(axis=1) >= 5
    return Split(faces[usable], votes[usable], majority[usable])
