"""Keeps the embedded Triton running, on the same ports, for as long as the gateway needs it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gateway.embedded import runtime
from gateway.embedded.reaper import private_folder
from gateway.embedded.server import LOOPBACK, Ports, run_server
from gateway.embedded.watchdog import STALL_S
from gateway.errors import SetupError

logger = logging.getLogger(__name__)

_LONGEST_BACK_OFF_S = 30
_SETTLED_S = 30
# Triton loads what changes in the folder, and still refuses every call to load or unload a model.
_POLL = ("--model-control-mode=poll", "--repository-poll-secs=2")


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
        logger.info("Starting Triton")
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
