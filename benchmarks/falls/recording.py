"""What the nets saw in a clip, so that the judge can be run again without them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from pydantic import BaseModel

from gateway.geometry.arrays import Pixels
from gateway.results import Analysis, Body, Event, Furniture, ImageInfo, ModelId
from gateway.tracking.scene import Scene

# Many clips end as the fall does. All are held alike, so that the hold tells nothing of the label.
HOLD_S = 2


class Findings(BaseModel):
    bodies: list[Body]
    furniture: list[Furniture]


class Frame(BaseModel):
    """Either look is recorded only once a replay has needed it."""

    time_s: float
    upright: Findings | None = None
    with_turns: Findings | None = None


class Recording(BaseModel):
    version: Literal[1] = 1
    image: ImageInfo
    fps: float
    frames: list[Frame]


# Given a frame's place and how many bodies are expected, what the nets find.
Look = Callable[[int, int], Findings]


def replay(recording: Recording, glimpses: Sequence[Pixels], look: Look) -> list[Event]:
    """As a stream with `features=bodies,furniture` would. It fills the recording's gaps."""
    scene, events = Scene(by_shape=True), []
    for place, time in _held(recording):
        findings = _findings(recording.frames[place], place, scene.expected_bodies(time), look)
        analysis = Analysis(
            request_id="",
            model=ModelId(name="", version=""),
            image=recording.image,
            faces=None,
            truncated=False,
            warnings=[],
            **vars(findings),
        )
        events += scene.advance(analysis, time, [], glimpses[place]).events
    return events


def _held(recording: Recording) -> Iterator[tuple[int, float]]:
    yield from enumerate(frame.time_s for frame in recording.frames)
    for step in range(1, round(HOLD_S * recording.fps) + 1):
        yield len(recording.frames) - 1, recording.frames[-1].time_s + step / recording.fps


def _findings(frame: Frame, place: int, expected_bodies: int, look: Look) -> Findings:
    frame.upright = frame.upright or look(place, 0)
    if len(frame.upright.bodies) >= expected_bodies:
        return frame.upright
    frame.with_turns = frame.with_turns or look(place, expected_bodies)
    return frame.with_turns
