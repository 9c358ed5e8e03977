"""People and furniture by YOLOX-Nano, and by DETR only where Nano's answer gives a reason.

Either may serve alone. The numbers are on Nano's scale, and were tuned as docs/models.md says.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gateway import nets
from gateway.contract.fields import Feature
from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Nets, Pixels
from gateway.nets.detections import BED, COUCH, ObjectDetector, Objects
from gateway.steps.lying_people import Glance
from gateway.steps.tensors import LEAST_SCORE, FrameTask

# Scores at which the two nets are about as often right.
_NANO, _DETR = (0, 0.35, 0.5, 0.8, 0.95, 1), (0, 0.7, 0.9, 0.99, 0.999, 1)
_FOUND, _SURE = 0.35, 0.6
_FURNITURE_HINT, _BED_HINT, _PERSON_HINT = 0.05, 0.1, 0.1
_LARGE_PX = 96  # from this height DETR places people better, and below it Nano helps
_SAME_PERSON_IOU, _PART_OF_ONE = 0.55, 0.7


class Cascade:
    """Its scores are on the scale of the profile's own `detector`, so `min_score` is too."""

    def __init__(self, parameters: Mapping[str, str], net: Nets) -> None:
        self.detector: ObjectDetector = nets.chosen("object_detector", parameters, net)
        self._is_accurate = parameters["object_detector"] == "detr"
        self._pair: tuple[ObjectDetector, ObjectDetector] | None = None  # Nano, then DETR
        if name := parameters.get("partner_detector"):
            partner = nets.chosen("object_detector", {**parameters, "object_detector": name}, net)
            self._pair = (partner, self.detector) if self._is_accurate else (self.detector, partner)
        self.glance = Glance(self.detector, float(parameters["glance_score"]))
        if self._pair and self.glance.score:
            self.glance = Glance(self._pair[0], score=0.3, detail=0.5, faint_score=0.15)

    def find(self, tasks: Sequence[FrameTask]) -> tuple[list[Objects], list[Objects]]:
        """What is in each picture, and what the quick look alone said."""
        first = self.quick_look([task.picture for task in tasks])
        seen = list(first)
        if self._pair:
            hard = [at for at, task in enumerate(tasks) if self._needs_detr(task, seen[at])]
            closer = self._pair[1].find([tasks[at].picture for at in hard], LEAST_SCORE)
            for at, found in zip(hard, closer, strict=True):
                large_px = 0 if tasks[at].controls.retry_turned_below > 0 else _large_px(tasks[at])
                seen[at] = _merged(seen[at], _rescaled(found, _DETR, _NANO), large_px)
        return list(map(self.on_our_scale, seen)), first

    def on_our_scale(self, found: Objects) -> Objects:
        return _rescaled(found, _NANO, _DETR) if self._is_accurate else found

    def quick_look(self, pictures: Sequence[Pixels], detail: float = 1) -> list[Objects]:
        """By the quickest detector that there is, with scores on Nano's scale."""
        seen = (self._pair[0] if self._pair else self.detector).find(pictures, LEAST_SCORE, detail)
        is_detr = self._is_accurate and not self._pair
        return [_rescaled(found, _DETR, _NANO) for found in seen] if is_detr else seen

    def _needs_detr(self, task: FrameTask, seen: Objects) -> bool:
        features, expected = task.controls.features, task.controls.retry_turned_below
        furniture, people = seen.furniture(), seen.people()
        wants_furniture = Feature.FURNITURE in features
        if self._is_accurate and wants_furniture and (furniture.scores >= _FURNITURE_HINT).any():
            return True
        if Feature.BODIES not in features:
            return False
        if expected > 0:  # a closer look, for someone who is missed or who may have fallen
            return True
        # In a stream, a coat on a chair would be a hint on every frame.
        hints = people[people.scores >= (_PERSON_HINT if expected else _FOUND)]
        if self._is_accurate and _has_doubts(hints, _large_px(task)):
            return True
        # Nano misses half of those who lie in bed. A stream asks only when it wants furniture, or
        # an empty bedroom would cost DETR on every frame.
        is_soft = np.isin(furniture.categories, [BED, COUCH]) & (furniture.scores >= _BED_HINT)
        is_empty = not (people.scores >= _FOUND).any()
        return bool((expected or wants_furniture) and is_empty and is_soft.any())


def _large_px(task: FrameTask) -> float:
    return _LARGE_PX * task.scale


def _has_doubts(people: Objects, large_px: float) -> bool:
    """Whether a large box is neither a sure person nor a part of one."""
    large = people[boxes.long_sides(people.boxes) >= large_px]
    sure = people.boxes[people.scores >= _SURE]
    return not (boxes.shares_inside(large.boxes, sure) > _PART_OF_ONE).any(axis=1).all()


def _rescaled(found: Objects, scale: Sequence[float], to: Sequence[float]) -> Objects:
    return replace(found, scores=np.interp(found.scores, scale, to))


def _merged(nano: Objects, detr: Objects, large_px: float) -> Objects:
    """DETR's furniture and large people stand. Others get the mean, with 0 for a miss."""
    first, second = nano.people(), detr.people()
    overlaps = boxes.ious(second.boxes, first.boxes)
    alike = np.argwhere(overlaps >= _SAME_PERSON_IOU).tolist()
    pairs = boxes.pair_up([(-second.scores[a] - first.scores[b], a, b) for a, b in alike])
    rows, twins = np.array(pairs, int).reshape(-1, 2).T
    scores, places = second.scores / 2, second.boxes.copy()
    scores[rows] += first.scores[twins] / 2
    weights: Array = (first.scores[twins] / 2 / scores[rows])[:, None]
    places[rows] += weights * (first.boxes[twins] - places[rows])
    is_large = boxes.long_sides(second.boxes) >= large_px
    means = Objects(places, scores, second.categories)[~is_large]
    unpaired = first[np.setdiff1d(np.arange(len(first)), twins)]
    halved = replace(unpaired, scores=unpaired.scores / 2)
    return Objects.joined([detr.furniture(), second[is_large], means, halved])
