"""From an image to its covers. A client's own thresholds have no say here."""

import asyncio
from contextlib import suppress

from gateway.analysis.close_ups import FACE_PX, ContactSheet
from gateway.analysis.hiding import covers
from gateway.analysis.hiding.slants import slanted_faces
from gateway.analysis.hiding.sweep import LEVELS, SearchLevel, sweep
from gateway.analysis.request_image import RequestImage
from gateway.backend.ensemble import Ensemble
from gateway.backend.loader import RETRIES, ModelLoader
from gateway.contract.ensemble import Contract
from gateway.contract.fields import Feature
from gateway.contract.inputs import FACES_ACROSS, Controls
from gateway.errors import BackendUnavailable, InvalidOption
from gateway.options import BlurLevel, RequestOptions, Version
from gateway.results import Covers, ModelId
from gateway.telemetry import trace


class CoverOptions(RequestOptions):
    blur_level: BlurLevel = BlurLevel.THOROUGH
    """`thorough` misses the fewest faces. `balanced` is quicker, and covers less besides."""
    version: Version | None = None
    """A version of the ensemble; the newest by default."""


class CoverListOptions(CoverOptions):
    quick: bool = False
    """One look, which misses small faces and the backs of heads. It is for a video's frames
    between full searches."""


async def find_covers(
    loader: ModelLoader, source: RequestImage, options: CoverOptions, *, quick: bool = False
) -> Covers:
    level = LEVELS[options.blur_level].at_a_glance if quick else LEVELS[options.blur_level]
    for _ in range(RETRIES):
        ensemble = await loader.ensemble(options.version)
        with suppress(BackendUnavailable):
            return await _search(source, ensemble, level)
    return await _search(source, await loader.ensemble(options.version), level)


async def _search(source: RequestImage, ensemble: Ensemble, level: SearchLevel) -> Covers:
    _check_model(ensemble.contract, level)
    swept = await sweep(source, ensemble, level)
    candidates = await asyncio.to_thread(covers.candidates, swept, level)
    seen = [candidate.found_face for candidate in candidates]
    if level.is_full and (more := await slanted_faces(source, ensemble, swept, seen)):
        swept.found_faces.extend(more)
        candidates = await asyncio.to_thread(covers.candidates, swept, level)
    if doubtful := covers.doubtful(candidates):
        await _look_again(source, ensemble, doubtful, level)
    model = ensemble.contract.model
    trace.ran(model.name, model.version)
    return Covers(
        request_id=trace.request_id(),
        model=ModelId(name=model.name, version=model.version),
        image=swept.image,
        covers=await asyncio.to_thread(covers.covers, candidates, swept, level),
    )


async def _look_again(
    source: RequestImage, ensemble: Ensemble, doubtful: list[covers.Candidate], level: SearchLevel
) -> None:
    """Detects each doubtful box again at another size, which false faces seldom survive."""
    seen, frame = [candidate.found_face for candidate in doubtful], ensemble.contract.frame_size
    scale = FACE_PX / min(found_face.side for found_face in seen)
    controls = Controls(frozenset({Feature.FACES}), level.least_score, 0)
    async with source.crops([FACE_PX * FACES_ACROSS] * len(seen)):
        sheets = await source.read(lambda *_: scale, lambda p: ContactSheet.all_of(p, seen, frame))
        answers = await ensemble.look_at(source.job, [(sheet.view, controls) for sheet in sheets])
    again = (f for s, answer in zip(sheets, answers, strict=True) for f in s.found_again(answer))
    for candidate, face in zip(doubtful, again, strict=True):
        candidate.weigh_in(face.score if face else 0)


def _check_model(contract: Contract, level: SearchLevel) -> None:
    if Feature.FACES not in contract.features:
        raise InvalidOption(
            "blur_faces needs a model that finds faces, and this one does not.",
            reason="no_face_outputs",
        )
    own = contract.card.min_score
    if not contract.takes("min_score") and (own is None or own > level.most_fixed_score):
        raise InvalidOption(
            "blur_faces needs a model whose thresholds can be lowered, and this one's cannot, so "
            "faces would be missed. It needs a min_score input, or a model card whose min_score "
            f"is {level.most_fixed_score} or less.",
            reason="fixed_threshold",
        )
