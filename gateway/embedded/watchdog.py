"""Notices when a `tritonserver` has died or hung, which its own health routes do not.

    python -m gateway.embedded.watchdog tritonserver FLAG...

runs one in NVIDIA's image, and exits at a fault so that the container is restarted. That image
has only the packages in `deploy/triton-requirements.txt`.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx
import psutil

STALL_S = 25.0


class Watchdog:
    def __init__(
        self,
        process: "subprocess.Popen[Any]",
        metrics: str,
        http: httpx.Client,
        on_check: Callable[[], None] = lambda: None,
    ) -> None:
        self._process, self._on_check = process, on_check
        self._metrics_url = f"http://{metrics}/metrics"
        self._http = http
        self._exited: set[psutil.Process] = set()

    def wait_for_fault(self, stop: threading.Event, stall_s: float) -> str | None:
        """A busy Triton is not a hung one: any model finishing anything counts as progress."""
        last_finished, last_progress = 0.0, time.monotonic()
        while not stop.wait(0.5):
            self._on_check()
            if dead := self._dead_process():
                return dead
            if work := self.work():
                pending, finished = work
                if not pending or finished != last_finished:
                    last_finished, last_progress = finished, time.monotonic()
            if time.monotonic() - last_progress > stall_s:
                return f"it finished nothing for {stall_s:.0f} s"
        return None

    def work(self) -> tuple[float, float] | None:
        """Requests pending and finished, over all models; `None` when Triton does not answer."""
        try:
            text = self._http.get(self._metrics_url).text
        except httpx.HTTPError:
            return None
        pending, finished = (
            sum(map(float, re.findall(rf"^nv_inference_{name}{{.*}} (\S+)$", text, re.MULTILINE)))
            for name in ("pending_request_count", "request_success")
        )
        return pending, finished

    def _dead_process(self) -> str | None:
        """Which process has exited. Triton itself goes on reporting ready without a model's."""
        if self._process.poll() is not None:
            return "Triton exited"
        exited_before, self._exited = self._exited, set()
        with suppress(psutil.NoSuchProcess):
            stubs = psutil.Process(self._process.pid).children()
            self._exited = {stub for stub in stubs if stub.status() == psutil.STATUS_ZOMBIE}
        # Triton collects a process that it ended itself, as for an old version, at once.
        return "a model's process exited" if self._exited & exited_before else None


def main(command: list[str]) -> None:
    flags = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    flags.add_argument("--metrics-port", default=8002)
    metrics = f"127.0.0.1:{flags.parse_known_args(command)[0].metrics_port}"
    stall_s = float(os.environ.get("GATEWAY_TRITON_STALL_S") or STALL_S)
    stop = threading.Event()
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, lambda *_: stop.set())
    with subprocess.Popen(command) as triton, httpx.Client(timeout=2, trust_env=False) as http:
        watchdog = Watchdog(triton, metrics, http)
        # Triton listens only once its models are loaded, which may take minutes.
        while triton.poll() is None and not watchdog.work() and not stop.wait(0.5):
            pass
        if fault := watchdog.wait_for_fault(stop, stall_s):
            triton.kill()
            sys.exit(f"Ending the container, so that it is restarted: {fault}.")
        triton.terminate()


if __name__ == "__main__":
    main(sys.argv[1:])
