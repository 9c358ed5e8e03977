"""The embedded Triton's life and death."""

import shutil
import signal
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from PIL import Image

from tests.support.images import CREW, SAMPLES, painted, saved, shared
from tests.support.repositories import write_model
from tests.support.service import command, eventually, serving


def leftovers():
    return {
        *Path("/dev/shm").glob("*vision[_-]gateway*"),
        *Path(tempfile.gettempdir()).glob("vision-gateway-*"),
    }


def running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "workers"),
    [(signal.SIGINT, 1), (signal.SIGTERM, 1), (signal.SIGKILL, 1), (signal.SIGKILL, 2)],
)
def test_ending_the_gateway_leaves_nothing_behind(plain_repository, plain_triton, ending, workers):
    before = leftovers()  # `plain_triton` runs beside it all along
    with serving("--model-repository", plain_repository, "--workers", workers) as service:
        assert service.analyze(saved(painted(faces=[(9, 9, 50, 50)])))["faces"]
        family = service.descendants()
        (triton,) = service.descendants("bin/tritonserver")
        assert {c.laddr.ip.removeprefix("::ffff:") for c in triton.net_connections()} == {
            "127.0.0.1"
        }

        service.process.send_signal(ending)

        assert service.process.wait(30) == (-9 if ending == signal.SIGKILL else 0)
        eventually(lambda: not any(map(running, family)), timeout=20)
        assert "Traceback" not in service.log
        assert "CUDA" not in service.log
    eventually(lambda: leftovers() <= before, timeout=10)


def test_a_tensorrt_model_is_turned_away_in_one_sentence(tmp_path):
    write_model(tmp_path, "multitask", 'platform: "tensorrt_plan"', plan=b"")
    result = command("serve", "--port", 0, "--model-repository", tmp_path)

    assert result.returncode == 1
    assert "'multitask' is a TensorRT model" in result.stderr.splitlines()[-1]
    assert "--triton-url" in result.stderr.splitlines()[-1]


@pytest.mark.slow
def test_a_model_that_cannot_load_is_named(tmp_path):
    write_model(tmp_path, "broken", 'backend: "python"', py=b"import no_such_module")
    result = command("serve", "--port", 0, "--model-repository", tmp_path)

    assert result.returncode == 1
    assert "broken" in result.stderr
    assert "no_such_module" in result.stderr


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = command("serve", "--port", taken.getsockname()[1])
    assert result.returncode == 1
    assert "--port" in result.stderr


@pytest.mark.slow
def test_a_users_own_yunet_replaces_the_face_detector(tmp_path):
    (tmp_path / "face_detector.onnx").symlink_to(shared("weights", "yunet_n_dynamic.onnx"))
    selfie = Image.open(SAMPLES / "astronaut.png").crop((172, 55, 280, 185)).resize((1080, 1300))
    with serving("--weights", tmp_path) as service:
        assert service.get("/v1/models/multiensemble").json()["face_detector"] == "yunet"
        assert len(service.analyze(CREW.read_bytes(), features="faces")["faces"]) == 3
        assert len(service.analyze(saved(selfie, "JPEG"), features="faces")["faces"]) == 1


@pytest.mark.slow
def test_the_next_start_sweeps_what_a_killed_stack_left(plain_repository, plain_triton):
    before = leftovers()
    with serving("--model-repository", plain_repository, "--workers", 2) as service:
        family = [psutil.Process(service.process.pid), *service.descendants()]
        for harm in (psutil.Process.suspend, psutil.Process.kill):  # so that no reaper gets to run
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    harm(process)
    assert (left := leftovers() - before)

    with (
        tempfile.TemporaryDirectory(prefix="vision-gateway-") as users_own,
        serving("--model-repository", plain_repository),
    ):
        assert not left & leftovers()
        assert {Path(users_own), *before} <= leftovers()


@pytest.mark.slow
def test_triton_restarts_after_a_cleaner_has_emptied_tmp(triton, tmp_path):
    with serving(TMPDIR=tmp_path, classifier=False) as service:
        for folder in tmp_path.glob("vision-gateway-*"):
            shutil.rmtree(folder)
        service.descendants("bin/tritonserver")[0].kill()

        eventually(lambda: service.metric("gateway_triton_restarts_total"))
        eventually(lambda: service.post("/v1/analyze", content=CREW.read_bytes()).is_success, 120)
