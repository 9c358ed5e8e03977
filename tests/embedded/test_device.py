"""`--device`. A script stands for `nvidia-smi`, to make a GPU that is there and cannot be used."""

import os
import shutil
import subprocess

import pytest

from gateway.embedded.device import target_for
from gateway.errors import SetupError
from gateway.settings import Device, Target
from tests.support.images import ROOT
from tests.support.service import command

pytestmark = pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="there may be a real GPU")


@pytest.fixture
def unusable_gpu(tmp_path, monkeypatch):
    (script := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho Tesla T4\n")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


def test_with_no_gpu_auto_is_the_cpu_and_cuda_is_an_error():
    assert target_for(Device.AUTO) is Target.CPU
    result = command("serve", "--port", 0, "--device", "cuda")
    assert (result.returncode, "finds none" in result.stderr) == (1, True)


def test_a_gpu_that_cannot_be_used_is_named_with_the_reason(unusable_gpu, caplog):
    assert (target_for(Device.CPU), caplog.text) == (Target.CPU, "")
    assert target_for(Device.AUTO) is Target.CPU
    assert "on the CPU, and not on Tesla T4: ONNX Runtime's CUDA build is not" in caplog.text
    with pytest.raises(SetupError, match="cannot use Tesla T4"):
        target_for(Device.CUDA)


def test_cuda_is_refused_where_it_could_have_no_effect(tmp_path):
    result = command("serve", "--device", "cuda", "--model-repository", tmp_path)
    assert (result.returncode, "--target" in result.stderr) == (1, True)


def planned(*arguments):
    make = ["make", "--dry-run", "--always-make", "run", *arguments]
    return subprocess.run(make, cwd=ROOT, capture_output=True, text=True, check=True).stdout


def test_make_run_installs_nothing_for_a_gpu_that_is_not_there():
    assert "install-cuda" not in planned()


def test_make_run_installs_the_cuda_build_for_a_gpu_unless_it_is_not_wanted(unusable_gpu):
    assert "install-cuda" in planned()
    assert "install-cuda" not in planned("ARGS=--device cpu")
    assert "install-cuda" not in planned("ARGS=--triton-url http://127.0.0.1:8000")


def test_the_list_of_models_says_where_each_runs(api):
    devices = {model["name"]: model["device"] for model in api.get("/v1/models").json()["models"]}
    assert (devices["multiensemble"], devices["yunet"], devices["detr"]) == (None, "cpu", "cpu")
