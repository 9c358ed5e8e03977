"""One version of one model in Triton: its health, and the transport that leads to it."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from gateway.contract.inputs import CROPS
from gateway.errors import (
    BackendError,
    BackendTimeout,
    BackendUnavailable,
    GatewayError,
    Overloaded,
    UnknownModel,
)
from gateway.geometry.arrays import Array, Tensors
from gateway.scheduling.batch_scheduler import Model, Scheduler
from gateway.scheduling.callers import OWN_JOB, Job
from gateway.settings import Settings
from gateway.telemetry import trace
from gateway.triton.client import MOST_CALL_BYTES, Call, dtype_of
from gateway.triton.endpoints import AnyClient
from gateway.triton.spec import ModelSpec, TensorSpec
from gateway.triton.transports import InBand, NoSharedMemory, SharedMemory, Transport

logger = logging.getLogger(__name__)


class Health:
    """What a model's calls say of it. Triton reports ready even with a model dead or hung."""

    def __init__(self, stall_s: float) -> None:
        self._stall_s = stall_s
        self.lost = False  # the model must be opened anew
        self.doubted = False  # it failed on an image, and only a probe can tell which is at fault
        self._fault: GatewayError | None = None
        self._calls = 0
        self._quiet_since = time.monotonic()  # the last answer, or the call that ended a rest

    @property
    def fault(self) -> GatewayError | None:
        if self._calls and self._quiet_s > self._stall_s:
            return BackendTimeout(f"Triton has answered nothing for {self._stall_s:g} s.")
        return self._fault

    @property
    def idle_s(self) -> float:
        return 0 if self._calls else self._quiet_s

    @property
    def _quiet_s(self) -> float:
        return time.monotonic() - self._quiet_since

    def proved(self) -> None:
        self._fault, self.doubted = None, False

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Around each call."""
        if not self._calls:
            self._quiet_since = time.monotonic()
        self._calls += 1
        try:
            yield
        except UnknownModel:
            self.lost = True
            raise
        except (BackendUnavailable, BackendTimeout) as error:
            self._fault, self.lost = error.detached(), True
            raise
        except BackendError:
            self.doubted, self._quiet_since = True, time.monotonic()
            raise
        else:
            self._quiet_since = time.monotonic()
        finally:
            self._calls -= 1


class ModelReplaced(BackendUnavailable):
    """Triton no longer has this version, and may have a newer one."""


@dataclass(frozen=True)
class Row:
    """One image's share of a call."""

    write: Callable[[Array], None]  # puts the image in its place in the batch
    inputs: Tensors  # of which the model is sent those that it declares
    outputs: Sequence[str]
    only_copies: bool = False  # `write` is quicker than the hop to a thread
    request_id: str = field(default_factory=trace.request_id)


class LoadedModel:
    def __init__(
        self,
        spec: ModelSpec,
        image: TensorSpec,
        batch_size: int,
        transport: Transport,
        scheduler: Scheduler,
        settings: Settings,
    ) -> None:
        self._spec, self._image, self._settings = spec, image, settings
        self.transport = transport
        self._scheduler = scheduler
        self._model = Model(self._call, _kind, batch_size, image.name == CROPS)
        self.health = Health(min(settings.triton_stall_s, settings.deadline_s))

    @classmethod
    async def open(
        cls,
        spec: ModelSpec,
        image: TensorSpec,
        trial: Row,
        clients: Sequence[AnyClient],
        scheduler: Scheduler,
        settings: Settings,
    ) -> Self:
        """On the fastest allowed transport that carries the trial."""
        shape, dtype = (_batch_size(spec, image), *image.dims), dtype_of(image.datatype)
        ways = [(client, False) for client in clients if settings.transport != "shm"]
        if settings.transport in ("auto", "shm"):
            ways.insert(0, (clients[0], True))
        for client, shared in ways:
            transport: Transport = InBand(client, shape, dtype)
            try:
                if shared:
                    transport = await SharedMemory.open(client, shape, dtype, settings.triton_calls)
                model = cls(spec, image, shape[0], transport, scheduler, settings)
                await model.infer(OWN_JOB, [trial])
            except GatewayError as error:
                await transport.close()
                if isinstance(error, Overloaded | BackendTimeout | ModelReplaced):
                    raise  # not the transport's fault, so no reason to settle for a slower one
                level = logging.DEBUG
                if isinstance(error, NoSharedMemory):
                    # Each step keeps room there for its largest call, so batches would fill it.
                    level, shape = logging.WARNING, (1, *image.dims)
                name = "shm" if shared else client.protocol
                logger.log(level, "Transport %s is not used: %s", name, error)
                failure = error
            else:
                return model
        if settings.transport == "shm" and not isinstance(
            failure, NoSharedMemory | BackendUnavailable
        ):
            raise BackendError(
                "Shared memory does not work: Triton must see the gateway's /dev/shm, and from "
                "26.04 it needs --allow-client-shm=true. Or use --transport auto."
            ) from failure
        raise failure

    async def infer(self, job: Job, rows: Sequence[Row]) -> list[Tensors]:
        try:
            return await self._scheduler.infer(job, self._model, rows)
        except UnknownModel:
            raise ModelReplaced("Triton no longer has the model; try again shortly.") from None

    async def close(self) -> None:
        await self._scheduler.drain(self._model)
        await self.transport.close()

    async def _call(self, batch: list[Row]) -> list[Tensors]:
        with self.health.watching():  # checked here, since its requests may all have timed out
            return await self._ask_triton(batch)

    async def _ask_triton(self, batch: list[Row]) -> list[Tensors]:
        spec = self._spec
        declared = [name for name in batch[0].inputs if name in spec.inputs]
        inputs = {name: np.stack([row.inputs[name] for row in batch]) for name in declared}
        outputs = sorted({name for row in batch for name in row.outputs})
        ids = ",".join(dict.fromkeys(row.request_id for row in batch))
        try:
            async with asyncio.timeout(self._settings.deadline_for(len(batch))):
                with self.transport.buffer() as buffer:
                    inputs[self._image.name] = await _written(batch, buffer.frames)
                    regions = {self._image.name: buffer.region} if buffer.region else {}
                    call = Call(spec.name, inputs, outputs, spec.version, ids, regions=regions)
                    tensors = (await self.transport.client.infer(call)).outputs
        except TimeoutError:
            raise BackendTimeout("Triton did not answer in time; try again.") from None
        for name, tensor in tensors.items():  # a Python model may answer against its own config
            if tensor is None or tensor.shape[:1] != (len(batch),):
                raise BackendError(f"The model's output '{name}' lacks a part for each image.")
        return [{name: tensors[name][at] for name in row.outputs} for at, row in enumerate(batch)]


def _kind(row: Row) -> frozenset[str]:
    return frozenset(row.outputs)


async def _written(batch: list[Row], room: Array) -> Array:
    def write_all() -> None:
        for row, place in zip(batch, room, strict=False):
            row.write(place)

    if batch[0].only_copies:
        write_all()
    else:
        await asyncio.to_thread(write_all)
    return room[: len(batch)]


def _batch_size(spec: ModelSpec, image: TensorSpec) -> int:
    image_bytes = math.prod(image.dims) * dtype_of(image.datatype).itemsize
    return max(min(spec.max_batch_size, MOST_CALL_BYTES // image_bytes), 1)
