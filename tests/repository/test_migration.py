"""Repositories that earlier releases built. `built_by/` holds each build, less its weights."""

import shutil
from pathlib import Path

import onnx
import pytest

from gateway.geometry.boxes import ious
from gateway.nets import blazepose, detr, face_mesh, iris, yunet
from gateway.repository.build import OWN_LICENCE, build_repository
from gateway.repository.migration import migrate, needs_migration
from gateway.settings import Settings, Target
from gateway.triton.model_config import read_spec
from gateway.weights.cache import WeightsCache
from tests.support.images import CREW, ROOT, boxes
from tests.support.repositories import parameters
from tests.support.service import serving
from training.emotion import blazeface

RELEASES = ["2773597", "eed1582"]
SETTINGS = Settings()
OUR_NETS = ("multiemotion", "motion_net")


def built_by(release, folder):
    shutil.copytree(Path(__file__).with_name("built_by") / release, folder)
    (folder / ".built-by-vision-gateway").touch()
    # The classifier is a large file, and no release gave it anything to migrate.
    for model in folder.glob("*resnet50*"):
        shutil.rmtree(model)
    cache = WeightsCache(SETTINGS.cache_dir, SETTINGS.downloads)
    weights = {net.model: cache.get(*net.recipes) for net in (blazepose.NET, yunet.NET)}
    weights |= {net.model: cache.get(*net.recipes) for net in (face_mesh.NET, iris.NET)}
    weights |= {n: ROOT / "model_repository" / n / "1/model.onnx" for n in OUR_NETS}
    weights |= {"detr": cache.get(detr.NET.cpu_recipe), "blazeface": cache.get(blazeface.RECIPE)}
    for model in folder.glob("[!.]*"):
        (model / "1").mkdir(exist_ok=True)
        if model.name in weights:
            shutil.copyfile(weights[model.name], model / "1/model.onnx")
    return folder


def held(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.glob("[!.]*/**/*") if p.is_file()}


@pytest.mark.parametrize("release", RELEASES)
def test_an_untouched_build_becomes_todays(release, tmp_path):
    old = built_by(release, tmp_path / "old")
    # It keeps the nets that it holds. 2773597's face detector is gone, so that one is chosen anew.
    kept = {"object_detector": "detr", "pose_net": "blazepose"}
    kept["face_detector"] = "yunet" if release == "eed1582" else "auto"
    build_repository(tmp_path / "new", Settings(classifier=False, **kept))

    assert needs_migration(old)
    assert migrate(old, Settings()) == []

    assert not needs_migration(old)
    new = held(tmp_path / "new")
    assert {name for name, file in held(old).items() if new.pop(name, None) != file} == set()
    assert not new


def test_weights_given_with_the_flag_stay_the_users(tmp_path):
    old = built_by("eed1582", tmp_path / "old")
    (old / "multiemotion/1/model.onnx").write_bytes(b"mine")
    with (old / "multiemotion/config.pbtxt").open("a") as config:
        config.write(parameters(licence=OWN_LICENCE))

    migrate(old, Settings())

    assert (old / "multiemotion/1/model.onnx").read_bytes() == b"mine"
    assert "valence" not in read_spec(old / "multiensemble").parameters["model_labelled"]


@pytest.mark.parametrize("target", [Target.CPU, Target.GPU])
def test_edited_configs_still_fit_the_ones_made_afresh(tmp_path, target):
    old = built_by("eed1582", tmp_path / "old")
    for model in ("multitask", "multiemotion_preprocess", "yunet"):
        with (old / model / "config.pbtxt").open("a") as edited:
            edited.write(parameters(note="mine"))

    build_repository(old, Settings(pose_net="blazepose", classifier=False), target)

    step, twin = read_spec(old / "multitask"), read_spec(old / "multiensemble_uint8")
    assert step.parameters["note"] == "mine"
    assert step.inputs["images_uint8"].dims == twin.inputs["images_uint8"].dims
    for net in ("yunet", "blazepose"):
        sizes = step.parameters.get(f"{net}_batch_sizes", step.parameters[f"{net}_batch"])
        assert max(map(int, sizes.split())) <= read_spec(old / net).max_batch_size


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.slow
def test_it_serves_with_the_users_models_versions_weights_and_edits(release, api, tmp_path):
    old = built_by(release, tmp_path / "old")
    shutil.copytree(old / "motion_net", old / "mine")
    config = old / "mine/config.pbtxt"
    config.write_text(config.read_text().replace('"motion_net"', '"mine"'))
    shutil.copytree(old / "multiemotion/1", old / "multiemotion/2")
    net = onnx.load(old / "motion_net/1/model.onnx")
    net.doc_string = "retrained"
    onnx.save(net, old / "motion_net/1/model.onnx")
    theirs = {
        name: file
        for name, file in held(old).items()
        if str(name).startswith(("mine", "multiemotion/2", "motion_net/1"))
    }
    for model in ("multitask", "multiensemble"):
        with (old / model / "config.pbtxt").open("a") as edited:
            edited.write(parameters(note="mine"))

    with serving("--model-repository", old) as service:
        answer = service.analyze(CREW.read_bytes(), features="faces,emotions,bodies,attributes")
        served = {model["name"] for model in service.get("/v1/models").json()["models"]}

    today = api.analyze(CREW.read_bytes())
    for kind in ("faces", "bodies"):  # today's build may have other nets
        assert (ious(boxes(answer[kind]), boxes(today[kind])).diagonal() > 0.8).all()
        assert len(answer[kind]) == len(today[kind]) == 3
    assert all(face["emotion"] and face["pose"] for face in answer["faces"])
    assert "mine" in served
    assert theirs.items() <= held(old).items()
    assert read_spec(old / "multitask").parameters["note"] == "mine"
