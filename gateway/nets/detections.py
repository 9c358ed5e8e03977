"""What the steps need of a net, and what each kind of net returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Pixels
from gateway.geometry.rotation import Rotation

SAME_FACE_IOU = 0.3

# The furniture is in the order of `furniture_classifications`.
CLASSES = ("bed", "couch", "chair", "dining_table", "toilet", "person")
BED, COUCH, PERSON = map(CLASSES.index, ("bed", "couch", "person"))
# These are never reported. They tell a dog's face from a child's, and which way up a picture is.
ANIMAL, OTHER = PERSON + 1, PERSON + 2
LEAST_CONTEXT_SCORE = 0.2
_SAME_OBJECT_IOU = 0.65
# These were tuned on the stills that docs/models.md describes.
_SAME_HEAD = (0.2, 0.06, 0.2, 0.7)  # how far each edge may differ, as a share of the larger box
_NESTED, _NESTED_IOU = 0.85, 0.5
_WHOLE_BODY_BONUS = 0.15


@dataclass(frozen=True)
class Faces:
    boxes: Array  # [N, 4]
    scores: Array  # [N]
    # [N, 5, 2]: right eye, left eye, nose, mouth right, mouth left
    landmarks: Array

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.landmarks for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Array | slice) -> "Faces":
        return Faces(self.boxes[rows], self.scores[rows], self.landmarks[rows])

    def scaled(self, factor: float) -> "Faces":
        return Faces(self.boxes * factor, self.scores, self.landmarks * factor)

    def turned(self, turn: Rotation) -> "Faces":
        return Faces(turn.boxes(self.boxes), self.scores, turn.points(self.landmarks))

    def distinct(self) -> "Faces":
        """One row a face, best first."""
        return self[boxes.suppress(self.boxes, self.scores, SAME_FACE_IOU)]

    def keypoints(self) -> Array:
        """[N, 5, 3]: each landmark with its face's score."""
        scores = np.broadcast_to(self.scores[:, None, None], (len(self), 5, 1))
        keypoints: Array = np.c_[self.landmarks, scores]
        return keypoints


@dataclass(frozen=True)
class Objects:
    """Best first."""

    boxes: Array  # [N, 4]
    scores: Array  # [N]
    categories: Array  # [N]: places in CLASSES, or ANIMAL, OTHER, and then a user's own classes

    @classmethod
    def joined(cls, parts: list[Self]) -> "Objects":
        every = cls(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.categories for part in parts]),
        )
        return every[np.argsort(-every.scores, kind="stable")]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Array | slice) -> "Objects":
        return Objects(self.boxes[rows], self.scores[rows], self.categories[rows])

    def people(self) -> "Objects":
        return self[self.categories == PERSON]

    def furniture(self) -> "Objects":
        return self[(self.categories < PERSON) | (self.categories > OTHER)]

    @property
    def labels(self) -> Array:
        """Each piece of furniture's place among the card's labels."""
        return np.where(
            self.categories > OTHER, self.categories - OTHER - 1 + PERSON, self.categories
        )

    def distinct(self, iou: float = _SAME_OBJECT_IOU) -> "Objects":
        """One row an object, best first."""
        apart = self.boxes + self.categories[:, None] * 10_000  # only like suppresses like
        return self[boxes.suppress(apart, self.scores, iou)]

    def one_for_each_person(self, discount: float) -> "Objects":
        """Detectors box someone to the waist and again to the feet, or a couple as one more.

        In a crowd the second box can be a second person, so it is discounted and not dropped.
        """
        sizes, inside = boxes.sizes(self.boxes), boxes.shares_inside(self.boxes, self.boxes)
        larger = np.tile(np.maximum(sizes[:, None], sizes), 2)
        same_head = (abs(self.boxes[:, None] - self.boxes) / larger < _SAME_HEAD).all(axis=2)
        nested = np.maximum(inside, inside.T) > _NESTED
        same = same_head | (nested & (boxes.ious(self.boxes, self.boxes) > _NESTED_IOU))
        reaches_lower = np.sign(self.boxes[:, None, 3] - self.boxes[:, 3])
        lead = self.scores[:, None] - self.scores + _WHOLE_BODY_BONUS * same_head * reaches_lower
        replaces = same & (lead > 0)
        scores = np.maximum(self.scores, (replaces * self.scores).max(axis=1, initial=0))
        scores[replaces.any(axis=0)] *= discount
        return Objects(self.boxes, scores, self.categories)[np.argsort(-scores, kind="stable")]


def with_more(found: Objects, more: Objects) -> Objects:
    """Two views of one picture. Where both saw an object, the surer one stays."""
    same = boxes.ious(found.boxes, more.boxes) > 0.4
    surer = found.scores[:, None] >= more.scores
    return Objects.joined([found[~(same & ~surer).any(axis=1)], more[~(same & surer).any(axis=0)]])


class FaceDetector(Protocol):
    default_score: float

    def find(self, pictures: Sequence[Pixels], min_score: float) -> list[Faces]:
        """Each picture's faces, once each and best first."""


class ObjectDetector(Protocol):
    default_score: float
    turned_score: float  # what a person needs who is seen only in a turned picture

    def find(
        self, pictures: Sequence[Pixels], min_score: float, detail: float = 1
    ) -> list[Objects]:
        """Each picture's people and furniture, once each and best first.

        `detail` is the share of its usual pixels that the net is shown.
        """


@dataclass(frozen=True)
class Pose:
    # [12, 3]: x, y and visibility of shoulders, elbows, wrists, hips, knees and ankles, left first
    joints: Array
    head: Array  # [5, 3], likewise: the nose, the eyes and the ears
    presence: float  # the net's belief that the box shows a person
    fit: float  # 0 to 1. Unlike visibility, it is low when the net is guessing
    knees_seen: float  # the belief that they show, and are not guessed
    whole: float  # the belief that the box holds a body, and not just a head, a bust or a limb

    @property
    def nose(self) -> Array:
        return self.head[0, :2]


class PoseNet(Protocol):
    def find(self, pictures: Sequence[Pixels], bodies: Sequence[Array]) -> list[list[Pose]]:
        """For each picture, a pose for each of its boxes."""
