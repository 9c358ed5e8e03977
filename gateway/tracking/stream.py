"""One live stream or video: the ordinary analysis of each frame, with a memory between them."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass

from gateway.analysis.analyzer import Analyzer
from gateway.analysis.pairing import corners, link_faces
from gateway.analysis.request_image import RequestImage
from gateway.contract.ensemble import Contract
from gateway.contract.fields import Feature
from gateway.geometry import boxes
from gateway.geometry.arrays import Pixels
from gateway.imaging.picture import Picture
from gateway.results import NO_FALLS, Analysis, Body, FrameAnalysis
from gateway.scheduling.callers import Job
from gateway.tracking.background import BLANK, glimpse_of
from gateway.tracking.changes import Changes
from gateway.tracking.options import StreamOptions
from gateway.tracking.people import Closer
from gateway.tracking.scene import Scene, Update

_OBJECTS = frozenset({Feature.BODIES, Feature.FURNITURE})
_SAME_BODY_IOU, _PART_OF_ONE = 0.3, 0.7


@dataclass(frozen=True)
class FirstLook:
    """What the nets found in a frame, knowing nothing of who is being followed."""

    image: bytes | Picture
    time_s: float
    analysis: Analysis
    unchanged: frozenset[Feature]  # these were not asked for
    glimpse: Pixels
    contract: Contract


class Stream:
    """It holds nothing of Triton's, so a restart there loses no track."""

    def __init__(self, analyzer: Analyzer, job: Job, options: StreamOptions) -> None:
        self._analyzer, self._job, self._options = analyzer, job, options
        self._scene: Scene | None = None
        self._changes, self._in_order = Changes(), asyncio.Lock()
        self._last: Analysis | None = None

    def close_alarm(self, track_id: int) -> None:
        if self._scene:
            self._scene.close_alarm(track_id)

    async def analyze(
        self, image: bytes | Picture, frame: int, time_s: float, dropped: int = 0
    ) -> FrameAnalysis:
        return await self.follow(await self.look(image, time_s), frame, dropped)

    async def look(self, image: bytes | Picture, time_s: float) -> FirstLook:
        """Start these in the frames' order. Several may run at once."""
        try:
            async with AsyncExitStack() as stack:
                opened = stack.enter_context(self._open(image))
                async with self._in_order:
                    preparing = self._analyzer.prepared(opened, self._options)
                    prepared = await stack.enter_async_context(preparing)
                    contract, info = prepared.ensemble.contract, prepared.info
                    wanted = self._options.wanted
                    if Feature.BODIES in wanted and _judges_falls(contract):
                        wanted |= {Feature.FURNITURE}  # or a sleeper would be on the floor
                    glimpse, unchanged = BLANK, frozenset[Feature]()
                    if wanted & _OBJECTS:
                        glimpse = await asyncio.to_thread(glimpse_of, prepared.view.pixels)
                        setting = info.width, info.height, glimpse.shape, contract.model.version
                        if contract.takes("features"):  # or else every net runs anyway
                            unchanged = self._changes.unchanged(glimpse, time_s, setting)
                analysis = await self._analyzer.finish(
                    prepared, self._options, wanted - unchanged, expected_bodies=0
                )
        except BaseException:
            self._changes.forget()
            raise
        return FirstLook(image, time_s, analysis, unchanged, glimpse, contract)

    async def follow(self, look: FirstLook, frame: int, dropped: int = 0) -> FrameAnalysis:
        """One frame at a time, in their order."""
        analysis = look.analysis
        if self._scene is None:
            by_shape = look.contract.provenance["fall"] == "derived"
            self._scene = Scene(
                self._options,
                analysis.image,
                look.time_s,
                by_shape=by_shape,
                looks_closer=look.contract.takes("retry_turned_below"),
            )
        if analysis is not self._last:  # or else this is another try, after a look that failed
            if isinstance(look.image, Picture) and look.image.follows_a_cut:
                self._scene.cut()
            before, self._last = self._last or analysis, analysis
            if Feature.FURNITURE in look.unchanged:
                analysis.furniture = before.furniture
            if Feature.BODIES in look.unchanged:
                analysis.truncated |= before.truncated
                _set_bodies(analysis, before.bodies)
        update = await self._advance(self._scene, look, is_last=False)
        watched = analysis.bodies is not None or Feature.BODIES in self._options.named
        if watched and not _judges_falls(look.contract):
            analysis.warnings.append(NO_FALLS)
        unasked = {} if Feature.FURNITURE in self._options.wanted else {"furniture": None}
        return FrameAnalysis(
            **(vars(analysis) | vars(update) | unasked),
            frame=frame,
            time_s=round(look.time_s, 3),
            dropped=dropped,
        )

    async def settle(self, last: FirstLook, reply: FrameAnalysis) -> None:
        """The shot ends here, so a pending fall is judged by this frame, and added to its reply."""
        assert self._scene is not None
        update = await self._advance(self._scene, last, is_last=True)
        reply.events += update.events
        reply.closed_alarms += update.closed_alarms
        reply.open_alarms = update.open_alarms

    async def _advance(self, scene: Scene, look: FirstLook, *, is_last: bool) -> Update:
        analysis, found = look.analysis, list[Body]()
        if looks := scene.looks(analysis, look.time_s, is_last=is_last):
            with self._open(look.image) as opened:
                for each in looks:
                    more = await self._analyzer.look_closer(
                        opened, self._options, each.region, each.side_px, each.expected
                    )
                    found += _other_than(list(filter(each.could_be, more)), found)
            bodies = found + _other_than(analysis.bodies or [], found)
            _set_bodies(analysis, sorted(bodies, key=lambda body: -body.score))
        rows = [row for row, body in enumerate(analysis.bodies or []) if body in found]
        is_old = Feature.FURNITURE in look.unchanged
        return scene.advance(
            analysis, look.time_s, look.glimpse, Closer(looks, rows, is_last), is_old
        )

    def _open(self, image: bytes | Picture) -> RequestImage:
        return self._analyzer.open(self._job, image, self._options.turn)


def _judges_falls(contract: Contract) -> bool:
    return contract.provenance["fall"] != "unavailable"


def _other_than(bodies: list[Body], known: list[Body]) -> list[Body]:
    ours, theirs = corners(bodies), corners(known)
    same = boxes.ious(ours, theirs) > _SAME_BODY_IOU
    same |= boxes.shares_inside(ours, theirs) > _PART_OF_ONE
    return [body for body, is_known in zip(bodies, same.any(axis=1), strict=True) if not is_known]


def _set_bodies(analysis: Analysis, bodies: list[Body] | None) -> None:
    analysis.bodies = bodies
    for face in analysis.faces or []:
        face.body_index = None
    link_faces(analysis.faces or [], bodies or [])
