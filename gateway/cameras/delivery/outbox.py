"""The events that each receiver has yet to take, and the workers that deliver them.

A camera's record and its events go into the state file together, so no crash leaves an alarm open
but unreported. While the file cannot be written, delivery goes on from memory.
"""

import itertools
import logging
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol, get_args

from gateway.cameras.events import Event, Lane
from gateway.cameras.state_file import EventKey, StateFile

logger = logging.getLogger(__name__)
MOST_WAITING = 10_000  # in each lane of each receiver, not counting alarms

# A receiver that is away is tried often. An event that it refuses is tried ever more seldom.
_FIRST_WAIT_S, _LONGEST_WAIT_S, _LONGEST_REFUSED_WAIT_S = 0.5, 5.0, 300.0


class Outbox:
    def __init__(self, file: StateFile, receivers: Iterable[str]) -> None:
        self._file, self._receivers = file, tuple(receivers)
        self._lock = threading.RLock()
        self._lanes: dict[tuple[str, Lane], dict[int, Event]] = {
            (receiver, lane): {} for receiver in self._receivers for lane in get_args(Lane)
        }
        self._unsaved_records: dict[str, str | None] = {}
        self._unsaved_events: dict[EventKey, str | None] = {}
        self.fault: str | None = None
        self.dropped = 0
        self.records_at_start = file.records
        self._numbers = itertools.count(max(file.events, default=(0,))[0] + 1)
        unset = Counter[str]()
        for (number, receiver), event in file.events.items():
            if receiver in self._receivers:
                self._lanes[receiver, event.lane][number] = event
            else:
                unset[receiver] += 1
        for receiver, count in unset.items():
            logger.warning("%d event(s) wait for a %s receiver to be set again.", count, receiver)

    def add(self, camera: str, record: str | None, events: Sequence[Event]) -> None:
        """With no record, the camera is forgotten."""
        with self._lock:
            self._unsaved_records[camera] = record
            for event, number in zip(events, self._numbers, strict=False):
                for receiver in self._receivers:
                    self._lanes[receiver, event.lane][number] = event
                    self._unsaved_events[number, receiver] = event.text
                    self._trim(receiver, event.lane)
            self.save()

    def waiting(self, receiver: str, lane: Lane) -> dict[int, Event]:
        with self._lock:
            return dict(self._lanes[receiver, lane])

    def taken(self, receiver: str, lane: Lane, number: int) -> None:
        with self._lock:
            self._remove(receiver, lane, number)
            self.save()

    def undelivered(self) -> int:
        """An event counts once, however many receivers lack it."""
        with self._lock:
            return len(set().union(*self._lanes.values()))

    def save(self) -> None:
        with self._lock:
            try:
                self._file.write(self._unsaved_records, self._unsaved_events)
            except sqlite3.Error as error:
                self.fault = f"the state file cannot be written ({error})"
            else:
                self._unsaved_records, self._unsaved_events, self.fault = {}, {}, None

    def close(self) -> None:
        with self._lock:
            self.save()
            self._file.close()

    def _trim(self, receiver: str, lane: Lane) -> None:
        waiting = self._lanes[receiver, lane]
        if len(waiting) > MOST_WAITING:
            spare = [number for number, event in waiting.items() if not event.alarm_id]
            for number in spare[:-MOST_WAITING]:
                self._remove(receiver, lane, number)
                self.dropped += 1

    def _remove(self, receiver: str, lane: Lane, number: int) -> None:
        was_waiting = self._lanes[receiver, lane].pop(number, None)
        if was_waiting and not self._unsaved_events.pop((number, receiver), None):
            self._unsaved_events[number, receiver] = None


class Undelivered(Exception):
    """The message says why, and never holds the receiver's address."""

    def __init__(self, message: str | None, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.retry_after_s = min(retry_after_s, _LONGEST_REFUSED_WAIT_S)


class Refused(Undelivered):
    """The receiver works, but will not take this event."""


class Receiver(Protocol):
    def send(self, event: Event) -> None:
        """Returns once the receiver has it, or raises `Undelivered`."""


@dataclass
class _Retry:
    due_at: float = 0.0
    gap_s: float = _FIRST_WAIT_S / 2

    def put_off(self, failure: Undelivered, longest_s: float) -> None:
        self.gap_s = min(self.gap_s * 2, longest_s)
        self.due_at = time.monotonic() + max(self.gap_s, failure.retry_after_s)


class DeliveryWorker:
    def __init__(self, name: str, receiver: Receiver, outbox: Outbox) -> None:
        self._name, self._receiver, self._outbox = name, receiver, outbox
        self._heartbeats: dict[str, Event] = {}
        self._faults: dict[Lane, str | None] = {}
        self._closed, self._delivered = False, 0
        self._wakers = {job: threading.Event() for job in (*get_args(Lane), "heartbeats")}
        jobs = [partial(self._send_lane, lane) for lane in get_args(Lane)]
        for job in (*jobs, partial(self._send_heartbeats)):
            threading.Thread(target=job, daemon=True).start()

    def wake(self) -> None:
        for woken in self._wakers.values():
            woken.set()

    def beat(self, heartbeat: Event) -> None:
        """Tried once. It replaces its camera's last one, if that still waits."""
        self._heartbeats[heartbeat.camera] = heartbeat
        self._wakers["heartbeats"].set()

    def close(self) -> None:
        self._closed = True
        self.wake()

    def _send_lane(self, lane: Lane) -> None:
        """The next event is chosen afresh each time, so a new one never waits behind retries."""
        woken, refused, away = self._wakers[lane], dict[int, _Retry](), _Retry()
        asked_to_wait_until, last_failed = 0.0, (0, 0)  # its number, and the count delivered then
        while not self._closed:
            woken.clear()
            if (chosen := self._next(lane, refused)) is None:
                woken.wait()
                continue
            number, event = chosen
            due_at = max(asked_to_wait_until, refused[number].due_at if number in refused else 0)
            if (wait_s := due_at - time.monotonic()) > 0:
                woken.wait(wait_s)
                continue
            # If the receiver took others between two failures of this one, it is not away.
            fails_alone = last_failed[0] == number and last_failed[1] < self._delivered
            failure = self._send(event)
            last_failed = number, self._delivered
            self._note(lane, failure)
            if failure is None:
                away = _Retry()
                self._outbox.taken(self._name, lane, number)
            elif isinstance(failure, Refused) or (fails_alone and not failure.retry_after_s):
                refused.setdefault(number, _Retry()).put_off(failure, _LONGEST_REFUSED_WAIT_S)
            else:
                away.put_off(failure, _LONGEST_WAIT_S)
                asked_to_wait_until = time.monotonic() + failure.retry_after_s
                woken.wait(away.due_at - time.monotonic())

    def _next(self, lane: Lane, refused: dict[int, _Retry]) -> tuple[int, Event] | None:
        """The oldest that was never refused, or else the next due. An alarm's end comes last."""
        waiting, held = self._outbox.waiting(self._name, lane), set()
        for number in refused.keys() - waiting:
            del refused[number]
        retries = []
        for number, event in waiting.items():
            if event.alarm_id in held and event.kind != "on_floor":
                continue
            if number not in refused:
                return number, event
            held.add(event.alarm_id or event.id)
            retries.append((number, event))
        return min(retries, key=lambda retry: refused[retry[0]].due_at, default=None)

    def _note(self, lane: Lane, failure: Undelivered | None) -> None:
        fault = str(failure) if failure else None
        if fault and fault not in self._faults.values():
            logger.error("Events wait for the %s receiver: %s.", self._name, fault)
        self._faults = self._faults | {lane: fault}

    def _send_heartbeats(self) -> None:
        while self._wakers["heartbeats"].wait() and not self._closed:
            self._wakers["heartbeats"].clear()
            for camera in list(self._heartbeats):
                self._send(self._heartbeats.pop(camera))

    def _send(self, event: Event) -> Undelivered | None:
        try:
            self._receiver.send(event)
        except Undelivered as failure:
            return failure
        except Exception as error:  # the thread must survive, or no event is ever sent again
            return Undelivered(type(error).__name__)
        self._delivered += 1
        return None
