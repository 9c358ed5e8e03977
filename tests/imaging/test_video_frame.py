"""A video's frames come out as a player shows them."""

import io

import av
import numpy as np
import pytest
from PIL import Image
from pytest import approx

from gateway.errors import InvalidOption
from gateway.imaging.video import sample_video
from gateway.imaging.video_frame import parse_aspect_ratio
from tests.support.images import crew
from tests.support.videos import video

PHOTO = crew().resize((320, 240))


def first_picture(data, aspect_ratio=None):
    return next(iter(list(sample_video(io.BytesIO(data), 5, 10**7, aspect_ratio))))[1]


def difference(picture):
    assert (picture.width, picture.height) == PHOTO.size
    return np.abs(picture.pixels - np.asarray(PHOTO, int)).mean()


def squeezed(width, **options):
    return video([(0, PHOTO.resize((width, 240)))], **options)


@pytest.mark.parametrize(
    ("width", "options"),
    [
        (160, {"pixel_aspect": "2"}),
        (640, {"pixel_aspect": "1/2"}),
        (240, {"pixel_aspect": "4/3", "container": "matroska"}),
        (160, {"pixel_aspect": "2", "container": "avi", "codec": "mpeg4"}),
        (160, {"pixel_aspect": "1/2", "rotation": 90}),
        (320, {"pixel_aspect": "200"}),
    ],
)
def test_the_stated_shape_of_pixels_corrects_the_width(width, options):
    assert difference(first_picture(squeezed(width, **options))) < 9


@pytest.mark.parametrize("stated", [None, "3"])
def test_an_aspect_ratio_overrules_what_is_stated(stated):
    assert difference(first_picture(squeezed(160, pixel_aspect=stated), 4 / 3)) < 9
    with pytest.raises(InvalidOption, match="160x240"):
        first_picture(squeezed(160), 8)


def test_an_aspect_ratio_is_written_in_the_usual_ways():
    ways = ["16:9", "16/9", " 1920 x 1080", "1.778", "1.778:1", 1.778]
    assert [parse_aspect_ratio(way) for way in ways] == approx([16 / 9] * 6, abs=1e-3)
    for wrong in ("wide", "16:0", "0", "169", "-1", "nan", True):
        with pytest.raises(ValueError, match="like 16:9"):
            parse_aspect_ratio(wrong)


def in_colour_space(planes, matrix, full_range):
    file = io.BytesIO()
    with av.open(file, "w", format="matroska") as output:
        stream = output.add_stream("libx264", 10, {"qp": "0"}, width=320, height=240)
        stream.pix_fmt = "yuv444p"
        stream.codec_context.colorspace = matrix
        stream.codec_context.color_range = 2 if full_range else 1
        frame = av.VideoFrame.from_ndarray(planes.round().astype(np.uint8), "yuv444p")
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


@pytest.mark.parametrize("full_range", [True, False])
def test_ycgco_has_its_true_colours(full_range):
    red, green, blue = np.asarray(PHOTO, float).transpose(2, 0, 1)
    luma, chroma = (red + blue) / 4 + green / 2, [green / 2 - (red + blue) / 4, (red - blue) / 2]
    if not full_range:
        luma, chroma = luma * 219 / 255 + 16, [plane * 224 / 255 for plane in chroma]
    planes = np.stack([luma, *(plane + 128 for plane in chroma)])
    assert difference(first_picture(in_colour_space(planes, 8, full_range))) < 1.5


@pytest.mark.parametrize("matrix", [10, 11, 12, 13, 14])
def test_any_other_colour_space_keeps_its_brightness(matrix):
    grey = np.asarray(PHOTO.convert("L"), float)
    planes = np.stack([grey, *np.full((2, *grey.shape), 128)])
    picture = first_picture(in_colour_space(planes, matrix, True))
    assert np.abs(np.asarray(Image.fromarray(picture.pixels).convert("L")) - grey).mean() < 1.5
