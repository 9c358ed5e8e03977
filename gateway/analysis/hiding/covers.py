"""Which of the things that were seen get a cover, and the oval that covers each head."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from gateway.analysis.findings import FoundFace
from gateway.analysis.hiding.sweep import SearchLevel, SweepResult
from gateway.analysis.pairing import corners
from gateway.geometry import boxes
from gateway.geometry.arrays import Array
from gateway.results import Body, Cover, Face, Points

# A detector's box runs from the forehead to the chin; the head has hair and ears around that.
_HEAD_PER_FACE = 1.45
_RAISED = 0.03  # of the face's height
_LEAST_TALLNESS = 1.15
# A doubtful or a tiny face is also placed less exactly.
_MORE_FOR_DOUBT, _MORE_PX = 0.25, 2
_SEEN_JOINT = 0.12
_UP = -1j  # points are complex numbers, and y runs down

_SAME_FACE_IOU = 0.3
_SURE_FACE, _SURE_BODY, _LIKELY = 0.75, 0.85, 0.5
# A box on a body, away from every head, is a hand or a badge. A smaller one is a face behind it.
_WITHIN, _LEAST_HAND_PX, _MORE_ON_A_BODY = 0.8, 32, 0.17
# On the chest under a clear face, a smaller box is a button or a fold, unless it is clear too.
_CLEAR_FACE, _NEEDED_ON_A_CHEST = 0.85, 0.7
_CHEST_ACROSS, _CHEST_DOWN, _SMALLER = 1.2, (1, 4), 0.9  # in that face's length
# A rotated box is the best of four tries, so it needs more unless a sure face has its rotation.
_MORE_FOR_AN_ODD_TURN = 0.2
_SECOND_LOOK_WEIGHT = 1 / 3
_LEAST_SECOND_LOOK_PX = 24  # a second look at a smaller box tells little
_MOST_SECOND_LOOKS = 90
# For `_near`: the most distance between two boxes, in box sizes, and the most ratio of sizes.
_AT_THE_HEAD, _IN_COMPANY = (1, 3.5), (6, 1.8)


def over_face(face: Face, belief: float) -> Cover:
    box, points = face.box, face.landmarks
    eyes, mouth = (
        _middle(points, "left_eye", "right_eye"),
        _middle(points, "mouth_left", "mouth_right"),
    )
    up = (
        _UP
        if eyes is None or mouth is None or eyes == mouth
        else (eyes - mouth) / abs(eyes - mouth)
    )
    growth = _HEAD_PER_FACE + _MORE_FOR_DOUBT * max(1 - belief / 0.8, 0)
    # As far as the box's own oval reaches across the head, and along it.
    width = math.hypot(box.width * up.imag, box.height * up.real)
    height = max(math.hypot(box.width * up.real, box.height * up.imag), width * _LEAST_TALLNESS)
    centre = complex(box.x1 + box.x2, box.y1 + box.y2) / 2 + up * height * _RAISED
    return _cover(centre, width * growth + _MORE_PX, height * growth + _MORE_PX, up, belief)


def over_head_of(body: Body) -> Cover:
    """By human proportions: from the joints where they were read, and else from the box's top."""
    box, joints = body.box, body.joints
    neck = _middle(joints, "left_shoulder", "right_shoulder", least=_SEEN_JOINT)
    hips = _middle(joints, "left_hip", "right_hip", least=_SEEN_JOINT)
    if neck is None:
        size = min(box.width * 0.65, box.height * 0.4)
        centre = complex((box.x1 + box.x2) / 2, box.y1 + size * 0.45)
        return _cover(centre, size * 0.9, size * 1.1, _UP, body.score)
    shoulders = 2 * abs(neck - (_middle(joints, "left_shoulder") or neck))
    if hips is None or hips == neck:
        up, size = _UP, max(min(neck.imag - box.y1, box.width), shoulders * 0.6, box.width * 0.3)
    else:
        up, size = (neck - hips) / abs(neck - hips), max(abs(neck - hips) * 0.62, shoulders * 0.85)
    return _cover(neck + up * size * 0.6, size, size * 1.2, up, body.score)


def _middle(points: Points | None, *names: str, least: float = 0) -> complex | None:
    found = [p for name in names if (p := (points or {}).get(name)) and p.score >= least]
    return sum(complex(p.x, p.y) for p in found) / len(names) if len(found) == len(names) else None


def _cover(centre: complex, width: float, height: float, up: complex, score: float) -> Cover:
    return Cover(
        x=round(centre.real, 1),
        y=round(centre.imag, 1),
        width=round(width, 1),
        height=round(height, 1),
        roll=round(math.degrees(cmath.phase(up / _UP)), 1),
        score=round(score, 4),
    )


@dataclass
class Candidate:
    found_face: FoundFace
    needed: float
    belief: float

    def weigh_in(self, second_score: float) -> None:
        self.belief += _SECOND_LOOK_WEIGHT * (second_score - self.belief)

    @property
    def is_believed(self) -> bool:
        return self.belief >= self.needed

    @property
    def is_doubtful(self) -> bool:
        """A second look could decide it either way."""
        least = self.belief * (1 - _SECOND_LOOK_WEIGHT)
        open_ = least < self.needed <= least + _SECOND_LOOK_WEIGHT
        return open_ and self.found_face.side >= _LEAST_SECOND_LOOK_PX


def candidates(swept: SweepResult, level: SearchLevel) -> list[Candidate]:
    """Each box once, best first."""
    faces = [found_face.face for found_face in swept.found_faces]
    found, scores = corners(faces), np.array([face.score for face in faces])
    kept = boxes.suppress(found, scores, _SAME_FACE_IOU).tolist()
    sure = found[[index for index in kept if scores[index] >= _SURE_FACE]]
    usual_turns = {None, 0, *(face.rotation for face in faces if face.score >= _SURE_FACE)}
    heads = _bounds([over_head_of(b) for b in swept.bodies if b.score >= _LIKELY])
    bodies = corners([body for body in swept.bodies if body.score >= _SURE_BODY])
    on_a_body = (boxes.shares_inside(found, bodies) > _WITHIN).any(axis=1)
    on_a_chest = _under_a_face(found, [faces[i] for i in kept if scores[i] >= _CLEAR_FACE])
    chosen = []
    for index in kept:
        box = found[index]
        at_a_head = _near(box, heads, *_AT_THE_HEAD).any()
        is_stray = not (at_a_head or _near(box, sure, *_IN_COMPANY).any())
        share = float(boxes.areas(box)) / (swept.image.width * swept.image.height)
        needed = level.belief_needed(share, is_stray)
        if on_a_body[index] and not at_a_head and boxes.long_sides(box) >= _LEAST_HAND_PX:
            needed += _MORE_ON_A_BODY
        if faces[index].rotation not in usual_turns and not at_a_head:
            needed += _MORE_FOR_AN_ODD_TURN
        if on_a_body[index] and on_a_chest[index] and not at_a_head:
            needed = max(needed, _NEEDED_ON_A_CHEST)
        chosen.append(Candidate(swept.found_faces[index], needed, faces[index].score))
    return chosen


def _under_a_face(found: Array, faces: list[Face]) -> Array:
    under, centres = np.zeros(len(found), bool), boxes.centres(found) @ np.array([1, 1j])
    for face, length in zip(faces, boxes.long_sides(corners(faces)), strict=True):
        head = over_face(face, face.score)
        away = (centres - complex(head.x, head.y)) / cmath.rect(length, math.radians(head.roll))
        is_below = (away.imag > _CHEST_DOWN[0]) & (away.imag < _CHEST_DOWN[1])
        is_smaller = boxes.long_sides(found) < _SMALLER * length
        under |= is_below & is_smaller & (abs(away.real) < _CHEST_ACROSS)
    return under


def doubtful(all_candidates: list[Candidate]) -> list[Candidate]:
    """The largest, since those spoil a picture most."""
    some = [candidate for candidate in all_candidates if candidate.is_doubtful]
    return sorted(some, key=lambda candidate: -candidate.found_face.side)[:_MOST_SECOND_LOOKS]


def covers(all_candidates: list[Candidate], swept: SweepResult, level: SearchLevel) -> list[Cover]:
    """A cover for each face that is believed, and for the head of each body that has none."""
    believed = [candidate for candidate in all_candidates if candidate.is_believed]
    believed.sort(key=lambda candidate: -candidate.belief)
    chosen: list[Cover] = []
    taken = np.zeros((len(believed), 4))
    for candidate in believed:
        box = np.array(candidate.found_face.face.box.corners)
        # Tiles also see parts of a large face, and those lie under its cover already.
        if not (boxes.shares_inside(box[None], taken[: len(chosen)]) > 0.9).any():
            taken[len(chosen)] = box
            chosen.append(over_face(candidate.found_face.face, candidate.belief))
    # A weaker box may be a hand or a phone beside the head, so the head still gets its own cover.
    likely = taken[: sum(cover.score >= _LIKELY for cover in chosen)]
    return chosen + _faceless_heads(swept, likely, all_candidates, level)


def _faceless_heads(
    swept: SweepResult, covered: Array, all_candidates: list[Candidate], level: SearchLevel
) -> list[Cover]:
    """A body places its head only roughly, so the best box there is covered too, however weak."""
    chosen, found = [], corners([candidate.found_face.face for candidate in all_candidates])
    for body in swept.bodies:
        head = _bounds([cover := over_head_of(body)])
        if body.score >= _SURE_BODY and not _near(head[0], covered, *_AT_THE_HEAD).any():
            covered = np.concatenate([covered, head])
            best = [
                all_candidates[at]
                for at in np.flatnonzero(_near(head[0], found, *_AT_THE_HEAD))[:1]
            ]
            faces = [hint.found_face.face for hint in best if not hint.is_believed]
            chosen += [cover] * level.covers_bodies_heads
            chosen += [over_face(face, face.score) for face in faces]
    return chosen


def _bounds(some: list[Cover]) -> Array:
    rows = np.array([(c.x, c.y, c.width, c.height) for c in some]).reshape(-1, 4)
    return boxes.around(rows[:, :2], rows[:, 2:])


def _near(box: Array, others: Array, reach: float, size_ratio: float) -> Array:
    """Which other boxes are about its size, and no further off than `reach` box sizes."""
    side, sides = boxes.long_sides(box), boxes.long_sides(others)
    larger, smaller = np.maximum(side, sides), np.minimum(side, sides)
    apart = np.linalg.norm(boxes.centres(others) - boxes.centres(box), axis=1)
    near: Array = (apart <= reach * larger) & (larger <= size_ratio * smaller)
    return near
