import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.backfill.results_file import results_file
from gateway.errors import SetupError


def row(name):
    return json.dumps({"file": name, "result": {"truncated": False}, "error": None})


def complete(path, names):
    with results_file(path, {}) as results:
        for name in names:
            if results.is_whole(name) is None:
                results.add(row(name))


def names_in(path):
    return sorted(
        json.loads(line)["file"] for line in path.read_bytes().splitlines() if line.strip()
    )


@given(st.lists(st.text(min_size=1), min_size=1, max_size=6, unique=True), st.floats(0, 1))
def test_a_file_that_is_cut_anywhere_ends_with_each_row_once(tmp_path_factory, names, share):
    path = tmp_path_factory.mktemp("cut") / "out.jsonl"
    complete(path, names)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    complete(path, names)
    assert names_in(path) == sorted(names)


@pytest.mark.parametrize(
    "edit",
    [
        lambda lines: lines[1:],
        lambda lines: [line.replace(b"\n", b"\r\n") for line in lines],
        lambda lines: [b"\xef\xbb\xbf", *lines, b"\n"],
        lambda lines: [*lines[:-1], lines[-1].strip()],
        lambda lines: lines[::-1],
        lambda lines: [*lines, bytes(100)],
    ],
)
def test_a_file_that_was_edited_is_read_again(tmp_path, edit):
    complete(path := tmp_path / "out.jsonl", "abc")
    path.write_bytes(b"".join(edit(path.read_bytes().splitlines(keepends=True))))
    complete(path, "abcd")
    assert names_in(path) == list("abcd")


def test_an_edit_that_keeps_the_length_or_drops_the_last_line_end_loses_no_row(tmp_path):
    complete(path := tmp_path / "out.jsonl", "ab")
    path.write_text(path.read_text().replace('"a"', '"z"'))
    complete(path, "a")
    path.write_text(path.read_text().strip())
    complete(path, "c")
    assert names_in(path) == list("abcz")


def test_what_is_not_its_own_is_refused_and_left_alone(tmp_path):
    (path := tmp_path / "out.jsonl").write_text("my notes")
    with pytest.raises(SetupError, match="is not empty"):
        complete(path, "a")
    assert path.read_text() == "my notes"

    path.unlink()
    complete(path, "a")
    with results_file(path, {}), pytest.raises(SetupError, match="Another run"):
        complete(path, "b")
    path.write_text("my notes")
    with pytest.raises(SetupError, match="line at byte 0"):
        complete(path, "b")
    assert path.read_text() == "my notes"
    path.write_text(edited := f"my notes\n{row('a')}\n")
    with pytest.raises(SetupError, match="line at byte 0"):
        complete(path, "b")
    with closing(sqlite3.connect(f"{path}.state")) as state:
        state.execute("PRAGMA user_version = 2")
    with pytest.raises(SetupError, match="later release"):
        complete(path, "b")
    assert path.read_text() == edited
