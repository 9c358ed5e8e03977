"""What a stream or a video may ask for."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
)
from pydantic_core import from_json

from gateway.analysis.options import Detail, Options
from gateway.geometry.rotation import TURNS
from gateway.imaging.video_frame import parse_aspect_ratio
from gateway.options import AnyCase, Numeric, split_commas

MOST_ZONES = 32
ZoneKind = Literal["rest", "ignore"]


def _in_fours(value: Any) -> Any:
    numbers = split_commas(value)
    if not isinstance(numbers, list) or len(numbers) % 4:
        raise ValueError("each zone is four numbers, x1,y1,x2,y2")
    return [numbers[start : start + 4] for start in range(0, len(numbers), 4)]


def _has_area(zone: tuple[float, ...]) -> tuple[float, ...]:
    if zone[0] >= zone[2] or zone[1] >= zone[3]:
        raise ValueError("x2 and y2 must be greater than x1 and y1")
    return zone


def _is_share(number: float) -> float:
    if not 0 <= number <= 1:
        raise ValueError("corners are shares of the picture, from 0 to 1")
    return number


def _in_shares(places: tuple[tuple[float, ...], ...]) -> tuple[tuple[float, ...], ...]:
    return tuple(tuple(map(_is_share, place)) for place in places)


def _is_a_turn(degrees: int) -> int:
    if degrees not in TURNS:
        raise ValueError("it should be 0, 90, 180 or 270")
    return degrees


def _is_outline(corners: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    x, y = np.array(corners).T
    x_next, y_next = np.roll(x, -1), np.roll(y, -1)

    def side_of_each_edge(across: Any, down: Any) -> Any:
        return (x_next - x) * (down[:, None] - y) - (y_next - y) * (across[:, None] - x)

    straddles = side_of_each_edge(x, y) * side_of_each_edge(x_next, y_next) < -1e-12
    if (straddles & straddles.T).any() or abs(x @ y_next - y @ x_next) < 1e-9:
        raise ValueError("the corners must go in order around an area, with no edges crossing")
    return corners


Turn = Annotated[int, Numeric, AfterValidator(_is_a_turn)]
Share = Annotated[float, Numeric, AfterValidator(_is_share)]
Rectangles = Annotated[
    tuple[Annotated[tuple[float, float, float, float], AfterValidator(_has_area)], ...],
    Field(max_length=MOST_ZONES),
    BeforeValidator(_in_fours),
    WithJsonSchema({"type": "string"}),
]


class Polygon(AnyCase):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Annotated[str, Field(min_length=1, max_length=64)]
    kind: ZoneKind
    corners: Annotated[
        tuple[tuple[Share, Share], ...],
        Field(min_length=3, max_length=32),
        AfterValidator(_is_outline),
    ]


class StreamOptions(Options):
    is_still = False

    detail: Detail = "standard"
    """`high` also searches each frame in tiles, and `auto` those with signs of small faces."""
    turn: Turn = 0
    """Turn each picture clockwise by 90, 180 or 270 first. Boxes and zones follow."""
    open_alarms: Annotated[Rectangles, AfterValidator(_in_shares)] = ()
    """`x1,y1,x2,y2` in shares, for each alarm that an earlier stream left open. They get the track
    ids from 1, in order."""
    rest_zone: Rectangles = ()
    """`x1,y1,x2,y2` in pixels or shares, where lying is fine. Repeat for more.
    They replace detected beds."""
    ignore_zone: Rectangles = ()
    """`x1,y1,x2,y2` in pixels or shares, around a screen or a mirror.
    No track starts wholly inside it."""
    zones: Annotated[
        tuple[Polygon, ...],
        Field(max_length=MOST_ZONES),
        BeforeValidator(lambda value: from_json(value) if isinstance(value, str) else value),
        WithJsonSchema({"type": "string"}),
    ] = ()
    """Zones of any shape, as JSON: `[{"name": "bed", "kind": "rest", "corners": [[0.1, 0.4], …]}]`.
    `kind` is `rest` or `ignore`, and corners are shares of the picture's width and height."""


class VideoOptions(StreamOptions):
    fps: Annotated[float, Field(ge=0.01, le=60), Numeric] = 5
    """Frames to analyze for each second of video."""
    aspect_ratio: (
        Annotated[float, BeforeValidator(parse_aspect_ratio), WithJsonSchema({"type": "string"})]
        | None
    ) = None
    """The picture's true shape, like `16:9`, for a recorder that squeezes it and does not say."""
