"""What uvicorn's HTTP/1.1 lacks: limits on headers, a way past HTTP/2 offers, a clean close."""

import asyncio
from contextlib import suppress
from typing import Any

import httptools
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from gateway.api.responses import MEDIA_TYPE, problem

_HEADER_TIMEOUT_S = 15
_MOST_HEADER_BYTES = 65_536  # with the request's line, whose query may hold 32 zones
_LINGER_S = 1

_DISCARD_UPLOAD_S = 0.5


class Http(HttpToolsProtocol):
    _header_timer: asyncio.TimerHandle | None = None
    _head_without_offer = b""
    _in_body = _refused = False
    _header_bytes = 0  # or those of a chunked body's trailers, which the parser keeps too

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        """Uvicorn has no other hook that runs before it waits for open requests."""
        self.app_state["services"].stopping.begin()
        super().shutdown()

    def data_received(self, data: bytes) -> None:
        """The parser keeps headers of any size, so it is never given more than may be kept."""
        self._unset_keepalive_if_required()
        while data and not self._refused and self._is_speaking_http():
            room = len(data) if self._in_body else _MOST_HEADER_BYTES - self._header_bytes
            part, data = data[:room], data[room:]
            self._header_bytes += len(part)
            self._parse(part)
            if self._header_bytes >= _MOST_HEADER_BYTES:
                self._refuse_headers()

    def _is_speaking_http(self) -> bool:
        return not self.transport.is_closing() and self.transport.get_protocol() is self

    def _refuse_headers(self) -> None:
        """What still comes is thrown away for a moment, or the client would lose the answer."""
        self._refused = True
        if self.cycle and not self.cycle.response_complete:
            return self.transport.close()
        detail = f"The address and headers are over {_MOST_HEADER_BYTES >> 10} KiB; send less."
        body = problem(431, "headers_too_large", detail).model_dump_json()
        head = f"content-type: {MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\nconnection: close"
        self.transport.write(STATUS_LINE[431] + f"{head}\r\n\r\n{body}".encode())
        self.loop.call_later(_LINGER_S, self.transport.close)

    def _parse(self, data: bytes) -> None:
        """Java's client and `curl --http2` offer an upgrade, and the parser then skips the body.

        So such a request is parsed again, without its offer.
        """
        while data:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserError:
                return self.send_400_response("Invalid HTTP request received.")
            except httptools.HttpParserUpgrade as upgrade:
                if self._should_upgrade():
                    return self.handle_websocket_upgrade()
                if not self._head_without_offer:  # CONNECT, which has had its refusal
                    return
                data = self._head_without_offer + data[upgrade.args[0] :]
                self._head_without_offer = b""
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._start_timer()

    def on_headers_complete(self) -> None:
        self._stop_timer()
        self._in_body, self._header_bytes = True, 0
        kept = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        is_offer = self.parser.should_upgrade() and len(kept) < len(self.headers)
        if is_offer and not self._should_upgrade():
            version = self.parser.get_http_version().encode()
            line = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)
            self._head_without_offer = b"\r\n".join([line, *kept, b"\r\n"])
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_body, self._header_bytes = False, 0
        if not self._head_without_offer:
            super().on_message_complete()

    def _start_timer(self) -> None:
        """Uvicorn would wait for ever for a request's headers."""
        self._header_timer = self._header_timer or self.loop.call_later(
            _HEADER_TIMEOUT_S, self.transport.close
        )

    def _stop_timer(self) -> None:
        if self._header_timer:
            self._header_timer.cancel()
            self._header_timer = None


class LingeringClose:
    """Ends the connection cleanly when a refusal goes out while the upload is still coming.

    Closing at once would reset it, and the client would lose the answer. Reading to the end would
    take in all of a refused 1 GiB upload. So the upload is discarded for a moment, then cut off.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        uploading = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"

        async def watched_receive() -> Message:
            nonlocal uploading
            message = await receive()
            uploading = message.get("more_body", False)
            return message

        async def lingering_send(message: Message) -> None:
            if uploading and message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"connection", b"close")]
            elif uploading and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(_DISCARD_UPLOAD_S):
                        while uploading:
                            await watched_receive()
                message = {"type": "http.response.body"}
            await send(message)

        await self._app(scope, watched_receive, lingering_send)
