"""`stream()` and `video()`. Each test runs on both clients."""

import asyncio
import inspect
import io
import threading
from contextlib import ExitStack, contextmanager

import pytest
from websockets.sync.server import serve

from gateway.client import ApiError, AsyncClient, Client
from gateway.client.streams import VideoLines
from tests.support.images import painted
from tests.support.service import free_port
from tests.support.videos import a_fall, video


class Awaited:
    """An async object, driven as its sync twin is."""

    def __init__(self, runner, target):
        self._runner, self._target = runner, target

    def __getattr__(self, name):
        member = getattr(self._target, name)
        return (lambda *a, **k: self._settle(member(*a, **k))) if callable(member) else member

    def __enter__(self):
        return self.__aenter__()

    def __exit__(self, *error):
        self.__aexit__(*error)

    def __iter__(self):
        while item := self._settle(anext(self._target, None)):
            yield item

    def _settle(self, value):
        if inspect.isawaitable(value):
            value = self._runner.get_loop().run_until_complete(value)
        is_async = hasattr(value, "__aenter__") or inspect.isasyncgen(value)
        return Awaited(self._runner, value) if is_async else value


@pytest.fixture(params=["sync", "async"])
def connect(request):
    with asyncio.Runner() as runner, ExitStack() as stack:
        yield lambda *a, **k: stack.enter_context(
            Client(*a, **k) if request.param == "sync" else Awaited(runner, AsyncClient(*a, **k))
        )


@contextmanager
def failing(code):
    with pytest.raises(ApiError) as caught:
        yield caught
    assert caught.value.code == code


def events(replies):
    return [(e.type, e.track_id, e.time_s) for reply in replies for e in reply.events]


@pytest.mark.parametrize(
    ("zones", "expected"), [([], [("fall", 1, 2.5)]), ([(0, 0, 9, 9), (150, 280, 550, 400)], [])]
)
def test_a_stream_keeps_its_tracks_and_takes_options(live, connect, zones, expected):
    with connect(live.url).stream(features={"bodies"}, rest_zone=zones) as stream:
        replies = [stream.analyze(image, time_s) for time_s, image in a_fall(fps=2)]
    assert events(replies) == expected
    assert [(reply.frame, reply.faces) for reply in replies] == [(n, None) for n in range(6)]
    assert stream.closed


def test_a_bad_frame_leaves_the_stream_open_and_a_bad_option_closes_it(live, connect):
    with connect(live.url).stream() as stream:
        with failing("unsupported_format") as caught:
            stream.analyze(b"%PDF-1.7")
        assert (caught.value.frame, stream.closed) == (0, False)
        stream.keep_open(3)
        assert stream.analyze(painted(), 4).time_s == 4
    with connect(live.url).stream(detail="finest") as stream:
        with failing("invalid_option") as caught:
            stream.analyze(painted())
        assert (caught.value.frame, stream.closed) == (None, True)


def test_a_gateway_that_is_away_or_silent_is_unreachable(connect):
    with failing("unreachable"), connect(f"127.0.0.1:{free_port()}").stream():
        pass
    with serve(list, "127.0.0.1", 0) as silent:
        threading.Thread(target=silent.serve_forever).start()
        with connect(
            f"127.0.0.1:{silent.socket.getsockname()[1]}", timeout_s=0.2
        ).stream() as stream:
            with failing("unreachable"):
                stream.analyze(b"frame")
            assert stream.closed


def test_a_video_is_a_path_bytes_or_a_file(live, connect, tmp_path):
    (path := tmp_path / "a.mp4").write_bytes(clip := video(a_fall(fps=2)))
    for source in (path, clip, io.BytesIO(clip)):
        assert events(connect(live.url).video(source, fps=2)) == [("fall", 1, 2.5)]


def test_a_damaged_video_raises_after_its_good_frames(live, connect):
    client, clip, replies = connect(live.url), video(a_fall(), "matroska"), []
    with failing("corrupt_image"):
        replies.extend(client.video(clip[: len(clip) * 2 // 3], fps=2))
    assert [reply.time_s for reply in replies[:2]] == [0, 0.5]
    with failing("unsupported_format"):
        list(client.video(b"#EXTM3U\n"))


def test_an_answer_that_stops_early_is_not_taken_for_the_whole_video():
    lines = VideoLines()
    assert lines.add(b'{"frame": 0}\n{"fra') + lines.add(b'me": 1}\n{"do') == [
        b'{"frame": 0}',
        b'{"frame": 1}',
    ]
    with failing("unreachable"):
        lines.end()
    assert lines.add(b'ne": true}\n') == []
    lines.end()
