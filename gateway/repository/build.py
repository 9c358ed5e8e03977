"""Joins `model_repository/` with the weights into a repository that Triton can run."""

from collections.abc import Iterable
from pathlib import Path

from gateway.contract.fields import FACE_READER, FACES, MULTITASK, RAW_FACE, Feature
from gateway.cores import usable_cores
from gateway.repository import own_detector
from gateway.repository.install import Files, files_under, install
from gateway.repository.targets import tune
from gateway.settings import Settings, Target
from gateway.triton.model_config import ModelConfig, config_bytes, read_config, set_parameter
from gateway.weights.cache import WeightsCache
from gateway.weights.choice import choose_nets
from gateway.weights.own_weights import read_own_weights
from gateway.weights.recipes import RECIPES

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the folder inside the package; a checkout has it at its root.
TEMPLATES = next(
    folder / "model_repository"
    for folder in (_PACKAGE, _PACKAGE.parent)
    if (folder / "model_repository").is_dir()
)
# Of these nets, a build holds only those that were chosen.
_RIVALS = {"yunet", "blazeface", "detr", "yolox_nano", "movenet", "blazepose"}
_ATTRIBUTE_NETS = ("iris", "face_mesh")
_CLASSIFIER_MODELS = {"preprocess_resnet50_ensemble", "resnet50_preprocess", "resnet50"}
# YOLO's scores run lower than DETR's. Tuned for YOLOX-Nano on the sets in docs/models.md.
_YOLO_SCORES = {"object_score": 0.35, "turned_score": 0.45, "glance_score": 0}
_NO_ATTRIBUTES = "features=attributes is off until its nets can be downloaded."


def build_repository(folder: Path, settings: Settings, target: Target = Target.CPU) -> list[str]:
    """Returns a line about each thing of the user's that was kept."""
    own_nets = read_own_weights(settings.weights)
    cache = WeightsCache(settings.cache_dir, settings.downloads)
    nets = choose_nets(settings, target, cache, own_nets)
    # A cache that was filled before these nets were used must still start with no network.
    attributes = all(cache.if_reachable([net], _NO_ATTRIBUTES) for net in _ATTRIBUTE_NETS)
    chosen = {net.model for net in nets.values()} | set(_ATTRIBUTE_NETS if attributes else ())
    models = _models(settings, target, chosen)
    recipes = {model: model for model in models if model in RECIPES and model not in own_nets}
    recipes |= {net.model: net.recipe for net in nets.values() if net.recipe}
    if settings.classifier:
        recipes["preprocess_resnet50_ensemble"] = "imagenet_labels"
    cache.fill(recipes.values())

    configs = {model: template_config(model) for model in models}
    for model in own_nets:
        set_parameter(configs[model], "licence", "given with --weights")
    if own_detector.MODEL in own_nets:
        own_detector.fit_own_detector(configs, own_nets[own_detector.MODEL])
    for config in configs.values():
        tune(config, target, usable_cores())
    _name_nets(configs, {job: net.model for job, net in nets.items()})
    if "multiemotion" in own_nets:  # how its three other outputs were labelled is not ours to say
        del configs["multiensemble"].parameters["model_labelled"]
        del configs[FACE_READER].parameters["happiness_column"]
    if not attributes:
        _leave_out_attributes(configs[FACE_READER])
    for key, value in configs["multiensemble"].parameters.items():
        set_parameter(configs["json_encode"], key, value.string_value)

    files = model_files(configs.values())
    for model, recipe in recipes.items():
        files[f"{model}/{RECIPES[recipe].filename}"] = cache.path(recipe)
    return install(
        folder, files | {f"{model}/1/model.onnx": net for model, net in own_nets.items()}
    )


def _models(settings: Settings, target: Target, chosen: set[str]) -> list[str]:
    left_out = (
        {*_RIVALS, *_ATTRIBUTE_NETS} - chosen - ({"face_mesh"} if "blazeface" in chosen else set())
    )
    left_out |= set() if settings.classifier else _CLASSIFIER_MODELS
    left_out |= {"json_decode"} if target is Target.GPU else {"json_unpack", "json_dali"}
    return sorted({template.name for template in TEMPLATES.iterdir()} - left_out | chosen)


def _name_nets(configs: dict[str, ModelConfig], nets: dict[str, str]) -> None:
    """Tell the steps which nets to call, and the model card which to show."""
    multitask, detector = configs[MULTITASK], nets["object_detector"]
    for job, model in nets.items():
        set_parameter(multitask, job, model)
        set_parameter(multitask, f"{model}_batch", configs[model].max_batch_size)
        set_parameter(configs["multiensemble"], job, model)
    set_parameter(configs[FACE_READER], "face_detector", nets["face_detector"])
    if detector != "detr":
        for key, score in _YOLO_SCORES.items():
            set_parameter(multitask, key, score)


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
    return TEMPLATES / (own_detector.TEMPLATE if name == own_detector.MODEL else name)
