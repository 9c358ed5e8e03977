"""A user's `person_detector.onnx`: tiny graphs in each layout, which score each cell's redness."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image
from pytest import approx

from gateway.errors import SetupError
from gateway.nets.detections import CLASSES
from gateway.nets.yolox_nano import Yolo
from gateway.repository.build import build_repository
from gateway.repository.own_weights import read_own_weights
from gateway.settings import Settings
from gateway.triton.model_config import read_config
from gateway.weights.local_net import local_net
from tests.support.images import boxes, saved
from tests.support.service import serving

WIDTH, HEIGHT = 128, 96
RED_CELL = [128, 64, 192, 128]  # a cell of the coarsest grid, in a picture twice the net's size


def picture(size=(2 * WIDTH, 2 * HEIGHT - 20)):
    image = Image.new("RGB", size, "blue")
    image.paste("red", RED_CELL)
    return image


def export(layout, classes=80, column=0, batch=1, names=None):
    """Each anchor's box is its cell. Only the coarsest cells have a score, in `column`."""
    grids = [(HEIGHT // stride, WIDTH // stride, stride) for stride in (8, 16, 32)]
    cells = [
        ((x + 0.5) * s, (y + 0.5) * s, s, s)
        for h, w, s in grids
        for y in range(h)
        for x in range(w)
    ]
    is_yolox = layout.startswith("yolox")
    rows = np.zeros((1, len(cells), 4 + is_yolox + classes), np.float32)
    rows[..., :4] = [0.5, 0.5, 0, 0] if layout == "yolox" else cells
    rows[..., 4] = 0.9 * is_yolox
    scored = np.zeros_like(rows)
    scored[..., 4 + is_yolox + column] = 1 if is_yolox else 0.9
    red = np.zeros((1, 3, 32, 32), np.float32)
    red[0, 2 if is_yolox else 0] = 1 / 32**2 / (255 if is_yolox else 1)  # BGR to 255, or RGB to 1
    constants = {"rows": rows, "scored": scored, "red": red, "column": np.array([0, -1, 1])}
    constants["before"] = np.array([0, len(cells) - HEIGHT * WIDTH // 32**2, 0, 0, 0, 0])
    nodes = [
        helper.make_node("Conv", ["images", "red"], ["redness"], strides=[32, 32]),
        helper.make_node("Reshape", ["redness", "column"], ["coarse"]),
        helper.make_node("Pad", ["coarse", "before"], ["every"]),
        helper.make_node("Mul", ["every", "scored"], ["scores"]),
        helper.make_node("Add", ["rows", "scores"], ["sum"]),
        helper.make_node("Transpose", ["sum"], ["out0"], perm=[0, 1, 2] if is_yolox else [0, 2, 1]),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("images", 1, [batch, 3, HEIGHT, WIDTH])],
        [helper.make_tensor_value_info("out0", 1, [None] * 3)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=6)
    helper.set_model_props(model, {"names": str(dict(enumerate(names)))} if names else {})
    return model


def folder_with(model, folder):
    onnx.save(model, folder / "person_detector.onnx")
    return folder


@pytest.mark.parametrize("layout", ["yolox", "yolox, decoded", "yolov8"])
@pytest.mark.parametrize(
    ("classes", "label"),
    [
        ({}, "person"),
        ({"column": 57}, "couch"),
        ({"classes": 1}, "person"),
        ({"classes": 3, "column": 2, "names": ["Bed", "cat", "Person"]}, "person"),
    ],
)
def test_each_layout_finds_what_is_there(tmp_path, layout, classes, label):
    net = read_own_weights(folder_with(export(layout, **classes), tmp_path))["person_detector"]
    parameters = {"object_detector": "own", "own_shapes": f"{WIDTH}x{HEIGHT}"}
    parameters |= {"detector_pixels": WIDTH**2, "object_score": 0, "turned_score": 0}

    (found,) = Yolo(parameters, lambda _: local_net(net)).find([np.asarray(picture())], 0.6)

    assert found.boxes == approx(np.array([RED_CELL]), abs=0.01)
    assert (found.scores[0], CLASSES[found.categories[0]]) == (approx(0.9, abs=0.01), label)


def test_other_layouts_are_refused_naming_the_tensor(tmp_path):
    two_outputs, halves, odd_size = (export("yolov8") for _ in range(3))
    two_outputs.graph.output.append(helper.make_tensor_value_info("redness", 1, None))
    halves.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    odd_size.graph.input[0].type.tensor_type.shape.dim[2].dim_value = 100
    for model, cause in [
        (export("yolov8", classes=52, names=["person"]), r"output 'out0' .* not float32 \[1, 56, "),
        (export("yolox", classes=7), "output 'out0' must be"),
        (export("yolov8", classes=2, names=["cat", "dog"]), "no class of its output 'out0'"),
        (two_outputs, "one output, and has 'out0', 'redness'"),
        (halves, "input 'images' must be FP32"),
        (odd_size, "input 'images' .* multiples of 32"),
    ]:
        with pytest.raises(SetupError, match=cause):
            read_own_weights(folder_with(model, tmp_path))


@pytest.mark.parametrize(("batch", "largest"), [(1, 1), ("batch", 12)])
def test_the_config_keeps_the_exports_sizes(tmp_path, batch, largest):
    settings = Settings(
        weights=folder_with(export("yolov8", batch=batch), tmp_path), classifier=False
    )
    build_repository(tmp_path / "built", settings)

    config = read_config(tmp_path / "built/person_detector")
    assert (config.max_batch_size, config.input[0].dims) == (largest, [HEIGHT, WIDTH, 3])
    assert not (tmp_path / "built/detr").exists()


@pytest.mark.slow
def test_a_detector_of_people_alone_is_served_and_furniture_is_null(tmp_path):
    weights = folder_with(export("yolov8", classes=1), tmp_path)
    with serving("--weights", weights, classifier=False) as service:
        answer = service.analyze(saved(picture()))
        model = service.get("/v1/models").json()["models"][0]
        as_json = service.post("/v1/models/multiensemble_json/infer", content=saved(picture()))

    assert boxes(answer["bodies"]) == approx(np.array([RED_CELL]), abs=1)
    assert (answer["furniture"], model["object_detector"]) == (None, "person_detector")
    assert r"\"furniture\":null" in as_json.text
