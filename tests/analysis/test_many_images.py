import asyncio
from contextlib import asynccontextmanager
from functools import partial

from gateway.analysis.many_images import analyze_all
from gateway.errors import BackendTimeout, CorruptImage


def test_a_batch_that_runs_out_of_time_returns_what_it_finished():
    scopes = []

    @asynccontextmanager
    async def time_limit():
        try:
            async with asyncio.timeout(None) as scope:
                scopes.append(scope)
                yield
        except TimeoutError:
            raise BackendTimeout("late") from None

    async def load(name):
        return name

    async def analyze(name):
        if name == "bad":
            raise CorruptImage("bad")
        if name == "last":
            scopes[0].reschedule(0)
        if name in ("slow", "last"):
            await asyncio.Event().wait()
        return name

    loaders = [partial(load, name) for name in ["slow", "bad", *["fine"] * 40, "last"]]
    outcomes = asyncio.run(analyze_all(analyze, loaders, time_limit()))

    assert list(map(str, outcomes)) == ["late", "bad", *["fine"] * 40, "late"]
