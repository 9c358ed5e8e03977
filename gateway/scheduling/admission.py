"""Bounds on what the gateway takes on. What is over a bound is refused, never queued."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from gateway.errors import BackendTimeout, Overloaded, RateLimited
from gateway.scheduling.callers import Caller, RecentCallers
from gateway.settings import Settings
from gateway.telemetry import metrics

_BUSY = "The gateway is at capacity; try again shortly."
_ALWAYS_ADMITTED = 8
# How far the whole may run over while a flood drains. One key's subjects can use half of that.
_OVERDRAFT = 1 / 4
_PROMPT_REFUSALS, _WINDOW_S = 20, 5
_PAUSE_S = 0.5  # less than any Retry-After

Claim = Callable[[Caller, int], None]


class Shares:
    """One bound, shared between callers. A lone one may take it all. Another is then still let in,
    up to an equal share, and the first is refused until it is back within its own.
    """

    def __init__(self) -> None:
        self.total = 0
        self._held: dict[str, Counter[Caller]] = {}  # by key

    def admits(self, caller: Caller, amount: int, bound: int, most: int | None = None) -> bool:
        """A `bound` that can fall, from `most`, may leave a flood holding far more than it."""
        if self.total + amount <= bound:
            return True
        family, most = self._held.get(caller.key, Counter()), most or bound
        key_share = bound / (len(self._held) + (not family))
        own_share = key_share / (len(family) + (caller not in family))
        family_bound = max([key_share, *family.values()]) * (1 + _OVERDRAFT / 2)
        return (
            family[caller] + amount <= math.ceil(own_share)
            and family.total() + amount <= math.ceil(family_bound)
            and self.total + amount <= most + max(math.ceil(most * _OVERDRAFT), 2)
        )

    def add(self, caller: Caller, amount: int) -> None:
        """A negative amount gives back."""
        family = self._held.setdefault(caller.key, Counter())
        family[caller] += amount
        self.total += amount
        if not family[caller]:
            del family[caller]
        if not family:
            del self._held[caller.key]


class RequestSlots:
    """The requests being worked on: few enough that each should meet its deadline."""

    def __init__(self, settings: Settings) -> None:
        self._most = settings.max_in_flight
        self._longest_wait_s = settings.deadline_s / 3
        self._running = {False: Shares(), True: Shares()}
        self._seconds_each = 0.0

    def check(self, caller: Caller, *, bulk: bool) -> None:
        most = max(self._most // 8, 1) if bulk else self._most
        bound = most if bulk else self._most_singles()
        if not self._running[bulk].admits(caller, 1, bound, most):
            raise Overloaded(_BUSY)

    @contextmanager
    def slot(self, caller: Caller, *, bulk: bool) -> Iterator[None]:
        self.check(caller, bulk=bulk)
        running = self._running[bulk]
        running.add(caller, 1)
        started, ahead = time.monotonic(), running.total
        timed = False
        try:
            yield
            timed = True
        except BackendTimeout:
            timed = True
            raise
        finally:
            running.add(caller, -1)
            if timed and not bulk:  # a refusal's time says nothing of the queue
                self._seconds_each += (
                    (time.monotonic() - started) / ahead - self._seconds_each
                ) / 8

    def _most_singles(self) -> int:
        in_time = self._longest_wait_s / self._seconds_each if self._seconds_each else self._most
        return min(max(int(in_time), _ALWAYS_ADMITTED), self._most)


class StreamSlots:
    """Open streams and videos."""

    def __init__(self, settings: Settings) -> None:
        self._most = settings.max_streams
        self._most_each = settings.max_streams_per_key if settings.keys else self._most
        self._open = Counter[Caller]()

    def check(self, caller: Caller) -> None:
        if self._open.total() >= self._most:
            raise Overloaded(f"All {self._most} streams are in use; try again later.")
        if self._open[caller] >= self._most_each:
            who = "key" if caller.subject is None else "token's subject"
            raise RateLimited(f"This {who} has {self._most_each} streams open; close one first.", 5)

    @contextmanager
    def slot(self, caller: Caller) -> Iterator[None]:
        self.check(caller)
        self._open[caller] += 1
        try:
            with metrics.STREAMS.track_inprogress():
                yield
        finally:
            self._open -= Counter([caller])  # which forgets a subject that has none left


class ByteBudget:
    """Bytes of memory or disk that all requests share."""

    def __init__(self, total: int) -> None:
        self._total, self._shares = total, Shares()

    @contextmanager
    def lease(self) -> Iterator[Claim]:
        """Gives a function that claims bytes as they arrive, so a stalled upload holds little."""
        held = Counter[Caller]()  # a signed body comes before its caller

        def claim(caller: Caller, amount: int) -> None:
            if amount > 0 and not self._shares.admits(caller, amount, self._total):
                raise Overloaded(_BUSY)
            self._shares.add(caller, amount)
            held[caller] += amount

        try:
            yield claim
        finally:
            for caller, amount in held.items():
                self._shares.add(caller, -amount)


class RetryThrottle:
    """Slows a caller that answers each refusal with another try, since refusing takes CPU too."""

    def __init__(self) -> None:
        self._callers = RecentCallers()
        self._refusals, self._since = Counter[Caller](), time.monotonic()

    @asynccontextmanager
    async def on_refusal(self, caller: Caller) -> AsyncIterator[None]:
        """A lone caller is always refused at once: it harms nobody else."""
        self._callers.note(caller)
        try:
            yield
        except (Overloaded, RateLimited):
            if time.monotonic() - self._since > _WINDOW_S:
                self._refusals, self._since = Counter(), time.monotonic()
            self._refusals[caller] += 1
            if self._refusals[caller] > _PROMPT_REFUSALS and self._callers.are_several:
                await asyncio.sleep(_PAUSE_S)
            raise
