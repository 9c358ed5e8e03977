"""Faces whichever way up they are, for little more than the cost of one look.

The detector finds most turned faces, but with a lower score and with upright landmarks. So each
doubtful face is cut out small and shown all four ways up. The whole picture is turned only a way
that one of them prefers. The numbers were tuned for YuNet, as docs/faces.md describes.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Pixels
from gateway.geometry.rotation import TURNS, Rotation
from gateway.imaging.picture import resized
from gateway.nets.detections import SAME_FACE_IOU, FaceDetector, Faces
from gateway.nets.inputs import Crop

_SURE_SCORE = 0.925  # a turned face hardly ever scores this much
_HINT_SCORE = 0.1  # and may score no more than this
_HINT_BESIDE_SURE = 0.5  # in a picture with an upright face, weaker hints are noise
_MOST_DOUBTS = 5
_CELL_PX = 64
_LEAST_CELL_SIDE = 21  # in the picture's pixels
# A box this large, against the picture's short side, is too rough to cut a cell by.
_LARGE_SHARE = 0.3
_THUMBNAIL_PX = 128
_VOTE_LEAD = 0.15  # over upright, in the sum of the squared scores
# A face that is turned against the rest of its picture needs this score, and this lead.
_ODD_FACE_SCORE = 0.8
_ODD_FACE_LEAD = 0.05
# An upright face that loses to a rotated one is kept with a low score, so that it is hidden.
_OUTVOTED_SCORE = 0.55


def find_at_any_turn(
    detector: FaceDetector, pictures: Sequence[Pixels], min_score: float
) -> list[tuple[Faces, Array]]:
    """Each picture's faces, best first, and the clockwise turn that puts each one upright."""
    least = min(min_score, _HINT_SCORE)
    upright = detector.find(pictures, least)
    doubts = [_doubts(*seen) for seen in zip(pictures, upright, strict=True)]
    views = [Rotation.of(d, t).pixels(d) for some in doubts for d in some for t in TURNS]
    best = iter(map(_best_score, views, detector.find(views, _HINT_SCORE)))
    tries = []
    for index, (faces, some) in enumerate(zip(upright, doubts, strict=True)):
        scores = np.fromiter(best, float, len(some) * len(TURNS)).reshape(-1, len(TURNS))
        tries += [(index, Rotation.of(pictures[index], t)) for t in _turns_to_try(faces, scores)]
    sightings = [{0: faces} for faces in upright]
    turned = detector.find([turn.pixels(pictures[index]) for index, turn in tries], least)
    for (index, turn), faces in zip(tries, turned, strict=True):
        sightings[index][turn.degrees] = faces.turned(turn.back)
    return [_each_face_once(by_turn) for by_turn in sightings]


def _has_upright(faces: Faces) -> bool:
    return bool((faces.scores >= _SURE_SCORE).any())


def _doubts(picture: Pixels, faces: Faces) -> list[Pixels]:
    """Small crops of doubtful detections, which may be rotated faces."""
    hint = _HINT_BESIDE_SURE if _has_upright(faces) else _HINT_SCORE
    found = faces.boxes[(faces.scores >= hint) & (faces.scores < _SURE_SCORE)][:_MOST_DOUBTS]
    sides, size = boxes.long_sides(found), np.array(picture.shape[1::-1])
    doubts = [
        Crop(centre, max(side * 2, _LEAST_CELL_SIDE), _CELL_PX).cut(picture)
        for centre, side in zip(boxes.centres(found), sides, strict=True)
    ]
    if not _has_upright(faces) and (sides[:2] > size.min() * _LARGE_SHARE).any():
        doubts.append(resized(picture, *np.ceil(size * _THUMBNAIL_PX / size.max()).astype(int)))
    return doubts


def _best_score(view: Pixels, faces: Faces) -> float:
    """Of the faces near the middle, since a cell also shows parts of the neighbours."""
    off_centre = abs(boxes.centres(faces.boxes) / view.shape[1::-1] - 0.5).max(axis=1)
    return float(faces.scores[off_centre < 0.25].max(initial=0))


def _turns_to_try(faces: Faces, scores: Array) -> list[int]:
    """`scores` has a row for each doubt, and a column for each turn."""
    clear = scores.max(axis=1) >= np.maximum(scores[:, 0] + _ODD_FACE_LEAD, _ODD_FACE_SCORE)
    columns = set(scores[clear].argmax(axis=1))
    votes = (scores**2).sum(axis=0)
    if not _has_upright(faces) and votes.max() > votes[0] + _VOTE_LEAD:
        columns.add(votes.argmax())
    return [TURNS[column] for column in sorted(columns)]


def _each_face_once(by_turn: dict[int, Faces]) -> tuple[Faces, Array]:
    faces = Faces.joined(list(by_turn.values()))
    turns = np.repeat(list(by_turn), [len(some) for some in by_turn.values()])
    if len(by_turn) == 1:
        return faces, turns
    usual = max(by_turn, key=lambda degrees: _weight(by_turn[degrees].scores).sum())
    is_clear = (turns == usual) | (faces.scores >= _ODD_FACE_SCORE)
    scores = np.where(is_clear, faces.scores, np.minimum(faces.scores, _OUTVOTED_SCORE))
    faces, believed = replace(faces, scores=scores), np.flatnonzero(is_clear | (turns == 0))
    ranks = faces.scores + _ODD_FACE_LEAD * (turns == usual)
    kept = believed[boxes.suppress(faces.boxes[believed], ranks[believed], SAME_FACE_IOU)]
    kept = kept[np.argsort(-faces.scores[kept], kind="stable")]
    return faces[kept], turns[kept]


def _weight(scores: Array) -> Array:
    """One clear face outweighs several doubtful ones."""
    weights: Array = scores**8
    return weights
