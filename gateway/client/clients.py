"""The two clients, which have the same methods."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Self
from urllib.parse import quote

import httpx

from gateway.client.connection import DEFAULT_URL, Connection
from gateway.client.errors import refusal, unreachable
from gateway.client.streams import AsyncStream, Stream, VideoLines, read_reply
from gateway.client.uploads import (
    AsyncChunks,
    Chunks,
    ImageLike,
    VideoLike,
    open_video,
    post_images,
    post_video,
)
from gateway.results import (
    Analysis,
    BatchResult,
    Classes,
    Covers,
    FrameAnalysis,
    Inference,
    ModelList,
)
from gateway.system import proxies


class Client:
    """Options are the API's, by keyword. A 429 or 503 is tried again after its `Retry-After`."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        api_key: str | None = None,
        *,
        retries: int = 3,
        timeout_s: float = 180,
    ) -> None:
        self._connection = Connection.to(url, api_key, timeout_s)
        self._http = httpx.Client(**self._connection.for_http(httpx.HTTPTransport, retries))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def analyze(self, image: ImageLike, **options: Any) -> Analysis:
        return Analysis.model_validate_json(self._send(post_images("analyze", [image], options)))

    def analyze_batch(self, images: Iterable[ImageLike], **options: Any) -> BatchResult:
        return BatchResult.model_validate_json(
            self._send(post_images("analyze/batch", images, options))
        )

    def annotate(self, image: ImageLike, **options: Any) -> bytes:
        """A JPEG file."""
        return self._send(post_images("annotate", [image], options))

    def covers(self, image: ImageLike, **options: Any) -> Covers:
        """The ovals that would hide its faces."""
        return Covers.model_validate_json(self._send(post_images("covers", [image], options)))

    def classify(self, image: ImageLike, **options: Any) -> Classes:
        return Classes.model_validate_json(self._send(post_images("classify", [image], options)))

    def infer(self, model: str, image: ImageLike | list[ImageLike], **options: Any) -> Inference:
        return Inference.model_validate_json(
            self._send(post_images(_infer_route(model), _listed(image), options))
        )

    def models(self) -> ModelList:
        return ModelList.model_validate_json(self._send({"method": "GET", "url": "v1/models"}))

    def video(self, video: VideoLike, **options: Any) -> Generator[FrameAnalysis]:
        """Each sampled frame, as it is analyzed. A damaged file raises after its good frames."""
        with (
            open_video(video) as file,
            self._answer(post_video(file, Chunks(file), options)) as response,
        ):
            lines = VideoLines()
            for chunk in response.iter_bytes():
                yield from map(read_reply, lines.add(chunk))
            lines.end()

    def stream(self, **options: Any) -> Stream:
        """A connection for live frames, which keeps tracks between them. Use it in `with`."""
        return Stream(self._connection, options)

    def _send(self, request: dict[str, Any]) -> bytes:
        with self._answer(request) as response:
            return response.read()

    @contextmanager
    def _answer(self, request: dict[str, Any]) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(**request) as response:
                if not response.is_success:
                    raise refusal(
                        response.status_code, response.read(), response.headers, response.url
                    )
                yield response
        except proxies.NETWORK_ERRORS as error:
            raise unreachable(error, self._connection.url) from error


class AsyncClient:
    """`Client`, for asyncio. Files are read and pictures encoded off the event loop."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        api_key: str | None = None,
        *,
        retries: int = 3,
        timeout_s: float = 180,
    ) -> None:
        self._connection = Connection.to(url, api_key, timeout_s)
        self._http = httpx.AsyncClient(
            **self._connection.for_http(httpx.AsyncHTTPTransport, retries)
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def analyze(self, image: ImageLike, **options: Any) -> Analysis:
        return Analysis.model_validate_json(await self._post("analyze", [image], options))

    async def analyze_batch(self, images: Iterable[ImageLike], **options: Any) -> BatchResult:
        return BatchResult.model_validate_json(await self._post("analyze/batch", images, options))

    async def annotate(self, image: ImageLike, **options: Any) -> bytes:
        """A JPEG file."""
        return await self._post("annotate", [image], options)

    async def covers(self, image: ImageLike, **options: Any) -> Covers:
        """The ovals that would hide its faces."""
        return Covers.model_validate_json(await self._post("covers", [image], options))

    async def classify(self, image: ImageLike, **options: Any) -> Classes:
        return Classes.model_validate_json(await self._post("classify", [image], options))

    async def infer(
        self, model: str, image: ImageLike | list[ImageLike], **options: Any
    ) -> Inference:
        return Inference.model_validate_json(
            await self._post(_infer_route(model), _listed(image), options)
        )

    async def models(self) -> ModelList:
        return ModelList.model_validate_json(
            await self._send({"method": "GET", "url": "v1/models"})
        )

    async def video(self, video: VideoLike, **options: Any) -> AsyncGenerator[FrameAnalysis]:
        """Each sampled frame, as it is analyzed. A damaged file raises after its good frames."""
        with await asyncio.to_thread(open_video, video) as file:
            async with self._answer(post_video(file, AsyncChunks(file), options)) as response:
                lines = VideoLines()
                async for chunk in response.aiter_bytes():
                    for line in lines.add(chunk):
                        yield read_reply(line)
                lines.end()

    def stream(self, **options: Any) -> AsyncStream:
        """A connection for live frames, which keeps tracks between them. Use it in `async with`."""
        return AsyncStream(self._connection, options)

    async def _post(
        self, route: str, images: Iterable[ImageLike], options: dict[str, Any]
    ) -> bytes:
        return await self._send(await asyncio.to_thread(post_images, route, images, options))

    async def _send(self, request: dict[str, Any]) -> bytes:
        async with self._answer(request) as response:
            return await response.aread()

    @asynccontextmanager
    async def _answer(self, request: dict[str, Any]) -> AsyncIterator[httpx.Response]:
        try:
            async with self._http.stream(**request) as response:
                if not response.is_success:
                    body = await response.aread()
                    raise refusal(response.status_code, body, response.headers, response.url)
                yield response
        except proxies.NETWORK_ERRORS as error:
            raise unreachable(error, self._connection.url) from error


def _listed(image: ImageLike | list[ImageLike]) -> list[ImageLike]:
    return image if isinstance(image, list) else [image]


def _infer_route(model: str) -> str:
    return f"models/{quote(model, safe='')}/infer"
