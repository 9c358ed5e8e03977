"""Where an edited video changes to another shot.

It compares the pattern in each cell of two frames, and not their shades or sizes, so a change of
light or of resolution is no cut. It needs every frame, since a pan is quick beside a sample's gap.
"""

import av
import cv2
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from gateway.geometry.arrays import Array

_SIDE, _CELLS = 64, 8
_SAMPLED = 4 * _SIDE
_PLAIN = 1.0  # shades: a cell with less of a pattern says nothing
_FEWEST_CELLS = 8
_ALIKE = 0.6  # of two cells' correlation, whose sign a camera's night mode may reverse
_MOST_ALIKE_AT_A_CUT = 0.3  # of the cells


class Cuts:
    def __init__(self) -> None:
        self._scaler = VideoReformatter()
        self._last: Array | None = None

    def is_cut(self, frame: av.VideoFrame) -> bool:
        grey = self._scaler.reformat(
            frame, _SAMPLED, _SAMPLED, "gray", interpolation=Interpolation.POINT, threads=1
        )
        small = cv2.resize(grey.to_ndarray(), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        shades = small.astype(np.float32)
        pattern = cv2.GaussianBlur(shades, (0, 0), 0.7) - cv2.GaussianBlur(shades, (0, 0), 2.5)
        if np.count_nonzero(_by_cell(pattern**2) > _PLAIN**2) < _FEWEST_CELLS:
            return False  # the dark is passed over, so a fade through it can still be a cut
        last, self._last = self._last, pattern
        if last is None or _share_alike(last, pattern) > _MOST_ALIKE_AT_A_CUT:
            return False
        (across, down), _ = cv2.phaseCorrelate(last, pattern)  # the camera may have moved
        moved = cv2.warpAffine(last, np.array([[1, 0, across], [0, 1, down]]), (_SIDE, _SIDE))
        return _share_alike(moved, pattern) <= _MOST_ALIKE_AT_A_CUT


def _share_alike(one: Array, other: Array) -> float:
    first, second, both = _by_cell(one**2), _by_cell(other**2), _by_cell(one * other)
    telling = np.minimum(first, second) > _PLAIN**2
    alike = telling & (both**2 > _ALIKE**2 * first * second)
    return np.count_nonzero(alike) / max(np.count_nonzero(telling), _FEWEST_CELLS)


def _by_cell(values: Array) -> Array:
    return cv2.resize(values, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
