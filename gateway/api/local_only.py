"""Keeps a gateway that has no keys to the programs and pages of its own machine."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.api.responses import refusal
from gateway.errors import Forbidden
from gateway.options import quoted
from gateway.settings import Settings

_FROM_A_PROXY = ("forwarded", "x-forwarded-", "x-real-ip", "via", "cf-connecting-ip")


class LocalOnly:
    """Any web page can make a browser call loopback, by its address or by a name that is pointed
    there. The browser says so in `Origin` and `Host`. Other programs can write what they like.
    """

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._origins = settings.cors_origins
        self._names = {*settings.hosts, settings.host.lower()} - {"0.0.0.0", "::"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and (cause := self._objection(Headers(scope=scope))):
            error = Forbidden(f"This gateway has no keys, so it refuses {cause}.")
            return await refusal(error)(scope, receive, send)
        await self._app(scope, receive, send)

    def _objection(self, headers: Headers) -> str | None:
        if any(name.startswith(_FROM_A_PROXY) for name in headers):
            return "a request that a proxy passed on; set GATEWAY_API_KEYS"
        host = headers.get("host", "localhost").lower()
        if not self._answers_to(host):
            return f"the name {quoted(host)}; add it to GATEWAY_HOSTS, or set GATEWAY_API_KEYS"
        allowed = {f"http://{host}", f"https://{host}", *self._origins}
        for origin in headers.getlist("origin"):
            if not allowed & {origin.lower(), "*"}:
                return f"a page from {quoted(origin)}; add that to GATEWAY_CORS_ORIGINS"
        return None

    def _answers_to(self, host: str) -> bool:
        with suppress(ValueError):
            name = (urlsplit(f"//{host}").hostname or "").removesuffix(".")
            return (
                name in self._names
                or f".{name}".endswith(".localhost")
                or ipaddress.ip_address(name).is_loopback
            )
        return False
