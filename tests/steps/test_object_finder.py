"""Which calls a batch makes, with a detector that sees only white boxes that stand upright."""

import numpy as np
import pytest
from pytest import approx

from gateway.contract.fields import MULTITASK, Feature, outputs_of
from gateway.contract.inputs import ON_SUSPICION, Controls
from gateway.nets.detr import NET as DETR
from gateway.steps.object_finder import ObjectFinder
from gateway.steps.tensors import FrameTask, blank_outputs
from gateway.triton.model_config import read_config
from tests.support.images import ROOT

CONFIG = read_config(ROOT / "model_repository/multitask")
STANDING, LYING = (300, 50, 400, 350), (50, 300, 350, 380)


def find(bodies, retry, lying_score=0.0, **changed):
    """Each picture's boxes, and each call as its net, its batch and whether its view was small."""
    calls = []

    def detr(pixels):
        calls.append(("detr", len(pixels), pixels[0, ..., 0].size < 100_000))
        scores, found = np.zeros((len(pixels), 1, 92)), np.zeros((len(pixels), 1, 4))
        for at, view in enumerate(pixels):
            if len(white := np.argwhere(view[..., 0] > 128)[:, ::-1]):
                low, high = white.min(axis=0), white.max(axis=0)
                found[at] = np.r_[(low + high) / 2, high - low] / np.tile(view.shape[1::-1], 2)
                scores[at, 0, 1] = 0.9 if (high - low).argmax() else lying_score
        return {"scores": scores, "boxes": found}

    def movenet(pixels):
        calls.append(("movenet", len(pixels), True))
        return {"points": np.ones((len(pixels), 17, 3)), "centre": np.ones((len(pixels), 1))}

    parameters = {key: value.string_value for key, value in CONFIG.parameters.items()}
    parameters |= {"object_detector": "detr", "pose_net": "movenet", **DETR.parameters, **changed}
    rows, tasks = blank_outputs(outputs_of(MULTITASK), len(bodies)), []
    for at, (x1, y1, x2, y2) in enumerate(body or (0, 0, 0, 0) for body in bodies):
        picture = np.zeros((405, 720, 3), np.uint8)
        picture[y1:y2, x1:x2] = 255
        controls = Controls(frozenset({Feature.BODIES}), retry_turned_below=retry)
        tasks.append(FrameTask(picture, 1, controls, {n: t[at] for n, t in rows.items()}))
    ObjectFinder(parameters, {"detr": detr, "movenet": movenet}.get)(tasks)
    return rows["body_bboxes"][:, 0], calls


def test_a_mixed_batch_shares_each_call_and_turns_only_the_suspect():
    found, calls = find([STANDING, None, LYING, STANDING], ON_SUSPICION)

    assert found == approx(np.array([STANDING, (0, 0, 0, 0), LYING, STANDING]), abs=3)
    assert calls == [
        ("detr", 4, False),
        ("detr", 4, True),
        ("detr", 2, False),
        ("movenet", 3, True),
        ("detr", 2, False),  # whether it is the picture that lies on its side
    ]


def test_a_faint_person_is_turned_without_a_glance():
    found, calls = find([LYING], ON_SUSPICION, lying_score=0.1)

    assert found[0] == approx(LYING, abs=3)
    assert calls[:2] == [("detr", 1, False), ("detr", 2, False)]


@pytest.mark.parametrize(
    ("retry", "changed", "views"),
    [(0, {}, 1), (ON_SUSPICION, {}, 1), (1, {}, 3), (ON_SUSPICION, {"glance_score": "0"}, 3)],
    ids=["never", "a still", "a stream that lost someone", "with no glance"],
)
def test_the_full_views_that_an_empty_picture_costs(retry, changed, views):
    _, calls = find([None], retry, **changed)
    assert sum(batch for _, batch, small in calls if not small) == views
