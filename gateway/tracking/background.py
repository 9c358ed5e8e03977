"""The room without its people, so that a body which the detector has lost still shows."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Pixels

_GLIMPSE_PX = 128  # the long side
BLANK = np.zeros((1, 1, 3), np.uint8)  # a glimpse that shows nothing
# Tuned on the clips that `benchmarks.falls` does not set aside.
_SETTLES_S = 0.5
# What counts as a change follows the picture's contrast, since a dim picture has little.
_STEP_OF_CONTRAST = 0.35
_LEAST_STEP, _MOST_STEP = 5, 20
_MOST_CHANGED = 0.35  # beyond this share of the picture, the light changed or the camera moved
_MARGIN = 0.08  # around a person's box, in its long side
_LEAST_SILHOUETTE = 0.15  # of the area of the box in which they were last seen
_LARGEST_SILHOUETTE = 1.5  # of that box's long side
_LEAST_IN_VIEW, _MOST_DISTURBED = 0.2, 0.3  # of an imprint
_FEWEST_PIXELS = 8
_LATELY_S, _MUCH_OF_A_PLACE = 3.0, 0.25
_LEAST_PERSON = 0.005  # of the picture


@dataclass(frozen=True)
class Imprint:
    """How a body looked where it lay."""

    where: Array  # a mask over the glimpse
    pixels: Array


def glimpse_of(pixels: Pixels) -> Pixels:
    """All that a stream keeps of a frame."""
    height, width = pixels.shape[:2]
    size = [max(round(side * _GLIMPSE_PX / max(width, height)), 1) for side in (width, height)]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


class Background:
    """Boxes are in the image's pixels. For each frame, call `see` first and `learn` last."""

    _now: Array
    _room: Array
    _known: Array  # the pixels at which the room has been seen

    def __init__(self) -> None:
        self._start(BLANK.astype(np.float32))
        self._scale, self._time, self._elapsed = np.zeros(4), 0.0, 0.0
        self._exposure, self._step = 1.0, 0.0
        self.moved_at = -math.inf

    def see(self, glimpse: Pixels, size: tuple[int, int], time: float) -> None:
        now = glimpse.astype(np.float32)
        self._scale = np.tile(np.divide(glimpse.shape[1::-1], size), 2)
        self._time, self._elapsed = time, time - self._time
        if now.shape != self._now.shape:
            return self._start(now)
        # A camera's exposure follows whoever walks past it.
        gain = float(np.median((now[::3, ::3] + 1) / (self._now[::3, ::3] + 1)))
        self._room *= gain
        self._exposure *= gain
        self._step = step = min(max(float(now.std()) * _STEP_OF_CONTRAST, _LEAST_STEP), _MOST_STEP)
        self._moved = differs(now, self._now * gain, step)
        self._foreign = differs(now, self._room, step) & self._known
        self._now = now
        self._moved_at[self._moved] = time
        if self._moved.sum() >= _FEWEST_PIXELS:
            self.moved_at = time
        if self._foreign.mean() > _MOST_CHANGED:
            self._start(now)

    def learn(self, people: Array) -> None:
        """Whatever lies still, and is nobody, becomes part of the room."""
        free = ~self._covered(people) & ~self._moved
        weight = np.where(self._known, 1 - math.exp(-self._elapsed / _SETTLES_S), 1) * free
        self._room += (self._now - self._room) * weight[..., None].astype(np.float32)
        self._known |= free

    def has_moved(self, place: Array, since: float) -> bool:
        return bool((self._moved_at[self._covered(place[None])] >= since).sum() >= _FEWEST_PIXELS)

    def moved_part(self, since: float) -> Array | None:
        """The box around all that has moved, unless that is too little to be a person."""
        specks = (self._moved_at > since).astype(np.uint8)
        moved = cv2.morphologyEx(specks, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        if moved.mean() < _LEAST_PERSON:
            return None
        left, top, width, height = cv2.boundingRect(moved)
        box: Array = np.array([left, top, left + width, top + height]) / self._scale
        return box

    def changed_since(self, place: Array) -> float | None:
        """When much of the place began to change, if it has within the last moments."""
        times = self._moved_at[self._covered(place[None], margin=0)]
        recent = times[times > self._time - _LATELY_S]
        return float(recent.min()) if len(recent) > len(times) * _MUCH_OF_A_PLACE else None

    def silhouette(self, near: Array, was: Array, others: Array) -> Array | None:
        """The box of what is not room around `near`, if it could be the person who filled `was`."""
        foreign = (self._foreign & ~self._covered(others)).astype(np.uint8)
        whole = cv2.morphologyEx(foreign, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        # Opening cuts off thin shadows and the flicker along the room's edges.
        solid = cv2.morphologyEx(whole, cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
        count, labels, stats, _ = cv2.connectedComponentsWithStats(solid)
        touching = np.bincount(labels[self._covered(near[None])], minlength=count)[1:] > 0
        parts = stats[1:][touching]
        if not len(parts) or parts[:, 4].sum() < _LEAST_SILHOUETTE * boxes.areas(was * self._scale):
            return None
        parts = parts[parts[:, 4] >= 0.2 * parts[:, 4].max()]
        low, high = parts[:, :2].min(axis=0), (parts[:, :2] + parts[:, 2:4]).max(axis=0)
        box: Array = np.r_[low, high] / self._scale
        return box if boxes.long_sides(box) < _LARGEST_SILHOUETTE * boxes.long_sides(was) else None

    def imprint(self, place: Array) -> Imprint:
        """Of whoever lies at `place`. Where the room behind them is unknown, it is all of it."""
        where = self._covered(place[None], margin=0)
        if self._known[where].sum() > where.sum() / 2:
            where &= self._foreign
        return Imprint(where, self._now[where] / self._exposure)

    def still_holds(self, imprint: Imprint, but_for: Array) -> bool:
        """The body shows as it did, in that part of it which the box `but_for` leaves in view."""
        if imprint.where.shape != self._known.shape:
            return False
        in_view = ~self._covered(but_for[None])[imprint.where]
        if in_view.sum() < max(_LEAST_IN_VIEW * in_view.size, _FEWEST_PIXELS):
            return False
        change = abs(self._now[imprint.where] - imprint.pixels * self._exposure).max(axis=1)
        return bool((change[in_view] > self._step).mean() < _MOST_DISTURBED)

    def _start(self, now: Array) -> None:
        self._now, self._room = now, now.copy()
        self._moved_at = np.full(now.shape[:2], np.nan)
        self._known, self._moved, self._foreign = np.zeros((3, *now.shape[:2]), bool)

    def _covered(self, people: Array, margin: float = _MARGIN) -> Array:
        margins = boxes.long_sides(people)[:, None] * margin * [-1, -1, 1, 1]
        covered = np.zeros(self._now.shape[:2], bool)
        for x1, y1, x2, y2 in np.maximum((people + margins) * self._scale, 0).round().astype(int):
            covered[y1:y2, x1:x2] = True
        return covered


def differs(one: Array, other: Array, step: float) -> Array:
    red, green, blue = cv2.split(cv2.absdiff(one, other))
    changed: Array = np.maximum(np.maximum(red, green), blue) > step
    return changed
