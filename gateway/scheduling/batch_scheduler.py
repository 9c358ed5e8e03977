"""Joins rows into batches, prices each call, and decides whose call goes to Triton next.

Triton serves calls in the order they come, so a newcomer waits for all that is inside it. The
gateway therefore keeps calls short, and keeps the rest of the work in one fair queue.
"""

import asyncio
import contextvars
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from gateway.errors import BackendError
from gateway.scheduling.callers import Job, RecentCallers
from gateway.scheduling.fair_queue import FairQueue
from gateway.settings import Settings
from gateway.telemetry import metrics

_MEMORY = 0.95  # the weight that each call leaves to those before it
_LEAST_VARIANCE = 0.1  # of the calls' sizes; with less, the two parts cannot be told apart
_LEAST_WEIGHT = 5  # about six calls; a line through fewer fits their noise
_FIT_LASTS_CALLS = 1000  # a trial of a larger call slows other callers, so trials are rare
_MOST_FIXED_SHARE = 0.75  # so that batches grow by steps, each of which is measured

Row = TypeVar("Row")
Answer = TypeVar("Answer")
# The most work in one call, while there is only one caller.
_ONLY_KEY_CALL_S = 2.0
_BULK_CALL_S = 0.3  # shorter, so that the same caller's single images are not held up
_ONE_OF_SEVERAL_KEYS_CALL_S = 0.15  # shorter still, since another caller may come
# A call cannot be made shorter than a row, so a caller gets half as many of these at once.
_SLOW_ROW_S = 0.1
_LINGER_S = 0.02  # a batch's first rows wait this long for those that are still being decoded


class CallCost:
    """A line through the recent calls' seconds, over their rows."""

    def __init__(self) -> None:
        self.fixed_s, self.row_s = 0.0, math.inf  # so an unknown kind of row first goes alone
        self._calls_since_fit = _FIT_LASTS_CALLS
        self._weight = self._rows = self._seconds = 0.0  # the last two are means
        self._variance = self._covariance = self._variance_s = 0.0

    @property
    def needs_another_size(self) -> bool:
        return self._calls_since_fit > _FIT_LASTS_CALLS and self._variance < _LEAST_VARIANCE

    def add(self, rows: int, seconds: float) -> None:
        self._weight = self._weight * _MEMORY + 1
        share, more_rows, more_s = 1 / self._weight, rows - self._rows, seconds - self._seconds
        self._rows += share * more_rows
        self._seconds += share * more_s
        self._variance = (1 - share) * (self._variance + share * more_rows**2)
        self._covariance = (1 - share) * (self._covariance + share * more_rows * more_s)
        self._variance_s = (1 - share) * (self._variance_s + share * more_s**2)
        self._calls_since_fit += 1
        if self._variance >= _LEAST_VARIANCE and self._weight >= _LEAST_WEIGHT:
            self._calls_since_fit = 0
            # Overlapping calls make the times noisy, and a row that seems free would fill a call.
            # So the slope is taken at the top of its confidence interval.
            slope = self._covariance / self._variance
            noise = max(self._variance_s - slope * self._covariance, 0)
            slope += 2 * math.sqrt(noise / self._variance / self._weight)
            self.fixed_s = self._seconds - self._rows * slope
        self.fixed_s = min(max(self.fixed_s, 0), _MOST_FIXED_SHARE * self._seconds)
        self.row_s = (self._seconds - self.fixed_s) / self._rows


@dataclass(eq=False)
class Model(Generic[Row, Answer]):
    """Something in Triton that takes rows in batches. Rows of one kind cost about the same."""

    call: Callable[[list[Row]], Awaitable[list[Answer]]]
    kind_of: Callable[[Row], Hashable]
    batch_size: int
    is_second_stage: bool = False  # its rows finish images, so they pass their job's other rows
    costs: dict[Hashable, CallCost] = field(default_factory=lambda: defaultdict(CallCost))


@dataclass(eq=False)
class _Ticket:
    job: Job
    model: Model[Any, Any]
    row: Any
    answer: asyncio.Future[Any]
    queued_at: float = field(default_factory=time.perf_counter)
    sent_at: float = 0.0
    answered_at: float = 0.0

    @property
    def lane(self) -> Hashable:
        return self.job.caller.key, self.model, self.job.is_bulk

    @property
    def cost(self) -> CallCost:
        return self.model.costs[self.model.kind_of(self.row)]


class Scheduler:
    """Admission bounds its queue, since only admitted requests get here."""

    def __init__(self, settings: Settings, tritons: Callable[[], int] = lambda: 1) -> None:
        self._calls_each, self._tritons = settings.triton_calls, tritons
        self._shared_call_s = settings.shared_call_s
        self._has_several_keys = len(settings.keys) > 1
        self._has_ensemble = settings.ensemble is not None
        self._callers = RecentCallers()
        self._queue = FairQueue[_Ticket]()
        self._calls: dict[asyncio.Task[None], list[_Ticket]] = {}
        self._in_triton, self._clock, self._clock_read_at = 0, 0.0, time.monotonic()

    @property
    def _slots(self) -> int:
        return self._calls_each * self._tritons()

    async def infer(self, job: Job, model: Model[Row, Answer], rows: Sequence[Row]) -> list[Answer]:
        loop = asyncio.get_running_loop()
        self._callers.note(job.caller)
        tickets = [_Ticket(job, model, row, loop.create_future()) for row in rows]
        for ticket in tickets:
            self._queue.add(job, ticket, ticket.answer, ahead=model.is_second_stage)
        if job.kind == "batch" and len(self._queue) < model.batch_size:
            loop.call_later(_LINGER_S, self._dispatch)
        else:
            loop.call_soon(self._dispatch)  # rows that come in this pass of the loop go together
        try:
            answers = [await ticket.answer for ticket in tickets]
        finally:
            for ticket in tickets:  # nobody wants the others any more, or their errors
                if not ticket.answer.cancel() and not ticket.answer.cancelled():
                    ticket.answer.exception()
        metrics.record("queue", tickets[0].queued_at, tickets[0].sent_at)
        metrics.record("infer", tickets[0].sent_at, tickets[-1].answered_at)
        return answers

    async def drain(self, model: Model[Any, Any]) -> None:
        while calls := [call for call, batch in self._calls.items() if batch[0].model is model]:
            await asyncio.wait(calls)

    def _dispatch(self) -> None:
        while len(self._calls) < self._slots and (first := self._next_to_call()):
            batch = self._batch_from(first)
            # A shared call belongs to no one request's context.
            call = asyncio.create_task(self._send(batch), context=contextvars.Context())
            self._calls[call] = batch
            call.add_done_callback(self._finished)
        metrics.QUEUE_DEPTH.set(len(self._queue))

    def _next_to_call(self) -> _Ticket | None:
        """A row that must wait holds up those of its lane, or quick rows would starve slow ones."""
        waiting: set[Hashable] = set()

        def may_go(ticket: _Ticket) -> bool:
            if ticket.lane not in waiting and not self._may_call(ticket):
                waiting.add(ticket.lane)
            return ticket.lane not in waiting

        return self._queue.first(may_go)

    def _may_call(self, ticket: _Ticket) -> bool:
        """Whether its job may have one more of the free slots."""
        job, running = ticket.job, [batch[0] for batch in self._calls.values()]
        own = [other for other in running if other.job.caller.key == job.caller.key]
        alike = [other for other in own if other.lane == ticket.lane]
        direct = sum(other.job.kind == "direct" for other in running)
        if job.kind == "direct" and self._has_ensemble and direct >= max(self._slots - 1, 1):
            return False  # the ensemble always has a slot
        if not alike:  # so a close-up never waits for frames, nor a single image for a batch
            return True
        if self._is_held_back(job) and len(alike) >= self._slots // 2:
            return False
        if not (self._callers.are_several or self._expects_others(job)):
            return True
        share = self._slots // (1 + self._callers.are_several)
        share //= 1 + (ticket.cost.row_s > _SLOW_ROW_S)
        return len(own) < share and len(running) < self._slots - 1

    def _is_held_back(self, job: Job) -> bool:
        """Bulk work leaves room for single images, where there can be any."""
        return job.is_bulk and self._has_ensemble

    def _expects_others(self, job: Job) -> bool:
        return self._has_several_keys or job.caller.subject is not None

    def _longest_call_s(self, job: Job) -> float:
        if self._callers.are_several:
            return self._shared_call_s
        own_s = _BULK_CALL_S if self._is_held_back(job) else _ONLY_KEY_CALL_S
        own_s = _ONE_OF_SEVERAL_KEYS_CALL_S if self._expects_others(job) else own_s
        return max(own_s, self._shared_call_s)

    def _batch_from(self, first: _Ticket) -> list[_Ticket]:
        """One row always goes. A fixed cost is paid anyway, so the rows may add as much again."""
        cost, batch = first.cost, list[_Ticket]()
        # Calls of one size never show what a larger one would cost, so now and then one is tried.
        is_trial = cost.needs_another_size and cost.fixed_s + cost.row_s <= _SLOW_ROW_S
        ticket: _Ticket | None = first
        rows_s, longest_s = 0.0, math.inf
        while ticket and len(batch) < first.model.batch_size:
            rows_s += ticket.cost.row_s
            longest_s = min(longest_s, self._longest_call_s(ticket.job))
            room_s = max(longest_s - cost.fixed_s, cost.fixed_s)
            if is_trial:
                room_s = max(room_s, cost.row_s) + cost.row_s
            if batch and rows_s > room_s:
                break
            self._queue.grant(ticket.job, 1)
            batch.append(ticket)
            ticket = self._queue.first(lambda other: other.model is first.model)
        return batch

    def _finished(self, call: asyncio.Task[None]) -> None:
        for ticket in self._calls.pop(call):
            self._queue.release(ticket.job, 1)
        self._dispatch()

    async def _send(self, tickets: list[_Ticket]) -> None:
        metrics.BATCH_SIZE.observe(len(tickets))
        for ticket in tickets:
            ticket.sent_at = time.perf_counter()
        try:
            answers = await self._timed_call(tickets[0].model, [ticket.row for ticket in tickets])
        except Exception as error:
            for ticket in tickets:
                if ticket.answer.done():
                    continue
                if isinstance(error, BackendError) and len(tickets) > 1:
                    await self._send([ticket])  # one row may have sunk the batch
                else:
                    ticket.answer.set_exception(error)
        else:
            for ticket, answer in zip(tickets, answers, strict=True):
                if not ticket.answer.done():
                    ticket.answered_at = time.perf_counter()
                    ticket.answer.set_result(answer)

    async def _timed_call(self, model: Model[Row, Answer], rows: list[Row]) -> list[Answer]:
        started = self._shared_clock(+1)
        try:
            answers = await model.call(rows)
        finally:
            seconds = self._shared_clock(-1) - started
        kind, *other_kinds = {model.kind_of(row) for row in rows}
        if not other_kinds:  # a mixed call does not say which rows took the time
            model.costs[kind].add(len(rows), seconds)
        return answers

    def _shared_clock(self, more_calls: int) -> float:
        """Calls that overlap in a Triton split the time evenly, so this clock slows with them."""
        now = time.monotonic()
        self._clock += (now - self._clock_read_at) / max(self._in_triton / self._tritons(), 1)
        self._in_triton, self._clock_read_at = self._in_triton + more_calls, now
        return self._clock
