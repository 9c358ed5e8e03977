"""Direct calls, as the scheduler batches them."""

import asyncio
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gateway.errors import BackendError, BackendTimeout, GatewayError
from gateway.scheduling.batch_scheduler import Model, Scheduler
from gateway.scheduling.callers import Job
from gateway.settings import Settings
from gateway.triton.client import Call, Reply
from gateway.triton.endpoints import Triton
from gateway.triton.spec import ModelSpec


@dataclass(frozen=True)
class _Row:
    call: Call  # of one image
    joins: object  # marks the rows of one request, which can be joined


class DirectCalls:
    def __init__(self, triton: Triton, scheduler: Scheduler, settings: Settings) -> None:
        self._triton, self._scheduler, self._settings = triton, scheduler, settings
        # Bounded, since only the names of models that exist are keys.
        self._models: dict[str, Model[_Row, Reply | GatewayError]] = {}

    async def infer(self, job: Job, spec: ModelSpec, calls: Sequence[Call]) -> list[Reply]:
        """Each call has one image, and they are alike but for their values."""
        model = self._models.setdefault(spec.name, Model(self._send, _size_class, 1))
        model.batch_size, joins = max(spec.max_batch_size, 1), object()
        replies = []
        for reply in await self._scheduler.infer(job, model, [_Row(c, joins) for c in calls]):
            if isinstance(reply, GatewayError):
                raise reply
            replies.append(reply)
        return replies

    async def _send(self, rows: list[_Row]) -> list[Reply | GatewayError]:
        """Different requests go side by side, for Triton's own batcher, and each fails alone."""
        groups = defaultdict[object, list[Call]](list)
        for row in rows:
            groups[row.joins].append(row.call)
        answers = await asyncio.gather(*map(self._send_joined, groups.values()))
        by_group = dict(zip(groups, map(iter, answers), strict=True))
        return [next(by_group[row.joins]) for row in rows]

    async def _send_joined(self, calls: list[Call]) -> Sequence[Reply | GatewayError]:
        try:
            async with asyncio.timeout(self._settings.deadline_for(len(calls))):
                client = await self._triton.client()
                if len(calls) == 1:
                    return [await client.infer(calls[0])]
                reply = await client.infer(await asyncio.to_thread(_joined, calls))
            return _split(reply, len(calls))
        except TimeoutError:
            return [BackendTimeout("Triton did not answer in time; try again.")] * len(calls)
        except GatewayError as error:
            return [error] * len(calls)


def _size_class(row: _Row) -> Hashable:
    """A model with free sides takes longer on a larger image."""
    return sum(tensor.nbytes for tensor in row.call.inputs.values()).bit_length()


def _joined(calls: list[Call]) -> Call:
    inputs = {name: np.concatenate([c.inputs[name] for c in calls]) for name in calls[0].inputs}
    return replace(calls[0], inputs=inputs)


def _split(reply: Reply, count: int) -> list[Reply]:
    if any(tensor.shape[:1] != (count,) for tensor in reply.outputs.values()):
        raise BackendError("The model's outputs lack a part for each image.")
    parts = ({name: t[at : at + 1] for name, t in reply.outputs.items()} for at in range(count))
    return [Reply(outputs, reply.version) for outputs in parts]
