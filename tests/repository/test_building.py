"""`models build`: each target, and around a user's own nets."""

import ast
import shutil

import pytest

from gateway.contract.card import Card
from gateway.contract.ensemble import Contract
from gateway.contract.fields import FRAME
from gateway.repository.build import build_repository
from gateway.settings import Settings, Target
from gateway.triton.model_config import read_config, read_spec
from tests.support.images import CREW, ROOT, boxes, grid, painted, saved, shared
from tests.support.repositories import parameters
from tests.support.service import command, serving


@pytest.mark.parametrize("target", Target)
def test_every_targets_configs_parse_and_fit_together(tmp_path, target):
    build_repository(tmp_path, Settings(), target)
    configs = {model.name: read_config(model) for model in tmp_path.iterdir() if model.is_dir()}
    gpu_bytes, is_nvidias = 0, target in (Target.GPU, Target.JETSON)

    names = "multiensemble", "multiensemble_uint8", "face_reader"
    ensemble, twin, face_model = (read_spec(tmp_path / name) for name in names)
    contract = Contract(ensemble, Card.of(ensemble.parameters, {})).with_companions(
        twin, face_model
    )
    contract.check()
    assert (contract.twin, contract.face_model, contract.notes()) == (twin, face_model, [])
    assert contract.frame_size == ((1280, 720) if target in (Target.GPU, Target.CUDA) else FRAME)
    assert ensemble.inputs["images"].dims == (3, 405, 720)
    for name, config in configs.items():
        steps = config.ensemble_scheduling.step
        made = {t.name for t in config.input} | {
            t for step in steps for t in step.output_map.values()
        }
        for step in steps:
            model = configs[step.model_name]
            assert (
                {t.name for t in model.input if not t.optional}
                <= set(step.input_map)
                <= {t.name for t in model.input}
            )
            assert set(step.output_map) <= {t.name for t in model.output}
            assert set(step.input_map.values()) <= made
        kinds = {group.kind == group.KIND_GPU for group in config.instance_group}
        if config.backend == "python":
            assert kinds == {False}
            assert config.parameters["FORCE_CPU_ONLY_INPUT_TENSORS"].string_value == "yes"
        elif config.backend == "onnxruntime":
            assert kinds == {is_nvidias}
            assert (tmp_path / name / "1/model.onnx").exists()
            cuda = config.optimization.execution_accelerators.gpu_execution_accelerator
            assert bool(cuda) == (read_spec(tmp_path / name).device == "cuda") >= is_nvidias
            for options in cuda:
                assert options.parameters["cudnn_conv_algo_search"] == "HEURISTIC"
                gpu_bytes += int(options.parameters["gpu_mem_limit"])
            assert config.parameters["enable_mem_pattern"].string_value == "0"
            threads = int(config.parameters["intra_op_thread_count"].string_value)
            assert threads == 1 or (threads > 1 and not cuda)
    assert (0 < gpu_bytes <= 3.5 * 2**30) == (target is not Target.CPU)
    overlaps = configs["multitask"].parameters["overlap_nets"].string_value == "yes"
    assert overlaps == (target is not Target.JETSON)
    assert ("json_dali" in configs) == (target is Target.GPU)
    assert (b"QuantizeLinear" in (tmp_path / "detr/1/model.onnx").read_bytes()) == (
        target is Target.CPU
    )
    shutil.rmtree(tmp_path)


def test_no_python_model_takes_gpu_tensors_which_jetson_lacks():
    places = "gateway/steps/**/*.py", "gateway/nets/*.py", "model_repository/*/1/model.py"
    sources = [source for place in places for source in ROOT.glob(place)]
    nodes = [node for source in sources for node in ast.walk(ast.parse(source.read_text()))]
    names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    requests = [
        ast.unparse(n)
        for n in nodes
        if isinstance(n, ast.Call) and ast.unparse(n.func).endswith("InferenceRequest")
    ]

    assert not names & {"to_dlpack", "from_dlpack", "TRITONSERVER_MEMORY_GPU"}
    assert requests
    assert all("TRITONSERVER_MEMORY_CPU" in request for request in requests)


def test_a_build_never_deletes_a_folder_that_it_did_not_make(tmp_path):
    (tmp_path / "mine").mkdir()
    result = command("models", "build", tmp_path)
    assert (result.returncode, (tmp_path / "mine").exists()) == (1, True)


@pytest.mark.slow
def test_from_keeps_their_nets_thresholds_and_scale_and_fetches_nothing(plain_repository, tmp_path):
    theirs = shutil.copytree(plain_repository, tmp_path / "theirs")
    step = theirs / "multiemotion_preprocess"
    (step / "config.pbtxt").write_text('backend: "python"\n' + parameters(min_score=0.9))
    (step / "1/model.py").write_text("raise SystemExit('on Jetson')")
    with (theirs / "multiensemble/config.pbtxt").open("a") as config:
        config.write(parameters(pixel_scale=255, pixel_std="255,255,255"))
    emotions = theirs / "multiemotion/config.pbtxt"
    emotions.write_text(emotions.read_text().replace("max_batch_size: 12", "max_batch_size: 4"))
    (theirs / "docs").mkdir()
    built = tmp_path / "built"

    flags = "--target", "jetson", "--from", theirs, "--min-face-size", 22
    result = command("models", "build", built, *flags, cache_dir=tmp_path / "cache")

    assert "min_score is 0.9: from your multiemotion_preprocess" in result.stdout, result.stderr
    assert "min_face_size is 22: from --min-face-size" in result.stdout
    assert not (tmp_path / "cache").exists()
    ensemble = read_config(built / "multiensemble")
    assert [tensor.name for tensor in ensemble.input] == ["images"]
    assert ensemble.parameters["pixel_scale"].string_value == "255"
    with serving("--model-repository", built) as service:
        faces = service.analyze(saved(painted(faces=[*grid(13), (300, 300, 321, 321)])))["faces"]
    assert boxes(faces).tolist() == sorted(map(list, grid(13)))
    assert all(face["emotion"] for face in faces)


@pytest.mark.parametrize("target", Target)
def test_the_fast_profile_builds_for_every_target(tmp_path, target):
    settings = Settings(profile="fast", downloads=shared("weights"), classifier=False)
    build_repository(tmp_path, settings, target)

    assert read_spec(tmp_path / "multitask").parameters["object_detector"] == "yolox_nano"
    parameters = read_spec(tmp_path / "multitask").parameters
    assert (parameters["partner_detector"], parameters["object_score"]) == ("detr", "0.35")
    assert parameters["detector_pixels"] == "291600"  # Nano is worse on a larger picture
    assert (read_spec(tmp_path / "yolox_nano").device == "cpu") == (target is Target.CPU)
    shutil.rmtree(tmp_path)


@pytest.mark.slow
def test_the_fast_profile_finds_the_crew_and_names_its_nets():
    with serving("--profile", "fast", downloads=shared("weights"), classifier=False) as service:
        answer = service.analyze(CREW.read_bytes())
        model = service.get("/v1/models").json()["models"][0]

    nets = [model[job] for job in ("face_detector", "object_detector", "pose_net")]
    assert nets == ["yunet_n", "yolox_nano", "movenet"]
    assert sorted(face["body_index"] for face in answer["faces"]) == [0, 1, 2]
    for face in answer["faces"]:
        joints = answer["bodies"][face["body_index"]]["joints"]
        assert joints["right_shoulder"]["x"] < face["box"]["x1"] < joints["left_shoulder"]["x"]
