"""docs/own-models.md, followed from an installed wheel."""

import json
import shutil
import subprocess
import sys
import sysconfig
import threading
import venv
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image
from pytest import approx

from tests.repository.test_own_detector import export
from tests.support import exports, service
from tests.support.exports import saved_as
from tests.support.images import CREW, ROOT, saved
from tests.support.service import command, eventually, serving, without_id

NETS = """
version = 1

[face_heads.helmet]
file = "helmet.onnx"
crop = 1.5

[body_heads.vest]
file = "helmet.onnx"
"""
RED = saved(Image.new("RGB", (720, 400), (230, 0, 0)))


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The wheel, in an environment of its own that borrows only the dependencies."""
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    venv.create(env := tmp_path / "env", symlinks=True)
    install = ["--python", env / "bin/python", "install", "--no-deps", "--no-index"]
    subprocess.run([sys.executable, "-m", "pip", *install, *tmp_path.glob("*.whl")], check=True)
    (packages,) = env.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    monkeypatch.setattr(service, "COMMAND", env / "bin/vision-gateway")
    monkeypatch.chdir(tmp_path)


def roll_out(net, folder):
    saved_as(net, folder.parents[1].with_name("staged") / "model.onnx").rename(folder)


@pytest.mark.slow
def test_a_team_adds_heads_measures_rolls_out_and_goes_back(installed, tmp_path):
    weights, models = tmp_path / "my-weights", tmp_path / "my-models"
    saved_as(exports.mean_colour(), weights / "helmet.onnx")
    saved_as(exports.pose("simcc"), weights / "pose_net.onnx")
    saved_as(exports.rt_detr(), weights / "person_detector.onnx")
    (weights / "nets.toml").write_text(NETS)
    built = command("models", "build", models, "--weights", weights, classifier=False)
    assert built.returncode == 0, built.stderr
    (tmp_path / "red.png").write_bytes(RED)
    box = {"image_id": 1, "category_id": 1, "bbox": [180, 100, 360, 200]}
    labels = {"images": [{"id": 1, "file_name": "red.png"}], "annotations": [box]}
    labels["categories"] = [{"id": 1, "name": "person"}]
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    answers, stop = {}, threading.Event()

    def ask(gateway, **options):
        answer = without_id(gateway.analyze(RED, features="bodies,furniture", **options))
        version = answer["model"]["version"]
        # A sum's last digits follow the size of the batch.
        answer = json.loads(json.dumps(answer), parse_float=lambda text: round(float(text), 3))
        assert answers.setdefault(version, answer) == answer
        return version

    def keep_asking(gateway, **options):
        while not stop.is_set():
            ask(gateway, **options)

    with serving("--model-repository", models) as gateway, ThreadPoolExecutor(3) as pool:
        faces = gateway.analyze(CREW.read_bytes(), features="faces")["faces"]
        assert [len(face["extra"]["helmet"]) for face in faces] == [3] * 3
        load = [pool.submit(keep_asking, gateway, **o) for o in ({}, {}, {"version": 1})]
        try:
            roll_out(export("yolov8", column=2), models / "person_detector/2")
            eventually(lambda: ask(gateway) == "2")
            compared = ["--version", 1, "--version", 2, "--format", "json", "--url", gateway.url]
            scores = json.loads(command("evaluate", "labels.json", *compared).stdout)["scores"]
            checksums = gateway.get("/v1/models/person_detector").json()["checksums"]

            roll_out(exports.mean_colour(), models / "person_detector/3")
            eventually(lambda: "Version 3 of person_detector is refused" in gateway.log)
            assert ask(gateway) == "2"

            shutil.rmtree(models / "person_detector/2")
            eventually(lambda: ask(gateway) == "1")
            eventually(lambda: gateway.get("/v1/models/person_detector").json()["version"] == "1")
        finally:
            stop.set()
        for client in load:
            client.result()
        assert gateway.metric("gateway_triton_restarts_total") == 0

    with serving("--model-repository", models) as gateway:  # the broken one is still there
        assert ask(gateway) == "1"

    assert [scores[version]["mean"]["ap50"] for version in "12"] == [1, 0]
    assert len({checksums["1"], checksums["2"]}) == 2
    (body,) = answers["1"]["bodies"]
    assert (body["extra"]["vest"], len(body["joints"])) == (approx([0.9, 0, 0], abs=0.01), 17)
    assert {item["label"] for item in answers["2"]["furniture"]} == {"car"}
