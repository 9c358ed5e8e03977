"""Starts the servers that benchmarks load, always on loopback."""

import io
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
from PIL import Image

from gateway.embedded.server import Ports

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "tests" / "samples"
COMMAND = str(Path(sys.executable).with_name("vision-gateway"))


def command_in(checkout: Path) -> str:
    if not (command := checkout.absolute() / ".venv/bin/vision-gateway").exists():
        raise SystemExit(f"There is no {command}; run `make run` there once.")
    return str(command)


@dataclass(frozen=True)
class Server:
    port: int
    process: psutil.Process

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def family(self, named: str = "") -> list[psutil.Process]:
        found = []
        for process in (self.process, *self.process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                if named in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def cpu_ms(self) -> Counter[str]:
        """So far, for each model, for Triton itself and for the gateway."""
        spent = Counter[str]()
        for process in self.family():
            spent[_job(process)] += round(sum(process.cpu_times()[:2]) * 1000)
        return spent

    def shared_out_mib(self) -> float:
        """Proportional set size: a page that several processes share counts once."""
        return float(sum(process.memory_full_info().pss for process in self.family()) / 2**20)

    def memory_mib(self) -> float:
        """Resident memory of every process, so shared libraries count many times over."""
        return float(sum(process.memory_info().rss for process in self.family()) / 2**20)


def _job(process: psutil.Process) -> str:
    program, *arguments = process.cmdline()
    if "backend_stub" in program:
        return Path(arguments[0]).parents[1].name  # of MODEL/VERSION/FILE
    return "tritonserver" if "tritonserver" in program else "gateway"


@contextmanager
def _running(
    command: Callable[[int], list[str]], env: dict[str, str], ready: str, folder: Path = ROOT
) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            command(port), env=os.environ | env, cwd=folder, stdout=log, stderr=log
        )
        server = Server(port, psutil.Process(process.pid))
        try:
            deadline = time.monotonic() + 600
            while not _answers(server.url + ready):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise SystemExit(f"{command(port)} did not start:\n{log.read()}")
                time.sleep(0.1)
            yield server
        finally:
            family = server.family() if process.poll() is None else []
            process.terminate()
            for straggler in psutil.wait_procs(family, timeout=8)[1]:
                straggler.kill()


def _answers(url: str) -> bool:
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


@contextmanager
def gateway(
    triton: Ports | None = None, command: str = COMMAND, **settings: object
) -> Iterator[Server]:
    if triton:
        settings["triton_url"] = f"http://127.0.0.1:{triton.http}"
        settings["triton_grpc_url"] = f"grpc://127.0.0.1:{triton.grpc}"
        settings["weights"] = ""
    env = {f"GATEWAY_{name.upper()}": str(value) for name, value in settings.items()}
    env["ORT_DISABLE_TELEMETRY"] = "1"  # an earlier release does not set it
    folder = ROOT if command == COMMAND else Path(command).parent  # or it may import our code
    with _running(
        lambda port: [command, "serve", "--port", str(port)], env, "/readyz", folder
    ) as server:
        yield server


@contextmanager
def peer(name: str, triton: Ports | None = None, ready: str = "/docs") -> Iterator[Server]:
    python = str(ROOT / ".venv-peers/bin/python")
    env = {"TRITON_ADDRESS": f"127.0.0.1:{triton.http}"} if triton else {}
    with _running(
        lambda port: [python, "-m", f"benchmarks.peers.{name}", str(port)], env, ready
    ) as server:
        yield server


def sample_jpeg(name: str, size: tuple[int, int]) -> bytes:
    file = io.BytesIO()
    Image.open(SAMPLES / name).convert("RGB").resize(size).save(file, "JPEG", quality=90)
    return file.getvalue()
