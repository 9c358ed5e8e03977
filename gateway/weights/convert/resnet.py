"""ResNet-50: the body that DETR shares, and the ImageNet classifier."""

from collections.abc import Callable

import numpy as np
import onnx

from gateway.geometry.arrays import Tensors
from gateway.imaging.scaling import IMAGENET_MEAN, IMAGENET_STD
from gateway.weights.convert.graph import FloatLayers, Graph, Shape

# Checkpoints name a layer differently. Given a stage, a block and a layer (0 to 2, or None for
# the shortcut), this gives its convolution's and its batch norm's names. The stem is stage None.
LayerNames = Callable[[int | None, int, int | None], tuple[str, str]]

_BLOCKS = (3, 4, 6, 3)


def classifier(weights: Tensors) -> onnx.ModelProto:
    """`microsoft/resnet-50`, answering probabilities."""
    layers = FloatLayers(graph := Graph())
    x = resnet50(layers, (224, 224), weights, _classifier_names)
    x = graph.op("Flatten", graph.op("GlobalAveragePool", x))
    logits = layers.dense(x, weights["classifier.1.weight"], weights["classifier.1.bias"])
    return graph.model({"probabilities": (graph.op("Softmax", logits), [1000])})


def _classifier_names(stage: int | None, block: int, layer: int | None) -> tuple[str, str]:
    part = "shortcut" if layer is None else f"layer.{layer}"
    prefix = (
        "embedder.embedder" if stage is None else f"encoder.stages.{stage}.layers.{block}.{part}"
    )
    return f"resnet.{prefix}.convolution", f"resnet.{prefix}.normalization"


def resnet50(layers: FloatLayers, size: Shape, weights: Tensors, names: LayerNames) -> str:
    """Pixels of this height and width, to 2048 channels at a 32nd of their size."""
    graph = layers.graph

    def conv(x: str, where: tuple[str, str], stride: int = 1, relu: bool = True) -> str:
        kernel, norm = where
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        y = layers.conv(x, weights[f"{kernel}.weight"] * gain[:, None, None, None], bias, stride)
        return layers.activation(graph.op("Relu", y) if relu else y, kernel)

    x = graph.normalised_pixels(size[0], size[1], IMAGENET_MEAN, IMAGENET_STD)
    stem = names(None, 0, 0)
    x = conv(layers.activation(x, "input"), stem, stride=2)
    x = graph.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = layers.activation(x, stem[0])
    for stage, blocks in enumerate(_BLOCKS):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            y = conv(x, names(stage, block, 0))
            y = conv(y, names(stage, block, 1), stride)
            y = conv(y, names(stage, block, 2), relu=False)
            shortcut = x if block else conv(x, names(stage, block, None), stride, relu=False)
            x = graph.op("Relu", graph.op("Add", y, shortcut))
            x = layers.activation(x, f"block {stage}.{block}")
    return x
