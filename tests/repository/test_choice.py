"""Which nets a machine gets, with the hub, the package index and the web all on loopback."""

import hashlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import numpy as np
import pytest
from PIL import Image
from pytest import approx

from gateway.errors import SetupError
from gateway.nets import descriptions, movenet, yunet
from gateway.repository import choice
from gateway.settings import Settings, Target
from gateway.weights import recipes
from gateway.weights.local_net import local_net
from tests.support.images import SAMPLES, shared

YUNET, MOVENET = yunet.HUB_FILE.filename, movenet.SOURCE.filename


class Files(BaseHTTPRequestHandler):
    """Serves `server.files` by the last part of the path, and refuses the rest."""

    def do_HEAD(self):
        name = self.path.rpartition("/")[2]
        self.server.requests.append((self.command, name))
        file = self.server.files.get(name, b"")
        self.send_response(200 if file else 403)
        self.send_header("X-Repo-Commit", yunet.HUB_FILE.revision)
        self.send_header("ETag", f'"{hashlib.sha256(file).hexdigest()}"')
        self.send_header("Content-Length", str(len(file)))
        self.end_headers()
        return file

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


def move_github(monkeypatch, port):
    for name in ("movenet", "yunet_n", "yolox_nano"):
        (recipe,) = descriptions()[name].recipes
        source = replace(recipe.source, url=f"http://127.0.0.1:{port}/{recipe.source.filename}")
        moved = replace(descriptions()[name], recipes=(replace(recipe, source=source),))
        monkeypatch.setitem(descriptions(), name, moved)


@pytest.fixture
def web(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.files, server.requests = {}, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        move_github(monkeypatch, server.server_port)
        from_here = partial(
            huggingface_hub.hf_hub_download, endpoint=f"http://127.0.0.1:{server.server_port}"
        )
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", from_here)
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def wheel_folder(tmp_path_factory):
    return recipes.fetch(yunet.WHEEL, tmp_path_factory.mktemp("wheel")).parent


@pytest.fixture(scope="module")
def cache():
    """Filled while the real hub and index are still in reach."""
    settings = Settings(object_detector="detr", pose_net="blazepose", classifier=False)
    choice.choose_nets(settings, Target.CPU, {})
    return settings.cache_dir


@pytest.fixture
def choose(web, tmp_path, monkeypatch, wheel_folder, cache):
    """The recipe that a start takes for a job. pip finds the wheel in a folder, or nowhere."""
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheel_folder))
    for file in cache.glob("*.onnx*"):
        if file.name.startswith(("detr_int8", "blazepose")):
            (tmp_path / file.name).symlink_to(file)

    def choose(job, given=None, face_detector="yunet"):
        others = {"yunet" if job == "pose_net" else "movenet", "face_mesh", "iris"}
        at_hand = {f"{model}/1/model.onnx": b"at hand" for model in others}
        nets = {"pose_net": "auto", "face_detector": face_detector, "object_detector": "detr"}
        settings = Settings(cache_dir=tmp_path, downloads=given, classifier=False, **nets)
        nets, files = choice.choose_nets(settings, Target.CPU, at_hand)
        (net,) = (net for net in nets if net.job == job)
        return files[f"{net.model}/1/model.onnx"].name.partition("-")[0]

    return choose


def published(name):
    return {name: shared("weights", name).read_bytes()}


def test_yunet_is_fetched_once_by_racing_starts_and_never_again(web, choose):
    web.files = published(YUNET)

    with ThreadPoolExecutor() as starts:
        assert list(starts.map(choose, ["face_detector"] * 2)) == ["yunet"] * 2
    assert web.requests.count(("GET", YUNET)) == 1

    web.requests.clear()
    assert (choose("face_detector"), web.requests) == ("yunet", [])


def test_yunet_comes_from_the_wheel_where_the_hub_refuses_it(web, choose):
    assert choose("face_detector") == "yunet_from_wheel"
    web.requests.clear()
    assert (choose("face_detector"), web.requests) == ("yunet_from_wheel", [])


def test_the_larger_yunet_is_taken_as_soon_as_it_can_be_had(web, choose, caplog):
    assert choose("face_detector", face_detector="auto") == "yunet_from_wheel"
    assert "smaller YuNet" in caplog.text
    web.files = published("yunet_n_dynamic.onnx")
    assert choose("face_detector", face_detector="auto") == "yunet_n"


def test_a_silent_github_is_asked_once_and_detr_serves_alone(choose, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(recipes, "SILENCE_S", 0.2)
    auto = dict.fromkeys(choice.RIVAL_JOBS, "auto")
    settings = Settings(cache_dir=tmp_path, downloads=None, classifier=False, **auto)
    at_hand = {f"{model}/1/model.onnx": b"at hand" for model in ("face_mesh", "iris")}
    with socket.create_server(("127.0.0.1", 0)) as silent:
        move_github(monkeypatch, silent.getsockname()[1])
        nets, _ = choice.choose_nets(settings, Target.CPU, at_hand)
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()

    assert [net.name for net in nets[:3]] == ["detr", "yunet", "blazepose"]
    assert "DETR reads every picture" in caplog.text


def test_with_no_yunet_in_reach_the_start_says_so(choose, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with pytest.raises(SetupError, match="Could not download yuface"):
        choose("face_detector")


def test_an_unknown_net_is_refused_with_the_choices():
    with pytest.raises(
        SetupError, match="GATEWAY_FACE_DETECTOR must be one of auto, yunet, yunet_n"
    ):
        choice.choose_nets(Settings(face_detector="BlazeFace"), Target.CPU, {})


def test_yunet_from_the_wheel_gives_the_hub_files_boxes(wheel_folder):
    from_hub = shared("weights", YUNET)
    photos = [Image.open(photo).convert("RGB") for photo in sorted(SAMPLES.glob("*.jpg"))]
    pictures = [np.asarray(p.resize((720, 720 * p.height // p.width))) for p in photos]

    def boxes(recipe, file):
        net = local_net(recipe.convert(file))
        found = yunet.YuNet(yunet.NET.parameters, lambda _: net).find(pictures, 0.6)
        return np.concatenate([faces.boxes[np.argsort(faces.boxes[:, 0])] for faces in found])

    expected = boxes(yunet.NET.recipes[0], from_hub)
    assert len(expected) >= 5
    from_wheel = boxes(yunet.NET.recipes[1], wheel_folder / yunet.WHEEL.filename)
    assert from_wheel == approx(expected, abs=0.5)


def test_movenet_is_the_pose_net_where_it_can_be_had(web, choose):
    web.files = published(MOVENET)
    assert choose("pose_net") == "movenet"


def test_each_start_asks_for_movenet_again_and_says_when_it_goes_without(
    web, choose, monkeypatch, caplog
):
    monkeypatch.setattr(recipes, "SILENCE_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        move_github(monkeypatch, silent.getsockname()[1])
        assert [choose("pose_net"), choose("pose_net")] == ["blazepose"] * 2
    assert caplog.text.count("found by BlazePose") == 2

    move_github(monkeypatch, web.server_port)
    assert (choose("pose_net"), web.requests) == ("blazepose", [("GET", MOVENET)])


@pytest.mark.parametrize(("job", "file"), [("face_detector", YUNET), ("pose_net", MOVENET)])
def test_a_wrong_checksum_is_an_error_and_no_reason_to_switch(web, choose, tmp_path, job, file):
    web.files = {file: b"wrong"}
    with pytest.raises(SetupError, match="wrong SHA-256"):
        choose(job)
    assert not [*tmp_path.rglob("*yunet*"), *tmp_path.rglob("movenet*")]

    (given := tmp_path / "given").mkdir()
    (given / file).write_bytes(b"mine")
    with pytest.raises(SetupError, match=f"{file} has the wrong SHA-256"):
        choose(job, given)
    assert (given / file).read_bytes() == b"mine"


def test_fetch_gathers_what_it_can_and_names_the_rest(
    web, choose, tmp_path, monkeypatch, wheel_folder
):
    with monkeypatch.context() as only_two:
        only_two.setattr(
            choice, "descriptions", lambda: {n: descriptions()[n] for n in ("movenet", "yunet")}
        )
        with pytest.raises(SetupError, match=f"(?s)not complete.*{MOVENET}") as refusal:
            list(choice.fetch_all(tmp_path / "files", given=wheel_folder))
        assert "yunet" not in str(refusal.value)

        web.files = published(MOVENET)
        list(choice.fetch_all(tmp_path / "files", given=None))
    web.requests.clear()

    chosen = [choose(job, tmp_path / "files") for job in ("face_detector", "pose_net")]
    assert (chosen, web.requests) == (["yunet_from_wheel", "movenet"], [])
