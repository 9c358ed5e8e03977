"""The client's side of check-stack.sh, which runs it in our image. Each argument names a check."""

import os
import socket
import sys
import time
from pathlib import Path

import httpx

from gateway.client import ApiError, Client

URL, KEY = os.environ["GATEWAY_URL"], os.environ["GATEWAY_API_KEY"]
CREW = Path("/samples/apollo11_crew.jpg").read_bytes()
PATIENCE_S = 300


def photo() -> None:
    """Waits through refusals, but the first answer must be right."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            with Client(URL, KEY, timeout_s=10) as client:
                found = client.analyze(CREW)
            break
        except ApiError as error:
            if error.code == "unauthorized" or time.monotonic() > deadline:
                raise
            time.sleep(1)
    assert (len(found.faces or []), len(found.bodies or [])) == (3, 3), found


def stream() -> None:
    with Client(URL, KEY) as client, client.stream() as frames:
        replies = [frames.analyze(CREW, time_s=index / 5) for index in range(3)]
    tracks = [{body.track_id for body in reply.bodies or []} for reply in replies]
    assert len(tracks[-1]) == 3, tracks
    assert tracks[-2] == tracks[-1], tracks


def shared_memory() -> None:
    ready = httpx.get(f"{URL}/readyz", trust_env=False).json()
    assert ready["transport"] == "shm", ready


def needs_key() -> None:
    for headers in ({}, {"X-API-Key": "wrong"}):
        answer = httpx.get(f"{URL}/v1/models", headers=headers, trust_env=False)
        assert answer.status_code == 401, answer


def local_only() -> None:
    for headers in ({"Host": "other.test"}, {"Origin": "https://other.test"}):
        answer = httpx.get(f"{URL}/v1/models", headers=headers, trust_env=False)
        assert answer.status_code == 403, answer


def unreachable() -> None:
    host, port = URL.split(":")
    try:
        socket.create_connection((host, int(port)), timeout=3).close()
    except OSError:
        return
    sys.exit(f"{URL} can be reached from here.")


for check in sys.argv[1:]:
    globals()[check.replace("-", "_")]()
