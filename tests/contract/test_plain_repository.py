"""A user's own repository: only the FP32 contract, and no word on what it means."""

import json

import numpy as np
import pytest
from pytest import approx

from gateway.embedded.server import embedded_triton
from tests.support.images import FAIL, NAN, boxes, grid, painted, saved
from tests.support.service import eventually, free_port, on, refusal, serving

SCENE = {
    "faces": [(120, 60, 180, 130)],
    "bodies": [(100, 50, 200, 390), (400, 300, 700, 380)],
    "furniture": [(400, 100, 600, 200)],
}


def test_with_no_card_the_gateway_assumes_and_says_so(plain):
    result = plain.analyze(saved(painted(**SCENE)))

    for kind, expected in SCENE.items():
        assert boxes(result[kind]).tolist() == [list(box) for box in expected]
    face, body, furniture = result["faces"][0], result["bodies"][0], result["furniture"][0]
    assert (face["class"], face["body_index"]) == ("class_1", 0)
    assert face["emotion"]["label"].startswith("class_")
    assert body["action"]["label"] == "class_1"
    assert (body["fall"], body["joints"], body["type"]) == (None, None, None)
    assert (furniture["score"], furniture["label"], furniture["corners"]) == (0.7, "class_1", None)
    assert "assuming: RGB from 0 to 1" in plain.log


@pytest.mark.parametrize("count", [0, 1, 12, 13, 128])
def test_every_face_gets_its_own_emotion(plain, count):
    faces = [(x1, y1, x2 + index % 5 * 4, y2) for index, (x1, y1, x2, y2) in enumerate(grid(count))]
    result = plain.analyze(saved(painted(faces=faces)), detail="standard")

    assert boxes(result["faces"]).tolist() == sorted(map(list, faces))
    assert result["truncated"] is (count == 128)
    readings = {}
    for face in result["faces"]:  # a crop's shape decides its reading, wherever it was chunked
        width = face["box"]["x2"] - face["box"]["x1"]
        assert readings.setdefault(width, face["emotion"]) == face["emotion"] is not None
    assert len({json.dumps(reading) for reading in readings.values()}) == min(count, 5)


def test_a_face_under_20_pixels_has_no_emotion(plain):
    result = plain.analyze(saved(painted(faces=[(10, 10, 29, 29), (100, 10, 120, 30)])))
    assert [face["emotion"] is None for face in result["faces"]] == [True, False]


def test_nan_and_infinity_become_null(plain):
    response = plain.post("/v1/analyze", content=saved(painted(**SCENE, mark=NAN)))
    result = json.loads(response.text, parse_constant=pytest.fail)

    assert result["faces"][0]["landmarks"] is None
    assert [body["action"] for body in result["bodies"]] == [None]
    assert result["furniture"] == []


def test_thresholds_only_tighten_and_a_warning_says_so(plain):
    result = plain.analyze(saved(painted(**SCENE)), min_score=0.75, min_face_size=61)

    assert (len(result["faces"]), len(result["bodies"]), len(result["furniture"])) == (0, 2, 0)
    assert [warning.split()[0] for warning in result["warnings"]] == ["min_score", "min_face_size"]


def test_tiles_give_each_face_once_and_whole(plain):
    # Too small for the whole frame, and dense enough that every seam cuts some.
    faces = [(x, y, x + 30, y + 30) for x in range(40, 3900, 151) for y in range(40, 2900, 590)][
        :120
    ]
    faces.append((1500, 700, 2300, 1150))
    faces = [f for f in faces if f is faces[-1] or not (1440 < f[0] < 2330 and 640 < f[1] < 1180)]
    photo = saved(painted((4000, 3000), faces=faces))

    assert len(plain.analyze(photo)["faces"]) == 1
    found = boxes(plain.analyze(photo, detail="high", features="faces")["faces"])
    assert len(found) == len(faces)
    assert np.abs(found[:, None] - np.array(faces)).max(axis=2).min(axis=0).max() < 8


def test_a_models_failure_is_a_502_without_its_text(plain):
    response = plain.post("/v1/analyze", content=saved(painted(mark=FAIL)))

    assert refusal(response) == (502, "backend_error")
    assert "secret" not in response.text
    assert "secret failure" in plain.log
    eventually(lambda: plain.answers("/readyz"))


def test_a_card_names_things_and_changes_the_pixels(plain_triton, tmp_path):
    card = tmp_path / "card.toml"
    card.write_text(
        'channel_order = "bgr"\nresize = "stretch"\nfallen_column = 0\nlogits = ["action"]\n'
        'furniture_labels = ["bed", "sofa"]\naction_labels = ["a", "b", "c", "d", "e"]\n'
    )
    with serving("--model-card", card, **on(plain_triton)) as service:
        result = service.analyze(saved(painted((720, 810), **SCENE)))

    assert boxes(result["furniture"]) == approx(np.array(SCENE["faces"]), abs=2)
    assert result["furniture"][0]["label"] == "sofa"
    assert [body["fall"]["fallen"] for body in result["bodies"]] == [False, True]
    assert result["bodies"][0]["action"]["scores"]["b"] == approx(0.2919, abs=1e-3)


@pytest.mark.slow
def test_a_triton_with_only_http_works(plain_repository):
    with (
        embedded_triton(plain_repository, "--allow-grpc=false") as ports,
        serving("--triton-url", f"127.0.0.1:{ports.http}") as service,
    ):
        assert len(service.analyze(saved(painted(**SCENE)))["bodies"]) == 2


def test_with_no_triton_requests_get_503():
    port = free_port()
    with serving("--triton-url", f"http://127.0.0.1:{port}", until="/healthz") as service:
        for response in (
            service.post("/v1/analyze", content=saved(painted())),
            service.get("/readyz"),
            service.get("/v1/models"),
        ):
            assert refusal(response) == (503, "backend_unavailable")
            assert response.headers["retry-after"]
            assert str(port) not in response.json()["detail"]
