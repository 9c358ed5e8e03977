import pytest

from gateway.analysis.findings import FoundFace
from gateway.analysis.hiding.covers import candidates
from gateway.analysis.hiding.sweep import LEVELS, SweepResult
from gateway.options import BlurLevel
from gateway.results import Body, Box, Face, ImageInfo


def seen(x, score, rotation):
    box = Box.of(x, 100, x + 40, 140)
    return FoundFace(Face(box=box, score=score, landmarks=None, emotion=None, rotation=rotation), 1)


@pytest.mark.parametrize(
    ("sure_turn", "doubtful_turn", "believed"),
    [(0, 0, True), (0, 90, False), (90, 90, True), (90, 0, True), (None, None, True)],
)
def test_a_doubtful_turned_box_needs_a_sure_face_turned_alike(sure_turn, doubtful_turn, believed):
    found_faces = [seen(0, 0.9, sure_turn), seen(100, 0.35, doubtful_turn)]
    swept = SweepResult(ImageInfo(width=1000, height=700, format="png"), found_faces, [])

    found = candidates(swept, LEVELS[BlurLevel.THOROUGH])

    assert [candidate.is_believed for candidate in found] == [True, believed]


@pytest.mark.parametrize(
    ("box", "score", "believed"),
    [
        ((410, 220, 435, 250), 0.6, False),  # a button
        ((410, 220, 435, 250), 0.8, True),  # a baby
        ((400, 220, 450, 280), 0.6, True),  # someone who sits in front
        ((480, 110, 505, 135), 0.6, True),  # someone who stands behind
    ],
)
def test_a_small_box_on_the_chest_under_a_clear_face_must_be_clear_too(box, score, believed):
    faces = [((400, 100, 445, 155), 0.95), (box, score)]
    found_faces = [
        FoundFace(Face(box=Box.of(*at), score=sure, landmarks=None, emotion=None), 1)
        for at, sure in faces
    ]
    unknown = dict.fromkeys(("joints", "action", "fall", "type"))
    body = Body(box=Box.of(370, 90, 510, 500), score=0.99, **unknown)
    swept = SweepResult(ImageInfo(width=1000, height=700, format="png"), found_faces, [body])

    assert candidates(swept, LEVELS[BlurLevel.THOROUGH])[1].is_believed == believed
