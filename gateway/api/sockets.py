"""What the WebSocket routes share: admission, frame times, and errors as messages."""

import asyncio
import json
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from fastapi import WebSocket, WebSocketDisconnect

from gateway.api.keys import until_expiry
from gateway.api.reading.upload import Bounds, Upload
from gateway.api.responses import problem_of
from gateway.api.services import Services, services_of
from gateway.errors import ClientLeft, GatewayError, InvalidOption, UploadTimeout
from gateway.options import RequestOptions
from gateway.results import Result, StreamError
from gateway.scheduling.callers import Job, JobKind
from gateway.telemetry import trace

Options = TypeVar("Options", bound=RequestOptions)
_SUBPROTOCOL = "vision-gateway"
_POLICY_VIOLATION, _TRY_AGAIN_LATER = 1008, 1013
_MOST_CLOSINGS = 512


@dataclass(frozen=True)
class Arrival:
    frame: int
    data: bytes
    time_s: float


class Socket:
    def __init__(self, websocket: WebSocket, services: Services) -> None:
        self._websocket = websocket
        self.services = services
        self.caller = services.keys.identify(websocket)
        self._opened = time.monotonic()
        self._frames = trace.active().frames = 0
        self._clock_offset = 0.0  # the client's clock, less ours
        self._given_time: float | None = None
        self.alarms_to_close: deque[int] = deque(maxlen=_MOST_CLOSINGS)  # track ids

    @asynccontextmanager
    async def admitted(self) -> AsyncIterator[None]:
        """Holds one of the streams, for as long as the caller's token lasts."""
        with self.services.streams.slot(self.caller):
            async with until_expiry(self.caller):
                yield

    def job(self, kind: JobKind) -> Job:
        return Job(self.caller, kind, trace.request_id())

    def options(self, kind: type[Options]) -> Options:
        form = Upload(Bounds(0, 0, 0))
        for name, value in self._websocket.query_params.multi_items():
            form.add_option(name, value)
        return kind.parse(form.options)

    async def send(self, result: Result) -> None:
        try:  # a client that never reads would hold its stream for ever
            async with asyncio.timeout(self.services.settings.stream_idle_s):
                await self._websocket.send_text(result.model_dump_json())
        except (WebSocketDisconnect, RuntimeError, TimeoutError):
            raise ClientLeft from None

    async def send_error(self, error: GatewayError, frame: int | None, dropped: int = 0) -> None:
        await self.send(StreamError(error=problem_of(error), frame=frame, dropped=dropped))

    async def next_frame(self) -> Arrival:
        """A text message before a frame gives its time, and any message keeps the stream open."""
        idle_s = self.services.settings.stream_idle_s
        while True:
            try:
                async with asyncio.timeout(idle_s):
                    message = await self._websocket.receive()
            except TimeoutError:
                raise UploadTimeout(
                    f"The stream was idle for {idle_s:g} s, and is closed."
                ) from None
            if message["type"] == "websocket.disconnect":
                raise ClientLeft
            if message.get("bytes") is not None:
                return self._arrived(message["bytes"])
            try:
                self._read(message["text"])
            except InvalidOption as error:
                await self.send_error(error, None)

    def _arrived(self, data: bytes) -> Arrival:
        now, given = time.monotonic() - self._opened, self._given_time
        if given is not None:
            self._clock_offset, self._given_time = given - now, None
        self._frames = trace.active().frames = self._frames + 1
        return Arrival(self._frames - 1, data, now + self._clock_offset if given is None else given)

    def _read(self, text: str) -> None:
        with suppress(ValueError, KeyError, TypeError, OverflowError):
            message = json.loads(text[:200])
            if isinstance(message, dict) and type(message.get("close_alarm")) is int:
                self.alarms_to_close.append(message["close_alarm"])
                return
            seconds = float(message["time_s"] if isinstance(message, dict) else message)
            if math.isfinite(seconds) and abs(seconds) < 1e12:
                self._given_time = seconds
                return
        raise InvalidOption(
            'A text message gives the next frame\'s time in seconds, like {"time_s": 1.5}, and '
            'never in milliseconds, or closes a track\'s alarm, like {"close_alarm": 3}; send '
            "frames as binary."
        )


@asynccontextmanager
async def open_socket(websocket: WebSocket) -> AsyncIterator[Socket]:
    """A wrong key fails the handshake. Other refusals are messages, which a browser can read."""
    socket = Socket(websocket, await services_of(websocket))
    offered = [name.strip() for name in websocket.scope.get("subprotocols", [])]
    await websocket.accept(_SUBPROTOCOL if _SUBPROTOCOL in offered else next(iter(offered), None))
    try:
        yield socket
    except* ClientLeft:
        pass
    except* GatewayError as errors:
        error = errors.exceptions[0]
        assert isinstance(error, GatewayError)
        with suppress(ClientLeft, RuntimeError, WebSocketDisconnect):
            await socket.send_error(error, None)
            await websocket.close(
                _TRY_AGAIN_LATER if error.retry_after_s else _POLICY_VIOLATION, error.code
            )


class LatestFrame:
    """Holds one frame. A newer one takes its place, so a slow analysis never builds up lag."""

    def __init__(self) -> None:
        self._waiting: asyncio.Queue[Arrival] = asyncio.Queue(1)
        self._dropped = 0

    async def fill_from(self, socket: Socket) -> None:
        while True:
            arrival = await socket.next_frame()
            if self._waiting.full():
                self._waiting.get_nowait()
                self._dropped += 1
            self._waiting.put_nowait(arrival)

    async def take(self) -> tuple[Arrival, int]:
        """The newest frame, and how many it displaced."""
        arrival = await self._waiting.get()
        dropped, self._dropped = self._dropped, 0
        return arrival, dropped
