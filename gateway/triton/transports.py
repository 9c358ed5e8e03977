"""Three ways to get a batch of frames to Triton, behind one interface."""

import asyncio
import mmap
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import psutil
from numpy.typing import DTypeLike

from gateway.errors import BackendError, BackendUnavailable, GatewayError
from gateway.geometry.arrays import Array
from gateway.settings import MIB
from gateway.triton.client import TritonClient
from gateway.triton.endpoints import AnyClient
from gateway.triton.faults import UNREACHABLE

_SHM = Path("/dev/shm")
# Triton's Python models pass tensors through /dev/shm too, and take their room only under load.
# They are left as much as our regions take, and this much more.
_TRITONS_OWN_BYTES = 64 * MIB


class NoSharedMemory(BackendError):
    """Triton shares our /dev/shm, and our regions would leave it too little."""


@dataclass(frozen=True)
class Buffer:
    frames: Array
    region: str | None = None


class Transport(Protocol):
    name: str

    @property
    def client(self) -> AnyClient: ...

    def buffer(self) -> AbstractContextManager[Buffer]:
        """Room for a full batch, held until Triton has answered."""

    async def close(self) -> None: ...


class InBand:
    """The frames travel in the request, as HTTP binary or gRPC."""

    def __init__(self, client: AnyClient, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.name: str = client.protocol
        self.client = client
        self._shape, self._dtype = shape, dtype
        self._free: list[Buffer] = []

    @contextmanager
    def buffer(self) -> Iterator[Buffer]:
        buffer = self._free.pop() if self._free else Buffer(np.empty(self._shape, self._dtype))
        yield buffer
        self._free.append(buffer)

    async def close(self) -> None:
        self._free.clear()


class SharedMemory:
    """The frames are written into pooled regions that Triton has mapped too."""

    name = "shm"

    def __init__(self, client: TritonClient) -> None:
        self.client = client
        self._free: list[Buffer] = []
        self._registered: list[str] = []

    @classmethod
    async def open(
        cls, client: AnyClient, shape: tuple[int, ...], dtype: DTypeLike, count: int
    ) -> Self:
        if not isinstance(client, TritonClient):
            raise BackendError("Replicas share no memory with the gateway.")
        transport = cls(client)
        try:
            await transport._release_orphans()
            await transport._check_room(count * int(np.prod(shape)) * np.dtype(dtype).itemsize)
            for _ in range(count):
                await transport._add_region(shape, np.dtype(dtype))
        except OSError as error:
            await transport.close()
            raise BackendError(f"Shared memory is not usable: {error.strerror}.") from error
        except GatewayError:
            await transport.close()
            raise
        return transport

    @contextmanager
    def buffer(self) -> Iterator[Buffer]:
        if not self._free:
            raise BackendUnavailable(UNREACHABLE)
        buffer = self._free.pop()
        # A call that timed out or lost its connection may still be reading the region, so the
        # region returns to the pool only when Triton has answered.
        try:
            yield buffer
        except GatewayError as error:
            if not isinstance(error, BackendUnavailable):
                self._free.append(buffer)
            raise
        self._free.append(buffer)

    async def close(self) -> None:
        self._free.clear()
        with suppress(GatewayError):  # registrations die with the server anyway
            while self._registered:
                await self.client.unregister_region(self._registered.pop())

    async def _check_room(self, region_bytes: int) -> None:
        needed, free = 2 * region_bytes + _TRITONS_OWN_BYTES, shutil.disk_usage(_SHM).free
        if free < needed:
            await self._add_region((1,), np.dtype(np.uint8))  # fails if Triton has its own
            raise NoSharedMemory(
                f"Shared memory needs {needed // MIB} MiB, and {free // MIB} are free; give a "
                "container --shm-size=1g."
            )

    async def _add_region(self, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> None:
        name = f"{_region_prefix()}{os.getpid()}_{secrets.token_hex(8)}"
        size = int(np.prod(shape)) * dtype.itemsize
        descriptor = os.open(_SHM / name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            # Without this, a full /dev/shm shows only later, as SIGBUS.
            await asyncio.to_thread(os.posix_fallocate, descriptor, 0, size)
            memory = mmap.mmap(descriptor, size)
            await self.client.register_region(name, size)
        finally:
            # Both sides hold their mappings, and with no name left nothing can leak or pry.
            os.close(descriptor)
            (_SHM / name).unlink()
        self._registered.append(name)
        self._free.append(Buffer(np.frombuffer(memory, dtype).reshape(shape), name))

    async def _release_orphans(self) -> None:
        """A killed worker leaves its regions mapped in Triton, and any that it was making."""
        for name in filter(_is_orphan, await self.client.region_names()):
            await self.client.unregister_region(name)
        await asyncio.to_thread(_remove_orphaned_files)


def _remove_orphaned_files() -> None:
    for file in _SHM.iterdir():
        if _is_orphan(file.name):
            with suppress(OSError):  # another worker was quicker, or it is another user's
                file.unlink()


def _is_orphan(name: str) -> bool:
    found = re.match(rf"{_region_prefix()}(\d{{1,9}})_", name)
    return found is not None and not psutil.pid_exists(int(found[1]))


def _region_prefix() -> str:
    """Process ids mean something only within their namespace."""
    return f"vision_gateway_frames_{Path('/proc/self/ns/pid').stat().st_ino}_"
