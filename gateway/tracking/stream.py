"""One live stream or video: the ordinary analysis of each frame, with a memory between them."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass

from gateway.analysis.analyzer import Analyzer
from gateway.analysis.pairing import link_faces
from gateway.contract.ensemble import Contract
from gateway.contract.fields import FACE_FEATURES, Feature
from gateway.geometry.arrays import Pixels
from gateway.imaging.picture import Picture
from gateway.results import NO_FALLS, Analysis, FrameAnalysis
from gateway.scheduling.callers import Job
from gateway.tracking.background import BLANK, glimpse_of
from gateway.tracking.changes import Changes
from gateway.tracking.options import StreamOptions
from gateway.tracking.scene import Scene
from gateway.tracking.zones import Zone, zones_of

_OBJECTS = frozenset({Feature.BODIES, Feature.FURNITURE})


@dataclass(frozen=True)
class FirstLook:
    """What the nets found in a frame, knowing nothing of who is being followed."""

    image: bytes | Picture
    time_s: float
    analysis: Analysis
    unchanged: frozenset[Feature]  # these were not asked for
    glimpse: Pixels
    zones: list[Zone]
    contract: Contract


class Stream:
    """It holds nothing of Triton's, so a restart there loses no track."""

    def __init__(self, analyzer: Analyzer, job: Job, options: StreamOptions) -> None:
        self._analyzer, self._job, self._options = analyzer, job, options
        self._scene: Scene | None = None
        self._changes, self._in_order = Changes(), asyncio.Lock()
        self._last: Analysis | None = None
        self._expected = 0

    async def analyze(
        self, image: bytes | Picture, frame: int, time_s: float, dropped: int = 0
    ) -> FrameAnalysis:
        return await self.follow(await self.look(image, time_s), frame, dropped)

    async def look(self, image: bytes | Picture, time_s: float) -> FirstLook:
        """Start these in the frames' order. Several may run at once."""
        try:
            async with AsyncExitStack() as stack:
                opened = stack.enter_context(self._analyzer.open(self._job, image))
                async with self._in_order:
                    preparing = self._analyzer.prepared(opened, self._options)
                    prepared = await stack.enter_async_context(preparing)
                    contract, info = prepared.ensemble.contract, prepared.info
                    zones = zones_of(self._options, info)
                    glimpse, unchanged = BLANK, frozenset[Feature]()
                    if self._options.wanted & _OBJECTS:
                        glimpse = await asyncio.to_thread(glimpse_of, prepared.view.pixels)
                        setting = info.width, info.height, glimpse.shape, contract.model.version
                        if contract.takes("features"):  # or else every net runs anyway
                            unchanged = self._changes.unchanged(glimpse, time_s, setting)
                analysis = await self._analyzer.finish(
                    prepared, self._options, without=unchanged, expected_bodies=0
                )
        except BaseException:
            self._changes.forget()
            raise
        return FirstLook(image, time_s, analysis, unchanged, glimpse, zones, contract)

    async def follow(self, look: FirstLook, frame: int, dropped: int = 0) -> FrameAnalysis:
        """One frame at a time, in their order."""
        falls, analysis = look.contract.provenance["fall"], look.analysis
        self._scene = self._scene or Scene(by_shape=falls == "derived")
        if analysis is not self._last:  # or else this is another try, after a search that failed
            if isinstance(look.image, Picture) and look.image.follows_a_cut:
                self._scene.cut()
            _take(analysis, self._last or analysis, look.unchanged)
            self._last, self._expected = analysis, self._scene.expected_bodies(look.time_s)
        is_lacking = analysis.bodies is not None and len(analysis.bodies) < self._expected
        is_old = Feature.FURNITURE in look.unchanged
        if is_lacking and look.contract.takes("retry_turned_below"):
            _take(analysis, await self._search(look.image, self._expected), _OBJECTS)
            is_old = False
        watched = analysis.bodies is not None or Feature.BODIES in self._options.named
        if falls == "unavailable" and watched:
            analysis.warnings.append(NO_FALLS)
        update = self._scene.advance(analysis, look.time_s, look.zones, look.glimpse, is_old)
        return FrameAnalysis(
            **(vars(analysis) | vars(update)),
            frame=frame,
            time_s=round(look.time_s, 3),
            dropped=dropped,
        )

    async def _search(self, image: bytes | Picture, expected: int) -> Analysis:
        """A second, costlier call, for a frame in which someone is missing."""
        with self._analyzer.open(self._job, image) as opened:
            return await self._analyzer.analyze(
                opened, self._options, without=FACE_FEATURES, expected_bodies=expected
            )


def _take(analysis: Analysis, other: Analysis, features: frozenset[Feature]) -> None:
    if Feature.FURNITURE in features:
        analysis.furniture = other.furniture
    if Feature.BODIES in features:
        analysis.bodies = other.bodies
        analysis.truncated |= other.truncated
        for face in analysis.faces or []:
            face.body_index = None
        link_faces(analysis.faces or [], analysis.bodies or [])
