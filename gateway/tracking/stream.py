"""One live stream or video: the ordinary analysis of each frame, with a memory between them."""

import asyncio

from gateway.analysis.analyzer import Analyzer
from gateway.analysis.request_image import RequestImage
from gateway.contract.fields import Feature
from gateway.imaging.picture import Picture
from gateway.results import NO_FALLS, FrameAnalysis
from gateway.scheduling.callers import Job
from gateway.tracking.background import BLANK, glimpse_of
from gateway.tracking.options import StreamOptions
from gateway.tracking.scene import Scene
from gateway.tracking.zones import zones_of


class Stream:
    """It holds nothing of Triton's, so a restart there loses no track."""

    def __init__(self, analyzer: Analyzer, job: Job, options: StreamOptions) -> None:
        self._analyzer, self._job, self._options = analyzer, job, options
        self._scene: Scene | None = None

    async def analyze(
        self, image: bytes | Picture, frame: int, time_s: float, dropped: int = 0
    ) -> FrameAnalysis:
        with self._analyzer.open(self._job, image) as opened:
            return await self._analyze(opened, frame, time_s, dropped)

    async def _analyze(
        self, image: RequestImage, frame: int, time_s: float, dropped: int
    ) -> FrameAnalysis:
        async with self._analyzer.prepared(image, self._options) as prepared:
            falls = prepared.ensemble.contract.provenance["fall"]
            zones = zones_of(self._options, prepared.info)
            if self._scene is None:
                self._scene = Scene(by_shape=falls == "derived")
            glimpse = BLANK
            if Feature.BODIES in self._options.wanted:
                glimpse = await asyncio.to_thread(glimpse_of, prepared.views[0].pixels)
            analysis = await self._analyzer.finish(
                prepared,
                self._options,
                expected_bodies=self._scene.expected_bodies(time_s),
            )
        watched = analysis.bodies is not None or Feature.BODIES in self._options.named
        if falls == "unavailable" and watched:
            analysis.warnings.append(NO_FALLS)
        update = self._scene.advance(analysis, time_s, zones, glimpse)
        return FrameAnalysis(
            **(vars(analysis) | vars(update)),
            frame=frame,
            time_s=round(time_s, 3),
            dropped=dropped,
        )
