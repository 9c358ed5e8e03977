import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from gateway.contract.card import Card
from gateway.contract.inputs import write_frame
from gateway.geometry import boxes
from gateway.imaging import views
from gateway.imaging.picture import Picture

sides = st.integers(1, 20_000)
frames = st.sampled_from([(720, 405), (640, 640), (96, 160)])


def picture(width, height):
    """As a reduced decode gives it."""
    shrink = max(width * height / 300_000, 1) ** 0.5
    shape = max(round(height / shrink), 1), max(round(width / shrink), 1), 3
    return Picture(np.zeros(shape, np.uint8), width, height, "raw")


@given(frames, sides, sides, st.sampled_from(["letterbox", "letterbox_centred", "stretch"]))
def test_a_views_corners_map_to_the_images(frame, width, height, fit):
    view = views.whole_view(picture(width, height), frame, fit)
    size, corner = np.array(view.pixels.shape[1::-1]), np.array(view.placement.corner)

    assert (corner + size <= frame).all()
    assert size[0] == frame[0] or size[1] == frame[1]
    assert view.placement.to_image(*corner) == approx((0, 0))
    assert view.placement.to_image(*corner + size) == approx((width, height))


@given(frames, sides, sides)
def test_at_most_eleven_tiles_cover_the_image(frame, width, height):
    scale, image = views.tile_scale(frame, width, height), picture(width, height)
    parts = views.tile_regions((0, 0, width, height), scale, frame)
    tiles = [views.tile_view(image, part, scale) for part in parts]
    regions = np.array([tile.placement.region for tile in tiles]).reshape(-1, 4)

    assert len(tiles) <= 11
    assert all((np.array(tile.extent) <= frame).all() for tile in tiles)
    points = np.random.default_rng(0).random((200, 2)) * (width, height)
    assert (boxes.overlaps(boxes.around(points, np.full(2, 0.01)), regions) > 0).any(axis=1).all()


def test_a_float_frame_follows_the_card():
    card = Card(
        pixel_scale=255,
        pixel_mean=(10, 20, 30),
        pixel_std=(2, 2, 2),
        channel_order="bgr",
        padding=114,
    )
    red = Picture(np.full((4, 4, 3), (200, 0, 0), np.uint8), 4, 4, "raw")
    frame = np.full((3, 405, 720), np.nan, np.float32)

    write_frame(views.whole_view(red, (720, 405), "letterbox"), card, frame)

    assert frame[:, 404, 404] == approx([-5, -10, 85])
    assert frame[:, 404, 405] == approx([52, 47, 42])
