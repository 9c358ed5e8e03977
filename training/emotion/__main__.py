"""python -m training.emotion DATA/emotion OUTPUT.onnx [--epochs 32] [--seed 0]"""

from pathlib import Path
from typing import Annotated

import typer

from gateway.errors import SetupError
from gateway.nets import face_mesh, yunet
from gateway.repository.own_weights import read_own_weights
from gateway.settings import Settings
from gateway.weights.cache import WeightsCache
from gateway.weights.local_net import local_net
from training.emotion import blazeface
from training.emotion.ferplus import read_split
from training.emotion.fit import Examples, fit
from training.emotion.survey import survey


def main(
    data: Path,
    output: Path,
    epochs: int = 32,
    seed: int = 0,
    weights: Annotated[
        Path | None,
        typer.Option(help="A folder with a face_detector.onnx to use instead of YuNet."),
    ] = None,
) -> None:
    settings, own_yunet = Settings(), read_own_weights(weights).get("yunet")
    cache = WeightsCache(settings.cache_dir, settings.downloads)
    nets = [
        local_net(net)
        for net in (
            own_yunet or cache.get(*yunet.NET.recipes),
            cache.get(blazeface.RECIPE),
            cache.get(*face_mesh.NET.recipes),
        )
    ]
    train, validation = (
        Examples(split, survey(split.faces, *nets))
        for split in (read_split(data, "train"), read_split(data, "val"))
    )
    fit(train, validation, epochs, seed, output)


try:
    typer.run(main)
except SetupError as error:
    raise SystemExit(str(error)) from None
