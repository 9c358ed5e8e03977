"""Images by address, from the hosts on the allow-list only."""

import asyncio
from collections.abc import Callable
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx

from gateway.api.reading.chunks import too_large
from gateway.errors import InvalidBody, UploadTimeout, UrlNotAllowed
from gateway.settings import Settings
from gateway.system import proxies

_MOST_REDIRECTS = 5
_DEFAULT_PORTS = {"http": 80, "https": 443}


class UrlFetcher:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._hosts = {host.lower() for host in settings.url_hosts}
        tls = httpx.create_ssl_context()
        origins = [f"{scheme}://{host}" for scheme in _DEFAULT_PORTS for host in self._hosts]
        self._http = httpx.AsyncClient(
            timeout=None,
            transport=httpx.AsyncHTTPTransport(tls),
            mounts={
                origin: httpx.AsyncHTTPTransport(tls, proxy=proxies.proxy_for(origin))
                for origin in origins
            },
            # One client's cookies must not travel with another's request.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            headers={"Accept-Encoding": "identity", "User-Agent": "vision-gateway"},
        )

    async def close(self) -> None:
        await self._http.aclose()

    async def fetch(self, address: str, claim: Callable[[int], None]) -> bytes:
        if not self._hosts:
            raise UrlNotAllowed("URL input is off; upload the image, or set GATEWAY_URL_HOSTS.")
        try:
            async with asyncio.timeout(self._settings.url_timeout_s):
                return await self._follow(httpx.URL(address.strip()), claim)
        except TimeoutError:
            raise UploadTimeout(
                "The URL's server was too slow; upload the image instead."
            ) from None
        except (httpx.InvalidURL, UnicodeError):
            raise InvalidBody("'url' is not a valid address.") from None
        except proxies.NETWORK_ERRORS:
            way = proxies.through(address.strip())
            raise InvalidBody(
                f"The URL could not be fetched{way}; upload the image instead."
            ) from None

    async def _follow(self, url: httpx.URL, claim: Callable[[int], None]) -> bytes:
        for _ in range(_MOST_REDIRECTS + 1):
            self._check(url)
            async with self._http.stream("GET", url) as response:
                if response.next_request is None:
                    return await self._read(response, claim)
                url = response.next_request.url
        raise InvalidBody(f"The URL redirects more than {_MOST_REDIRECTS} times.")

    def _check(self, url: httpx.URL) -> None:
        if url.scheme not in _DEFAULT_PORTS:
            raise UrlNotAllowed("Only http:// and https:// addresses are fetched.")
        host = f"[{url.host}]" if ":" in url.host else url.host
        port = url.port or _DEFAULT_PORTS[url.scheme]
        names = {f"{host}:{port}", host} if port in _DEFAULT_PORTS.values() else {f"{host}:{port}"}
        if not names & self._hosts:
            raise UrlNotAllowed(
                "The URL, or a redirect from it, leads to a host and port not in GATEWAY_URL_HOSTS."
            )

    async def _read(self, response: httpx.Response, claim: Callable[[int], None]) -> bytes:
        if not response.is_success:
            way = proxies.through(response.url)
            raise InvalidBody(f"Fetching the URL{way} gave HTTP {response.status_code}.")
        pieces, size = [], 0
        async for piece in response.aiter_raw():  # raw, so a compressed answer cannot balloon
            size += len(piece)
            if size > self._settings.max_image_bytes:
                raise too_large("image", self._settings.max_image_bytes)
            claim(len(piece))
            pieces.append(piece)
        return b"".join(pieces)
