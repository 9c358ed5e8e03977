"""The client's side of check-cluster.sh, which runs it in a pod. The argument names a step."""

import io
import os
import re
import socket
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from PIL import Image

URL, KEY = "http://vision-gateway", os.environ["KEY"]
STARTED, STOP = Path("/tmp/started"), Path("/tmp/stop")
CLIENTS, MOST_TRIES, ALLOWANCE = 4, 5, 20


def _part(width: int) -> bytes:
    photo, file = Image.open("/client/apollo11_crew.jpg"), io.BytesIO()
    photo.crop((0, 0, width, photo.height)).save(file, "JPEG")
    return file.getvalue()


PHOTOS = [_part(width) for width in (240, 360, 600)]  # unlike, so that a swapped answer shows


def post(route: str, key: str = KEY, **request: object) -> httpx.Response:
    """On a new connection each time, so that the Service picks any pod."""
    headers = {"Authorization": f"Bearer {key}"}
    return httpx.post(f"{URL}/v1/{route}", headers=headers, timeout=40, **request)


def answer(photo: bytes, retries: Counter[str]) -> dict[str, object]:
    for _ in range(MOST_TRIES):
        try:
            response = post("analyze", content=photo)
        except httpx.TransportError as error:
            retries[type(error).__name__] += 1
            time.sleep(1)
            continue
        if response.status_code != 503:
            return response.raise_for_status().json() | {"request_id": None}
        retries[response.json()["code"]] += 1
        time.sleep(int(response.headers["Retry-After"]))
    raise AssertionError(f"A request was lost: {retries}")


def load() -> None:
    """Every answer must equal the first. One caller tries all along to pass a limit."""
    wanted = [answer(photo, Counter()) for photo in PHOTOS]
    assert all(each["faces"] and each["bodies"] for each in wanted), wanted
    asked = {"subject": "greedy", "ttl_s": 3600, "rate_limit": f"{ALLOWANCE}/hour"}
    token, retries, limited = post("tokens", json=asked).json()["token"], Counter(), Counter()

    def call(first: int) -> int:
        done = 0
        while not STOP.exists():
            at = (first + done) % len(PHOTOS)
            assert answer(PHOTOS[at], retries) == wanted[at], "A wrong answer"
            done += 1
        return done

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(call, first) for first in range(CLIENTS)]
        STARTED.touch()
        while not STOP.exists():
            try:
                limited[post("analyze?features=faces", token, content=PHOTOS[0]).status_code] += 1
            except httpx.TransportError:
                limited[0] += 1
            time.sleep(3)
        done = sum(client.result() for client in clients)
    print(f"{done} right answers; retries: {dict(retries)}; the limited caller: {dict(limited)}")
    unsure = limited.total() - limited[200] - limited[429]  # these may have been counted
    assert limited[429], "The run was too short to reach the limit"
    assert ALLOWANCE - unsure <= limited[200] <= ALLOWANCE


def started() -> None:
    _eventually(STARTED.exists, "The load did not start")


def spread() -> None:
    """Each of the Triton pods that DNS lists does more work than a probe would give it."""

    def frames() -> Counter[str]:
        text = httpx.get(f"{URL}/metrics", headers={"X-API-Key": KEY}, timeout=10).text
        found = re.findall(r'inputs_total{model="multitask",replica="(.+?):8001".*} (\S+)', text)
        return Counter({address: float(count) for address, count in found})

    def are_both_busy() -> bool:
        pods, before = socket.gethostbyname_ex("vision-gateway-triton")[2], frames()
        time.sleep(10)
        more = frames() - before
        return len(pods) == 2 and all(pod in before and more[pod] > 2 for pod in pods)

    _eventually(are_both_busy, "The calls were not spread over two Triton pods")


def stop() -> None:
    STOP.touch()


def policy() -> None:
    """This pod is no gateway, so it must reach neither."""
    for address in (("vision-gateway-triton", 8001), ("vision-gateway-valkey", 6379)):
        with socket.socket() as probe:
            probe.settimeout(5)
            if probe.connect_ex(address) == 0:
                sys.exit(
                    f"{address[0]} is open to any pod: the cluster enforces no network policy."
                )


def _eventually(condition: Callable[[], bool], failure: str) -> None:
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, failure
        time.sleep(1)


STEPS = {step.__name__: step for step in (load, started, spread, stop, policy)}
STEPS[sys.argv[1]]()
