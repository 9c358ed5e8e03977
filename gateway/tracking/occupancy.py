"""Who is in each rest zone, and who has just left it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array
from gateway.results import ZoneExit
from gateway.tracking.zones import Zone

_SETTLES_S = 2.0
_LEAVES_S = 1.0
_LOWEST_PART = 0.2  # of a box's height


@dataclass
class _Stay:
    entered_at: float
    settled: bool = False
    left_at: float | None = None


@dataclass
class Occupancy:
    """Of one zone. A sleeper under a duvet goes unseen, so only being seen to go is leaving."""

    _stays: dict[int, _Stay] = field(default_factory=dict)
    _hidden_sleeper: bool = False

    @property
    def occupied(self) -> bool:
        return self._hidden_sleeper or any(stay.settled for stay in self._stays.values())

    def follow(
        self, zone: Zone, seen: Mapping[int, Array], new: set[int], alive: set[int], time: float
    ) -> list[ZoneExit]:
        """`seen` has this frame's boxes by track id. `new` and `alive` are track ids too."""
        found = np.array(list(seen.values())).reshape(-1, 4)
        lowest = found + boxes.sizes(found)[:, 1:] * [0, 1 - _LOWEST_PART, 0, 0]
        shares = zone.shares_of(found)
        # Someone who stands in front of a bed covers it too, but has their feet below it.
        inside = (shares >= 0.5) & ((zone.shares_of(lowest) > 0.25) | (shares >= 0.85))
        for track_id, share, is_inside in zip(seen, shares, inside, strict=True):
            if self._hidden_sleeper and track_id in new and share > 0.25:
                self._stays[track_id], self._hidden_sleeper = _Stay(time, settled=True), False
            if is_inside:
                stay = self._stays.setdefault(track_id, _Stay(time))
                stay.settled |= time - stay.entered_at >= _SETTLES_S
                stay.left_at = None
            elif track_id in self._stays and self._stays[track_id].left_at is None:
                self._stays[track_id].left_at = time

        exits = []
        for track_id, stay in list(self._stays.items()):
            gone = track_id not in alive
            if stay.left_at is None:
                self._hidden_sleeper |= gone and stay.settled
            elif (
                gone or not stay.settled or (track_id in seen and time - stay.left_at >= _LEAVES_S)
            ):
                exits += [ZoneExit(zone=zone.name, track_id=track_id)] * stay.settled
                gone = True
            if gone:
                del self._stays[track_id]
        self._hidden_sleeper &= not exits  # the same person may have had two tracks
        return exits
