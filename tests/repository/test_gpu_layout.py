"""The GPU's configs and FP16 graphs, on the real Triton and the CPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
import tritonclient.http as http
from PIL import Image
from pytest import approx

from gateway.embedded.server import embedded_triton
from gateway.errors import SetupError
from gateway.nets.description import OnGpu
from gateway.repository.build import build_repository
from gateway.settings import Settings, Target
from gateway.triton.model_config import config_bytes, read_config
from tests.support.images import CREW, boxes, saved
from tests.support.service import FOR_TRITON, SECRET, on, serving


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    build_repository(folder := tmp_path_factory.mktemp("cuda"), Settings(), Target.CUDA)
    return folder


@pytest.mark.slow
def test_a_build_for_cuda_never_runs_on_the_cpu_by_itself(built):
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("there may be a real GPU")
    with pytest.raises(SetupError, match="cannot start CUDA"), embedded_triton(built):
        pass


def test_no_fp16_tensor_overflows(built):
    """The CPU works most of them out in FP32, so each is asked for, which rounds it."""
    for name, size in (("yunet", 256), ("detr", 256), ("yolox_nano", 256), ("movenet", 192)):
        if not (built / name).exists():
            continue  # the build had no GitHub
        model = onnx.shape_inference.infer_shapes(onnx.load(built / name / "1/model.onnx"))
        halves = [t for t in model.graph.value_info if t.type.tensor_type.elem_type == 10]
        model.graph.output.extend(halves)
        session = onnxruntime.InferenceSession(model.SerializeToString())
        photo = np.asarray(Image.open(CREW).resize((size, size)))
        tensors = session.run(None, {"pixels": np.stack([photo, np.full_like(photo, 255)])})

        assert len(halves) > 50
        assert max(abs(tensor).max() for tensor in tensors if tensor.dtype == np.float16) < 30_000


@pytest.mark.slow
def test_the_layout_joins_requests_and_answers_as_the_cpus_does(api, tmp_path):
    build_repository(tmp_path, Settings(classifier=False), Target.CUDA)
    for path in tmp_path.glob("*/config.pbtxt"):
        (config := read_config(path.parent)).parameters.pop("device", None)
        if config.name == "multitask":  # so that the requests below are sure to meet
            config.dynamic_batching.max_queue_delay_microseconds = 300_000
        path.write_bytes(config_bytes(config))
    photo = Image.open(CREW)
    files = [saved(photo.resize(size)) for size in ((1280, 1005), (900, 707), (640, 502))]

    with (
        embedded_triton(tmp_path, secret=SECRET) as triton,
        serving(**on(triton), deadline_s=120, triton_stall_s=120) as service,
        http.InferenceServerClient(f"127.0.0.1:{triton.http}") as client,
    ):
        alone = [service.analyze(file) for file in files]
        with ThreadPoolExecutor() as clients:
            together = list(clients.map(service.analyze, files))
        statistics = client.get_inference_statistics(headers=FOR_TRITON)["model_stats"]
        frame = http.InferInput("images_uint8", [1, 405, 720, 3], "UINT8")
        frame.set_data_from_numpy(np.asarray(photo.resize((720, 405)))[None])
        direct = client.infer("multiensemble_uint8", [frame], headers=FOR_TRITON)

    sizes = {m["name"]: {b["batch_size"] for b in m["batch_stats"]} for m in statistics}
    assert max(sizes["multitask"]) == 3
    assert sizes["yunet"] <= {1, 4, 12, 48, 192}
    assert sizes["multiemotion"] <= set(OnGpu().batch_sizes)
    assert np.count_nonzero(direct.as_numpy("filtered_face_scores")) == 3
    for file, lone, joined in zip(files, alone, together, strict=True):
        on_cpu = api.analyze(file)
        for kind in ("faces", "bodies"):
            assert len(lone[kind]) == 3
            assert boxes(joined[kind]) == approx(boxes(lone[kind]), abs=0.5)
            assert boxes(lone[kind]) == approx(boxes(on_cpu[kind]), abs=lone["image"]["width"] / 25)
