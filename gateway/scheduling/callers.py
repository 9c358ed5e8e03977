"""Whose work something is."""

import math
import time
from dataclasses import dataclass, field
from typing import Literal

# Long enough to span the pauses of someone who sends a photo now and then.
_RECENT_S = 60

JobKind = Literal["single", "batch", "video", "direct"]  # the last calls a model by its name


@dataclass(frozen=True)
class Caller:
    """A key, or one of the subjects that it has given tokens to."""

    key: str  # its name
    subject: str | None = None
    # The terms of a token. A subject is one caller, however many tokens it has.
    rate_limit: str | None = field(default=None, compare=False)
    expires_at: float | None = field(default=None, compare=False)  # Unix time


ANONYMOUS = Caller("anonymous")
# The gateway's own test calls, and a request that has not proved its key yet.
NOBODY = Caller("")


@dataclass(frozen=True)
class Job:
    """One request's work. Whatever it waits for is shared out by this."""

    caller: Caller
    kind: JobKind = "single"
    request_id: str = ""

    @property
    def is_bulk(self) -> bool:
        return self.kind != "single"


OWN_JOB = Job(NOBODY)


class RecentCallers:
    """Whether more than one caller has been here lately."""

    def __init__(self) -> None:
        self._last: Caller | None = None
        self._last_at = self._other_at = -math.inf

    def note(self, caller: Caller) -> None:
        if caller != NOBODY:
            if caller != self._last:
                self._last, self._other_at = caller, self._last_at
            self._last_at = time.monotonic()

    @property
    def are_several(self) -> bool:
        return time.monotonic() - self._other_at < _RECENT_S
