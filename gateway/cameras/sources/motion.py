"""What changes between frames: which are worth the nets, and whether the picture is frozen."""

from collections import deque

import cv2
import numpy as np

from gateway.geometry.arrays import Array

_THUMBNAIL = (96, 54)
_CHANGED_SHARE = 0.002
_AFTER_MOTION_S = 3.0  # long enough to see that someone who fell stays down
_WHILE_STILL_S = 5.0

_REMEMBERED_PICTURES = 512
_CLOCK_SHARE, _TICK_WITHIN_S, _REFINING_FRAMES = 0.2, 5.0, 2


def _has_moved(before: Array | None, small: Array) -> bool:
    # A dim picture has little contrast, so less counts as a change there.
    step = np.clip(small.std() / 4, 4, 12)
    return before is None or bool((cv2.absdiff(small, before) > step).mean() > _CHANGED_SHARE)


def _without_clock(grey: Array) -> Array:
    """A recorder writes the time along the top or the bottom, also over a frozen picture."""
    margin = round(len(grey) * _CLOCK_SHARE)
    return grey[margin : len(grey) - margin]


class MotionGate:
    def __init__(self) -> None:
        self._analyzed: Array | None = None
        self._moved_at = self._analyzed_at = 0.0
        self.moving = True

    def admits(self, grey: Array, time_s: float) -> bool:
        """Compared with the last frame analyzed, so that slow movement adds up."""
        small = cv2.resize(grey, _THUMBNAIL, interpolation=cv2.INTER_AREA)
        if _has_moved(self._analyzed, small):
            self._moved_at = time_s
        self.moving = time_s - self._moved_at < _AFTER_MOTION_S
        if not self.moving and time_s - self._analyzed_at < _WHILE_STILL_S:
            return False
        self._analyzed, self._analyzed_at = small, time_s
        return True


class FreezeDetector:
    """A live sensor's noise never lets a picture repeat."""

    def __init__(self, after_s: float) -> None:
        self._after_s = after_s
        self._pictures: deque[int] = deque(maxlen=_REMEMBERED_PICTURES)
        self._key_pictures: deque[tuple[int, float]] = deque(maxlen=_REMEMBERED_PICTURES)
        self._settled: Array | None = None
        self._whole = 0
        self._differed_at, self._frames_since_key = 0.0, 0
        self._came_back_at = self._ticked_at = -float("inf")

    def see(self, grey: Array, time_s: float, key_frame: Array | None = None) -> None:
        """`key_frame` is the latest since the last call, if there was one."""
        middle, whole = _without_clock(grey), hash(grey.tobytes())
        small = cv2.resize(middle, _THUMBNAIL, interpolation=cv2.INTER_AREA)
        if has_moved := _has_moved(self._settled, small):
            self._settled, self._came_back_at = small, -float("inf")
            self._key_pictures.clear()
        self._frames_since_key = self._frames_since_key + 1 if key_frame is None else 0
        if (picture := hash(middle.tobytes())) not in self._pictures:
            self._pictures.append(picture)
            # A running clock changes how all of a key frame is coded, and the next few refine it.
            has_a_clock = time_s - self._ticked_at < _TICK_WITHIN_S
            if has_moved or not (has_a_clock and self._frames_since_key <= _REFINING_FRAMES):
                self._differed_at = time_s
        elif picture == self._pictures[-1] and whole != self._whole:
            self._ticked_at = time_s
        self._whole = whole
        if key_frame is not None:
            self._see_key_frame(hash(_without_clock(key_frame).tobytes()), time_s)

    def _see_key_frame(self, picture: int, time_s: float) -> None:
        """An encoder's rate control makes new pictures even from a frozen one. But a key frame
        is coded from the input alone, so only a frozen input brings an old one back."""
        first_seen_at = dict(self._key_pictures).get(picture)
        if first_seen_at is None:
            self._key_pictures.append((picture, time_s))
        elif time_s - first_seen_at > self._after_s:
            self._came_back_at = time_s

    def is_frozen(self, time_s: float) -> bool:
        nothing_new = time_s - self._differed_at > self._after_s
        return nothing_new or time_s - self._came_back_at < self._after_s
