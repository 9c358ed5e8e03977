import struct

import numpy as np
import pytest
from PIL import Image, ImageCms
from pytest import approx

from gateway.imaging.photo_decoder import ImageFile, PixelLimits
from gateway.imaging.picture import full_scale
from tests.support.images import crew, png_chunk, saved, shared

ORANGE, IN_P3 = (225, 110, 71), (210, 116, 80)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
P3_CORNERS = {
    b"rXYZ": (0.5151, 0.2412, -0.0011),
    b"gXYZ": (0.292, 0.6922, 0.0419),
    b"bXYZ": (0.1571, 0.0666, 0.7841),
}


def display_p3():
    profile = bytearray(SRGB)
    for tag, corner in P3_CORNERS.items():
        at = int.from_bytes(profile[profile.index(tag) + 4 :][:4]) + 8
        struct.pack_into(">3i", profile, at, *(round(value * 65536) for value in corner))
    return bytes(profile)


def decoded(data):
    return ImageFile(data, PixelLimits()).decode(full_scale).pixels


def plain(colour, mode="RGB"):
    return Image.new("RGB", (64, 64), colour).convert(mode)


def with_codes(colour, image_format, primaries, transfer):
    if image_format == "HEIF":
        codes = {"color_primaries": primaries, "transfer_characteristics": transfer}
        return saved(plain(colour), "HEIF", save_nclx_profile=True, **codes)
    data = saved(plain(colour), image_format)
    if image_format == "PNG":
        return data[:33] + png_chunk(b"cICP", bytes([primaries, transfer, 0, 1])) + data[33:]
    at = data.index(b"colrnclx") + 8
    return data[:at] + struct.pack(">HH", primaries, transfer) + data[at + 4 :]


@pytest.mark.parametrize(
    ("image_format", "mode"),
    [*((f, "RGB") for f in ("JPEG", "WEBP", "TIFF", "AVIF", "HEIF")), ("PNG", "RGBA")],
)
def test_a_profile_is_converted_to_srgb(image_format, mode):
    data = saved(plain(IN_P3, mode), image_format, icc_profile=display_p3())
    assert decoded(data)[30, 30] == approx(ORANGE, abs=4)


@pytest.mark.parametrize("profile", [SRGB, SRGB[:200], b"nonsense"], ids=["sRGB", "cut", "junk"])
def test_an_srgb_or_damaged_profile_changes_no_pixel(profile):
    with_one, without = saved(crew(), "JPEG", icc_profile=profile), saved(crew(), "JPEG")
    assert np.array_equal(decoded(with_one), decoded(without))


@pytest.mark.parametrize("image_format", ["PNG", "AVIF", "HEIF"])
@pytest.mark.parametrize(
    ("stored", "primaries", "transfer", "shown"),
    [
        (IN_P3, 12, 13, ORANGE),
        ((131, 107, 86), 9, 16, ORANGE),
        # BT.2408's grey card and white, in PQ and in HLG; and PQ's brightest.
        ((97,) * 3, 9, 16, (101,) * 3),
        ((97,) * 3, 9, 18, (101,) * 3),
        ((148,) * 3, 9, 16, (240,) * 3),
        ((191,) * 3, 9, 18, (240,) * 3),
        ((255,) * 3, 9, 16, (255,) * 3),
    ],
)
def test_wide_and_hdr_colours_are_mapped(image_format, stored, primaries, transfer, shown):
    pixels = decoded(with_codes(stored, image_format, primaries, transfer))
    assert pixels[30, 30] == approx(shown, abs=6)


@pytest.mark.parametrize("name", ["p3.jpg", "prophoto.jpg", "pq.hif"])
def test_real_files_show_the_suits_orange(name):
    pixels = decoded(shared("awkward", f"astronaut_{name}").read_bytes())
    assert pixels[300:340, 60:120].mean(axis=(0, 1)) == approx(ORANGE, abs=5)
