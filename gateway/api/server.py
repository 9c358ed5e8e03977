"""Runs the app under uvicorn, in this process or in several workers."""

import gc
import ipaddress
import multiprocessing
import os
import re
import signal
import socket
import sys
import threading

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from gateway.api.app import create_app
from gateway.api.connections import Http
from gateway.api.rate_limit import RateLimit
from gateway.api.reading.urls import UrlFetcher
from gateway.errors import SetupError
from gateway.settings import Settings
from gateway.telemetry.logs import configure_logging

_SHORTEST_KEY = 16


def bind(settings: Settings) -> socket.socket:
    """Take the port first, so that a bad setting shows before the models are built."""
    RateLimit(settings)
    UrlFetcher(settings)
    try:
        family, kind, _, _, address = socket.getaddrinfo(
            settings.host, settings.port, type=socket.SOCK_STREAM
        )[0]
        _check_keys(settings, ipaddress.ip_address(address[0]).is_loopback)
        listener = socket.socket(family, kind, socket.IPPROTO_TCP)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {settings.host}:{settings.port} ({error.strerror}); "
            "choose another with --port or GATEWAY_PORT."
        ) from error
    return listener


def _check_keys(settings: Settings, on_loopback: bool) -> None:
    if not (settings.keys or settings.allow_anonymous):
        if meant := _variables_like_keys():
            raise SetupError(
                f"{meant[0]} is set, but the gateway takes its keys from GATEWAY_API_KEYS, and has "
                f"none; set that, or unset {meant[0]}."
            )
        if not (on_loopback or settings.hosts):
            raise SetupError(
                f"Anyone who reaches {settings.host} could use the gateway; "
                "set GATEWAY_API_KEYS, or give --allow-anonymous."
            )
    for name, key in settings.keys.items():
        if not on_loopback and len(key.get_secret_value()) < _SHORTEST_KEY:
            raise SetupError(
                f"The key '{name}' has under {_SHORTEST_KEY} characters, so anyone who reaches "
                f"{settings.host} could guess it; use one from `openssl rand -hex 32`."
            )


def _variables_like_keys() -> list[str]:
    return [
        name
        for name, value in os.environ.items()
        if value and re.fullmatch(r"GATEWAY_(API|NAMED)?_?KEYS?", name, re.IGNORECASE)
    ]


def serve(settings: Settings, listener: socket.socket) -> None:
    """Returns after SIGINT or SIGTERM, once what was in flight is finished."""
    settings.export()
    config = uvicorn.Config(
        f"{__name__}:worker_app",
        factory=True,
        workers=settings.workers,
        http=Http,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,  # longer than a proxy's, so it never reuses a closing one
        timeout_graceful_shutdown=int(settings.deadline_s) + 3,  # `Stopping` acts first
        timeout_worker_healthcheck=30,
        ws_max_size=min(settings.max_image_bytes, 16 << 20),
        ws_per_message_deflate=False,
    )
    if settings.workers == 1:
        uvicorn.Server(config).run([listener])
    else:
        Multiprocess(config, sockets=[listener]).run()


def worker_app() -> FastAPI:
    settings = Settings()
    configure_logging(settings)
    if parent := multiprocessing.parent_process():

        def stop_with_parent() -> None:
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

        threading.Thread(target=stop_with_parent, daemon=True).start()
    app = create_app(settings)
    # The event loop waits this long for a busy thread after each system call; 5 ms by default.
    sys.setswitchinterval(0.001)
    gc.freeze()  # start-up objects are never freed, so garbage collection skips them
    return app
