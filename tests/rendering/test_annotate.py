import io

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pytest import approx

from benchmarks.hiding.distortion import Distortion
from gateway.geometry.boxes import overlaps
from tests.support.images import CREW, SAMPLES, boxes, crew, painted, saved, shared, stored_as
from tests.support.service import refusal


def annotated(service, image, **options):
    response = service.post(
        "/v1/annotate", content=image, params=options, headers={"Accept": "image/png"}
    )
    assert response.status_code == 200, response.text
    return response, np.asarray(Image.open(io.BytesIO(response.content)))


def test_the_picture_comes_back_upright_without_its_metadata(api):
    response = api.post("/v1/annotate?draw=false", content=stored_as(crew(), 6, comment="secret"))
    picture = Image.open(io.BytesIO(response.content))

    assert (response.headers["content-type"], picture.size) == ("image/jpeg", (600, 471))
    assert not picture.getexif()
    assert b"secret" not in response.content
    assert np.abs(np.asarray(picture, int) - np.asarray(crew())).mean() < 5


def test_marks_grow_with_the_picture(plain):
    def outline_thickness(scale):
        box = tuple(side * scale for side in (100, 100, 300, 300))
        _, pixels = annotated(plain, saved(painted((720 * scale, 405 * scale), furniture=[box])))
        return (pixels[200 * scale] == (0x64, 0xD2, 0xFF)).all(axis=1).sum() / 2

    assert (outline_thickness(1), outline_thickness(5)) == (2, 9)


def test_blurred_faces_cannot_be_found_whatever_the_options_say(api):
    options = {"blur_faces": True, "draw": False, "min_score": 1, "features": "furniture"}
    response, pixels = annotated(api, CREW.read_bytes(), **options)

    assert int(response.headers["x-faces-hidden"]) >= 3
    faces, left = (
        boxes(api.analyze(image, features="faces")["faces"])
        for image in (CREW.read_bytes(), response.content)
    )
    assert len(faces) == 3
    assert not overlaps(faces, left).any()
    for x1, y1, x2, y2 in faces.astype(int):
        assert np.abs(np.diff(pixels[y1:y2, x1:x2].astype(int), axis=1)).max() <= 6


def test_a_bare_blur_flag_hides_the_faces(api):
    response = api.post("/v1/annotate?blur_faces", content=CREW.read_bytes())
    assert int(response.headers["x-faces-hidden"]) >= 3


def test_the_head_of_a_body_with_no_face_is_covered(api):
    photo = Image.open(SAMPLES / "women_on_phones.jpg").crop((0, 300, 1400, 2282)).reduce(3)
    ImageDraw.Draw(photo).ellipse((178, 100, 244, 196), (120, 90, 50))  # as if seen from behind
    assert api.analyze(saved(photo), features="faces")["faces"] == []

    _, pixels = annotated(api, saved(photo), blur_faces=True)

    changed = (pixels != np.asarray(photo)).any(axis=2)
    assert changed[115:190, 185:235].mean() > 0.95
    assert changed[400:].mean() < 0.1


@pytest.mark.parametrize(("level", "most"), [("thorough", 6), ("BALANCED", 3)])
def test_each_level_covers_the_crews_faces_and_leaves_the_rest(api, level, most):
    covers = api.post(f"/v1/covers?blur_level={level}", content=CREW.read_bytes()).json()["covers"]
    options = {"blur_faces": True, "draw": False, "blur_level": level, "blur_style": "solid"}
    response, pixels = annotated(api, saved(crew()), **options)

    faces = boxes(api.analyze(CREW.read_bytes(), features="faces")["faces"])
    centres = np.array(sorted((cover["x"], cover["y"]) for cover in covers if cover["score"] > 0.7))
    assert centres == approx((faces[:, :2] + faces[:, 2:]) / 2, abs=8)
    assert response.headers["x-faces-hidden"] == str(len(covers))
    assert len(covers) <= most
    assert not any(pixels[round(y), round(x)].any() for x, y in centres)
    assert (pixels != np.asarray(crew())).any(axis=2).mean() < 0.1


def test_a_crowd_that_fills_the_models_rows_is_tiled_further(api):
    face = crew().crop((118, 150, 190, 240)).resize((20, 25))
    crowd = saved(Image.fromarray(np.tile(np.asarray(face), (16, 36, 1))))
    assert api.analyze(crowd, features="faces", min_score=0.19, detail="standard")["truncated"]

    options = {"blur_faces": True, "draw": False, "blur_level": "balanced", "blur_style": "solid"}
    _, pixels = annotated(api, crowd, **options)

    assert not pixels[13::25, 10::20].any()


def test_a_refusal_gives_its_reason(plain):
    response = plain.post("/v1/annotate?blur_faces=true", content=saved(painted()))
    assert refusal(response) == (422, "invalid_option")
    assert response.json()["reason"] == "fixed_threshold"


def test_a_level_without_blur_faces_is_refused_rather_than_ignored(plain):
    response = plain.post("/v1/annotate?blur_level=balanced", content=saved(painted()))
    assert (*refusal(response), response.json()["reason"]) == (422, "invalid_option", None)


def test_a_backdrop_that_only_a_tile_takes_for_a_face_is_left_alone(api):
    dancer = shared("faces", "images", "4_Dancing_Dancing_4_327.jpg").read_bytes()
    found = api.post("/v1/covers", content=dancer).json()

    assert 0 < max(cover["width"] for cover in found["covers"]) < found["image"]["width"] / 3


def test_hiding_draws_nothing_unless_asked(api):
    def picture(**draw):
        options = {"blur_faces": True, "blur_level": "balanced", "features": "emotions"}
        return annotated(api, CREW.read_bytes(), **options, **draw)[1]

    assert (picture() == picture(draw=False)).all()
    assert (picture() != picture(draw=True)).any()


@pytest.mark.parametrize("distortion", [Distortion.LEANED, Distortion.SQUEEZED])
def test_small_faces_are_covered_when_they_lean_or_are_squeezed(api, distortion):
    grey = crew().convert("L").convert("RGB").reduce(2)
    faces = boxes(api.analyze(saved(grey), features="faces")["faces"])
    page = Image.new("RGB", (900, 700), "grey")
    page.paste(grey)
    photo, faces = distortion.of(page, faces)

    _, pixels = annotated(api, saved(photo), blur_faces=True, blur_style="solid")

    middles = [(round((y1 + y2) / 2), round((x1 + x2) / 2)) for x1, y1, x2, y2 in faces]
    assert [pixels[y - 6 : y + 6, x - 4 : x + 4].max() for y, x in middles] == [0] * 3
