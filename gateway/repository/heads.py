"""Gives a user's head a model, and its output a way through the steps and the ensembles."""

import json

from gateway.contract.fields import FACE_READER, MULTITASK, ROWS
from gateway.nets import pose_net
from gateway.repository.nets_file import Head
from gateway.triton.model_config import ModelConfig, set_parameter

HEAD_TEMPLATE = pose_net.NET.model  # it too takes crops of one size
_ENSEMBLES = ("multiensemble", "multiensemble_uint8")


def add_head(configs: dict[str, ModelConfig], model: str, head: Head, net: bytes) -> None:
    import onnx

    graph, config = onnx.load_model_from_string(net).graph, configs[model]
    (_, *pixels), (_, count) = (
        [dim.dim_value for dim in tensors[0].type.tensor_type.shape.dim]
        for tensors in (graph.input, graph.output)
    )
    config.input[0].dims[:] = config.model_warmup[0].inputs["pixels"].dims[:] = pixels
    config.output[0].name, config.output[0].dims[:] = "values", [count]
    set_parameter(config, "head", json.dumps({"mean": head.mean, "std": head.std}))  # for rollouts

    is_for_faces, output = model.startswith("face_"), model.replace("_head_", "_", 1)
    step = configs[FACE_READER if is_for_faces else MULTITASK]
    heads = json.loads(step.parameters["heads"].string_value or "{}")
    heads[output] = {"model": model, "crop": head.crop, "size": pixels[1::-1]}
    set_parameter(step, "heads", json.dumps(heads))
    ensembles = [] if is_for_faces else [configs[name] for name in _ENSEMBLES]
    for each in (step, *ensembles):
        dims = [count] if is_for_faces else [ROWS, count]
        each.output.add(name=output, data_type=config.output[0].data_type, dims=dims)
    for ensemble in ensembles:
        ensemble.ensemble_scheduling.step[0].output_map[output] = output
