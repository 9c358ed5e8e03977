"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.api import openapi
from gateway.api.connections import LingeringClose
from gateway.api.dialects import google_vision as google_vision
from gateway.api.dialects import rekognition as rekognition
from gateway.api.local_only import LocalOnly
from gateway.api.request_log import RequestLog
from gateway.api.responses import handle_errors
from gateway.api.routes import analyze, health, infer, models, playground, stream, tokens, video
from gateway.api.services import open_services
from gateway.settings import Settings


class RootPath:
    """Serves under a sub-path, such as `/vision`, whether or not the proxy takes it off."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app, self._prefix = app, prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scope["root_path"] = self._prefix
            if scope["path"] == self._prefix:
                scope["path"] += "/"
            elif not scope["path"].startswith(f"{self._prefix}/"):
                scope["path"] = self._prefix + scope["path"]
                scope["raw_path"] = quote(self._prefix).encode() + scope["raw_path"]
        await self._app(scope, receive, send)


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Any]]:
        async with open_services(settings) as services:
            yield {"services": services}

    app = FastAPIOffline(
        title="Vision Gateway",
        version=version("vision-gateway"),
        description="Faces, emotions, bodies, falls and furniture, from NVIDIA Triton.",
        redoc_url=None,
        redirect_slashes=False,  # curl shows nothing of a redirect, and a 404 says what is wrong
        swagger_ui_parameters={"validatorUrl": None},
        lifespan=lifespan,
        # Traces follow the standard OTEL_* variables. Metrics go to Prometheus instead.
        telemetry={
            "auto_configure": True,
            "metrics": False,
            "logs": False,
            "operation_spans": False,
        },
    )
    for routes in (
        analyze,
        stream,
        video,
        infer,
        models,
        tokens,
        health,
        rekognition,
        google_vision,
    ):
        app.include_router(routes.router)
    playground.add_to(app)
    handle_errors(app)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["X-Request-ID", "Server-Timing", "Retry-After", "X-Faces-Hidden"],
        )
    if not (settings.keys or settings.allow_anonymous):
        app.add_middleware(LocalOnly, settings=settings)
    app.add_middleware(RequestLog)
    app.add_middleware(LingeringClose)
    if settings.root_path:
        app.add_middleware(RootPath, prefix=settings.root_path)

    generate = app.openapi
    app.openapi = lambda: openapi.finish(generate())  # type: ignore[method-assign]
    return app
