"""Tiny models that answer with the very tensor that they were sent."""

import io

import numpy as np
import pytest
from PIL import Image
from pytest import approx

from gateway.embedded.server import embedded_triton
from tests.support.images import saved, stored_as
from tests.support.repositories import write_model
from tests.support.service import eventually, on, refusal, serving

ECHO = b"""
import triton_python_backend_utils as triton
class TritonPythonModel:
    def execute(self, requests):
        sent = [request.inputs()[0].as_numpy() for request in requests]
        return [triton.InferenceResponse([triton.Tensor("y", tensor)]) for tensor in sent]
"""
PIXELS = np.random.default_rng(0).integers(0, 256, (8, 10, 3), np.uint8)
IMAGE = saved(Image.fromarray(PIXELS))
GREY = np.asarray(Image.fromarray(PIXELS).convert("L"))
CHW = PIXELS.transpose(2, 0, 1)
# name: type, declared dims, max_batch_size, the tensor that must arrive
MODELS = {
    "nchw_fp32": ("FP32", [3, 8, 10], 4, CHW[None]),
    "nhwc_fp32": ("FP32", [8, 10, 3], 4, PIXELS[None]),
    "nhwc_uint8_unbatched": ("UINT8", [8, 10, 3], 0, PIXELS),
    "nchw_uint8_free": ("UINT8", [3, -1, -1], 4, CHW[None]),
    "nhwc_fp16_own_batch": ("FP16", [1, 8, 10, 3], 0, PIXELS[None]),
    "nchw_fp16_all_free": ("FP16", [-1, 3, -1, -1], 0, CHW[None]),
    "nchw_grey": ("FP32", [1, 8, 10], 4, GREY[None, None]),
    "nhwc_grey_free_width": ("UINT8", [8, -1, 1], 0, GREY[..., None]),
    "file_as_uint8": ("UINT8", [-1], 4, np.frombuffer(IMAGE, np.uint8)[None]),
}
OTHERS = {
    "square": ("FP32", [4, 4, 3], 0),
    "two_ways": ("FP32", [3, 8, 3], 0),
    "vector": ("FP32", [16], 4),
    "tokens": ("INT64", [3, 8, 10], 4),
    "carded": ("FP32", [3, 8, 10], 4),
}
ALL = b"""
import triton_python_backend_utils as triton
class TritonPythonModel:
    def execute(self, requests):
        echo = lambda tensor: triton.Tensor(tensor.name() + "_out", tensor.as_numpy())
        return [triton.InferenceResponse(list(map(echo, r.inputs()))) for r in requests]
"""
CARD = """
[models.carded]
scaling = "unit"
channels = "bgr"

[models.sized.inputs]
orig_target_sizes = ["width", "height"]
least = 0.25

[models.missized.inputs]
orig_target_sizes = [0.5, 1]
least = 1
"""
HEX = b"""
import numpy as np, triton_python_backend_utils as triton
class TritonPythonModel:
    def execute(self, requests):
        outputs = lambda file: [triton.Tensor("hex", np.array([[file.hex()]], object)),
                                triton.Tensor("scores", np.array([[0.25, np.nan, 0.5]], "f4")),
                                triton.Tensor("ranked", np.array([[0.25, 0.125, 0.5]], "f4"))]
        files = [request.inputs()[0].as_numpy().item() for request in requests]
        return [triton.InferenceResponse(outputs(file)) for file in files]
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    repository = tmp_path_factory.mktemp("tiny")
    cpu = "instance_group { kind: KIND_CPU count: 1 }"
    for name, (kind, dims, batch, *_) in (MODELS | OTHERS).items():
        x, y = (f'{{ name: "{tensor}" data_type: TYPE_{kind} dims: {dims} }}' for tensor in "xy")
        write_model(
            repository,
            name,
            f'backend: "python" max_batch_size: {batch} input {x} output {y} {cpu}',
            py=ECHO,
        )
    write_model(
        repository,
        "file_as_bytes",
        f"""backend: "python" max_batch_size: 1 {cpu}
        input {{ name: "x" data_type: TYPE_STRING dims: [1] }}
        output {{ name: "hex" data_type: TYPE_STRING dims: [1] }}
        output {{ name: "scores" data_type: TYPE_FP32 dims: [3] }}
        output {{ name: "ranked" data_type: TYPE_FP32 dims: [3] label_filename: "labels.txt" }}""",
        py=HEX,
    )
    further = {
        "x": ("FP32", [3, 8, 10]),
        "orig_target_sizes": ("INT64", [2]),
        "least": ("FP32", [1]),
    }
    tensors = "".join(
        f'input {{ name: "{name}" data_type: TYPE_{kind} dims: {dims} }} '
        f'output {{ name: "{name}_out" data_type: TYPE_{kind} dims: {dims} }} '
        for name, (kind, dims) in further.items()
    )
    for name in ("sized", "missized", "uncarded"):
        write_model(
            repository, name, f'backend: "python" max_batch_size: 2 {cpu} {tensors}', py=ALL
        )
    (repository / "file_as_bytes/labels.txt").write_text("a\nb\nratio 1:2\n")
    card = tmp_path_factory.mktemp("card") / "card.toml"
    card.write_text(CARD)
    with (
        embedded_triton(repository) as ports,
        serving("--model", "none", "--model-card", card, **on(ports)) as service,
    ):
        service.triton = ports
        yield service


def infer(service, model, image=IMAGE, **options):
    return service.post(f"/v1/models/{model}/infer", content=image, params=options)


def received(service, model, image=IMAGE, **options):
    response = infer(service, model, image, **options)
    assert response.status_code == 200, response.text
    output = response.json()["outputs"]["y"]
    return np.reshape(output["data"], output["shape"])


@pytest.mark.parametrize("model", MODELS)
def test_each_layout_and_type_receives_exactly_the_expected_tensor(service, model):
    kind, _, _, expected = MODELS[model]
    assert received(service, model).tolist() == expected.tolist()
    assert infer(service, model).json()["outputs"]["y"]["datatype"] == kind


def test_bytes_go_in_as_the_file_and_come_back_as_text(service):
    outputs = infer(service, "file_as_bytes").json()["outputs"]
    assert outputs["hex"] == {"datatype": "BYTES", "shape": [1, 1], "data": [IMAGE.hex()]}
    assert outputs["scores"]["data"] == [0.25, None, 0.5]

    (warning,) = infer(service, "file_as_bytes", scaling="unit").json()["warnings"]
    assert warning.startswith("scaling was not applied")

    ranked = infer(service, "file_as_bytes", outputs="ranked", top_k=2).json()["outputs"]
    assert ranked["ranked"]["data"] == ["0.500000:2:ratio 1:2", "0.250000:0:a"]
    assert list(ranked) == ["ranked"]


@pytest.mark.parametrize(
    ("options", "red"),
    [
        ({}, [255, 0, 0]),
        ({"channels": "bgr"}, [0, 0, 255]),
        ({"scaling": "unit"}, [1, 0, 0]),
        ({"scaling": "inception"}, [1, -1, -1]),
        ({"scaling": "vgg", "channels": "bgr"}, [-104, -117, 132]),
        ({"scaling": "imagenet"}, [2.2489, -2.0357, -1.8044]),
        ({"scaling": "unit", "mean": "0.5,0.25,0", "std": "0.5"}, [1, -0.5, 0]),
        ({"channels": "bgr", "mean": "10,20,55", "std": "1,2,4"}, [-10, -10, 50]),
    ],
)
def test_red_stays_in_the_declared_channel(service, options, red):
    image = saved(Image.new("RGB", (50, 30), "red"))
    assert received(service, "nchw_fp32", image, **options)[0, :, 0, 0] == approx(red, abs=1e-3)
    assert received(service, "nhwc_fp32", image, **options)[0, 0, 0] == approx(red, abs=1e-3)


@pytest.mark.parametrize(
    ("resize", "rows"),
    [
        ("stretch", [[10, 20, 30, 40]] * 4),
        ("letterbox", [[10, 20, 30, 40]] * 2 + [[0] * 4] * 2),
        ("letterbox_centred", [[0] * 4, *[[10, 20, 30, 40]] * 2, [0] * 4]),
        ("center_crop", [[20, 20, 30, 30]] * 4),
    ],
)
def test_each_way_of_resizing(service, resize, rows):
    stripes = np.repeat([[10, 20, 30, 40]] * 4, 2, axis=1).astype(np.uint8)
    assert (
        received(service, "square", saved(Image.fromarray(stripes)), resize=resize)[..., 0].tolist()
        == rows
    )


def test_the_card_sets_a_models_options_and_a_request_overrides_them(service):
    assert received(service, "carded") == approx(CHW[None, ::-1] / 255)
    assert received(service, "carded", channels="rgb") == approx(CHW[None] / 255)


def test_a_mask_comes_back_as_a_png(service):
    def as_png(model, **options):
        return service.post(
            f"/v1/models/{model}/infer",
            content=IMAGE,
            params=options,
            headers={"Accept": "image/png"},
        )

    assert (
        np.asarray(Image.open(io.BytesIO(as_png("nchw_grey", scaling="unit").content))).tolist()
        == GREY.tolist()
    )
    assert refusal(as_png("nchw_fp32")) == (422, "invalid_option")


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("vector", {}, "FP32 [16]"),
        ("tokens", {}, "INT64"),
        ("two_ways", {}, "layout"),
        ("nchw_uint8_free", {"scaling": "unit"}, "UINT8"),
        ("nchw_uint8_free", {"mean": "9"}, "UINT8"),
        ("nchw_fp32", {"std": "1,2"}, "one number, or three"),
        ("uncarded", {}, "[models.uncarded.inputs]"),
        ("missized", {}, "does not fit INT64 [2]"),
        ("nchw_fp32", {"outputs": "z"}, "no output 'z'"),
        ("file_as_bytes", {"top_k": 1}, "'hex'"),
    ],
)
def test_what_a_model_cannot_do_is_a_422_that_says_why(service, model, options, cause):
    response = infer(service, model, **options)
    assert refusal(response) == (422, "invalid_option")
    assert cause in response.json()["detail"]


@pytest.mark.parametrize("name", ["missing", "a%3Fb", "%2E%2E", "square%20", "multiensemble"])
def test_an_unknown_or_unsafe_name_is_a_404(service, name):
    assert refusal(infer(service, name)) == (404, "unknown_model")


def test_a_version_can_be_chosen(service):
    assert infer(service, "square", version=1).json()["model"] == {"name": "square", "version": "1"}
    assert refusal(infer(service, "square", version=2)) == (404, "unknown_model")


def test_an_allow_list_hides_the_other_models(service):
    with serving(
        "--transport", "http", **on(service.triton), allowed_models="square", until="/healthz"
    ) as narrow:
        assert [model["name"] for model in narrow.get("/v1/models").json()["models"]] == ["square"]
        assert "no model 'multiensemble'" in eventually(
            lambda: "no model" in narrow.log and narrow.get("/readyz").text
        )
        assert received(narrow, "square").shape == (4, 4, 3)
        assert refusal(infer(narrow, "nchw_fp32")) == (404, "unknown_model")


def several(service, model, *images):
    return service.post(f"/v1/models/{model}/infer", files=[("images", i) for i in images])


def test_several_images_share_calls_and_each_has_its_own_size_and_the_constants(service):
    def calls():
        url = f"http://127.0.0.1:{service.triton.http}/v2/models/sized/stats"
        return service.get(url).json()["model_stats"][0]["execution_count"]

    several(service, "sized", IMAGE)  # a model's first call is short, since its cost is unknown
    before, turned = calls(), stored_as(Image.new("RGB", (300, 500)), 6)
    outputs = several(service, "sized", IMAGE, turned, IMAGE).json()["outputs"]

    assert outputs["orig_target_sizes_out"]["data"] == [10, 8, 300, 500, 10, 8]
    assert outputs["least_out"] == {"datatype": "FP32", "shape": [3, 1], "data": [0.25] * 3}
    pixels = np.reshape(outputs["x_out"]["data"], (3, 3, 8, 10))
    assert pixels.tolist() == [CHW.tolist(), (CHW * 0).tolist(), CHW.tolist()]
    assert calls() - before == 2


def test_several_images_on_a_model_with_no_batch_and_what_stops_them(service):
    output = several(service, "nhwc_uint8_unbatched", IMAGE, IMAGE).json()["outputs"]["y"]
    assert output["shape"] == [2, 8, 10, 3]

    junk = several(service, "nchw_fp32", IMAGE, b"%PDF-1.7")
    assert (junk.status_code, junk.json()["detail"][:26]) == (415, "Image 2: The file is a PDF")
    uneven = several(service, "nchw_uint8_free", IMAGE, saved(Image.new("RGB", (9, 9))))
    assert refusal(uneven) == (422, "invalid_option")


def test_a_mean_that_is_probably_on_the_wrong_scale_draws_a_warning(service):
    (warning,) = infer(service, "nchw_fp32", mean=0.45, std=0.22).json()["warnings"]
    assert "scaling=unit" in warning


def test_with_no_ensemble_it_is_ready_and_says_that_it_analyzes_nothing(service):
    assert service.get("/readyz").json()["status"] == "ready"
    response = service.post("/v1/analyze", content=IMAGE)
    assert refusal(response) == (404, "unknown_model")
    assert "--model none" in response.json()["detail"]
