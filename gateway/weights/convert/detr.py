"""DETR-R50 from its safetensors, at any input size."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from gateway.geometry.arrays import Tensors
from gateway.weights.convert.graph import FloatLayers
from gateway.weights.convert.resnet import resnet50

RANGES = Path(__file__).parents[1] / "data" / "detr_ranges.json"  # of the INT8 layers
_WIDTH, _HEADS, _LAYERS, _QUERIES = 256, 8, 6, 100
_BACKBONE = "model.backbone.conv_encoder.model."


def detr(weights: Tensors, layers: FloatLayers) -> onnx.ModelProto:
    """`scores` over COCO's 91 category ids and "nothing"; `boxes` as centre and size, 0 to 1."""
    graph = layers.graph
    x = resnet50(layers, ("height", "width"), weights, _backbone_names)
    kernel, bias = (weights[f"model.input_projection.{part}"] for part in ("weight", "bias"))
    features = layers.activation(layers.conv(x, kernel, bias, 1), "projection")
    answers = _Transformer(weights, layers).run(features)

    # The heads are tiny, and INT8 there would move every box.
    heads = _Transformer(weights, FloatLayers(graph))
    scores = graph.op("Softmax", heads.dense(answers, "class_labels_classifier"), axis=-1)
    for index in range(3):
        answers = heads.dense(answers, f"bbox_predictor.layers.{index}")
        answers = graph.op("Relu" if index < 2 else "Sigmoid", answers)
    return graph.model({"scores": (scores, [_QUERIES, 92]), "boxes": (answers, [_QUERIES, 4])})


def _backbone_names(stage: int | None, block: int, layer: int | None) -> tuple[str, str]:
    if stage is None:
        return f"{_BACKBONE}conv1", f"{_BACKBONE}bn1"
    prefix = f"{_BACKBONE}layer{stage + 1}.{block}."
    if layer is None:
        return f"{prefix}downsample.0", f"{prefix}downsample.1"
    return f"{prefix}conv{layer + 1}", f"{prefix}bn{layer + 1}"


class _Transformer:
    def __init__(self, weights: Tensors, layers: FloatLayers) -> None:
        self._weights = weights
        self._layers = layers
        self._graph = layers.graph
        self._op = layers.graph.op

    def run(self, features: str) -> str:
        op, graph = self._op, self._graph
        positions = self._positions(features)
        x = op("Transpose", op("Reshape", features, graph.ints([0, _WIDTH, -1])), perm=[0, 2, 1])
        for index in range(_LAYERS):
            layer = f"model.encoder.layers.{index}"
            placed = op("Add", x, positions)
            x = self._attend(x, placed, placed, x, f"{layer}.self_attn")
            x = self._feed_forward(x, layer)
        memory, placed_memory = x, op("Add", x, positions)

        queries = graph.constant(self._weights["model.query_position_embeddings.weight"])
        shape = op("Concat", op("Shape", memory, end=1), graph.ints([_QUERIES, _WIDTH]), axis=0)
        x = op("ConstantOfShape", shape)
        for index in range(_LAYERS):
            layer = f"model.decoder.layers.{index}"
            placed = op("Add", x, queries)
            x = self._attend(x, placed, placed, x, f"{layer}.self_attn")
            placed = op("Add", x, queries)
            x = self._attend(x, placed, placed_memory, memory, f"{layer}.encoder_attn")
            x = self._feed_forward(x, layer)
        return self._normalise(x, "model.decoder.layernorm")

    def dense(self, x: str, name: str, gain: float = 1.0) -> str:
        weight, bias = (self._weights[f"{name}.{part}"] * gain for part in ("weight", "bias"))
        return self._layers.dense(x, weight, bias)

    def _normalise(self, x: str, name: str) -> str:
        parts = (self._graph.constant(self._weights[f"{name}.{p}"]) for p in ("weight", "bias"))
        return self._op("LayerNormalization", x, *parts, epsilon=1e-5)

    def _attend(self, residual: str, query: str, key: str, value: str, name: str) -> str:
        op, ints = self._op, self._graph.ints
        depth = _WIDTH // _HEADS

        def by_head(x: str, order: list[int]) -> str:
            return op("Transpose", op("Reshape", x, ints([0, 0, _HEADS, depth])), perm=order)

        query = by_head(self.dense(query, f"{name}.q_proj", depth**-0.5), [0, 2, 1, 3])
        key = by_head(self.dense(key, f"{name}.k_proj"), [0, 2, 3, 1])
        value = by_head(self.dense(value, f"{name}.v_proj"), [0, 2, 1, 3])
        mixed = op("MatMul", op("Softmax", op("MatMul", query, key), axis=-1), value)
        mixed = op("Reshape", op("Transpose", mixed, perm=[0, 2, 1, 3]), ints([0, 0, _WIDTH]))
        x = op("Add", residual, self.dense(mixed, f"{name}.out_proj"))
        return self._normalise(x, f"{name}_layer_norm")

    def _feed_forward(self, x: str, layer: str) -> str:
        y = self.dense(self._op("Relu", self.dense(x, f"{layer}.fc1")), f"{layer}.fc2")
        return self._normalise(self._op("Add", x, y), f"{layer}.final_layer_norm")

    def _positions(self, features: str) -> str:
        """The sine embedding of each cell, [rows * columns, 256]: its row's half first."""
        op, graph = self._op, self._graph
        channels = np.arange(_WIDTH // 2)
        rates = graph.constant(2 * np.pi / 10_000 ** (2 * (channels // 2) / len(channels)))
        phases = graph.constant(channels % 2 * np.pi / 2)  # odd channels are cosines
        grid = op("Concat", op("Shape", features, start=2), graph.ints([_WIDTH // 2]), axis=0)
        halves = []
        for axis, layout in ((2, [-1, 1, 1]), (3, [1, -1, 1])):
            count = op("Gather", op("Shape", features), graph.ints(axis))
            count = op("Cast", count, to=TensorProto.FLOAT)
            one = graph.constant(1)
            shares = op("Div", op("Range", one, op("Add", count, one), one), count)
            angles = op("Mul", op("Reshape", shares, graph.ints(layout)), rates)
            halves.append(op("Expand", op("Sin", op("Add", angles, phases)), grid))
        return op("Reshape", op("Concat", *halves, axis=2), graph.ints([-1, _WIDTH]))
