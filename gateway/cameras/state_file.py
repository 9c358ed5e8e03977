"""The SQLite file of open alarms and undelivered events."""

import logging
import os
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from gateway.cameras.alarms.open_alarms import Alarm
from gateway.cameras.events import Event
from gateway.errors import SetupError
from gateway.system.files import new_private_file

logger = logging.getLogger(__name__)

_APPLICATION_ID = int.from_bytes(b"VGwa")
_FORMAT_VERSION = 1
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE cameras (name TEXT PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE events (
        number INTEGER, receiver TEXT, event TEXT NOT NULL, PRIMARY KEY (number, receiver)
    );
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {_FORMAT_VERSION};
    COMMIT;
"""
_HEAD_BYTES = 72  # up to the end of the application's id
_DAMAGED = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")
_LOCK_WAIT_S = 2  # for a process that is just ending

Part = Literal["source", "analysis", "rate", "state"]
EventKey = tuple[int, str]  # its number, and its receiver


class CameraRecord(BaseModel):
    alarms: list[Alarm] = []
    faults: list[Part] = []  # stored, so that the event that ends each is sent after a restart


class StateFile:
    """One thread at a time may use it. With no path, nothing outlasts the process.

    A damaged file is copied aside, and what can still be read of it is kept: nobody is watched
    while `watch` refuses to start.
    """

    def __init__(self, path: Path | None) -> None:
        self.records: dict[str, CameraRecord] = {}  # as they were at the start
        self.events: dict[EventKey, Event] = {}  # likewise, in order
        self.damage: str | None = None
        try:
            if not self._open(path) and path:
                self._start_afresh(path)
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorname", None) == "SQLITE_BUSY":
                raise SetupError(
                    f"Another watch holds the state file {path}; stop it, or use another file."
                ) from None
            raise SetupError(
                f"Cannot use the state file {path} ({error}); move it, or name another."
            ) from None

    def close(self) -> None:
        self._db.close()

    def write(
        self, records: Mapping[str, str | None], events: Mapping[EventKey, str | None]
    ) -> None:
        """All or nothing. `None` deletes."""
        with self._db as db:
            for name, record in records.items():
                if record is None:
                    db.execute("DELETE FROM cameras WHERE name = ?", (name,))
                else:
                    db.execute("REPLACE INTO cameras VALUES (?, ?)", (name, record))
            for key, event in events.items():
                if event is None:
                    db.execute("DELETE FROM events WHERE number = ? AND receiver = ?", key)
                else:
                    db.execute("REPLACE INTO events VALUES (?, ?, ?)", (*key, event))

    def _open(self, path: Path | None) -> bool:
        """Whether all of it could be read."""
        head = b""
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            # Before SQLite opens it, since closing any handle of a file gives up its locks.
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600), "rb") as file:
                head = file.read(_HEAD_BYTES)
        self._db = sqlite3.connect(path or ":memory:", _LOCK_WAIT_S, check_same_thread=False)
        self._db.text_factory = lambda text: text.decode(errors="replace")
        try:
            self._take()
            is_whole = self._read()
        except sqlite3.Error as error:
            if not (
                _may_be_ours(head) and getattr(error, "sqlite_errorname", "").startswith(_DAMAGED)
            ):
                self._db.close()
                raise
            is_whole = False
        if path:
            with suppress(OSError):  # FAT file systems have no permissions
                path.chmod(0o600)
        return is_whole

    def _take(self) -> None:
        # In this mode the lock lasts until the process ends, however it ends.
        self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        if not self._value("SELECT count(*) FROM sqlite_master"):
            self._db.executescript(_SCHEMA)
        if self._value("PRAGMA application_id") != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        if (version := self._value("PRAGMA user_version")) != _FORMAT_VERSION:
            raise sqlite3.DatabaseError(f"its format, {version}, needs a newer Vision Gateway")

    def _read(self) -> bool:
        """Each row by itself, so that a bad one costs no other."""
        is_whole = self._value("PRAGMA quick_check") == "ok"
        for query, keep in (
            ("SELECT name, record FROM cameras", self._keep_record),
            ("SELECT number, receiver, event FROM events ORDER BY rowid", self._keep_event),
        ):
            try:
                for row in self._db.execute(query):
                    try:
                        keep(*row)
                    except (ValueError, TypeError, KeyError):
                        is_whole = False
            except sqlite3.DatabaseError:
                is_whole = False
        self.events = dict(sorted(self.events.items()))
        return is_whole

    def _keep_record(self, name: str, record: str) -> None:
        self.records[str(name)] = CameraRecord.model_validate_json(record)

    def _keep_event(self, number: int, receiver: str, event: str) -> None:
        self.events[int(number), str(receiver)] = Event.parse(event)

    def _start_afresh(self, path: Path) -> None:
        self._db.close()
        path.replace(aside := new_private_file(path.with_name(f"{path.name}.damaged")))
        self._open(path)
        self.write(
            {name: record.model_dump_json() for name, record in self.records.items()},
            {key: event.text for key, event in self.events.items()},
        )
        self.damage = f"the state file was damaged, so alarms may be lost; it is kept as {aside}"
        logger.error("In %s: %s.", path, self.damage)

    def _value(self, query: str) -> object:
        return self._db.execute(query).fetchone()[0]


def _may_be_ours(head: bytes) -> bool:
    """Whether it is a state file, even a damaged one. Any other file is left alone."""
    is_cut_off = len(head) < _HEAD_BYTES and head.startswith(b"SQLite format 3\0"[: len(head)])
    return head.endswith(_APPLICATION_ID.to_bytes(4)) or is_cut_off or not any(head)
