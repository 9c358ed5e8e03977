"""All that one stream remembers: its people, their faces, and who is in each zone."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from gateway.geometry.arrays import Pixels
from gateway.results import (
    Analysis,
    ClosedAlarm,
    Event,
    ImageInfo,
    OpenAlarm,
    TrackedBody,
    TrackedFace,
    ZoneExit,
)
from gateway.tracking.background import BLANK
from gateway.tracking.faces import FaceTracks
from gateway.tracking.occupancy import Occupancy
from gateway.tracking.options import StreamOptions
from gateway.tracking.people import Closer, Look, People
from gateway.tracking.zones import zones_of

_NO_LOOKS = Closer()


@dataclass(frozen=True)
class Update:
    """A frame's share of `FrameAnalysis`."""

    faces: list[TrackedFace] | None
    bodies: list[TrackedBody] | None
    events: list[Event]
    open_alarms: list[OpenAlarm]
    closed_alarms: list[ClosedAlarm]
    occupied_zones: list[str]
    zone_exits: list[ZoneExit]


class Scene:
    def __init__(
        self,
        options: StreamOptions,
        image: ImageInfo,
        time: float,
        *,
        by_shape: bool,
        looks_closer: bool = False,
    ) -> None:
        """`image` is the first picture, in whose pixels the zones are, and `time` is its time."""
        self._ids, self._looks_closer = itertools.count(1), looks_closer
        self._size, self._zones = np.array([image.width, image.height]), zones_of(options, image)
        self._people = People(self._ids, image, by_shape=by_shape, looks_closer=looks_closer)
        self.cut()
        for place in options.open_alarms:
            self._people.take_up(np.tile(self._size, 2) * place, time)

    def close_alarm(self, track_id: int) -> None:
        self._people.close_alarm(track_id)

    def cut(self) -> None:
        """A video goes on with another shot, in which nobody is known."""
        self._people.cut()
        self._faces = FaceTracks(self._ids)
        self._occupancies: dict[int, Occupancy] = defaultdict(Occupancy)

    def looks(self, analysis: Analysis, time: float, *, is_last: bool = False) -> list[Look]:
        if not self._looks_closer or analysis.bodies is None:
            return []
        return self._people.looks(analysis, time, is_last=is_last)

    def advance(
        self,
        analysis: Analysis,
        time: float,
        glimpse: Pixels = BLANK,
        closer: Closer = _NO_LOOKS,
        furniture_is_old: bool = False,
    ) -> Update:
        zones = self._zones
        followed = self._people.follow(analysis, glimpse, zones, time, closer, furniture_is_old)
        found = analysis.bodies or []
        bodies = [TrackedBody(**vars(found[r]), track_id=t.id) for r, t in followed.by_row.items()]
        growth = np.array([analysis.image.width, analysis.image.height]) / self._size
        shown = [replace(zone, corners=zone.corners * growth) for zone in zones]
        faces = self._faces.follow(analysis.faces or [], list(followed.by_row), bodies, shown, time)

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
            open_alarms=followed.open_alarms,
            closed_alarms=followed.closed_alarms,
            occupied_zones=occupied,
            zone_exits=exits,
        )
