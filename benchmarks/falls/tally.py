"""From clips' events to the figures in the manual."""

from collections.abc import Iterator, Sequence
from statistics import median

from benchmarks.falls.clips import Clip
from gateway.results import Event

IN_TIME_S, LIVE_IN_TIME_S = 5, 40
Played = tuple[Clip, list[Event]]


def is_right(clip: Clip, events: list[Event], *, live: bool = False) -> bool:
    """Exactly one `fall`, and in time, for a clip with a fall; and no alarm for any other.

    `on_floor` is no error for someone who lies down on purpose. Played live, it also counts as
    catching a fall, but only if the alarm stays open.
    """
    times = [event.time_s for event in events if event.type == "fall"]
    if (start := clip.fall_start_s) is None:
        return not (times if clip.lies_down else events)
    if live:
        is_open = bool(events) and all(event.type != "recovered" for event in events)
        return is_open and 0 <= events[0].time_s - start <= LIVE_IN_TIME_S
    # No start is published for a generated fall.
    return len(times) == 1 and (clip.generated or 0 <= times[0] - start <= IN_TIME_S)


def tally(played: Sequence[Played], *, live: bool) -> Iterator[str]:
    falls = [each for each in played if each[0].fall_start_s is not None]
    lying = [each for each in played if each[0].fall_start_s is None and each[0].lies_down]
    others = [each for each in played if each not in (*falls, *lying)]
    if falls:
        yield f"{sum(is_right(*each, live=live) for each in falls)} of {len(falls)} falls caught"
    errors = [
        abs(event.started_s - (clip.fall_start_s or 0))
        for clip, events in falls
        for event in events
        if event.started_s is not None and not clip.generated
    ]
    if errors:
        yield f"started_s is off by a median of {median(errors):.1f} s"
    if lying:
        wrong = sum(not is_right(*each) for each in lying)
        yield f"{wrong} of {len(lying)} clips of lying down on purpose raise a fall"
    if others:
        alarms = sum(e.type != "recovered" for _, events in others for e in events)
        minutes = sum(clip.length_s for clip, _ in others) / 60
        yield f"{alarms} false alarms in {minutes:.1f} minutes of ordinary life"


def by_score(played: Sequence[Played]) -> Iterator[str]:
    """Whether a `fall`'s score is a probability."""
    said = [
        (e.score, c.fall_start_s is not None)
        for c, some in played
        for e in some
        if e.type == "fall"
    ]
    for low, high in ((0.5, 0.7), (0.7, 0.9), (0.9, 1.01)):
        right = [is_a_fall for score, is_a_fall in said if low <= score < high]
        yield f"{sum(right)} of {len(right)} events with a score from {low} were falls"
