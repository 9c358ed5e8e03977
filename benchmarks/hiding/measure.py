"""Judges a copy by its pixels alone, so that any tool can be judged."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Pixels

_MOST_DETAIL_KEPT = 0.25
_DETAIL_SIGMA = 1 / 8  # of the middle's side: eyes and a mouth are detail, and shading is not


@dataclass
class Tally:
    heights: list[float] = field(default_factory=list)
    hidden: list[bool] = field(default_factory=list)
    spills: list[float] = field(default_factory=list)

    def add(self, before: Pixels, after: Pixels, faces: Array, allowed: Array, noise: int) -> None:
        """`allowed` are boxes near which changes are no spill, and `noise` a codec's own change."""
        self.heights += boxes.sizes(faces)[:, 1].tolist()
        self.hidden += [has_lost_detail(before, after, face) for face in faces]
        changed = cv2.absdiff(before, after).max(axis=2) > noise
        for box in allowed:
            changed[_part(box, 2)] = False
        self.spills.append(float(changed.mean()))

    def hidden_from(self, least_px: int) -> str:
        hidden = np.array(self.hidden, bool)[np.array(self.heights) >= least_px]
        return f"{hidden.mean():.1%} ({(~hidden).sum()} of {len(hidden)} show)"

    @property
    def spill(self) -> str:
        return f"{np.mean(self.spills):.2%}"


def has_lost_detail(before: Pixels, after: Pixels, face: Array) -> bool:
    """In the middle of its box, which is half as wide and half as tall."""

    def detail(picture: Pixels) -> float:
        grey = picture[_part(face, 0.5)].mean(axis=2)
        # A slope of light is no detail, but blurring would leave some of it at the edges.
        sigma = max(max(grey.shape) * _DETAIL_SIGMA, 0.8)
        reach = round(3 * sigma)
        wider = np.pad(grey, reach, "reflect", reflect_type="odd")
        smooth = cv2.GaussianBlur(wider, (2 * reach + 1,) * 2, sigma)[reach:-reach, reach:-reach]
        return float((grey - smooth).std())

    return detail(after) <= _MOST_DETAIL_KEPT * detail(before)


def _part(box: Array, factor: float) -> tuple[slice, slice]:
    x1, y1, x2, y2 = boxes.around(boxes.centres(box), boxes.sizes(box) * factor).clip(0)
    return slice(int(y1), int(y2) + 1), slice(int(x1), int(x2) + 1)
