"""A net that is never run twice on the same pixels."""

import hashlib
import os
from pathlib import Path

import numpy as np

from gateway.geometry.arrays import Net, Pixels, Tensors
from gateway.weights.local_net import local_net


def remembered_net(onnx: Path, folder: Path) -> Net:
    net, weights = local_net(onnx), hashlib.sha256(onnx.read_bytes()).hexdigest()[:16]
    (folder / weights).mkdir(parents=True, exist_ok=True)

    def answer(view: Pixels) -> Tensors:
        path = folder / weights / f"{hashlib.sha256(view.tobytes()).hexdigest()[:32]}.npz"
        if not path.exists():
            unfinished = path.with_suffix(f".{os.getpid()}.npz")
            np.savez(unfinished, **net(view[None]))
            unfinished.rename(path)
        with np.load(path) as outputs:
            return dict(outputs)

    def run(views: Pixels) -> Tensors:
        answers = [answer(view) for view in views]
        return {name: np.concatenate([each[name] for each in answers]) for name in answers[0]}

    return run
