"""One camera's open alarms. Each keeps its id from `fall` or `on_floor` to the event that ends it.

The gateway judges an alarm for as long as its track lasts. One that outlasts its track, as after a
restart, is *adrift*: its person is looked for here, until the gateway raises them again.
"""

import math
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import cv2
import numpy as np

from gateway.analysis.pairing import corners
from gateway.cameras.events import Draft, Kind
from gateway.geometry import boxes
from gateway.geometry.arrays import Pixels
from gateway.results import Box, ClosedAlarm, Event, FrameAnalysis, ImageInfo, Result, TrackedBody
from gateway.tracking.zones import Zone

_CELLS = 4
# Of 20 staged falls, 19 places changed less than this while the person lay there, and all changed
# more without them.
_SAME_SHADES = 0.1
_SAME_PERSON = 0.15  # of the smaller box
# Someone who has crawled elsewhere raises `on_floor` before they count as gone.
_LASTS_S = {"up": 2.0, "gone": 30.0, "down": math.inf}


class FallSpot(Result):
    box: Box
    width: int
    height: int
    shades: list[float]
    """The box's colours in a grid far too coarse to be a picture, as shares of the room's light."""

    @classmethod
    def of(cls, box: Box, pixels: Pixels) -> Self:
        height, width = pixels.shape[:2]
        x1, y1, x2, y2 = boxes.clipped(np.array(box.corners), width - 1, height - 1).astype(int)
        patch = pixels[y1 : y2 + 1, x1 : x2 + 1]
        cells = cv2.resize(patch, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
        shades = cells.ravel() / max(float(np.median(pixels[::16, ::16])), 8)
        return cls(box=box, width=width, height=height, shades=shades.round(2).tolist())

    def scaled_to(self, pixels: Pixels) -> "FallSpot":
        """A camera may come back with another size of picture."""
        height, width = pixels.shape[:2]
        scale = np.tile([width / self.width, height / self.height], 2)
        box = Box.of(*(scale * self.box.corners).round(1))
        return FallSpot(box=box, width=width, height=height, shades=self.shades)

    def change(self, pixels: Pixels, bodies: list[TrackedBody]) -> float:
        """How much it differs now, where none of these people covers it."""
        size = np.array([self.box.width, self.box.height]) / _CELLS
        starts = np.mgrid[:_CELLS, :_CELLS].T.reshape(-1, 2) * size + self.box.corners[:2]
        free = ~boxes.overlaps(np.c_[starts, starts + size], corners(bodies)).any(axis=1)
        change = np.abs(np.subtract(FallSpot.of(self.box, pixels).shades, self.shades))
        return float(change.reshape(-1, 3)[free].mean()) if free.mean() >= 0.5 else math.inf

    def shared(self, box: Box) -> float:
        """The share of the smaller box that lies in the other, or 0 if that is little."""
        pair = np.array([self.box.corners, box.corners])
        share = boxes.overlaps(pair[:1], pair[1:])[0, 0] / max(boxes.areas(pair).min(), 1)
        return float(share) if share >= _SAME_PERSON else 0


@dataclass
class Search:
    """A detector often misses a lying person, so an unchanged place counts as their being there."""

    place: FallSpot
    track_id: int | None = None
    state: Literal["down", "up", "gone"] = "down"
    _since: float = 0.0

    def look(
        self, bodies: list[TrackedBody], pixels: Pixels, rest_zones: list[Zone], time_s: float
    ) -> TrackedBody | None:
        """The body that is taken for the person, if any."""
        place = self.place = self.place.scaled_to(pixels)
        near = [b for b in bodies if b.track_id == self.track_id or place.shared(b.box)]
        near.sort(key=lambda body: (body.track_id != self.track_id, -place.shared(body.box)))
        lying = [body for body in near if _is_lying(body) and not _rests(body, rest_zones)]
        body, state = None, self.state
        if lying:  # prefer a lying body to someone who stands over it
            body, state = lying[0], "down"
            self.place = FallSpot.of(body.box, pixels)
        elif place.change(pixels, bodies) < _SAME_SHADES:
            state = "down"
        elif near:
            body = near[0]
            state = "up" if _is_up(body, place) or _rests(body, rest_zones) else "down"
        else:
            state = "gone"
        if state != self.state:
            self.state, self._since = state, time_s
        self.track_id = body.track_id if body else self.track_id
        return body

    def is_over(self, time_s: float) -> bool:
        return time_s - self._since >= _LASTS_S[self.state]


def _rests(body: TrackedBody, zones: list[Zone]) -> bool:
    return any(zone.shares_of(np.array([body.box.corners]))[0] >= 0.5 for zone in zones)


def _is_lying(body: TrackedBody) -> bool:
    # The fall score alone is not enough: it takes the floor under a lying person for a bed.
    by_model = (body.fall and body.fall.fallen) or (body.action and body.action.label == "lying")
    return bool(by_model) or body.box.width > 1.3 * body.box.height


def _is_up(body: TrackedBody, place: FallSpot) -> bool:
    """Sitting on the floor is not up."""
    standing = body.action is not None and body.action.label == "standing"
    tall = body.box.height >= 0.85 * max(place.box.width, place.box.height)
    return body.box.height > body.box.width and (standing or tall)


class Alarm(Result):
    """As the state file keeps it."""

    id: str
    track_id: int
    place: FallSpot


class Alarms:
    def __init__(
        self, stored: Iterable[Alarm], zones_in: Callable[[ImageInfo], list[Zone]] = lambda _: []
    ) -> None:
        self._zones_in = zones_in
        self.open = {alarm.id: alarm for alarm in stored}
        self._adrift: dict[str, Search] = {}

    def lose_tracks(self) -> Draft:
        self._adrift = {alarm.id: Search(alarm.place) for alarm in self.open.values()}
        tracks = sorted(alarm.track_id for alarm in self.open.values())
        return "tracks_reset", {"open_alarms": tracks, "alarm_ids": list(self.open)}

    def close_all(self, reason: str) -> list[Draft]:
        return [self._end(alarm, "alarm_closed", reason=reason) for alarm in [*self.open.values()]]

    def follow(
        self, reply: FrameAnalysis, pixels: Pixels, places: Mapping[int, FallSpot]
    ) -> list[Draft]:
        """`places` says where each track was last seen."""
        for body in reply.bodies or []:
            if alarm := self._of_track(body.track_id):
                alarm.place = places[body.track_id]
        drafts = [*self._look_for_people(reply, pixels)]
        for closed in reply.closed_alarms:
            drafts += self._lose_track(closed)
        for event in reply.events:
            whole = Box.of(0, 0, reply.image.width, reply.image.height)
            drafts += self._judged(event, places.get(event.track_id) or FallSpot.of(whole, pixels))
        return drafts

    def _of_track(self, track_id: int | None) -> Alarm | None:
        judged = (alarm for alarm in self.open.values() if alarm.id not in self._adrift)
        return next((alarm for alarm in judged if alarm.track_id == track_id), None)

    def _look_for_people(self, reply: FrameAnalysis, pixels: Pixels) -> Iterator[Draft]:
        free = [body for body in reply.bodies or [] if not self._of_track(body.track_id)]
        for alarm_id, search in list(self._adrift.items()):
            alarm = self.open[alarm_id]
            rest_zones = [zone for zone in self._zones_in(reply.image) if zone.kind == "rest"]
            if body := search.look(free, pixels, rest_zones, reply.time_s):
                free.remove(body)
                alarm.track_id = body.track_id
            alarm.place = search.place
            if search.is_over(reply.time_s) and body:
                yield self._end(alarm, "recovered", score=body.score, box=body.box.model_dump())
            elif search.is_over(reply.time_s):
                yield self._end(alarm, "alarm_closed", reason="not_seen")

    def _lose_track(self, closed: ClosedAlarm) -> Iterator[Draft]:
        if (alarm := self._of_track(closed.track_id)) is None:
            return
        if other := self._of_track(closed.merged_into):
            yield self._end(alarm, "alarm_closed", reason=closed.reason, merged_into=other.id)
        else:  # the person may well be there still
            self._adrift[alarm.id] = Search(alarm.place, closed.merged_into)

    def _judged(self, event: Event, place: FallSpot) -> Iterator[Draft]:
        alarm = self._of_track(event.track_id)
        said = {"time_s": event.time_s, "score": event.score}
        if event.type == "recovered":
            if alarm:  # else it was closed by hand
                yield self._end(alarm, "recovered", **said)
            return
        if alarm is None:
            alarm_id = self._adrift_at(event.track_id, place) or uuid.uuid4().hex
            alarm = self.open[alarm_id] = Alarm(id=alarm_id, track_id=event.track_id, place=place)
            self._adrift.pop(alarm_id, None)
        yield event.type, _fields(alarm) | said

    def _adrift_at(self, track_id: int, place: FallSpot) -> str | None:
        """The alarm that follows this track, else one at this spot, else one with no track."""
        searches = self._adrift.items()
        followed = [key for key, search in searches if search.track_id == track_id]
        near = [key for key, search in searches if search.place.shared(place.box)]
        gone = [key for key, search in searches if search.state == "gone"]
        return next(iter(followed + near + gone), None)

    def _end(self, alarm: Alarm, kind: Kind, **fields: Any) -> Draft:
        del self.open[alarm.id]
        self._adrift.pop(alarm.id, None)
        return kind, _fields(alarm) | fields


def _fields(alarm: Alarm) -> dict[str, Any]:
    return {"alarm_id": alarm.id, "track_id": alarm.track_id, "box": alarm.place.box.model_dump()}
