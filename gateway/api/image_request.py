"""One request with images in it: admitted, read, and then worked on within its deadline."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated, BinaryIO, TypeVar

from fastapi import Depends, Request

from gateway.analysis.options import Options as AnalysisOptions
from gateway.analysis.request_image import RequestImage
from gateway.api.reading import text
from gateway.api.reading.body import read_body, spool_video, whole_text
from gateway.api.reading.chunks import body_chunks, too_large
from gateway.api.reading.upload import FORM_BYTES, Bounds, Part, Upload
from gateway.api.services import Services, caller_of, services_of
from gateway.errors import BackendTimeout, ClientLeft, GatewayError, MissingImage
from gateway.imaging.signatures import image_format
from gateway.options import RequestOptions, quoted
from gateway.results import Analysis
from gateway.scheduling.admission import Claim
from gateway.scheduling.callers import Caller, Job, JobKind
from gateway.telemetry import trace

Options = TypeVar("Options", bound=RequestOptions)


_READ_FREELY_BYTES = 1 << 20


class ImageRequest:
    def __init__(self, request: Request, services: Services, caller: Caller, claim: Claim) -> None:
        self.http = request
        self.services = services
        self.caller = caller
        self._claim_for = claim
        self._kind: JobKind = "single"

    @property
    def job(self) -> Job:
        return Job(self.caller, self._kind, trace.request_id())

    def open(self, image: bytes) -> RequestImage:
        return self.services.analyzer.open(self.job, image)

    async def analyze(self, image: bytes, options: AnalysisOptions) -> Analysis:
        with self.open(image) as opened:
            return await self.services.analyzer.analyze(opened, options)

    def _claim(self, amount: int) -> None:
        self._claim_for(self.caller, amount)

    @asynccontextmanager
    async def image(
        self, kind: type[Options], job_kind: JobKind = "single"
    ) -> AsyncIterator[tuple[bytes, Options]]:
        """The request's one image and its options. The block runs under the deadline."""
        settings = self.services.settings
        form = await self._read(Bounds(1, settings.max_image_bytes, settings.max_image_bytes))
        options = kind.parse(form.options)
        async with self.working(images=1, kind=job_kind), deadline(settings.deadline_s):
            yield await self.load(form.parts.pop()), options

    @asynccontextmanager
    async def images(
        self, kind: type[Options], job_kind: JobKind
    ) -> AsyncIterator[tuple[list[Part], Options]]:
        settings = self.services.settings
        bounds = Bounds(
            settings.max_batch_images, settings.max_image_bytes, settings.max_batch_bytes
        )
        form = await self._read(bounds, bulk=job_kind == "batch")
        options = kind.parse(form.options)
        async with self.working(images=len(form.parts), kind=job_kind):
            yield form.parts, options

    async def video(self, kind: type[Options], file: BinaryIO, claim_disk: Claim) -> Options:
        """Write the request's video to the file, claiming the disk that it takes."""
        limit, self._kind = self.services.settings.max_video_bytes, "video"
        claim = partial(claim_disk, self.caller)
        form = await self._begin(Bounds(0, limit, limit))
        kind.parse(form.options)  # a wrong query should not cost a long upload
        refusal = too_large("video", limit)
        chunks = body_chunks(self.http, self.services.settings, limit + FORM_BYTES, refusal, claim)
        await spool_video(
            self._in_turns(chunks), self.http.headers.get("content-type", ""), form, file
        )
        return kind.parse(form.options)

    async def text(self, bounds: Bounds, *, as_sent: bool = False) -> bytes:
        """The whole body, for a protocol that has its own JSON around the images."""
        self.services.work.check(self.caller, bulk=False)
        await self.services.rate_limit.spend(self.caller, 0)
        return await whole_text(self._chunks(bounds, as_sent), bounds, self._claim)

    async def load(self, part: Part) -> bytes:
        content = part.content
        if isinstance(content, GatewayError):
            raise content
        if isinstance(content, str):
            return await self.services.urls.fetch(content, self._claim)
        if not image_format(content):
            content = await text.off_the_loop(
                partial(text.image_bytes, is_text=part.is_text), content
            )
        if len(content) > (limit := self.services.settings.max_image_bytes):
            raise too_large("image", limit)
        return content

    @asynccontextmanager
    async def time_limit(self, images: int) -> AsyncIterator[None]:
        """A batch's deadline, which a shutdown brings forward."""
        async with (
            self.services.stopping.grace(),
            deadline(self.services.settings.deadline_for(images)),
        ):
            yield

    async def _begin(self, bounds: Bounds) -> Upload:
        await self.services.rate_limit.spend(self.caller, 0)
        form = Upload(bounds)
        for name, value in self.http.query_params.multi_items():
            (form.add_field if bounds.images else form.add_option)(name, value)
        return form

    async def _read(self, bounds: Bounds, *, bulk: bool = False) -> Upload:
        services, request = self.services, self.http
        services.work.check(self.caller, bulk=bulk)  # before a byte is read
        form = await self._begin(bounds)
        chunks = self._chunks(bounds)
        await read_body(chunks, request.headers.get("content-type", ""), form, self._claim)
        if not form.parts:
            others = f" It has only {quoted(list(form.options))}." if form.options else ""
            raise MissingImage(
                "The request has no image; send one as a file (curl -F image=@photo.jpg), as the "
                f'whole body, or as JSON {{"image": "<base64>"}}.{others}'
            )
        return form

    def _chunks(self, bounds: Bounds, as_sent: bool = False) -> AsyncIterator[bytes]:
        refusal = too_large("batch" if bounds.images > 1 else "image", bounds.total_bytes)
        most_bytes = bounds.as_text(bounds.total_bytes) + FORM_BYTES
        settings = self.services.settings
        return self._in_turns(
            body_chunks(self.http, settings, most_bytes, refusal, self._claim, as_sent=as_sent)
        )

    async def _in_turns(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Limits how many uploads are copied in one pass of the event loop."""
        read = 0
        async for chunk in chunks:
            yield chunk
            if (read := read + len(chunk)) > _READ_FREELY_BYTES:
                async with self.services.reading.hold(self.job):
                    await asyncio.sleep(0)

    @asynccontextmanager
    async def working(self, *, images: int, kind: JobKind = "single") -> AsyncIterator[None]:
        self._kind = kind
        with self.services.work.slot(self.caller, bulk=kind == "batch" or images > 1):
            await self.services.rate_limit.spend(self.caller, images)
            async with _while_client_waits(self.http):
                yield


@asynccontextmanager
async def deadline(seconds: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise BackendTimeout(f"There was no answer within {seconds:g} s; try again.") from None


@asynccontextmanager
async def _while_client_waits(request: Request) -> AsyncIterator[None]:
    """Cancels the block when the client leaves. After the body, that is the only message."""

    async def cancel_on_leaving(scope: asyncio.Timeout) -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as scope:
            watcher = asyncio.create_task(cancel_on_leaving(scope))
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        raise ClientLeft from None


@asynccontextmanager
async def image_request(request: Request, caller: Caller) -> AsyncIterator[ImageRequest]:
    """For a route whose protocol has its own way to name the caller."""
    services = await services_of(request)
    async with services.throttle.on_refusal(caller):
        with services.memory.lease() as claim:
            yield ImageRequest(request, services, caller, claim)


async def _image_request(request: Request) -> AsyncIterator[ImageRequest]:
    async with image_request(request, await caller_of(request)) as admitted:
        yield admitted


ImageRequestDep = Annotated[ImageRequest, Depends(_image_request)]
