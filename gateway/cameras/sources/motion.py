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


class MotionGate:
    def __init__(self) -> None:
        self._analyzed: Array | None = None
        self._moved_at = self._analyzed_at = 0.0
        self.moving = True

    def admits(self, grey: Array, time_s: float) -> bool:
        """Compared with the last frame analyzed, so that slow movement adds up."""
        small = cv2.resize(grey, _THUMBNAIL, interpolation=cv2.INTER_AREA)
        # A dim picture has little contrast, so less counts as a change there.
        step = np.clip(small.std() / 4, 4, 12)
        if (
            self._analyzed is None
            or (cv2.absdiff(small, self._analyzed) > step).mean() > _CHANGED_SHARE
        ):
            self._moved_at = time_s
        self.moving = time_s - self._moved_at < _AFTER_MOTION_S
        if not self.moving and time_s - self._analyzed_at < _WHILE_STILL_S:
            return False
        self._analyzed, self._analyzed_at = small, time_s
        return True


class FreezeDetector:
    def __init__(self, after_s: float) -> None:
        self._after_s = after_s
        self._pictures: deque[int] = deque(maxlen=_REMEMBERED_PICTURES)
        self._key_pictures: deque[tuple[int, float]] = deque(maxlen=_REMEMBERED_PICTURES)
        self._differed_at = 0.0
        self._came_back_at = -float("inf")

    def see(self, grey: Array, time_s: float, moving: bool) -> None:
        if (picture := hash(grey.tobytes())) not in self._pictures:
            self._pictures.append(picture)
            self._differed_at = time_s
        if moving:
            self._key_pictures.clear()
            self._came_back_at = -float("inf")

    def see_key_frame(self, grey: Array, time_s: float) -> None:
        """An encoder's rate control makes new pictures even from a frozen one. But a key frame
        is coded from the input alone, so only a frozen input brings an old one back."""
        picture = hash(grey.tobytes())
        first_seen_at = dict(self._key_pictures).get(picture)
        if first_seen_at is None:
            self._key_pictures.append((picture, time_s))
        elif time_s - first_seen_at > self._after_s:
            self._came_back_at = time_s

    def is_frozen(self, time_s: float) -> bool:
        nothing_new = time_s - self._differed_at > self._after_s
        return nothing_new or time_s - self._came_back_at < self._after_s
