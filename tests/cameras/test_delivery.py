import base64
import hmac
import io
import sqlite3
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gateway.cameras.config import Config
from gateway.cameras.delivery import mqtt, outbox
from gateway.cameras.delivery.reports import Reports
from gateway.cameras.events import Event
from gateway.cameras.state_file import StateFile
from gateway.errors import SetupError
from tests.support.homes import of_type
from tests.support.images import saved
from tests.support.service import eventually, free_port

KEY = b"twenty-four bytes or more"


@pytest.fixture
def start(peer, tmp_path):
    def start(**webhook):
        keys = {"state": "state", "webhook": {"url": peer.url, **webhook}}
        config = Config.of(keys | {"cameras": {"hall": {"source": 0}}}, tmp_path, str)
        return closing(Reports(config, close_alarms=None))

    return start


def report(reports, *kinds, **fields):
    reports.report("hall", "{}", [Event.now(kind, "hall", 0, **fields) for kind in kinds])


def kinds(events):
    return [event["type"] for event in events]


def test_events_outlast_an_outage_and_a_restart_but_heartbeats_do_not(start, peer):
    peer.answer = lambda event: 503
    with start() as reports:
        report(reports, "fall", "on_floor", "recovered", alarm_id="a")
        reports.beat(Event.now("heartbeat", "hall", 0))
        eventually(lambda: len(peer.posts) >= 2)
        assert reports.outbox.undelivered() == 3

    peer.answer = lambda event: 200
    with start() as reports:
        reports.flush(30)
    with start() as reports:
        assert reports.outbox.undelivered() == 0

    taken = of_type(peer.taken, "fall", "on_floor", "recovered", "heartbeat")
    assert kinds(taken) == ["fall", "on_floor", "recovered"]
    assert taken[0] == of_type(peer.posts, "fall")[0]


def test_an_alarm_does_not_wait_behind_a_status(start, peer):
    released = threading.Event()
    peer.answer = lambda event: 200 if event["type"] == "fall" or released.wait(30) else 500
    with start() as reports:
        report(reports, "source_lost", "source_restored", "fall")
        assert kinds(eventually(lambda: peer.taken)) == ["fall"]
        released.set()
        reports.flush(30)


def test_an_event_that_is_refused_holds_up_only_its_own_alarm(start, peer):
    peer.answer = lambda event: 422 if event["type"] == "on_floor" else 200
    with start() as reports:
        report(reports, "on_floor", "recovered", alarm_id="a")
        report(reports, "fall", alarm_id="b")
        assert kinds(eventually(lambda: peer.taken)) == ["fall"]
        peer.answer = lambda event: 200
        reports.flush(30)
    assert kinds(peer.taken) == ["fall", "on_floor", "recovered"]


def test_an_event_that_crashes_a_working_receiver_holds_up_no_other_alarm(start, peer):
    peer.answer = lambda event: 500 if event["type"] == "bed_exit" else 200
    with start() as reports:
        report(reports, "bed_exit")
        report(reports, "fall", alarm_id="a")
        eventually(lambda: len(peer.posts) >= 2)
        assert peer.taken == []  # so far it may be away, and the order is kept

        def has_fall():
            reports.beat(Event.now("heartbeat", "hall", 0))
            return of_type(peer.taken, "fall")

        eventually(has_fall)
        eventually(lambda: reports.outbox.undelivered() == 1)


def test_a_fall_goes_before_the_retries_of_refused_events(start, peer):
    def answer(event):
        if event["type"] == "bed_exit" and len(peer.posts) == 205:  # in the midst of the retries
            report(reports, "fall", alarm_id="a")
        return 200 if event["type"] == "fall" else 422

    peer.answer = answer
    with start() as reports:
        report(reports, *["bed_exit"] * 200)
        eventually(lambda: peer.taken)
    assert kinds(peer.posts).index("fall") == 206


def test_retry_after_is_heeded(start, peer):
    peer.answer = lambda event: 429
    with start() as reports:
        report(reports, "fall", alarm_id="a")
        eventually(lambda: peer.posts)
        reports.flush(1.2)  # two more tries would have been due
    assert len(peer.posts) == 1


def test_a_snapshot_for_the_broker_is_small():
    noise = np.random.default_rng(0).integers(256, size=(2160, 3840, 3), dtype=np.uint8)
    jpeg = mqtt._shrunk(saved(Image.fromarray(noise), "JPEG"))
    assert len(jpeg) < 128 << 10
    assert Image.open(io.BytesIO(jpeg)).width > 500


def test_a_post_is_signed_as_the_standard_says(start, peer):
    with start(secret="whsec_" + base64.b64encode(KEY).decode()) as reports:
        report(reports, "fall")
        reports.flush(30)

    ((headers, body),) = peer.signed
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    signature = base64.b64encode(hmac.digest(KEY, signed, "sha256")).decode()
    assert headers["webhook-signature"] == f"v1,{signature}"
    assert headers["webhook-id"] == peer.taken[0]["id"]
    assert abs(int(headers["webhook-timestamp"]) - time.time()) < 300


@pytest.mark.parametrize("variable", ["ALL_PROXY", "http_proxy"])
def test_a_webhook_on_loopback_goes_past_any_proxy(start, peer, monkeypatch, variable):
    monkeypatch.setenv(variable, f"socks5://127.0.0.1:{free_port()}")
    with start() as reports:
        report(reports, "fall")
        assert eventually(lambda: peer.taken)


def test_a_webhook_elsewhere_uses_the_proxy_and_its_failure_names_it(
    start, peer, monkeypatch, caplog
):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", f"http://me:hunter2@127.0.0.1:{(port := free_port())}")
    with start(url="http://home.test/hook") as reports:
        report(reports, "fall")
        eventually(lambda: f"through the proxy at 127.0.0.1:{port}" in caplog.text)
    monkeypatch.setenv("http_proxy", peer.url)
    with start(url="http://home.test/hook"):
        eventually(lambda: peer.taken)
    assert peer.signed[0][0]["host"] == "home.test"
    assert "hunter2" not in caplog.text


def test_the_bound_drops_the_oldest_events_but_never_an_alarm(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_WAITING", 3)
    with closing(outbox.Outbox(StateFile(tmp_path / "state"), ["webhook"])) as box:
        for n in range(10):
            others = [Event.now(kind, "hall", n) for kind in ("bed_exit", "source_lost")]
            box.add("hall", "{}", [Event.now("fall", "hall", n, alarm_id=f"{n}"), *others])
        assert box.dropped == 14

    with closing(outbox.Outbox(StateFile(tmp_path / "state"), ["webhook"])) as box:
        people, others = (box.waiting("webhook", n).values() for n in ("people", "others"))
    assert [event.kind for event in people] == ["fall"] * 7 + ["fall", "bed_exit"] * 3
    assert [event.text.split('"time_s": ')[1][0] for event in others] == ["7", "8", "9"]


def test_a_full_disk_loses_nothing_once_there_is_room_again(tmp_path):
    file = StateFile(tmp_path / "state")
    with closing(outbox.Outbox(file, ["webhook"])) as box:
        file._db.execute("PRAGMA max_page_count = 1")  # as many as it has now
        box.add(
            "hall",
            '{"faults": ["rate"]}',
            [Event.now("fall", "hall", n, alarm_id="a") for n in range(100)],
        )
        assert "full" in box.fault
        box.taken("webhook", "people", min(box.waiting("webhook", "people")))
        file._db.execute("PRAGMA max_page_count = 1000")
        box.save()
        assert box.fault is None

    with closing(outbox.Outbox(StateFile(tmp_path / "state"), ["webhook"])) as box:
        assert (box.undelivered(), box.records_at_start["hall"].faults) == (99, ["rate"])


@pytest.mark.parametrize(
    ("change", "message"),
    [("user_version = 2", "needs a newer"), ("application_id = 7", "another program's")],
)
def test_a_file_of_another_format_is_refused_untouched(tmp_path, change, message):
    StateFile(path := tmp_path / "state").close()
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA {change}")
    before = path.read_bytes()

    with pytest.raises(SetupError, match=message):
        StateFile(path)
    assert path.read_bytes() == before


def stored(path, events=3):
    with closing(outbox.Outbox(StateFile(path), ["webhook"])) as box:
        box.add("hall", "{}", [Event.now("fall", "hall", 0) for _ in range(events)])
    return path


def waiting_in(path):
    with closing(outbox.Outbox(StateFile(path), ["webhook"])) as box:
        return box.undelivered()


def test_the_state_file_is_its_owners_alone(tmp_path):
    path = stored(tmp_path / "state")
    assert path.stat().st_mode & 0o077 == 0
    path.chmod(0o644)
    assert (waiting_in(path), path.stat().st_mode & 0o077) == (3, 0)


def test_events_wait_for_a_receiver_that_is_taken_out_and_put_back(tmp_path):
    with closing(outbox.Outbox(StateFile(stored(tmp_path / "state")), ["MQTT"])) as box:
        box.add("hall", "{}", [Event.now("fall", "hall", 0)])
    assert waiting_in(tmp_path / "state") == 3


@pytest.mark.parametrize(
    ("damage", "left"),
    [
        ("UPDATE events SET event = '{' WHERE number = 2", 2),
        ("UPDATE events SET event = '[]' WHERE number = 2", 2),
        ("UPDATE cameras SET record = x'ff00'", 3),
        ("DROP TABLE cameras", 3),
    ],
)
def test_a_damaged_state_file_is_set_aside_and_the_rest_of_it_kept(tmp_path, damage, left):
    with closing(sqlite3.connect(path := stored(tmp_path / "state"))) as db, db:
        db.execute(damage)
    before = path.read_bytes()

    with closing(StateFile(path)) as file:
        assert "state.damaged" in file.damage

    assert (waiting_in(path), (tmp_path / "state.damaged").read_bytes()) == (left, before)


@given(st.integers(0, 20_000), st.binary(min_size=1, max_size=300), st.booleans())
def test_no_damage_is_a_crash(at, noise, cut_off):
    with tempfile.TemporaryDirectory() as folder:
        data = (path := stored(Path(folder, "state"), 30)).read_bytes()
        path.write_bytes(data[:at] + noise + (b"" if cut_off else data[at + len(noise) :]))
        try:
            assert waiting_in(path) <= 30
        except SetupError:
            assert at < 100  # in the header, by which it is known to be ours


@pytest.mark.parametrize("left", [bytes(512), b"SQLite format 3\0\x10"], ids=["zeros", "cut off"])
def test_what_a_power_cut_leaves_is_set_aside_but_not_a_file_named_by_mistake(tmp_path, left):
    (path := tmp_path / "state").write_bytes(left)
    assert waiting_in(path) == 0

    path.write_text("[cameras.hall]" * 20)
    with pytest.raises(SetupError, match="move it"):
        StateFile(path)
