"""The most that the nets allow, or the JPEG decoder, with nothing around them."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import simplejpeg

from gateway.contract.fields import FRAME, IMAGES_UINT8, Feature
from gateway.contract.inputs import Controls
from gateway.geometry.arrays import Array, Net, Tensors
from gateway.imaging.views import frame_scale
from gateway.steps import as_json
from gateway.steps.emotions import Emotions
from gateway.steps.multitask import Multitask
from gateway.system.cores import usable_cores
from gateway.triton.model_config import read_config
from gateway.weights.local_net import local_net


def decode_rate(jpeg: bytes, seconds: float) -> float:
    """At the least size that still fills the frame."""
    height, width, *_ = simplejpeg.decode_jpeg_header(jpeg)
    wanted = frame_scale(FRAME, width, height)
    divisor = next(d for d in (8, 4, 2, 1) if d * wanted <= 1)
    least = {"min_width": width // divisor, "min_height": height // divisor}
    return _on_every_core(lambda: simplejpeg.decode_jpeg(jpeg, fastupsample=True, **least), seconds)


def _on_every_core(work: Callable[[], object], seconds: float) -> float:
    """Times a second. The work must let go of the GIL."""

    def repeat(_: int) -> float:
        started, done = time.perf_counter(), 0
        while time.perf_counter() - started < seconds:
            work()
            done += 1
        return done / (time.perf_counter() - started)

    with ThreadPoolExecutor(usable_cores()) as pool:
        return sum(pool.map(repeat, range(usable_cores())))


class Ceiling:
    """Runs the steps once to record each net's inputs, and then replays only the nets."""

    def __init__(self, repository: Path, images: list[bytes], features: frozenset[Feature]) -> None:
        self._repository = repository
        self._nets: dict[str, Net] = {}
        self._calls: list[tuple[Net, Array]] = []
        self._images = len(images)
        multitask = Multitask(self._parameters("multitask"), self._recording)
        emotions = Emotions(self._parameters("multiemotion_preprocess"), self._recording)
        controls = {name: tensor[None] for name, tensor in Controls(features).tensors().items()}
        for image in images:
            frame = as_json.decode({"image": np.array(image, object)})[IMAGES_UINT8]
            inputs = {IMAGES_UINT8: frame, **controls}
            emotions(inputs | multitask(inputs))

    def rate(self, seconds: float) -> float:
        replays = _on_every_core(lambda: [net(batch) for net, batch in self._calls], seconds)
        return replays * self._images

    def _parameters(self, model: str) -> dict[str, str]:
        return {
            k: v.string_value for k, v in read_config(self._repository / model).parameters.items()
        }

    def _recording(self, model: str) -> Net:
        if model not in self._nets:
            self._nets[model] = local_net(self._repository / model / "1/model.onnx")
        net = self._nets[model]

        def call(batch: Array) -> Tensors:
            self._calls.append((net, batch))
            return net(batch)

        return call
