"""Labels in COCO's JSON, and AP50 by pycocotools."""

import copy
import io
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from gateway.contract.fields import FRAME
from gateway.geometry.arrays import Array
from gateway.imaging.views import frame_scale
from gateway.results import Body, Face, Furniture

# AP ranks every guess, so it is measured with the threshold all but off.
LOW_SCORE = 0.05
Guess = tuple[int, int, Face | Body | Furniture]  # image id, category id, what was found


class Labels:
    def __init__(self, folder: Path, part: slice = slice(None)) -> None:
        with redirect_stdout(io.StringIO()):
            self._coco = COCO(folder / "labels.json")
        # A net trained on COCO has seen the training split.
        self.images = [i for i in self._coco.imgs.values() if "train" not in i.get("split", "")]
        self.images = self.images[part]
        self._paths = {path.name: path for path in folder.rglob("*.*")}
        self.categories = {c["name"].replace(" ", "_"): c["id"] for c in self._coco.cats.values()}

    def files(self) -> Iterable[bytes]:
        return (self._paths[Path(image["file_name"]).name].read_bytes() for image in self.images)

    def annotations(self, image: dict[str, Any], crowds: bool = False) -> list[dict[str, Any]]:
        return [a for a in self._coco.imgToAnns[image["id"]] if crowds or not a.get("iscrowd")]

    def frame_height(self, annotation: dict[str, Any]) -> float:
        image = self._coco.imgs[annotation["image_id"]]
        return float(annotation["bbox"][3] * frame_scale(FRAME, image["width"], image["height"]))

    def oks_ap(self, guesses: list[tuple[int, Body]]) -> float:
        """COCO's AP for keypoints. Each guess comes with its image's id."""
        rows = [
            {
                "image_id": image,
                "category_id": self.categories["person"],
                "score": body.score * float(np.mean([p.score for p in points])),
                "keypoints": [number for point in points for number in (point.x, point.y, 1)],
            }
            for image, body in guesses
            if (points := [point for point in (body.joints or {}).values() if point])
        ]
        with redirect_stdout(io.StringIO()):
            self._coco.dataset.setdefault("info", {})
            scoring = COCOeval(self._coco, self._coco.loadRes(rows), "keypoints")
            scoring.params.imgIds = [image["id"] for image in self.images]
            scoring.params.catIds = [self.categories["person"]]
            scoring.evaluate()
            scoring.accumulate()
            scoring.summarize()
        return float(scoring.stats[0])

    def ap50(self, guesses: list[Guess], categories: list[int], least_height: float = 0) -> float:
        """The mean over the categories. Smaller things, in frame pixels, count neither way."""
        rows = [
            {
                "image_id": image,
                "category_id": category,
                "score": found.score,
                "bbox": [found.box.x1, found.box.y1, found.box.width, found.box.height],
            }
            for image, category, found in guesses
        ]
        if not rows:
            return 0.0
        with redirect_stdout(io.StringIO()):
            truth = copy.deepcopy(self._coco)
            truth.dataset.setdefault("info", {})
            guessed = truth.loadRes(rows)
            for annotation in (*truth.anns.values(), *guessed.anns.values()):
                annotation["area"] = self.frame_height(annotation)  # its size ranges read this
            scoring = COCOeval(truth, guessed, "bbox")
            scoring.params.imgIds = [image["id"] for image in self.images]
            scoring.params.catIds = categories
            scoring.params.iouThrs = np.array([0.5])
            scoring.params.areaRng, scoring.params.maxDets = [[least_height, np.inf]], [2000]
            scoring.evaluate()
            scoring.accumulate()
        precision = scoring.eval["precision"]
        return float(precision[precision >= 0].mean())


def corners_of(annotation: dict[str, Any]) -> Array:
    x, y, width, height = annotation["bbox"]
    return np.array([x, y, x + width, y + height], np.float64)
