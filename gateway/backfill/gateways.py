"""Sends photos to the least busy of some gateways, and waits when they say to."""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from gateway.backfill.photos import read
from gateway.client import ApiError, Client
from gateway.results import Analysis

_PATIENCE_S = 300  # for a gateway that says when to come back
_BACK_OFF_S = (1, 2, 4, 8, 16)  # for one that does not answer
_BAD_FILE = {"corrupt_image", "missing_image", "no_file", "too_large", "unsupported_format"}
_MAY_BE_THE_FILE = {"backend_error", "backend_timeout", "file_error", "internal_error"}


def is_bad_file(error: ApiError) -> bool:
    """Whether another try would fail in the same way, and only for this file."""
    return error.code in _BAD_FILE or error.reason == "too_crowded"


def fails_every_file(error: ApiError) -> bool:
    return not (is_bad_file(error) or error.code in _MAY_BE_THE_FILE)


@dataclass
class _Gateway:
    client: Client
    calls: int = 0
    not_before: float = 0.0


class Gateways:
    """Threads may share it."""

    def __init__(
        self, urls: Sequence[str], api_key: str | None, options: Mapping[str, Any]
    ) -> None:
        self._gateways = [_Gateway(Client(url, api_key, retries=0)) for url in urls]
        self._options, self._lock, self._stop = options, threading.Lock(), threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for gateway in self._gateways:
            gateway.client.close()

    def stop_waiting(self) -> None:
        self._stop.set()

    def analyze(self, address: str) -> Analysis | ApiError:
        back_off_s, may_repeat = iter(_BACK_OFF_S), True
        give_up_at = time.monotonic() + _PATIENCE_S
        while True:
            gateway = self._least_busy()
            try:
                if self._stop.wait(gateway.not_before - time.monotonic()):
                    return ApiError("stopped", "The run was stopped.")
                return gateway.client.analyze(read(address), **self._options)
            except ApiError as error:
                if error.code in _MAY_BE_THE_FILE and may_repeat:
                    may_repeat = False
                    continue
                wait_s = error.retry_after_s or (_is_gone(error) and next(back_off_s, 0))
                if not wait_s or time.monotonic() + wait_s > give_up_at:
                    return error
                gateway.not_before = max(gateway.not_before, time.monotonic() + wait_s)
            finally:
                with self._lock:
                    gateway.calls -= 1

    def _least_busy(self) -> _Gateway:
        with self._lock:
            now = time.monotonic()
            gateway = min(self._gateways, key=lambda one: (max(one.not_before, now), one.calls))
            gateway.calls += 1
            return gateway


def _is_gone(error: ApiError) -> bool:
    """A proxy answers for a gateway that is gone with a page of its own."""
    is_proxys = error.code == "unexpected_response" and error.status in (502, 503, 504)
    return is_proxys or error.code in ("unreachable", "upload_timeout")
