"""JPEGs that every viewer shows are read, and those that have lost a real part are not."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import CorruptImage
from gateway.imaging.photo_decoder import ImageFile, PixelLimits
from gateway.imaging.picture import full_scale
from tests.support.images import crew, saved

PHOTO = crew()
KINDS = {
    "baseline": saved(PHOTO, "JPEG"),
    "optimized, full colour": saved(PHOTO, "JPEG", optimize=True, subsampling=0, quality=95),
    "with restarts": saved(PHOTO, "JPEG", restart_marker_rows=1),
    "progressive": saved(PHOTO, "JPEG", progressive=True),
    "progressive, with restarts": saved(PHOTO, "JPEG", progressive=True, restart_marker_blocks=9),
    "grey": saved(PHOTO.convert("L"), "JPEG"),
    "CMYK": saved(PHOTO.convert("CMYK"), "JPEG"),
    "with a thumbnail": saved(PHOTO, "JPEG", comment=saved(PHOTO.reduce(8), "JPEG")),
}
TRAILERS = {
    "nothing": b"",
    "half a marker": b"\xff",
    "padding": bytes(999),
    "a video": b"\0\0\0\x18ftypmp42" + np.random.default_rng(0).bytes(50_000),
    "another JPEG": saved(PHOTO.reduce(4), "JPEG"),
}


def decoded(data, scale_for=full_scale):
    return ImageFile(data, PixelLimits()).decode(scale_for)


def difference(picture, kind, rows=None):
    return np.abs(picture.pixels.astype(int) - decoded(KINDS[kind]).pixels)[:rows].mean()


@pytest.mark.parametrize("trailer", TRAILERS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_lacks_only_its_end_marker_is_whole(kind, trailer):
    picture = decoded(KINDS[kind][:-2] + TRAILERS[trailer])
    assert (difference(picture, kind) < 1, picture.warnings) == (True, ())


@pytest.mark.parametrize("lost", [12, 100])
@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_is_a_few_bytes_short_is_read_with_a_warning(kind, lost):
    picture = decoded(KINDS[kind][:-lost])
    assert difference(picture, kind, rows=440) < 1
    assert "cut short" in picture.warnings[0]
    assert decoded(KINDS[kind][:-lost], lambda *_: 0.1).warnings == picture.warnings


@given(
    st.sampled_from(list(KINDS)),
    st.floats(0.02, 0.94),
    st.sampled_from([b"", bytes(99_999), b"\xff\xd9"]),
)
def test_a_file_that_has_lost_a_real_part_is_refused(kind, kept, end):
    data = KINDS[kind][: int(len(KINDS[kind]) * kept)]
    if end and "progressive" in kind:  # ended between two scans, it would be a valid file
        data += b"\0"
    with pytest.raises(CorruptImage, match="cut off"):
        decoded(data + end)


@pytest.mark.parametrize("kind", ["with restarts", "progressive", "progressive, with restarts"])
def test_a_cut_just_before_a_marker_is_refused(kind):
    data = KINDS[kind]
    marker = b"\xff\xd3" if "restarts" in kind else b"\xff\xda"
    with pytest.raises(CorruptImage):
        decoded(data[: data.index(marker, len(data) // 2)])


def test_a_hole_in_the_middle_is_refused():
    data = KINDS["with restarts"]
    with pytest.raises(CorruptImage):
        decoded(data[:9000] + data[20_000:])


@given(
    st.sampled_from(list(KINDS)),
    st.lists(st.sampled_from([b"\xff", b"\0", b"\xd0", b"\xda"]) | st.binary(max_size=3)),
)
def test_whatever_follows_the_picture_does_no_harm(kind, trailer):
    assert difference(decoded(KINDS[kind][:-2] + b"".join(trailer)), kind) < 1
