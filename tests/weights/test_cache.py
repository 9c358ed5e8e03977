"""A damaged cache, and a full disk."""

import errno
import hashlib
import os
import subprocess
from dataclasses import replace

import huggingface_hub
import pytest

from gateway.errors import SetupError
from gateway.nets import blazepose, detr
from gateway.weights.cache import WeightsCache
from gateway.weights.recipes import Recipe
from tests.support.service import command

NET = b"a converted net"
FULL = os.strerror(errno.ENOSPC)


SOURCE = replace(detr.SOURCE, filename="net", sha256=hashlib.sha256(NET).hexdigest())
RECIPE = Recipe("net", SOURCE, lambda path: path.read_bytes())


@pytest.fixture
def cache(tmp_path):
    (tmp_path / "net").write_bytes(NET)
    return WeightsCache(tmp_path / "cache", tmp_path)


@pytest.mark.parametrize("damaged", [NET.replace(b"v", b"w"), NET[:5], b""])
def test_a_damaged_file_is_reported_and_made_again(cache, damaged, caplog):
    cache.get(RECIPE).write_bytes(damaged)

    assert [cache.get(RECIPE).read_bytes() for _ in range(2)] == [NET] * 2
    assert caplog.text.count("is damaged") == 1


def test_a_version_1_cache_has_no_sums_and_needs_no_download(tmp_path):
    (old := tmp_path / "detr_int8-830f5e2eeaada8c8-v1.onnx").write_bytes(NET)

    assert WeightsCache(tmp_path).get(detr.NET.cpu_recipe) == old
    assert hashlib.sha256(NET).hexdigest() in old.with_suffix(".onnx.sha256").read_text()


def test_doctor_names_a_damaged_file(tmp_path):
    (tmp_path / "net").write_bytes(NET)
    (path := WeightsCache(tmp_path, tmp_path).get(RECIPE)).write_bytes(b"cut off")
    (empty := tmp_path / "no models").mkdir()
    result = command("doctor", "--model-repository", empty, cache_dir=tmp_path)
    assert f"holds damaged files: {path.name}" in result.stderr


@pytest.mark.parametrize("net", [detr.NET, blazepose.NET], ids=["the hub", "pip"])
def test_a_full_disk_is_not_blamed_on_the_network(net, tmp_path, monkeypatch):
    def hub(*_, **__):
        raise RuntimeError(f"Data processing error: {FULL} (os error 28)")

    def pip(arguments, **_):
        return subprocess.CompletedProcess(arguments, 1, f"OSError: [Errno 28] {FULL}")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hub)
    monkeypatch.setattr(subprocess, "run", pip)
    with pytest.raises(SetupError, match=rf"\({FULL}\); set GATEWAY_CACHE_DIR"):
        WeightsCache(tmp_path).get(*net.recipes)
