"""The one path from an image to its analysis. Batches, annotations and streams all take it."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from gateway.analysis.close_ups import read_close_ups
from gateway.analysis.detail import MOST_TILES, with_more_detail
from gateway.analysis.findings import (
    FoundFace,
    agreed_rotation,
    finished_faces,
    kept,
    usual_rotation,
)
from gateway.analysis.options import Options
from gateway.analysis.pairing import link_faces
from gateway.analysis.request_image import RequestImage
from gateway.analysis.tiles import TileSearch
from gateway.backend.ensemble import Ensemble, Frame
from gateway.backend.loader import RETRIES, ModelLoader
from gateway.contract.answers import FrameAnswer
from gateway.contract.ensemble import Contract
from gateway.contract.fields import FACE_FEATURES, FACES, GROUPS, Feature
from gateway.contract.inputs import ON_SUSPICION, Controls
from gateway.errors import BackendUnavailable
from gateway.geometry import boxes
from gateway.geometry.arrays import Array
from gateway.imaging import views
from gateway.imaging.decode_lanes import Decoder
from gateway.imaging.picture import Picture
from gateway.results import Analysis, Body, ImageInfo, ModelId
from gateway.scheduling.callers import Job
from gateway.scheduling.memory import PixelBudget
from gateway.telemetry import trace

_FEWEST_ROWS = 6


@dataclass(frozen=True)
class Prepared:
    """An image that is decoded, and fitted to one version of the ensemble."""

    image: RequestImage
    info: ImageInfo
    view: views.View
    ensemble: Ensemble
    warnings: tuple[str, ...]  # about the file


class Analyzer:
    def __init__(self, decoder: Decoder, loader: ModelLoader, budget: PixelBudget) -> None:
        self._decoder, self._budget = decoder, budget
        self.loader = loader

    def open(self, job: Job, image: bytes | Picture, turn: int = 0) -> RequestImage:
        return RequestImage(job, image, self._decoder, self._budget, turn)

    async def analyze(self, image: RequestImage, options: Options) -> Analysis:
        wanted = options.wanted | ({Feature.FACES} if options.turns_bodies else set())
        async with self.prepared(image, options) as prepared:
            return await self.finish(prepared, options, wanted, ON_SUSPICION)

    async def look_closer(
        self, image: RequestImage, options: Options, region: Array, side_px: int, expected: int
    ) -> list[Body]:
        """The bodies in a region, shown at about that side. With too few, it is also turned."""
        ensemble = await self.loader.ensemble(options.version)
        frame = ensemble.contract.frame_size
        fitting = views.frame_scale(frame, *boxes.sizes(region))
        scale = min(side_px / math.sqrt(boxes.areas(region)), fitting)
        async with image.tiles(1, frame):
            view = await image.read(
                lambda *_: scale, lambda p: views.tile_view(p, tuple(region.tolist()), scale)
            )
            asked = _frame(view, options, frozenset({Feature.BODIES}), expected)
            (answer,) = await ensemble.look_at(image.job, [asked])
        return kept(answer.bodies(view.placement), options)

    @asynccontextmanager
    async def prepared(self, image: RequestImage, options: Options) -> AsyncIterator[Prepared]:
        """The image waits, undecoded, until there is memory for its frame."""
        contract = (await self.loader.ensemble(options.version)).contract
        async with image.frame(contract.frame_size):
            yield await self._prepare(image, options)

    async def _prepare(self, image: RequestImage, options: Options) -> Prepared:
        return await _fitted(image, await self.loader.ensemble(options.version), options)

    async def finish(
        self, prepared: Prepared, options: Options, wanted: frozenset[Feature], expected_bodies: int
    ) -> Analysis:
        """When fewer bodies than expected are found, the model also tries the frame turned."""
        for _ in range(RETRIES):  # the ensemble has no state, so another try is safe
            with suppress(BackendUnavailable):
                return await _ask(prepared, options, wanted, expected_bodies)
            prepared = await self._prepare(prepared.image, options)
        return await _ask(prepared, options, wanted, expected_bodies)


async def _fitted(
    image: RequestImage, ensemble: Ensemble, options: Options, degrees: int = 0
) -> Prepared:
    contract = ensemble.contract
    frame, fit = contract.frame_size, contract.card.resize
    tiled = options.detail == "high" and Feature.FACES in options.wanted & contract.features

    def scale_for(width: int, height: int) -> float:
        stretched = max(frame[0] / width, frame[1] / height) if fit == "stretch" else 0
        fitted = (views.tile_scale if tiled else views.frame_scale)(frame, width, height)
        return max(fitted, stretched)

    def cut(picture: Picture) -> Prepared:
        info = ImageInfo(width=picture.width, height=picture.height, format=picture.format)
        whole = views.whole_view(picture, frame, fit)
        return Prepared(image, info, whole, ensemble, picture.warnings)

    return await image.read(scale_for, cut, degrees)


async def _ask(
    prepared: Prepared, options: Options, wanted: frozenset[Feature], expected_bodies: int
) -> Analysis:
    """A photo whose faces are turned is looked at again upright, where it fills more of a frame."""
    analysis = await _look(prepared, options, wanted, expected_bodies)
    if options.is_still and (degrees := usual_rotation(analysis.faces)):
        turned = await _fitted(prepared.image, prepared.ensemble, options, degrees)
        again = wanted if options.turns_bodies else wanted & FACE_FEATURES
        upright = await _look(replace(turned, info=prepared.info), options, again, expected_bodies)
        if usual_rotation(upright.faces) == degrees:
            lists = [group.feature.value for group in GROUPS if group.feature in again]
            analysis = analysis.model_copy(update={n: getattr(upright, n) for n in lists})
            analysis.truncated |= upright.truncated
            if not options.turns_bodies:
                link_faces(analysis.faces or [], analysis.bodies or [])
    analysis.image = prepared.info.model_copy(update={"rotation": agreed_rotation(analysis.faces)})
    if Feature.FACES not in options.wanted:
        analysis.faces = None
    analysis.warnings += prepared.warnings
    return analysis


async def _look(
    prepared: Prepared,
    options: Options,
    features: frozenset[Feature],
    expected_bodies: int,
) -> Analysis:
    ensemble, contract = prepared.ensemble, prepared.ensemble.contract
    wanted, whole = features & contract.features, prepared.view
    if expected_bodies == ON_SUSPICION and not contract.card.turns_on_suspicion:
        expected_bodies = 1
    frame = _frame(whole, options, wanted, expected_bodies)
    (answer,) = await ensemble.look_at(prepared.image.job, [frame])
    trace.ran(contract.model.name, contract.model.version)

    faces = bodies = furniture = None
    truncated = any(answer.is_full(group) for group in GROUPS if group is not FACES)
    if Feature.BODIES in wanted:
        bodies = kept(answer.bodies(whole.placement), options)
    if Feature.FURNITURE in wanted:
        furniture = kept(answer.furniture(whole.placement), options)
    if Feature.FACES in wanted:
        seen, may_be_more = await _faces(prepared, options, wanted, answer, bodies or [])
        truncated |= may_be_more
        await read_close_ups(prepared.image, ensemble, seen, wanted)
        faces = finished_faces(
            kept([s.face for s in seen], options), bodies or [], whole.placement.turn
        )
    return Analysis(
        request_id=trace.request_id(),
        model=ModelId(name=contract.model.name, version=contract.model.version),
        image=prepared.info,
        faces=faces,
        bodies=bodies,
        furniture=furniture,
        truncated=truncated,
        warnings=_warnings(contract, options, frame[1]),
    )


async def _faces(
    prepared: Prepared,
    options: Options,
    wanted: frozenset[Feature],
    first: FrameAnswer,
    bodies: list[Body],
) -> tuple[list[FoundFace], bool]:
    """With whether there may be more."""
    whole = prepared.view.placement
    faces, is_full = first.faces(whole), first.is_full(FACES)
    # A user's ensemble with so few rows is full without a crowd.
    has_few_rows = is_full and len(faces) < _FEWEST_ROWS
    if options.detail == "standard" or (options.detail == "auto" and has_few_rows):
        return [FoundFace(face, min(whole.scale)) for face in faces], is_full
    framed = partial(_frame, options=options, features=wanted & FACE_FEATURES)
    search = TileSearch(prepared.image, prepared.ensemble, prepared.info, whole, framed, MOST_TILES)
    return await with_more_detail(search, first, bodies, options.detail), search.gave_up


def _frame(
    view: views.View, options: Options, features: frozenset[Feature], expected_bodies: int = 0
) -> Frame:
    size = options.min_face_size
    frame_size = None if size is None else size * min(view.placement.scale)
    return view, Controls(features, options.min_score, frame_size, expected_bodies, view.extent)


def _warnings(contract: Contract, options: Options, controls: Controls) -> list[str]:
    warnings = []
    for name in ("min_score", "min_face_size"):
        asked, own = getattr(controls, name), getattr(contract.card, name)
        if asked is not None and not contract.takes(name) and (own is None or asked < own):
            warnings.append(f"{name} can only tighten this model's own threshold, not lower it.")
    lacking = [feature for feature in Feature if feature in options.named - contract.features]
    warnings += [f"This model has no outputs for {name}, so that is null." for name in lacking]
    if options.turns_bodies and contract.provenance["rotation"] == "unavailable":
        warnings.append(
            "This model cannot tell which way up a face is, so rotate=auto did nothing."
        )
    return warnings
