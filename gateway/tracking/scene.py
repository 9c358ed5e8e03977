"""All that one stream remembers: its people, their faces, and who is in each zone."""

import itertools
from collections import defaultdict
from dataclasses import dataclass

from gateway.geometry.arrays import Pixels
from gateway.results import Analysis, ClosedAlarm, Event, TrackedBody, TrackedFace, ZoneExit
from gateway.tracking.background import BLANK
from gateway.tracking.faces import FaceTracks
from gateway.tracking.occupancy import Occupancy
from gateway.tracking.people import People
from gateway.tracking.zones import Zone


@dataclass(frozen=True)
class Update:
    """A frame's share of `FrameAnalysis`."""

    faces: list[TrackedFace] | None
    bodies: list[TrackedBody] | None
    events: list[Event]
    closed_alarms: list[ClosedAlarm]
    occupied_zones: list[str]
    zone_exits: list[ZoneExit]


class Scene:
    def __init__(self, *, by_shape: bool) -> None:
        self._ids = itertools.count(1)
        self._people = People(self._ids, by_shape=by_shape)
        self.cut()

    def cut(self) -> None:
        """A video goes on with another shot, in which nobody is known."""
        self._people.cut()
        self._faces = FaceTracks(self._ids)
        self._occupancies: dict[int, Occupancy] = defaultdict(Occupancy)

    def expected_bodies(self, time: float) -> int:
        return self._people.expected(time)

    def advance(
        self,
        analysis: Analysis,
        time: float,
        zones: list[Zone],
        glimpse: Pixels = BLANK,
        furniture_is_old: bool = False,
    ) -> Update:
        followed = self._people.follow(analysis, glimpse, zones, time, furniture_is_old)
        found = analysis.bodies or []
        bodies = [TrackedBody(**vars(found[r]), track_id=t.id) for r, t in followed.by_row.items()]
        faces = self._faces.follow(analysis.faces or [], list(followed.by_row), bodies, zones, time)

        alive = {track.id for track in self._people.tracks}
        places = {track.id: track.box for track in followed.by_row.values() if track.id in alive}
        new = {track.id for track in followed.by_row.values() if track.hits == 1}
        occupied, exits = [], []
        for number, zone in enumerate(zone for zone in zones if zone.kind == "rest"):
            exits += self._occupancies[number].follow(zone, places, new, alive, time)
            occupied += [zone.name] * self._occupancies[number].occupied
        return Update(
            faces=None if analysis.faces is None else faces,
            bodies=None if analysis.bodies is None else bodies,
            events=followed.events,
            closed_alarms=followed.closed_alarms,
            occupied_zones=occupied,
            zone_exits=exits,
        )
