"""The events that each receiver has yet to take, kept in memory and mirrored in the state file.

A camera's record and its events are written together, so no crash leaves an alarm open but
unreported. While the file cannot be written, delivery goes on from memory.
"""

import itertools
import logging
import sqlite3
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from gateway.cameras.events import Event, Lane
from gateway.cameras.state_file import EventKey, StateFile

logger = logging.getLogger(__name__)

MOST_WAITING = 10_000  # in each lane of each receiver, not counting alarms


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

    def waiting(self, receiver: str, lane: Lane) -> list[tuple[int, Event]]:
        with self._lock:
            return list(self._lanes[receiver, lane].items())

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
