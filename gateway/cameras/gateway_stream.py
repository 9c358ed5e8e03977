"""One camera's stream to the gateway, opened again whenever it fails."""

import time
from collections.abc import Callable
from typing import Any

from gateway.client import ApiError, Client, Stream
from gateway.results import NO_FALLS, FrameAnalysis

_RETRY_EVERY_S = 2
_KEEP_OPEN_EVERY_S = 10
_SAME_NEXT_TIME = ("invalid_option", "unauthorized")


class Unavailable(Exception):
    """This frame was not analyzed; the message says why."""


class Unworkable(Unavailable):
    """No frame can be analyzed until someone changes the set-up."""


class GatewayStream:
    def __init__(self, client: Client, options: Callable[[], dict[str, Any]]) -> None:
        """`options` gives those of each new connection."""
        self._client, self._options = client, options
        self._stream: Stream | None = None
        self._answered: Stream | None = None
        self._tried_at = self._sent_at = -float("inf")

    def analyze(self, jpeg: bytes, time_s: float) -> tuple[FrameAnalysis, bool]:
        """The answer, and whether it is a new connection's first, with new track ids."""
        try:
            stream = self._connected()
            self._sent_at = time.monotonic()
            reply = stream.analyze(jpeg, time_s)
        except ApiError as error:
            lasting = error.code in _SAME_NEXT_TIME and error.frame is None
            raise (Unworkable if lasting else Unavailable)(error.detail) from None
        if NO_FALLS in reply.warnings:
            raise Unworkable(NO_FALLS)
        is_first, self._answered = stream is not self._answered, stream
        return reply, is_first

    def close_alarm(self, track_id: int) -> None:
        if self._stream:
            self._stream.close_alarm(track_id)

    def keep_open(self, time_s: float) -> None:
        """While the camera is away, so that the gateway keeps a fallen person's track."""
        idle = time.monotonic() - self._sent_at > _KEEP_OPEN_EVERY_S
        if idle and self._stream and not self._stream.closed:
            self._sent_at = time.monotonic()
            self._stream.keep_open(time_s)

    def close(self) -> None:
        if self._stream:
            self._stream.close()

    def _connected(self) -> Stream:
        if self._stream is None or self._stream.closed:
            time.sleep(max(self._tried_at + _RETRY_EVERY_S - time.monotonic(), 0))
            self._tried_at = time.monotonic()
            self._stream = self._client.stream(**self._options())
        return self._stream
