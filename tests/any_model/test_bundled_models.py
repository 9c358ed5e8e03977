"""The classifier, the motion ensemble and the JSON ensemble."""

import json
import re
import shutil
import socket as sockets
import struct
import time
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image

from gateway.embedded.server import embedded_triton
from tests.support.images import CREW, ROOT, crew, painted, saved, stored_as
from tests.support.service import FOR_TRITON, eventually, exchange, on, refusal, serving

MOTION = "/v1/models/motion_ensemble/stream"


def test_the_classifier_gives_the_original_nets_answer(api):
    classes = api.post("/v1/classify", content=stored_as(crew(), 6, "HEIF")).json()["classes"]

    assert [entry["score"] for entry in classes] == sorted(
        (e["score"] for e in classes), reverse=True
    )
    # ImageNet has no space suits, so transformers' pipeline says pyjamas too.
    assert (len(classes), classes[0]["index"], classes[0]["label"][:6]) == (3, 697, "pajama")
    assert refusal(api.post("/v1/classify", content=CREW.read_bytes()[:9000])) == (
        400,
        "corrupt_image",
    )


def test_without_the_classifier_the_route_says_so(plain):
    assert refusal(plain.post("/v1/classify", content=CREW.read_bytes())) == (404, "unknown_model")


def mask(reply):
    output = reply["outputs"]["mask"]
    assert (output["datatype"], output["shape"]) == ("FP16", [1, 256, 256, 1])
    return np.reshape(output["data"], (256, 256))


def test_interleaved_streams_keep_their_own_background(api):
    dark, light = saved(painted((512, 512))), saved(Image.new("RGB", (512, 512), "white"))
    with api.socket(MOTION) as first, api.socket(MOTION) as second:
        moved = [
            [mask(exchange(s, image)).mean() for s, image in ((first, dark), (second, light))]
            for _ in range(12)
        ]
        assert (moved[0], moved[3], moved[-1]) == ([1, 1], [0, 1], [0, 0])

        square = mask(exchange(first, saved(painted((512, 512), faces=[(100, 200, 160, 260)]))))
        assert square[100:130, 50:80].all()
        assert square.sum() == 30 * 30


def test_a_single_post_is_a_sequence_of_one_frame(api):
    for _ in range(20):
        assert mask(
            api.post("/v1/models/motion_ensemble/infer", content=saved(painted())).json()
        ).all()


@pytest.fixture(scope="module")
def cramped(tmp_path_factory):
    """`motion_ensemble` with two slots that outlast the test, and a twin that expires quickly."""
    repository = tmp_path_factory.mktemp("motion")
    for model in ROOT.glob("model_repository/motion_*"):
        (shutil.copytree(model, repository / model.name) / "1").mkdir(exist_ok=True)
    for name in ("motion_net", "motion_ensemble"):
        config = shutil.copytree(repository / name, repository / f"brief_{name}") / "config.pbtxt"
        text = (
            config.read_text()
            .replace('"motion_net"', '"brief_motion_net"')
            .replace("30000000", "300000")
        )
        config.write_text(text.replace('"motion_ensemble"', '"brief_motion_ensemble"'))
    config = repository / "motion_net/config.pbtxt"
    config.write_text(
        config.read_text().replace("sequences: 16", "sequences: 2").replace("30000000", "900000000")
    )
    with embedded_triton(repository) as ports, serving(**on(ports), until="/healthz") as service:
        yield service


@pytest.mark.slow
def test_dropped_connections_leak_no_slot_and_a_stream_never_waits_for_one(cramped):
    frame = saved(painted((64, 64)))
    for index in range(100):
        with cramped.socket(MOTION) as socket:
            assert "outputs" in exchange(socket, frame)
            if index % 2:  # gone with a frame in flight
                socket.send(frame)
            socket.socket.shutdown(sockets.SHUT_RDWR)
        eventually(lambda: cramped.metric("gateway_streams") == 0)

    with ExitStack() as stack:
        for _ in range(2):
            assert "outputs" in exchange(stack.enter_context(cramped.socket(MOTION)), frame)
        third = stack.enter_context(cramped.socket(MOTION))
        assert json.loads(third.recv(30))["error"]["code"] == "overloaded"


@pytest.mark.slow
def test_an_expired_sequence_is_restarted_and_says_so(cramped):
    with cramped.socket("/v1/models/brief_motion_ensemble/stream") as socket:
        assert exchange(socket, saved(painted()))["restarted"] is False
        time.sleep(2)
        reply = exchange(socket, saved(painted()))
    assert (reply["frame"], reply["restarted"], mask(reply).all()) == (1, True, True)


def test_triton_itself_answers_with_the_same_json(api, triton):
    photo = stored_as(crew(), 6, quality=95)
    parameters = {"binary_data_size": len(photo) + 4}
    header = json.dumps(
        {
            "inputs": [
                {"name": "image", "datatype": "BYTES", "shape": [1, 1], "parameters": parameters}
            ]
        }
    )

    response = api.post(
        f"http://127.0.0.1:{triton.http}/v2/models/multiensemble_json/infer",
        content=header.encode() + struct.pack("<I", len(photo)) + photo,
        headers={"Inference-Header-Content-Length": str(len(header)), **FOR_TRITON},
    )

    direct, ours = json.loads(response.json()["outputs"][0]["data"][0]), api.analyze(photo)
    assert len(ours["faces"]) == 3
    for key in ("image", "faces", "bodies", "furniture"):
        assert direct[key] == ours[key]


@pytest.mark.parametrize("size", [(4032, 3024), (601, 471), (1, 1), (9000, 2), (3, 9000)])
@pytest.mark.parametrize("net", ["detr", "yunet"])
def test_an_inner_net_takes_any_size_and_no_more_pixels_than_it_should(api, net, size):
    answer = api.post(f"/v1/models/{net}/infer", content=saved(Image.new("L", size), "JPEG"))

    (warning,) = answer.raise_for_status().json()["warnings"]
    width, height = map(int, re.search(r"(\d+)x(\d+)", warning).groups())
    assert (width % 32, height % 32) == (0, 0)
    assert width * height <= {"detr": 704 * 416, "yunet": 1280 * 736}[net]
