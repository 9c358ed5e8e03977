"""The net, and the wrapper that gives it `multiemotion`'s contract."""

from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

_WIDTHS = (24, 48, 96, 192)


def _layer(inputs: int, outputs: int) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    ]


def convolutions(widths: tuple[int, ...], columns: int, dropout: float) -> nn.Module:
    """From 48x48 grey to a row of numbers."""
    # Pooling first spares the normalisation the largest map.
    stem, *rest = _layer(1, widths[0])
    layers = [stem, nn.MaxPool2d(2), *rest]
    for inputs, outputs in pairwise(widths):
        layers += [*_layer(inputs, outputs), *_layer(outputs, outputs), nn.MaxPool2d(2)]
    head = nn.Linear(widths[-1] * 9, columns)
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(dropout), head)


class EmotionNet(nn.Module):  # type: ignore[misc]  # mypy does not look into torch
    """48x48 grey to the logits of 7 emotions and 8 action units, then valence and arousal."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = convolutions(_WIDTHS, 7 + 8 + 2, dropout=0.3)

    def forward(self, grey: Tensor) -> Tensor:
        outputs: Tensor = self.layers(grey * 4 - 1.6)
        return outputs


class Served(nn.Module):  # type: ignore[misc]
    """RGB [N, 3, 100, 100] from 0 to 1 in; the mean over each face and its mirror image out."""

    def __init__(self, net: EmotionNet) -> None:
        super().__init__()
        self.net = net

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        luma = torch.tensor([0.299, 0.587, 0.114]).view(1, 3, 1, 1).expand(1, 3, 2, 2) / 4
        grey = nn.functional.conv2d(images, luma, stride=2)[:, :, 1:49, 1:49]
        outputs = self.net(torch.cat([grey, grey.flip(3)])).view(2, -1, 17).mean(0)
        affect = outputs[:, 15:].clamp(-1, 1)
        return outputs[:, 7:15].sigmoid(), outputs[:, :7].softmax(1), affect[:, :1], affect[:, 1:]


def export(net: EmotionNet, path: Path) -> None:
    outputs = [
        "action_units_classifications",
        "basic_emotions_classifications",
        "valence",
        "arousal",
    ]
    torch.onnx.export(
        Served(net).eval(),
        (torch.zeros(2, 3, 100, 100),),
        path,
        input_names=["images"],
        output_names=outputs,
        dynamic_axes={name: {0: "batch"} for name in ["images", *outputs]},
        opset_version=17,
        dynamo=False,
    )
