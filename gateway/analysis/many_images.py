"""Many images: each fails alone, and what is finished is kept when the batch is cut short."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TypeVar

from gateway.errors import GatewayError

T = TypeVar("T")

_AT_ONCE = 24  # enough that some are decoded while a full call is in Triton


async def analyze_all(
    analyze: Callable[[bytes], Awaitable[T]],
    loaders: Sequence[Callable[[], Awaitable[bytes]]],
    time_limit: AbstractAsyncContextManager[None],
) -> list[T | GatewayError]:
    """In order. The error that `time_limit` raises is the outcome of each unfinished image."""
    outcomes: dict[int, T | GatewayError] = {}
    places = asyncio.Semaphore(_AT_ONCE)

    async def settle(index: int, image: bytes) -> None:
        try:
            outcomes[index] = await analyze(image)
        except GatewayError as error:
            outcomes[index] = error.detached()
        places.release()

    try:
        async with time_limit, asyncio.TaskGroup() as tasks:
            for index, load in enumerate(loaders):
                await places.acquire()
                try:
                    tasks.create_task(settle(index, await load()))
                except GatewayError as error:
                    outcomes[index] = error
                    places.release()
    except GatewayError as cut_short:
        return [outcomes.get(index, cut_short) for index in range(len(loaders))]
    return [outcomes[index] for index in range(len(loaders))]
