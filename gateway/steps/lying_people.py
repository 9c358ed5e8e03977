"""People who look upright once the picture is turned a quarter, either way.

Detectors miss a quarter of the people who lie on a floor, but not once they seem to stand.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gateway.geometry import boxes
from gateway.geometry.arrays import Pixels
from gateway.geometry.rotation import Rotation
from gateway.nets.detections import PERSON, ObjectDetector, Objects, with_more

# Only wide boxes are taken from a rotated view. The upright view finds those who stand.
_LEAST_ASPECT = 0.8
_LEAST_LENGTH = 0.1  # of a suspect, as a share of the picture's long side
_SIDEWAYS_LEAD, _CARRIED = 0.5, 0.9

Look = Callable[[Sequence[Pixels]], list[Objects]]


@dataclass(frozen=True)
class Glance:
    """The numbers were tuned on floor frames and on COCO's photos of nobody; see docs/models.md."""

    detector: ObjectDetector
    score: float  # of a suspect in a turned view. With 0, everything is suspected
    detail: float = 0.2
    faint_score: float = 0.05  # of a suspect in the upright view


def find_people_turned(pictures: Sequence[Pixels], look: Look, min_score: float) -> list[Objects]:
    seen = [found[found.scores >= min_score].people() for found in look(_turned(pictures))]
    return list(map(_turned_back, pictures, seen[::2], seen[1::2]))


def suspects(
    pictures: Sequence[Pixels],
    upright: Sequence[Objects],
    glance: Glance,
) -> list[bool]:
    """Whether someone may be lying in each picture, in which nobody was found for sure.

    A faint person is reason enough. But one on a floor often leaves no trace, and passes for a
    bed or a toy, so the other pictures get a glance: both turned views, small and cheap.
    """
    suspected = [
        not glance.score or _holds_someone(picture, found, glance.faint_score)
        for picture, found in zip(pictures, upright, strict=True)
    ]
    rest = [at for at, known in enumerate(suspected) if not known]
    glances = glance.detector.find(
        _turned([pictures[at] for at in rest]), glance.score, glance.detail
    )
    for at, *both in zip(rest, glances[::2], glances[1::2], strict=True):
        suspected[at] = any(_holds_someone(pictures[at], found, glance.score) for found in both)
    return suspected


def are_sideways(
    pictures: Sequence[Pixels],
    upright: Sequence[Objects],
    look: Look,
) -> list[bool]:
    """Turning a picture makes someone who lies in it clearer, and their room less clear.

    If it is the picture that lies on its side, they both get clearer.
    """
    turned = list(map(_clearness, look(_turned(pictures))))
    return [
        max(both) - _clearness(seen) > _SIDEWAYS_LEAD
        for seen, *both in zip(upright, turned[::2], turned[1::2], strict=True)
    ]


def _clearness(seen: Objects) -> float:
    """What someone wears or holds lies down with them, so it is no part of the room."""
    people, things = seen[seen.scores > 0.3].people(), seen[seen.categories != PERSON]
    is_carried = (boxes.shares_inside(things.boxes, people.boxes) > _CARRIED).any(axis=1)
    room = things.scores[~is_carried & (things.scores > 0.1)]
    return float((people.scores[:5] ** 2).sum() + (room[:6] ** 2).sum())


def _holds_someone(picture: Pixels, found: Objects, min_score: float) -> bool:
    people = found.people()
    large = boxes.long_sides(people.boxes) > max(picture.shape) * _LEAST_LENGTH
    return bool((large & (people.scores >= min_score)).any())


def _turned(pictures: Sequence[Pixels]) -> list[Pixels]:
    return [
        Rotation.of(picture, turn).pixels(picture) for picture in pictures for turn in (270, 90)
    ]


def _turned_back(picture: Pixels, left: Objects, right: Objects) -> Objects:
    height, width = picture.shape[:2]
    from_left = left.boxes[:, [3, 0, 1, 2]] * [-1, 1, -1, 1] + [width, 0, width, 0]
    from_right = right.boxes[:, [1, 2, 3, 0]] * [1, -1, 1, -1] + [0, height, 0, height]
    people = with_more(
        Objects(from_left, left.scores, left.categories),
        Objects(from_right, right.scores, right.categories),
    )
    size = boxes.sizes(people.boxes)
    return people[size[:, 0] > size[:, 1] * _LEAST_ASPECT]
