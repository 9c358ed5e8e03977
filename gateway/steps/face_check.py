"""Confirms the faces that the detector is unsure of, so that things and animals have none.

A real face is found again at other sizes, or is the head of a person. The numbers were tuned for
YuNet, on the photos that docs/faces.md does not report.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gateway import nets
from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Nets, Pixels
from gateway.geometry.rotation import Rotation
from gateway.imaging.picture import resized
from gateway.nets.detections import ANIMAL, SAME_FACE_IOU, FaceDetector, Faces, PoseNet
from gateway.nets.inputs import Crop
from gateway.steps.cascade import Cascade

_SURE = 0.9
_CELL_PX = 128  # twice the face
_FOUND_AGAIN, _FOUND_AGAIN_IN_A_CROWD = 0.72, 0.3
# A crowd is this many other faces of about its size, which score this much.
_CROWD, _CROWD_SCORE, _ALIKE = 3, 0.8, 1.8
_LARGE_PX = 56  # a face of this size needs one more
_LEAST_ANIMAL_PX = 28
_SCENE_PX, _SCENE_FACES_ACROSS, _SCENE_DETAIL = 288, 7, 0.28
_MOST_SCENES = 8  # in one picture
_LIKELY, _WITHIN, _AT_THE_HEAD = 0.3, 0.5, 0.7


@dataclass
class _Doubt:
    picture: Pixels
    box: Array
    degrees: float
    is_in_a_crowd: bool
    is_a_face: bool = False

    @property
    def side(self) -> float:
        return float(boxes.long_sides(self.box))

    def cell(self) -> Pixels:
        cut = Crop(boxes.centres(self.box), self.side * 2, _CELL_PX).cut(self.picture)
        return Rotation.of(cut, self.degrees).pixels(cut)

    def scene(self) -> tuple[Pixels, Array]:
        """What lies around the face, upright, and the face's box in that."""
        square = boxes.around(boxes.centres(self.box), np.full(2, self.side * _SCENE_FACES_ACROSS))
        x1, y1, x2, y2 = boxes.clipped(square, *self.picture.shape[1::-1]).round().astype(int)
        zoom = _SCENE_PX / max(x2 - x1, y2 - y1)
        size = np.ceil(np.array([x2 - x1, y2 - y1]) * zoom).astype(int)
        scene = resized(self.picture[y1:y2, x1:x2], *size)
        turn = Rotation.of(scene, self.degrees)
        return turn.pixels(scene), turn.boxes((self.box - [x1, y1, x1, y1]) * zoom)


class FaceCheck:
    def __init__(self, parameters: Mapping[str, str], net: Nets) -> None:
        self._detector: FaceDetector = nets.chosen("face_detector", parameters, net)
        self._pose_net: PoseNet = nets.chosen("pose_net", parameters, net)
        self._cascade = Cascade(parameters, net)

    def unconfirmed(self, seen: Sequence[tuple[Pixels, Faces, Array]]) -> list[list[int]]:
        """For each picture, with its faces and their turns: the rows that are likely no faces."""
        doubts = [self._doubts(*each) for each in seen]
        self._look_again([doubt for some in doubts for doubt in some.values()])
        unsettled = []
        for some in doubts:
            open_ = [doubt for doubt in some.values() if _needs_its_scene(doubt)]
            unsettled += sorted(open_, key=lambda doubt: -doubt.side)[:_MOST_SCENES]
        self._look_around(unsettled)
        return [[row for row, doubt in some.items() if not doubt.is_a_face] for some in doubts]

    def _doubts(self, picture: Pixels, faces: Faces, turns: Array) -> dict[int, _Doubt]:
        sides = boxes.long_sides(faces.boxes)
        doubts = {}
        for row in np.flatnonzero(faces.scores >= self._detector.default_score).tolist():
            alike = (abs(np.log(sides / sides[row])) < np.log(_ALIKE)) & (
                faces.scores >= _CROWD_SCORE
            )
            is_in_a_crowd = alike.sum() - alike[row] >= _CROWD + (sides[row] >= _LARGE_PX)
            is_seen = boxes.areas(boxes.clipped(faces.boxes[row], *picture.shape[1::-1])) > 1
            if is_seen and faces.scores[row] < (_CROWD_SCORE if is_in_a_crowd else _SURE):
                degrees = float(np.nan_to_num(turns[row]))
                doubts[row] = _Doubt(picture, faces.boxes[row], degrees, is_in_a_crowd)
        return doubts

    def _look_again(self, doubts: list[_Doubt]) -> None:
        """Mirrored, and at two sizes, which few false faces survive."""
        cells = [doubt.cell() for doubt in doubts]
        views = [v for c in cells for v in (np.fliplr(c), resized(c, _CELL_PX // 2, _CELL_PX // 2))]
        middle = np.array([[0.25, 0.25, 0.75, 0.75]])
        scores = [
            faces.scores[boxes.ious(middle * len(view), faces.boxes)[0] > SAME_FACE_IOU]
            for view, faces in zip(views, self._detector.find(views, 0.1), strict=True)
        ]
        for doubt, *both in zip(doubts, scores[::2], scores[1::2], strict=True):
            again = float(np.mean([some.max(initial=0) for some in both]))
            needed = _FOUND_AGAIN_IN_A_CROWD if doubt.is_in_a_crowd else _FOUND_AGAIN
            doubt.is_a_face = again >= needed

    def _look_around(self, doubts: list[_Doubt]) -> None:
        if not doubts:
            return
        scenes, faces = zip(*(doubt.scene() for doubt in doubts), strict=True)
        seen, people = self._cascade.quick_look(scenes, _SCENE_DETAIL), []
        for doubt, face, things in zip(doubts, faces, seen, strict=True):
            holds_it = boxes.shares_inside(face[None], things.boxes)[0] > _WITHIN
            around = things[holds_it & (things.scores >= _LIKELY)]
            doubt.is_a_face &= ANIMAL not in around.categories
            people.append(around.people().boxes[: 0 if doubt.is_a_face else 2])
        for doubt, face, poses in zip(
            doubts, faces, self._pose_net.find(scenes, people), strict=True
        ):
            apart = [np.linalg.norm(pose.nose - boxes.centres(face)) for pose in poses]
            reach = _AT_THE_HEAD * float(boxes.long_sides(face))
            doubt.is_a_face |= any(distance < reach for distance in apart)


def _needs_its_scene(doubt: _Doubt) -> bool:
    """An animal's face is found again as readily as a person's."""
    return not doubt.is_a_face or (doubt.side >= _LEAST_ANIMAL_PX and not doubt.is_in_a_crowd)
