import pytest

from gateway.errors import CorruptImage
from gateway.imaging.photo_decoder import ImageFile, PixelLimits
from gateway.imaging.picture import full_scale
from tests.support.images import crew, saved

KINDS = [("HEIF", {}), ("AVIF", {"speed": 10}), ("WEBP", {}), ("WEBP", {"lossless": True})]


def decoded(data):
    return ImageFile(data, PixelLimits()).decode(full_scale)


@pytest.mark.parametrize(("image_format", "options"), KINDS)
def test_an_end_of_zeros_is_refused(image_format, options):
    data = saved(crew(), image_format, **options)
    for kept in (0.3, 0.5, 0.7, 0.9):
        with pytest.raises(CorruptImage, match="cut off"):
            decoded(data[: int(len(data) * kept)].ljust(len(data), b"\0"))


def test_a_few_lost_pixels_are_a_warning():
    data = saved(crew(), "WEBP")
    assert "cut short" in decoded(data[:-60] + bytes(60)).warnings[0]


@pytest.mark.parametrize(("image_format", "options"), KINDS)
def test_padding_and_a_plain_bottom_are_no_damage(image_format, options):
    for height, shade in ((600, "black"), (3000, "black"), (3000, "white")):
        page = crew().reduce(2).crop((0, 0, 300, height))
        page.paste(shade, (0, 200, 300, height))
        data = saved(page, image_format, **options)
        assert decoded(data).warnings == decoded(data + bytes(5000)).warnings == ()
