"""python -m training.face_cover DATA/emotion OUTPUT.onnx [--epochs 14] [--seed 0]"""

from pathlib import Path

import cv2
import numpy as np
import torch
import typer
from torch import Tensor, nn

from gateway.geometry.arrays import Array
from gateway.nets import yunet_n
from gateway.settings import Settings
from gateway.weights.cache import WeightsCache
from gateway.weights.local_net import local_net
from training.emotion.augment import pipeline_crop
from training.emotion.ferplus import read_split
from training.emotion.net import convolutions
from training.emotion.survey import found_by_yunet
from training.face_cover.drawing import dressed

_WIDTHS, _COLUMNS, _BATCH = (16, 24, 48, 96), 4, 128
_SHAKEN_SHARE = 0.08
# Some of the faces already have a hand or sunglasses on them, and no label says so. So once the
# net has begun to learn, the worst of each batch's errors on bare faces are not held against it.
_FORGIVEN, _FORGIVEN_FROM_EPOCH = 3, 2


class CoverNet(nn.Module):  # type: ignore[misc]  # mypy does not look into torch
    """48x48 grey, from 0 to 1, to a logit for each column."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = convolutions(_WIDTHS, _COLUMNS, dropout=0.2)

    def forward(self, grey: Tensor) -> Tensor:
        mean = grey.mean((2, 3), keepdim=True)
        spread = (grey - mean).square().mean((2, 3), keepdim=True).sqrt()
        logits: Tensor = self.layers((grey - mean) / (spread + 0.01))
        return logits


class Served(nn.Module):  # type: ignore[misc]
    """RGB [N, 3, 50, 50] from 0 to 1 in; the mean over each face and its mirror image out."""

    def __init__(self, net: CoverNet) -> None:
        super().__init__()
        self.net = net

    def forward(self, pixels: Tensor) -> Tensor:
        luma = torch.tensor([0.299, 0.587, 0.114]).view(1, 3, 1, 1)
        grey = nn.functional.conv2d(pixels, luma)[:, :, 1:49, 1:49]
        logits = self.net(torch.cat([grey, grey.flip(3)])).view(2, -1, _COLUMNS)
        scores: Tensor = logits.mean(0).sigmoid()
        return scores


def _shaken(face: Array, rng: np.random.Generator) -> Array:
    (x, y), streak = rng.integers(-3, 4, 2).tolist(), np.zeros((7, 7), np.float32)
    cv2.line(streak, (3 - x, 3 - y), (3 + x, 3 + y), (1,))
    return cv2.filter2D(face, -1, streak / streak.sum())


def _batch(examples: list[tuple[Array, Array, Array]], rng: np.random.Generator) -> list[Tensor]:
    crops, labels = [], []
    for row in rng.integers(len(examples), size=_BATCH):
        face, box, landmarks = examples[row]
        face, label = dressed(face, landmarks, rng)
        if rng.random() < _SHAKEN_SHARE:
            face = _shaken(face, rng)
        crops.append(pipeline_crop(face, box, rng, occluded_share=0)[None])
        labels.append(label)
    return [torch.from_numpy(np.stack(rows, dtype=np.float32)) for rows in (crops, labels)]


def main(data: Path, output: Path, epochs: int = 14, seed: int = 0) -> None:
    settings = Settings()
    cache = WeightsCache(settings.cache_dir, settings.downloads)
    detector = local_net(cache.get(*yunet_n.NET.recipes))
    examples = [
        (face, found.boxes[0], found.landmarks[0])
        for face in read_split(data, "train").faces[::2]
        if len(found := found_by_yunet(face, detector))
    ]
    torch.manual_seed(seed)
    rng, steps = np.random.default_rng(seed), len(examples) // _BATCH
    net = CoverNet().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(net.parameters(), weight_decay=0.08)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, epochs * steps, pct_start=0.12)
    for epoch in range(epochs):
        for _ in range(steps):
            crops, labels = _batch(examples, rng)
            errors = nn.functional.binary_cross_entropy_with_logits(
                net(crops), labels, reduction="none"
            )
            forgiven = (errors * (1 - labels)).topk(_FORGIVEN, dim=0).values.sum()
            loss = (errors.sum() - forgiven * (epoch >= _FORGIVEN_FROM_EPOCH)) / _BATCH
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
        print(f"epoch {epoch + 1}: loss {loss.item():.3f}", flush=True)
    torch.onnx.export(
        Served(net).eval(),
        (torch.zeros(2, 3, 50, 50),),
        output,
        input_names=["pixels"],
        output_names=["scores"],
        dynamic_axes={name: {0: "batch"} for name in ("pixels", "scores")},
        opset_version=17,
        dynamo=False,
    )


typer.run(main)
