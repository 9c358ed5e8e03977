"""The main job, on our own nets."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from pytest import approx

from tests.support.images import CREW, SAMPLES, boxes, crew, saved, shared
from tests.support.service import FOR_TRITON, exchange, on, serving, without_id

CREW_FACE_CENTRES = np.array([[154, 197], [290, 109], [432, 203]])


def centres(things):
    found = boxes(things)
    return (found[:, :2] + found[:, 2:]) / 2


def test_the_crew_has_three_faces_with_emotions_and_three_bodies_with_joints(api, pose_net):
    result = api.analyze(CREW.read_bytes())

    assert result["image"].items() >= {"width": 600, "height": 471, "format": "jpeg"}.items()
    assert centres(result["faces"]) == approx(CREW_FACE_CENTRES, abs=7)
    assert len(result["bodies"]) == 3
    for body in result["bodies"]:
        assert len(body["joints"]) == 17
        assert body["joints"]["left_shoulder"]["x"] > body["joints"]["right_shoulder"]["x"]
        assert body["fall"]["fallen"] is False
        assert body["type"] is None
        assert body["class"] is None
    for face in result["faces"]:
        assert sum(face["emotion"]["scores"].values()) == approx(1, abs=0.01)
        assert len(face["emotion"]["action_units"]) == 8
        marks = face["landmarks"]
        assert marks["right_eye"]["x"] < marks["nose"]["x"] < marks["left_eye"]["x"]
        assert marks["mouth_right"]["x"] < marks["mouth_left"]["x"]
        assert marks["left_eye"]["y"] < marks["nose"]["y"] < marks["mouth_left"]["y"]
    left_to_right = sorted(result["faces"], key=lambda face: face["box"]["x1"])
    body_edges = [result["bodies"][face["body_index"]]["box"]["x1"] for face in left_to_right]
    assert body_edges == sorted(set(body_edges))


def test_the_laughing_woman_is_happy(api):
    faces = api.analyze((SAMPLES / "women_on_phones.jpg").read_bytes(), features="emotions")[
        "faces"
    ]
    emotion = max(faces, key=lambda face: face["box"]["x1"])["emotion"]

    assert emotion["label"] == "happiness"
    assert emotion["valence"] > 0.4
    assert emotion["action_units"]["AU12"] > 0.5


def test_a_couch_is_found(api):
    photo = shared("coco", "train2017", "000000491525.jpg").read_bytes()
    assert api.analyze(photo, features="furniture")["furniture"][0]["label"] == "couch"


@pytest.mark.parametrize(
    ("size", "colour"),
    [((640, 480), "white"), ((640, 480), "black"), ((1, 1), "red"), ((5000, 1), "grey")],
)
def test_an_image_of_nothing_gives_empty_lists(api, size, colour):
    result = api.analyze(saved(Image.new("RGB", size, colour)))
    assert (result["faces"], result["bodies"], result["furniture"]) == ([], [], [])


@pytest.mark.parametrize(
    ("canvas", "scale", "corner"),
    [
        ((700, 1000), 1, (50, 400)),
        ((1400, 600), 1, (700, 100)),
        ((150, 118), 0.25, (0, 0)),
        ((4032, 3024), 5, (800, 500)),
    ],
    ids=["portrait", "landscape", "tiny", "12 megapixels"],
)
def test_boxes_come_back_in_the_users_pixels(api, canvas, scale, corner):
    photo = Image.new("RGB", canvas, "grey")
    photo.paste(crew().resize((round(600 * scale), round(471 * scale))), corner)

    faces = api.analyze(saved(photo, "JPEG", quality=95), features="faces", min_score=0.8)["faces"]

    assert (centres(faces) - corner) / scale == approx(CREW_FACE_CENTRES, abs=8)


@pytest.mark.parametrize(
    "region",
    [(136, 100, 250, 300), (60, 100, 172, 300), (60, 174, 250, 300), (60, 100, 250, 221)],
    ids=["left", "right", "top", "bottom"],
)
def test_a_face_cut_by_an_edge_stays_inside_and_has_an_emotion(api, region):
    photo = crew().crop(region)
    (face,) = api.analyze(saved(photo), features="emotions")["faces"]

    assert 0 <= face["box"]["x1"] < face["box"]["x2"] <= photo.width
    assert 0 <= face["box"]["y1"] < face["box"]["y2"] <= photo.height
    assert face["emotion"] is not None


def test_a_face_that_fills_a_selfie_is_found(api):
    selfie = Image.open(SAMPLES / "astronaut.png").crop((172, 55, 280, 185)).resize((1080, 1300))
    (face,) = api.analyze(saved(selfie, "JPEG"), features="faces")["faces"]
    assert face["box"]["x2"] - face["box"]["x1"] > 700


@pytest.mark.parametrize("region", [(60, 10, 420, 260), (0, 0, 512, 300), (110, 30, 350, 200)])
def test_a_head_and_shoulders_portrait_has_no_action_and_has_not_fallen(api, pose_net, region):
    portrait = Image.open(SAMPLES / "astronaut.png").crop(region)
    body = api.analyze(saved(portrait), features="bodies")["bodies"][0]

    assert body["action"] is None
    assert body["fall"]["fallen"] is False


def test_a_person_lying_flat_is_fallen(api, pose_net):
    """As a camera's frame, which is known to be upright. As a still, it is a sideways photo."""
    standing = Image.open(SAMPLES / "women_on_phones.jpg").crop((250, 480, 1100, 2282))
    room = Image.new("RGB", (3600, 2000), (150, 140, 120))
    room.paste(standing.rotate(90, expand=True), (900, 1050))

    with api.socket("/v1/stream?features=bodies") as socket:
        (body,) = exchange(socket, saved(room, "JPEG"))["bodies"]

    assert body["action"]["label"] == "lying"
    assert body["fall"]["fallen"] is True


def statistics(api, triton):
    stats = api.get(f"http://127.0.0.1:{triton.http}/v2/models/stats", headers=FOR_TRITON).json()[
        "model_stats"
    ]
    return {model["name"]: (model["inference_count"], model["execution_count"]) for model in stats}


def test_a_small_face_is_read_from_the_source(api):
    photo = Image.new("RGB", (3024, 4032), "grey")
    photo.paste(Image.open(SAMPLES / "astronaut.png").resize((900, 900)), (1500, 2000))

    (face,) = api.analyze(saved(photo, "JPEG"), features="emotions")["faces"]

    assert face["emotion"]["scores"]["happiness"] > 0.8
    eye = face["landmarks"]["right_eye"]
    assert (eye["x"], eye["y"]) == approx((1858, 2177), abs=12)


def test_the_small_faces_of_several_images_share_calls(triton):
    photo = Image.new("RGB", (1440, 810), "grey")
    for left in range(0, 1440, 240):
        photo.paste(Image.open(SAMPLES / "astronaut.png").resize((200, 200)), (left, 300))
    files = [("images", saved(photo, "JPEG"))] * 12
    # Calls are otherwise cut by how long a row takes, which a busy machine changes.
    with serving(shared_call_s=1000, **on(triton)) as service:
        service.analyze(files[0][1], features="emotions")
        before = statistics(service, triton)["face_reader"]

        service.post("/v1/analyze/batch?features=emotions&detail=standard", files=files)

        crops, calls = np.subtract(statistics(service, triton)["face_reader"], before)
    assert crops == 72
    assert calls < 12


def test_the_black_part_of_a_night_picture_is_not_taken_for_padding(api):
    def person(corner):
        photo = Image.new("RGB", (720, 405))
        photo.paste(Image.open(SAMPLES / "astronaut.png").resize((200, 200)), (0, 0))
        photo.putpixel((719, 404), corner)
        return boxes(api.analyze(saved(photo), features="faces")["faces"])

    assert person((0, 0, 0)) == approx(person((1, 1, 1)), abs=0.11)


def test_high_detail_finds_faces_that_one_frame_misses(api):
    photo = Image.new("RGB", (8000, 6000), "grey")
    photo.paste(crew(), (1700, 1000))
    data = saved(photo, "JPEG", quality=95)

    assert len(api.analyze(data, features="faces")["faces"]) < 3
    faces = api.analyze(data, features="faces", detail="high")["faces"]
    assert centres(faces) - (1700, 1000) == approx(CREW_FACE_CENTRES, abs=12)


def test_a_net_that_no_feature_needs_does_not_run(api, triton):
    def runs():
        return statistics(api, triton)

    def nets_run_for(features):
        api.analyze(CREW.read_bytes(), features="faces")  # holds off the idle probe
        before = runs()
        result = api.analyze(CREW.read_bytes(), features=features)
        ran = {name for name, count in runs().items() if count > before[name]}
        return ran & {"detr", "movenet", "blazepose", "multiemotion", "yunet"}, result

    ran, result = nets_run_for("furniture")
    assert (ran, result["faces"], result["bodies"]) == ({"detr"}, None, None)
    ran, result = nets_run_for("faces")
    assert ran == {"yunet"}
    assert result["faces"][0]["emotion"] is None


def test_thresholds_can_be_lowered_and_raised(api):
    def count(**options):
        result = api.analyze(CREW.read_bytes(), features="faces", **options)
        assert result["warnings"] == []
        return len(result["faces"])

    assert count(min_score=1) == 0
    assert count(min_score=0.05) > 3
    assert count(min_face_size=30) == 3
    assert count(min_face_size=80) == 0


def test_an_image_gets_the_same_answer_alone_in_a_batch_of_12_and_among_others(api):
    photos = [
        saved(crew().crop((index * 9, 0, 600, 471 - index * 7)), "JPEG") for index in range(12)
    ]
    alone = [without_id(api.analyze(photo)) for photo in photos]

    batch = api.post("/v1/analyze/batch", files=[("images", photo) for photo in photos]).json()
    assert [without_id(item["result"]) for item in batch["results"]] == alone

    wishes = [{"features": "faces", "min_score": 0.1}, {}] * 3
    with ThreadPoolExecutor(6) as pool:
        mixed = list(pool.map(lambda photo, wish: api.analyze(photo, **wish), photos, wishes))
    assert [without_id(result) for result in mixed[1::2]] == alone[1:6:2]
    assert mixed[0]["bodies"] is None


def test_the_fp32_entry_gives_what_the_uint8_entry_gives(api, triton, tmp_path):
    card = tmp_path / "card.toml"
    card.write_text('uint8_model = ""')
    with serving("--model-card", card, **on(triton)) as floats:
        assert "Sending FP32" in floats.log
        assert "Sending UINT8" in api.log
        as_floats, as_bytes = (service.analyze(CREW.read_bytes()) for service in (floats, api))
    assert as_floats["bodies"] == as_bytes["bodies"]
    for ours, theirs in zip(as_floats["faces"], as_bytes["faces"], strict=True):
        assert ours["box"] == theirs["box"]
        assert ours["emotion"]["scores"] == approx(theirs["emotion"]["scores"], abs=1e-3)


def test_models_says_where_each_field_comes_from(api):
    model = api.get("/v1/models").json()["models"][0]

    assert model == api.get("/v1/models/multiensemble").json()
    assert len(model["outputs"]) == 22
    nets = [model[job] for job in ("face_detector", "object_detector", "partner_detector")]
    assert nets in (["yunet_n", "detr", "yolox_nano"], ["yunet", "detr", None])
    fields = ("emotion", "valence", "action_units", "fall", "type")
    assert [model["provenance"][field] for field in fields] == [
        "learned",
        "model-labelled",
        "model-labelled",
        "derived",
        "unavailable",
    ]
    assert "not checked against people's ratings" in model["notes"][0]


@pytest.mark.parametrize(
    "name",
    ["20_Family_Group_Family_Group_20_447", "13_Interview_Interview_2_People_Visible_13_223"],
)
def test_wide_busts_have_not_fallen(api, name):
    bodies = api.analyze(shared("faces", "images", f"{name}.jpg").read_bytes())["bodies"]
    assert {body["fall"]["fallen"] for body in bodies if body["fall"]} == {False}


def test_a_bust_has_no_action(api, pose_net):
    (body,) = api.analyze((SAMPLES / "astronaut.png").read_bytes())["bodies"]
    assert (body["action"], body["fall"]["fallen"]) == (None, False)
