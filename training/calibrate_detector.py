"""Measures the activation ranges that the INT8 detector is built from.

python -m training.calibrate_detector DETR.safetensors PHOTOS gateway/weights/data/detr_ranges.json
"""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import typer
from onnx import TensorProto, helper
from PIL import Image
from safetensors.numpy import load_file

from gateway.weights.convert.detr import detr
from gateway.weights.convert.graph import FloatLayers, Graph

# Clipping the rarest values leaves finer steps for all the others.
_PERCENTILES = (0.001, 99.999)


def main(checkpoint: Path, photos: Path, output: Path) -> None:
    layers = FloatLayers(Graph())
    model = detr(load_file(checkpoint), layers)
    tensors = list(layers.activations.values())
    model.graph.output.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in tensors
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    seen = []
    for path in sorted(photos.glob("*.jpg")):
        pixels = np.asarray(Image.open(path).convert("RGB"))
        values = session.run(tensors, {"pixels": pixels[None]})
        seen.append([np.percentile(value, _PERCENTILES) for value in values])
    lows, highs = np.minimum(np.min(seen, axis=0)[:, 0], 0), np.max(seen, axis=0)[:, 1]
    lines = [
        f" {json.dumps(name)}: [{low:.5g}, {high:.5g}]"
        for name, low, high in zip(layers.activations, lows, highs, strict=True)
    ]
    output.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    typer.run(main)
