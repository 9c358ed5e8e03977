"""Adds to a config that a user edited whatever today's build has, and it lacks."""

import shutil
from pathlib import Path

from gateway.repository.choice import RIVAL_JOBS
from gateway.triton.model_config import ModelConfig, config_bytes, parse_config, read_config


def complete_config(path: Path, fresh_text: bytes) -> None:
    """The file as it was stays beside it, since its comments are not written again."""
    theirs, fresh = read_config(path.parent), parse_config(fresh_text.decode())
    before = theirs.SerializeToString(deterministic=True)
    for key, value in fresh.parameters.items():
        # The nets of the steps' jobs are the build's choice, since their folders follow from it.
        if key not in theirs.parameters or key in RIVAL_JOBS:
            theirs.parameters[key].CopyFrom(value)
        elif key.endswith("_batch"):  # today's config of that net may take fewer
            sizes = theirs.parameters[key].string_value, value.string_value
            theirs.parameters[key].string_value = min(sizes, key=int)
    if fresh.HasField("version_policy"):
        theirs.version_policy.CopyFrom(fresh.version_policy)
    if theirs.backend != "onnxruntime":  # whose tensors are those of the net's own file
        _add_tensors(theirs, fresh)
    elif fresh.optimization.HasField("execution_accelerators"):  # a GPU's steps fill their calls
        theirs.max_batch_size = max(theirs.max_batch_size, fresh.max_batch_size)
    if theirs.SerializeToString(deterministic=True) != before:
        shutil.copyfile(path, path.with_name("config.0.1.0.txt"))
        path.write_bytes(config_bytes(theirs))


def _add_tensors(theirs: ModelConfig, fresh: ModelConfig) -> None:
    for side in ("input", "output"):
        names = {tensor.name for tensor in getattr(theirs, side)}
        getattr(theirs, side).extend(t for t in getattr(fresh, side) if t.name not in names)
    free = {tensor.name: tensor.dims for tensor in fresh.input if -1 in tensor.dims}
    for tensor in theirs.input:  # a GPU's frame is now larger
        tensor.dims[:] = list(free.get(tensor.name, tensor.dims))
    steps = {step.model_name: step for step in fresh.ensemble_scheduling.step}
    for step in theirs.ensemble_scheduling.step:
        if ours := steps.get(step.model_name):
            step.input_map.update({**ours.input_map, **step.input_map})
            step.output_map.update({**ours.output_map, **step.output_map})
