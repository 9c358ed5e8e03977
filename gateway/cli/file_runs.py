"""What the commands that go through files share: order, progress, and how a file fails."""

import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from gateway.cli.reporting import printable
from gateway.client import ApiError, Client
from gateway.errors import GatewayError, SetupError
from gateway.results import Analysis

Item = TypeVar("Item")
Done = TypeVar("Done")

# These would fail every other file in the same way.
_HOPELESS = {
    "unreachable": "Start one with `make run`, or give --url.",
    "unauthorized": "This command takes it from GATEWAY_API_KEY or --api-key.",
    "not_found": "--url is the gateway's address alone, with no route.",
    "invalid_option": "",
    "unexpected_response": "",
    "backend_unavailable": "",
}
_TRUNCATED = "It may hold more than the model can list, so its results are not complete."


class FileRun:
    """A file that fails is reported, and the rest go on."""

    def __init__(self, client: Client, bar: Progress, files: int) -> None:
        self.client, self._bar = client, bar
        self._task = bar.add_task("", total=files)
        self._done = self.failures = 0
        self._told: dict[Path, set[str]] = {}  # of the files in hand
        self.truncated = 0

    def working_on(self, path: Path, share: float = 0) -> None:
        name = escape(printable(path.name))
        self._bar.update(self._task, completed=self._done + min(share, 1), description=name)

    def print(self, line: str) -> None:
        """To stdout, and above the bar where the two share a terminal."""
        if sys.stdout.isatty() and not self._bar.disable:
            self._bar.console.out(line, highlight=False)
        else:
            print(line, flush=True)

    def hide_bar(self) -> None:
        self._bar.stop()

    def heed(self, path: Path, analysis: Analysis | None) -> None:
        """Prints the answer's warnings, once for each file."""
        if analysis:
            self.tell(path, [*analysis.warnings, *[_TRUNCATED] * analysis.truncated])

    def tell(self, path: Path, texts: list[str]) -> None:
        told = self._told.setdefault(path, set())
        for text in texts:
            if text not in told:
                told.add(text)
                tell(path, text)

    def finished(self, path: Path, error: ApiError | None) -> None:
        if error and error.code in _HOPELESS and error.reason != "too_crowded":
            raise error
        self._done += 1
        self.truncated += _TRUNCATED in self._told.pop(path, ())
        self.working_on(path)
        if error:
            self.failures += 1
            tell(path, error.detail)


@contextmanager
def file_run(
    url: str, api_key: str | None, files: int, *, verb: str, bar: bool
) -> Iterator[FileRun]:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # output is closed
    progress = progress_bar(shown=bar)
    try:
        with Client(url, api_key, retries=10) as client, progress:
            yield (run := FileRun(client, progress, files))
    except ApiError as error:
        raise SetupError(stopped_by(error)) from None
    if run.failures:
        raise SetupError(f"{run.failures} of {files} files could not be {verb}.")
    if run.truncated:
        raise SetupError(f"{run.truncated} of {files} files were {verb} only in part.")


def progress_bar(*, shown: bool) -> Progress:
    disable = not (shown and sys.stderr.isatty())
    return Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=False, disable=disable
    )


def stopped_by(error: ApiError) -> str:
    return f"{error.detail} {_HOPELESS.get(error.code, '')}".strip()


def tell(path: Path | str, text: str) -> None:
    # One write, since other threads print too.
    sys.stderr.write(printable(f"{path}: {text}") + "\n")


def in_order(
    work: Callable[[Item], Done],
    items: Iterable[Item],
    jobs: int,
    stop: Callable[[], None] = lambda: None,
) -> Generator[Done]:
    """Only a few items and results are ever held. `stop` cuts short the work in hand at the end."""
    pending: deque[Future[Done]] = deque()
    pool = ThreadPoolExecutor(jobs)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * jobs:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        stop()
        pool.shutdown(cancel_futures=True)


FILE_FAULTS = (ApiError, GatewayError, OSError)


def as_api_error(fault: Exception, path: Path, copy: Path | None) -> ApiError:
    """One of `FILE_FAULTS`, in the one form that rows and messages take."""
    if isinstance(fault, ApiError):
        return fault
    if isinstance(fault, GatewayError):
        return ApiError(fault.code, str(fault))
    assert isinstance(fault, OSError)
    what = "read it" if fault.filename == str(path) or not copy else f"write {copy}"
    return ApiError("file_error", f"Cannot {what}: {fault.strerror or fault}.")
