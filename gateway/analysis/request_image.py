"""A request's image, which is decoded when it is first needed, and then kept."""

from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Self, TypeVar

from gateway.imaging.decode_lanes import Decoder
from gateway.imaging.picture import Picture, ScaleFor
from gateway.imaging.views import Size
from gateway.scheduling.callers import Job
from gateway.scheduling.memory import PixelBudget

T = TypeVar("T")


class RequestImage:
    """Use it in `with`. A JPEG is decoded no larger than is needed, and again for a closer look."""

    def __init__(
        self, job: Job, image: bytes | Picture, decoder: Decoder, budget: PixelBudget, turn: int = 0
    ) -> None:
        """With a `turn`, it is as if the image had been sent turned so far clockwise."""
        self._turn = turn
        self.job, self._image, self._decoder, self._budget = job, image, decoder, budget
        self._kept: Picture | None = None
        self._finest = 0.0  # so that the pixels are the same whether or not they could be kept

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._keep(None)

    def frame(self, size: Size) -> AbstractAsyncContextManager[None]:
        """This and the next two wait until there is memory."""
        return self._budget.for_frame(self.job, size)

    def tiles(self, count: int, size: Size) -> AbstractAsyncContextManager[None]:
        return self._budget.for_tiles(self.job, count, size)

    def crops(self, sides: Iterable[float]) -> AbstractAsyncContextManager[None]:
        return self._budget.for_crops(self.job, sides)

    async def read(self, scale_for: ScaleFor, use: Callable[[Picture], T], degrees: int = 0) -> T:
        """`use` runs on a thread, with the picture turned so far clockwise."""

        def scale(width: int, height: int) -> float:
            is_across = (self._turn + degrees) % 180
            asked = scale_for(height, width) if is_across else scale_for(width, height)
            self._finest = max(self._finest, asked)
            return self._finest

        def used(picture: Picture) -> tuple[Picture, T]:
            sent = replace(picture.turned(self._turn), turn=None) if self._turn else picture
            return picture, use(sent.turned(degrees) if degrees else sent)

        kept = self._kept
        will_do = (
            kept and kept.pixels.shape[1] >= min(scale(kept.width, kept.height), 1) * kept.width - 1
        )
        source = kept if kept and will_do else self._image
        picture, result = await self._decoder.run(self.job, source, scale, used)
        if picture is not source:
            self._keep(picture)
        return result

    def _keep(self, picture: Picture | None) -> None:
        before, after = (p.pixels.nbytes if p else 0 for p in (self._kept, picture))
        if self._budget.keep_picture(after - before):
            self._kept = picture
