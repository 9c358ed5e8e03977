"""The labelled clips of falls and daily life, and which of them are set aside."""

import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gateway.geometry.arrays import Pixels
from gateway.imaging.picture import Picture
from gateway.imaging.video import sample_video

_MOST_PIXELS = 10_000_000

# Each set's folder, and whether the clip at this place, by name, is set aside. Fixed before tuning.
_SETS: dict[str, tuple[str, Callable[[int], bool]]] = {
    "le2i": ("more_falls/le2i", lambda place: place % 3 == 2),
    "urfd": ("more_falls/urfd", lambda place: place % 2 == 1),
    "t2v": ("more_falls/t2v", lambda place: place % 2 == 1),
    "upfall": ("more_falls/upfall", lambda place: place % 6 >= 2),  # all but each first trial
    "office": ("more_falls/office", lambda place: True),
    "lying": ("more_falls/lying", lambda place: True),
    "intel": ("more_falls/intel", lambda place: False),
    "assist": ("more_falls/assist", lambda place: False),
    "gmdcsa": ("falls", lambda place: False),
}
SETS = tuple(_SETS)


@dataclass(frozen=True)
class Condition:
    """A worse camera."""

    fps: float
    change: Callable[[Pixels], Pixels] = np.asarray


CONDITIONS = {
    "plain": Condition(5),
    "mirrored": Condition(5, lambda pixels: np.ascontiguousarray(pixels[:, ::-1])),
    "live": Condition(1),
    "dim": Condition(5, lambda pixels: (pixels * 0.4).astype(np.uint8)),
}


@dataclass(frozen=True)
class Clip:
    path: Path
    source: str
    held_out: bool
    spans: list[tuple[str, float, float]]
    onto_bed: bool  # a fall that ends on a bed, where neither answer is wrong
    lies_down: bool = False  # on purpose, which is a hard case and not ordinary life

    @property
    def name(self) -> str:
        return f"{self.source}/{self.path.stem}"

    @property
    def fall_start_s(self) -> float | None:
        return next((start for label, start, _ in self.spans if label == "falling"), None)

    @property
    def length_s(self) -> float:
        return max(end for _, _, end in self.spans)

    @property
    def generated(self) -> bool:
        return self.source == "t2v"

    def frames(self, condition: Condition) -> Iterator[tuple[float, Picture]]:
        """Sampled as `/v1/video` does."""
        with self.path.open("rb") as file:
            for time, picture in sample_video(file, condition.fps, _MOST_PIXELS):
                yield time, replace(picture, pixels=condition.change(picture.pixels))


def read_clips(data: Path, source: str) -> list[Clip]:
    folder, is_held_out = _SETS[source]
    with (data / folder / "labels.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    clips = []
    for place, name in enumerate(sorted({row["file"] for row in rows})):
        own = [row for row in rows if row["file"] == name]
        spans = [(row["label"], float(row["start_s"]), float(row["end_s"])) for row in own]
        note = own[0]["note"].lower()
        onto_bed = own[0]["fall"] == "1" and "on the bed" in note.partition("falling")[2]
        lies_down = "laying" in name or any(label == "lying" for label, *_ in spans)
        path = data / folder / name
        clips.append(Clip(path, source, is_held_out(place), spans, onto_bed, lies_down))
    return clips
