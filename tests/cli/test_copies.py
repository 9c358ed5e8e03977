"""Which file a copy may replace."""

import io

import pytest
from PIL import Image

from gateway.cli.copies import Found, write_photo
from gateway.cli.input_files import find_input_files, unhidden_copies
from gateway.cli.marks import WORDS, mark_of
from gateway.imaging.signatures import JPEG_SUFFIXES
from gateway.results import Covers
from tests.support.images import painted, saved

HIDDEN = Covers.model_construct(covers=[], image=Image.new("L", (1, 1)))


@pytest.fixture(params=["jpg", "png"])
def photo(request, tmp_path):
    def photo(folder, shade=0):
        (tmp_path / folder).mkdir(exist_ok=True)
        Image.new("RGB", (32, 32), (shade, 0, 0)).save(path := tmp_path / folder / photo.name)
        return path

    photo.name, photo.second = f"a.{request.param}", f"a.annotated.{request.param}"
    return photo


def copy(path, out, *, hide):
    sources = find_input_files(
        [path], out, videos=True, hides_faces=hide, kept_suffixes=JPEG_SUFFIXES | {".png"}
    )
    for source in sources:
        write_photo(source.path.read_bytes(), source.copy, Found(HIDDEN if hide else None, None))
    return [source.copy.name for source in sources]


@pytest.mark.parametrize("hide", [True, False])
def test_another_photo_of_the_same_name_replaces_nothing(photo, tmp_path, hide):
    monday, tuesday, out = photo("monday"), photo("tuesday", 200), tmp_path / "out"
    copy(monday, out, hide=True)

    assert copy(tuesday, out, hide=hide) == copy(tuesday, out, hide=hide) == [photo.second]
    assert copy(monday, out, hide=True) == [photo.name]


def test_a_hidden_copy_replaces_a_drawn_one_but_never_the_other_way(photo, tmp_path):
    names = [copy(photo("in"), tmp_path / "out", hide=hide) for hide in (False, True, False)]

    assert names == [[photo.name], [photo.name], [photo.second]]
    assert [path.name for path in unhidden_copies(tmp_path / "out")] == [photo.second]


def test_a_copy_that_was_retouched_is_the_users(tmp_path):
    (original := tmp_path / "a.jpg").write_bytes(saved(painted(), "JPEG"))
    copy(original, out := tmp_path / "out", hide=True)
    retouched = Image.open(io.BytesIO((out / "a.jpg").read_bytes()))
    retouched.paste("black", (0, 0, 99, 99))
    retouched.save(out / "a.jpg")  # with its comment

    assert mark_of(out / "a.jpg").hides_faces
    assert copy(original, out, hide=True) == ["a.annotated.jpg"]


def test_a_copy_whose_mark_names_no_original_is_kept_and_suspected(tmp_path):
    (original := tmp_path / "a.jpg").write_bytes(saved(painted(), "JPEG"))
    (out := tmp_path / "out").mkdir()
    (out / "a.jpg").write_bytes(saved(painted(), "JPEG", comment=WORDS))

    assert copy(original, out, hide=True) == ["a.annotated.jpg"]
    assert list(unhidden_copies(out)) == [out / "a.jpg"]


def test_a_drawn_copy_among_the_inputs_is_hidden_too(photo, tmp_path):
    copy(photo("in"), drawn := tmp_path / "drawn", hide=False)

    assert copy(drawn, tmp_path / "public", hide=True) == [photo.name]
    assert copy(drawn, drawn, hide=True) == copy(drawn, drawn, hide=True) == [photo.second]
