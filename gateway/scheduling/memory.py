"""The bound on the decoded pixels that requests hold."""

from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager

from gateway.scheduling.callers import Job
from gateway.scheduling.fair_queue import FairSemaphore
from gateway.settings import Settings

_CHANNELS = 3


class PixelBudget:
    """Frames, closer looks and pictures each have a part, since a request may hold all three.

    Never ask for more of a part while holding some: two requests could then wait for each other.
    """

    def __init__(self, settings: Settings) -> None:
        quarter = settings.max_frame_bytes // 4
        self._frames = FairSemaphore(3 * quarter, spare=quarter)
        self._closer = FairSemaphore(quarter, spare=quarter // 4)
        self._free_for_pictures = int(settings.decode_megapixels * 1e6) * _CHANNELS

    def for_frame(self, job: Job, frame: tuple[int, int]) -> AbstractAsyncContextManager[None]:
        return self._frames.hold(job, frame[0] * frame[1] * _CHANNELS)

    def for_tiles(
        self, job: Job, count: int, frame: tuple[int, int]
    ) -> AbstractAsyncContextManager[None]:
        return self._closer.hold(job, count * frame[0] * frame[1] * _CHANNELS)

    def for_crops(self, job: Job, sides: Iterable[float]) -> AbstractAsyncContextManager[None]:
        return self._closer.hold(job, int(sum(side**2 for side in sides)) * _CHANNELS)

    def keep_picture(self, more_bytes: int) -> bool:
        """Nobody waits for this part: a picture that does not fit is decoded again when needed.

        A negative amount gives back.
        """
        if fits := more_bytes <= self._free_for_pictures:
            self._free_for_pictures -= more_bytes
        return fits
