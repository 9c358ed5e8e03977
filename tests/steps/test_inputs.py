"""The few shapes and batch sizes that a GPU's nets are fed."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gateway.geometry.arrays import joined, parted
from gateway.nets.inputs import Fitter, in_calls

SHAPES = {(64, 64), (448, 256), (1280, 736)}
FITTER = Fitter("net", {"net_shapes": "64x64 448x256 1280x736"})
SIDES = st.integers(8, 1400)


@given(SIDES, SIDES)
def test_any_picture_gets_one_of_the_shapes_and_fills_the_part_that_is_named(width, height):
    picture = np.full((height, width, 3), 255, np.uint8)
    views = FITTER.as_it_is(picture), FITTER.at_area(picture, 3e5), FITTER.stretched(picture, 3e5)
    for pixels, (across, down) in views:
        assert pixels.shape[1::-1] in SHAPES
        assert (pixels[:down, :across] == 255).all()
        assert np.count_nonzero(pixels == 255) == across * down * 3


@given(st.integers(8, 1280), st.integers(8, 736))
def test_a_picture_that_fits_keeps_its_pixels_in_the_least_shape(width, height):
    pixels, size = FITTER.as_it_is(np.zeros((height, width, 3), np.uint8))
    least = min(shape for shape in SHAPES if shape[0] >= width and shape[1] >= height)
    assert (size, pixels.shape[1::-1]) == ((width, height), least)


@given(st.integers(1, 40), st.booleans())
def test_every_row_comes_back_from_calls_of_the_allowed_sizes(count, filled):
    sizes, rows = [], np.arange(1, count + 1)[:, None]

    def net(batch):
        sizes.append(len(batch))
        return {"twice": batch * 2}

    parameters = {"net_batch": "12"} | ({"net_batch_sizes": "1 4 12"} if filled else {})

    assert (in_calls(net, "net", parameters)(rows)["twice"] == rows * 2).all()
    assert len(sizes) == -(-count // 12)
    assert set(sizes) <= {1, 4, 12} if filled else sum(sizes) == count


@given(st.lists(st.integers(1, 5), min_size=1, max_size=5))
def test_joined_requests_each_get_their_own_rows(counts):
    batches = [{"x": np.full((count, 2), at)} for at, count in enumerate(counts)]
    parts = parted(joined(batches), batches)
    assert [part["x"].tolist() for part in parts] == [batch["x"].tolist() for batch in batches]
