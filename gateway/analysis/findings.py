"""From the faces of a frame and its tiles to those of the answer: each once, and filtered."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from gateway.analysis.options import Options
from gateway.analysis.pairing import corners, link_faces
from gateway.geometry import boxes
from gateway.geometry.rotation import Rotation
from gateway.imaging.views import Placement
from gateway.results import Body, Face, Furniture, ImageInfo

_READABLE_PX = 20
_SHARP_PX = 40
_TILE_EDGE_PX = 4
_SAME_FACE_IOU, _PART_OF_A_FACE = 0.3, 0.7

_AGREEMENT = 0.8  # so one child on a lap, or one false face, does not undo a group's answer

Thing = TypeVar("Thing", Face, Body, Furniture)


@dataclass
class FoundFace:
    face: Face
    scale: float  # frame pixels to one of the image's
    is_cut_off: bool = False  # by the edge of its tile

    @property
    def side(self) -> float:
        return max(self.face.box.width, self.face.box.height)

    @property
    def wants_close_up(self) -> bool:
        """It was small in its frame, and the source has more to show."""
        return is_readable(self.face) and self.side * self.scale < _SHARP_PX and self.scale < 0.9

    def improve(self, closer: Face) -> None:
        """The face keeps the score that it was found with, and so do its landmarks."""
        before = self.face.landmarks or {}
        for name, point in (closer.landmarks or {}).items():
            if point:
                point.score = (before.get(name) or self.face).score
        self.face = closer


def is_readable(face: Face) -> bool:
    return min(face.box.width, face.box.height) >= _READABLE_PX


def each_once(seen: list[FoundFace]) -> list[FoundFace]:
    """Best first. Where one view shows a face whole, another's part of it is dropped."""
    seen = sorted(seen, key=lambda found_face: (found_face.is_cut_off, -found_face.face.score))
    found = corners([found_face.face for found_face in seen])
    kept: list[int] = []
    for index, area in enumerate(areas := boxes.areas(found)):
        shared = boxes.overlaps(found[index : index + 1], found[kept])[0]
        is_alike = shared > _SAME_FACE_IOU * (area + areas[kept] - shared)
        if not (is_alike | (shared > _PART_OF_A_FACE * np.minimum(area, areas[kept]))).any():
            kept.append(index)
    return sorted((seen[index] for index in kept), key=lambda found_face: -found_face.face.score)


def is_cut_off(face: Face, placement: Placement, image: ImageInfo) -> bool:
    """It touches an edge of its tile that is not an edge of the image."""
    margin = max(_TILE_EDGE_PX / min(placement.scale), face.box.width * 0.05)
    edges = zip(
        face.box.corners, placement.image_region, (0, 0, image.width, image.height), strict=True
    )
    return any(abs(tile - outer) > 1 and abs(side - tile) < margin for side, tile, outer in edges)


def usual_rotation(faces: list[Face] | None, least_share: float = 0) -> Any:
    """A face counts by how far its score is above a half."""
    votes: dict[int, float] = defaultdict(float)
    for face in faces or []:
        if face.rotation is not None and face.score > 0.5:
            votes[face.rotation] += (face.score - 0.5) ** 2
    usual = max(votes, key=votes.__getitem__, default=None)
    return None if usual is None or votes[usual] < least_share * sum(votes.values()) else usual


def agreed_rotation(faces: list[Face] | None) -> Any:
    return usual_rotation(faces, _AGREEMENT)


def kept(things: list[Thing], options: Options) -> list[Thing]:
    """The thresholds apply here too, because a plain repository does not take them."""

    def is_large_enough(thing: Thing) -> bool:
        least_side = (options.min_face_size or 0) if isinstance(thing, Face) else 0
        return min(thing.box.width, thing.box.height) >= least_side

    least = options.min_score
    return [t for t in things if (least is None or t.score >= least) and is_large_enough(t)]


def finished_faces(
    faces: list[Face], bodies: list[Body], turn: Rotation | None = None
) -> list[Face]:
    for face in faces:
        is_covered = face.covered is not None and face.covered.value
        if is_covered:
            face.problems = [*(face.problems or []), "covered"]
        if is_covered or not is_readable(face):
            face.emotion = None
    link_faces(faces, bodies, turn)
    return faces
