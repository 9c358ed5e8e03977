"""How `watch --close-alarms` reaches the running `watch`, which alone may open the state file.

A request is an empty file beside the state file, named for its camera. `watch` takes it away.
"""

import hashlib
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from gateway.errors import SetupError

_ANSWER_S = 5


def request_closing(state: Path, cameras: Collection[str]) -> None:
    requests = [_request(state, camera) for camera in cameras]
    try:
        for request in requests:
            request.touch(0o600)
        deadline = time.monotonic() + _ANSWER_S
        while any(request.exists() for request in requests):
            if time.monotonic() > deadline:
                raise SetupError(
                    f"No watch is running on {state}, so nothing was closed. Give the same "
                    "config, or the same source, --name, --webhook and --state, as it has."
                )
            time.sleep(0.1)
    finally:
        for request in requests:
            request.unlink(missing_ok=True)


def take_request(state: Path, camera: str) -> bool:
    """One that a killed command left behind is void, since a new alarm may have opened."""
    with suppress(OSError):
        request = _request(state, camera)
        age_s = time.time() - request.stat().st_mtime
        request.unlink()
        return age_s < _ANSWER_S + 2  # some file systems round times to 2 s
    return False


def _request(state: Path, camera: str) -> Path:
    return state.with_name(f"{state.name}.close-{hashlib.sha256(camera.encode()).hexdigest()[:16]}")
