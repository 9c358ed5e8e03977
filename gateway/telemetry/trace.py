"""The current request: its id, and where its time went."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

Stage = Literal["decode", "queue", "infer"]


@dataclass
class Trace:
    request_id: str
    seconds: dict[Stage, float] = field(default_factory=dict)
    model: dict[str, str] = field(default_factory=dict)  # for the log
    images: int = 0
    frames: int | None = None  # those that a stream sent, or that were sampled from a video

    def server_timing(self) -> str:
        return ", ".join(f"{stage};dur={s * 1000:.1f}" for stage, s in self.seconds.items())


current: ContextVar[Trace | None] = ContextVar("trace", default=None)


def active() -> Trace:
    """The current request's trace, or a throwaway one outside any request."""
    return current.get() or Trace("")


def request_id() -> str:
    return active().request_id


def ran(model: str, version: str) -> None:
    active().model = {"model": model, "model_version": version}
