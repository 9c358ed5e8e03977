"""COCO's average precision of boxes and of joints, and each picture's mistakes."""

import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from gateway.evaluation.labels import LabelledImage, Labels
from gateway.results import Analysis, Body, Box, Result

# AP ranks every guess, so it is measured with the threshold all but off.
LOW_SCORE = 0.05
PERSON, FACE = "person", "face"
_JOINTS, _MOST_GUESSES, _SHOWN_SCORE = 17, 1000, 0.5
Row = dict[str, Any]


@dataclass(frozen=True)
class Guess:
    label: str
    box: Box
    score: float
    joints: tuple[float, ...] = ()  # x, y and a score for each of COCO's 17


def guesses_in(analysis: Analysis) -> list[Guess]:
    return [
        *(Guess(FACE, face.box, face.score) for face in analysis.faces or []),
        *(Guess(PERSON, body.box, body.score, _joints(body)) for body in analysis.bodies or []),
        *(Guess(item.label, item.box, item.score) for item in analysis.furniture or []),
    ]


def _joints(body: Body) -> tuple[float, ...]:
    points = [point for point in (body.joints or {}).values() if point]
    return tuple(n for p in points for n in (p.x, p.y, p.score)) if len(points) == _JOINTS else ()


class Precision(Result):
    ap: float | None
    """The mean over COCO's ten overlaps, from 0.5 to 0.95. `null` with nothing labelled."""
    ap50: float | None


class Scores(Result):
    boxes: dict[str, Precision]
    mean: Precision
    joints: Precision | None
    """By OKS. `null` with no keypoints labelled."""


@dataclass(frozen=True)
class Mistakes:
    missed: list[tuple[str, Box]]
    false: list[Guess]

    def __len__(self) -> int:
        return len(self.missed) + len(self.false)


class Scoring:
    def __init__(
        self,
        labels: Labels,
        guesses: Sequence[list[Guess]],
        counts: Callable[[LabelledImage, Sequence[float]], bool] = lambda image, bbox: True,
    ) -> None:
        """`guesses` are each image's. A box that does not `count` is neither right nor wrong."""
        self._classes, self._images = labels.classes, len(labels.images)
        self._truth: list[Row] = []
        self._rows: list[Row] = []
        self._guesses: list[Guess] = []
        for number, (image, own) in enumerate(zip(labels.images, guesses, strict=True)):
            for each in labels.annotations(image):
                row = self._row(number, labels.class_of(each), each.bbox, counts(image, each.bbox))
                points = each.keypoints or []
                points = points if len(points) == 3 * _JOINTS else [0.0] * 3 * _JOINTS
                row |= {"iscrowd": each.iscrowd, "keypoints": points}
                row |= {"num_keypoints": np.count_nonzero(points[2::3])}
                self._truth.append(row | {"size": each.area or each.bbox[2] * each.bbox[3]})
            for guess in (guess for guess in own if guess.label in self._classes):
                bbox = [guess.box.x1, guess.box.y1, guess.box.width, guess.box.height]
                row = self._row(number, guess.label, bbox, counts(image, bbox))
                self._rows.append(row | {"score": guess.score})
                self._guesses.append(guess)
        self._boxes = self._evaluated(self._truth, self._rows, "bbox", (0.5, 2))

    def _row(self, image: int, label: str, bbox: Sequence[float], counts: bool) -> Row:
        """pycocotools leaves out what is beyond a range of areas, so that stands for `counts`."""
        category = self._classes.index(label)
        return {"image_id": image, "category_id": category, "bbox": bbox, "area": int(counts)}

    def scores(self) -> Scores:
        precision = self._boxes.eval["precision"]
        by_class = {name: _precision(precision[:, :, at]) for at, name in enumerate(self._classes)}
        return Scores(boxes=by_class, mean=_precision(precision), joints=self._joints())

    def _joints(self) -> Precision | None:
        if not any(row["num_keypoints"] for row in self._truth):
            return None
        truth = [row | {"area": row["size"]} for row in self._truth]
        rows = [
            row | {"keypoints": guess.joints, "score": guess.score * fmean(guess.joints[2::3])}
            for row, guess in zip(self._rows, self._guesses, strict=True)
            if guess.joints
        ]
        return _precision(self._evaluated(truth, rows, "keypoints", (0, np.inf)).eval["precision"])

    def mistakes(self) -> list[Mistakes]:
        """Each image's, at an overlap of a half, among the guesses that score a half or more."""
        found = [Mistakes([], []) for _ in range(self._images)]
        for each in filter(None, self._boxes.evalImgs):
            own, label = found[each["image_id"]], self._classes[each["category_id"]]
            shown = {n for n in each["dtIds"] if self._guesses[n - 1].score >= _SHOWN_SCORE}
            truths = zip(each["gtIds"], each["gtMatches"][0], each["gtIgnore"], strict=True)
            for number, match, is_ignored in truths:
                if not is_ignored and match not in shown:
                    x, y, width, height = self._truth[number - 1]["bbox"]
                    own.missed.append((label, Box.of(x, y, x + width, y + height)))
            guessed = zip(each["dtIds"], each["dtMatches"][0], each["dtIgnore"][0], strict=True)
            own.false.extend(
                self._guesses[number - 1]
                for number, match, is_ignored in guessed
                if number in shown and not (match or is_ignored)
            )
        return found

    def _evaluated(
        self, truth: list[Row], rows: list[Row], kind: str, areas: tuple[float, float]
    ) -> Any:
        with redirect_stdout(io.StringIO()):
            scoring = COCOeval(self._indexed(truth), self._indexed(rows), kind)
            scoring.params.areaRng, scoring.params.maxDets = [list(areas)], [_MOST_GUESSES]
            scoring.evaluate()
            scoring.accumulate()
        return scoring

    def _indexed(self, rows: list[Row]) -> Any:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": number} for number in range(self._images)],
            "categories": [{"id": number} for number in range(len(self._classes))],
            "annotations": [row | {"id": number} for number, row in enumerate(rows, 1)],
        }
        coco.createIndex()
        return coco


def _precision(by_overlap: Any) -> Precision:
    ap, ap50 = (
        round(float(some[some >= 0].mean()), 4) if (some >= 0).any() else None
        for some in (by_overlap, by_overlap[0])
    )
    return Precision(ap=ap, ap50=ap50)
