"""Results as responses, and errors as `application/problem+json`."""

import asyncio
from contextlib import suppress
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import Receive, Scope, Send

from gateway.api.keys import identified
from gateway.api.services import Services
from gateway.errors import ClientLeft, GatewayError, Unauthorized
from gateway.results import Problem, Result
from gateway.telemetry import metrics, trace

MEDIA_TYPE = "application/problem+json"

_STEP_BYTES = 1 << 18


def problem(status: int, code: str, detail: str, reason: str | None = None) -> Problem:
    metrics.REFUSALS.labels(code).inc()
    title = HTTPStatus(status).phrase
    return Problem(
        status=status,
        title=title,
        detail=detail,
        code=code,
        request_id=trace.request_id(),
        reason=reason,
    )


def problem_of(error: GatewayError) -> Problem:
    return problem(error.status, error.code, str(error), error.reason)


def respond(body: Problem, headers: dict[str, str] | None = None) -> Response:
    return Response(body.model_dump_json(), body.status, headers, MEDIA_TYPE)


def refusal(error: GatewayError) -> Response:
    headers = {"Retry-After": str(error.retry_after_s)} if error.retry_after_s else {}
    if isinstance(error, Unauthorized):
        headers["WWW-Authenticate"] = "Bearer"
    return respond(problem_of(error), headers)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(GatewayError)
    async def refuse(_: HTTPConnection, error: GatewayError) -> Response:
        return (
            Response(status_code=error.status) if isinstance(error, ClientLeft) else refusal(error)
        )

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        detail = f"There is no {request.method} at this address; /docs lists the routes."
        return respond(problem(error.status_code, code, detail), dict(error.headers or {}))


class BoundedResponse(Response):
    """A large body counts as buffered until its client has taken it, which it must do in time.

    Given it whole, the server would keep it for ever for a client that never reads.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if len(self.body) <= _STEP_BYTES:
            return await super().__call__(scope, receive, send)
        services: Services = scope["state"]["services"]
        settings = services.settings
        patience_s = settings.upload_idle_s + _STEP_BYTES / settings.upload_min_bytes_per_s
        with services.memory.lease() as claim, suppress(TimeoutError):
            claim(identified(scope), len(self.body))
            head = {"status": self.status_code, "headers": self.raw_headers}
            await send({"type": "http.response.start", **head})
            for at in range(0, len(self.body), _STEP_BYTES):
                step = self.body[at : at + _STEP_BYTES]
                async with asyncio.timeout(patience_s):
                    await send({"type": "http.response.body", "body": step, "more_body": True})
            await send({"type": "http.response.body"})


def as_json(result: Result) -> Response:
    """Straight to bytes: FastAPI would validate the result a second time."""
    return BoundedResponse(result.model_dump_json(), media_type="application/json")


def wants_png(request: Request) -> bool:
    """PNG is named first. A browser names it too, but among much else."""
    return request.headers.get("accept", "").strip().lower().startswith("image/png")
