import json
import os
import signal
import subprocess
import zipfile
from contextlib import contextmanager

import pytest

from gateway.backfill import gateways
from gateway.backfill.gateways import Gateways
from gateway.backfill.photos import photos_under, read
from tests.support.service import (
    COMMAND,
    command,
    environment,
    eventually,
    free_port,
    on,
    serving,
)


def faces_by_file(out):
    rows = [json.loads(line) for line in out.read_text().splitlines()]
    assert len({row["file"] for row in rows}) == len(rows)
    return {
        r["file"]: r["error"]["code"] if r["error"] else len(r["result"]["faces"]) for r in rows
    }


def rows_in(out):
    return out.read_bytes().count(b"\n") if out.exists() else 0


@contextmanager
def running(*arguments):
    words = [COMMAND, "analyze", *map(str, arguments)]
    with subprocess.Popen(words, env=environment(), stderr=subprocess.DEVNULL) as run:
        try:
            yield run
        finally:
            run.kill()


def test_each_file_gets_one_row_and_a_second_run_adds_only_what_is_new(plain, photos, tmp_path):
    wanted, folder, out = photos(4), tmp_path / "photos", tmp_path / "out.jsonl"
    (bad := folder / os.fsdecode(b"bad \xff.jpg")).write_text("no photo")
    (unreadable := folder / "for now.png").symlink_to("/proc/self/mem")  # an I/O error
    os.mkfifo(pipe := folder / "pipe.png")
    wanted |= {str(bad): "unsupported_format", str(pipe): "no_file"}
    (tmp_path / "link").symlink_to(folder)
    (folder / "notes.txt").touch()
    flags = ("--url", plain.url, "--out", out)

    assert "typo" in command("analyze", folder, tmp_path / "typo", *flags).stderr
    assert rows_in(out) == 0

    first = command("analyze", folder, folder / "part 0", *flags, "--features", "faces,bodies")
    assert faces_by_file(out) == wanted
    assert first.returncode == 1
    assert "notes.txt: It is passed over" in first.stderr
    assert "files failed for a reason that may pass" in first.stderr

    other = command("analyze", folder, *flags, "--features", "faces")
    assert "other options (--features bodies,faces)" in other.stderr

    unreadable.unlink()
    unreadable.symlink_to(folder / "part 1/1.png")
    before = plain.metric("gateway_images_total")
    again = command(
        "analyze", os.path.relpath(tmp_path / "link"), *flags, "--features", "Bodies, faces"
    )
    assert faces_by_file(out) == wanted | {str(unreadable): 1}
    assert plain.metric("gateway_images_total") - before == 1
    assert "2 of 7 files have an error" in again.stderr


def test_any_fsspec_address_is_listed(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("in/a.JPG", "in/deep/b.png", "in/._a.jpg", "in/c.txt"):
            archive.writestr(name, name)
    passed_over = []
    found = list(photos_under(f"zip://in::file://{tmp_path}/a.zip", passed_over.append))
    assert [read(address) for address in found] == [b"in/a.JPG", b"in/deep/b.png"]
    assert len(passed_over) == 1


def test_a_gateway_that_is_gone_leaves_its_photos_to_the_other(plain, photos, monkeypatch):
    monkeypatch.setattr(gateways, "_BACK_OFF_S", (0.01,))
    gone, wanted = f"http://127.0.0.1:{free_port()}", photos(3)
    with Gateways([gone, plain.url], None, {}) as both, Gateways([gone], None, {}) as alone:
        assert {file: len(both.analyze(file).faces) for file in wanted} == wanted
        assert alone.analyze(next(iter(wanted))).code == "unreachable"


@pytest.mark.slow
def test_a_run_outlasts_three_kills_a_lost_gateway_and_a_rate_limit(plain_triton, photos, tmp_path):
    wanted, out, port = photos(300), tmp_path / "out.jsonl", free_port()
    words = (tmp_path / "photos", "--url", f"127.0.0.1:{port}", "--out", out)
    with serving(port=port, rate_limit="20/second", **on(plain_triton)) as gateway:
        for number in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGKILL):
            enough = rows_in(out) + 20
            with running(*words) as run:
                eventually(lambda enough=enough: rows_in(out) >= enough)
                run.send_signal(number)
                assert run.wait(20) != 0
        enough = rows_in(out) + 10
        with running(*words) as run:
            eventually(lambda: rows_in(out) >= enough)
            gateway.process.kill()
            assert rows_in(out) < len(wanted)
            with serving(port=port, **on(plain_triton)):
                assert run.wait(90) == 0
    assert faces_by_file(out) == wanted


@pytest.mark.slow
def test_a_bucket_is_read_page_by_page(plain, photos, s3, tmp_path):
    (store, variables), out = s3, tmp_path / "out.jsonl"
    wanted = {
        f"s3://bucket/in/{file.removeprefix(f'{tmp_path}/')}": (file, n)
        for file, n in photos(6).items()
    }
    store.pipe({f"bucket/in/a{number}.txt": b"" for number in range(1000)})  # the first page
    store.pipe("bucket/inside.png", b"beside the folder, and not in it")
    for address, (file, _) in wanted.items():
        store.put_file(file, address)
    flags = ("--url", plain.url, "--out", out)

    done = command("analyze", "s3://bucket/in", *flags, **variables)

    assert done.returncode == 0, done.stderr
    assert faces_by_file(out) == {address: faces for address, (_, faces) in wanted.items()}
    assert command("analyze", "s3://bucket/in/", *flags, **variables).returncode == 0
    assert rows_in(out) == 6
    assert "no such file" in command("analyze", "s3://bucket/none/", *flags, **variables).stderr
