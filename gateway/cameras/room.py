"""What is known of one camera's room. Every change is stored together with its events."""

import threading
from collections.abc import Callable, Iterable

from gateway.cameras.alarms import Alarms
from gateway.cameras.config import CameraConfig
from gateway.cameras.events import Draft, Event, Kind
from gateway.cameras.people import People
from gateway.cameras.reports import Reports
from gateway.cameras.snapshots import Snapshots
from gateway.cameras.state_file import CameraRecord, Part
from gateway.imaging.picture import Picture
from gateway.results import FrameAnalysis

_ON_FAULT_AND_CURE: dict[Part, tuple[Kind, Kind]] = {
    "source": ("source_lost", "source_restored"),
    "analysis": ("analysis_unavailable", "analysis_restored"),
    "rate": ("low_frame_rate", "frame_rate_restored"),
    "state": ("state_failed", "state_restored"),
}
_STORE_PLACES_EVERY_S = 5.0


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
        self._alarms, self._faults = Alarms(record.alarms, config.zones_in), set(record.faults)
        self._reported_faults: set[Part] = set()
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
            if detail and part not in self._reported_faults:
                self._faults.add(part)
                self._reported_faults.add(part)
                self._report([(on_fault, {"detail": detail})])
            elif not detail and part in self._faults:
                self._faults.remove(part)
                self._reported_faults.discard(part)
                self._report([(on_cure, {})])

    def see(self, reply: FrameAnalysis, picture: Picture, *, tracks_are_new: bool) -> None:
        with self._lock:
            drafts: list[Draft] = []
            if tracks_are_new and (self.analyzed or self._alarms.open):
                drafts.append(self._alarms.lose_tracks())
                self._people = People(self._config.bed_exit)
            self.analyzed += 1
            drafts += self._people.follow(reply, picture.pixels)
            drafts += self._alarms.follow(reply, picture.pixels, self._people.places)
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
            "fall": alarmed,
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
