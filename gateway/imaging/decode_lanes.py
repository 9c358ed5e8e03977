"""Decodes off the event loop, in separate lanes, so a slow image never holds up a quick one."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from gateway.imaging.photo_decoder import ImageFile, PixelLimits
from gateway.imaging.picture import Picture, ScaleFor
from gateway.scheduling.callers import Job
from gateway.scheduling.fair_queue import FairSemaphore
from gateway.telemetry import metrics

T = TypeVar("T")

_QUICK_PIXELS = 2_500_000
_ALWAYS_SLOW = ("heif", "avif", "jxl")


class Decoder:
    def __init__(self, limits: PixelLimits, budget_pixels: int, cores: int) -> None:
        self._limits = limits
        # A task waits behind each thread, so none idles while the event loop hands out the next.
        self._quick = _Lane("decode", cores, FairSemaphore(2 * cores + 1, spare=1))
        self._large = _Lane("decode-large", cores, FairSemaphore(budget_pixels))
        self._slow = _Lane("decode-slow", max(cores // 2, 1), FairSemaphore(budget_pixels))

    def close(self) -> None:
        for lane in (self._quick, self._large, self._slow):
            lane.close()

    async def check(self, job: Job, image: bytes) -> None:
        """Refuse, by its header alone, a file that is no image or is too large."""
        await self._quick.run(job, 1, lambda: ImageFile(image, self._limits))

    async def run(
        self, job: Job, image: bytes | Picture, scale_for: ScaleFor, use: Callable[[Picture], T]
    ) -> T:
        """`use` runs on the decoding thread, and within its budget. A picture is only used."""

        def opened() -> tuple[_Lane, int, Callable[[], T]]:
            """The lane for it, its pixels, and the work."""
            if isinstance(image, Picture):
                cost = image.pixels[..., 0].size
                return (
                    self._quick if cost <= _QUICK_PIXELS else self._large,
                    cost,
                    partial(use, image),
                )
            file = ImageFile(image, self._limits)
            cost, lane = file.decode_cost(scale_for), self._slow
            if cost <= _QUICK_PIXELS and file.format not in _ALWAYS_SLOW:
                lane = self._quick
            elif file.format == "jpeg":
                lane = self._large
            return lane, cost, lambda: use(file.decode(scale_for))

        def open_and_finish_if_quick() -> tuple[_Lane, int, Callable[[], T]] | list[T]:
            lane, cost, work = opened()
            return [work()] if lane is self._quick else (lane, cost, work)

        started = time.perf_counter()
        done = await self._quick.run(job, 1, open_and_finish_if_quick)
        if isinstance(done, tuple):
            lane, cost, work = done
            done = [await lane.run(job, max(cost, lane.share_of_a_thread), work)]
        metrics.record("decode", started, time.perf_counter())
        return done[0]


class _Lane:
    """Work waits for the budget, which is fair, and not in the threads' own queue."""

    def __init__(self, name: str, threads: int, budget: FairSemaphore) -> None:
        self._threads, self._budget = ThreadPoolExecutor(threads, name), budget
        self.share_of_a_thread = budget.total // threads

    async def run(self, job: Job, share: int, work: Callable[[], T]) -> T:
        loop, give_back = asyncio.get_running_loop(), await self._budget.take(job, share)
        running = self._threads.submit(work)
        # A cancelled request cannot stop its thread, so only the thread's end frees the budget.
        running.add_done_callback(
            lambda _: loop.is_closed() or loop.call_soon_threadsafe(give_back)
        )
        return await asyncio.wrap_future(running)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
