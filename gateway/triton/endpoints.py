"""From the settings' Triton addresses to the clients that answer on them."""

import asyncio
from dataclasses import replace
from urllib.parse import urlsplit

from gateway.errors import BackendUnavailable, SetupError
from gateway.settings import Settings
from gateway.triton.client import Endpoint, TritonClient
from gateway.triton.faults import UNREACHABLE
from gateway.triton.replicas import ReplicaGroup, Replicas
from gateway.triton.secret import secret_to_send

_SCHEMES = ("", "http", "https", "grpc", "grpcs", "dns")


def endpoints(settings: Settings) -> list[Endpoint]:
    """Where Triton may be, within what `transport` allows, the faster protocol first."""
    assert settings.triton_url is not None
    found = _parse(settings.triton_url)
    if settings.triton_grpc_url:
        found = [*_parse(settings.triton_grpc_url), *found]
    elif found[-1].protocol == "http" and found[-1].address.endswith(":8000"):
        usual = found[-1].address.removesuffix("0") + "1"  # Triton's default ports
        found = [replace(found[-1], protocol="grpc", address=usual), found[-1]]
    if settings.transport in ("http", "grpc"):
        found = [endpoint for endpoint in found if endpoint.protocol == settings.transport]
    if any(endpoint.has_replicas for endpoint in found) and (
        settings.triton_grpc_url or settings.transport == "shm"
    ):
        raise SetupError("A dns:// address goes alone in --triton-url, and its transport is gRPC.")
    if not found:
        raise SetupError(
            f"--transport {settings.transport} needs a --triton-url "
            f"like {settings.transport}://host:port."
        )
    return found


def _parse(url: str) -> list[Endpoint]:
    """An address with no scheme may speak either protocol."""
    problem = SetupError(f"'{url}' is not a Triton address; write it like http://localhost:8000.")
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        port = parts.port
    except ValueError:
        raise problem from None
    if parts.scheme not in _SCHEMES or not parts.hostname:
        raise problem
    if parts.scheme == "dns":
        return [Endpoint("grpc", parts.netloc + ("" if port else ":8001"), has_replicas=True)]
    tls = parts.scheme.endswith("s")
    http = Endpoint("http", parts.netloc + parts.path.rstrip("/"), tls)
    grpc = Endpoint("grpc", parts.netloc if port else f"{parts.netloc}:{443 if tls else 8001}", tls)
    if not parts.scheme:
        return [grpc, http if port else replace(http, address=f"{parts.netloc}:8000")]
    return [grpc if parts.scheme.startswith("grpc") else http]


class OneTriton:
    """Owns the clients. They outlive any one Triton process, and reconnect by themselves."""

    count = 1

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._clients = [TritonClient(endpoint) for endpoint in endpoints(settings)]
        self._current: TritonClient | None = None

    def uses(self, client: object) -> bool:
        return client in self._clients

    async def live_clients(self) -> list[TritonClient]:
        # Each time, since a Triton that starts after us may only then write its secret's file.
        secret = await asyncio.to_thread(secret_to_send, self._settings)
        for client in self._clients:
            client.secret = secret
        live = [client for client in self._clients if await client.is_live()]
        if not live:
            raise BackendUnavailable(UNREACHABLE)
        self._current = live[0]
        return live

    async def client(self) -> TritonClient:
        """The one that last answered."""
        return self._current or (await self.live_clients())[0]

    async def close(self) -> None:
        for client in self._clients:
            await client.close()


Triton = OneTriton | Replicas
AnyClient = TritonClient | ReplicaGroup


def connect(settings: Settings) -> Triton:
    first = endpoints(settings)[0]
    return Replicas(first, settings) if first.has_replicas else OneTriton(settings)
