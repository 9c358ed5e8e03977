import asyncio
import signal
import subprocess
import threading
from contextlib import contextmanager

import pytest

from gateway.api import rate_limit
from gateway.api.rate_limit import RateLimit
from gateway.client import Client
from gateway.errors import RateLimited
from gateway.scheduling.callers import ANONYMOUS
from gateway.settings import Settings
from tests.support.service import eventually, free_port, on, program, serving
from tests.support.videos import a_fall, video


@pytest.mark.parametrize(
    ("given", "opened"),
    [
        ("redis://valkey:6379", "redis://valkey:6379"),
        ("redis://:my-valkey@host:1", "redis://:my-valkey@host:1"),
        ("valkey://valkey:6379", "redis://valkey:6379"),
        ("valkeys://:valkey@host:1", "rediss://:valkey@host:1"),
    ],
)
def test_only_the_scheme_of_the_storage_is_translated(monkeypatch, given, opened):
    asked, real = [], rate_limit.storage_from_string
    monkeypatch.setattr(
        rate_limit,
        "storage_from_string",
        lambda uri, **more: asked.append(uri) or real(uri, **more),
    )
    RateLimit(Settings(rate_limit_storage=given))
    assert asked == [f"async+{opened}"]


@pytest.mark.parametrize("text", ["10/second;3/day", "3/day, 10/second", "3/day;3/day"])
def test_every_limit_that_is_written_holds(text):
    async def spend(images):
        limit = RateLimit(Settings(rate_limit=text))
        for _ in range(images):
            await limit.spend(ANONYMOUS, 1)

    asyncio.run(spend(3))
    with pytest.raises(RateLimited, match="3 per 1 day"):
        asyncio.run(spend(4))


@contextmanager
def redis_on(port, folder):
    store = [program("redis-server", "valkey-server"), "--bind", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(store, cwd=folder, stdout=subprocess.DEVNULL) as redis:
        try:
            yield redis
        finally:
            redis.kill()


@pytest.mark.slow
def test_a_video_outlasts_a_stall_of_the_storage(plain_triton, tmp_path):
    port = free_port()
    settings = {"rate_limit": "1000/hour", "rate_limit_storage": f"redis://127.0.0.1:{port}"}
    with (
        redis_on(port, tmp_path) as redis,
        serving(**on(plain_triton), **settings) as service,
        Client(service.url) as client,
    ):
        frames = client.video(video(a_fall(seconds=10)), fps=10)
        next(frames)
        redis.send_signal(signal.SIGSTOP)
        thaw = threading.Thread(
            target=lambda: (
                eventually(lambda: "storage failed" in service.log)
                and redis.send_signal(signal.SIGCONT)
            )
        )
        thaw.start()
        assert len(list(frames)) == 99
        thaw.join()
