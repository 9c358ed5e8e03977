"""The training loop."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gateway.geometry.arrays import Array
from training.emotion import targets
from training.emotion.augment import pipeline_crop
from training.emotion.ferplus import SIDE, Split
from training.emotion.net import EmotionNet, export
from training.emotion.survey import Survey

_BATCH = 128
# Fear and disgust are rare; drawing them more often lifts their recall at little cost to the rest.
_BALANCE = 0.3


@dataclass(frozen=True)
class Examples:
    split: Split
    survey: Survey

    def crops(self, rows: Array, rng: np.random.Generator | None = None) -> Tensor:
        crops = []
        for row in rows:
            found = self.survey.boxes[row][~np.isnan(self.survey.boxes[row, :, 0])]
            if not len(found):
                found = np.array([[4, 0, SIDE - 4, SIDE]])
            box = found[0 if rng is None else rng.integers(len(found))]
            crops.append(pipeline_crop(self.split.faces[row], box, rng))
        return torch.from_numpy(np.stack(crops, dtype=np.float32)[:, None])


def fit(train: Examples, validation: Examples, epochs: int, seed: int, output: Path) -> None:
    """Validation is only reported: the weights are always the last epoch's."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    votes = train.split.votes
    shares = votes / votes.sum(axis=1, keepdims=True)
    units = targets.action_units(train.survey.meshes, neutral=train.split.majority == 0)
    wanted = torch.from_numpy(np.c_[shares, units, targets.valence_and_arousal(votes)])
    draws = shares @ shares.sum(axis=0) ** -_BALANCE
    draws *= len(votes) / draws.sum()

    net = EmotionNet().to(memory_format=torch.channels_last)
    steps = len(votes) // _BATCH
    optimizer = torch.optim.AdamW(net.parameters(), weight_decay=0.08)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, epochs * steps, pct_start=0.12)
    for epoch in range(epochs):
        started = time.monotonic()
        net.train()
        copies = (draws + rng.random(len(draws))).astype(int)
        order = np.resize(
            rng.permutation(np.repeat(np.arange(len(votes)), copies)), (steps, _BATCH)
        )
        for rows in order:
            optimizer.zero_grad()
            _loss(net(train.crops(rows, rng)), wanted[rows]).backward()
            optimizer.step()
            schedule.step()
        accuracy, recall = _score(net.eval(), validation)
        took = time.monotonic() - started
        print(f"epoch {epoch + 1}: accuracy {accuracy:.3f}, mean recall {recall:.3f}, {took:.0f} s")
        export(net, output)


def _loss(outputs: Tensor, wanted: Tensor) -> Tensor:
    meshed = ~wanted[:, 7].isnan()
    return (
        functional.cross_entropy(outputs[:, :7], wanted[:, :7])
        + functional.binary_cross_entropy_with_logits(outputs[meshed, 7:15], wanted[meshed, 7:15])
        + functional.mse_loss(outputs[:, 15:], wanted[:, 15:])
    )


def _score(net: EmotionNet, examples: Examples) -> tuple[float, float]:
    rows = np.flatnonzero(examples.split.majority >= 0)
    guesses = torch.cat(
        [net(part)[:, :7].detach() for part in examples.crops(rows).split(_BATCH)]
    ).argmax(1)
    truth = examples.split.majority[rows]
    right = guesses.numpy() == truth
    return right.mean(), float(np.mean([right[truth == emotion].mean() for emotion in range(7)]))
