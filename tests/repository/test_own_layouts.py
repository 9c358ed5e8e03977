"""RT-DETR, RTMPose and ViTPose layouts, a detector's further classes, and `nets.toml`."""

import numpy as np
import pytest
from pytest import approx

from gateway.errors import SetupError
from gateway.nets.pose_net import PoseNet
from gateway.nets.yolox_nano import Yolo
from gateway.repository.own_weights import read_own_weights
from gateway.weights.convert.detectors import CLASSES, COCO, more_classes
from gateway.weights.local_net import local_net
from tests.support import exports
from tests.support.exports import saved_as

HEAD = '[face_heads.helmet]\nfile = "helmet.onnx"\n'


@pytest.mark.parametrize(("batch", "opset"), [("n", 16), (1, 16), ("n", 19)])
@pytest.mark.parametrize(("label", "name"), [(0, "person"), (57, "couch"), (2, "car")])
def test_an_rt_detr_export_finds_any_of_its_classes(tmp_path, batch, opset, label, name):
    saved_as(exports.rt_detr(label, batch, opset), tmp_path / "person_detector.onnx")
    net = local_net(read_own_weights(tmp_path)["person_detector"])
    parameters = {"object_detector": "own", "detector_pixels": 320 * 160}
    detector = Yolo(parameters | {"object_score": 0, "turned_score": 0}, lambda _: net)
    pictures = [np.full((160, 320, 3), (red, 0, 0), np.uint8) for red in (204, 255)]

    for found, score in zip(detector.find(pictures, 0.5), (0.8, 1), strict=True):
        found = found.people() if name == "person" else found.furniture()
        labels = CLASSES if name == "person" else (*CLASSES[:-1], *more_classes(COCO))
        assert found.boxes == approx(np.array([[80, 40, 240, 120]]))
        assert (labels[found.labels[0]], found.scores[0]) == (name, approx(score, abs=0.01))


@pytest.mark.parametrize("layout", ["simcc", "heat maps"])
@pytest.mark.parametrize("keys", [{}, {"batch": 1}, {"height": 384, "width": 288}])
def test_a_pose_net_places_its_joints_in_the_picture(tmp_path, layout, keys):
    saved_as(exports.pose(layout, **keys), tmp_path / "pose_net.onnx")
    net = local_net(read_own_weights(tmp_path)["pose_net"])
    picture = np.zeros((400, 600, 3), np.uint8)
    picture[116:124, 326:334, 0] = 255
    bodies = np.array([[280.0, 80, 360, 300], [300, 100, 350, 200]])

    for pose in PoseNet({}, lambda _: net).find([picture], [bodies])[0]:
        points = np.r_[pose.head, pose.joints]
        assert points[:, :2] == approx(np.tile([330, 120], (17, 1)), abs=5)
        assert points[:, 2].min() > 0.5


@pytest.mark.parametrize("keys", [{}, {"batch": 1}, {"planar": False}])
def test_a_head_is_fed_as_its_table_says(tmp_path, keys):
    saved_as(exports.mean_colour(**keys), tmp_path / "helmet.onnx")
    (tmp_path / "nets.toml").write_text(HEAD + "mean = [0.5, 0.5, 0]\nstd = [0.25, 0.5, 1]")
    net = local_net(read_own_weights(tmp_path)["face_head_helmet"])
    values = net(np.full((2, 32, 32, 3), (255, 0, 51), np.uint8))["values"]
    assert values == approx(np.array([[2, -1, 0.2]] * 2), abs=1e-4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEAD + "crops = 1", "face_heads.helmet.crops is wrong: there is no such key"),
        (HEAD + "crop = 3", "face_heads.helmet.crop is wrong"),
        (HEAD + "mean = [123.7, 116.3, 103.5]", "mean.0 is wrong: .* divide it by 255"),
        (HEAD + "std = [0, 1, 1]", "std.0 is wrong"),
        (HEAD.replace("helmet]", "scores]"), "face_heads.scores is wrong: one of our own"),
        (HEAD.replace("helmet.onnx", "none.onnx"), "none.onnx does not fit"),
        (HEAD.replace("helmet.onnx", "two.onnx"), "one output, and has 'simcc_y', 'simcc_x'"),
        (HEAD.replace("helmet.onnx", "free.onnx"), "input 'x' must be FP32"),
        ("version = 2", "version is wrong"),
    ],
)
def test_a_wrong_table_is_refused_by_its_key_or_tensor(tmp_path, text, cause):
    saved_as(exports.pose("simcc"), tmp_path / "two.onnx")
    saved_as(exports.mean_colour(side="side"), tmp_path / "free.onnx")
    (tmp_path / "nets.toml").write_text(text)
    with pytest.raises(SetupError, match=cause):
        read_own_weights(tmp_path)


def test_a_pose_net_in_another_layout_is_refused_by_its_tensor(tmp_path):
    saved_as(exports.mean_colour(), tmp_path / "pose_net.onnx")
    with pytest.raises(SetupError, match=r"gives 'mean' \[1, 3\]"):
        read_own_weights(tmp_path)
