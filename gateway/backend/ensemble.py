"""One version of the ensemble, ready for calls: frames to its entry, crops to its face model."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from gateway.backend.loaded_model import LoadedModel, Row
from gateway.contract.answers import FrameAnswer
from gateway.contract.card import Card
from gateway.contract.ensemble import Contract
from gateway.contract.fields import VERSION, Feature
from gateway.contract.inputs import CROPS, Controls, FaceCrop, write_frame
from gateway.errors import BackendError, SetupError, UnknownModel
from gateway.geometry.arrays import Tensors
from gateway.imaging.picture import Picture
from gateway.imaging.views import View, whole_view
from gateway.results import Box
from gateway.scheduling.batch_scheduler import Scheduler
from gateway.scheduling.callers import Job
from gateway.settings import Settings
from gateway.triton.endpoints import AnyClient
from gateway.triton.faults import ModelNotLoaded
from gateway.triton.spec import ModelSpec

Frame = tuple[View, Controls]
CloseUp = tuple[FaceCrop, Collection[Feature]]

_BLANK = Picture(np.zeros((9, 16, 3), np.uint8), 16, 9, "raw")


async def read_contract(
    client: AnyClient, name: str, version: str, card_file: Mapping[str, Any]
) -> Contract:
    model = await client.spec(name, version)
    try:
        card = Card.of(model.parameters, card_file)
    except SetupError as error:
        raise BackendError(str(error)) from None
    twin = face_model = None
    if card.uint8_model:
        with suppress(UnknownModel, ModelNotLoaded):  # without it, answers are only slower
            twin = await client.spec(card.uint8_model, model.version)
    if card.face_model:
        face_model = await _face_model(client, card.face_model, model.version)
    return Contract(model, card).with_companions(twin, face_model)


async def _face_model(client: AnyClient, name: str, version: str) -> ModelSpec | None:
    """`None` only when Triton says that the repository lacks it. Any other failure is raised,
    since an answer without this model would pass for a whole one.
    """
    try:
        with suppress(UnknownModel):
            return await client.spec(name, version)
        return await client.spec(name)
    except UnknownModel:
        return None
    except ModelNotLoaded:
        if (await client.index()).get(
            name, "unloaded"
        ) == "unloaded":  # it was removed from the repository
            return None
        raise


@dataclass(frozen=True)
class Ensemble:
    contract: Contract
    entry: LoadedModel
    face_model: LoadedModel | None

    @classmethod
    async def open(
        cls,
        contract: Contract,
        clients: Sequence[AnyClient],
        scheduler: Scheduler,
        settings: Settings,
    ) -> Self:
        contract.check()
        cheapest = frozenset([next(f for f in Feature if f in contract.outputs)])
        blank = whole_view(_BLANK, contract.frame_size, "stretch")
        trial = _frame_row(contract, blank, Controls(cheapest))
        entry = await LoadedModel.open(
            contract.entry, contract.frame, trial, clients, scheduler, settings
        )
        if (spec := contract.face_model) is None:
            return cls(contract, entry, None)
        trial = _crop_row(contract, contract.crop(_BLANK, Box.of(0, 0, 9, 9)), set(Feature))
        try:
            faces = await LoadedModel.open(
                spec, spec.inputs[CROPS], trial, clients, scheduler, settings
            )
        except BaseException:
            await entry.close()
            raise
        return cls(contract, entry, faces)

    @property
    def models(self) -> list[LoadedModel]:
        return [self.entry, self.face_model] if self.face_model else [self.entry]

    async def look_at(self, job: Job, frames: Sequence[Frame]) -> list[FrameAnswer]:
        rows = [_frame_row(self.contract, *frame) for frame in frames]
        # With nothing that the model can give asked for, there is nothing to run.
        answers = await self.entry.infer(job, rows) if rows[0].outputs else [{} for _ in rows]
        return [self.contract.answer(tensors) for tensors in answers]

    async def read_faces(self, job: Job, faces: Sequence[CloseUp]) -> list[Tensors]:
        assert self.face_model is not None
        rows = [_crop_row(self.contract, *face) for face in faces]
        return await self.face_model.infer(job, rows)

    async def close(self) -> None:
        for model in self.models:
            await model.close()


def _frame_row(contract: Contract, view: View, controls: Controls) -> Row:
    outputs = [name for feature in controls.features for name in contract.outputs.get(feature, [])]
    write = partial(write_frame, view, contract.card)
    inputs = controls.tensors() | _version(contract)
    return Row(write, inputs, outputs, only_copies=contract.twin is not None)


def _crop_row(contract: Contract, crop: FaceCrop, features: Collection[Feature]) -> Row:
    read = {f: names for f, names in contract.face_outputs.items() if f in features}
    outputs = [name for names in read.values() for name in names]
    return Row(crop.write, crop.tensors(read) | _version(contract), outputs)


def _version(contract: Contract) -> Tensors:
    return {VERSION: np.array([contract.model.version], np.int32)}
