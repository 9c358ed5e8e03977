"""The people in one stream: who is who, where they are while unseen, and their alarms."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from gateway.analysis.pairing import corners
from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Pixels
from gateway.results import Analysis, Body, Box, ClosedAlarm, Event, Furniture
from gateway.tracking.background import Background, Imprint
from gateway.tracking.falls import FallWatch
from gateway.tracking.rest import RestPlaces
from gateway.tracking.tracks import Track, Tracker
from gateway.tracking.zones import Zone, unignored

_SEARCH_EVERY_S = 3.0
_RESTING_KEPT_S = 600.0
_DOWN_KEPT_S = 3600.0
_SURE_HITS = 3
_MOST_SILHOUETTES = 4
_FALL_LASTS_S = 3.0
_TOUCHING, _SAME_PLACE, _WITHIN = 0.2, 0.6, 0.8  # shares of the smaller of two boxes

Person = Track[FallWatch]


@dataclass(frozen=True)
class Followed:
    by_row: dict[int, Person]  # of the frame's bodies, less any that are nobody
    events: list[Event]
    closed_alarms: list[ClosedAlarm]


class People:
    def __init__(self, ids: Iterator[int], *, by_shape: bool) -> None:
        self._by_shape = by_shape
        self._tracker = Tracker(
            ids, lambda: FallWatch(self._image, by_shape=by_shape), self._may_take
        )
        self._off_screen: list[Person] = []  # with alarms that were open at a cut
        self.cut()

    def cut(self) -> None:
        """Ends every track. An alarm stays open, and nobody in another shot can end it."""
        self._off_screen += [track for track in self.tracks if track.state.raised]
        self.tracks.clear()
        self._imprints: dict[Person, Imprint] = {}
        self._rest = RestPlaces()
        self._background = Background()
        self._searched_at: float | None = None

    @property
    def tracks(self) -> list[Person]:
        return self._tracker.tracks

    def expected(self, time: float) -> int:
        """With fewer found, the costly turned search runs. An empty room expects none."""
        if self._searched_at is None:  # someone may be on the floor already
            self._searched_at = time
            return 1
        tracks = [t for t in self.tracks if t.hits > 1 or t.state.lying or len(self.tracks) == 1]
        if time - self._searched_at >= _SEARCH_EVERY_S:
            self._searched_at = time
            return len(tracks)
        return sum(track.misses < 2 for track in tracks)

    def follow(
        self,
        analysis: Analysis,
        glimpse: Pixels,
        zones: list[Zone],
        time: float,
        furniture_is_old: bool,
    ) -> Followed:
        self._image, bodies = analysis.image, analysis.bodies or []
        self._background.see(glimpse, (self._image.width, self._image.height), time)
        self._rest.zones = [zone for zone in zones if zone.kind == "rest"]
        alarmed = [track for track in self.tracks if track.state.raised]

        found = corners(bodies)
        rows = sorted(
            set(unignored(found, zones, self._tracker, time)) - self._limbs(found, bodies)
        )
        by_row = dict(zip(rows, self._tracker.update(found[rows], time), strict=True))
        for row, track in by_row.items():
            self._see(track, bodies[row], analysis.furniture or [], time)
        self._follow_unseen(found[rows], time)
        events = {track: self._events(track, time) for track in self.tracks}

        heirs = self._merge_doubles(alarmed, time)
        for row, track in list(by_row.items()):
            if (heir := heirs.get(track)) and heir.misses:
                heir.move_to(track.box, time)
                self._see(heir, bodies[row], analysis.furniture or [], time)
                by_row[row] = heir
            elif heir:
                del by_row[row]
        self._learn_the_room(None if furniture_is_old else analysis.furniture or [])
        alarmed += self._off_screen
        self._off_screen = [t for t in self._off_screen if time - t.seen_at < _DOWN_KEPT_S]
        kept = {*self.tracks, *self._off_screen}
        return Followed(
            by_row,
            [event for track in self.tracks for event in events[track]],
            [_closed(track, heirs.get(track)) for track in alarmed if track not in kept],
        )

    def _learn_the_room(self, furniture: list[Furniture] | None) -> None:
        upright = [track for track in self.tracks if not (track.misses or _is_low(track))]
        self._rest.learn(furniture, _places(upright), _places(filter(_is_low, self.tracks)))
        self._imprints = {t: self._imprint(t) for t in self.tracks if t.state.raised}
        self._background.learn(_places(self.tracks))

    def _limbs(self, found: Array, bodies: list[Body]) -> set[int]:
        """The rows that lie within the larger box of someone lying."""
        areas, lying = boxes.areas(found), np.array([self._lying(b) >= 0.5 for b in bodies], bool)
        within = (boxes.shares_inside(found, found) > _WITHIN) & (areas[:, None] < areas) & lying
        return set(np.flatnonzero(within.any(axis=1)).tolist())

    def _may_take(self, track: Person, box: Array) -> bool:
        """While a fallen body still shows where it lay, an upright box is a bystander's."""
        width, height = boxes.sizes(box)
        if track not in self._imprints or width > height:
            return True
        a_limb = boxes.shares_inside(box[None], track.box[None])[0, 0] > _WITHIN
        return bool(a_limb) or not self._background.still_holds(self._imprints[track], box)

    def _imprint(self, track: Person) -> Imprint:
        fresh = track not in self._imprints or (track.state.lying and not track.misses)
        return self._background.imprint(track.box) if fresh else self._imprints[track]

    def _lying(self, body: Body) -> float:
        if not self._by_shape:
            return body.fall.score if body.fall else 0.0
        # The action's score has no discount for furniture, which a stream judges better.
        return body.action.scores.get("lying", 0) if body.action else 0.0

    def _see(self, track: Person, body: Body, furniture: list[Furniture], time: float) -> None:
        track.state.see(body.box, self._lying(body), time, resting=self._rest.holds(track.box))
        track.state.sleeper.see(seems_in_bed=self._rest.seems_in_bed(track.box, furniture))

    def _follow_unseen(self, seen: Array, time: float) -> None:
        """The detector often loses a body in mid-fall, but its pixels still show."""
        lost = [t for t in self.tracks if t.misses and t.hits >= _SURE_HITS and t.is_recent(time)]
        for track in sorted(lost, key=lambda track: -track.hits)[:_MOST_SILHOUETTES]:
            if (box := self._background.silhouette(track.box, track.detected, seen)) is not None:
                track.box, track.velocity = box, np.zeros(2)
                track.state.see_pixels(Box.of(*box), time, resting=self._rest.holds(box))

    def _merge_doubles(self, alarmed: list[Person], time: float) -> dict[Person, Person]:
        """Two tracks on one lying person must raise one alarm. Gives each dropped one's heir."""
        lying = list(filter(_is_low, self.tracks))
        # An open alarm stays, unless it is long unseen: then it would swallow a new fall there.
        lying.sort(
            key=lambda t: (not t.is_recent(time), t not in alarmed, not t.state.raised, t.id)
        )
        inside = boxes.shares_inside(_places(lying), _places(lying))
        # A track that began during someone's fall, and touches them, is on a part of them.
        falling = np.array([time - track.born_at < _FALL_LASTS_S for track in lying], bool)
        raised = np.array([bool(track.state.raised) for track in lying], bool)
        least = np.where(raised[:, None] & falling, _TOUCHING, _SAME_PLACE)
        heirs: dict[Person, Person] = {}
        for first, second in np.argwhere(np.triu(np.maximum(inside, inside.T) > least, 1)):
            if lying[first] not in heirs and lying[second] not in heirs:
                heirs[lying[second]] = lying[first]
                self.tracks.remove(lying[second])
        return heirs

    def _events(self, track: Person, time: float) -> list[Event]:
        watch, unseen_s = track.state, time - track.seen_at
        kinds = watch.events(time)
        resting = watch.lying and track.hits >= _SURE_HITS and unseen_s < _RESTING_KEPT_S
        track.pinned = resting or (watch.is_down and unseen_s < _DOWN_KEPT_S)
        return [
            Event(type=kind, track_id=track.id, time_s=round(time, 3), score=round(watch.score, 4))
            for kind in kinds
        ]


def _is_low(track: Person) -> bool:
    return track.state.lying or track.state.is_down


def _places(tracks: Iterable[Person]) -> Array:
    return np.array([track.box for track in tracks]).reshape(-1, 4)


def _closed(track: Person, heir: Person | None) -> ClosedAlarm:
    if heir is None:
        return ClosedAlarm(track_id=track.id, reason="lost")
    return ClosedAlarm(track_id=track.id, reason="merged", merged_into=heir.id)
