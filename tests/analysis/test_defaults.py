"""What a photo gets with no option set, on our own nets."""

import av
import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw

from gateway.analysis.detail import MOST_FACES
from gateway.nets.detections import Pose
from gateway.steps import posture
from tests.analysis.test_attributes import face_of, portrait
from tests.support.clouds import google_vision, rekognition
from tests.support.images import CREW, crew, painted, saved, shared

pytestmark = pytest.mark.slow

LIMBS = ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
COCO = ["nose", *(f"{side}_{p}" for p in ("eye", "ear", *LIMBS) for side in ("left", "right"))]


def wearing(thing):
    image = portrait()
    pen = ImageDraw.Draw(image)
    if thing == "mask":
        outline = [(125, 108), (168, 122), (165, 155), (122, 182), (84, 152), (82, 118)]
        pen.polygon(outline, (170, 205, 230))
    else:
        for x in (103, 147):
            pen.ellipse((x - 19, 88, x + 19, 117), (20, 20, 25))
        pen.line((80, 97, 172, 99), (20, 20, 25), 3)
    return image


@pytest.mark.parametrize(
    ("thing", "other", "hidden", "shown"),
    [
        ("mask", "sunglasses", ["smile", "mouth_open"], "eyes_open"),
        ("sunglasses", "mask", ["eyes_open"], "smile"),
    ],
)
def test_what_is_covered_is_named_and_not_read(api, thing, other, hidden, shown):
    face = face_of(api, wearing(thing), "attributes,emotions")

    assert "covered" in face["problems"]
    assert (face[thing]["value"], face[other]["value"], face[shown]["value"]) == (True, False, True)
    assert [face[name] for name in (*hidden, "emotion")] == [None] * (len(hidden) + 1)
    assert face_of(api, wearing(thing), "emotions")["emotion"] is None


@pytest.mark.parametrize("thing", [None, "mask", "sunglasses"])
def test_rekognition_says_what_is_covered(api, thing):
    image = {"Bytes": saved(wearing(thing) if thing else portrait())}
    asked = ["FACE_OCCLUDED", "SUNGLASSES"]
    (face,) = rekognition(api.url).detect_faces(Image=image, Attributes=asked)["FaceDetails"]
    assert face["FaceOccluded"]["Value"] == bool(thing)
    assert face["Sunglasses"]["Value"] == (thing == "sunglasses")


def test_googles_outer_box_holds_the_whole_head(api):
    (face,) = google_vision(api.url).face_detection({"content": saved(portrait())}).face_annotations
    (head_start, _, head_end, _), (start, _, end, _) = (
        polygon.vertices for polygon in (face.bounding_poly, face.fd_bounding_poly)
    )
    assert head_start.x < start.x < end.x < head_end.x
    assert head_start.y < start.y - 20 < end.y < head_end.y


@pytest.mark.parametrize("end", [(15, 0), (0, 15), (11, 11), (11, -11)])
def test_a_shaken_portrait_is_blurred_and_its_eyes_are_not_read(api, end):
    streak = np.zeros((31, 31), np.float32)
    start = np.subtract(15, np.floor_divide(end, 2))
    cv2.line(streak, start.tolist(), (start + end).tolist(), 1)
    shaken = cv2.filter2D(np.asarray(portrait()), -1, streak / streak.sum())
    face = face_of(api, Image.fromarray(shaken))
    assert (face["problems"], face["eyes_open"]) == (["blurred"], None)


def test_a_suit_has_no_face(api):
    image = crew()
    assert len(api.analyze(saved(image.crop((136, 0, *image.size))))["faces"]) == 3


@pytest.mark.parametrize(("photo", "faces"), [(18575, 0), (329219, 1), (243204, 1), (56344, 0)])
def test_things_and_animals_have_no_faces_but_may_be_hidden(api, photo, faces):
    file = shared("coco", "val2017", f"{photo:012}.jpg").read_bytes()
    assert len(api.analyze(file, features="faces")["faces"]) == faces
    assert len(api.analyze(file, features="faces", min_score=0.12)["faces"]) > faces


def test_small_faces_in_a_large_photo_are_found(api):
    photo = Image.new("RGB", (4032, 3024), (110, 120, 100))
    for at, width in enumerate((1100, 400, 280, 220)):
        group = crew().resize((width, width * crew().height // crew().width))
        photo.paste(group, (at % 2 * 2300 + 200, at // 2 * 1700 + 200))
    counts = [
        len(api.analyze(saved(photo, "JPEG"), features="faces", **options)["faces"])
        for options in ({"detail": "standard"}, {}, {"detail": "high"})
    ]
    assert counts[0] < counts[1] == counts[2]


def test_a_portrait_gets_no_closer_look(api):
    photo, calls = saved(portrait().resize((2600, 2800)), "JPEG"), []
    for options in ({"detail": "standard"}, {}):
        before = api.metric("gateway_batch_size_sum")
        api.analyze(photo, features="faces", **options)
        calls.append(api.metric("gateway_batch_size_sum") - before)
    assert calls == [1, 1]


@pytest.mark.parametrize(("count", "is_cut"), [(300, False), (1100, True)])
def test_a_crowd_goes_on_past_the_models_rows_up_to_a_limit(plain, count, is_cut):
    cells = (divmod(index, 44) for index in range(count))
    faces = [(20 + c * 64, 20 + r * 64, 60 + c * 64, 60 + r * 64) for r, c in cells]
    answer = plain.analyze(saved(painted((2880, 1640), faces=faces)), features="faces")
    assert (len(answer["faces"]), answer["truncated"]) == (min(count, MOST_FACES), is_cut)


def test_the_joints_are_cocos_17_in_its_order(api, pose_net):
    answer = api.analyze(CREW.read_bytes())
    for face in answer["faces"]:
        joints, box = answer["bodies"][face["body_index"]]["joints"], face["box"]
        assert list(joints) == COCO
        assert box["x1"] < joints["nose"]["x"] < box["x2"]
        assert box["y1"] < joints["nose"]["y"] < box["y2"]
        assert joints["nose"]["score"] > 0.3
    # The two in front are cut off by the picture's edge.
    left, _, right = sorted(answer["bodies"], key=lambda body: body["box"]["x1"])
    assert max(body["joints"]["left_ankle"]["score"] for body in (left, right)) < 0.3


@pytest.mark.parametrize("degrees", [90, 270])
def test_nobody_in_a_sideways_photo_has_fallen(api, degrees):
    bodies = api.analyze(saved(crew().rotate(degrees, expand=True)))["bodies"]
    assert bodies
    assert not any(body["fall"] and body["fall"]["fallen"] for body in bodies)


@pytest.mark.parametrize(("clip", "fallen"), [("roll_001", False), ("fall_003", True)])
def test_a_sleeper_has_not_fallen_but_someone_beside_the_bed_has(api, clip, fallen):
    with av.open(shared("more_falls", "t2v", f"{clip}.mp4")) as video:
        *_, last = video.decode(video=0)
    assert api.analyze(saved(last.to_image()))["bodies"][0]["fall"]["fallen"] == fallen


@pytest.mark.parametrize(
    ("box", "head", "feet"),
    [
        ((300, 300, 370, 320), (305, 310), (365, 310)),
        ((300, 200, 420, 380), (360, 365), (360, 205)),
    ],
    ids=["too small to judge", "fallen towards the camera"],
)
def test_where_the_rules_cannot_tell_fall_is_null(box, head, feet):
    shares = np.repeat([0.2, 0.35, 0.45, 0.5, 0.75, 1], 2)[:, None]
    joints = np.c_[head + shares * np.subtract(feet, head), np.ones(12)]
    pose = Pose(joints, np.tile([*head, 1], (5, 1)), presence=1, fit=0.6, knees_seen=1, whole=1)
    assert posture.judge(np.array(box, float), pose, np.zeros((0, 4)), (405, 720))[1] is None


@pytest.mark.parametrize("image_format", ["TIFF", "GIF", "WEBP", "PNG"])
def test_a_file_of_several_pictures_gets_a_warning(plain, image_format):
    first, second = painted(), painted(faces=[(9, 9, 99, 99)])
    several = saved(first, image_format, save_all=True, append_images=[second])
    assert "only one was read" in plain.analyze(several)["warnings"][-1]
    assert plain.analyze(saved(first, image_format))["warnings"] == []
