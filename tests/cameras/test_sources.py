import errno
import itertools
import socket
import threading
from contextlib import closing, contextmanager, suppress
from types import SimpleNamespace

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from benchmarks.rooms.camera import Camera, h264, packets_of
from benchmarks.rooms.servers import mediamtx
from gateway.cameras.config import Config
from gateway.cameras.sources.live import Timeline, packets
from gateway.cameras.sources.reader import FrameReader
from gateway.imaging.video_frame import as_shown
from tests.support.homes import mediamtx_program
from tests.support.images import ROOT, painted
from tests.support.service import eventually, free_port
from tests.support.videos import video

WALK = [painted((160, 120), bodies=[(n, 20, n + 20, 100)]) for n in range(80)]


@contextmanager
def reading(address, fps=5):
    config = Config.of({"cameras": {"hall": {"source": address}}}, ROOT, str)
    with closing(FrameReader(config.cameras["hall"].source, fps)) as source:
        source.start()
        yield source


@contextmanager
def sent_at_once(data):
    def serve():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"tcp://127.0.0.1:{listener.getsockname()[1]}"


def shots(source, count):
    return [eventually(lambda: source.take(1), timeout=30) for _ in range(count)]


def left_edge(shot):
    return int(np.argmax(as_shown(shot.frame).pixels[60, :, 1] > 150))


def test_a_burst_is_watched_at_the_pace_it_was_filmed():
    clip = video([(n / 10, image) for n, image in enumerate(WALK)], "mpegts")
    with sent_at_once(clip) as address, reading(address) as source:
        taken = shots(source, 30)

    times, edges = np.array([(shot.time_s, left_edge(shot)) for shot in taken]).T
    assert times - times[0] == approx((edges - edges[0]) / 10, abs=0.01)  # 10 pixels a second
    assert times[-1] - times[0] > 5


def test_the_last_seconds_of_a_long_wait_are_still_seen_at_two_frames_a_second(tmp_path):
    clip = tmp_path / "clip.mp4"
    clip.write_bytes(video([(n / 10, image) for n, image in enumerate(WALK[:41])]))
    with reading(str(clip)) as source:
        eventually(lambda: source.ended)
        taken = list(iter(lambda: source.take(0), None))

    assert [shot.time_s for shot in taken] == approx([1.3, 1.8, 2.3, 2.8, 3.3, 3.8, 4])
    assert [left_edge(shot) for shot in taken] == approx([13, 18, 23, 28, 33, 38, 40], abs=1)


def test_h264_joined_between_key_frames_starts_at_the_next():
    late = b"".join(packets_of(h264(WALK, 10, g="60", sc_threshold="0"))[3:])
    with sent_at_once(late) as address, reading(address) as source:
        assert left_edge(*shots(source, 1)) >= 60


def test_a_streams_stated_pixel_shape_is_applied():
    clip = h264(WALK, 10, **{"x264-params": "sar=2/1"})
    with sent_at_once(clip) as address, reading(address) as source:
        assert as_shown(shots(source, 1)[0].frame).width == 320


def test_opening_a_source_again_is_not_taken_for_its_fault(peer):
    with reading(peer.url) as source:
        shots(source, 1)
        source.reopen()
        faults = set()
        eventually(lambda: faults.add(source.fault) or peer.opened == 2)
    assert faults == {None}


def test_a_camera_that_answers_try_again_is_asked_again():
    script = iter(["first", None, None, "second"])

    def demux(_stream):
        for packet in script:
            if packet is None:
                raise av.error.BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")
            yield packet

    assert list(packets(SimpleNamespace(demux=demux), None, 30)) == ["first", "second"]


def times_of(arrivals, stamps):
    timeline = Timeline(iter(arrivals).__next__)
    return [timeline.time_of(stamp) for stamp in stamps]


@pytest.mark.parametrize(
    ("arrivals", "stamps", "times"),
    [
        ([1, 9, 9, 9], [50, 52, 54, 56], [1, 3, 5, 7]),  # a burst after a stall
        ([1, 2, 3, 4], [50, 51, 0, 1], [1, 2, 3, 4]),  # the camera's clock starts again
        ([1, 2, 3, 4], [50, 51, 9000, 9001], [1, 2, 3, 4]),
        ([1, 2, 9], [None] * 3, [1, 2, 9]),
        ([0, 100, 200], [0, 1, 2], [0, 70, 170]),  # stamps that run slow
    ],
)
def test_frames_are_timed_by_their_stamps_while_those_make_sense(arrivals, stamps, times):
    assert times_of(arrivals, stamps) == times


def test_a_clock_that_runs_ten_times_too_fast_gives_way_to_ours():
    arrivals = np.arange(0, 30, 0.05)
    ahead = times_of(arrivals, arrivals * 10) - arrivals
    assert (ahead.max() < 9, ahead[arrivals > 20].max()) == (True, 0)


def test_the_address_of_a_still_picture_is_polled_and_is_no_fault(peer):
    peer.camera = "still"
    with reading(peer.url) as source:
        faults = {source.fault for _ in range(8) if shots(source, 1)}
    assert (faults, peer.opened >= 8) == ({None}, True)


@given(st.lists(st.tuples(st.floats(0, 99), st.none() | st.floats(-1e6, 1e6))))
def test_time_never_goes_back(frames):
    times = times_of(itertools.accumulate(gap for gap, _ in frames), [at for _, at in frames])
    assert times == sorted(times)


@pytest.mark.slow
def test_rtsp_over_udp_alone_with_a_hash_in_its_password():
    port, rtp_port = free_port(), free_port() & ~1
    settings = {
        "rtspTransports": ["udp"],
        "rtpAddress": f"127.0.0.1:{rtp_port}",
        "rtcpAddress": f"127.0.0.1:{rtp_port + 1}",
        "authInternalUsers": [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": "me", "pass": "12#4@5", "permissions": [{"action": "read"}]},
        ],
    }
    clips = {"walk": h264(WALK, 10)}
    with (
        mediamtx(mediamtx_program(), port, **settings),
        closing(Camera(f"rtsp://127.0.0.1:{port}/hall", clips, 10, "udp")) as camera,
    ):
        eventually(camera.sending.is_set)
        with reading(f"rtsp://me:12#4@5@127.0.0.1:{port}/hall") as source:
            assert len(set(map(left_edge, shots(source, 3)))) == 3


@pytest.mark.slow
def test_hls_is_watched_at_the_pace_it_was_filmed():
    port, hls_port = free_port(), free_port()
    hls = {"hls": True, "hlsAddress": f"127.0.0.1:{hls_port}", "hlsVariant": "mpegts"}
    with (
        mediamtx(mediamtx_program(), port, **hls, hlsAlwaysRemux=True),
        closing(Camera(f"rtsp://127.0.0.1:{port}/hall", {"walk": h264(WALK, 10)}, 10)),
        reading(f"http://127.0.0.1:{hls_port}/hall/index.m3u8") as source,
    ):
        taken = shots(source, 15)

    times, edges = np.array([(shot.time_s, left_edge(shot)) for shot in taken]).T
    assert np.diff(times) == approx(np.diff(edges) % len(WALK) / 10, abs=0.01)
