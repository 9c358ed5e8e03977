"""The nets in a `--weights` folder, checked before Triton sees them, and fitted in."""

import json
import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gateway.contract.fields import FURNITURE, MULTITASK
from gateway.errors import SetupError
from gateway.nets import person_detector, pose_net, yolox_nano, yunet
from gateway.options import split_commas
from gateway.repository.nets_file import NETS_FILE, NetsFile
from gateway.triton.model_config import ModelConfig, set_parameter

if TYPE_CHECKING:
    import onnx

logger = logging.getLogger(__name__)

_EMOTION_OUTPUTS = {
    "action_units_classifications": 8,
    "basic_emotions_classifications": 7,
    "valence": 1,
    "arousal": 1,
}


def read_own_weights(folder: Path | None) -> dict[str, bytes]:
    """ONNX files by the name of the model that each replaces."""
    if folder is None:
        return {}
    table = NetsFile.read(folder)
    readers: dict[Path, tuple[str, Callable[[Path], bytes]]] = {
        folder / "face_detector.onnx": ("yunet", _face_detector),
        folder / "person_detector.onnx": (
            "person_detector",
            partial(_person_detector, classes=table.person_detector.classes),
        ),
        folder / "pose_net.onnx": ("pose_net", _pose_net),
        folder / "multiemotion.onnx": ("multiemotion", _multiemotion),
    }
    jobs = [(model, path, read) for path, (model, read) in readers.items() if path.exists()]
    for model, head in table.heads.items():
        jobs.append((model, head.file, partial(_head, mean=head.mean, std=head.std)))
    nets = {}
    for model, path, read in jobs:
        try:
            nets[model] = read(path)
        except Exception as error:  # onnxruntime's and protobuf's errors share no base
            raise SetupError(f"{path} does not fit: {error}") from error
    known = ", ".join([*(path.name for path in readers), NETS_FILE])
    used = {folder / NETS_FILE, *(path for _, path, _ in jobs)}
    if unused := sorted(ascii(path.name) for path in folder.glob("*") if path not in used):
        logger.warning("--weights does not use %s; it takes %s.", ", ".join(unused), known)
    if not nets:
        raise SetupError(f"--weights {folder} holds none of {known}.")
    return nets


def fitted_to(model: str, config: ModelConfig, path: Path) -> bytes | None:
    """A file that `--weights` takes, as a built model's new version. `None` if it is one."""
    import onnx

    said = {key: value.string_value for key, value in config.parameters.items()}
    if [tensor.name for tensor in onnx.load(path).graph.input] == ["pixels"]:
        return None
    if "head" in said:
        height, width, _ = config.input[0].dims
        return _head(path, size=(width, height), **json.loads(said["head"]))
    if model in (person_detector.NET.model, yolox_nano.NET.model):
        classes = split_commas(said.get("classes", ""))
        return _person_detector(path, classes, takes_any_size=True, has_more=bool(classes))
    convert = {"yunet": _face_detector, "pose_net": _pose_net}.get(model)
    return convert(path) if convert else None


def _checked(net: "onnx.ModelProto") -> bytes:
    import onnxruntime

    onnxruntime.InferenceSession(data := net.SerializeToString())
    return data


def _face_detector(path: Path) -> bytes:
    import onnxruntime

    net = yunet.convert(path)
    onnxruntime.InferenceSession(net).run(None, {"pixels": np.zeros((2, 64, 96, 3), np.uint8)})
    return net


def _person_detector(path: Path, classes: Sequence[str], **slot: bool) -> bytes:
    import onnx

    from gateway.weights.convert.detectors import Slot, detector

    return _checked(detector(onnx.load(path), Slot(classes, **slot)))


def _pose_net(path: Path) -> bytes:
    import onnx

    from gateway.weights.convert import crop_nets

    return _checked(crop_nets.pose_net(onnx.load(path), pose_net.SIZE))


def _head(path: Path, **keys: Any) -> bytes:
    import onnx

    from gateway.weights.convert import crop_nets

    return _checked(crop_nets.head(onnx.load(path), **keys))


def _multiemotion(path: Path) -> bytes:
    import onnxruntime

    net = path.read_bytes()
    session = onnxruntime.InferenceSession(net)
    inputs = {tensor.name: tensor for tensor in session.get_inputs()}
    outputs = {tensor.name: tensor for tensor in session.get_outputs()}
    if list(inputs) != ["images"]:
        raise SetupError(f"its one input must be 'images', not {', '.join(map(repr, inputs))}.")
    wanted = {"images": [3, 100, 100], **{name: [size] for name, size in _EMOTION_OUTPUTS.items()}}
    for name, shape in wanted.items():
        tensor = (inputs | outputs).get(name)
        if tensor is None:
            raise SetupError(f"it has no output '{name}'.")
        dims = [dim if isinstance(dim, int) else None for dim in tensor.shape]
        fits = len(dims) == len(shape) + 1 and dims[0] is None
        fits = fits and all(dim in (None, side) for dim, side in zip(dims[1:], shape, strict=True))
        if tensor.type != "tensor(float)" or not fits:
            raise SetupError(
                f"'{name}' must be FP32 {['batch', *shape]} with a free batch size, "
                f"not {tensor.type} {tensor.shape}."
            )
    return net


def fit_own_detector(configs: dict[str, ModelConfig], net: bytes) -> None:
    import onnx

    from gateway.weights.convert.detectors import more_classes

    model, config = onnx.load_model_from_string(net), configs[person_detector.NET.model]
    facts = {entry.key: entry.value for entry in model.metadata_props}
    config.max_batch_size = int(facts["largest_batch"] or config.max_batch_size)
    _, height, width, _ = (d.dim_value for d in model.graph.input[0].type.tensor_type.shape.dim)
    if height:
        config.input[0].dims[:] = height, width, 3
        config.model_warmup[0].inputs["pixels"].dims[:] = height, width, 3
        set_parameter(configs[MULTITASK], f"{config.name}_shapes", f"{width}x{height}")
        set_parameter(configs[MULTITASK], f"{config.name}_pixels", max(width, height) ** 2)
    if "classes" in model.graph.output[1].type.tensor_type.shape.dim[2].dim_param:  # not in 0.1.0
        set_parameter(config, "classes", facts["classes"])  # for rollouts
        labels = configs["multiensemble"].parameters["furniture_labels"]
        more = more_classes(facts["classes"].split(","))
        labels.string_value = ",".join([labels.string_value, *more])
    if facts["classes"] == "person":
        for name in configs.keys() - {MULTITASK}:
            _drop_furniture(configs[name])


def _drop_furniture(config: ModelConfig) -> None:
    """So that `furniture` is null, and not an empty room."""
    for tensors in (config.input, config.output):
        for tensor in [t for t in tensors if t.name.startswith(FURNITURE.prefix)]:
            tensors.remove(tensor)
    for step in config.ensemble_scheduling.step:
        for mapping in (step.input_map, step.output_map):
            for name in [name for name in mapping if name.startswith(FURNITURE.prefix)]:
                del mapping[name]
