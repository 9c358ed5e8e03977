"""Retrained ensembles, whose frames, rows, labels and outputs are not ours."""

import shutil

import numpy as np
import pytest
from pytest import approx

from gateway.client import Client
from gateway.embedded.server import embedded_triton
from tests.support.images import ROOT, boxes, grid, painted, saved
from tests.support.repositories import (
    FILTERED,
    RAW_FACES,
    SCENE,
    parameters,
    rows,
    write_shaped_model,
)
from tests.support.service import command, on, refusal, serving
from tests.support.videos import a_fall

BODIES = {name: shape for name, shape in SCENE.items() if name.startswith("body_")}
EMOTIONS = "neutral,happy,surprised,sad,angry,disgusted,afraid,contempt"
PHOTO = {
    "faces": [(240, 120, 360, 260)],
    "bodies": [(200, 100, 400, 780), (800, 600, 1400, 760)],
    "furniture": [(800, 200, 1200, 400)],
}
IMAGE = saved(painted((1500, 1000), **PHOTO))
LACKS = {"square": ["furniture"], "tall": [], "bodies_only": ["faces", "furniture"]}


@pytest.fixture(scope="module")
def shaped(tmp_path_factory):
    repository = tmp_path_factory.mktemp("shaped")
    square = FILTERED | BODIES | {"filtered_face_becs": [8], "filtered_face_age": [1]}
    card = parameters(emotion_labels=EMOTIONS, fallen_column=1, resize="letterbox_centred")
    unused = 'output { name: "body_count" data_type: TYPE_INT32 dims: [1] }'
    write_shaped_model(repository, "square", (640, 640), 64, square, card + unused, batch=4)
    tall = FILTERED | SCENE | {"body_joints_keypoints": [17, 3], "body_fall_scores": [3]}
    tall |= {"furniture_size": [2, 2]}
    card = parameters(fallen_column=2, resize="stretch")
    write_shaped_model(repository, "tall", (384, 512), 8, tall, card, batch=32)
    least = {"body_bboxes": [4], "body_scores": [1], "body_fall_scores": [2]}
    card = parameters(fallen_column=1)
    write_shaped_model(repository, "bodies_only", (960, 544), -1, least, card, batch=1)
    short = rows("output", {"furniture_scores": [2]}, 32)
    write_shaped_model(
        repository,
        "uneven",
        (64, 64),
        64,
        {"furniture_bboxes": [4], "furniture_classifications": []},
        short,
    )
    with embedded_triton(repository) as ports:
        yield ports


@pytest.fixture(scope="module", params=LACKS)
def service(request, shaped):
    # Calls are otherwise cut by how long a row takes, which a busy machine changes.
    with serving("--model", request.param, shared_call_s=1000, **on(shaped)) as service:
        service.model = request.param
        yield service


@pytest.mark.parametrize("detail", ["standard", "high"])
def test_boxes_and_points_come_back_in_the_users_pixels(service, detail):
    result = service.analyze(IMAGE, detail=detail)

    assert result["warnings"] == []
    assert [kind for kind in PHOTO if result[kind] is None] == LACKS[service.model]
    for kind in PHOTO.keys() - LACKS[service.model]:
        assert boxes(result[kind]) == approx(np.array(PHOTO[kind]), abs=4)
    for face in result["faces"] or []:
        point = face["landmarks"]["point_4"]
        assert (point["x"], point["y"]) == approx((360, 260), abs=4)
    fallen = {round(body["box"]["x1"], -2): body["fall"]["fallen"] for body in result["bodies"]}
    assert fallen == {200: False, 800: True}


def test_a_missing_group_draws_a_warning_when_it_is_named(service):
    result = service.analyze(IMAGE, features="faces,bodies,furniture")
    assert result["warnings"] == [
        f"This model has no outputs for {kind}, so that is null." for kind in LACKS[service.model]
    ]
    alone = service.analyze(IMAGE, features="furniture")
    assert (alone["furniture"] is None) == ("furniture" in LACKS[service.model])


def test_a_stream_tracks_and_warns_of_a_missing_group(service):
    with Client(service.url) as client, client.stream(features="bodies,furniture") as stream:
        replies = [stream.analyze(image, time_s) for time_s, image in a_fall(4, fps=4)]

    assert [event.type for reply in replies for event in reply.events] == ["fall"]
    lacking = ["This model has no outputs for furniture, so that is null."]
    assert replies[-1].warnings == (lacking if "furniture" in LACKS[service.model] else [])
    assert [body.box.corners for body in replies[0].bodies] == [approx((300, 60, 380, 360), abs=3)]


def test_a_batch_goes_in_calls_of_the_models_own_size(service):
    size = {"square": 4, "tall": 32, "bodies_only": 1}[service.model]
    service.analyze(IMAGE)  # holds off the idle probe
    before = service.metric("gateway_batch_size_count")
    files = [("images", saved(painted((64, 64))))] * 16

    items = service.post("/v1/analyze/batch", files=files).json()["results"]

    assert [item["result"]["bodies"] for item in items] == [[]] * 16
    calls = service.metric("gateway_batch_size_count") - before
    assert calls == 16 if size == 1 else 16 / size <= calls < 16


def test_a_list_is_truncated_at_the_models_own_rows(service):
    result = service.analyze(saved(painted(bodies=grid(9))))
    assert (len(result["bodies"]), result["truncated"]) == (
        (8, True) if service.model == "tall" else (9, False)
    )


def test_labels_points_and_added_outputs_follow_the_model(service):
    result = service.analyze(IMAGE)
    model = service.get("/v1/models").json()["models"][0]
    body = result["bodies"][0]

    if service.model == "square":
        (face,) = result["faces"]
        assert (face["emotion"]["label"], face["extra"]) == ("contempt", {"age": [31.3]})
        assert model["labels"]["emotion_labels"] == EMOTIONS.split(",")
        assert model["provenance"]["furniture"] == "unavailable"
        assert "body_count" in model["notes"][0]
        assert "body_count" in service.log
    elif service.model == "tall":
        assert list(body["joints"]) == [f"point_{index}" for index in range(17)]
        assert (result["furniture"][0]["extra"], body["extra"]) == ({"size": [1] * 4}, None)
    else:
        assert [body[key] for key in ("joints", "action", "type", "class")] == [None] * 4
        blurred = service.post("/v1/annotate?blur_faces", content=IMAGE)
        assert refusal(blurred) == (422, "invalid_option")


def test_an_inconsistent_ensemble_is_told_which_tensor(shaped):
    with serving("--model", "uneven", **on(shaped), until="/healthz") as service:
        response = service.post("/v1/analyze", content=IMAGE)
        assert refusal(response) == (502, "backend_error")
        assert "'furniture_scores' has 32 rows" in response.json()["detail"]
        assert "'furniture_scores' has 32 rows" in service.get("/readyz").json()["detail"]


@pytest.mark.slow
def test_from_builds_around_nets_of_other_sizes(tmp_path):
    theirs, raw = tmp_path / "theirs", RAW_FACES | {"face_age": [1]}
    write_shaped_model(theirs, "multitask", (640, 640), 64, raw, batch=4)
    model = theirs / "multitask/1/model.py"
    model.write_text(model.read_text().replace('"filtered_face_", ', '"face_", '))
    shutil.copytree(ROOT / "model_repository/multiemotion", theirs / "multiemotion")

    result = command("models", "build", tmp_path / "built", "--from", theirs)

    assert result.returncode == 0, result.stderr
    with serving("--model-repository", tmp_path / "built") as service:
        result = service.analyze(saved(painted((1280, 1280), faces=[(900, 1000, 1100, 1240)])))
    (face,) = result["faces"]
    assert (boxes([face]).tolist(), result["bodies"]) == ([[900, 1000, 1100, 1240]], None)
    assert (len(face["emotion"]["scores"]), face["extra"]) == (7, {"age": [31.3]})
