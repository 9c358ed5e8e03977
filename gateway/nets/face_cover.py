"""Whether a face's eyes or mouth are hidden, by our own `face_cover`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Nets
from gateway.nets.multiemotion import read_in_chunks

_SIDE_PX = 50
LEAST_PX, _LEAST_BETWEEN_EYES = 40, 0.24  # the second is a share of the face's long side
# The scores from which each is believed. Tuned on the photos that docs/faces.md does not report.
_EVEN = (0.3, 0.3, 0.3, 0.7)


@dataclass(frozen=True)
class FaceCover:
    """Beliefs, from 0 to 1."""

    mask: float = 0
    sunglasses: float = 0
    mouth: float = 0  # that it is hidden, by anything
    eyes: float = 0

    @property
    def anything(self) -> float:
        return max(self.mouth, self.eyes)


UNREAD = FaceCover()


class CoverNet:
    """A step whose config names no `cover_net` takes every face for bare."""

    def __init__(self, parameters: Mapping[str, str], nets: Nets) -> None:
        self._net = nets(parameters["cover_net"]) if "cover_net" in parameters else None
        self._parameters = parameters

    def read(
        self, faces: Iterable[tuple[Array, Array, float]], points: Sequence[Array]
    ) -> list[FaceCover]:
        """`points` are each face's landmarks, which start with the eyes."""
        covers = [UNREAD] * len(points)
        if self._net:
            asked = {at: face for at, face in enumerate(faces) if _is_plain(face[1], points[at])}
            answers = read_in_chunks(self._net, asked.values(), _SIDE_PX, self._parameters)
            for at, answer in zip(asked, answers, strict=True):
                covers[at] = _beliefs(answer["scores"])
        return covers


def _is_plain(box: Array, landmarks: Array) -> bool:
    """The net learned no profiles, and takes a cheek, or a few pixels, for a mask."""
    side, between_eyes = boxes.long_sides(box), np.linalg.norm(landmarks[0, :2] - landmarks[1, :2])
    return bool(side >= LEAST_PX and between_eyes >= _LEAST_BETWEEN_EYES * side)


def _beliefs(scores: Array) -> FaceCover:
    mask, sunglasses, mouth, eyes = (
        score * (1 - even) / (score * (1 - even) + (1 - score) * even)
        for score, even in zip(scores.tolist(), _EVEN, strict=True)
    )
    return FaceCover(mask, sunglasses, max(mouth, mask), max(eyes, sunglasses))
