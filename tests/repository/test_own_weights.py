"""The checks on the nets in a `--weights` folder."""

import onnx
import pytest

from gateway.errors import SetupError
from gateway.repository.own_weights import read_own_weights
from tests.support.images import ROOT

EMOTION_NET = ROOT / "model_repository/multiemotion/1/model.onnx"


def test_own_emotion_weights_are_taken_as_they_are(tmp_path):
    (tmp_path / "multiemotion.onnx").symlink_to(EMOTION_NET)
    assert read_own_weights(tmp_path) == {"multiemotion": EMOTION_NET.read_bytes()}


def test_own_weights_that_do_not_fit_are_refused_naming_the_tensor(tmp_path):
    with pytest.raises(SetupError, match="holds none of"):
        read_own_weights(tmp_path)

    net = onnx.load(EMOTION_NET)
    net.graph.output.pop(2)
    onnx.save(net, tmp_path / "multiemotion.onnx")
    with pytest.raises(SetupError, match="no output 'valence'"):
        read_own_weights(tmp_path)

    onnx.save(net, tmp_path / "face_detector.onnx")
    with pytest.raises(SetupError, match="'cls_8'"):
        read_own_weights(tmp_path)


def test_a_file_that_is_not_used_is_named(tmp_path, caplog):
    (tmp_path / "multiemotion.onnx").symlink_to(EMOTION_NET)
    (tmp_path / "face-detector.onnx").touch()

    assert list(read_own_weights(tmp_path)) == ["multiemotion"]
    assert "does not use 'face-detector.onnx'" in caplog.text
