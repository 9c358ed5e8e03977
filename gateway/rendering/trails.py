"""Covers for each frame of a video, from those found in some of its frames.

A *trail* is one head's covers over time. Within a trail, covers are smoothed and gaps are bridged,
and it starts before its first sighting and ends after its last.
"""

import bisect
import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gateway.geometry.boxes import pair_up
from gateway.results import Cover

_LONGEST_GAP_S = 1.5
_HOLD_S = 0.6
_DOUBTFUL_HOLD_S = 0.15  # a trail that never scores this is more often a shadow than a face
_SURE = 0.6
_SMOOTH_S = 0.2
_SPEED_OVER_S = 0.25
# In head sizes: how far a head may be from where it is expected, and how that grows each second.
_REACH, _REACH_A_SECOND = 0.7, 2.5
_MOST_DRIFT = 1.0  # in head sizes: how far a cover stretches after a head that was lost on the move
_MOST_SIZE_RATIO = 2.2


@dataclass(frozen=True)
class _Oval:
    """Complex numbers, so that ovals can be averaged."""

    centre: complex
    width: float
    height: float
    lean: complex  # at twice the roll, since an oval is the same upside down

    @classmethod
    def of(cls, cover: Cover) -> "_Oval":
        lean = cmath.rect(1, math.radians(2 * cover.roll))
        return cls(complex(cover.x, cover.y), cover.width, cover.height, lean)

    @classmethod
    def mean(cls, weighted: list[tuple[float, "_Oval"]]) -> "_Oval":
        total = sum(weight for weight, _ in weighted)
        return cls(
            sum(weight * oval.centre for weight, oval in weighted) / total,
            sum(weight * oval.width for weight, oval in weighted) / total,
            sum(weight * oval.height for weight, oval in weighted) / total,
            sum(weight * oval.lean for weight, oval in weighted) / total,
        )

    def grown(self, by: float, moved: complex = 0) -> "_Oval":
        return _Oval(self.centre + moved, self.width + by, self.height + by, self.lean)

    def cover(self, score: float) -> Cover:
        # Where the rolls that were averaged disagree, the oval becomes a circle.
        width = self.width + max(self.height - self.width, 0) * (1 - abs(self.lean))
        roll = math.degrees(cmath.phase(self.lean)) / 2
        x, y = self.centre.real, self.centre.imag
        return Cover(x=x, y=y, width=width, height=self.height, roll=roll, score=score)


@dataclass
class _Trail:
    times: list[float] = field(default_factory=list)
    ovals: list[_Oval] = field(default_factory=list)
    score: float = 0

    def add(self, time_s: float, cover: Cover) -> None:
        self.times.append(time_s)
        self.ovals.append(_Oval.of(cover))
        self.score = max(self.score, cover.score)

    def forget(self, before_s: float) -> None:
        old = max(bisect.bisect(self.times, before_s) - 1, 0)  # one is kept, for the head's speed
        del self.times[:old], self.ovals[:old]

    def expected(self, time_s: float) -> complex:
        return self.ovals[-1].centre + self._drift(len(self.times) - 1, time_s)

    def at(self, time_s: float, step_s: float) -> Cover | None:
        times, after = self.times, bisect.bisect_left(self.times, time_s)
        if after < len(times) and times[after] == time_s:
            return self._smoothed(after).cover(self.score)
        if 0 < after < len(times):
            share = (time_s - times[after - 1]) / (times[after] - times[after - 1])
            first, last = self._smoothed(after - 1), self._smoothed(after)
            # Halfway between two detections the head's place is least sure, so the cover grows.
            doubt = min(share, 1 - share) * abs(last.centre - first.centre)
            return _Oval.mean([(1 - share, first), (share, last)]).grown(doubt).cover(self.score)
        end = min(after, len(times) - 1)
        if abs(time_s - times[end]) > step_s + (
            _HOLD_S if self.score >= _SURE else _DOUBTFUL_HOLD_S
        ):
            return None
        drift = self._drift(end, time_s)  # covers the head whether it moved on or stopped
        return self._smoothed(end).grown(abs(drift), drift / 2).cover(self.score)

    def _near(self, index: int, seconds: float) -> range:
        times, time_s = self.times, self.times[index]
        return range(bisect.bisect(times, time_s - seconds), bisect.bisect(times, time_s + seconds))

    def _smoothed(self, index: int) -> _Oval:
        """The mean of its neighbours in time, grown until it holds the face as it was seen."""
        own, time_s = self.ovals[index], self.times[index]
        near = self._near(index, _SMOOTH_S)
        mean = _Oval.mean([(_SMOOTH_S - abs(self.times[i] - time_s), self.ovals[i]) for i in near])
        short = max(own.width * 0.92 - mean.width, own.height * 0.92 - mean.height)
        return mean.grown(max(short + 2 * abs(own.centre - mean.centre), 0))

    def _drift(self, end: int, time_s: float) -> complex:
        near = self._near(end, _SPEED_OVER_S)
        first, last = (
            max(min(near[0], end - 1), 0),
            min(max(near[-1], end + 1), len(self.times) - 1),
        )
        if first == last:
            return 0
        moved = self.ovals[last].centre - self.ovals[first].centre
        drift = moved / (self.times[last] - self.times[first]) * (time_s - self.times[end])
        return drift / max(abs(drift) / (_MOST_DRIFT * self.ovals[end].height), 1)


class Trails:
    """It reads a few seconds ahead, and keeps a few behind, however long the video is."""

    def __init__(self, found: Iterator[tuple[float, list[Cover]]], step_s: float = 0) -> None:
        """`found` has the searched frames' rising times, `step_s` apart, and their covers."""
        self._found, self._step_s = found, step_s
        self._gap_s = _LONGEST_GAP_S + step_s
        self._trails: list[_Trail] = []
        self._read_to = -math.inf

    def at(self, time_s: float) -> list[Cover]:
        """Ask for the frames in order."""
        reach_s = self._gap_s + max(_SMOOTH_S, _SPEED_OVER_S)
        while self._read_to <= time_s + reach_s and (found := next(self._found, None)):
            self._read_to = found[0]
            self._extend(*found)
        for trail in self._trails:
            trail.forget(time_s - reach_s)
        self._trails = [trail for trail in self._trails if trail.times[-1] > time_s - reach_s]
        return [cover for trail in self._trails if (cover := trail.at(time_s, self._step_s))]

    def _extend(self, time_s: float, covers: list[Cover]) -> None:
        """Each cover goes to the nearest trail that can reach it, or starts one."""
        open_trails = [t for t in self._trails if time_s - t.times[-1] <= self._gap_s]
        unseen_s = np.array([time_s - trail.times[-1] for trail in open_trails])[:, None]
        sizes = np.array([trail.ovals[-1].height for trail in open_trails])[:, None]
        expected = np.array([trail.expected(time_s) for trail in open_trails])[:, None]
        apart = abs(expected - np.array([complex(c.x, c.y) for c in covers])) / sizes
        unlike = abs(np.log(np.array([cover.height for cover in covers]) / sizes))
        fits = (apart <= _REACH + _REACH_A_SECOND * unseen_s) & (
            unlike <= math.log(_MOST_SIZE_RATIO)
        )
        rows, columns = (indices.tolist() for indices in np.nonzero(fits))
        costs, unplaced = (apart + unlike + unseen_s)[fits].tolist(), dict(enumerate(covers))
        for row, column in pair_up(list(zip(costs, rows, columns, strict=True))):
            open_trails[row].add(time_s, unplaced.pop(column))
        for cover in unplaced.values():
            self._trails.append(_Trail())
            self._trails[-1].add(time_s, cover)
