"""The people in one stream: who is who, where they are while unseen, and where to look for them.

Boxes here are in the pixels of the stream's first picture, since a camera may change its size.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from gateway.analysis.pairing import corners
from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Pixels
from gateway.results import Analysis, Body, Box, ClosedAlarm, Event, ImageInfo, OpenAlarm
from gateway.tracking.alarm import Alarm
from gateway.tracking.background import Background, Imprint
from gateway.tracking.descent import Observation
from gateway.tracking.judge import down_belief, flatness, lies_far_off
from gateway.tracking.rest import RestPlaces, soft_places
from gateway.tracking.tracks import Track, Tracker
from gateway.tracking.zones import Zone, unignored

_RESTING_KEPT_S, _MISSING_KEPT_S, _MISSING_AFTER_S = 600.0, 120.0, 2.0
_SURE_HITS = 3
_MOST_SILHOUETTES, _MOST_LOOKS = 4, 2  # in one frame
_LOOK_LENGTHS = 2.0  # the side of a look, so that it holds someone who fell any way
_LEAST_LENGTH = 0.3
_LOOK_PX, _SWEEP_PX = 216, 320  # the detectors double these, up to the area of a frame
_SWEEP_AFTER_STILL_S, _SWEEP_GAP_S, _SWEEP_MARGIN = 0.5, 3.0, 1.3
_FALL_LASTS_S = 3.0
_LIMB, _REACH = 0.7, 1.1  # in the whole person's stature
_TOUCHING, _SAME_PLACE, _WITHIN = 0.2, 0.6, 0.8  # shares of the smaller of two boxes

Person = Track[Alarm]


@dataclass(frozen=True)
class Look:
    """A part of the picture that is worth a closer look, in which so many people should be."""

    region: Array
    side_px: int
    expected: int
    person: Person | None = None
    place: Array | None = None  # where that person should be

    def could_be(self, body: Body) -> bool:
        """It is neither a mere limb, nor someone else whom the region cuts off."""
        box = np.array(body.box.corners)
        if self.place is None:
            return True
        length = boxes.long_sides(self.place)
        is_near = boxes.overlaps(box[None], self.place[None])[0, 0] > 0
        return bool(is_near and boxes.long_sides(box) >= _LEAST_LENGTH * length)


@dataclass(frozen=True)
class Closer:
    """What came of a frame's closer looks."""

    looks: Collection[Look] = ()
    rows: Collection[int] = ()  # of the bodies that they found
    is_last: bool = False  # no frame will follow


@dataclass
class Followed:
    by_row: dict[int, Person]  # of the frame's bodies, less any that are nobody
    events: list[Event] = field(default_factory=list)
    open_alarms: list[OpenAlarm] = field(default_factory=list)
    closed_alarms: list[ClosedAlarm] = field(default_factory=list)


class People:
    def __init__(
        self, ids: Iterator[int], image: ImageInfo, *, by_shape: bool, looks_closer: bool
    ) -> None:
        self._image, self._by_shape = image, by_shape
        self._tracker = Tracker(
            ids,
            lambda: Alarm(image, by_shape=by_shape, looks_closer=looks_closer),
            self._may_take,
        )
        self._closed: list[ClosedAlarm] = []
        self.cut()

    def cut(self) -> None:
        """Ends every track. Their alarms are never closed, since nobody was seen to get up."""
        self.tracks.clear()
        self._imprints: dict[Person, Imprint] = {}
        self._rest = RestPlaces()
        self._background = Background()
        self._showing: set[Person] = set()  # unseen, but their place still differs from the room
        self._swept_at: float | None = None

    @property
    def tracks(self) -> list[Person]:
        return self._tracker.tracks

    def take_up(self, place: Array, time: float) -> None:
        """An alarm of an earlier stream. They are long unseen, so only a box there is theirs."""
        track = self._tracker.start(place, time)
        track.state.take_up(Box.of(*place), time)
        track.pinned = track.kept = True
        track.misses, track.seen_at = 1, time - _RESTING_KEPT_S

    def close_alarm(self, track_id: int) -> None:
        for track in self.tracks:
            if track.id == track_id and track.state.is_open:
                track.state.close()
                self._closed.append(ClosedAlarm(track_id=track_id, reason="closed_by_hand"))

    def looks(self, analysis: Analysis, time: float, *, is_last: bool) -> list[Look]:
        """The most urgent first. Their regions are in this picture's own pixels."""
        scale = self._scale(analysis.image)
        found = corners(analysis.bodies or []) * scale
        seen = self._tracker.seen_in(found, time)
        wanted = [t for t in self.tracks if t.state.wants_a_look(time, is_last=is_last)]
        wanted += [
            t
            for t in self.tracks
            if t not in (*seen, *wanted) and self._is_missed(t, time, is_last)
        ]
        looks = []
        for track in wanted[:_MOST_LOOKS]:
            side = (
                max(track.length, track.state.descents.stature, *boxes.sizes(track.box))
                * _LOOK_LENGTHS
            )
            region = boxes.around(boxes.centres(track.box), np.full(2, side))
            region = boxes.clipped(region, self._image.width, self._image.height)
            inside = boxes.shares_inside(found, region[None])[:, 0] > _WITHIN
            is_alone = track in seen and not track.state.is_open
            place = boxes.around(boxes.centres(track.box), np.full(2, side / _LOOK_LENGTHS))
            expected = int(inside.sum()) + (not is_alone)
            looks.append(Look(region / scale, _LOOK_PX, expected, track, place / scale))
        if not (looks or len(found)) and (swept := self._to_sweep(time, is_last)) is not None:
            looks.append(Look(swept / scale, _SWEEP_PX, 1))
        return looks

    def _is_missed(self, track: Person, time: float, is_last: bool) -> bool:
        alarm = track.state
        is_real = track.hits > 1 or alarm.lying or len(self.tracks) == 1
        may_be_there = track.misses < 2 or track.pinned or track in self._showing
        has_changed = self._background.has_moved(track.box, since=alarm.looked_at)
        is_due = alarm.may_look(time, is_moving=has_changed) or (is_last and has_changed)
        return is_real and may_be_there and is_due

    def _to_sweep(self, time: float, is_last: bool) -> Array | None:
        """Someone may be on the floor already, or have got there without being seen at all."""
        width, height = self._image.width, self._image.height
        if self._swept_at is None:
            return np.array([0, 0, width, height])
        has_settled = time - self._background.moved_at >= _SWEEP_AFTER_STILL_S
        is_due = is_last or (has_settled and time - self._swept_at >= _SWEEP_GAP_S)
        moved = self._background.moved_part(since=self._swept_at) if is_due else None
        if moved is None:
            return None
        sides = np.maximum(boxes.sizes(moved) * _SWEEP_MARGIN, min(width, height) / 2)
        return boxes.clipped(boxes.around(boxes.centres(moved), sides), width, height)

    def follow(
        self,
        analysis: Analysis,
        glimpse: Pixels,
        zones: list[Zone],
        time: float,
        closer: Closer,
        furniture_is_old: bool,
    ) -> Followed:
        """`zones` are in the first picture's pixels."""
        scale, bodies = self._scale(analysis.image), analysis.bodies or []
        self._background.see(glimpse, (self._image.width, self._image.height), time)
        self._rest.zones = [zone for zone in zones if zone.kind == "rest"]
        if self._swept_at is None or any(look.person is None for look in closer.looks):
            self._swept_at = time
        for look in closer.looks:
            if look.person:
                look.person.state.looked(time)
        found, beds = corners(bodies) * scale, soft_places(analysis.furniture or []) * scale

        def see(track: Person, row: int) -> None:
            body, alarm = bodies[row], track.state
            stature = max(alarm.descents.stature, track.length) / scale[1]
            down = down_belief(body, stature) if self._by_shape else self._flatness(body)
            is_close, resting = row in closer.rows, self._rest.holds(track.box)
            is_far = self._by_shape and not is_close and lies_far_off(body, analysis.image)
            lying = is_far or self._flatness(body) >= 0.5
            now = Observation(time, Box.of(*track.box), lying, resting, down, True, is_close)
            in_bed = self._rest.seems_in_bed(track.box, beds)
            if track.hits == 1 and lying and not (resting or in_bed):
                self._trace_to_a_bed(track, beds, time)
            alarm.descents.add(now, in_bed=in_bed)
            alarm.see(now)
            alarm.sleeper.see(seems_in_bed=in_bed)

        rows = set(unignored(found, zones, self._tracker, time)) - self._limbs(found, bodies)
        kept = sorted(rows)
        followed = Followed(dict(zip(kept, self._tracker.update(found[kept], time), strict=True)))
        for row, track in followed.by_row.items():
            see(track, row)
        self._follow_unseen(found[kept], time)
        events = {track: self._events(track, time, closer.is_last) for track in self.tracks}

        heirs = self._merge_doubles(time)
        for row, track in list(followed.by_row.items()):
            if (heir := heirs.get(track)) and heir.misses:
                heir.move_to(track.box, time)
                see(heir, row)
                followed.by_row[row] = heir
            elif heir:
                del followed.by_row[row]
        self._learn_the_room(None if furniture_is_old else beds)
        followed.events = [event for track in self.tracks for event in events[track]]
        followed.closed_alarms, self._closed = self._closed, []
        followed.open_alarms = [
            OpenAlarm(track_id=track.id, box=Box.of(*(last.box.corners / scale).round(1)))
            for track in self.tracks
            if track.state.is_open and (last := track.state.last)
        ]
        return followed

    def _scale(self, image: ImageInfo) -> Array:
        return np.tile([self._image.width / image.width, self._image.height / image.height], 2)

    def _learn_the_room(self, beds: Array | None) -> None:
        upright = [track for track in self.tracks if not (track.misses or _is_low(track))]
        self._rest.learn(beds, _places(upright), _places(filter(_is_low, self.tracks)))
        self._imprints = {t: self._imprint(t) for t in self.tracks if t.state.is_open}
        self._background.learn(_places(self.tracks))

    def _limbs(self, found: Array, bodies: list[Body]) -> set[int]:
        """The rows that lie within the larger box of someone lying."""
        areas, lying = boxes.areas(found), np.array([self._flatness(b) for b in bodies]) >= 0.5
        within = (boxes.shares_inside(found, found) > _WITHIN) & (areas[:, None] < areas) & lying
        return set(np.flatnonzero(within.any(axis=1)).tolist())

    def _may_take(self, track: Person, box: Array) -> bool:
        """While a fallen body still shows where it lay, an upright box is a bystander's."""
        width, height = boxes.sizes(box)
        if not track.state.is_open or width > height:
            return True
        if track not in self._imprints:  # just taken up, so nothing shows that they have left
            return False
        a_limb = boxes.shares_inside(box[None], track.box[None])[0, 0] > _WITHIN
        return bool(a_limb) or not self._background.still_holds(self._imprints[track], box)

    def _imprint(self, track: Person) -> Imprint:
        fresh = track not in self._imprints or (track.state.lying and not track.misses)
        return self._background.imprint(track.box) if fresh else self._imprints[track]

    def _flatness(self, body: Body) -> float:
        if self._by_shape:
            return flatness(body)
        return body.fall.score if body.fall else 0.0

    def _follow_unseen(self, seen: Array, time: float) -> None:
        """The detector often loses a body in mid-fall, but its pixels still show."""
        lost = [t for t in self.tracks if t.misses and t.hits > 1 and not t.state.is_down]
        lost = [t for t in lost if t.is_recent(time) or t in self._showing]
        self._showing = set()
        for track in sorted(lost, key=lambda track: -track.hits)[:_MOST_SILHOUETTES]:
            if (box := self._background.silhouette(track.box, track.detected, seen)) is not None:
                self._showing.add(track)
                track.box, track.velocity, place = box, np.zeros(2), Box.of(*box)
                lying = track.state.lying and place.width > place.height
                resting = self._rest.holds(box)
                track.state.descents.add(now := Observation(time, place, lying, resting, 0, False))
                track.state.see(now)

    def _trace_to_a_bed(self, track: Person, beds: Array, time: float) -> None:
        """Someone under a duvet goes unseen, until they lie on a floor that was bare just now."""
        is_alone = not any(
            t is not track and t.state.descents.stood_lately(time) for t in self.tracks
        )
        reach = boxes.around(boxes.centres(track.box), boxes.sizes(track.box) + track.length)
        places = [*beds, *(zone.bounds for zone in self._rest.zones)]
        by_a_bed = boxes.overlaps(reach[None], np.reshape(places, (-1, 4))).any()
        if is_alone and by_a_bed and (since := self._background.changed_since(track.box)):
            track.state.descents.came_from_a_bed(since)

    def _merge_doubles(self, time: float) -> dict[Person, Person]:
        """Two tracks on one lying person must raise one alarm. Gives each dropped one's heir."""
        lying = list(filter(_is_low, self.tracks))
        # The oldest alarm stays, unless it is long unseen: then it would swallow a new fall there.
        lying.sort(
            key=lambda t: (
                (not t.is_recent(time), not t.state.is_open, t.state.opened_at),
                (not t.state.is_pending, t.id),
            )
        )
        inside = boxes.shares_inside(_places(lying), _places(lying))
        # A track that began during someone's fall, and touches them, is on a part of them.
        born, opened = np.array([(t.born_at, t.state.opened_at) for t in lying]).reshape(-1, 2).T
        is_open = np.array([track.state.is_open for track in lying], bool)
        is_young = born > opened[:, None] - 2 * _FALL_LASTS_S
        least = np.where(is_open[:, None] & is_young, _TOUCHING, _SAME_PLACE)
        statures = np.array([track.state.descents.stature for track in lying])
        centres = boxes.centres(_places(lying))
        apart = np.linalg.norm(centres[:, None] - centres, axis=2)
        is_a_limb = (statures < _LIMB * statures[:, None]) & (apart < _REACH * statures[:, None])
        same = (np.maximum(inside, inside.T) > least) | (is_open[:, None] & is_young & is_a_limb)
        heirs: dict[Person, Person] = {}
        for first, second in np.argwhere(np.triu(same, 1)):
            heir, double = lying[first], lying[second]
            is_news = double.state.descents.stood_lately(time) or double.state.is_pending
            is_news |= double.state.opened_at == time
            is_a_second_fall = (
                is_news and heir.state.is_open and (time - heir.state.opened_at > _FALL_LASTS_S)
            )
            if heir in heirs or double in heirs or is_a_second_fall:
                continue
            heirs[double] = heir
            self.tracks.remove(double)
            if double.state.is_open and double.state.opened_at < time:
                heir.state.take_over(double.state)
                heir.pinned = heir.kept = True
                closed = ClosedAlarm(track_id=double.id, reason="merged", merged_into=heir.id)
                self._closed.append(closed)
        return heirs

    def _events(self, track: Person, time: float, is_last: bool) -> list[Event]:
        alarm, unseen_s = track.state, time - track.seen_at
        events = alarm.events(track.id, time, is_last=is_last)
        rests = (alarm.lying and track.hits >= _SURE_HITS) or alarm.is_down
        is_missing = (track in self._showing or alarm.is_pending) and unseen_s > _MISSING_AFTER_S
        track.kept = alarm.is_open
        track.pinned = (
            alarm.is_open
            or (rests and unseen_s < _RESTING_KEPT_S)
            or (is_missing and unseen_s < _MISSING_KEPT_S)
        )
        return events


def _is_low(track: Person) -> bool:
    return track.state.lying or track.state.is_down


def _places(tracks: Iterable[Person]) -> Array:
    return np.array([track.box for track in tracks]).reshape(-1, 4)
