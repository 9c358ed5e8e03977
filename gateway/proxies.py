"""One rule for `http_proxy`, `https_proxy`, `all_proxy` and `no_proxy`, for all of our clients.

    httpx.Client(transport=proxies.Transport())          # or AsyncTransport
    websockets.connect(url, proxy=proxies.proxy_for(url))
    f"The gateway did not answer{proxies.through(url)}."

Loopback never goes through a proxy. The variables of `http` and `https` serve `ws` and `wss`.
"""

import ipaddress
import os
import re
import ssl
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import httpx
from socksio import SOCKSError

_SOCKS_PORT = 1080


def proxy_for(url: str | httpx.URL) -> str | None:
    """The proxy's address, or `None` to connect directly."""
    try:
        target = urlsplit(str(url))
        host, port = target.hostname or "", target.port
    except ValueError:  # the client that is given this address will say what is wrong with it
        return None
    variables = urllib.request.getproxies()
    proxy = variables.get(target.scheme.replace("ws", "http")) or variables.get("all")
    if not proxy or _is_exempt(host, port, variables.get("no", "")):
        return None
    scheme, _, place = proxy.strip().rstrip("/").rpartition("://")
    if scheme.lower() not in ("socks", "socks5", "socks5h"):
        return f"{scheme.lower() or 'http'}://{place}"
    # With the "h", our two libraries agree that the proxy looks up names.
    return (
        f"socks5h://{place}" if re.search(r":\d+$", place) else f"socks5h://{place}:{_SOCKS_PORT}"
    )


def through(url: str | httpx.URL) -> str:
    """Words for a failure's message, without the proxy's password. Empty if there is no proxy."""
    proxy = proxy_for(url)
    return f" through the proxy at {proxy.partition('://')[2].rpartition('@')[2]}" if proxy else ""


def exempt_loopback() -> None:
    """For the clients that read the variables themselves: pip, the model hub, FFmpeg, tracing."""
    variables = urllib.request.getproxies_environment()
    exempt = variables.pop("no", "")
    if variables and exempt != "*":
        listed = ",".join(filter(None, [exempt, "localhost,127.0.0.1,::1"]))
        os.environ.update(no_proxy=listed, NO_PROXY=listed)


class Transport(httpx.BaseTransport):
    """Chooses the proxy for each request, so one that is never used can never be in the way."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self._tls = tls or httpx.create_ssl_context()
        self._pools: dict[str | None, httpx.HTTPTransport] = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        with _as_transport_errors(proxy := proxy_for(request.url)):
            if proxy not in self._pools:
                self._pools[proxy] = httpx.HTTPTransport(self._tls, proxy=proxy)
            return self._pools[proxy].handle_request(request)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()


class AsyncTransport(httpx.AsyncBaseTransport):
    def __init__(self) -> None:
        self._tls = httpx.create_ssl_context()
        self._pools: dict[str | None, httpx.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        with _as_transport_errors(proxy := proxy_for(request.url)):
            if proxy not in self._pools:
                self._pools[proxy] = httpx.AsyncHTTPTransport(self._tls, proxy=proxy)
            return await self._pools[proxy].handle_async_request(request)

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()


@contextmanager
def _as_transport_errors(proxy: str | None) -> Iterator[None]:
    if proxy is not None:
        try:
            httpx.Proxy(proxy)
        except (ValueError, httpx.InvalidURL):  # their text may hold the password
            raise httpx.ProxyError("its address must be http://, https:// or socks5://") from None
    try:
        yield
    except SOCKSError as error:
        raise httpx.ProxyError("it does not speak SOCKS5") from error


def _is_exempt(host: str, port: int | None, no_proxy: str) -> bool:
    entries = no_proxy.replace(",", " ").split()
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        if address.is_loopback or address.is_unspecified:
            return True
        for entry in entries:  # ranges, such as 192.168.0.0/16, which urllib does not know
            with suppress(ValueError):
                if address in ipaddress.ip_network(entry, strict=False):
                    return True
    names = [entry.lstrip("*.").lower() for entry in entries] + ["localhost"]
    return "*" in entries or any(
        f".{place}".endswith(f".{name}")
        for name in names
        if name
        for place in (host.rstrip("."), f"{host}:{port}")
    )
