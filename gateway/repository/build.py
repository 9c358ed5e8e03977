"""Joins `model_repository/` with the weights, and fits each config to the hardware."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from gateway.contract.fields import FACE_READER, FACES, MULTITASK, RAW_FACE, Feature
from gateway.nets import descriptions, person_detector, yolox_nano
from gateway.nets.description import NetDescription
from gateway.repository.choice import RIVAL_JOBS, choose_nets
from gateway.repository.install import Files, files_under, install, is_version_1
from gateway.repository.old_configs import complete_config
from gateway.repository.own_weights import fit_own_detector, read_own_weights
from gateway.settings import Settings, Target
from gateway.system.cores import usable_cores
from gateway.triton.model_config import ModelConfig, config_bytes, read_config, set_parameter

ENSEMBLE = "multiensemble"
OWN_LICENCE = "given with --weights"
_CALLERS = {
    "face_detector": [MULTITASK, FACE_READER],
    "object_detector": [MULTITASK],
    "pose_net": [MULTITASK],
    "attributes": [FACE_READER],
}
_PACKAGE = Path(__file__).parents[1]
# A wheel holds the folder inside the package; a checkout has it at its root.
TEMPLATES = next(
    folder / "model_repository"
    for folder in (_PACKAGE, _PACKAGE.parent)
    if (folder / "model_repository").is_dir()
)

# Each instance is a process, so these bound the stack's memory.
_MOST_INSTANCES = 2
_MOST_THREADS = 8
_ON_EVERY_IMAGE = ("face_detector", "object_detector")
# With the nets on a GPU, the Python steps are the slow part, and their calls batch across copies.
_STEP_INSTANCES = {
    Target.GPU: {"multitask": 8, "multiemotion_preprocess": 4, "face_reader": 4},
    Target.JETSON: {"multitask": 2},
}
# On a GPU the detector can afford an enlarged frame, in which it finds more people.
_DETECTOR_PIXELS = {Target.GPU: 1280 * 720}


def build_repository(folder: Path, settings: Settings, target: Target = Target.CPU) -> list[str]:
    """Returns a line about each thing of the user's that was kept."""
    own = {
        f"{model}/1/model.onnx": net for model, net in read_own_weights(settings.weights).items()
    }
    files = repository_files(settings, target, own, {path.partition("/")[0] for path in own})
    return install_build(folder, files)


def install_build(folder: Path, files: Files) -> list[str]:
    """A config that the user edited in a version 1 build also gets what today's steps need."""
    was_version_1, notes = is_version_1(folder), install(folder, files)
    for name, file in files.items() if was_version_1 else ():
        if name.endswith("/config.pbtxt") and (path := folder / name).read_bytes() != file:
            assert isinstance(file, bytes)
            complete_config(path, file)
    return notes


def repository_files(
    settings: Settings, target: Target, at_hand: Mapping[str, bytes | Path], own: Collection[str]
) -> Files:
    """`at_hand` are weights, by their paths, that need no fetching. `own` nets are the user's."""
    nets, weights = choose_nets(settings, target, at_hand)
    weights |= {path: at_hand[path] for path in (f"{model}/1/model.onnx" for model in own)}
    configs = {model: template_config(model) for model in _models(nets, target)}
    for model in own:
        set_parameter(configs[model], "licence", OWN_LICENCE)
    if detector := weights.get(f"{person_detector.NET.model}/1/model.onnx"):
        fit_own_detector(
            configs, detector if isinstance(detector, bytes) else detector.read_bytes()
        )
    for config in configs.values():
        tune(config, target, usable_cores())
    _name_nets(configs, nets)
    if "multiemotion" in own:  # these describe our own emotion net, not the user's
        del configs[ENSEMBLE].parameters["model_labelled"]
        del configs[FACE_READER].parameters["happiness_column"]
    if not any(net.job == "attributes" for net in nets):
        _leave_out_attributes(configs[FACE_READER])
    for key, value in configs[ENSEMBLE].parameters.items():
        set_parameter(configs["json_encode"], key, value.string_value)
    return model_files(configs.values()) | weights


def _models(nets: list[NetDescription], target: Target) -> list[str]:
    def models_of(some: Iterable[NetDescription]) -> set[str]:
        return {model for net in some for model in (net.model, *net.companions)}

    left_out = models_of(descriptions().values())
    left_out |= {"json_decode"} if target is Target.GPU else {"json_unpack", "json_dali"}
    return sorted({template.name for template in TEMPLATES.iterdir()} - left_out | models_of(nets))


def _name_nets(configs: dict[str, ModelConfig], nets: list[NetDescription]) -> None:
    """Tells each step which nets to call and how, and the model card which to show."""
    for net in nets:
        named = {net.job: net.model} if net.job in RIVAL_JOBS else {}
        batch = {f"{net.model}_batch": configs[net.model].max_batch_size}
        for step in _CALLERS.get(net.job, ()):
            for key, value in (*named.items(), *batch.items(), *net.parameters.items()):
                set_parameter(configs[step], key, value)
        if named:
            set_parameter(configs[ENSEMBLE], net.job, net.model)


def _leave_out_attributes(face_reader: ModelConfig) -> None:
    names = {RAW_FACE + f.suffix for f in FACES.fields if f.feature is Feature.ATTRIBUTES}
    for output in [output for output in face_reader.output if output.name in names]:
        face_reader.output.remove(output)


def template_config(name: str) -> ModelConfig:
    config = read_config(_template(name))
    config.name = name
    return config


def model_files(configs: Iterable[ModelConfig]) -> Files:
    """Each model's template, with this config."""
    files: Files = {}
    for config in configs:
        files |= files_under(_template(config.name), config.name)
        files[f"{config.name}/1"] = None  # even an ensemble needs one
        files[f"{config.name}/config.pbtxt"] = config_bytes(config)
    return files


def _template(name: str) -> Path:
    return TEMPLATES / (yolox_nano.NET.model if name == person_detector.NET.model else name)


def tune(config: ModelConfig, target: Target, cores: int) -> None:
    if config.backend == "onnxruntime":
        set_parameter(config, "enable_mem_pattern", 0)  # a plan for each shape would pile up
    if target is Target.CPU:
        _for_cpu(config, cores)
    elif config.backend == "onnxruntime":
        _net_for_gpu(config)
    elif config.name in _STEP_INSTANCES[target]:
        config.instance_group[0].count = _STEP_INSTANCES[target][config.name]
    if config.name == "multitask" and target in _DETECTOR_PIXELS:
        set_parameter(config, "detector_pixels", _DETECTOR_PIXELS[target])
    if config.name == "multiensemble_json" and target is Target.GPU:
        _decode_by_dali(config)


def _for_cpu(config: ModelConfig, cores: int) -> None:
    net = descriptions().get(config.name)
    if config.name == "multitask" or (net and net.job in _ON_EVERY_IMAGE):
        config.instance_group[0].count = min(cores, _MOST_INSTANCES)
    if config.backend == "onnxruntime":
        threads = cores if net and net.cpu_threads == "all" else cores // _MOST_INSTANCES
        set_parameter(config, "intra_op_thread_count", min(max(threads, 1), _MOST_THREADS))
    if net and net.cpu_threads == "all_when_alone":
        set_parameter(config, "lone_thread_count", min(cores, _MOST_THREADS))
    if net and net.cpu_batch_size:
        config.max_batch_size = net.cpu_batch_size


def _net_for_gpu(config: ModelConfig) -> None:
    group = config.instance_group[0]
    group.kind = group.KIND_GPU
    # NVIDIA's backend has no switch for spinning, and one thread leaves no pool to spin.
    set_parameter(config, "intra_op_thread_count", 1)
    if any(dim < 0 for tensor in config.input for dim in tensor.dims):
        set_parameter(config, "cudnn_conv_algo_search", 1)  # else it times kernels for each shape


def _decode_by_dali(config: ModelConfig) -> None:
    steps = config.ensemble_scheduling.step
    steps[0].model_name = "json_unpack"
    del steps[0].output_map["images_uint8"]
    handed_on = {"file": "file", "fitted_size": "fitted_size"}
    steps[0].output_map.update(handed_on)
    steps.add(
        model_name="json_dali",
        model_version=-1,
        input_map=handed_on,
        output_map={"images_uint8": "images_uint8"},
    )
