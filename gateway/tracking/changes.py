"""Which of a stream's frames need the detectors.

It goes by pixels and times alone, so a video's frames need not wait for each other's answers.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import cv2
import numpy as np

from gateway.contract.fields import Feature
from gateway.geometry.arrays import Array, Pixels
from gateway.tracking.background import differs

# The longest that an answer is repeated, so that a net's mistake does not last.
_BODIES_KEPT_S, _FURNITURE_KEPT_S, _STILL_FURNITURE_KEPT_S = 1.0, 10.0, 120.0
# What counts as a change follows the picture's contrast, since a dim picture has little.
_STEP_OF_CONTRAST, _LEAST_STEP, _MOST_STEP = 0.2, 3, 10
# A camera that moves, or a light that comes on, changes most of a room's edges. A person does not.
_MOST_EDGES_CHANGED = 0.4
_EDGE_STEPS = 3


@dataclass(frozen=True)
class _Look:
    glimpse: Pixels
    time: float
    setting: Hashable


class Changes:
    def __init__(self) -> None:
        self._bodies: _Look | None = None
        self._furniture: _Look | None = None
        self._latest = -math.inf

    def forget(self) -> None:
        """For when a frame gets no answer that later ones could repeat."""
        self._bodies = self._furniture = None

    def unchanged(self, glimpse: Pixels, time: float, setting: Hashable) -> frozenset[Feature]:
        """The features whose last answer still holds. The caller must ask for the others.

        No answer outlasts a change of `setting`, such as the picture's size.
        """
        if time < self._latest:  # another try, so later frames must not go by it
            return frozenset()
        self._latest, now = time, _Look(glimpse, time, setting)
        step = min(max(float(glimpse[::2, ::2].std()) * _STEP_OF_CONTRAST, _LEAST_STEP), _MOST_STEP)

        def changed_since(look: _Look | None, kept_s: float) -> Array | None:
            if look is None or look.setting != setting or time - look.time >= kept_s:
                return None
            return differs(glimpse, look.glimpse, step)

        changed = changed_since(self._furniture, _STILL_FURNITURE_KEPT_S)
        if changed is not None and changed.any():
            changed = changed_since(self._furniture, _FURNITURE_KEPT_S)
        if changed is None or _is_another_room(changed, glimpse, step):
            self._bodies = self._furniture = now
            return frozenset()
        changed = changed_since(self._bodies, _BODIES_KEPT_S)
        if changed is None or changed.any():
            self._bodies = now
            return frozenset({Feature.FURNITURE})
        return frozenset({Feature.BODIES, Feature.FURNITURE})


def _is_another_room(changed: Array, glimpse: Pixels, step: float) -> bool:
    if not changed.any():
        return False
    around = np.ones((3, 3), np.uint8)
    edges = differs(cv2.dilate(glimpse, around), cv2.erode(glimpse, around), step * _EDGE_STEPS)
    return bool(np.count_nonzero(changed & edges) >= np.count_nonzero(edges) * _MOST_EDGES_CHANGED)
