"""Which proxy an address goes through. httpx and websockets would send loopback through it too."""

import ipaddress
import os
import re
import urllib.request
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
from socksio import SOCKSError

from gateway.errors import SetupError

_SOCKS_PORT = 1080
# httpx lets the second through when a proxy does not speak SOCKS5.
NETWORK_ERRORS = (httpx.HTTPError, SOCKSError)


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
    if scheme.lower() in ("", "http", "https"):
        return f"{scheme.lower() or 'http'}://{place}"
    if scheme.lower() not in ("socks", "socks5", "socks5h"):
        where = place.rpartition("@")[2]
        raise SetupError(f"The proxy at {where} must start with http://, https:// or socks5://.")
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
