"""Real Tritons on several loopback addresses. Only DNS is a stand-in: a file of addresses."""

import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import psutil
import pytest

from gateway.embedded.server import Ports, run_server
from gateway.errors import SetupError
from gateway.settings import Settings
from gateway.triton.endpoints import endpoints
from tests.support.images import ROOT, painted, saved
from tests.support.repositories import parameters, write_plain_repository
from tests.support.service import eventually, exchange, serving, without_id

RESOLVER = """
import pathlib, socket
real = socket.getaddrinfo

def getaddrinfo(host, *more, **named):
    hosts = pathlib.Path({file!r}).read_text().split() if host == "triton.test" else [host]
    return [found for one in hosts for found in real(one, *more, **named)]

socket.getaddrinfo = getaddrinfo
"""
PHOTO = saved(painted((720, 405), faces=[(100, 100, 200, 200)]))
A, B, C = "127.0.0.2", "127.0.0.3", "127.0.0.4"


class Cluster:
    def __init__(self, folder, stack):
        self._folder, self._stack, self.ports = folder, stack, Ports.free()
        self._processes = {}
        (folder / "sitecustomize.py").write_text(RESOLVER.format(file=str(folder / "dns")))

    def start(self, host, card=""):
        repository = write_plain_repository(self._folder / host)
        for model in ROOT.glob("model_repository/motion_*"):
            (shutil.copytree(model, repository / model.name) / "1").mkdir(exist_ok=True)
        with (repository / "multiensemble/config.pbtxt").open("a") as config:
            config.write(f"\n{card}")
        server = self._stack.enter_context(run_server(repository, self.ports, host=host))
        server.wait_until_ready(threading.Event())
        self._processes[host] = psutil.Process(server._process.pid)

    def list(self, *hosts):
        (draft := self._folder / "draft").write_text(" ".join(hosts))
        draft.replace(self._folder / "dns")

    def signal(self, host, number):
        self._processes[host].send_signal(number)

    def calls(self, host, model="multiensemble"):
        url = f"http://{host}:{self.ports.http}/v2/models/{model}/stats"
        return httpx.get(url, trust_env=False).json()["model_stats"][0]["inference_count"]

    def gateway(self):
        return serving(triton_url=f"dns://triton.test:{self.ports.grpc}", PYTHONPATH=self._folder)


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        yield Cluster(tmp_path, stack)


@contextmanager
def under_load(gateway):
    """Gives the answers so far. No request is sent twice, and a failed one fails the test."""
    answers, stop = [], threading.Event()

    def call():
        while not stop.wait(0.02):
            answers.append(without_id(gateway.analyze(PHOTO)))

    with ThreadPoolExecutor(3) as pool:
        clients = [pool.submit(call) for _ in range(3)]
        try:
            yield answers
        finally:
            stop.set()
            for client in clients:
                client.result()


@pytest.mark.slow
def test_calls_follow_the_replicas_and_none_is_lost_with_one(cluster):
    for host in (A, B, C):
        cluster.start(host)
    cluster.list(A)
    with cluster.gateway() as gateway, under_load(gateway) as answers:
        eventually(lambda: cluster.calls(A) > 10)
        assert cluster.calls(B) == 0
        cluster.list(A, B, C)
        eventually(lambda: min(cluster.calls(B), cluster.calls(C)) > 10)
        assert f'replica="{B}:{cluster.ports.grpc}"' in gateway.get("/metrics").text

        for host, fault in ((A, signal.SIGKILL), (B, signal.SIGSTOP)):
            cluster.signal(host, fault)
            eventually(lambda host=host: f"{host}:{cluster.ports.grpc} left" in gateway.log)
        so_far = len(answers)
        eventually(lambda: len(answers) > so_far + 10)

    assert len(answers[0]["faces"]) == 1
    assert all(answer == answers[0] for answer in answers)


@pytest.mark.slow
def test_a_replica_with_another_config_gets_no_call_that_was_made_for_the_first(cluster):
    cluster.start(A)
    cluster.start(B, parameters(fallen_column=0))
    cluster.list(A)
    with cluster.gateway() as gateway, under_load(gateway):
        cluster.list(A, B)
        eventually(lambda: f"{B}:{cluster.ports.grpc} joined" in gateway.log)
        so_far = cluster.calls(A)
        eventually(lambda: cluster.calls(A) > so_far + 20)
        assert (cluster.calls(B), gateway.log.count("Sending")) == (0, 1)

        cluster.list(B)
        eventually(lambda: cluster.calls(B) > 10)
        assert gateway.log.count("Sending") == 2  # it has read the new config


@pytest.mark.slow
def test_a_sequence_stays_on_its_replica_and_starts_again_when_that_is_gone(cluster):
    for host in (A, B):
        cluster.start(host)
    cluster.list(A)
    with (
        cluster.gateway() as gateway,
        gateway.socket("/v1/models/motion_ensemble/stream") as socket,
    ):
        replies = [exchange(socket, PHOTO)]
        cluster.list(B)  # as when a pod begins to stop
        eventually(lambda: f"{B}:{cluster.ports.grpc} joined" in gateway.log)
        replies += [exchange(socket, PHOTO) for _ in range(5)]
        assert [cluster.calls(host, "motion_net") for host in (A, B)] == [6, 0]

        cluster.signal(A, signal.SIGKILL)
        replies += [exchange(socket, PHOTO) for _ in range(2)]

    assert [reply["restarted"] for reply in replies] == [False] * 6 + [True, False]


@pytest.mark.parametrize("more", [{"transport": "shm"}, {"triton_grpc_url": "grpc://other:8001"}])
def test_replicas_are_reached_by_grpc_alone(more):
    assert [e.address for e in endpoints(Settings(triton_url="dns://triton"))] == ["triton:8001"]
    with pytest.raises(SetupError, match="dns://"):
        endpoints(Settings(triton_url="dns://triton", **more))
