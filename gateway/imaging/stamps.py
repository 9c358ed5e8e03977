"""A track's time stamps, made into the times at which a player shows it."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

import av
from av.container import InputContainer

T = TypeVar("T")

USUAL_STEP_S = 1 / 25
_JITTER_S = 0.1  # a longer step back is a new clock, as it is for FFmpeg
_LONGEST_PAUSE_S = 10  # and so is a longer step forward, in the formats whose clocks may jump
_LEAST_STEP_S, _LONGEST_USUAL_STEP_S = 1e-4, 1
_MOST_WILD = 3  # stamps in a row
READ_FAULTS = (av.FFmpegError, OSError, EOFError)


def timed(
    stamped: Iterable[tuple[float, T]], container: InputContainer, earliest_s: float = 0
) -> Iterator[tuple[float, T, bool]]:
    """Each item's seconds from the file's start, and whether a stretch of time was skipped for it.

    Each time is later than the last, whatever the stamps say, so a time names one frame.
    """
    may_jump = av.format.Flags.ts_discont in av.format.Flags(container.format.flags)
    longest_s = _LONGEST_PAUSE_S if may_jump else math.inf
    time, step, last = None, USUAL_STEP_S, 0.0
    for (stamp, item), later in _with_later(stamped):
        others = [other for other, _ in later]
        if time is None:
            offset = (first := min([stamp, *others])) - _start(container, first)
            is_jump, time = False, max(offset if abs(offset) <= longest_s else 0, earliest_s)
            origin = stamp - time
        else:
            stamp = _tamed(stamp, last, others)
            ahead = stamp - origin - time
            if (is_jump := ahead > longest_s) or ahead < -_JITTER_S:
                origin = stamp - time - step
            elif ahead > _LEAST_STEP_S:
                step = min(ahead, _LONGEST_USUAL_STEP_S)
            time = max(stamp - origin, time + _LEAST_STEP_S)
        last = stamp
        yield time, item, is_jump


def _start(container: InputContainer, first: float) -> float:
    """A picture may start after its sound, but not in AVI, which is timed by counting."""
    if (
        container.start_time is None
        or not container.streams.audio
        or container.format.name == "avi"
    ):
        return first
    return max(container.start_time / av.time_base, 0)


def _tamed(stamp: float, last: float, later: list[float]) -> float:
    """A stamp is wild if one after it goes on from the last. It is then put between them."""
    for place, other in enumerate(later, 2):
        if 0 < other - last < abs(stamp - last):
            return last + (other - last) / place
    return stamp


def _with_later(items: Iterable[T]) -> Iterator[tuple[T, deque[T]]]:
    held: deque[T] = deque()
    fault = None
    try:
        for item in items:
            held.append(item)
            if len(held) > _MOST_WILD:
                yield held.popleft(), held
    except READ_FAULTS as error:  # damage is raised after the good frames
        fault = error
    while held:
        yield held.popleft(), held
    if fault:
        raise fault
