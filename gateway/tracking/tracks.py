"""Follows boxes from frame to frame. Times are seconds, and distances are in the box's own size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array
from gateway.geometry.boxes import pair_up

State = TypeVar("State")

_LOST_AFTER_S = 3.0
_LOST_AFTER_MISSES = 3
_LONGEST_COAST_S = 1.5
_VELOCITY_MEMORY_S = 0.4
_LENGTH_MEMORY_S = 1.0
_MOST_TRACKS = 384


@dataclass(eq=False)
class Track(Generic[State]):
    id: int
    box: Array
    born_at: float
    seen_at: float
    state: State
    length: float  # its box's long side, over the last second or so
    detected: Array  # `box` can move on by changed pixels alone
    velocity: Array = field(default_factory=lambda: np.zeros(2))
    hits: int = 1
    misses: int = 0
    # Someone lying still: kept however long they go unseen, and only where they lay.
    pinned: bool = False
    kept: bool = False  # never given up to make room for others

    def expected_box(self, time: float) -> Array:
        coast = 0 if self.pinned else min(time - self.seen_at, _LONGEST_COAST_S)
        return self.box + np.tile(self.velocity * coast, 2)

    def is_recent(self, time: float) -> bool:
        return time - self.seen_at <= _LOST_AFTER_S or self.misses < _LOST_AFTER_MISSES

    def move_to(self, box: Array, time: float) -> None:
        if (elapsed := time - self.seen_at) > 0:
            # When one edge moves alone, the box changed shape: part of it is hidden, or it fell.
            low, high = (box - self.box).reshape(2, 2) / elapsed
            together = np.where(low * high > 0, np.where(abs(low) < abs(high), low, high), 0)
            weight = 1 if self.hits == 1 else 1 - np.exp(-elapsed / _VELOCITY_MEMORY_S)
            self.velocity += (together - self.velocity) * weight
            length = float(boxes.long_sides(box))
            self.length += (length - self.length) * (1 - np.exp(-elapsed / _LENGTH_MEMORY_S))
        self.box, self.seen_at, self.hits, self.misses = box, time, self.hits + 1, 0
        self.detected = box


class Tracker(Generic[State]):
    def __init__(
        self,
        ids: Iterator[int],
        new_state: Callable[[], State],
        may_take: Callable[[Track[State], Array], bool] = lambda track, box: True,
    ) -> None:
        self._ids, self._new_state, self._may_take = ids, new_state, may_take
        self.tracks: list[Track[State]] = []

    def update(self, found: Array, time: float) -> list[Track[State]]:
        """The track of each box, in order."""
        matched = {column: self.tracks[row] for row, column in self._match(found, time)}
        for track in self.tracks:
            track.misses += 1
        for index, box in enumerate(found):
            if index in matched:
                matched[index].move_to(box, time)
            else:
                matched[index] = self.start(box, time)
        alive = [track for track in self.tracks if track.pinned or track.is_recent(time)]
        alive.sort(key=lambda track: (not track.kept, -track.seen_at))
        self.tracks = alive[:_MOST_TRACKS]
        return [matched[index] for index in range(len(found))]

    def start(self, box: Array, time: float) -> Track[State]:
        length = float(boxes.long_sides(box))
        self.tracks.append(Track(next(self._ids), box, time, time, self._new_state(), length, box))
        return self.tracks[-1]

    def seen_in(self, found: Array, time: float) -> set[Track[State]]:
        """The tracks that would get one of these boxes."""
        return {self.tracks[row] for row, _ in self._match(found, time)}

    def followed(self, found: Array, time: float) -> set[int]:
        """The boxes that would go to a track that exists."""
        return {column for _, column in self._match(found, time)}

    def _match(self, found: Array, time: float) -> list[tuple[int, int]]:
        if not self.tracks or not len(found):
            return []
        expected = np.array([track.expected_box(time) for track in self.tracks])
        is_long = boxes.long_sides(found)
        sizes = np.maximum(boxes.long_sides(expected)[:, None], is_long)
        apart = (
            np.linalg.norm(boxes.centres(expected)[:, None] - boxes.centres(found), axis=2) / sizes
        )
        overlap = boxes.ious(expected, found)
        lengths = np.array([[track.length] for track in self.tracks])
        unseen_s = np.array([[time - track.seen_at] for track in self.tracks])
        missed = np.array([[track.misses > 0] for track in self.tracks])
        pinned = np.array([[track.pinned] for track in self.tracks])
        within_reach = apart < np.minimum(0.5 + 0.6 * unseen_s, 1.1)
        # Whoever gets up from a spot stands on it; a passer-by's feet are elsewhere.
        on_the_spot = (overlap > 0.1) & (abs(expected[:, 3:] - found[:, 3]) < 0.2 * sizes)
        # Someone who lay here a moment ago may have rolled off a bed, and lie lower now.
        rolled = (
            within_reach & (unseen_s < _LONGEST_COAST_S) & (boxes.sizes(found).argmax(axis=1) == 0)
        )
        allowed = np.where(pinned & missed, on_the_spot | (overlap > 0.3) | rolled, within_reach)
        # A track that is young, or was just missed, is more likely a stray box: it chooses last.
        young = np.array([[track.hits < 3] for track in self.tracks])
        costs = (
            apart
            + (1 - overlap) / 2
            # A body keeps its length as it falls; a stray box on an arm or a leg is shorter.
            + abs(lengths - is_long) / np.maximum(lengths, is_long)
            + 0.1 * missed
            + 0.2 * young
            + (pinned & (unseen_s > _LOST_AFTER_S))
        )
        return pair_up(
            [
                (costs[row, column], row, column)
                for row, column in np.argwhere(allowed).tolist()
                if self._may_take(self.tracks[row], found[column])
            ]
        )
