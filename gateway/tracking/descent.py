"""How fast and how far one person has come down, measured in their own height."""

import math
from collections import deque
from dataclasses import dataclass
from statistics import fmean, median_low

from gateway.results import Box, ImageInfo

_QUICK_S = 0.8  # a drop is what happens within this time
_REMEMBERED_S = 2.3  # whoever reaches the floor later than this paused on the way
_LEAST_GAP_S = 0.06  # with the above, this bounds the work at any frame rate
_UNDER_WAY, _LONGEST_UNSEEN_S = 0.15, 2.7  # a drop that may have gone on out of sight
_SETTLED_S = 0.8  # where they are now is judged over this time, so that one stray box is nothing
_SAME_BODY = 0.25, 1.5  # in statures: the long side of any box that could still be them
_FLOOR_BANDS = 24  # rows of the picture, each with its own height for someone standing there
_STANDING_ASPECT = 0.5
_STATURE_KEPT = 0.85  # where they have not stood, of their height where they last did
_HEIGHT_KEPT = 0.97  # for each sighting, so that one box that was too tall fades
_HARDLY, _IN_PLACE = 0.05, 0.15
_AWAKE_S, _OUT_OF_BED_S, _SUNK_FROM_BED = 10.0, 4.0, 0.25
_EDGE = 0.01  # of the picture
_SLIVER = 0.3, 0.65  # in statures: narrower than anyone curled up, and shorter than anyone upright


@dataclass(frozen=True)
class Observation:
    time: float
    box: Box
    lying: bool
    resting: bool  # within a bed, a couch or a rest zone
    down: float  # the belief that they are down, if not flat then crumpled or seen end-on
    detected: bool = True  # or else shown only by the pixels that changed
    is_close: bool = False  # from a closer look


@dataclass(frozen=True)
class Descent:
    """Lengths are in statures: the person's own standing height at that place."""

    stature: float  # in pixels
    off_a_bed: bool  # it began from lying
    drop: float  # of the top of the body, at its quickest
    sunk: float  # how far the body is now below where it began
    started_s: float
    landed_s: float
    top: float  # of the body now, in pixels
    # The rest matter only for someone who was upright.
    clearance: float = 0  # how far the top is now above the floor
    least_height: float = 0  # of the box. Walking to a high camera drops the head, but not this
    flat: bool = False  # the detector sees them lying
    down: float = 0  # the mean belief of that, by their joints
    in_place: bool = False  # their feet are where they were, as in a squat
    shapeless: bool = False  # they still show in the pixels, but in no shape that a detector knows
    in_mid_room: bool = False  # the detector last saw them away from the picture's edges
    vanished: bool = False  # they were still dropping when last seen, away from the edges
    leaving: bool = False  # what last showed of them is a sliver at the side, like a trailing leg


@dataclass(frozen=True)
class _Moment:
    sighting: Observation
    stature: float
    aloft: bool  # upright, or lying on something that they could fall off


@dataclass(frozen=True)
class _Step:
    """The steepest drop that ends at one sighting."""

    start: _Moment
    end: _Moment
    drop: float


class Descents:
    def __init__(self, image: ImageInfo) -> None:
        self._image = image
        self._heights: dict[int, float] = {}
        self._stood: Box | None = None
        self._steps: deque[_Step] = deque()
        self._last: Observation | None = None
        self._last_detected: Observation | None = None
        self._tallest, self._seems_in_bed = 0.0, False
        self._stood_at = -math.inf
        # When and where a sleeper lay. With no box, they were there unseen.
        self._asleep: deque[tuple[float, Box | None]] = deque(maxlen=64)

    @property
    def stature(self) -> float:
        """How tall they last stood, or else how tall they have ever been."""
        return self._stood.height if self._stood else self._tallest

    def stood_lately(self, time: float) -> bool:
        return time - self._stood_at < _AWAKE_S

    def came_from_a_bed(self, time: float) -> None:
        """For someone who was not seen in it."""
        self._asleep.append((time, None))

    def add(self, now: Observation, *, in_bed: bool = False) -> None:
        self._last = now
        if now.detected:
            self._last_detected, self._seems_in_bed = now, in_bed
            self._tallest = max(self._tallest, now.box.height)
            is_new = not self._asleep or now.time - self._asleep[-1][0] >= _LEAST_GAP_S
            if (in_bed or now.resting) and is_new and not self.stood_lately(now.time):
                self._asleep.append((now.time, now.box))
        if self._steps and now.time - self._steps[-1].end.sighting.time < _LEAST_GAP_S:
            return
        end, size = self._moment(now), max(now.box.width, now.box.height)
        moments = [step.end for step in self._steps]
        # The last one counts however old it is, since frames can be far apart.
        starts = [p for p in moments if p.sighting.time >= now.time - 2 * _QUICK_S] or moments[-1:]
        steps = [
            _Step(start, end, _drop(start.sighting, now) / start.stature)
            for start in starts
            if start.aloft and _SAME_BODY[0] < size / start.stature < _SAME_BODY[1]
        ]
        self._steps.append(
            max([_Step(end, end, 0), *steps, *self._resumed(end)], key=lambda step: step.drop)
        )
        # Counted from the sighting before, so that a slow stream still judges each drop.
        while (
            moments and self._steps[0].end.sighting.time < moments[-1].sighting.time - _REMEMBERED_S
        ):
            self._steps.popleft()

    def steepest(self, time: float) -> list[Descent]:
        """Of the last few seconds: one from upright, and one from lying."""
        recent = [step for step in self._steps if step.drop > 0]
        starts = (False,) if self._seems_in_bed else (False, True)
        kinds = ([s for s in recent if s.start.sighting.lying == lying] for lying in starts)
        return self._out_of_bed(time) + [
            self._measure(max(steps, key=lambda step: step.drop), self._last, time)
            for steps in kinds
            if steps and self._last
        ]

    def _out_of_bed(self, time: float) -> list[Descent]:
        """A sleeper who is now down beside it, however slowly they went, and even if unseen."""
        now = self._last_detected
        if now is None or now.resting or now.down < 0.5 or self.stood_lately(time):
            return []
        length, sunk = max(now.box.width, now.box.height), _SUNK_FROM_BED
        left_at = [
            then
            for then, was in self._asleep
            if time - then <= _OUT_OF_BED_S and (was is None or _sunk(was, now.box) > sunk)
        ]
        return [Descent(length, True, sunk, sunk, at, at, now.box.y1) for at in left_at[-1:]]

    def forget(self) -> None:
        self._steps.clear()
        self._asleep.clear()

    def _resumed(self, end: _Moment) -> list[_Step]:
        """Someone lost in mid-drop and found lying is taken to have gone on at the same speed."""
        if not (len(self._steps) > 1 and end.sighting.lying and self._steps[-1].drop >= _UNDER_WAY):
            return []
        step = self._steps[-1]
        start, lost_at = step.start.sighting, step.end.sighting.time
        if start.lying or not _QUICK_S < end.sighting.time - lost_at <= _LONGEST_UNSEEN_S:
            return []
        moving = self._steps[-2].end.sighting
        speed = (step.end.sighting.box.y1 - moving.box.y1) / (lost_at - moving.time)
        drop = min(speed * _QUICK_S, end.sighting.box.y1 - start.box.y1)
        return [_Step(step.start, end, drop / step.start.stature)]

    def _moment(self, now: Observation) -> _Moment:
        box, stood = now.box, self._stood
        if now.lying:
            above_floor = stood is None or stood.y2 - box.y2 > 0.13 * stood.height
            return _Moment(now, max(box.width, box.height), now.resting or above_floor)
        band = int(box.y2 / self._image.height * _FLOOR_BANDS)
        if now.detected and box.width < _STANDING_ASPECT * box.height:
            self._heights[band] = max(box.height, _HEIGHT_KEPT * self._heights.get(band, 0))
            self._stood = box
            self._stood_at = now.time if now.down < 0.5 and not now.resting else self._stood_at
        # Someone who sits or stoops is measured by how tall they stood about there.
        heights = (self._heights.get(band + step, 0) for step in (-1, 0, 1))
        elsewhere = _STATURE_KEPT * stood.height if stood else 0
        return _Moment(now, max(box.height, elsewhere, *heights), aloft=True)

    def _measure(self, step: _Step, last: Observation, time: float) -> Descent:
        start, stature, box = step.start.sighting, step.start.stature, last.box
        since = [s.end.sighting for s in self._steps if s.end.sighting.time >= start.time]
        settled = [each.box for each in since if each.time >= time - _SETTLED_S] or [box]
        top = min(median_low(each.y1 for each in settled), box.y1 + 0.1 * stature)
        bottom = max(each.y2 for each in settled)
        sunk = min(top - start.box.y1, box.y2 - start.box.y2) if start.lying else top - start.box.y1

        lowest, unseen = (1 - _EDGE) * self._image.height, last.time < time
        # Their shadow can stay behind in the pixels, so the detector's last word counts too.
        last_words = [last, self._last_detected or last]
        # Walking out under the camera shortens a box too, but does not spread it along the edge.
        spread = box.width > (1.1 * max(start.box.width, box.height) if unseen else box.height)
        heights = (
            each.box.height for each in since if each.box.y2 <= lowest or each.lying or spread
        )
        return Descent(
            stature=stature,
            off_a_bed=start.lying,
            drop=step.drop,
            sunk=sunk / stature,
            # Whoever falls away from a high camera lands on floor that is higher in the picture.
            clearance=(min(start.box.y2, bottom) - top) / stature,
            least_height=min(heights, default=stature) / stature,
            started_s=self._start_of(step),
            landed_s=step.end.sighting.time,
            top=top,
            flat=last.lying,
            down=fmean(
                [e.down for e in since if e.detected and e.time >= time - _SETTLED_S] or [0]
            ),
            in_place=math.dist(_feet(start.box), _feet(box)) < _IN_PLACE * stature,
            in_mid_room=not self._at_an_edge(last_words[1].box),
            shapeless=not unseen and not any(s.detected for s in since[-3:]),
            vanished=unseen and step is self._steps[-1] and not self._at_an_edge(box),
            leaving=any(self._is_a_sliver(each.box, stature) for each in last_words),
        )

    def _start_of(self, step: _Step) -> float:
        """The last moment before it at which the top of the body had hardly come down."""
        start, landed_s = step.start.sighting, step.end.sighting.time
        before = [each.end.sighting for each in self._steps if each.end.sighting.time < landed_s]
        level = min(each.box.y1 for each in (start, *before)) + _HARDLY * step.start.stature
        return max((each.time for each in before if each.box.y1 <= level), default=start.time)

    def _at_an_edge(self, box: Box) -> bool:
        return box.y2 > (1 - _EDGE) * self._image.height or self._at_the_side(box)

    def _at_the_side(self, box: Box) -> bool:
        return min(box.x1, self._image.width - box.x2) < _EDGE * self._image.width

    def _is_a_sliver(self, box: Box, stature: float) -> bool:
        small = box.width < _SLIVER[0] * stature and box.height < _SLIVER[1] * stature
        return small and self._at_the_side(box)


def _sunk(was: Box, now: Box) -> float:
    length = max(was.width, was.height, now.width, now.height)
    return min(now.y1 - was.y1, now.y2 - was.y2) / length


def _feet(box: Box) -> tuple[float, float]:
    return (box.x1 + box.x2) / 2, box.y2


def _drop(start: Observation, end: Observation) -> float:
    drop = end.box.y1 - start.box.y1
    if start.lying:  # off a bed the whole body drops; an arm that comes down moves only the top
        drop = min(drop, end.box.y2 - start.box.y2)
    return drop / max((end.time - start.time) / _QUICK_S, 1)
