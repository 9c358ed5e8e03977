"""The config that Triton is given for a user's model."""

from collections.abc import Mapping
from pathlib import Path

from gateway.contract.fields import VERSION
from gateway.errors import SetupError
from gateway.repository.build import FOLLOWS_ENSEMBLE
from gateway.triton.model_config import ModelConfig, onnx_file, parse_config, read_config

_USUAL_BATCH = 4  # NVIDIA's, for a net that leaves its first side free
_DATATYPES = {"FLOAT": "FP32", "FLOAT16": "FP16", "DOUBLE": "FP64"}


def is_pinned(config: ModelConfig) -> bool:
    """Whether it is an ensemble whose version chooses those of its nets."""
    return config.platform == "ensemble" and any(each.name == VERSION for each in config.input)


def is_versioned(config: ModelConfig) -> bool:
    """Whether it is a net that our steps call, at the version that the ensemble's chooses."""
    return FOLLOWS_ENSEMBLE in config.parameters


def completed_config(model: Path, versions: Mapping[int, Path]) -> tuple[ModelConfig, bool]:
    """With whether it differs from the user's file. What that leaves out comes from an ONNX net."""
    has_file = (model / "config.pbtxt").exists()
    config = read_config(model, lenient=True) if has_file else parse_config("")
    file = onnx_file(versions[min(versions)], config) if versions else None
    if file is None or (config.input and config.output):
        return config, False
    import onnx

    try:
        graph = onnx.load(file, load_external_data=False).graph
    except Exception as error:  # protobuf's errors share no base class with the file system's
        raise SetupError(f"Cannot read {file}: {error}") from error
    constants = {constant.name for constant in graph.initializer}
    sides = {"input": [t for t in graph.input if t.name not in constants], "output": graph.output}
    shapes = {
        tensor.name: [dim.dim_value or -1 for dim in tensor.type.tensor_type.shape.dim]
        for tensor in (*sides["input"], *sides["output"])
    }
    is_open = not (config.max_batch_size or config.input or config.output)
    if is_open and all(shape[:1] == [-1] and len(shape) > 1 for shape in shapes.values()):
        config.max_batch_size = _USUAL_BATCH
        config.dynamic_batching.SetInParent()
    for side, tensors in sides.items():
        for tensor in () if getattr(config, side) else list(tensors):
            kind = onnx.TensorProto.DataType.Name(tensor.type.tensor_type.elem_type)
            dims = shapes[tensor.name][bool(config.max_batch_size) :] or [-1]
            data_type = f"TYPE_{_DATATYPES.get(kind, kind)}"
            getattr(config, side).add(name=tensor.name, data_type=data_type, dims=dims)
    config.backend = config.backend or "onnxruntime"
    if not config.instance_group:
        config.instance_group.add(kind="KIND_CPU", count=1)
    return config, True
