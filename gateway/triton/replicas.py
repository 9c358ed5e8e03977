"""Many Tritons behind one DNS name, as a headless Service gives them. Calls go to the least busy.

gRPC's own balancer asks DNS again only when a connection breaks, so it would miss a new replica.
It also could not keep a sequence on one replica, or keep unlike replicas apart.
"""

import asyncio
import contextvars
import logging
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar
from urllib.parse import urlsplit

from gateway.errors import BackendUnavailable, GatewayError, UnknownModel
from gateway.settings import Settings
from gateway.triton.client import Call, Endpoint, ModelStatistics, Reply, TritonClient
from gateway.triton.faults import UNREACHABLE, ModelNotLoaded, SequenceExpired
from gateway.triton.secret import secret_to_send
from gateway.triton.spec import ModelSpec

logger = logging.getLogger(__name__)

Answer = TypeVar("Answer")

_CHECK_EVERY_S = 1.0
_FIRST_ANSWER_S = 3.0
_MOST_REPLICAS = 256


@dataclass(eq=False)
class _Replica:
    address: str
    client: TritonClient
    is_listed: bool = True  # one that DNS has dropped still finishes its calls and its sequences
    fault: GatewayError | None = field(default_factory=lambda: BackendUnavailable(UNREACHABLE))
    ensemble: ModelSpec | None = None
    calls: set[asyncio.Timeout] = field(default_factory=set)
    called_at: float = 0.0

    async def ask(self, question: Callable[[TritonClient], Awaitable[Answer]]) -> Answer:
        self.called_at = time.monotonic()
        try:
            async with asyncio.timeout(None) as call:
                self.calls.add(call)
                try:
                    return await question(self.client)
                finally:
                    self.calls.discard(call)
        except TimeoutError:
            raise BackendUnavailable(UNREACHABLE) from None

    async def check(self, settings: Settings) -> None:
        ensemble = settings.ensemble
        try:
            self.client.secret = await asyncio.to_thread(secret_to_send, settings)
            if not await self.client.is_live():
                raise BackendUnavailable(UNREACHABLE)
            try:
                self.ensemble = await self.client.spec(ensemble) if ensemble else None
            except (UnknownModel, ModelNotLoaded):
                self.ensemble = None
            self.fault = None
        except Exception as error:  # one replica's odd answer must not end the others' checks
            if isinstance(error, GatewayError):
                self.fault = error.detached()
            else:
                logger.exception("The check of Triton at %s failed", self.address)
                self.fault = BackendUnavailable(UNREACHABLE)
            while self.calls:  # a lost machine ends no connection, so they would wait in vain
                self.calls.pop().reschedule(0)


class Replicas:
    """Make it inside the running loop."""

    def __init__(self, endpoint: Endpoint, settings: Settings) -> None:
        self._name, self._settings = urlsplit(f"//{endpoint.address}"), settings
        self._known: dict[str, _Replica] = {}
        self._in_use = ReplicaGroup(self._known, None)
        self._has_answered = asyncio.Event()
        self._following = asyncio.create_task(self._follow_dns(), context=contextvars.Context())

    @property
    def count(self) -> int:
        return max(len(self._in_use.members()), 1)

    def uses(self, client: object) -> bool:
        return client == self._in_use

    async def live_clients(self) -> list["ReplicaGroup"]:
        return [await self.client()]

    async def client(self) -> "ReplicaGroup":
        with suppress(TimeoutError):
            await asyncio.wait_for(self._has_answered.wait(), _FIRST_ANSWER_S)
        self._choose()
        if not self._in_use.members():
            faults = (replica.fault for replica in self._known.values() if replica.fault)
            raise next(faults, BackendUnavailable(UNREACHABLE)).detached()
        return self._in_use

    async def close(self) -> None:
        self._following.cancel()
        await asyncio.wait([self._following])

    def _choose(self) -> None:
        """The most replicas that are alike. On a tie, the group in use stays."""
        live = [replica for replica in self._known.values() if not replica.fault]

        def merit(group: ReplicaGroup) -> tuple[bool, int, bool]:
            listed = sum(replica.is_listed for replica in group.members())
            return group.ensemble is not None, listed, group == self._in_use

        groups = (ReplicaGroup(self._known, replica.ensemble) for replica in live)
        self._in_use = max(groups, key=merit, default=self._in_use)

    async def _follow_dns(self) -> None:
        async with asyncio.TaskGroup() as checks:
            while True:
                with suppress(OSError, UnicodeError):  # while DNS fails, the last list stands
                    listed = await asyncio.to_thread(self._addresses)
                    for address, replica in self._known.items():
                        replica.is_listed = address in listed
                    for address in listed - self._known.keys():
                        client = TritonClient(Endpoint("grpc", address))
                        self._known[address] = _Replica(address, client)
                        checks.create_task(self._follow(self._known[address]))
                await asyncio.sleep(_CHECK_EVERY_S)

    def _addresses(self) -> set[str]:
        found = socket.getaddrinfo(self._name.hostname, self._name.port, type=socket.SOCK_STREAM)
        hosts = sorted({str(address[0]) for *_, address in found})[:_MOST_REPLICAS]
        return {(f"[{host}]" if ":" in host else host) + f":{self._name.port}" for host in hosts}

    async def _follow(self, replica: _Replica) -> None:
        was_live = False
        try:
            while replica.is_listed or was_live:
                await replica.check(self._settings)
                self._choose()
                if was_live != (was_live := replica.fault is None):
                    self._has_answered.set()
                    logger.info(
                        "Triton at %s %s", replica.address, "joined" if was_live else "left"
                    )
                await asyncio.sleep(_CHECK_EVERY_S)
        finally:
            del self._known[replica.address]
            await replica.client.close()


@dataclass(frozen=True)
class ReplicaGroup:
    """Those with the same ensemble, as one client.

    A rollout can change the frame, the labels or the thresholds under one version number, and an
    answer that is read by another replica's config would be wrong.
    """

    known: dict[str, _Replica] = field(compare=False)
    ensemble: ModelSpec | None
    protocol: Literal["grpc"] = "grpc"

    def members(self) -> list[_Replica]:
        alike = [r for r in self.known.values() if not r.fault and r.ensemble == self.ensemble]
        return [replica for replica in alike if replica.is_listed] or alike

    async def spec(self, model: str, version: str = "") -> ModelSpec:
        return (await self._ask_any(lambda client: client.spec(model, version)))[1]

    async def index(self) -> dict[str, str | None]:
        return (await self._ask_any(TritonClient.index))[1]

    async def statistics(self) -> list[ModelStatistics]:
        members = self.members()
        answers = await asyncio.gather(*(r.ask(TritonClient.statistics) for r in members))
        pairs = zip(members, answers, strict=True)
        return [replace(one, replica=replica.address) for replica, some in pairs for one in some]

    async def infer(self, call: Call) -> Reply:
        if not (call.sequence and call.sequence.replica):
            address, reply = await self._ask_any(lambda client: client.infer(call))
            return replace(reply, replica=address)
        if (replica := self.known.get(call.sequence.replica)) and not replica.fault:
            with suppress(BackendUnavailable):
                reply = await replica.ask(lambda client: client.infer(call))
                return replace(reply, replica=replica.address)
        raise SequenceExpired("The Triton that held the model's sequence is gone.")

    async def _ask_any(
        self, question: Callable[[TritonClient], Awaitable[Answer]]
    ) -> tuple[str, Answer]:
        """Two at most, so that a call which kills a Triton cannot kill them all."""
        failure: GatewayError = BackendUnavailable(UNREACHABLE)
        if not (members := self.members()) and not all(r.fault for r in self.known.values()):
            failure = UnknownModel("Triton's models have just changed; try again.")
        for replica in sorted(members, key=lambda r: (len(r.calls), r.called_at))[:2]:
            try:
                if not replica.fault:
                    return replica.address, await replica.ask(question)
            except BackendUnavailable as error:
                failure = error
        raise failure
