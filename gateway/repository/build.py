"""Joins `model_repository/` with the weights, and fits each config to the hardware."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from gateway.contract.fields import FACE_READER, FACES, RAW_FACE, Feature
from gateway.nets import descriptions, person_detector, yolox_nano
from gateway.nets.description import NetDescription
from gateway.repository.choice import RIVAL_JOBS, choose_nets
from gateway.repository.hardware import CALLERS, fit_to_hardware, in_half_precision
from gateway.repository.heads import HEAD_TEMPLATE, add_head
from gateway.repository.install import Files, files_under, install, is_version_1
from gateway.repository.nets_file import NetsFile
from gateway.repository.old_configs import complete_config
from gateway.repository.own_weights import fit_own_detector, read_own_weights
from gateway.settings import Settings, Target
from gateway.system.cores import usable_cores
from gateway.triton.model_config import (
    ModelConfig,
    checksum,
    config_bytes,
    read_config,
    set_checksums,
    set_parameter,
    spec_of,
)

ENSEMBLE = "multiensemble"
FOLLOWS_ENSEMBLE = "follows_ensemble_version"  # a parameter of each net that the steps call
_FACE_NETS = ("multiemotion", "face_cover")
OWN_LICENCE = "given with --weights"
_PACKAGE = Path(__file__).parents[1]
# A wheel holds the folder inside the package; a checkout has it at its root.
TEMPLATES = next(
    folder / "model_repository"
    for folder in (_PACKAGE, _PACKAGE.parent)
    if (folder / "model_repository").is_dir()
)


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
    heads = NetsFile.read(settings.weights).heads
    configs = {model: template_config(model) for model in (*_models(nets, target), *heads)}
    for model in own:
        set_parameter(configs[model], "licence", OWN_LICENCE)
    if detector := weights.get(f"{person_detector.NET.model}/1/model.onnx"):
        fit_own_detector(configs, _read(detector))
    for model, head in heads.items():
        add_head(configs, model, head, _read(weights[f"{model}/1/model.onnx"]))
    given = {path.partition("/")[0] for path in at_hand}
    fit_to_hardware(configs, nets, target, usable_cores(), given)
    for net in nets:
        file = weights[path := f"{net.model}/1/model.onnx"]
        if spec_of(configs[net.model], net.model).device == "cuda" and path not in at_hand:
            assert isinstance(file, Path)
            weights[path] = in_half_precision(file)
    _name_nets(configs, nets)
    if "multiemotion" in own:  # these describe our own emotion net, not the user's
        set_parameter(configs[ENSEMBLE], "model_labelled", "mask,sunglasses,covered")
        del configs[FACE_READER].parameters["happiness_column"]
    if not any(net.job == "attributes" for net in nets):
        _leave_out_attributes(configs[FACE_READER])
    for key, value in configs[ENSEMBLE].parameters.items():
        set_parameter(configs["json_encode"], key, value.string_value)
    called = {net.model for net in nets if net.job in CALLERS} | {*heads, *_FACE_NETS}
    for model in called:
        configs[model].version_policy.all.SetInParent()
        set_parameter(configs[model], FOLLOWS_ENSEMBLE, "yes")
    for model, config in configs.items():
        if config.backend == "onnxruntime":
            file = weights.get(f"{model}/1/model.onnx") or _template(model) / "1/model.onnx"
            set_checksums(config, {1: checksum(file)})
    return model_files(configs.values()) | weights


def _read(file: bytes | Path | None) -> bytes:
    assert file is not None
    return file if isinstance(file, bytes) else file.read_bytes()


def _models(nets: list[NetDescription], target: Target) -> list[str]:
    def models_of(some: Iterable[NetDescription]) -> set[str]:
        return {model for net in some for model in (net.model, *net.companions)}

    left_out = models_of(descriptions().values())
    left_out |= {"json_decode"} if target is Target.GPU else {"json_unpack", "json_dali"}
    return sorted({template.name for template in TEMPLATES.iterdir()} - left_out | models_of(nets))


def _name_nets(configs: dict[str, ModelConfig], nets: list[NetDescription]) -> None:
    """Tells each step which nets to call and how, and the model card which to show."""
    for net in nets:
        parameters: dict[str, object] = {f"{net.model}_batch": configs[net.model].max_batch_size}
        if net.job in RIVAL_JOBS:
            is_partner = net.job in configs[ENSEMBLE].parameters
            role = "partner_detector" if is_partner else net.job
            parameters |= {role: net.name, **({} if is_partner else net.parameters)}
            set_parameter(configs[ENSEMBLE], role, net.name)
        for step in CALLERS.get(net.job, ()):
            for key, value in parameters.items():
                set_parameter(configs[step], key, value)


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
    if name.startswith(("face_head_", "body_head_")):
        return TEMPLATES / HEAD_TEMPLATE
    return TEMPLATES / (yolox_nano.NET.model if name == person_detector.NET.model else name)
