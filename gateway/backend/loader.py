"""Keeps the ensemble open through Triton's restarts and new versions, and knows if it works."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from gateway.backend.ensemble import Ensemble, read_contract
from gateway.backend.loaded_model import ModelReplaced
from gateway.contract.ensemble import Contract
from gateway.contract.fields import Feature
from gateway.contract.inputs import Controls
from gateway.errors import BackendUnavailable, GatewayError, Overloaded, UnknownModel
from gateway.imaging.photo_decoder import ImageFile, PixelLimits
from gateway.imaging.picture import Picture, full_scale
from gateway.imaging.views import whole_view
from gateway.scheduling.batch_scheduler import Scheduler
from gateway.scheduling.callers import OWN_JOB
from gateway.settings import Settings
from gateway.telemetry import metrics
from gateway.triton.endpoints import Triton

logger = logging.getLogger(__name__)
# In a rollout, the ensemble and its twin may each be replaced under one request.
RETRIES = 2
_CHECK_EVERY_S = 1.0
_WAIT_WHILE_FAULTY_S = 3.0
# Spaces out the probes, so that a run of bad images cannot keep the model busy with them.
_LEAST_PROBE_GAP_S = 2.0
_NEWEST = ""


@cache
def probe_picture() -> Picture:
    """It has a face and a body, so that it reaches every net."""
    data = Path(__file__).with_name("probe.jpg").read_bytes()
    return ImageFile(data, PixelLimits()).decode(full_scale)


async def probe(ensemble: Ensemble) -> None:
    contract, picture = ensemble.contract, probe_picture()
    view = whole_view(picture, contract.frame_size, contract.card.resize)
    (answer,) = await ensemble.look_at(OWN_JOB, [(view, Controls())])
    if ensemble.face_model and (faces := answer.faces(view.placement)):
        await ensemble.read_faces(OWN_JOB, [(contract.crop(picture, faces[0].box), set(Feature))])


class ModelLoader:
    def __init__(
        self, triton: Triton, scheduler: Scheduler, settings: Settings, card_file: Mapping[str, Any]
    ) -> None:
        self._scheduler = scheduler
        self._triton, self._settings, self._card_file = triton, settings, card_file
        # By version. Only those that Triton has loaded are kept, which bounds it.
        self._open: dict[str, Ensemble] = {}
        self._opening: dict[str, asyncio.Task[GatewayError | None]] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._fault: GatewayError | None = BackendUnavailable("Still connecting to Triton.")
        self._reported = str(self._fault)
        self._probed_at = 0.0
        probe_picture()  # read now, and not on the event loop's time

    @property
    def fault(self) -> GatewayError | None:
        """Why it cannot analyze now. Only a probe that reaches every net clears it."""
        models = self._open[_NEWEST].models if _NEWEST in self._open else []
        return next((fault for model in models if (fault := model.health.fault)), self._fault)

    async def transport(self) -> str:
        if self._settings.ensemble is None:
            return (await self._triton.client()).protocol
        return (await self.ensemble()).entry.transport.name

    async def ensemble(self, version: int | None = None) -> Ensemble:
        if self._settings.ensemble is None:
            raise UnknownModel(
                "This gateway runs with --model none, so it analyzes nothing; /v1/models lists "
                "the models that it serves."
            )
        key, newest = str(version or _NEWEST), self._usable(_NEWEST)
        if newest and key in (_NEWEST, newest.contract.model.version):
            return newest
        if ensemble := self._usable(key):
            return ensemble
        refresh = self._refresh(key)
        patience_s = _WAIT_WHILE_FAULTY_S if self.fault else self._settings.deadline_s
        await asyncio.wait([refresh], timeout=patience_s)
        if ensemble := self._usable(key):
            return ensemble
        failure = refresh.result() if refresh.done() else self.fault
        raise (failure or BackendUnavailable("Triton is changing the model; try again.")).detached()

    async def watch(self) -> None:
        """Runs until cancelled."""
        while True:
            check = asyncio.create_task(
                self._check_triton() if self._settings.ensemble is None else self._check()
            )
            try:
                while not check.done():  # report the fault now, since probing a hung Triton is slow
                    await asyncio.wait([check], timeout=_CHECK_EVERY_S)
                    self._report()
            finally:
                check.cancel()
            if error := check.exception():  # only this loop can make the gateway ready again
                logger.error("The health check failed", exc_info=error)
            await asyncio.sleep(_CHECK_EVERY_S)

    async def close(self) -> None:
        for task in self._opening.values():
            task.cancel()
        for key in list(self._open):
            self._drop(key)
        if self._closing:
            await asyncio.wait(self._closing, timeout=2)

    def _usable(self, key: str) -> Ensemble | None:
        ensemble = self._open.get(key)
        return None if ensemble and any(m.health.lost for m in ensemble.models) else ensemble

    async def _check_triton(self) -> None:
        try:
            await self._triton.live_clients()
            self._fault = None
        except GatewayError as error:
            self._fault = error.detached()

    async def _check(self) -> None:
        await asyncio.wait([self._refresh(key) for key in {_NEWEST, *self._open}])
        if (ensemble := self._usable(_NEWEST)) and self._wants_probe(ensemble):
            await self._probe(ensemble)

    def _wants_probe(self, ensemble: Ensemble) -> bool:
        if self.fault or ensemble.entry.health.idle_s > self._settings.probe_interval_s:
            return True
        doubted = any(model.health.doubted for model in ensemble.models)
        return doubted and time.monotonic() - self._probed_at > _LEAST_PROBE_GAP_S

    async def _probe(self, ensemble: Ensemble) -> None:
        try:
            await probe(ensemble)
        except (ModelReplaced, Overloaded):  # these errors do not show whether the model works
            return
        except GatewayError as error:
            self._fault = error.detached()
        else:
            self._fault = None
            for model in ensemble.models:
                model.health.proved()
        self._probed_at = time.monotonic()

    def _refresh(self, key: str) -> asyncio.Task[GatewayError | None]:
        """One attempt at a time, which no single request's end can cancel."""
        if key not in self._opening:
            task = asyncio.create_task(self._follow_triton(key), context=contextvars.Context())
            task.add_done_callback(lambda _: self._opening.pop(key))
            self._opening[key] = task
        return self._opening[key]

    async def _follow_triton(self, key: str) -> GatewayError | None:
        try:
            with suppress(ModelReplaced):  # while it was being opened
                await self._open_if_changed(key)
                return None
            await self._open_if_changed(key)
        except GatewayError as error:
            self._drop(key)
            if key != _NEWEST:
                return error.detached()
            missing = BackendUnavailable(
                f"Triton has no model '{self._settings.model}'; see --model."
            )
            self._fault = missing if isinstance(error, UnknownModel) else error.detached()
            return self._fault
        return None

    async def _open_if_changed(self, key: str) -> None:
        read = partial(read_contract, name=self._settings.model, card_file=self._card_file)
        if (current := self._usable(key)) and self._triton.uses(current.entry.transport.client):
            contract = await read(current.entry.transport.client, version=key)
            if self._usable(key) and contract == current.contract:
                return
        clients = await self._triton.live_clients()
        contract = await read(clients[0], version=key)
        opened = await Ensemble.open(contract, clients, self._scheduler, self._settings)
        self._drop(key)
        self._open[key] = opened
        _announce(contract, opened.entry.transport.name)

    def _drop(self, key: str) -> None:
        self._fault = self.fault
        if ensemble := self._open.pop(key, None):
            closing = asyncio.create_task(ensemble.close())
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)

    def _report(self) -> None:
        fault = self.fault
        if str(fault) != self._reported:
            self._reported = str(fault)
            if fault:
                logger.error("Not ready: %s", fault)
            else:
                logger.info("Ready to analyze" if self._settings.ensemble else "Ready")
        metrics.READY.set(fault is None)


def _announce(contract: Contract, transport: str) -> None:
    name, version, frames = contract.model.name, contract.model.version, contract.frame.datatype
    logger.info("Sending %s frames to version %s by transport %s", frames, version, transport)
    card = contract.card
    if nets := [net for net in (card.face_detector, card.object_detector, card.pose_net) if net]:
        logger.info("Its nets are %s", ", ".join(nets))
    if card.pose_net == "blazepose":
        logger.warning("Its joints come from BlazePose, which is less exact than MoveNet.")
    for note in contract.notes():
        logger.warning("%s", note)
    if not contract.card.model_fields_set:
        logger.warning(
            "'%s' has no model card, so assuming: RGB from 0 to 1, letterboxed at the top left "
            "on black; scores are probabilities; classes are numbered; `fall` is null. "
            "--model-card says otherwise.",
            name,
        )
