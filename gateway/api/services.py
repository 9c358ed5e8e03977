"""Everything that outlives a request. The app's lifespan owns it."""

import asyncio
import ctypes
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from gateway.analysis.analyzer import Analyzer
from gateway.any_model.catalogue import Catalogue
from gateway.any_model.options import model_cards
from gateway.any_model.sessions import AnyModel
from gateway.api.keys import Keys
from gateway.api.rate_limit import RateLimit
from gateway.api.reading.urls import UrlFetcher
from gateway.backend.loader import ModelLoader
from gateway.contract.card import CardFile
from gateway.errors import BackendUnavailable, Forbidden
from gateway.imaging.decode_lanes import Decoder
from gateway.imaging.photo_decoder import PixelLimits
from gateway.scheduling.admission import ByteBudget, RequestSlots, RetryThrottle, StreamSlots
from gateway.scheduling.batch_scheduler import Scheduler
from gateway.scheduling.callers import Caller
from gateway.scheduling.fair_queue import FairSemaphore
from gateway.scheduling.memory import PixelBudget
from gateway.settings import Settings
from gateway.system.cores import usable_cores
from gateway.triton.endpoints import Triton, connect

_TRIM_EVERY_S = 5


class Stopping:
    """At shutdown, tells long work to hand over what it has before the server cuts it off."""

    def __init__(self, grace_s: float) -> None:
        self._grace_s = grace_s
        self._ends_at: float | None = None
        self._scopes: set[asyncio.Timeout] = set()

    def begin(self) -> None:
        if self._ends_at is None:
            self._ends_at = asyncio.get_running_loop().time() + self._grace_s
            for scope in self._scopes:
                scope.reschedule(self._ends_at)

    @asynccontextmanager
    async def grace(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout_at(self._ends_at) as scope:
                self._scopes.add(scope)
                try:
                    yield
                finally:
                    self._scopes.discard(scope)
        except TimeoutError:
            raise stopped() from None


def stopped() -> BackendUnavailable:
    return BackendUnavailable("The gateway is stopping; send it again.")


async def malloc_trim_forever() -> None:
    """Hands freed memory back, which glibc would keep. Other allocators need no such call."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if os.name == "posix" else None
    while trim:
        await asyncio.sleep(_TRIM_EVERY_S)
        await asyncio.to_thread(trim, 0)


@dataclass(frozen=True)
class Services:
    settings: Settings
    keys: Keys
    rate_limit: RateLimit
    throttle: RetryThrottle
    work: RequestSlots
    streams: StreamSlots
    memory: ByteBudget
    disk: ByteBudget
    reading: FairSemaphore  # large uploads that are read in one pass of the event loop
    video_decoding: FairSemaphore
    stopping: Stopping
    triton: Triton
    urls: UrlFetcher
    loader: ModelLoader
    analyzer: Analyzer
    catalogue: Catalogue
    any_model: AnyModel


@asynccontextmanager
async def open_services(settings: Settings) -> AsyncIterator[Services]:
    card_file = CardFile.read(settings.model_card)
    limits = PixelLimits(
        int(settings.max_jpeg_megapixels * 1e6), int(settings.max_megapixels * 1e6)
    )
    threads = -(-usable_cores() // settings.workers)
    async with AsyncExitStack() as stack:
        decoder = Decoder(limits, int(settings.decode_megapixels * 1e6), threads)
        stack.callback(decoder.close)
        triton, urls = connect(settings), UrlFetcher(settings)
        scheduler = Scheduler(settings, lambda: triton.count)
        loader = ModelLoader(triton, scheduler, settings, card_file.ensemble)
        catalogue = Catalogue(triton, settings, card_file.ensemble)
        for resource in (triton, urls, loader):
            stack.push_async_callback(resource.close)
        for chore in (loader.watch(), malloc_trim_forever()):
            stack.callback(asyncio.create_task(chore).cancel)
        yield Services(
            settings=settings,
            keys=Keys(settings.keys),
            rate_limit=RateLimit(settings),
            throttle=RetryThrottle(),
            work=RequestSlots(settings),
            memory=ByteBudget(settings.max_buffered_bytes),
            streams=StreamSlots(settings),
            disk=ByteBudget(settings.max_spooled_bytes // settings.workers),
            reading=FairSemaphore(2),
            video_decoding=FairSemaphore(threads),
            stopping=Stopping(settings.deadline_s),
            triton=triton,
            urls=urls,
            loader=loader,
            analyzer=Analyzer(decoder, loader, PixelBudget(settings)),
            catalogue=catalogue,
            any_model=AnyModel(
                triton, scheduler, catalogue, decoder, model_cards(card_file), settings
            ),
        )


async def services_of(connection: HTTPConnection) -> Services:
    services: Services = connection.state.services
    return services


async def caller_of(connection: HTTPConnection) -> Caller:
    """Refuses a request that needs a key and has none."""
    return (await services_of(connection)).keys.identify(connection)


async def key_holder(connection: HTTPConnection) -> Caller:
    """Refuses a token too."""
    if (caller := await caller_of(connection)).subject is not None:
        raise Forbidden("A token can only analyze and stream; this route needs a key.")
    return caller


ServicesDep = Annotated[Services, Depends(services_of)]
