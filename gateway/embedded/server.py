"""Runs the embedded `tritonserver`, and restarts it on the same ports when it dies or hangs."""

import logging
import random
import re
import socket
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import httpx

from gateway.embedded import runtime
from gateway.embedded.reaper import SHM, private_folder, run_at_exit
from gateway.embedded.watchdog import STALL_S, Watchdog
from gateway.errors import SetupError
from gateway.triton.secret import HEADER
from gateway.triton.spec import where_nets_run

logger = logging.getLogger(__name__)
LOOPBACK = "127.0.0.1"
_START_TIMEOUT_S = 300
# Below those that Linux gives to outgoing connections, one of which could take ours before Triton.
_QUIET_PORTS = range(20_000, 30_000)
_LOG_LINE = re.compile(r"[IWE]\d{4} ")
_GPU_NOISE = re.compile(r"cuda|nvml|dcgm|pinned", re.IGNORECASE)
_ARG_START = 45  # among the fields that follow the name in /proc/PID/stat
_END_GROUP = 'kill -s KILL -- "-$1"'  # stubs can outlive a crashed Triton
# All that Triton can restrict but `health`, which probes need and which tells nothing.
_APIS = "metadata,inference,shared-memory,model-config,model-repository,statistics,trace,logging"

_LONGEST_BACK_OFF_S = 30
_SETTLED_S = 30
# Triton loads what changes in the folder, and still refuses every call to load or unload a model.
_POLL = ("--model-control-mode=poll", "--repository-poll-secs=2")


@dataclass(frozen=True)
class Ports:
    http: int
    grpc: int
    metrics: int

    @classmethod
    def free(cls) -> Self:
        ports: list[int] = []
        for port in random.SystemRandom().sample(_QUIET_PORTS, 100):
            with suppress(OSError), socket.create_server((LOOPBACK, port)):
                ports.append(port)
            if len(ports) == 3:
                return cls(*ports)
        raise SetupError(f"There is no free port on {LOOPBACK} for the embedded Triton.")

    @classmethod
    def in_a_row(cls, host: str, first: int) -> Self:
        """As 8000 to 8002 are."""
        ports = cls(first, first + 1, first + 2)
        for port in vars(ports).values():
            try:
                socket.create_server((host, port)).close()
            except OSError as error:
                raise SetupError(
                    f"Cannot listen on {host}:{port} ({error.strerror}); check --host and --port."
                ) from error
        return ports


class Server:
    def __init__(
        self,
        process: subprocess.Popen[str],
        host: str,
        ports: Ports,
        http: httpx.Client,
        secret: str | None,
        regions: str,
    ) -> None:
        """`regions` starts the names of Triton's files in /dev/shm."""
        self.watchdog = Watchdog(process, f"{host}:{ports.metrics}", http, self._close_regions)
        self._secret, self._regions = secret, regions
        self._process = process
        self._ready_url = f"http://{host}:{ports.http}/v2/health/ready"
        self._http = http
        self._log: deque[str] = deque(maxlen=200)
        self._log_reader = threading.Thread(target=self._read_log, daemon=True)
        self._log_reader.start()

    def wait_until_ready(self, stop: threading.Event) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not stop.wait(0.1):
            self._close_regions()
            if self._process.poll() is not None:
                self._log_reader.join(2)
                raise SetupError(f"The embedded Triton did not start: {self._failure()}")
            if time.monotonic() > deadline:
                raise SetupError(f"The embedded Triton was not ready in {_START_TIMEOUT_S} s.")
            with suppress(httpx.HTTPError):
                if self._http.get(self._ready_url).is_success:
                    return self._close_regions()

    def _close_regions(self) -> None:
        """Frames pass through these files, which Triton lets everyone read whatever its umask."""
        for region in SHM.glob(f"{self._regions}*"):
            with suppress(FileNotFoundError):
                region.chmod(0o600)

    def _wipe_secret(self, secret: bytes) -> None:
        """Triton takes it only as a flag, and every user can read a process's flags."""
        process = Path("/proc", str(self._process.pid))
        try:
            start = int((process / "stat").read_text().rpartition(")")[2].split()[_ARG_START])
            with (process / "mem").open("r+b", buffering=0) as memory:
                flags = (process / "cmdline").read_bytes()
                memory.seek(start)
                memory.write(flags.replace(secret, b"*" * len(secret)))
        except OSError as error:
            if self._process.poll() is None:
                logger.warning("Other users can read Triton's secret in `ps`: %s.", error.strerror)

    def _read_log(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in map(str.rstrip, lines):
                if self._secret and _LOG_LINE.match(line):  # it listens, so it has read its flags
                    self._wipe_secret(self._secret.encode())
                    self._secret = None
                self._log.append(line)
                logger.debug("Triton: %s", line)

    def _failure(self) -> str:
        rows = [line.strip("| ") for line in self._log if "UNAVAILABLE" in line]
        errors = [
            line.partition("] ")[2]
            for line in self._log
            if line.startswith(("E", "F")) and not _GPU_NOISE.search(line)
        ]
        causes = rows or errors or list(self._log)[-3:] or [f"exit code {self._process.returncode}"]
        return re.sub(r"\s+", " ", "; ".join(causes[:3]))


@contextmanager
def run_server(
    repository: Path, ports: Ports, *flags: str, host: str = LOOPBACK, secret: str | None = None
) -> Iterator[Server]:
    """With no secret, it answers anyone, as NVIDIA's image does."""
    if secret:
        flags += (
            f"--http-restricted-api={_APIS}:{HEADER}={secret}",
            f"--grpc-restricted-protocol={_APIS}:{HEADER}={secret}",
        )
    with private_folder() as backends, private_folder(SHM) as shm:
        runtime.make_backends(backends)
        command = [
            str(runtime.server_binary()),
            f"--model-repository={repository.absolute()}",
            f"--backend-directory={backends}",
            f"--backend-config=python,shm-region-prefix-name={shm.name}_",
            "--allow-gpu-metrics=false",
            "--pinned-memory-pool-byte-size=0",
            "--http-thread-count=2",
            *(f"--{name}-address={host}" for name in vars(ports)),
            *(f"--{name}-port={port}" for name, port in vars(ports).items()),
            *flags,
        ]
        process = subprocess.Popen(
            command,
            env=runtime.environment(),
            cwd=shm,  # an empty folder, since Triton's Python imports from its own before all else
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        try:
            with (
                run_at_exit(_END_GROUP, str(process.pid)),
                httpx.Client(timeout=2, trust_env=False) as http,
            ):
                yield Server(process, host, ports, http, secret, f"{shm.name}_")
        finally:
            process.wait(30)


@contextmanager
def embedded_triton(
    repository: Path | Callable[[Path], object],
    *flags: str,
    host: str = LOOPBACK,
    ports: Ports | None = None,
    secret: str | None = None,
    follow_changes: bool = False,
    stall_s: float = STALL_S,
    on_restart: Callable[[], None] = lambda: None,
) -> Iterator[Ports]:
    """Yields once every model is loaded. A failure of the first start is a `SetupError`.

    `repository` is a folder, or a function that builds one in a temporary folder.
    """
    runtime.check_machine()
    flags += _POLL if follow_changes else ()
    ports, stop = ports or Ports.free(), threading.Event()
    started: Future[None] = Future()

    def supervise() -> None:
        back_off_s = 0.5
        while not stop.is_set():
            began = time.monotonic()
            try:
                with run_server(folder(), ports, *flags, host=host, secret=secret) as server:
                    server.wait_until_ready(stop)
                    if not started.done():
                        started.set_result(None)
                    fault = server.watchdog.wait_for_fault(stop, stall_s)
            except Exception as error:
                if not started.done():
                    started.set_exception(error)
                    return
                fault = str(error) if isinstance(error, SetupError) else repr(error)
            if fault:
                settled = time.monotonic() - began > _SETTLED_S
                back_off_s = 0.5 if settled else min(back_off_s * 2, _LONGEST_BACK_OFF_S)
                logger.error("Restarting the embedded Triton in %.1f s: %s", back_off_s, fault)
                on_restart()
                stop.wait(back_off_s)

    with ExitStack() as stack:
        folder = _kept_whole(repository, stack) if callable(repository) else lambda: repository
        runtime.check_repository(folder())
        logger.info("Starting Triton. %s", where_nets_run(runtime.specs(folder())))
        thread = threading.Thread(target=supervise, name="triton", daemon=True)
        thread.start()
        try:
            started.result()
            yield ports
        finally:
            stop.set()
            thread.join()


def _kept_whole(build: Callable[[Path], object], stack: ExitStack) -> Callable[[], Path]:
    """Gives the built folder, and builds another when a cleaner of /tmp has taken any of it."""
    paths: list[Path] = []

    def folder() -> Path:
        if not paths or not all(path.exists() for path in paths):
            stack.close()
            build(built := stack.enter_context(private_folder()))
            paths[:] = built, *built.rglob("*")
        return paths[0]

    return folder
