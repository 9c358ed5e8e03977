"""A video file in, and a line of JSON out for each sampled frame."""

import asyncio
import itertools
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from typing import Annotated, BinaryIO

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
from gateway.tracking.stream import Stream

router = APIRouter(tags=["Video"])

_SEND_TIMEOUT_S = 60
_LONGEST_TURN_S = 1  # so that one slow read does not hold up other videos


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
    replies = _replies(request, Stream(services.analyzer, request.job, options), pictures)
    first = await anext(replies)  # until now, an error can still have its own status
    return Ndjson(_lines(first, replies), headers={"X-Accel-Buffering": "no"})


async def _pictures(
    file: BinaryIO, options: VideoOptions, services: Services, job: Job
) -> AsyncGenerator[tuple[float, Picture]]:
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


async def _replies(
    request: ImageRequest, stream: Stream, pictures: AsyncIterator[tuple[float, Picture]]
) -> AsyncIterator[FrameAnalysis]:
    services, caller = request.services, request.caller
    for frame in itertools.count():
        trace.active().frames = frame
        async with services.stopping.grace(), until_expiry(caller):
            if (sample := await anext(pictures, None)) is None:
                return
            await services.rate_limit.spend_when_allowed(caller)
            async with deadline(services.settings.deadline_s * (2 if frame else 1)):
                reply = await _reply(stream, frame, *sample)
        yield reply


async def _reply(stream: Stream, frame: int, time_s: float, picture: Picture) -> FrameAnalysis:
    while True:
        try:
            return await stream.analyze(picture, frame, time_s)
        except BackendUnavailable:
            if not frame:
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
