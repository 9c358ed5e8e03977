"""Runs the real command, as a user would."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest
from websockets.sync.client import connect

from gateway.embedded.server import Ports

COMMAND = str(Path(sys.executable).with_name("vision-gateway"))
# The settings that say where weights come from, which every command of a test run shares.
WEIGHTS = ("GATEWAY_CACHE_DIR", "GATEWAY_DOWNLOADS", "GATEWAY_POSE_NET")
SECRET = "the-tests-own-triton-secret"
FOR_TRITON = {"triton-secret": SECRET}


def program(*names):
    """The first of these on PATH. Without one, a skip; in CI, a failure."""
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {names[0]} on PATH")


def free_port():
    return Ports.free().http


def environment(**settings):
    kept = {k: v for k, v in os.environ.items() if not k.startswith("GATEWAY_") or k in WEIGHTS}
    return kept | {
        k if k.isupper() else f"GATEWAY_{k.upper()}": str(v) for k, v in settings.items()
    }


def command(*arguments, timeout=120, **settings):
    return subprocess.run(
        [COMMAND, *map(str, arguments)],
        env=environment(**settings),
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def eventually(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return value


def descendants(pid, *named):
    """Those whose command holds every name. Any process may end while they are read."""
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if all(name in " ".join(child.cmdline()) for name in named):
                found.append(child)
    return found


class Service(httpx.Client):
    def __init__(self, process, port, log):
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=90, trust_env=False)
        self.process, self.port, self._log = process, port, log
        self.url = f"http://127.0.0.1:{port}"

    @property
    def log(self):
        return Path(self._log).read_text()

    def answers(self, path):
        assert self.process.poll() is None, self.log
        try:
            return self.get(path).is_success
        except httpx.TransportError:
            return False

    def analyze(self, image, **options):
        response = self.post("/v1/analyze", content=image, params=options)
        assert response.status_code == 200, response.text
        return response.json()

    def socket(self, path="/v1/stream", **options):
        return connect(f"ws://127.0.0.1:{self.port}{path}", proxy=None, **options)

    def metric(self, name):
        lines = self.get("/metrics").text.splitlines()
        return sum(
            float(line.split()[-1]) for line in lines if line.startswith((f"{name} ", f"{name}{{"))
        )

    def descendants(self, named=""):
        return descendants(self.process.pid, named)


@contextmanager
def serving(*flags, until="/readyz", port=None, under=(), **settings):
    port = port or free_port()
    with tempfile.NamedTemporaryFile() as log:
        arguments = [*under, COMMAND, "serve", "--port", str(port), *map(str, flags)]
        process = subprocess.Popen(arguments, env=environment(**settings), stderr=log)
        try:
            with Service(process, port, log.name) as service:
                eventually(lambda: service.answers(until), timeout=300)
                yield service
        finally:
            process.terminate()
            try:
                process.wait(40)
            finally:
                process.kill()


def on(triton):
    """The settings that point a gateway at a running Triton."""
    return {
        "triton_url": f"http://127.0.0.1:{triton.http}",
        "triton_grpc_url": f"grpc://127.0.0.1:{triton.grpc}",
        "triton_secret": SECRET,
    }


def refusal(response):
    """The status and code of a well-formed problem."""
    assert response.headers["content-type"] == "application/problem+json", response.text
    body = response.json()
    assert body["status"] == response.status_code
    assert body["request_id"] == response.headers["x-request-id"]
    return response.status_code, body["code"]


def exchange(socket, frame, time_s=None):
    if time_s is not None:
        socket.send(json.dumps({"time_s": time_s}))
    socket.send(frame)
    return json.loads(socket.recv(60))


def without_id(analysis):
    return {key: value for key, value in analysis.items() if key != "request_id"}
