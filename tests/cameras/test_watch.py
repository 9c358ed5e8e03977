import json
import subprocess
from contextlib import closing
from datetime import datetime

import av
import numpy as np
import pytest
from PIL import Image
from pytest import approx

from gateway.cameras.sources.motion import MotionGate
from gateway.imaging.picture import Picture
from gateway.rendering.recording import Recording
from tests.support.homes import ALARM_EVENTS, of_type, watching
from tests.support.images import SAMPLES, painted
from tests.support.service import COMMAND, command, eventually, free_port
from tests.support.videos import LYING, SIZE, STANDING, a_fall, video

pytestmark = pytest.mark.slow


def test_a_fall_in_a_file_is_printed_posted_and_recorded(live, peer, tmp_path):
    clip = video(a_fall(seconds=4), file=str(tmp_path / "clip.mp4"))
    peer.answer = lambda event: 200 if event in peer.posts else 500

    result = command(
        "watch", clip, "--url", live.url, "--webhook", peer.url, "--save", tmp_path / "out.mp4"
    )

    assert result.returncode == 0, result.stderr
    (fall,) = [e for e in map(json.loads, result.stdout.splitlines()) if e["type"] == "fall"]
    assert peer.posts.count(fall) == 2
    assert fall["camera"] == "camera"
    assert list(fall["box"].values()) == approx(LYING, abs=3)
    with av.open(str(tmp_path / "out.mp4")) as recording:
        *_, last = recording.decode(video=0)
    red, green, _ = last.to_ndarray(format="rgb24")[340, 200].astype(int)
    assert red > green + 30  # the outline of a fallen body


def test_a_recording_plays_before_it_is_closed(tmp_path):
    picture = Picture(np.asarray(painted(SIZE)), *SIZE, "video")
    with closing(Recording(tmp_path / "out.mp4", 5)) as recording:
        for index in range(25):
            recording.add(picture, None, index / 5)
        with av.open(str(tmp_path / "out.mp4")) as unfinished:
            assert len(list(unfinished.decode(video=0))) == 20


def test_a_cut_off_file_is_reported_and_fails_the_run(live, tmp_path):
    clip = video(a_fall(seconds=2), "matroska")
    (tmp_path / "clip.mkv").write_bytes(clip[: len(clip) * 2 // 3])
    result = command("watch", tmp_path / "clip.mkv", "--url", live.url)

    assert result.returncode == 1
    assert "cut off" in json.loads(result.stdout.splitlines()[-1])["detail"]


def test_a_source_that_is_lost_or_frozen_is_reported_and_picked_up_again(live, peer):
    with watching(peer.url, "--url", live.url, "--frozen-after", 1, "--heartbeat", 1) as events:

        def source_events():
            return [(e["type"], e.get("detail")) for e in events if e["type"].startswith("source")]

        eventually(lambda: any(event.get("watching") for event in events))
        for count, state in enumerate(["off", "on", "frozen", "on"], 1):
            peer.camera = state
            eventually(lambda count=count: len(source_events()) == count)

    assert [kind for kind, _ in source_events()] == ["source_lost", "source_restored"] * 2
    assert source_events()[2][1] == "the picture is frozen"


def test_a_missing_gateway_is_reported_and_fails_the_run(tmp_path):
    clip = video(a_fall(seconds=1), file=str(tmp_path / "clip.mp4"))
    result = command("watch", clip, "--url", f"http://127.0.0.1:{free_port()}")

    assert result.returncode == 1
    assert json.loads(result.stdout.splitlines()[0])["type"] == "analysis_unavailable"


def test_a_key_that_no_header_can_carry_is_refused_without_showing_it(peer):
    result = command("watch", peer.url, "--url", peer.url, "--api-key", "secret\ré")

    assert (result.returncode, result.stdout) == (1, "")
    assert "API key has a character" in result.stderr
    assert "secret" not in result.stderr


def test_a_rate_too_low_to_see_falls_draws_a_warning(live, peer):
    with watching(peer.url, "--url", live.url, "--fps", 1.5) as events:
        assert eventually(lambda: [e for e in events if e["type"] == "low_frame_rate"])


def test_a_still_picture_spares_the_nets():
    gate, rng = MotionGate(), np.random.default_rng(0)
    room = np.tile(np.linspace(40, 200, 384), (216, 1))

    def admitted(scene, start, end):
        noisy = (
            (time_s, (scene + rng.normal(0, 4, scene.shape)).astype(np.uint8))
            for time_s in np.arange(start, end, 0.25)
        )
        return [time_s for time_s, grey in noisy if gate.admits(grey, time_s)]

    admitted(room, 0, 3)
    assert admitted(room, 3, 20) == [7.75, 12.75, 17.75]
    room[100:130, 100:115] = 0
    assert admitted(room, 20, 21) == [20, 20.25, 20.5, 20.75]


def printed(result):
    assert "Traceback" not in result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def scenes(*steps, size=SIZE):
    """From pairs of seconds and a body's box."""
    boxes = [box for seconds, box in steps for _ in range(round(seconds * 10))]
    return [(n / 10, painted(SIZE, bodies=[box]).resize(size)) for n, box in enumerate(boxes)]


def test_a_home_is_watched_from_one_file_whatever_fails_in_it(live, peer, tmp_path):
    beside_the_bed = (560, 60, 640, 360)
    for name, frames in {
        "fall": scenes((1, STANDING), (2.5, LYING), (2, STANDING)),
        "squeezed": scenes((1, STANDING), (3, LYING), size=(180, 404)),
        "bed": scenes((2.6, LYING), (0.4, (420, 100, 540, 380)), (2, beside_the_bed)),
    }.items():
        video(frames, file=str(tmp_path / f"{name}.mp4"))
    (tmp_path / "snapshots").mkdir()
    (tmp_path / "snapshots/den").write_text("a file, where a folder should be")
    bed = (
        '[{name = "bed", kind = "rest", corners = [[0.2, 0.6], [0.72, 0.6], [0.72, 1], [0.2, 1]]}]'
    )
    now = datetime.now()
    (tmp_path / "home.toml").write_text(f"""
        webhook.url = "{peer.url}"
        cameras.hall = {{source = "fall.mp4", snapshots = true}}
        cameras.den = {{source = "squeezed.mp4", aspect_ratio = "720:404", snapshots = true}}
        cameras.night = {{source = "bed.mp4", zones = {bed}, bed_exit = "00:00-24:00"}}
        [cameras.day]
        source = "bed.mp4"
        zones = {bed}
        bed_exit = "{(now.hour + 2) % 24}:00-{(now.hour + 4) % 24}:00"
    """)

    result = command("watch", "--config", tmp_path / "home.toml", "--url", live.url)

    events = printed(result)
    assert result.returncode == 0, result.stderr
    fall, recovered = of_type(events, *ALARM_EVENTS, camera="hall")
    assert (fall["type"], recovered["type"]) == ("fall", "recovered")
    assert fall["alarm_id"] == recovered["alarm_id"]
    red, green, _ = Image.open(fall["snapshot"]).getpixel((201, 340))
    assert red > green + 30  # the outline of a fallen body
    (squeezed,) = of_type(events, "fall", camera="den")
    assert list(squeezed["box"].values()) == approx(LYING, abs=6)
    assert squeezed["alarm_id"] in of_type(events, "snapshot_failed", camera="den")[0]["detail"]
    (left,) = of_type(events, "bed_exit")
    assert (left["camera"], left["zone"]) == ("night", "bed")
    assert {event["camera"] for event in of_type(events, *ALARM_EVENTS)} == {"hall", "den"}
    assert all(event in peer.taken for event in events if event["type"] != "heartbeat")


def test_a_lost_camera_stops_no_other_and_no_password_is_shown(live, peer, tmp_path):
    (tmp_path / "home.toml").write_text(f"""
        webhook.url = "http://user:hunter2@127.0.0.1:{free_port()}/"
        mqtt.url = "mqtt://user:hunter2@127.0.0.1:{free_port()}"
        cameras.lost.source = "rtsp://user:${{PASSWORD}}@127.0.0.1:{free_port()}/stream"
        cameras.hall.source = "{peer.url}"
    """)
    flags = "--config", tmp_path / "home.toml", "--url", live.url, "--heartbeat", 1
    with watching(*flags, stderr=subprocess.PIPE, PASSWORD="hunter2#/") as events:
        eventually(lambda: of_type(events, "heartbeat", camera="hall", watching=True))
        eventually(lambda: of_type(events, "heartbeat", camera="lost", undelivered=1))
        events.process.terminate()
        log = events.process.stderr.read().decode()

    assert of_type(events, "source_lost", camera="lost")[0]["detail"] == "Connection refused"
    assert "1 event(s) not delivered; they wait for the next start" in log
    assert "hunter2" not in log + json.dumps(events)


def test_emotions_are_printed_when_asked_for(api, tmp_path):
    crew = Image.open(SAMPLES / "apollo11_crew.jpg").resize((600, 470))
    clip = video([(0, crew), (0.1, crew)], file=str(tmp_path / "crew.mp4"))

    events = printed(command("watch", clip, "--url", api.url, "--features", "emotions"))

    emotions = of_type(events, "emotion")
    assert len({event["track_id"] for event in emotions}) == 3
    assert "happiness" in {event["emotion"]["label"] for event in emotions}


def test_a_model_that_gives_no_events_ends_the_command(plain, peer):
    result = command("watch", peer.url, "--url", plain.url)

    assert result.returncode == 1
    assert "No events" in result.stderr


def test_zones_are_drawn_with_no_gateway(tmp_path):
    video(a_fall()[:2], file=str(tmp_path / "clip.mp4"))
    (tmp_path / "home.toml").write_text("""
        [cameras.hall]
        source = "clip.mp4"
        zones = [{name = "tv", kind = "ignore", corners = [[0.6, 0.1], [0.9, 0.1], [0.9, 0.9]]}]
    """)

    result = command("watch", "--config", tmp_path / "home.toml", "--draw-zones", tmp_path)

    picture = Image.open(result.stdout.strip())
    inside, outside, line = (picture.getpixel(at) for at in [(620, 60), (460, 340), (72, 60)])
    assert inside[0] > inside[1] + 20
    assert outside == approx((40, 40, 40), abs=4)
    assert min(line) > 150


def test_no_recording_replaces_another(tmp_path):
    picture = Picture(np.asarray(painted(SIZE)), *SIZE, "video")
    (tmp_path / "out.mp4").write_bytes(b"the fall")
    recordings = [Recording(tmp_path / "out.mp4", 5) for _ in range(3)]
    for recording in recordings[:2]:
        recording.add(picture, None, 0)
    for recording in recordings:
        recording.close()

    assert sorted(path.name for path in tmp_path.iterdir()) == ["out-2.mp4", "out-3.mp4", "out.mp4"]
    assert (tmp_path / "out.mp4").read_bytes() == b"the fall"


def test_a_recording_that_cannot_be_written_stops_no_watching(live, tmp_path):
    clip = video(a_fall(seconds=4), file=str(tmp_path / "clip.mp4"))
    run = ["prlimit", "--fsize=2000", COMMAND, "watch", clip, "--save", tmp_path / "out.mp4"]

    events = printed(subprocess.run([*run, "--url", live.url], capture_output=True, text=True))

    assert "too large" in of_type(events, "recording_failed")[0]["detail"]
    assert of_type(events, "fall")


def test_one_camera_keeps_its_undelivered_alarm_with_no_option_set(live, peer):
    peer.answer = lambda event: 503
    peer.body = STANDING
    with watching(peer.url, "--url", live.url, "--webhook", peer.url, "--heartbeat", 1) as events:
        eventually(lambda: any(event.get("analyzed", 0) > 5 for event in events))
        peer.body = LYING
        (fall,) = eventually(lambda: of_type(events, "fall"))
        events.process.kill()

    peer.answer = lambda event: 200
    with watching(peer.url, "--url", live.url, "--webhook", f"{peer.url}mended") as events:
        eventually(lambda: fall in peer.taken)
        assert eventually(lambda: of_type(events, "tracks_reset"))[0]["alarm_ids"] == [
            fall["alarm_id"]
        ]


def test_a_zones_picture_replaces_only_its_like(tmp_path):
    clip = video(a_fall()[:2], file=str(tmp_path / "clip.mp4"))
    (tmp_path / "camera.png").write_bytes(b"mine")

    names = {command("watch", clip, "--draw-zones", tmp_path).stdout for _ in range(2)}

    assert names == {f"{tmp_path}/camera-2.png\n"}
    assert (tmp_path / "camera.png").read_bytes() == b"mine"


def test_one_camera_is_watched_even_with_no_home_to_write_to(live, peer):
    flags = peer.url, "--url", live.url, "--heartbeat", 1
    with watching(*flags, stderr=subprocess.PIPE, XDG_STATE_HOME="/dev/null/state") as events:
        eventually(lambda: of_type(events, "heartbeat", watching=True))
        assert b"give --state" in events.process.stderr.readline()


def test_a_command_closes_the_alarms_of_the_running_watch(live, peer, tmp_path):
    source = peer.url, "--state", tmp_path / "state", "--url", live.url
    assert "No watch is running" in command("watch", *source, "--close-alarms").stderr
    peer.body = STANDING
    with watching(*source, "--frozen-after", 999) as events:
        eventually(lambda: of_type(events, "heartbeat"))
        peer.body = LYING
        (fall,) = eventually(lambda: of_type(events, "fall"))
        assert command("watch", *source, "--close-alarms").returncode == 0
        (closed,) = eventually(lambda: of_type(events, "alarm_closed"))
    assert (closed["alarm_id"], closed["reason"]) == (fall["alarm_id"], "closed_by_hand")
    assert fall["started_s"] < fall["time_s"]
