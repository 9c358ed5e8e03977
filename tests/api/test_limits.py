"""What happens at each bound. The model is held until the test lets go, so nothing is a race."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import uvicorn
from PIL import Image
from uvicorn.server import ServerState
from websockets.exceptions import ConnectionClosedError

from gateway.api import connections
from tests.support.images import FAIL, SLOW, painted, saved
from tests.support.repositories import holding
from tests.support.service import eventually, exchange, on, refusal, serving
from tests.support.videos import video

IMAGE, SLOW_IMAGE = saved(painted()), saved(painted(mark=SLOW))
MIB = 1 << 20


@pytest.fixture(scope="module")
def small(plain_triton):
    with serving(
        **on(plain_triton),
        max_in_flight=3,
        triton_calls=1,
        max_buffered_bytes=MIB,
        max_frame_bytes=8 * 720 * 405 * 3,  # half is for frames, with more for a newcomer
        max_streams=2,
        max_video_bytes=3 * MIB,
        max_spooled_bytes=2 * MIB,
    ) as service:
        yield service


@pytest.fixture(scope="module")
def impatient(plain_triton):
    with serving(**on(plain_triton), upload_idle_s=2, stream_idle_s=0.2) as service:
        yield service


def request_head(length):
    return b"POST /v1/analyze HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % length


def test_excess_is_refused_at_once_and_the_rest_is_served(small, plain_repository):
    with ThreadPoolExecutor(12) as pool, holding(plain_repository):
        sent = [pool.submit(small.post, "/v1/analyze", content=SLOW_IMAGE) for _ in range(12)]
        eventually(lambda: sum(request.done() for request in sent) == 9)

    refused = [request.result() for request in sent if request.result().is_error]
    assert [(refusal(r), r.headers["retry-after"]) for r in refused] == [
        ((503, "overloaded"), "1")
    ] * 9
    assert refusal(small.post("/v1/analyze", content=IMAGE + bytes(2 * MIB))) == (503, "overloaded")
    assert small.analyze(IMAGE)["faces"] == []


def test_work_for_a_client_that_left_is_dropped(small, plain_repository):
    answered = 'gateway_stage_seconds_count{stage="infer"}'
    before, calls = small.metric(answered), small.metric("gateway_batch_size_sum")
    with ThreadPoolExecutor(1) as pool, holding(plain_repository):
        pool.submit(small.analyze, SLOW_IMAGE)
        eventually(lambda: small.metric("gateway_batch_size_sum") > calls)
        with socket.create_connection(("127.0.0.1", small.port)) as leaving:
            leaving.sendall(request_head(len(IMAGE)) + IMAGE)
            eventually(lambda: small.metric("gateway_queue_depth") == 1)
        eventually(lambda: small.metric('gateway_requests_total{route="/v1/analyze",status="499"}'))
    assert small.metric(answered) == before + 1
    assert small.metric("gateway_batch_size_sum") == calls + 1


def test_an_image_that_the_model_fails_on_never_makes_it_unready(small):
    calls = small.metric("gateway_batch_size_count")
    failed = small.post("/v1/analyze", content=saved(painted(mark=FAIL)))

    assert refusal(failed) == (502, "backend_error")
    assert small.answers("/readyz")
    eventually(lambda: small.metric("gateway_batch_size_count") > calls + 1)  # the test photo
    assert "Not ready" not in small.log


def test_streams_are_capped(small):
    with small.socket() as first, small.socket() as second:
        assert [exchange(stream, IMAGE)["frame"] for stream in (first, second)] == [0, 0]
        assert refusal(small.post("/v1/video", content=b"x")) == (503, "overloaded")
        with small.socket() as third:
            assert json.loads(third.recv(30))["error"]["code"] == "overloaded"
            assert (list_until_closed(third), third.close_code) == ([], 1013)
    eventually(lambda: small.log.count('"route": "/v1/stream"') == 3)
    assert "Traceback" not in small.log


def list_until_closed(stream):
    messages = []
    with pytest.raises(ConnectionClosedError):
        messages.extend(stream)
    return messages


def test_an_idle_stream_is_closed(impatient):
    with impatient.socket() as stream:
        (last,) = list_until_closed(stream)
    assert (json.loads(last)["error"]["code"], stream.close_code) == ("upload_timeout", 1008)


def test_a_video_is_bounded_by_its_own_size_and_by_the_disk_that_all_share(small):
    clip = video([(0, painted((64, 36)))])

    def send(padding):
        free_box = (8 + padding).to_bytes(4) + b"free" + bytes(padding)
        return small.post("/v1/video", content=clip + free_box)

    assert refusal(send(4 * MIB)) == (413, "too_large")
    assert refusal(send(2 * MIB)) == (503, "overloaded")
    for _ in range(2):  # each needs the room that the one before gave back
        eventually(lambda: send(3 * MIB // 2).text.endswith('{"done": true}\n'))


@pytest.mark.slow
def test_stalled_uploads_time_out_and_stop_nobody(impatient):
    with ExitStack() as stack:
        stalled = [
            stack.enter_context(socket.create_connection(("127.0.0.1", impatient.port), 60))
            for _ in range(200)
        ]
        for connection in stalled:
            connection.sendall(request_head(50_000_000) + IMAGE[:500])
        assert impatient.analyze(IMAGE)["faces"] == []
        assert {connection.recv(12) for connection in stalled} == {b"HTTP/1.1 408"}


@pytest.mark.parametrize("sent", [b"", b"POST /v1/analyze HTTP/1.1\r\nHost: localhost\r\n"])
def test_a_connection_that_never_finishes_its_headers_is_closed(monkeypatch, sent):
    monkeypatch.setattr(connections, "_HEADER_TIMEOUT_S", 0.05)
    config = uvicorn.Config(lambda *_: None, log_config=None, timeout_keep_alive=600)

    async def scenario():
        ours, theirs = socket.socketpair()
        theirs.sendall(sent)
        await asyncio.get_running_loop().connect_accepted_socket(
            lambda: connections.Http(config, ServerState(), {}), ours
        )
        reader, writer = await asyncio.open_connection(sock=theirs)
        assert await asyncio.wait_for(reader.read(), 30) == b""
        writer.close()

    asyncio.run(scenario())


def test_images_wait_undecoded_while_the_frames_in_hand_fill_their_bound(small, plain_repository):
    decoded = 'gateway_stage_seconds_count{stage="decode"}'
    before, calls = small.metric(decoded), small.metric("gateway_batch_size_sum")
    with ThreadPoolExecutor(2) as pool, holding(plain_repository):
        pool.submit(small.analyze, SLOW_IMAGE)
        eventually(lambda: small.metric("gateway_batch_size_sum") > calls)
        batch = pool.submit(small.post, "/v1/analyze/batch", files=[("images", IMAGE)] * 20)
        eventually(lambda: small.metric("gateway_queue_depth") == 3)
        assert small.metric(decoded) == before + 4
    assert all(item["result"] for item in batch.result().json()["results"])


def test_a_large_answer_counts_as_buffered(small):
    large = saved(painted((4400, 4400)), "JPEG", quality=1, optimize=True)
    noisy = saved(Image.effect_noise((1400, 1400), 80), "JPEG", quality=15)
    assert len(small.post("/v1/annotate", content=large).raise_for_status().content) > MIB / 4
    as_png = small.post("/v1/annotate", content=noisy, headers={"Accept": "image/png"})
    assert (len(noisy) < MIB, refusal(as_png)) == (True, (503, "overloaded"))
