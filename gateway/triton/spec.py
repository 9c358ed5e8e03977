"""What Triton says about a model, the same whichever protocol said it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

CHECKSUM = "sha256_"  # with a version's number, the parameter that holds the SHA-256 of its file


@dataclass(frozen=True)
class TensorSpec:
    name: str
    datatype: str
    dims: tuple[int, ...]  # without the batch; -1 is free
    optional: bool = False
    layout: str | None = None  # NCHW or NHWC, where the config says

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        datatype = config["data_type"].removeprefix("TYPE_")
        layout = config.get("format", "FORMAT_NONE").removeprefix("FORMAT_")
        return cls(
            config["name"],
            "BYTES" if datatype == "STRING" else datatype,
            tuple(map(int, config.get("dims", []))),
            config.get("optional", False),
            None if layout == "NONE" else layout,
        )

    def __str__(self) -> str:
        return f"{self.datatype} {list(self.dims)}"


@dataclass(frozen=True)
class ModelSpec:
    name: str
    version: str
    platform: str
    max_batch_size: int
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]
    parameters: dict[str, str]
    steps: tuple[str, ...]  # an ensemble's models
    sequence_slots: int | None  # how many sequences a stateful model holds at once
    text_sequence_ids: bool
    device: str | None = None  # `cpu` or `cuda`; an ensemble has none

    @classmethod
    def from_config(cls, config: dict[str, Any], version: str) -> Self:
        """From the config, because the metadata hides optional inputs."""
        inputs, outputs = (
            {tensor["name"]: TensorSpec.from_config(tensor) for tensor in config.get(side, [])}
            for side in ("input", "output")
        )
        steps = config.get("ensemble_scheduling", {}).get("step", [])
        return cls(
            config["name"],
            version,
            config.get("backend") or config.get("platform", ""),
            config.get("max_batch_size", 0),
            inputs,
            outputs,
            {k: v.get("string_value", "") for k, v in config.get("parameters", {}).items()},
            tuple(step["model_name"] for step in steps),
            _sequence_slots(config),
            any(c.get("data_type") == "TYPE_STRING" for c in _sequence_controls(config)),
            None if steps else _device(config),
        )


def where_nets_run(models: Iterable[ModelSpec]) -> str:
    nets = sorted((m.name, m.device) for m in models if m.platform != "python")
    places = (
        (word, [name for name, device in nets if device == place])
        for word, place in (("GPU", "cuda"), ("CPU", "cpu"))
    )
    sentences = [f"On the {word}: {', '.join(names)}." for word, names in places if names]
    return " ".join(sentences) or "It has only Python models."


def _device(config: dict[str, Any]) -> str:
    """The embedded Triton's nets take theirs from a parameter."""
    on_gpu = any(group.get("kind") == "KIND_GPU" for group in config.get("instance_group", []))
    named = config.get("parameters", {}).get("device", {}).get("string_value")
    return "cuda" if on_gpu or named == "cuda" else "cpu"


def _sequence_controls(config: dict[str, Any]) -> list[dict[str, Any]]:
    inputs = config.get("sequence_batching", {}).get("control_input", [])
    return [control for tensor in inputs for control in tensor.get("control", [])]


def _sequence_slots(config: dict[str, Any]) -> int | None:
    if (batching := config.get("sequence_batching")) is None:
        return None
    each = batching.get("oldest", {}).get("max_candidate_sequences")
    groups = config.get("instance_group", [])
    instances = sum(g.get("count", 1) * max(len(g.get("gpus", [])), 1) for g in groups) or 1
    return int(each or max(config.get("max_batch_size", 0), 1)) * instances
