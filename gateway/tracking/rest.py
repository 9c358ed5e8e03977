"""Where lying down is no cause for alarm."""

from dataclasses import dataclass

import numpy as np

from gateway.analysis.pairing import corners
from gateway.geometry import boxes
from gateway.geometry.arrays import Array
from gateway.results import Furniture
from gateway.tracking.zones import Zone

_SOFT = ("bed", "couch", "sofa")
_FORGET_AFTER_MISSES = 10
_MOST_PLACES = 16
# Tuned on the clips that `benchmarks.falls` does not set aside.
_LEAST_OVER_KNOWN_BED, _LEAST_OVER_SEEN_BED = 0.7, 0.9  # of the body's box
_LEAST_BED_AREA = 1.5  # in bodies' boxes
_SLEEPER_SHARE, _SLEEPER_SIGHTINGS = 0.7, 10


@dataclass
class _Place:
    box: Array
    misses: int = 0


class RestPlaces:
    """The user's zones or, with none, the beds and couches seen while nobody was on them.

    The detector calls the floor under a lying person a bed, so one seen only then excuses no fall.
    """

    def __init__(self) -> None:
        self.zones: list[Zone] = []
        self._places: list[_Place] = []
        self._last_seen: list[Array] = []  # those that nobody lay on then

    def learn(self, beds: Array | None, upright: Array, lying: Array) -> None:
        """`upright` and `lying` are the people's boxes. `beds` is None if not looked for."""

        def is_under_someone(place: Array) -> bool:
            return bool((boxes.shares_inside(lying, place[None]) > 0.3).any())

        def is_free(place: Array) -> bool:
            # Feet on it mean that someone sits or stands there, or that it is the floor itself.
            feet = boxes.around(np.c_[boxes.centres(upright)[:, 0], upright[:, 3]], np.ones(2))
            stood_on = boxes.overlaps(feet, place[None]) > 0
            return len(upright) > 0 and not is_under_someone(place) and not stood_on.any()

        if beds is not None:
            self._last_seen = [box for box in beds if not is_under_someone(box)]
        for place in self._places:
            place.misses += is_free(place.box)
        for box in self._last_seen:
            if is_free(box):
                others = [p for p in self._places if boxes.ious(p.box[None], box[None]) < 0.5]
                self._places = [_Place(box), *others]
        self._places = [p for p in self._places if p.misses < _FORGET_AFTER_MISSES][:_MOST_PLACES]

    def holds(self, body: Array) -> bool:
        if self.zones:
            return any(zone.shares_of(body[None])[0] >= 0.5 for zone in self.zones)
        places = np.array([place.box for place in self._places]).reshape(-1, 4)
        return bool(_lies_on(body, places, _LEAST_OVER_KNOWN_BED).any())

    def seems_in_bed(self, body: Array, beds: Array) -> bool:
        """By this frame alone. A floor that is taken for a bed hugs the body, or has no side."""
        roomy = boxes.areas(beds) >= _LEAST_BED_AREA * boxes.areas(body)
        return not self.zones and bool((_lies_on(body, beds, _LEAST_OVER_SEEN_BED) & roomy).any())


class Sleeper:
    """Whether someone has been in bed since they were first seen, so it was never seen free."""

    def __init__(self) -> None:
        self._sightings, self._share = 0, 0.0
        self._began_there = False

    @property
    def in_bed(self) -> bool:
        return self._began_there and self._share >= _SLEEPER_SHARE

    def see(self, *, seems_in_bed: bool) -> None:
        self._sightings += 1
        self._began_there |= seems_in_bed and self._sightings <= 3
        self._share += (seems_in_bed - self._share) / min(self._sightings, _SLEEPER_SIGHTINGS)


def soft_places(furniture: list[Furniture]) -> Array:
    return corners([item for item in furniture if item.label.lower() in _SOFT])


def _lies_on(body: Array, beds: Array, least_share: float) -> Array:
    headroom = boxes.sizes(beds)[:, 1:] * [0, -0.3, 0, 0]  # a body lies on top of a low bed
    over_it = boxes.shares_inside(body[None], beds + headroom)[0] >= least_share
    # Someone on the floor in front of a bed reaches down to its feet, or below them.
    off_the_floor = body[3] < beds[:, 3] - 0.12 * boxes.sizes(beds)[:, 1]
    lies_on: Array = over_it & off_the_floor
    return lies_on
