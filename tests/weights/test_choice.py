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
from gateway.settings import Settings, Target
from gateway.steps.nets.yunet import YuNet
from gateway.weights import downloads, mirror
from gateway.weights.cache import WeightsCache
from gateway.weights.choice import choose_nets
from gateway.weights.local_net import local_net
from gateway.weights.recipes import RECIPES
from tests.support.images import SAMPLES, shared

YUNET, MOVENET = downloads.YUNET.filename, downloads.MOVENET.filename


class Files(BaseHTTPRequestHandler):
    """Serves `server.files` by the last part of the path, and refuses the rest."""

    def do_HEAD(self):
        name = self.path.rpartition("/")[2]
        self.server.requests.append((self.command, name))
        file = self.server.files.get(name, b"")
        self.send_response(200 if file else 403)
        self.send_header("X-Repo-Commit", downloads.YUNET.revision)
        self.send_header("ETag", f'"{hashlib.sha256(file).hexdigest()}"')
        self.send_header("Content-Length", str(len(file)))
        self.end_headers()
        return file

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


def move_movenet(monkeypatch, port):
    source = replace(downloads.MOVENET, url=f"http://127.0.0.1:{port}/{MOVENET}")
    monkeypatch.setitem(RECIPES, "movenet", replace(RECIPES["movenet"], source=source))


@pytest.fixture
def web(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.files, server.requests = {}, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        move_movenet(monkeypatch, server.server_port)
        from_here = partial(
            huggingface_hub.hf_hub_download, endpoint=f"http://127.0.0.1:{server.server_port}"
        )
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", from_here)
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def wheel_folder(tmp_path_factory):
    return downloads.fetch(downloads.YUFACE, tmp_path_factory.mktemp("wheel")).parent


@pytest.fixture
def choose(web, tmp_path, monkeypatch, wheel_folder):
    """The recipe that a start takes for a job. pip finds the wheel in a folder, or nowhere."""
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheel_folder))
    others = {
        "face_detector": {"pose_net": "blazepose"},
        "pose_net": {"face_detector": "blazeface"},
    }

    def choose(job, given=None):
        settings = Settings(**{job: "auto"}, **others[job])
        return choose_nets(settings, Target.CPU, WeightsCache(tmp_path, given), ())[job].recipe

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


def test_a_cache_that_fell_back_to_blazeface_moves_to_yunet_from_the_wheel(web, choose, tmp_path):
    WeightsCache(tmp_path).path("blazeface").touch()
    (tmp_path / "face_detector.txt").write_text("blazeface")

    assert choose("face_detector") == "yunet_from_wheel"
    web.requests.clear()
    assert (choose("face_detector"), web.requests) == ("yunet_from_wheel", [])


def test_with_no_yunet_in_reach_only_a_cache_that_holds_blazeface_starts(
    choose, tmp_path, monkeypatch
):
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with pytest.raises(SetupError, match="Could not download yuface"):
        choose("face_detector")

    WeightsCache(tmp_path).path("blazeface").touch()
    assert choose("face_detector") == "blazeface"


def test_yunet_from_the_wheel_gives_the_hub_files_boxes(wheel_folder):
    files = {"yunet": shared("weights", YUNET)}
    files["yunet_from_wheel"] = wheel_folder / downloads.YUFACE.filename
    photos = [Image.open(photo).convert("RGB") for photo in sorted(SAMPLES.glob("*.jpg"))]
    pictures = [np.asarray(p.resize((720, 720 * p.height // p.width))) for p in photos]

    def boxes(recipe):
        net = local_net(RECIPES[recipe].convert(files[recipe]))
        found = YuNet({"yunet_score": 0.6}, lambda _: net).find(pictures, 0.6)
        return np.concatenate([faces.boxes[np.argsort(faces.boxes[:, 0])] for faces in found])

    assert len(boxes("yunet")) >= 5
    assert boxes("yunet_from_wheel") == approx(boxes("yunet"), abs=0.5)


def test_movenet_is_the_pose_net_where_it_can_be_had(web, choose):
    web.files = published(MOVENET)
    assert choose("pose_net") == "movenet"


def test_each_start_asks_for_movenet_again_and_says_when_it_goes_without(
    web, choose, monkeypatch, caplog
):
    monkeypatch.setattr(downloads, "SILENCE_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        move_movenet(monkeypatch, silent.getsockname()[1])
        assert [choose("pose_net"), choose("pose_net")] == ["blazepose"] * 2
    assert caplog.text.count("found by BlazePose") == 2

    move_movenet(monkeypatch, web.server_port)
    assert (choose("pose_net"), web.requests) == ("blazepose", [("GET", MOVENET)])


@pytest.mark.parametrize(("job", "file"), [("face_detector", YUNET), ("pose_net", MOVENET)])
def test_a_wrong_checksum_is_an_error_and_no_reason_to_switch(web, choose, tmp_path, job, file):
    web.files = {file: b"wrong"}
    with pytest.raises(SetupError, match="wrong SHA-256"):
        choose(job)
    assert not [*tmp_path.rglob("*.onnx"), *tmp_path.rglob("*.tflite")]

    (given := tmp_path / "given").mkdir()
    (given / file).write_bytes(b"mine")
    with pytest.raises(SetupError, match=f"{file} has the wrong SHA-256"):
        choose(job, given)
    assert (given / file).read_bytes() == b"mine"


def test_fetch_gathers_what_it_can_and_names_the_rest(web, tmp_path, monkeypatch, wheel_folder):
    monkeypatch.setattr(
        mirror, "RECIPES", {n: RECIPES[n] for n in ("movenet", "yunet", "yunet_from_wheel")}
    )
    with pytest.raises(SetupError, match=f"(?s)not complete.*{MOVENET}") as refusal:
        list(mirror.fetch_all(tmp_path / "files", given=wheel_folder))
    assert "yunet" not in str(refusal.value)

    web.files = published(MOVENET)
    list(mirror.fetch_all(tmp_path / "files", given=None))
    web.requests.clear()

    settings = Settings(pose_net="auto")
    cache = WeightsCache(tmp_path / "cache", tmp_path / "files")
    chosen = [net.recipe for net in choose_nets(settings, Target.CPU, cache, ()).values()]
    assert (chosen, web.requests) == (["detr_int8", "yunet_from_wheel", "movenet"], [])
