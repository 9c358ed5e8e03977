import pytest

from gateway.analysis.findings import FoundFace
from gateway.analysis.hiding.covers import candidates
from gateway.analysis.hiding.sweep import LEVELS, SweepResult
from gateway.options import BlurLevel
from gateway.results import Box, Face, ImageInfo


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
