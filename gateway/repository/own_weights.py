"""The nets in a `--weights` folder, checked before Triton sees them, and fitted in."""

import logging
from pathlib import Path

import numpy as np

from gateway.contract.fields import FURNITURE, MULTITASK
from gateway.errors import SetupError
from gateway.nets import person_detector, yunet
from gateway.triton.model_config import ModelConfig, set_parameter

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
    nets = {}
    for filename, (model, read) in READERS.items():
        if (path := folder / filename).exists():
            try:
                nets[model] = read(path)
            except Exception as error:  # onnxruntime's and protobuf's errors share no base
                raise SetupError(f"{path} does not fit: {error}") from error
    if folder.is_dir() and (
        unused := sorted(path.name for path in folder.iterdir() if path.name not in READERS)
    ):
        known = ", ".join(READERS)
        logger.warning(
            "--weights does not use %s; it takes %s.", ", ".join(map(ascii, unused)), known
        )
    if not nets:
        raise SetupError(f"--weights {folder} holds none of {', '.join(READERS)}.")
    return nets


def _face_detector(path: Path) -> bytes:
    import onnxruntime

    net = yunet.convert(path)
    onnxruntime.InferenceSession(net).run(None, {"pixels": np.zeros((2, 64, 96, 3), np.uint8)})
    return net


def _person_detector(path: Path) -> bytes:
    import onnx
    import onnxruntime

    from gateway.weights.convert.yolo import detector

    net = detector(onnx.load(path)).SerializeToString()
    onnxruntime.InferenceSession(net)
    return net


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


# Each file's name, the model that it replaces, and what checks it.
READERS = {
    "face_detector.onnx": ("yunet", _face_detector),
    "person_detector.onnx": ("person_detector", _person_detector),
    "multiemotion.onnx": ("multiemotion", _multiemotion),
}


def fit_own_detector(configs: dict[str, ModelConfig], net: bytes) -> None:
    import onnx

    model, config = onnx.load_model_from_string(net), configs[person_detector.NET.model]
    facts = {entry.key: entry.value for entry in model.metadata_props}
    config.max_batch_size = int(facts["largest_batch"] or config.max_batch_size)
    _, height, width, _ = (d.dim_value for d in model.graph.input[0].type.tensor_type.shape.dim)
    if height:
        config.input[0].dims[:] = height, width, 3
        config.model_warmup[0].inputs["pixels"].dims[:] = height, width, 3
        set_parameter(configs[MULTITASK], f"{config.name}_shapes", f"{width}x{height}")
        set_parameter(configs[MULTITASK], f"{config.name}_pixels", max(width, height) ** 2)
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
