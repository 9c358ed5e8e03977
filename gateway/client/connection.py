"""Where the gateway is, and how it is reached over HTTP and over a WebSocket."""

import asyncio
import itertools
import json
import time
from dataclasses import dataclass, field
from typing import Any, Self

import httpx

from gateway.client.errors import ApiError
from gateway.errors import SetupError
from gateway.system import proxies

DEFAULT_URL = "http://127.0.0.1:8080"

_CONNECT_TIMEOUT_S = 10
_LONGEST_WAIT_S = 60


def _key_headers(api_key: str | None) -> dict[str, str]:
    api_key = (api_key or "").strip()
    if not (api_key.isascii() and api_key.isprintable()):  # httpx's own error would show the key
        raise ApiError("unauthorized", "The API key has a character that no header can carry.")
    return {"Authorization": f"Bearer {api_key}"} if api_key else {}


def query(options: dict[str, Any]) -> httpx.QueryParams:
    """A collection repeats its option. One inside it, such as a zone, is joined by commas.

    A list of mappings, as `zones` is, goes as JSON.
    """
    pairs: list[tuple[str, Any]] = []
    for name, value in options.items():
        items = list(value) if isinstance(value, list | tuple | set | frozenset) else [value]
        for item in [json.dumps(items)] if items and isinstance(items[0], dict) else items:
            if isinstance(item, list | tuple):
                pairs.append((name, ",".join(map(str, item))))
            elif item is not None:
                pairs.append((name, item))
    return httpx.QueryParams(pairs)


@dataclass(frozen=True)
class Connection:
    url: httpx.URL
    headers: dict[str, str] = field(repr=False)
    timeout_s: float
    proxy: str | None = field(repr=False)

    @classmethod
    def to(cls, url: str, api_key: str | None, timeout_s: float) -> Self:
        try:
            base_url = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL as error:
            raise ApiError("unreachable", f"The gateway's address is wrong ({error}).") from None
        try:
            return cls(base_url, _key_headers(api_key), timeout_s, proxies.proxy_for(base_url))
        except SetupError as error:
            raise ApiError("unreachable", str(error)) from None

    def for_http(self, transport: type[Any], retries: int) -> dict[str, Any]:
        return {
            "transport": _Retrying(transport(proxy=self.proxy), retries),
            "base_url": self.url,
            "headers": self.headers,
            "timeout": httpx.Timeout(self.timeout_s, connect=_CONNECT_TIMEOUT_S),
        }

    def for_websocket(self, route: str, options: dict[str, Any]) -> dict[str, Any]:
        url = self.url.copy_with(
            scheme=self.url.scheme.replace("http", "ws"),
            path=f"{self.url.path.rstrip('/')}/v1/{route}",
            params=query(options),
        )
        return {
            "uri": str(url),
            "proxy": self.proxy,
            "additional_headers": self.headers,
            "open_timeout": _CONNECT_TIMEOUT_S,
            "close_timeout": 1,
            "compression": None,  # frames are compressed already
            "max_size": 1 << 24,  # a crowd's reply passes the library's 1 MiB
        }


class _Retrying(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """Sends a request again after a 429 or 503, if its `Retry-After` is short."""

    def __init__(self, transport: Any, retries: int) -> None:
        self._transport, self._retries = transport, retries

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        for tries in itertools.count():
            response: httpx.Response = self._transport.handle_request(request)
            if (wait_s := self._wait_s(response, tries)) is None:
                break
            response.close()
            time.sleep(wait_s)
        return response

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        for tries in itertools.count():
            response: httpx.Response = await self._transport.handle_async_request(request)
            if (wait_s := self._wait_s(response, tries)) is None:
                break
            await response.aclose()
            await asyncio.sleep(wait_s)
        return response

    def _wait_s(self, response: httpx.Response, tries: int) -> int | None:
        wait = response.headers.get("retry-after", "")
        is_busy = response.status_code in (429, 503) and wait.isdecimal()
        return (
            int(wait)
            if is_busy and tries < self._retries and int(wait) <= _LONGEST_WAIT_S
            else None
        )

    def close(self) -> None:
        self._transport.close()

    async def aclose(self) -> None:
        await self._transport.aclose()
