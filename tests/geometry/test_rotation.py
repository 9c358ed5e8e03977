"""Quarter turns."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gateway.geometry.rotation import TURNS, Rotation, nearest_turn


@given(st.sampled_from(TURNS), st.integers(1, 30), st.integers(1, 30), st.data())
def test_a_box_follows_its_pixel_and_comes_back(degrees, width, height, data):
    x, y = data.draw(st.integers(0, width - 1)), data.draw(st.integers(0, height - 1))
    picture, box = np.zeros((height, width), np.uint8), np.array([x, y, x + 1, y + 1])
    picture[y, x] = 1
    turn = Rotation.of(picture, degrees)

    x1, y1, x2, y2 = moved = turn.boxes(box)

    assert turn.pixels(picture)[y1:y2, x1:x2].tolist() == [[1]]
    assert turn.back.boxes(moved).tolist() == box.tolist()


def test_a_turn_is_clockwise():
    assert Rotation(90, 2, 1).pixels(np.array([[1, 2]])).tolist() == [[1], [2]]


def test_any_angle_has_a_nearest_turn():
    assert list(map(nearest_turn, (0.5, 80, -90, 359, 540))) == [0, 90, 270, 0, 180]
