"""Around every request: its id, its timing, its metrics and its line in the log."""

import asyncio
import logging
import re
import time
import uuid

from opentelemetry.trace import get_current_span
from starlette.datastructures import Headers, QueryParams
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.api.keys import identified
from gateway.api.responses import problem, refusal, respond
from gateway.api.services import stopped
from gateway.telemetry import metrics, trace

logger = logging.getLogger("gateway.access")

_PLAIN_ID = re.compile(r"[A-Za-z0-9._:-]{1,64}")
_QUIET_ROUTES = ("/healthz", "/readyz", "/metrics")
_STARTS = ("http.response.start", "websocket.http.response.start", "websocket.accept")


class RequestLog:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        given = Headers(scope=scope).get("x-request-id", "")
        active = trace.Trace(given if _PLAIN_ID.fullmatch(given) else uuid.uuid4().hex)
        token = trace.current.set(active)
        metrics.label_span(active.request_id)
        _keep_key_out_of_span(scope)
        started, status = time.perf_counter(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] in _STARTS:
                status = message.get("status", 101)
                added = [(b"x-request-id", active.request_id.encode())]
                added.append((b"x-content-type-options", b"nosniff"))
                if active.seconds:
                    added.append((b"server-timing", active.server_timing().encode()))
                message["headers"] = [*message.get("headers", []), *added]
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except asyncio.CancelledError:  # the server has stopped waiting, say for a slow upload
            if not status:
                await refusal(stopped())(scope, receive, send_with_headers)
        except Exception:
            logger.exception("Unexpected error")
            if not status:
                detail = "The gateway failed; its log has the reason under this request's id."
                await respond(problem(500, "internal_error", detail))(
                    scope, receive, send_with_headers
                )
        finally:
            _report(scope, active, status, time.perf_counter() - started)
            trace.current.reset(token)


def _keep_key_out_of_span(scope: Scope) -> None:
    """FastAPI records the query, which is where Google's clients may put their key."""
    if (span := get_current_span()).is_recording() and "key" in QueryParams(scope["query_string"]):
        span.set_attribute("url.query", "REDACTED")


def _report(scope: Scope, active: trace.Trace, status: int, seconds: float) -> None:
    # The route's pattern and never the path, which is the client's text and may hold a key.
    route = getattr(scope.get("route"), "path", "other")
    method = scope.get("method", "WS")
    metrics.REQUESTS.labels(route, status).inc()
    metrics.REQUEST_SECONDS.labels(route).observe(seconds)
    fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
    fields |= {f"{stage}_ms": round(s * 1000, 1) for stage, s in active.seconds.items()}
    words = [f"{method} {route} {status} {seconds * 1000:.0f} ms"]
    if (caller := identified(scope)).key:
        fields |= {"key": caller.key, "images": active.images}
        words += [f"key {caller.key}", f"images {active.images}"]
    if caller.subject is not None:  # a client's text, so never in the plain message
        fields["subject"] = caller.subject
    if active.frames is not None:
        fields["frames"] = active.frames
        words += [f"frames {active.frames}"]
    if active.model:
        fields |= active.model
        words += ["{model} version {model_version}".format_map(active.model)]
    level = logging.DEBUG if route in _QUIET_ROUTES else logging.INFO
    logger.log(level, "%s", ", ".join(words), extra={"fields": fields})
