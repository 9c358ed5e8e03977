"""Plays clips through the gateway's own stream, with a built repository's steps in this process."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from benchmarks.falls.clips import CONDITIONS, Clip
from benchmarks.falls.recording import Findings, Frame, Recording, held
from benchmarks.falls.remembered_net import remembered_net
from gateway.analysis.analyzer import Analyzer
from gateway.backend.ensemble import Ensemble
from gateway.backend.loaded_model import Row
from gateway.contract.card import Card
from gateway.contract.ensemble import Contract
from gateway.geometry.arrays import Tensors
from gateway.imaging.decode_lanes import Decoder
from gateway.imaging.photo_decoder import PixelLimits
from gateway.results import Event, FrameAnalysis
from gateway.scheduling.callers import OWN_JOB, Job
from gateway.scheduling.memory import PixelBudget
from gateway.settings import Settings
from gateway.steps.multitask import Multitask
from gateway.tracking.options import StreamOptions
from gateway.tracking.stream import Stream
from gateway.triton.model_config import read_spec


class _LocalMultitask:
    """All that the analyzer needs of a model loader and of its model, for bodies and furniture."""

    def __init__(self, repository: Path, answers: Path) -> None:
        model, twin = (read_spec(repository / n) for n in ("multiensemble", "multiensemble_uint8"))
        self._contract = Contract(model, Card.of(model.parameters, {}), twin)
        self._step = Multitask(
            read_spec(repository / "multitask").parameters,
            lambda name: remembered_net(repository / name / "1/model.onnx", answers),
        )

    async def ensemble(self, _version: str | None) -> Ensemble:
        return Ensemble(self._contract, cast(Any, self), None)

    async def infer(self, _job: Job, rows: Sequence[Row]) -> list[Tensors]:
        (row,), frame = rows, self._contract.frame
        row.write(pixels := np.empty(frame.dims, np.uint8))
        outputs = self._step({n: t[None] for n, t in (row.inputs | {frame.name: pixels}).items()})
        return [{name: outputs[name][0] for name in row.outputs}]


class Recorder:
    """No net runs twice on the same pixels, so a change to the judge is quick to score."""

    def __init__(self, repository: Path, folder: Path) -> None:
        self._folder = folder / repository.name
        loader = cast(Any, _LocalMultitask(repository, folder / "nets"))
        decoder = Decoder(PixelLimits(), 10**8, 1)
        self._analyzer = Analyzer(decoder, loader, PixelBudget(Settings()))

    def events(self, clip: Clip, condition: str) -> list[Event]:
        """What the judge was shown is kept in the folder, for `export`."""
        fps, (times, pictures) = (
            CONDITIONS[condition].fps,
            zip(*clip.frames(CONDITIONS[condition]), strict=True),
        )
        options = StreamOptions.model_validate({"features": "bodies,furniture"})

        async def play() -> list[FrameAnalysis]:
            stream = Stream(self._analyzer, OWN_JOB, options)
            return [await stream.analyze(pictures[at], at, time) for at, time in held(times, fps)]

        replies = asyncio.run(play())
        frames = [
            Frame(time_s=time, upright=Findings.model_validate(reply.model_dump()))
            for time, reply in zip(times, replies, strict=False)
        ]
        path = self._folder / condition / f"{clip.name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Recording(image=replies[0].image, fps=fps, frames=frames).model_dump_json())
        return [event for reply in replies for event in reply.events]
