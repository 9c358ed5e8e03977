"""Runs a built repository's steps in this process, and keeps what they saw in a folder."""

import functools
from pathlib import Path

import numpy as np

from benchmarks.falls.clips import CONDITIONS, Clip
from benchmarks.falls.recording import Findings, Frame, Recording, replay
from benchmarks.falls.remembered_net import remembered_net
from gateway.contract.card import Card
from gateway.contract.decoding import FrameAnswer
from gateway.contract.fields import IMAGES_UINT8, Feature
from gateway.contract.inputs import Controls
from gateway.imaging.views import View, whole_view
from gateway.results import Event, ImageInfo
from gateway.steps.multitask import Multitask
from gateway.tracking.background import glimpse_of
from gateway.triton.model_config import read_config

_FRAME = (720, 405)
_FEATURES = frozenset({Feature.BODIES, Feature.FURNITURE})


class Recorder:
    """After a change to the steps, delete the repository's own subfolder; `nets/` stays valid."""

    def __init__(self, repository: Path, folder: Path) -> None:
        self._repository, self._folder = repository, folder

    def events(self, clip: Clip, condition: str) -> list[Event]:
        path = self._folder / self._repository.name / condition / f"{clip.name}.json"

        @functools.cache
        def shown() -> list[tuple[float, ImageInfo, View]]:
            return [
                (
                    time,
                    ImageInfo(width=picture.width, height=picture.height, format=picture.format),
                    whole_view(picture, _FRAME, "letterbox"),
                )
                for time, picture in clip.frames(CONDITIONS[condition])
            ]

        if path.exists():
            saved = path.read_text()
            recording = Recording.model_validate_json(saved)
        else:
            saved, frames = "", [Frame(time_s=time) for time, _, _ in shown()]
            recording = Recording(image=shown()[0][1], fps=CONDITIONS[condition].fps, frames=frames)
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path.with_suffix(".npy"), [glimpse_of(view.pixels) for *_, view in shown()])
        events = replay(
            recording,
            np.load(path.with_suffix(".npy")),
            lambda place, expected: self._look(shown()[place][2], expected),
        )
        if (text := recording.model_dump_json()) != saved:
            path.write_text(text)
        return events

    @functools.cached_property
    def _multitask(self) -> Multitask:
        return Multitask(
            self._parameters("multitask"),
            lambda name: remembered_net(
                self._repository / name / "1/model.onnx", self._folder / "nets"
            ),
        )

    @functools.cached_property
    def _card(self) -> Card:
        return Card.of(self._parameters("multiensemble"), {})

    def _parameters(self, model: str) -> dict[str, str]:
        parameters = read_config(self._repository / model).parameters
        return {name: value.string_value for name, value in parameters.items()}

    def _look(self, view: View, expected_bodies: int) -> Findings:
        frame = np.empty((_FRAME[1], _FRAME[0], 3), np.uint8)
        view.fill(frame)
        controls = Controls(_FEATURES, None, None, expected_bodies, view.extent)
        inputs = {IMAGES_UINT8: frame, **controls.tensors()}
        outputs = self._multitask({name: tensor[None] for name, tensor in inputs.items()})
        answer = FrameAnswer({name: tensor[0] for name, tensor in outputs.items()}, self._card)
        return Findings(
            bodies=answer.bodies(view.placement), furniture=answer.furniture(view.placement)
        )
