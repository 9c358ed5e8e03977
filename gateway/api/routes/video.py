"""A video file in, and a line of JSON out for each sampled frame."""

import asyncio
import tempfile
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Annotated, BinaryIO, Self, TypeVar

from fastapi import APIRouter, Depends
from fastapi.responses import StreamingResponse
from starlette.types import Message, Send

from gateway.api.image_request import ImageRequest, ImageRequestDep, deadline
from gateway.api.keys import until_expiry
from gateway.api.openapi import video_route
from gateway.api.responses import problem_of
from gateway.api.services import Services
from gateway.errors import BackendUnavailable, GatewayError
from gateway.imaging.picture import Picture
from gateway.imaging.video import sample_video
from gateway.results import FrameAnalysis, StreamError
from gateway.scheduling.callers import Job
from gateway.telemetry import trace
from gateway.tracking.options import VideoOptions
from gateway.tracking.stream import FirstLook, Stream

router = APIRouter(tags=["Video"])

_SEND_TIMEOUT_S = 60
_LONGEST_TURN_S = 1  # so that one slow read does not hold up other videos
_MOST_AHEAD, _MOST_BYTES_AHEAD, _QUICK_LOOK_S = 16, 48 << 20, 1

T = TypeVar("T")
Sample = tuple[float, Picture]


async def _cleanup() -> AsyncIterator[AsyncExitStack]:
    """Closed once the response has ended, or the client has left."""
    async with AsyncExitStack() as stack:
        yield stack


class Ndjson(StreamingResponse):
    media_type = "application/x-ndjson"

    async def stream_response(self, send: Send) -> None:
        async def send_or_give_up(message: Message) -> None:
            async with asyncio.timeout(_SEND_TIMEOUT_S):  # a client that never reads
                await send(message)

        with suppress(TimeoutError):
            await super().stream_response(send_or_give_up)


@router.post(
    "/v1/video",
    response_class=Ndjson,
    responses={
        200: {
            "model": FrameAnalysis,
            "description": 'A line a frame, then `{"done": true}` or `{"error": …}`.',
        }
    },
    openapi_extra=video_route(VideoOptions),
)
async def analyze_video(
    request: ImageRequestDep, cleanup: Annotated[AsyncExitStack, Depends(_cleanup)]
) -> Ndjson:
    """Analyze a video file, with track ids and fall events."""
    services = request.services
    services.streams.check(request.caller)
    file = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    options = await request.video(VideoOptions, file, cleanup.enter_context(services.disk.lease()))
    # Taken after the upload, so a slow upload holds no slot.
    cleanup.enter_context(services.streams.slot(request.caller))
    pictures = _pictures(file, options, services, request.job)
    cleanup.push_async_callback(pictures.aclose)
    cleanup.push_async_callback((marked := _with_is_last(pictures)).aclose)
    replies = _Replies(request, Stream(services.analyzer, request.job, options), marked)
    cleanup.push_async_callback(replies.close)
    first = await anext(replies)  # until now, an error can still have its own status
    return Ndjson(_lines(first, replies), headers={"X-Accel-Buffering": "no"})


async def _pictures(
    file: BinaryIO, options: VideoOptions, services: Services, job: Job
) -> AsyncGenerator[Sample]:
    """On a thread of its own, so the decoder is closed only after the frame in hand."""
    most_pixels = int(services.settings.max_video_megapixels * 1e6)
    samples = sample_video(file, options.fps, most_pixels, options.aspect_ratio)
    loop, thread = asyncio.get_running_loop(), ThreadPoolExecutor(1, "video")
    try:
        while True:
            async with services.video_decoding.hold(job):
                decoding = loop.run_in_executor(thread, next, samples, None)
                with suppress(TimeoutError):
                    await asyncio.wait_for(asyncio.shield(decoding), _LONGEST_TURN_S)
            if (sample := await decoding) is None:
                return
            yield sample
    finally:
        thread.submit(samples.close)
        thread.shutdown(wait=False)


async def _with_is_last(samples: AsyncIterator[Sample]) -> AsyncGenerator[tuple[Sample, bool]]:
    """The last of a shot, that is, since the tracks end at a cut too."""
    held = await anext(samples, None)
    while held:
        try:
            following = await anext(samples, None)
        except GatewayError:  # the frame before the damage is still answered
            yield held, True
            raise
        yield held, following is None or following[1].follows_a_cut
        held = following


class _Replies:
    """Several frames are on their way to Triton at once, and they are followed in their order."""

    def __init__(
        self, request: ImageRequest, stream: Stream, pictures: AsyncIterator[tuple[Sample, bool]]
    ) -> None:
        self._services, self._caller = request.services, request.caller
        self._stream, self._pictures = stream, pictures
        self._looks: deque[asyncio.Task[tuple[FirstLook, bool] | None]] = deque()
        self._reading = asyncio.Lock()
        self._frame, self._ahead = 0, 1

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> FrameAnalysis:
        trace.active().frames = self._frame
        while len(self._looks) < self._ahead:
            self._looks.append(asyncio.create_task(self._look()))
        async with self._services.stopping.grace(), until_expiry(self._caller):
            if (looked := await self._looks[0]) is None:
                raise StopAsyncIteration
            look, is_last = looked
            self._looks.popleft()
            reply = await self._patiently(partial(self._stream.follow, look, self._frame))
            if reply.bodies is not None and is_last:
                await self._patiently(partial(self._stream.settle, look, reply))
        self._frame += 1
        return reply

    async def close(self) -> None:
        for look in self._looks:
            look.cancel()
        await asyncio.gather(*self._looks, return_exceptions=True)

    async def _look(self) -> tuple[FirstLook, bool] | None:
        async with self._reading:
            if (sample := await anext(self._pictures, None)) is None:
                return None
            await self._services.rate_limit.spend_when_allowed(self._caller)
        ((time_s, picture), is_last), started = sample, time.monotonic()
        look = await self._patiently(partial(self._stream.look, picture, time_s))
        # Where Triton is slow or shared, more frames would only wait, and miss their deadlines.
        ahead = self._ahead + 1 if time.monotonic() - started < _QUICK_LOOK_S else self._ahead // 2
        self._ahead = max(min(ahead, _MOST_AHEAD, _MOST_BYTES_AHEAD // picture.pixels.nbytes), 1)
        return look, is_last

    async def _patiently(self, work: Callable[[], Awaitable[T]]) -> T:
        async with deadline(self._services.settings.deadline_s * (2 if self._frame else 1)):
            while True:
                try:
                    return await work()
                except BackendUnavailable:
                    if not self._frame:
                        raise
                    await asyncio.sleep(1)  # a restart of Triton should not cost the upload


async def _lines(first: FrameAnalysis, rest: AsyncIterator[FrameAnalysis]) -> AsyncIterator[str]:
    yield first.model_dump_json() + "\n"
    try:
        async for reply in rest:
            yield reply.model_dump_json() + "\n"
    except GatewayError as error:
        yield _error_line(error)
    else:
        yield '{"done": true}\n'


def _error_line(error: GatewayError) -> str:
    return StreamError(error=problem_of(error)).model_dump_json(include={"error"}) + "\n"
