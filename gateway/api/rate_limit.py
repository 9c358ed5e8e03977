"""Counts each caller's images, against its key's optional limit and its token's."""

import asyncio
import hashlib
import logging
import math
import re
import time

import limits
from limits.aio.strategies import FixedWindowRateLimiter
from limits.storage import storage_from_string

from gateway.errors import Overloaded, RateLimited, SetupError, TooLarge
from gateway.scheduling.callers import Caller
from gateway.settings import Settings
from gateway.telemetry import metrics, trace

logger = logging.getLogger(__name__)

_STORAGE_TIMEOUT_S = 2

Allowance = tuple[limits.RateLimitItem, str]  # a limit, and the account that it is counted in


class RateLimit:
    def __init__(self, settings: Settings) -> None:
        # Valkey speaks Redis's protocol, so one client serves both schemes.
        uri = re.sub("^valkey", "redis", settings.rate_limit_storage.get_secret_value())
        self.counts_all_workers = settings.workers == 1 or not uri.startswith("memory")
        if settings.rate_limit and not self.counts_all_workers:
            raise SetupError(
                "Each worker would count on its own; set GATEWAY_RATE_LIMIT_STORAGE to a Redis or "
                "Valkey address, or use one worker."
            )
        try:
            given = limits.parse_many(settings.rate_limit) if settings.rate_limit else []
        except ValueError:
            raise SetupError(
                "Write GATEWAY_RATE_LIMIT like 600/minute, or like 10/second;1000/day."
            ) from None
        # The longest window comes first, so that a refusal gives the whole wait.
        self._limits = sorted(set(given), key=lambda limit: -limit.get_expiry())
        self._patience_s = settings.deadline_s
        try:
            options = {} if uri.startswith("memory") else {"implementation": "redispy"}
            self._limiter = FixedWindowRateLimiter(storage_from_string(f"async+{uri}", **options))
        except limits.errors.ConfigurationError:
            raise SetupError("Write GATEWAY_RATE_LIMIT_STORAGE like redis://host:6379.") from None
        # Not counted by the key's name: after a rotation, `key1` names another key.
        self._accounts = {
            name: _digest(key.get_secret_value()) for name, key in settings.keys.items()
        }

    async def spend(self, caller: Caller, images: int) -> None:
        """A refused request costs nothing. With 0 images, it only checks that one is left."""
        allowances = self._allowances(caller)
        for limit, _ in allowances:
            if images > limit.amount:
                raise TooLarge(
                    f"{images} images are more than the rate limit, {limit}; send fewer."
                )
        if allowances and (refusal := await self._charge(allowances, images)):
            raise refusal
        if images:
            trace.active().images += images
            metrics.IMAGES.labels(caller.key).inc(images)

    async def spend_when_allowed(self, caller: Caller) -> None:
        """One image, which waits for the limit's next window, or for its storage to answer."""
        failing_since = math.inf
        while True:
            try:
                return await self.spend(caller, 1)
            except RateLimited as refusal:
                failing_since = math.inf
                await asyncio.sleep(refusal.retry_after_s or 1)
            except Overloaded:
                failing_since = min(failing_since, time.monotonic())
                if time.monotonic() - failing_since > self._patience_s:
                    raise
                await asyncio.sleep(1)

    def _allowances(self, caller: Caller) -> list[Allowance]:
        """A token's limit comes first, so that a token over it uses up none of its key's."""
        account, allowances = self._accounts.get(caller.key, caller.key), []
        if caller.rate_limit and caller.subject:
            allowances += [(limits.parse(caller.rate_limit), account + _digest(caller.subject))]
        return allowances + [(limit, account) for limit in self._limits]

    async def _charge(self, allowances: list[Allowance], images: int) -> RateLimited | None:
        steps = [self._limiter.test, self._limiter.hit] if images else [self._limiter.test]
        try:
            async with asyncio.timeout(_STORAGE_TIMEOUT_S):
                for step in steps:
                    for limit, account in allowances:
                        if not await step(limit, account, cost=max(images, 1)):
                            return await self._refusal(limit, account)
        except Exception as error:  # each storage has errors of its own
            logger.error("The rate limit's storage failed: %s", type(error).__name__)
            raise Overloaded("The rate limit cannot be checked now; try again shortly.") from None
        return None

    async def _refusal(self, limit: limits.RateLimitItem, account: str) -> RateLimited:
        window = await self._limiter.get_window_stats(limit, account)
        wait_s = max(math.ceil(window.reset_time - time.time()), 1)
        return RateLimited(f"The limit is {limit}, in images; try again in {wait_s} s.", wait_s)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
