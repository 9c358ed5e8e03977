"""`features=attributes`, and faces at any turn, on our own nets."""

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from pytest import approx

from gateway.client import Client
from gateway.contract.fields import MESH_POINTS
from gateway.geometry.rotation import Rotation
from tests.support.images import CREW, SAMPLES, boxes, crew, painted, saved, shared

BELIEFS = ("eyes_open", "smile", "mouth_open", "mask", "sunglasses", "covered")
ATTRIBUTES = ("pose", *BELIEFS, "quality", "problems", "mesh_points")


def portrait():
    return Image.open(SAMPLES / "astronaut.png").convert("RGB").crop((100, 0, 360, 280))


def face_of(api, image, features="attributes"):
    (face,) = api.analyze(saved(image), features=features)["faces"]
    return face


def points(named):
    return np.array([[point["x"], point["y"]] for point in named.values()])


def test_a_good_portrait_has_no_problems(api):
    face = face_of(api, portrait())

    assert face["problems"] == []
    assert face["pose"] == approx({"yaw": 0, "pitch": 0, "roll": 3}, abs=8)
    assert [face[name]["value"] for name in ("eyes_open", "smile", "mouth_open")] == [True] * 3
    assert face["quality"]["sharpness"] > 0.7
    assert face["emotion"] is None
    mesh, marks = face["mesh_points"], face["landmarks"]
    assert tuple(mesh) == MESH_POINTS
    assert mesh["right_eye_outer"]["x"] < marks["right_eye"]["x"] < mesh["right_eye_inner"]["x"]
    assert mesh["left_eye_inner"]["x"] < marks["left_eye"]["x"] < mesh["left_eye_outer"]["x"]
    down = [mesh[name]["y"] for name in MESH_POINTS[-10:]]
    assert down == sorted(down)


def test_attributes_come_only_when_asked_for_and_change_nothing_else(api):
    plain, more = (
        api.analyze(CREW.read_bytes(), features=features)["faces"]
        for features in ("emotions", "emotions,attributes")
    )

    assert [face["eyes_open"]["value"] for face in more] == [True] * 3
    assert [face | dict.fromkeys(ATTRIBUTES) for face in more] == plain


@pytest.mark.parametrize(
    ("problem", "spoil"),
    [
        ("blurred", lambda image: image.filter(ImageFilter.GaussianBlur(4))),
        ("too_dark", lambda image: ImageEnhance.Brightness(image).enhance(0.15)),
        ("too_bright", lambda image: ImageEnhance.Brightness(image).enhance(1.7)),
        ("too_small", lambda image: ImageOps.scale(image, 0.45)),
        ("cut_off", lambda image: image.crop((95, 0, 260, 280))),
        ("tilted", lambda image: image.rotate(-28, Image.Resampling.BICUBIC)),
    ],
)
def test_each_problem_is_named_alone(api, problem, spoil):
    assert face_of(api, spoil(portrait()))["problems"] == [problem]


def test_a_mirror_changes_the_sign_of_yaw_and_roll(api):
    photo = Image.open(SAMPLES / "women_on_phones.jpg")

    def poses(image):
        faces = api.analyze(saved(image, "JPEG"), features="attributes", min_score=0.85)["faces"]
        faces.sort(key=lambda face: face["box"]["x1"])
        return np.array([list(face["pose"].values()) for face in faces])

    assert poses(ImageOps.mirror(photo))[::-1] * [-1, 1, -1] == approx(poses(photo), abs=8)


def test_a_profile_to_the_right_is_turned_and_its_eyes_are_not_guessed(api):
    photo = shared("face_attributes", "head_pose", "images", "person01114-30-90.jpg")
    face = face_of(api, Image.open(photo))

    assert face["pose"]["yaw"] > 50
    assert "turned" in face["problems"]
    assert (face["eyes_open"], face["smile"]) == (None, None)


def test_closed_eyes_are_a_problem(api):
    photo = min(shared("face_attributes", "eyes", "images").glob("closed*"))
    face = face_of(api, Image.open(photo))

    assert face["eyes_open"]["value"] is False
    assert "eyes_closed" in face["problems"]


def test_sharpness_does_not_depend_on_the_size_of_the_face(api):
    def sharpness(image, scale):
        photo = Image.new("RGB", (2000, 1500), "grey")
        photo.paste(ImageOps.scale(image, scale, Image.Resampling.LANCZOS), (300, 200))
        return face_of(api, photo)["quality"]["sharpness"]

    for image in (portrait(), portrait().filter(ImageFilter.GaussianBlur(2))):
        assert [sharpness(image, s) for s in (0.6, 4)] == approx([sharpness(image, 1)] * 2, abs=0.1)


def test_a_face_too_small_to_read_has_null_attributes(api):
    faces = api.analyze(saved(ImageOps.scale(crew(), 0.3)), features="attributes")["faces"]
    assert [[face[name] for name in ATTRIBUTES] for face in faces] == [[None] * 10] * 3


def test_landmarks_have_the_score_of_their_face(api):
    photo = Image.new("RGB", (2400, 1800), "grey")
    photo.paste(crew(), (700, 500))

    faces = api.analyze(saved(photo, "JPEG"), features="emotions")["faces"]

    assert len(faces) == 3
    for face in faces:
        assert {point["score"] for point in face["landmarks"].values()} == {face["score"]}


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_turned_photo_gives_the_upright_answer_in_its_own_pixels(api, degrees):
    upright, turned = (
        api.analyze(saved(crew().rotate(turn, expand=True)), features="emotions,attributes")
        for turn in (0, degrees)
    )
    turn = Rotation(degrees, turned["image"]["width"], turned["image"]["height"])

    assert (upright["image"]["rotation"], turned["image"]["rotation"]) == (0, degrees)
    for before, after in zip(upright["faces"], turned["faces"], strict=True):
        assert turn.boxes(boxes([after])) == approx(boxes([before]), abs=0.2)
        # The box is rounded in the turned pixels, so the close-up differs by a tenth of a pixel.
        for name, pixels in (("landmarks", 0.2), ("mesh_points", 1)):
            assert turn.points(points(after[name])) == approx(points(before[name]), abs=pixels)
        assert (after["pose"]["roll"] + degrees - before["pose"]["roll"] + 1) % 360 == approx(
            1, abs=0.5
        )
        assert (after["emotion"], after["rotation"]) == (before["emotion"], degrees)
        assert {*after["problems"]} == {*before["problems"], "tilted"}


def test_faces_that_disagree_are_each_read_their_own_way_up(api):
    photo = Image.new("RGB", (560, 280), "grey")
    photo.paste(portrait(), (0, 0))
    photo.paste(portrait().rotate(90, expand=True), (270, 0))

    result = api.analyze(saved(photo), features="emotions,attributes")

    upright, sideways = sorted(result["faces"], key=lambda face: face["box"]["x1"])
    assert (result["image"]["rotation"], upright["rotation"], sideways["rotation"]) == (None, 0, 90)
    assert sideways["pose"]["roll"] == approx(upright["pose"]["roll"] - 90, abs=3)
    assert sideways["emotion"]["scores"] == approx(upright["emotion"]["scores"], abs=0.1)
    for named, eye, mouth in (
        ("landmarks", "left_eye", "mouth_left"),
        ("mesh_points", "glabella", "chin"),
    ):
        assert sideways[named][eye]["x"] < sideways[named][mouth]["x"] - 20


def test_rotate_auto_judges_bodies_upright_in_a_photo_but_not_in_a_stream(api):
    photo = Image.open(SAMPLES / "women_on_phones.jpg")
    photo.thumbnail((700, 700))
    sideways = saved(photo.rotate(90, expand=True))

    upright = api.analyze(saved(photo), features="bodies")
    auto = api.analyze(sideways, features="bodies", rotate="auto")
    with Client(api.url) as client, client.stream(features="faces,bodies", rotate="auto") as stream:
        frame = stream.analyze(sideways)

    assert (auto["image"]["rotation"], auto["faces"]) == (90, None)
    turn = Rotation(90, auto["image"]["width"], auto["image"]["height"])
    for before, after in zip(upright["bodies"], auto["bodies"], strict=True):
        assert turn.boxes(boxes([after])) == approx(boxes([before]), abs=0.2)
        assert (after["action"], after["fall"]) == (before["action"], before["fall"])
    assert frame.image.rotation == 90
    assert any(body.action.label == "lying" for body in frame.bodies if body.action)


def test_a_model_without_them_says_so(plain):
    photo = saved(painted(faces=[(100, 100, 200, 200)]))

    result = plain.analyze(photo, features="attributes", rotate="auto")

    assert [result["faces"][0][name] for name in (*ATTRIBUTES, "rotation")] == [None] * 11
    assert result["image"]["rotation"] is None
    assert ["attributes" in result["warnings"][0], "rotate" in result["warnings"][1]] == [True] * 2
