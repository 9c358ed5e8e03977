"""The labelled sets, as `vision-gateway evaluate` reads and scores them."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gateway.contract.fields import FRAME
from gateway.evaluation.labels import LabelledImage, Labels
from gateway.evaluation.scores import Scores, Scoring, guesses_in
from gateway.geometry.arrays import Array
from gateway.imaging.views import frame_scale
from gateway.results import Analysis


def labelled(folder: Path, part: slice = slice(None)) -> Labels:
    """Without COCO's training split, which the nets have seen."""
    labels = Labels(folder / "labels.json")
    labels.images = [image for image in labels.images if "train" not in image.split][part]
    return labels


def files(labels: Labels) -> Iterator[bytes]:
    return (labels.path_of(image).read_bytes() for image in labels.images)


def true_boxes(labels: Labels, image: LabelledImage) -> Array:
    return np.reshape([a.corners for a in labels.annotations(image) if not a.iscrowd], (-1, 4))


def in_the_frame(image: LabelledImage, pixels: Any) -> Any:
    return pixels * frame_scale(FRAME, image.width or 1, image.height or 1)


def scored(labels: Labels, found: Iterable[Analysis], least_height: float = 0) -> Scores:
    """Smaller things, in frame pixels, count neither way."""

    def counts(image: LabelledImage, bbox: Sequence[float]) -> bool:
        return bool(in_the_frame(image, bbox[3]) >= least_height)

    return Scoring(labels, list(map(guesses_in, found)), counts).scores()
