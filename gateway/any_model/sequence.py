"""One sequence on a stateful model. The gateway owns its correlation ID and its flags."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from gateway.errors import GatewayError, Overloaded
from gateway.triton.client import Call, Reply, SequenceStep
from gateway.triton.faults import SequenceExpired
from gateway.triton.spec import ModelSpec

_END_TIMEOUT_S = 10


class Slots:
    """Triton makes a sequence beyond a model's slots wait, with no error, so we count them."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._taken = Counter[str]()

    @contextmanager
    def hold(self, models: list[ModelSpec]) -> Iterator[None]:
        for model in models:
            if self._taken[model.name] >= max((model.sequence_slots or 0) // self._workers, 1):
                raise Overloaded(
                    "The model has no free slot for another sequence; try again later."
                )
        names = {model.name for model in models}
        self._taken.update(names)
        try:
            yield
        finally:
            self._taken.subtract(names)


class Sequence:
    def __init__(
        self, infer: Callable[[list[Call]], Awaitable[list[Reply]]], *, text_ids: bool
    ) -> None:
        self._infer, self._text_ids = infer, text_ids
        self._open: Call | None = None  # the last call, while Triton may still hold its sequence
        self._sound = False
        self._begun = False

    async def send(self, call: Call, *, last: bool) -> tuple[Reply, bool]:
        """The reply, and whether the state was lost since the frame before."""
        if self._sound and self._open and self._open.sequence:
            with suppress(SequenceExpired):
                step = replace(self._open.sequence, start=False, end=last)
                return await self._step(call, step), False
            self._open = None
        await self.end()  # after a failure, nobody knows what state Triton kept
        restarted, self._begun = self._begun, True
        number = secrets.randbelow(2**31 - 1) + 1  # fits a model that takes its ID as INT32
        step = SequenceStep(str(number) if self._text_ids else number, start=True, end=last)
        return await self._step(call, step), restarted

    async def end(self) -> None:
        """END can only travel with a request, so the last frame goes once more."""
        call, self._open = self._open, None
        if call and call.sequence:
            with suppress(GatewayError, TimeoutError):
                async with asyncio.timeout(_END_TIMEOUT_S):
                    ending = replace(call.sequence, start=False, end=True)
                    await self._infer([replace(call, sequence=ending)])

    async def _step(self, call: Call, step: SequenceStep) -> Reply:
        call = replace(call, sequence=step)
        self._open, self._sound = None if step.end else call, False
        (reply,) = await self._infer([call])
        if self._open:
            self._open = replace(call, sequence=replace(step, replica=reply.replica))
        self._sound = True
        return reply
