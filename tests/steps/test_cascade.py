"""When DETR is asked, and what comes of two nets' answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from gateway.contract.fields import Feature
from gateway.contract.inputs import ON_SUSPICION, Controls
from gateway.nets import descriptions
from gateway.nets.detections import CLASSES
from gateway.nets.detr import _COLUMNS
from gateway.steps.cascade import Cascade
from gateway.steps.tensors import FrameTask

SIZE = np.array([704, 416])  # at the detectors' own area, so a net's pixels are the picture's
LARGE, SMALL, BED = (100, 50, 200, 350), (400, 100, 420, 150), (300, 200, 650, 400)
BODIES, BOTH = {Feature.BODIES}, {Feature.BODIES, Feature.FURNITURE}


def find(nano, detr=(), profile="detr", features=BOTH, retry=ON_SUSPICION):
    """Each net sees its (class, score, box) rows. Gives the answer, and whether DETR was asked."""
    asked = []

    def net(name):
        def run(_):
            asked.append(name)
            rows = nano if name == "yolox_nano" else detr
            scores, places = np.zeros((1, len(rows), 92)), np.zeros((1, len(rows), 4))
            for at, (kind, score, (x1, y1, x2, y2)) in enumerate(rows):
                column = CLASSES.index(kind)
                scores[0, at, _COLUMNS[column] if name == "detr" else column] = score
                places[0, at] = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
            return {"scores": scores, "boxes": places / (np.tile(SIZE, 2) if name == "detr" else 1)}

        return run

    description = descriptions()[profile]
    parameters = {"object_detector": profile, "partner_detector": description.partner[0]}
    parameters |= {"detector_pixels": SIZE.prod(), **description.parameters}
    controls = Controls(frozenset(features), retry_turned_below=retry)
    task = FrameTask(np.zeros((*SIZE[::-1], 3), np.uint8), 1, controls, {})
    (found,), _ = Cascade(parameters, net).find([task])
    return found, "detr" in asked


SURE, DOUBTFUL = ("person", 0.9, LARGE), ("person", 0.4, LARGE)
A_BED = ("bed", 0.3, BED)


@pytest.mark.parametrize(
    ("nano", "options", "accurate", "fast"),
    [
        pytest.param([], {}, False, False, id="nothing"),
        pytest.param([SURE], {}, False, False, id="a sure person"),
        pytest.param([("person", 0.4, SMALL)], {}, False, False, id="a doubtful small person"),
        pytest.param([DOUBTFUL], {}, True, False, id="a doubtful large person"),
        pytest.param([SURE, ("person", 0.3, (100, 50, 200, 160))], {}, False, False, id="a part"),
        pytest.param([SURE, A_BED], {}, True, False, id="furniture"),
        pytest.param([SURE, A_BED], {"features": BODIES}, False, False, id="unwanted furniture"),
        pytest.param([A_BED], {"features": BODIES}, True, True, id="a bed and nobody"),
        pytest.param([A_BED], {"features": BODIES, "retry": 0}, False, False, id="so in a stream"),
        pytest.param([SURE, A_BED], {"retry": 2}, True, True, id="a stream that misses someone"),
    ],
)
def test_when_each_profile_asks_detr(nano, options, accurate, fast):
    asked = [find(nano, profile=profile, **options)[1] for profile in ("detr", "yolox_nano")]
    assert asked == [accurate, fast]


def test_detrs_large_people_and_furniture_stand_and_small_people_need_both_nets():
    moved, other = (404, 100, 424, 150), (500, 100, 520, 150)
    nano = [DOUBTFUL, ("person", 0.5, SMALL), ("person", 0.5, other), A_BED]
    detr = [("person", 0.99, LARGE), ("person", 0.9, moved), ("couch", 0.8, BED)]

    found, _ = find(nano, detr)

    assert [CLASSES[at] for at in found.categories] == ["person", "person", "couch", "person"]
    assert found.scores == approx([0.99, 0.9, 0.8, 0.5])
    assert found.boxes == approx(np.array([LARGE, (402, 100, 422, 150), BED, other]))


@given(st.floats(0.03, 1))
def test_whoever_passes_nanos_threshold_passes_each_profiles(score):
    for profile in ("detr", "yolox_nano"):
        found, _ = find([("person", score, SMALL)], profile=profile)
        threshold = descriptions()[profile].parameters["object_score"]
        assert (found.scores[0] >= threshold) == (score >= 0.35)


def test_fast_gives_detrs_sleeper_a_score_on_its_own_scale():
    found, _ = find([A_BED], [("person", 0.7, BED)], profile="yolox_nano")
    assert found.people().scores == approx([0.35])
