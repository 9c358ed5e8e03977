"""Cleans up after this process, even when it is killed outright."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SHM = Path("/dev/shm")
_PREFIX = "vision-gateway-"
_MARK = ".temporary"  # a folder of the user's may have such a name too


@contextmanager
def run_at_exit(script: str, *arguments: str) -> Iterator[None]:
    """Run a shell script when the block ends, or when this process dies inside it.

    The shell waits for the end of a pipe that only this process holds. It is in a session of
    its own, so Ctrl-C does not reach it.
    """
    command = ["/bin/sh", "-c", f"read _; {script}", "reaper", *arguments]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    ):
        yield


@contextmanager
def private_folder(parent: Path | None = None) -> Iterator[Path]:
    """It goes when the block ends, with the files beside it whose names start with its own.

    If the reaper is killed too, the next call finds the folder unlocked, and removes it then.
    systemd's cleaner heeds the same lock.
    """
    _sweep(parent or Path(tempfile.gettempdir()))
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    with _locked(folder, wait=True), run_at_exit('rm -f "$1"_*; rm -rf "$1"', str(folder)):
        (folder / _MARK).touch()
        yield folder


def _sweep(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.getuid() and (folder / _MARK).exists():
                with _locked(folder, wait=False):
                    for file in parent.glob(f"{folder.name}_*"):
                        file.unlink()
                    shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path, *, wait: bool) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)
