"""What the nets saw in a clip, so that the judge can be run again without them."""

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import BaseModel

from gateway.results import Analysis, Body, Event, Furniture, ImageInfo, ModelId
from gateway.tracking.scene import Scene

# Many clips end as the fall does. All are held alike, so that the hold tells nothing of the label.
HOLD_S = 2


class Findings(BaseModel):
    bodies: list[Body]
    furniture: list[Furniture]


class Frame(BaseModel):
    time_s: float
    upright: Findings
    with_turns: Findings | None = None  # for when `upright` lacks someone


class Recording(BaseModel):
    version: Literal[1] = 1
    image: ImageInfo
    fps: float
    frames: list[Frame]


def replay(recording: Recording) -> list[Event]:
    """The judge alone, with no pixels."""
    scene, events = Scene(by_shape=True), []
    for place, time in held([frame.time_s for frame in recording.frames], recording.fps):
        frame = recording.frames[place]
        is_lacking = len(frame.upright.bodies) < scene.expected_bodies(time)
        analysis = Analysis(
            request_id="",
            model=ModelId(name="", version=""),
            image=recording.image,
            faces=None,
            truncated=False,
            warnings=[],
            **vars(frame.with_turns if is_lacking and frame.with_turns else frame.upright),
        )
        events += scene.advance(analysis, time, []).events
    return events


def held(times: Sequence[float], fps: float) -> Iterator[tuple[int, float]]:
    """Each frame's place and time, and then the last one's again."""
    yield from enumerate(times)
    for step in range(1, round(HOLD_S * fps) + 1):
        yield len(times) - 1, times[-1] + step / fps
