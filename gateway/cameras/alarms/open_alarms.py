"""One camera's open alarms. Each keeps its id from `fall` or `on_floor` to the event that ends it.

The gateway judges them. A new stream is handed those that are open, and goes on with them.
"""

import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gateway.cameras.events import Draft, Kind
from gateway.results import Box, FrameAnalysis, OpenAlarm, Result, TrackedBody
from gateway.tracking.options import MOST_ZONES


class Place(Result):
    box: Box
    width: int
    height: int

    @property
    def in_shares(self) -> str:
        """A camera may come back with another size of picture."""
        shares = np.divide(self.box.corners, [self.width, self.height] * 2).clip(0, 1)
        start = np.minimum(shares[:2], 0.99)
        return ",".join(f"{edge:.4f}" for edge in (*start, *np.maximum(shares[2:], start + 0.01)))


class Alarm(Result):
    """As the state file keeps it."""

    id: str
    track_id: int
    place: Place


class Alarms:
    def __init__(self, stored: Iterable[Alarm]) -> None:
        self.open = {alarm.id: alarm for alarm in stored}
        self._handed_over: list[Alarm] = []

    def hand_over(self) -> list[str]:
        """The `open_alarms` of a new stream."""
        self._handed_over = list(self.open.values())[-MOST_ZONES:]
        return [alarm.place.in_shares for alarm in self._handed_over]

    def take_new_tracks(self) -> Draft:
        """At that stream's first reply."""
        tracks = sorted(alarm.track_id for alarm in self.open.values())
        for alarm in self.open.values():
            alarm.track_id = 0  # no track has it
        for track_id, alarm in enumerate(self._handed_over, 1):
            alarm.track_id = track_id
        return "tracks_reset", {"open_alarms": tracks, "alarm_ids": list(self.open)}

    def close_all(self, reason: str) -> list[Draft]:
        return [self._end(alarm, "alarm_closed", reason=reason) for alarm in [*self.open.values()]]

    def closed_here(self, reply: FrameAnalysis) -> list[int]:
        """The tracks whose alarms the gateway has yet to be told are closed."""
        return [each.track_id for each in reply.open_alarms if not self._of_track(each.track_id)]

    def follow(self, reply: FrameAnalysis) -> Iterator[Draft]:
        size = {"width": reply.image.width, "height": reply.image.height}
        seen: list[TrackedBody | OpenAlarm] = [*(reply.bodies or []), *reply.open_alarms]
        places = {each.track_id: Place(box=each.box, **size) for each in seen}
        for closed in reply.closed_alarms:
            alarm, other = self._of_track(closed.track_id), self._of_track(closed.merged_into)
            if alarm and other:
                yield self._end(alarm, "alarm_closed", reason=closed.reason, merged_into=other.id)
            elif alarm and closed.merged_into:
                alarm.track_id = closed.merged_into
        for alarm in self.open.values():
            alarm.place = places.get(alarm.track_id, alarm.place)
        for event in reply.events:
            alarm = self._of_track(event.track_id)
            said = event.model_dump(include={"time_s", "score", "started_s"}, exclude_none=True)
            if event.type != "recovered":
                place = places[event.track_id]
                alarm = alarm or Alarm(id=uuid.uuid4().hex, track_id=event.track_id, place=place)
                self.open[alarm.id] = alarm
                yield event.type, _fields(alarm) | said
            elif alarm:  # else it was closed by hand
                yield self._end(alarm, "recovered", **said)

    def _of_track(self, track_id: int | None) -> Alarm | None:
        return next((alarm for alarm in self.open.values() if alarm.track_id == track_id), None)

    def _end(self, alarm: Alarm, kind: Kind, **fields: Any) -> Draft:
        del self.open[alarm.id]
        return kind, _fields(alarm) | fields


def _fields(alarm: Alarm) -> dict[str, Any]:
    return {"alarm_id": alarm.id, "track_id": alarm.track_id, "box": alarm.place.box.model_dump()}
