"""Every way that a call fails, as one exception."""

from collections.abc import Mapping
from typing import Self

import httpx
from pydantic import ValidationError
from websockets.exceptions import InvalidProxy

from gateway.results import Problem
from gateway.system.proxies import through


class ApiError(Exception):
    """`code` is the gateway's, or `unreachable` or `unexpected_response` when it gave none."""

    reason: str | None = None
    """The cause, where one code has several."""
    frame: int | None = None
    """The frame of a stream that failed, if one did."""
    dropped: int = 0
    """Frames of a stream that were passed over before that one."""

    def __init__(
        self,
        code: str,
        detail: str,
        status: int | None = None,
        request_id: str | None = None,
        retry_after_s: int | None = None,
    ) -> None:
        super().__init__(code, detail, status, request_id, retry_after_s)
        self.code, self.detail, self.status = code, detail, status
        self.request_id, self.retry_after_s = request_id, retry_after_s

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"

    @classmethod
    def of(cls, problem: Problem, retry_after_s: int | None = None) -> Self:
        error = cls(problem.code, problem.detail, problem.status, problem.request_id, retry_after_s)
        error.reason = problem.reason
        return error


def unreachable(error: Exception, url: httpx.URL) -> ApiError:
    # InvalidProxy's whole text would show the proxy's password.
    reason = error.msg if isinstance(error, InvalidProxy) else str(error) or type(error).__name__
    return ApiError("unreachable", f"The gateway did not answer{through(url)} ({reason}).")


def refusal(status: int, body: bytes, headers: Mapping[str, str], url: httpx.URL) -> ApiError:
    retry_after = headers.get("retry-after", "")
    wait_s = int(retry_after) if retry_after.isdecimal() else None
    try:
        return ApiError.of(Problem.model_validate_json(body), wait_s)
    except ValidationError:  # a proxy's page, perhaps
        detail = f"The server answered HTTP {status}{through(url)}."
        return ApiError("unexpected_response", detail, status, None, wait_s)
