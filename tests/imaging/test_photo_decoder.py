import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from gateway.errors import CorruptImage, GatewayError, TooLarge, UnsupportedFormat
from gateway.imaging.photo_decoder import ImageFile, PixelLimits
from gateway.imaging.picture import full_scale
from gateway.imaging.views import frame_scale
from tests.support.images import crew, saved, stored_as
from tests.support.saved_forms import COLOUR, GREY, behind_a_thumbnail

PHOTO = crew().resize((150, 118))
FORMATS = ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "GIF", "BMP", "JXL"]
FILES = {image_format: saved(PHOTO, image_format) for image_format in FORMATS}


def decoded(data, scale_for=full_scale):
    return ImageFile(data, PixelLimits(1_000_000, 1_000_000)).decode(scale_for)


def difference(picture, expected):
    return np.abs(picture.pixels.astype(int) - np.asarray(expected.convert("RGB"))).mean()


@pytest.mark.parametrize("form", COLOUR | GREY)
def test_every_form_decodes_to_the_same_pixels(form):
    picture = decoded((COLOUR | GREY)[form](PHOTO))
    assert difference(picture, PHOTO.convert("L") if form in GREY else PHOTO) < 4


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF"])
def test_orientation_is_applied_exactly_once(image_format, orientation):
    picture = decoded(stored_as(PHOTO, orientation, image_format))

    assert (picture.width, picture.height) == PHOTO.size
    assert difference(picture, PHOTO) < 8


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "I;16"])
def test_what_is_transparent_is_white(mode):
    options = {} if mode.endswith("A") else {"transparency": 0}
    assert (decoded(saved(Image.new(mode, (4, 4)), **options)).pixels == 255).all()


@pytest.mark.parametrize("image_format", FORMATS)
def test_a_cut_off_file_is_refused(image_format):
    with pytest.raises(CorruptImage, match="cut off"):
        decoded(FILES[image_format][: len(FILES[image_format]) * 2 // 3])


@pytest.mark.parametrize(
    "raw",
    [
        behind_a_thumbnail(PHOTO, {254: 1, 50706: b"\1\4\0\0"}),
        saved(PHOTO, "TIFF", tiffinfo={50706: b"\1\4\0\0"}),
        saved(PHOTO, "TIFF", tiffinfo={254: 1}),
        saved(PHOTO, "TIFF", tiffinfo={254: 1}, big_tiff=True),
    ],
    ids=["DNG", "DNG with a large preview", "a thumbnail alone", "BigTIFF"],
)
def test_a_raw_file_is_never_read_as_its_preview(raw):
    with pytest.raises(UnsupportedFormat, match="RAW"):
        decoded(raw)


@pytest.mark.parametrize("image_format", ["TIFF behind its thumbnail", "JPEG XL"])
def test_the_pixel_limit_is_on_the_photo_and_comes_before_decoding(image_format):
    with pytest.raises(TooLarge, match="150x118"):
        ImageFile(COLOUR[image_format](PHOTO), PixelLimits(other=10_000))


@pytest.mark.parametrize("image_format", ["PPM", "ICO", "TGA", "PCX", "EPS", "JPEG2000", "PDF"])
def test_pillows_other_decoders_are_off(image_format):
    with pytest.raises(UnsupportedFormat):
        decoded(saved(PHOTO, image_format))


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_a_jpeg_is_decoded_no_larger_than_it_must_be(mode):
    photo = Image.new(mode, (3001, 1705))
    picture = ImageFile(saved(photo, "JPEG"), PixelLimits()).decode(
        lambda *size: frame_scale((720, 405), *size)
    )
    assert (picture.pixels.shape, picture.width) == ((427, 751, 3), 3001)


def test_only_a_baseline_jpeg_gets_the_higher_limit_and_is_never_decoded_whole():
    photo, limits = Image.new("RGB", (400, 400)), PixelLimits(baseline_jpeg=160_000, other=50_000)

    assert ImageFile(saved(photo, "JPEG"), limits).decode(full_scale).pixels.shape == (200, 200, 3)
    with pytest.raises(TooLarge, match="progressive"):
        ImageFile(saved(photo, "JPEG", progressive=True), limits)


@given(
    st.sampled_from(FORMATS),
    st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), max_size=6),
)
@settings(max_examples=400)
def test_a_damaged_file_gives_a_picture_or_one_of_our_errors(image_format, edits):
    data = bytearray(FILES[image_format])
    for at, value in edits:
        data[at] = value
    try:
        picture = decoded(bytes(data))
    except GatewayError as error:
        status = error.status
    else:
        status = 200
        assert (picture.pixels.shape, picture.pixels.dtype) == (
            (picture.height, picture.width, 3),
            np.uint8,
        )
    assert status in (200, 400, 413, 415)


def test_jpeg_xl_is_refused_by_name_where_it_has_no_decoder(monkeypatch):
    monkeypatch.delitem(Image.OPEN, "JXL")
    with pytest.raises(UnsupportedFormat, match="JPEG XL cannot be read on Linux on Arm"):
        ImageFile(b"\xff\x0a" + bytes(99), PixelLimits())
