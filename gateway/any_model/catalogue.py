"""The models that clients may see and call."""

import asyncio
import re
import time
from collections.abc import Mapping
from typing import Any

from gateway.backend.ensemble import read_contract
from gateway.errors import BackendError, BackendUnavailable, UnknownModel
from gateway.options import quoted
from gateway.results import ModelInfo, TensorInfo
from gateway.settings import Settings
from gateway.triton.endpoints import Triton
from gateway.triton.spec import CHECKSUM, ModelSpec, TensorSpec

# A name goes into Triton's URL, so it must not be able to reach another of its routes.
_SAFE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,199}")
_SPEC_KEPT_S = 2
_MODEL_LABELLED = "Model-labelled fields were not checked against people's ratings."


class Catalogue:
    def __init__(self, triton: Triton, settings: Settings, card_file: Mapping[str, Any]) -> None:
        self._triton, self._settings, self._card_file = triton, settings, card_file
        self._specs: dict[tuple[str, str], tuple[float, ModelSpec]] = {}

    async def spec(self, name: str, version: str = "") -> ModelSpec:
        if not self._allows(name):
            raise UnknownModel(f"There is no model {quoted(name)}; /v1/models lists them.")
        return await self._cached_spec(name, version)

    async def stateful_steps(self, model: ModelSpec) -> list[ModelSpec]:
        """The model itself if it keeps state, or such models at any depth of its ensemble."""
        found = [] if model.sequence_slots is None else [model]
        for step in model.steps:
            found += await self.stateful_steps(await self._cached_spec(step, ""))
        return found

    async def _cached_spec(self, name: str, version: str) -> ModelSpec:
        """Only models that exist are kept, which bounds the cache."""
        read_at, spec = self._specs.get((name, version), (0.0, None))
        if spec is None or time.monotonic() - read_at > _SPEC_KEPT_S:
            spec = await (await self._triton.client()).spec(name, version)
            self._specs[name, version] = time.monotonic(), spec
        return spec

    async def describe_all(self) -> list[ModelInfo]:
        """The ensemble behind `/v1/analyze` comes first."""
        main = self._settings.ensemble
        try:
            names = set(await (await self._triton.client()).index())
        except BackendError:  # the repository index can be restricted
            names = {main} if main else set(self._settings.allowed_models)
        allowed = sorted(filter(self._allows, names), key=lambda name: (name != main, name))
        return list(await asyncio.gather(*map(self._describe_listed, allowed)))

    async def describe(self, name: str) -> ModelInfo:
        spec = await self.spec(name)
        info = ModelInfo(
            name=name,
            ready=True,
            version=spec.version,
            platform=spec.platform,
            device=spec.device,
            max_batch_size=spec.max_batch_size,
            inputs=[_tensor_info(tensor) for tensor in spec.inputs.values()],
            outputs=[_tensor_info(tensor) for tensor in spec.outputs.values()],
            checksums={
                key.removeprefix(CHECKSUM): value
                for key, value in sorted(spec.parameters.items())
                if key.startswith(CHECKSUM)
            },
            licence=spec.parameters.get("licence"),
        )
        if name == self._settings.ensemble:
            client = await self._triton.client()
            contract = await read_contract(client, name, spec.version, self._card_file)
            card = contract.card
            info.licence, info.face_detector = card.licence, card.face_detector
            info.object_detector, info.pose_net = card.object_detector, card.pose_net
            info.partner_detector = card.partner_detector
            info.labels, info.provenance = contract.labels(), contract.provenance
            info.notes = ([_MODEL_LABELLED] if card.model_labelled else []) + contract.notes()
        return info

    async def _describe_listed(self, name: str) -> ModelInfo:
        try:
            return await self.describe(name)
        except (BackendUnavailable, UnknownModel):
            return ModelInfo(name=name, ready=False)

    def _allows(self, name: str) -> bool:
        listed = self._settings.allowed_models
        allowed = not listed or name in listed or name == self._settings.model
        return allowed and _SAFE_NAME.fullmatch(name) is not None


def _tensor_info(tensor: TensorSpec) -> TensorInfo:
    return TensorInfo(
        name=tensor.name,
        datatype=tensor.datatype,
        shape=list(tensor.dims),
        optional=tensor.optional,
    )
