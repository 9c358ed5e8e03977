"""Reads and writes `config.pbtxt`, by Triton's own protobuf."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from google.protobuf.json_format import MessageToDict
from tritonclient.grpc import model_config_pb2

from gateway.errors import SetupError
from gateway.triton.spec import CHECKSUM, ModelSpec

ModelConfig = Any  # the generated class has no stubs


def read_config(model_folder: Path, *, lenient: bool = False) -> ModelConfig:
    """`lenient` passes over keys newer than our protobuf, for a config that is only looked at."""
    path = model_folder / "config.pbtxt"
    try:
        return parse_config(path.read_text("utf-8-sig"), lenient=lenient)
    except (OSError, ValueError, text_format.ParseError) as error:
        raise SetupError(f"Cannot read {path}: {error}") from error


def parse_config(text: str, *, lenient: bool = False) -> ModelConfig:
    return text_format.Parse(text, model_config_pb2.ModelConfig(), allow_unknown_field=lenient)


def read_spec(model_folder: Path) -> ModelSpec:
    return spec_of(read_config(model_folder, lenient=True), model_folder.name)


def spec_of(config: ModelConfig, name: str) -> ModelSpec:
    keys = MessageToDict(config, preserving_proto_field_name=True)
    return ModelSpec.from_config({"name": name} | keys, "1")


def set_tensors(config: ModelConfig, text: str) -> None:
    """Replace the inputs, the outputs and any steps with those in the text."""
    for part in ("input", "output", "ensemble_scheduling"):
        config.ClearField(part)
    text_format.Merge(text, config)


def config_bytes(config: ModelConfig) -> bytes:
    return text_format.MessageToString(config, use_short_repeated_primitives=True).encode()


def set_parameter(config: ModelConfig, key: str, value: object) -> None:
    config.parameters[key].string_value = str(value)


def onnx_file(version_folder: Path, config: ModelConfig) -> Path | None:
    """`None` for a model of another kind."""
    path = version_folder / (config.default_model_filename or "model.onnx")
    kind = config.backend or config.platform
    if not (kind.startswith("onnxruntime") or (not kind and path.exists())):
        return None
    return path / "model.onnx" if path.is_dir() else path


def checksum(file: Path | bytes) -> str:
    if isinstance(file, bytes):
        return hashlib.sha256(file).hexdigest()
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def set_checksums(config: ModelConfig, by_version: Mapping[int, str]) -> None:
    for key in [key for key in config.parameters if key.startswith(CHECKSUM)]:
        del config.parameters[key]
    for version, sha256 in by_version.items():
        set_parameter(config, f"{CHECKSUM}{version}", sha256)
