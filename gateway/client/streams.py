"""Live frames over a WebSocket, sync and async, and the lines that a video is answered with."""

import asyncio
import json
import threading
from contextlib import ExitStack, suppress
from socket import SHUT_RDWR
from typing import Any, Self

import httpx
import websockets.asyncio.client
import websockets.sync.client
from websockets.exceptions import ConnectionClosed, InvalidStatus, InvalidURI, WebSocketException

from gateway.client.connection import Connection
from gateway.client.errors import ApiError, refusal, unreachable
from gateway.client.uploads import ImageLike, as_file
from gateway.results import FrameAnalysis, StreamError

_SOCKET_FAULTS = (OSError, WebSocketException)  # a timeout is an OSError


def read_reply(message: str | bytes) -> FrameAnalysis:
    try:
        reply = json.loads(message)
        if "error" not in reply:
            return FrameAnalysis.model_validate(reply)
        failure = StreamError.model_validate(reply)
    except (ValueError, TypeError):
        raise ApiError("unexpected_response", "The server's reply is not an analysis.") from None
    error = ApiError.of(failure.error)
    error.frame, error.dropped = failure.frame, failure.dropped
    raise error


class VideoLines:
    """Only the last line tells a whole answer from one that was cut short."""

    def __init__(self) -> None:
        self._rest, self._done = b"", False

    def add(self, chunk: bytes) -> list[bytes]:
        """The frames' lines that this chunk completes."""
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        self._done = self._done or (bool(lines) and lines[-1].startswith(b'{"done"'))
        return lines[:-1] if self._done else lines

    def end(self) -> None:
        if not self._done:
            raise ApiError("unreachable", "The gateway's answer stopped before the video's end.")


class Stream:
    """An `ApiError` with a `frame` costs only that frame. After any other, `closed` is true."""

    def __init__(self, connection: Connection, options: dict[str, Any]) -> None:
        self._url, self._timeout_s = connection.url, connection.timeout_s
        arguments, self._opened = connection.for_websocket("stream", options), ExitStack()
        try:
            self._socket = self._opened.enter_context(websockets.sync.client.connect(**arguments))
        except _SOCKET_FAULTS as error:
            raise _not_opened(error, self._url) from error
        self.closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.closed = True
        self._opened.close()

    def analyze(self, image: ImageLike, time_s: float | None = None) -> FrameAnalysis:
        """Send a frame, and wait for its reply."""
        self.send(image, time_s)
        return self.receive()

    def send(self, image: ImageLike, time_s: float | None = None) -> None:
        """Without waiting. A failure shows at the next `receive`, which can say why."""
        self._send(*_clock(time_s), as_file(image)[1])

    def keep_open(self, time_s: float) -> None:
        """While there are no frames to send, so that the gateway keeps the stream's tracks."""
        self._send(*_clock(time_s))

    def close_alarm(self, track_id: int) -> None:
        """The next frame's reply lists it in `closed_alarms`."""
        self._send(json.dumps({"close_alarm": track_id}))

    def receive(self) -> FrameAnalysis:
        try:
            return read_reply(self._socket.recv(self._timeout_s))
        except _SOCKET_FAULTS as error:
            self.close()
            raise unreachable(error, self._url) from error
        except ApiError as error:
            if error.frame is None:
                self.close()
            raise

    def _send(self, *messages: str | bytes) -> None:
        # Sending has no timeout of its own, and blocks for ever once a frozen peer's buffers fill.
        timer = threading.Timer(self._timeout_s, self._cut)
        timer.start()
        try:
            with suppress(ConnectionClosed):
                for message in messages:
                    self._socket.send(message)
        finally:
            timer.cancel()

    def _cut(self) -> None:
        with suppress(OSError):
            self._socket.socket.shutdown(SHUT_RDWR)


class AsyncStream:
    """`Stream`, for asyncio. It connects at `async with`."""

    def __init__(self, connection: Connection, options: dict[str, Any]) -> None:
        self._url, self._timeout_s = connection.url, connection.timeout_s
        self._arguments = connection.for_websocket("stream", options)
        self.closed = True

    async def __aenter__(self) -> Self:
        try:
            self._socket = await websockets.asyncio.client.connect(**self._arguments)
        except _SOCKET_FAULTS as error:
            raise _not_opened(error, self._url) from error
        self.closed = False
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self.closed = True
        await self._socket.close()

    async def analyze(self, image: ImageLike, time_s: float | None = None) -> FrameAnalysis:
        await self.send(image, time_s)
        return await self.receive()

    async def send(self, image: ImageLike, time_s: float | None = None) -> None:
        _, data = await asyncio.to_thread(as_file, image)
        await self._send(*_clock(time_s), data)

    async def keep_open(self, time_s: float) -> None:
        await self._send(*_clock(time_s))

    async def close_alarm(self, track_id: int) -> None:
        await self._send(json.dumps({"close_alarm": track_id}))

    async def receive(self) -> FrameAnalysis:
        try:
            async with asyncio.timeout(self._timeout_s):
                return read_reply(await self._socket.recv())
        except _SOCKET_FAULTS as error:
            await self.close()
            raise unreachable(error, self._url) from error
        except ApiError as error:
            if error.frame is None:
                await self.close()
            raise

    async def _send(self, *messages: str | bytes) -> None:
        try:
            with suppress(ConnectionClosed):
                async with asyncio.timeout(self._timeout_s):
                    for message in messages:
                        await self._socket.send(message)
        except TimeoutError:
            self._socket.transport.abort()


def _clock(time_s: float | None) -> list[str]:
    return [] if time_s is None else [json.dumps({"time_s": float(time_s)})]


def _not_opened(error: Exception, url: httpx.URL) -> ApiError:
    if isinstance(error, InvalidStatus):
        response = error.response
        return refusal(response.status_code, bytes(response.body), response.headers, url)
    if isinstance(error, InvalidURI):
        return ApiError("unreachable", f"The gateway's address is wrong ({error.msg}).")
    return unreachable(error, url)
