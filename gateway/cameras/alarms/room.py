"""What is known of one camera's room. Every change is stored together with its events."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from gateway.cameras.alarms.open_alarms import Alarms
from gateway.cameras.alarms.snapshots import Snapshots
from gateway.cameras.config import CameraConfig, Hours
from gateway.cameras.delivery.reports import Reports
from gateway.cameras.events import Draft, Event, Kind
from gateway.cameras.state_file import CameraRecord, Part
from gateway.imaging.picture import Picture
from gateway.results import FrameAnalysis, TrackedFace

_REMEMBERED_TRACKS = 512
_PRESENT_FOR_S = 12.0  # a still room is analyzed every 5 s, and one miss must not empty it
_EMOTION_HOLDS_S = 0.6

_ON_FAULT_AND_CURE: dict[Part, tuple[Kind, Kind]] = {
    "source": ("source_lost", "source_restored"),
    "analysis": ("analysis_unavailable", "analysis_restored"),
    "rate": ("low_frame_rate", "frame_rate_restored"),
    "state": ("state_failed", "state_restored"),
}
_STORE_PLACES_EVERY_S = 5.0
# A part that fails this often within so long is flapping, and must then work for a while.
_FLAPS, _FLAPS_WITHIN_S, _STEADY_S = 3, 600.0, 60.0


@dataclass
class _Mood:
    label: str
    since: float
    reported: str | None = None


class People:
    """Of one connection to the gateway, since track ids start again with each."""

    def __init__(self, bed_exit: Hours | None) -> None:
        self._bed_exit = bed_exit
        self._moods: dict[int, _Mood] = {}
        self._seen_at = -float("inf")
        self.present = self.in_bed = False

    def follow(self, reply: FrameAnalysis) -> list[Draft]:
        self._seen_at = reply.time_s if reply.bodies else self._seen_at
        self.in_bed = bool(reply.occupied_zones)
        self.present = self.in_bed or reply.time_s - self._seen_at < _PRESENT_FOR_S
        drafts = [*self._bed_exits(reply)]
        for face in reply.faces or []:
            drafts += self._emotion(face, reply.time_s)
        for track_id in list(self._moods)[:-_REMEMBERED_TRACKS]:
            del self._moods[track_id]
        return drafts

    def _bed_exits(self, reply: FrameAnalysis) -> Iterator[Draft]:
        for leaving in reply.zone_exits:
            if self._bed_exit and datetime.now().time() in self._bed_exit:
                places = {body.track_id: body.box.model_dump() for body in reply.bodies or []}
                person = {"alarm_id": None, "box": places.get(leaving.track_id)}
                yield "bed_exit", leaving.model_dump() | person

    def _emotion(self, face: TrackedFace, time_s: float) -> Iterator[Draft]:
        """A person's first, and each later one that holds for a moment."""
        if face.emotion is None:
            return
        label = face.emotion.label
        mood = self._moods.setdefault(face.track_id, _Mood(label, time_s))
        if label != mood.label:
            mood.label, mood.since = label, time_s
        if mood.reported is None or (
            label != mood.reported and time_s - mood.since >= _EMOTION_HOLDS_S
        ):
            mood.reported = label
            yield "emotion", face.model_dump(include={"track_id", "box", "emotion"})


class Room:
    """Any thread may call it."""

    def __init__(
        self,
        camera: str,
        config: CameraConfig,
        reports: Reports,
        clock: Callable[[], float],
        snapshots: Snapshots | None,
    ) -> None:
        self.camera, self._config, self._reports = camera, config, reports
        self._clock, self._snapshots = clock, snapshots
        self._lock = threading.Lock()
        record = _stored(camera, reports)
        self._alarms, self._faults = Alarms(record.alarms), set(record.faults)
        self._reported_faults: set[Part] = set()
        self._failed_at: dict[Part, deque[float]] = defaultdict(lambda: deque(maxlen=_FLAPS))
        self._faulty_at: dict[Part, float] = {}
        self._people = People(config.bed_exit)
        self._stored_at = 0.0
        self.analyzed = 0

    def has_fault(self, part: Part) -> bool:
        return part in self._faults

    @property
    def is_watched(self) -> bool:
        return self.analyzed > 0 and not self._faults & {"source", "analysis"}

    def set_fault(self, part: Part, detail: str | None) -> None:
        on_fault, on_cure = _ON_FAULT_AND_CURE[part]
        with self._lock:
            now = self._clock()
            if detail:
                self._faulty_at[part] = now
            if detail and part not in self._reported_faults:
                self._failed_at[part].append(now)
                self._faults.add(part)
                self._reported_faults.add(part)
                self._report([(on_fault, {"detail": detail})])
            elif not detail and part in self._faults and not self._is_flapping(part, now):
                self._faults.remove(part)
                self._reported_faults.discard(part)
                self._report([(on_cure, {})])

    def _is_flapping(self, part: Part, now: float) -> bool:
        times = self._failed_at[part]
        is_frequent = len(times) == _FLAPS and times[-1] - times[0] < _FLAPS_WITHIN_S
        return is_frequent and now - self._faulty_at[part] < _STEADY_S

    def hand_over_alarms(self) -> list[str]:
        with self._lock:
            return self._alarms.hand_over()

    def see(self, reply: FrameAnalysis, picture: Picture, *, tracks_are_new: bool) -> list[int]:
        """Returns the tracks whose alarms the gateway should close."""
        with self._lock:
            drafts: list[Draft] = []
            if tracks_are_new and (self.analyzed or self._alarms.open):
                drafts.append(self._alarms.take_new_tracks())
                self._people = People(self._config.bed_exit)
            self.analyzed += 1
            drafts += self._people.follow(reply)
            drafts += self._alarms.follow(reply)
            for kind, fields in drafts:
                fields.setdefault("time_s", reply.time_s)
                if self._snapshots and kind in ("fall", "on_floor"):
                    name = f"{fields['alarm_id']}-{kind}"
                    fields["snapshot"] = str(self._snapshots.take(name, picture, reply))
            stale = self._alarms.open and self._clock() - self._stored_at > _STORE_PLACES_EVERY_S
            if drafts or stale:
                self._report(drafts)
            else:
                self._show()
            return self._alarms.closed_here(reply)

    def note(self, *drafts: Draft) -> None:
        with self._lock:
            self._report(drafts)

    def close_alarms(self) -> None:
        with self._lock:
            self._report(self._alarms.close_all("closed_by_hand"))

    def beat(self, *, running: bool) -> None:
        with self._lock:
            outbox = self._reports.outbox
            fields = {
                "watching": running and self.is_watched,
                "analyzed": self.analyzed,
                "open_alarms": list(self._alarms.open),
                "undelivered": outbox.undelivered(),
                "dropped": outbox.dropped,
            }
            self._reports.beat(Event.now("heartbeat", self.camera, self._clock(), **fields))

    def _report(self, drafts: Iterable[Draft]) -> None:
        record = CameraRecord(alarms=list(self._alarms.open.values()), faults=sorted(self._faults))
        self._stored_at = self._clock()
        events = _events(drafts, self.camera, self._stored_at)
        self._reports.report(self.camera, record.model_dump_json(), events)
        self._show()

    def _show(self) -> None:
        alarmed, people = bool(self._alarms.open), self._people if self.is_watched else None
        sensors = {
            "fall": alarmed if alarmed or people else None,
            "present": (people.present or alarmed) if people else None,
            "in_bed": people.in_bed if people else None,
            "camera_lost": self.has_fault("source"),
            "analysis_lost": self.has_fault("analysis"),
        }
        self._reports.show(self.camera, sensors)


def remove_room(camera: str, reports: Reports) -> None:
    """For a camera that is in the state file, but no longer in the config."""
    drafts = Alarms(_stored(camera, reports).alarms).close_all("camera_removed")
    reports.report(camera, None, _events(drafts, camera, 0))
    if reports.mqtt:
        reports.mqtt.remove(camera)


def _stored(camera: str, reports: Reports) -> CameraRecord:
    return reports.outbox.records_at_start.get(camera, CameraRecord())


def _events(drafts: Iterable[Draft], camera: str, time_s: float) -> list[Event]:
    return [Event.now(kind, camera, **({"time_s": time_s} | fields)) for kind, fields in drafts]
