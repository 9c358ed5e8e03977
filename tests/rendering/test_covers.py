import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks.hiding.measure import has_lost_detail
from gateway.analysis.hiding.covers import over_face
from gateway.options import BlurStyle
from gateway.rendering.covers import hide
from gateway.results import Box, Cover, Face, Point
from tests.support.images import crew

FACE = Box.of(128, 165, 180, 232)


def face(box, roll=0):
    up = -1j * np.exp(1j * np.radians(roll))
    centre = complex(box.x1 + box.x2, box.y1 + box.y2) / 2
    places = {"left_eye": 1, "right_eye": 1, "mouth_left": -1, "mouth_right": -1}
    points = {name: centre + up * 10 * side for name, side in places.items()}
    landmarks = {name: Point(x=at.real, y=at.imag, score=1) for name, at in points.items()}
    return Face(box=box, score=0.9, landmarks=landmarks, emotion=None)


def hidden(image, covers, style):
    hide(image := image.copy(), covers, style)
    return np.asarray(image)


def opacity(cover, style=BlurStyle.SOLID):
    return 1 - hidden(Image.new("RGB", (400, 400), "white"), [cover], style)[..., 0] / 255


@pytest.mark.parametrize("style", BlurStyle)
def test_a_face_is_replaced_and_nothing_beyond_twice_its_box(style):
    before, after = np.asarray(crew()), hidden(crew(), [over_face(face(FACE), 0.9)], style)
    changed = (before != after).any(axis=2)

    assert changed[165:232, 128:180].mean() > 0.98
    changed[131:266, 102:206] = False
    assert not changed.any()
    if style is BlurStyle.PIXELATE:
        assert 2 < len(np.unique(after[175:222, 136:172].reshape(-1, 3), axis=0)) <= 16
    else:
        assert has_lost_detail(before, after, np.array(FACE.corners))


def test_the_measure_does_not_take_a_light_blur_for_hiding():
    light = crew().reduce(3).resize(crew().size, Image.Resampling.BILINEAR)
    assert not has_lost_detail(np.asarray(crew()), np.asarray(light), np.array(FACE.corners))


@pytest.mark.parametrize("style", BlurStyle)
def test_two_faces_that_differ_only_in_detail_get_the_same_cover(style):
    stripes = np.indices((400, 400)).sum(axis=0) // 2 % 2 * 200
    cover = Cover(x=200, y=200, width=150, height=200, roll=0, score=1)
    one, other = (
        hidden(Image.fromarray(pattern.astype(np.uint8)).convert("RGB"), [cover], style)
        for pattern in (stripes, 200 - stripes)
    )
    assert np.abs(one.astype(int) - other)[140:260, 150:250].max() <= 2


def test_an_oval_leans_with_its_head():
    cover = over_face(face(Box.of(160, 160, 240, 240), roll=45), 0.9)
    painted = opacity(cover)

    assert cover.roll == 45
    assert (painted[156, 244], painted[156, 156]) == (1, 0)


@given(st.integers(4, 150), st.floats(0.5, 2), st.floats(-180, 180), st.integers(0, 399))
def test_at_any_roll_and_edge_the_oval_of_the_faces_box_is_opaque(width, tallness, roll, x):
    across, down = width / 2, width * tallness / 2
    box = Box.of(x - across, 200 - down, x + across, 200 + down)
    rows, columns = np.indices((400, 400)) + 0.5
    inside = np.hypot((columns - x) / across, (rows - 200) / down) <= 1

    assert opacity(over_face(face(box, roll), 0.9))[inside].min() == 1
