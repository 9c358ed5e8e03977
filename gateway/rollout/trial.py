"""python -m gateway.rollout.trial MODEL_FOLDER VERSION

Converts a copy of one version where it needs that, and tries it. It is a process of its own, since
a bad file can crash or hang whatever loads it. A refusal is its last line of output.
"""

import sys
import threading
from pathlib import Path

import numpy as np

from gateway.contract.validation import fits
from gateway.embedded.server import Ports, run_server
from gateway.embedded.sessions import open_session
from gateway.errors import SetupError
from gateway.geometry.arrays import Array
from gateway.repository.own_weights import fitted_to
from gateway.rollout.configs import is_versioned
from gateway.triton.client import dtype_of
from gateway.triton.model_config import ModelConfig, config_bytes, onnx_file, read_config, spec_of
from gateway.triton.secret import new_secret
from gateway.triton.spec import TensorSpec


def try_version(model: Path, version: str) -> None:
    config = read_config(model, lenient=True)
    if file := onnx_file(model / version, config):
        if is_versioned(config) and (fitted := fitted_to(model.name, config, file)):
            file.write_bytes(fitted)
        _try_net(file, config)
        return
    config.ClearField("model_warmup")  # it may call other models, which are not here
    (model / "config.pbtxt").write_bytes(config_bytes(config))
    with run_server(model.parent, Ports.free(), secret=new_secret()) as server:
        server.wait_until_ready(threading.Event())


def _try_net(file: Path, config: ModelConfig) -> None:
    session, spec = open_session(file, 1), spec_of(config, "")
    for kind, declared, tensors in (
        ("input", spec.inputs, session.get_inputs()),
        ("output", spec.outputs, session.get_outputs()),
    ):
        names = [tensor.name for tensor in tensors]
        if lacking := [name for name in declared if name not in names]:
            raise SetupError(f"it has no {kind} '{lacking[0]}', but {', '.join(map(repr, names))}.")
    known = config.model_warmup[0].inputs if config.model_warmup else {}
    shapes = {n: tuple(known[n].dims) if n in known else t.dims for n, t in spec.inputs.items()}
    is_reshaped = any(tensor.HasField("reshape") for tensor in (*config.input, *config.output))
    if spec.sequence_slots or is_reshaped or any(-1 in shape for shape in shapes.values()):
        return  # nothing says what to feed it
    batch = (min(spec.max_batch_size, 2),) if spec.max_batch_size else ()
    feeds = {name: _noise(spec.inputs[name], batch + shape) for name, shape in shapes.items()}
    answers = session.run(list(spec.outputs), feeds)
    for (name, tensor), answer in zip(spec.outputs.items(), answers, strict=True):
        if answer.dtype != dtype_of(tensor.datatype) or not fits(answer.shape, batch + tensor.dims):
            found = f"{answer.dtype} {list(answer.shape[len(batch) :])}"
            raise SetupError(f"its output '{name}' is {found}, and must be {tensor}.")
        if answer.dtype.kind == "f" and np.isnan(answer).any():
            raise SetupError(f"its output '{name}' is not a number.")


def _noise(tensor: TensorSpec, shape: tuple[int, ...]) -> Array:
    most = 255 if tensor.datatype == "UINT8" else 1
    return np.random.default_rng(0).uniform(0, most, shape).astype(dtype_of(tensor.datatype))


if __name__ == "__main__":
    try:
        try_version(Path(sys.argv[1]), sys.argv[2])
    except Exception as error:  # onnxruntime's and protobuf's errors share no base
        print(" ".join(str(error).split()) or type(error).__name__)
        sys.exit(1)
