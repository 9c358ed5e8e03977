"""The soak test's trials of the gateway's memory and event loop, on a model that does nothing."""

import asyncio
import base64
import io
import multiprocessing
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from socket import create_connection

from PIL import Image

from benchmarks import load, stack
from benchmarks.free_model import free_triton
from benchmarks.sharing import Verdict, clip
from gateway.client import ApiError, Client
from gateway.settings import MIB, Settings

STATED_MIB = 4096  # in docs/operations.md
_BATCHES_MIB = 600e6 / MIB
_MOST_HEALTH_S = 0.5  # which a liveness probe allows
_SIEGE_S = 25
_KEYS = ("first", "second")


@dataclass
class Watched:
    peak_mib: float = 0
    slowest_health_s: float = 0

    def __str__(self) -> str:
        return (
            f"peak {self.peak_mib:.0f} MiB, slowest /healthz {self.slowest_health_s * 1000:.0f} ms"
        )


def _ask_health(port: int, parent: Connection) -> None:
    async def slowest() -> float:
        longest_s = 0.0
        with load.Connection(port) as connection:
            parent.send("started")
            while not parent.poll():
                reply = await connection.send(load.get("/healthz"))
                longest_s = max(longest_s, reply.seconds if reply.status == 200 else 99)
                await asyncio.sleep(0.02)
        return longest_s

    parent.send(asyncio.run(slowest()))


@contextmanager
def _watching(server: stack.Server) -> Iterator[Watched]:
    """From a process of its own, since this one is busy making the load."""
    watched, kernel = Watched(), Path(f"/proc/{server.process.pid}")
    ours, theirs = multiprocessing.Pipe()
    asker = multiprocessing.get_context("spawn").Process(
        target=_ask_health, args=(server.port, theirs), daemon=True
    )
    asker.start()
    ours.recv()
    (kernel / "clear_refs").write_text("5")  # resets the peak
    yield watched
    ours.send("stop")
    watched.slowest_health_s = ours.recv()
    watched.peak_mib = int((kernel / "status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def _send(port: int, request: bytes) -> int:
    """The status, once the whole answer is read. It copies nothing, unlike asyncio's writer."""
    with create_connection(("127.0.0.1", port), 120) as connection:
        head, _, _ = request[:2000].partition(b"\r\n")
        with suppress(OSError):  # a refusal may come, and the connection close, midway
            connection.sendall(head + b"\r\nConnection: close")
            connection.sendall(memoryview(request)[len(head) :])
        with suppress(OSError, ValueError):
            status = int(connection.recv(12)[9:])
            with suppress(OSError):
                while connection.recv(MIB):
                    pass
            return status
    return 0


def _at_once(port: int, request: bytes, count: int) -> dict[int, int]:
    with ThreadPoolExecutor(count) as pool:
        return dict(Counter(pool.map(_send, [port] * count, [request] * count)))


def _saved(size: tuple[int, int], image_format: str, **options: object) -> bytes:
    file = io.BytesIO()
    Image.new("RGB", size, "grey").save(file, image_format, **options)
    return file.getvalue()


def _json_at_limit(photo: bytes, key: str = "") -> bytes:
    image = base64.b64encode(photo.ljust(Settings().max_image_bytes, b"\0"))
    body = b'{"filename": "%s", "image": "%s"}' % ("\N{GRINNING FACE}".encode(), image)
    return load.post("/v1/analyze", body, key=key)


async def bodies() -> AsyncIterator[Verdict]:
    photo = stack.sample_jpeg("women_on_phones.jpg", (1920, 1080))
    with free_triton() as triton, stack.gateway(triton, max_buffered_bytes=128 * MIB) as server:
        batch = load.upload(photo, "/v1/analyze/batch?detail=high", copies=24)
        idle_mib = server.process.memory_info().rss / MIB
        with _watching(server) as watched:
            statuses = _at_once(server.port, batch, 8)
        yield (
            statuses == {200: 8} and watched.peak_mib < _BATCHES_MIB,
            f"Eight detail=high batches of 24: {statuses}; from {idle_mib:.0f} MiB, {watched}",
        )
    item = b'{"image": "%s", "filename": "%s"}' % (base64.b64encode(photo), b"a" * 80_000_000)
    trials = {
        "One JSON body at the limit": (_json_at_limit(photo), 1),
        "Eight of them, each with an emoji": (_json_at_limit(photo), 8),
        "An 80 MB filename": (load.post("/v1/analyze/batch", b'{"images": [%s]}' % item), 1),
    }
    with free_triton() as triton, stack.gateway(triton) as server:
        for name, (request, count) in trials.items():
            with _watching(server) as watched:
                statuses = _at_once(server.port, request, count)
            met = 200 in statuses and watched.slowest_health_s <= _MOST_HEALTH_S
            yield met, f"{name}: {statuses}; {watched}"


def _inputs_at_their_limits(key: str) -> dict[str, tuple[bytes, int]]:
    """Each request, and how many clients send it."""
    limits, photo = Settings(), stack.sample_jpeg("women_on_phones.jpg", (1920, 1080))
    png, square = _saved((8000, 8000), "PNG", compress_level=1), (8000, 8000)
    batch, count = "/v1/analyze/batch?detail=high", limits.max_batch_images
    return {
        "file": (load.upload(photo.ljust(limits.max_image_bytes, b"\0"), key=key), 4),
        "JSON": (_json_at_limit(photo, key), 4),
        "batch": (
            load.upload(photo.ljust(limits.max_batch_bytes // count), batch, key=key, copies=count),
            2,
        ),
        "tiles": (load.upload(photo, batch, key=key, copies=count), 6),
        "PNG": (load.upload(png, key=key), 2),
        "drawn PNG": (load.upload(png, "/v1/annotate", key=key), 2),
        "progressive": (load.upload(_saved(square, "JPEG", progressive=True), key=key), 2),
        "drawn JPEG": (load.upload(_saved((20_000, 12_500), "JPEG"), "/v1/annotate", key=key), 2),
        "4K video": (load.upload(clip((4096, 2160), 5), "/v1/video", key=key), 8),
    }


async def everything() -> AsyncIterator[Verdict]:
    inputs = _inputs_at_their_limits(_KEYS[0])
    frame = stack.sample_jpeg("women_on_phones.jpg", (1920, 1080)).ljust(16 * MIB, b"\0")
    statuses = {name: Counter[int]() for name in [*inputs, "stream"]}

    def keep_sending(name: str) -> None:
        while time.monotonic() < until:
            status = _send(server.port, inputs[name][0])
            statuses[name][status] += 1
            time.sleep(status != 200)  # as Retry-After asks

    def keep_streaming() -> None:
        with Client(server.url, _KEYS[1]) as client, client.stream() as stream:
            while time.monotonic() < until:
                try:
                    stream.analyze(frame)
                    statuses["stream"][200] += 1
                except ApiError as error:
                    if stream.closed:
                        raise
                    statuses["stream"][error.status or 0] += 1

    with free_triton() as triton, stack.gateway(triton, api_keys=",".join(_KEYS)) as server:
        idle_mib = server.process.memory_info().rss / MIB
        with _watching(server) as watched, ThreadPoolExecutor(64) as pool:
            until = time.monotonic() + _SIEGE_S
            clients = [pool.submit(keep_streaming) for _ in range(8)]
            for name, (_, count) in inputs.items():
                clients += [pool.submit(keep_sending, name) for _ in range(count)]
        for client in clients:
            client.result()
        await asyncio.sleep(6)
        after_mib = server.process.memory_info().rss / MIB
    yield (
        watched.peak_mib <= STATED_MIB and watched.slowest_health_s <= _MOST_HEALTH_S,
        f"Every input at its limit: from {idle_mib:.0f} MiB, {watched}, then {after_mib:.0f} MiB; "
        + "; ".join(f"{name} {dict(counts)}" for name, counts in statuses.items()),
    )


PARTS = (bodies, everything)
