"""ImageNet's classes by ResNet-50, for `/v1/classify`."""

import json
from dataclasses import replace
from pathlib import Path

from gateway.nets.description import NetDescription, OnGpu
from gateway.weights.recipes import HubFile, Recipe


def _convert(source: Path) -> bytes:
    from safetensors.numpy import load_file

    from gateway.weights.convert.resnet import classifier

    return classifier(load_file(source)).SerializeToString()


def _labels(source: Path) -> bytes:
    labels = json.loads(source.read_bytes())["id2label"]
    return "".join(f"{labels[str(index)]}\n" for index in range(len(labels))).encode()


SOURCE = HubFile(
    "resnet-50.safetensors",
    "9c6061af1f450bb0847e529fd742aa5066017be379c71bbf5546b198e5b13a1e",
    "microsoft/resnet-50",
    "model.safetensors",
    "34c2154c194f829b11125337b98c8f5f9965ff19",
)
_CONFIG = replace(
    SOURCE,
    filename="resnet-50.json",
    path="config.json",
    sha256="a1be0f56d516d0b55f9844ce0fbfe5fb359195cba6c6c102d41ae6c202c84d5e",
)
NET = NetDescription(
    "resnet50",
    "classifier",
    (Recipe("resnet50", SOURCE, _convert),),
    companions={
        "resnet50_preprocess": None,
        "preprocess_resnet50_ensemble": Recipe("imagenet_labels", _CONFIG, _labels, "labels.txt"),
    },
    cpu_threads="all",
    gpu=OnGpu(256, (1, 4, 12)),
)
