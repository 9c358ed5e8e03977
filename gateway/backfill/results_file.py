"""A JSON Lines file that a later run goes on with.

The rows are the record. An SQLite file beside them keeps the run's options, and an index of the
rows up to some point, so that neither memory nor a restart grows with their number.
"""

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from gateway.errors import SetupError

_VERSION = 1
_SAVE_EVERY_S = 2
_ROW_START = b'{"file": "'
_SCHEMA = f"""
    CREATE TABLE run (options TEXT, indexed_to INTEGER, last_row BLOB, changed_at INTEGER);
    INSERT INTO run VALUES (NULL, 0, x'', 0);
    CREATE TABLE files (file BLOB PRIMARY KEY, is_whole INTEGER) WITHOUT ROWID;
    PRAGMA user_version = {_VERSION};
"""


class ResultsFile:
    def __init__(self, rows: BinaryIO, state: sqlite3.Connection) -> None:
        self._rows, self._state = rows, state
        self._end, self._last_row = 0, b""
        self._saved_at = time.monotonic()

    def is_whole(self, file: str) -> bool | None:
        """Whether the file's row has a full answer. `None` if it has no row."""
        asked = "SELECT is_whole FROM files WHERE file = ?"
        found = self._state.execute(asked, [os.fsencode(file)]).fetchone()
        return bool(found[0]) if found else None

    def add(self, line: str) -> None:
        self._rows.write(row := f"{line}\n".encode())
        self._rows.flush()
        self._index(row)
        if time.monotonic() - self._saved_at > _SAVE_EVERY_S:
            self.save()

    def save(self) -> None:
        os.fsync(self._rows.fileno())  # first, so that the index never names a row that is lost
        saved = "UPDATE run SET indexed_to = ?, last_row = ?, changed_at = ?"
        changed_at = os.fstat(self._rows.fileno()).st_mtime_ns
        self._state.execute(saved, [self._end, self._last_row, changed_at])
        self._state.commit()
        self._saved_at = time.monotonic()

    def catch_up(self) -> None:
        """Indexes the rows since the last save, or all of them if the file was edited."""
        asked = "SELECT indexed_to, last_row, changed_at FROM run"
        end, last_row, changed_at = self._state.execute(asked).fetchone()
        now = os.fstat(self._rows.fileno())
        self._rows.seek(end - len(last_row))
        is_same_or_longer = now.st_size > end or now.st_mtime_ns == changed_at
        if is_same_or_longer and self._rows.read(len(last_row)) == last_row:
            self._end, self._last_row = end, last_row
        else:
            self._state.execute("DELETE FROM files")
            self._rows.seek(0)
        for row in self._rows:
            try:
                self._index(row if row.endswith(b"\n") else row + b"\n")
            except (ValueError, TypeError, KeyError):
                if not _is_cut_short(row):
                    raise SetupError(
                        f"{self._rows.name} has a line at byte {self._end} that is not one of its "
                        "rows; remove that line, or give --out another name."
                    ) from None
                self._rows.truncate(self._end)
        if self._end > self._rows.seek(0, os.SEEK_END):  # the last row lacks only its line end
            self._rows.write(b"\n")
            self._rows.flush()
        self.save()

    def _index(self, row: bytes) -> None:
        if row.strip():
            fields = json.loads(row)
            is_whole = not (fields["error"] or fields["result"]["truncated"])
            added = "INSERT OR REPLACE INTO files VALUES (?, ?)"
            self._state.execute(added, [os.fsencode(fields["file"]), is_whole])
        self._end, self._last_row = self._end + len(row), row


def _is_cut_short(row: bytes) -> bool:
    """By a kill, or by a power cut, which may leave zeros."""
    return not row.endswith(b"\n") and _ROW_START.startswith(row.rstrip(b"\0")[: len(_ROW_START)])


@contextmanager
def results_file(path: Path, options: Mapping[str, Any]) -> Iterator[ResultsFile]:
    state_path = path.with_name(f"{path.name}.state")
    if path.exists() and path.stat().st_size and not state_path.exists():
        raise SetupError(
            f"{path} is not empty, and without {state_path.name} its options are not known; "
            "give --out another name."
        )
    try:
        with path.open("a+b") as rows, closing(sqlite3.connect(state_path, timeout=0)) as state:
            _take(state, state_path)
            _check_options(state, path, {k: v for k, v in options.items() if v is not None})
            (results := ResultsFile(rows, state)).catch_up()
            yield results
            results.save()
    except sqlite3.Error as error:
        if error.sqlite_errorname == "SQLITE_BUSY":
            raise SetupError(f"Another run is writing to {path}.") from None
        raise SetupError(f"Cannot use {state_path}: {error}.") from None


def _take(state: sqlite3.Connection, path: Path) -> None:
    state.execute("PRAGMA cache_size = 32")  # pages; the system's own cache holds the rest
    state.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
    (version,) = state.execute("PRAGMA user_version").fetchone()
    if not (version or state.execute("SELECT 1 FROM sqlite_master").fetchone()):
        state.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
    elif version != _VERSION:
        raise SetupError(f"{path} was written by a later release, or by another program.")


def _check_options(state: sqlite3.Connection, path: Path, options: Mapping[str, Any]) -> None:
    (stored,) = state.execute("SELECT options FROM run").fetchone()
    if path.stat().st_size and (earlier := json.loads(stored or "{}")) != options:
        flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in earlier.items())
        raise SetupError(
            f"{path} was begun with other options ({flags or 'none'}); use those, or give --out "
            "another name."
        )
    state.execute("UPDATE run SET options = ?", [json.dumps(options)])
