from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from gateway.contract.card import Card
from gateway.contract.ensemble import Contract
from gateway.contract.inputs import FaceCrop
from gateway.errors import BackendError
from gateway.imaging.picture import Picture
from gateway.results import Box
from gateway.triton.model_config import read_spec
from gateway.triton.spec import TensorSpec
from tests.support.images import ROOT

OURS, TWIN, FACE_MODEL = (
    read_spec(ROOT / "model_repository" / name)
    for name in ("multiensemble", "multiensemble_uint8", "face_reader")
)


def changed(**outputs):
    """Each is given a shape, a type and a shape, or `None` to leave it out."""
    tensors = dict(OURS.outputs)
    for name, shape in outputs.items():
        datatype, dims = shape if isinstance(shape, tuple) else ("FP32", shape or [])
        tensors[name] = TensorSpec(name, datatype, tuple(dims))
    return replace(OURS, outputs={n: t for n, t in tensors.items() if t.dims})


@pytest.mark.parametrize(
    ("outputs", "card", "named"),
    [
        ({"body_bboxes": [128, 5]}, {}, "'body_bboxes' is FP32 [128, 5]"),
        ({"body_joints_keypoints": [128, 17, 2]}, {}, "'body_joints_keypoints'"),
        ({"body_scores": [64, 1]}, {}, "'body_scores' has 64 rows"),
        ({"body_classifications": [128]}, {}, "'body_classifications' is FP32"),
        ({"body_scores": ("BYTES", [128, 1])}, {}, "'body_scores' is BYTES"),
        ({"body_bboxes": None}, {}, "no 'body_bboxes'"),
        ({"filtered_face_becs": None}, {}, "no 'filtered_face_becs'"),
        ({"filtered_face_becs": [128, 8]}, {"emotion_labels": "a,b"}, "emotion_labels has 2"),
        ({}, {"fallen_column": 2}, "fallen_column is 2"),
        (dict.fromkeys(OURS.outputs), {}, "none of the outputs"),
    ],
)
def test_a_contradiction_names_its_tensor(outputs, card, named):
    with pytest.raises(BackendError) as refused:
        Contract(changed(**outputs), Card.of({}, card)).check()
    assert named in str(refused.value)


def test_sizes_that_a_config_leaves_free_are_checked_in_each_answer():
    contract = Contract(changed(body_bboxes=[-1, 4], body_scores=[-1, 1]), Card())
    with pytest.raises(BackendError, match="'body_scores' has 2 rows"):
        contract.answer({"body_bboxes": np.ones((3, 4)), "body_scores": np.ones((2, 1))})


def test_a_twin_or_a_face_model_that_was_left_behind_is_not_used():
    def used(model):
        contract = Contract(model, Card()).with_companions(TWIN, FACE_MODEL)
        return contract.twin is not None, contract.face_model is not None

    assert used(OURS) == (True, True)
    assert used(replace(OURS, version="2")) == (False, True)
    assert used(changed(filtered_face_age=[128, 1])) == (False, True)
    assert used(changed(filtered_face_becs=[128, 8])) == (False, False)


@given(st.integers(-10, 560), st.integers(-10, 360), st.integers(24, 300), st.sampled_from([1, 2]))
def test_a_point_in_a_crop_maps_back_to_the_source(left, top, side, shrink):
    face = Box.of(max(left, 0), max(top, 0), min(left + side, 600), min(top + side, 400))
    x, y = (int(face.x1 + face.x2) // 4 * 2, int(face.y1 + face.y2) // 4 * 2)
    pixels = np.zeros((400, 600, 3), np.uint8)
    pixels[y - 4 : y + 4, x - 4 : x + 4] = 255
    crop = FaceCrop.cut(Picture(pixels[::shrink, ::shrink], 600, 400, "raw"), face, 0, 256)

    crop.write(written := np.full((256, 256, 3), 99, np.uint8))

    weights = written[..., 0].astype(float)
    centre = (np.indices(weights.shape)[::-1] * weights).sum(axis=(1, 2)) / weights.sum() + 0.5
    assert crop.placement.to_image(*centre) == approx((x, y), abs=0.6)
