"""Short forms of what `make soak` does to the stack."""

import json
import os
import socket
import subprocess
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from gateway.client import Client
from gateway.embedded.server import Ports, run_server
from tests.support.images import SLOW, boxes, painted, saved
from tests.support.repositories import holding
from tests.support.service import (
    FOR_TRITON,
    Service,
    descendants,
    eventually,
    on,
    program,
    refusal,
    serving,
)
from tests.support.videos import video

pytestmark = pytest.mark.slow

FACE = [[100, 50, 160, 120]]
IMAGE = saved(painted(faces=FACE, bodies=[(300, 50, 400, 300)]))
SLOW_IMAGE = saved(painted(mark=SLOW))


def triton_on(ports):
    (triton,) = descendants(os.getpid(), "bin/tritonserver", f"--http-port={ports.http}")
    return triton


def works(service):
    """Either the right answer, or an honest refusal."""
    response = service.post("/v1/analyze", content=IMAGE)
    if response.is_success:
        assert boxes(response.json()["faces"]).tolist() == FACE
    else:
        assert refusal(response) in ((503, "backend_unavailable"), (504, "backend_timeout"))
        assert "tub" not in response.text
    return response.is_success


@pytest.fixture(scope="module")
def supervised(plain_repository):
    with serving("--model-repository", plain_repository, triton_stall_s=4, deadline_s=8) as service:
        yield service


@pytest.mark.parametrize(
    ("victim", "harm"),
    [("multiemotion_0", "kill"), ("bin/tritonserver", "kill"), ("bin/tritonserver", "suspend")],
)
def test_the_embedded_triton_heals_and_a_stream_keeps_its_track(supervised, victim, harm):
    restarts = supervised.metric("gateway_triton_restarts_total")
    with Client(supervised.url) as client, client.stream() as stream:
        assert stream.analyze(IMAGE, 0).bodies[0].track_id == 1
        (process,) = supervised.descendants(victim)

        getattr(process, harm)()

        eventually(
            lambda: (
                not works(supervised)
                or supervised.metric("gateway_triton_restarts_total") > restarts
            )
        )
        eventually(lambda: works(supervised) and supervised.answers("/readyz"))
        assert stream.analyze(IMAGE, 20).bodies[0].track_id == 1
    assert supervised.metric("gateway_triton_restarts_total") == restarts + 1
    assert supervised.get("/readyz").json()["transport"] == "shm"


def test_a_busy_triton_is_not_restarted(supervised):
    restarts = supervised.metric("gateway_triton_restarts_total")
    with ThreadPoolExecutor(2) as pool:  # two calls for one instance: one is always pending
        assert len(list(pool.map(supervised.analyze, [SLOW_IMAGE] * 6))) == 6
    assert supervised.metric("gateway_triton_restarts_total") == restarts


def test_the_gateway_starts_first_and_sees_through_a_triton_that_says_ready(plain_repository):
    ports = Ports.free()
    with serving(**on(ports), probe_interval_s=1, until="/healthz") as service:
        assert not service.answers("/readyz")
        with run_server(plain_repository, ports):
            eventually(lambda: service.answers("/readyz"))
            assert works(service)
            descendants(triton_on(ports).pid, "multiemotion_0")[0].kill()

            assert not works(service)
            assert httpx.get(f"http://127.0.0.1:{ports.http}/v2/health/ready").is_success
            for _ in range(10):
                assert not service.answers("/readyz")
                time.sleep(0.3)


def test_a_killed_worker_is_replaced(plain_triton):
    with serving("--workers", 2, **on(plain_triton)) as service:
        victim = service.descendants("spawn_main")[0]
        victim.kill()

        eventually(lambda: len({*service.descendants("spawn_main")} - {victim}) == 2)
        with Service(service.process, service.port, "/dev/null") as fresh:
            assert works(fresh)
        status = f"http://127.0.0.1:{plain_triton.http}/v2/systemsharedmemory/status"
        eventually(
            lambda: (
                f"_{victim.pid}_"
                not in httpx.get(status, headers=FOR_TRITON).raise_for_status().text
            )
        )


def test_restarts_and_readiness_are_exported_with_several_workers(plain_repository):
    with serving("--workers", 2, "--model-repository", plain_repository) as service:
        eventually(lambda: service.metric("gateway_ready") == 1)
        service.descendants("multiemotion_0")[0].kill()
        eventually(lambda: service.metric("gateway_triton_restarts_total") == 1)


def test_a_frozen_external_triton_makes_it_unready_until_it_thaws(plain_repository):
    ports = Ports.free()
    with run_server(plain_repository, ports), ExitStack() as stack:
        services = [
            stack.enter_context(serving(**on(ports), transport=transport, deadline_s=3))
            for transport in ("http", "grpc")
        ]
        triton = triton_on(ports)

        triton.suspend()
        for service in services:
            assert not works(service)
            eventually(lambda service=service: not service.answers("/readyz"))
        triton.resume()

        eventually(lambda: all(service.answers("/readyz") for service in services))


def test_a_hung_model_makes_it_unready_though_every_request_gives_up_first(
    plain_triton, plain_repository
):
    with serving(**on(plain_triton), deadline_s=2) as service:
        with holding(plain_repository):
            batch = service.post("/v1/analyze/batch", files=[("images", SLOW_IMAGE)] * 2).json()
            assert [item["error"]["code"] for item in batch["results"]] == ["backend_timeout"] * 2
            eventually(
                lambda: not service.answers("/readyz") and not service.metric("gateway_ready")
            )
        eventually(lambda: service.answers("/readyz"))


def test_a_small_dev_shm_is_left_to_triton(plain_repository):
    script = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"'
    small_shm = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if subprocess.run([*small_shm, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace, for a /dev/shm of its own")
    with serving("--model-repository", plain_repository, under=small_shm) as service:
        batch = service.post("/v1/analyze/batch", files=[("images", IMAGE)] * 32).json()

        assert [boxes(item["result"]["faces"]).tolist() for item in batch["results"]] == [FACE] * 32
        assert service.get("/readyz").json()["transport"] == "grpc"
        assert "--shm-size" in service.log
        assert "Failed to increase" not in service.log


def test_sigterm_during_a_long_batch_gives_what_is_finished(plain_triton):
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor() as pool:
        host = f"127.0.0.1:{silent.getsockname()[1]}"
        patient = {"url_hosts": host, "url_timeout_s": 600, "batch_deadline_s_per_image": 600}
        with serving(**on(plain_triton), **patient, deadline_s=3) as service:
            images = [b64encode(IMAGE).decode(), {"url": f"http://{host}/never.jpg"}]
            answer = pool.submit(service.post, "/v1/analyze/batch", json={"images": images})
            eventually(lambda: service.metric('gateway_stage_seconds_count{stage="infer"}'))
            with socket.create_connection(("127.0.0.1", service.port), 60) as uploading:
                uploading.sendall(b"POST /v1/analyze HTTP/1.1\r\nContent-Length: 99\r\n")
                uploading.sendall(b"Expect: 100-continue\r\n\r\n")
                assert b" 100 " in uploading.recv(100)

                service.process.terminate()

                assert uploading.recv(12) == b"HTTP/1.1 503"
            finished, cut_short = answer.result().json()["results"]
            assert "Traceback" not in service.log
    assert boxes(finished["result"]["faces"]).tolist() == FACE
    assert "stopping" in cut_short["error"]["detail"]


def test_sigterm_finishes_what_is_in_flight(plain_repository):
    with serving("--model-repository", plain_repository) as service, ThreadPoolExecutor() as pool:
        before = service.metric("gateway_batch_size_sum")
        answer = pool.submit(service.analyze, SLOW_IMAGE)
        eventually(lambda: service.metric("gateway_batch_size_sum") > before)
        service.process.terminate()
        assert answer.result()["faces"] == []


def test_a_video_that_outlasts_a_shutdown_ends_with_an_error_line(plain_triton):
    frame = painted((64, 36))
    clip = video([(index / 10, frame) for index in range(10_000)])
    with (
        serving(**on(plain_triton), deadline_s=2) as service,
        service.stream("POST", "/v1/video?fps=10", content=clip) as response,
    ):
        service.process.terminate()
        *_, last = response.iter_lines()
        assert "stopping" in json.loads(last)["error"]["detail"]
        assert "Traceback" not in service.log
