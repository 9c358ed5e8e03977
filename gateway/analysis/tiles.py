"""Looks for faces in tiles of a picture, and in smaller ones wherever one fills the model's rows.

An analysis and hiding both search this way, and differ in the tiles that they start from.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from gateway.analysis.findings import FoundFace, is_cut_off
from gateway.analysis.request_image import RequestImage
from gateway.backend.ensemble import Ensemble, Frame
from gateway.contract.answers import FrameAnswer
from gateway.contract.fields import FACES
from gateway.imaging import views
from gateway.imaging.views import Placement, Region, View
from gateway.results import ImageInfo

# A face this large in the whole picture's frame is seen well there. If only a tile shows one, it
# is a floor or a shadow.
_PLAIN_FACE_PX = 80
_QUARTERS = 1.65  # the most that four overlapping tiles enlarge one
_MOST_ZOOM = 8  # a tile that fills the model's rows even at this scale is given up
_AT_ONCE = 24  # tiles in memory


@dataclass(frozen=True)
class Tile:
    region: Region
    scale: float


@dataclass
class TileSearch:
    source: RequestImage
    ensemble: Ensemble
    image: ImageInfo
    whole: Placement
    framed: Callable[[View], Frame]  # says what to ask of a tile
    most_tiles: int
    # Whether a tile with these faces is worth cutting to this scale, though it had rows to spare.
    is_crowded: Callable[[list[FoundFace], float], bool] = lambda faces, scale: False
    found_faces: list[FoundFace] = field(default_factory=list)  # once for each view that shows it
    gave_up: bool = False  # so there may be more
    _overflowed: bool = False

    def tiles(self, scale: float, region: Region | None = None) -> list[Tile]:
        frame = self.ensemble.contract.frame_size
        parts = views.tile_regions(region or self.whole.region, scale, frame)
        return [Tile(part, scale) for part in parts]

    async def start(self, first: FrameAnswer, tiles: list[Tile]) -> None:
        """`first` is the whole picture's answer."""
        self.found_faces = self._found(first, self.whole)
        self._overflowed = first.is_full(FACES)
        whole = Tile(self.whole.region, min(self.whole.scale))
        await self.add(tiles or self._finer(whole, first, self.found_faces))

    async def add(self, waiting: list[Tile]) -> None:
        finest = max((tile.scale for tile in waiting), default=0)
        while waiting:
            if len(waiting) > self.most_tiles:
                self.gave_up = True
                return
            tiles, waiting = waiting[:_AT_ONCE], waiting[_AT_ONCE:]
            self.most_tiles -= len(tiles)
            for tile, (answer, placement) in zip(tiles, await self._look_at(tiles), strict=True):
                seen = self._found(answer, placement)
                # A smaller scale showed large or cut-off faces better, unless its rows were full.
                if not self._overflowed:
                    seen = [s for s in seen if s.side * min(self.whole.scale) < _PLAIN_FACE_PX]
                    seen = [s for s in seen if not s.is_cut_off]
                self.found_faces += seen
                self._overflowed |= answer.is_full(FACES)
                if tile.scale >= finest:
                    waiting += self._finer(tile, answer, seen)

    def _finer(self, tile: Tile, answer: FrameAnswer, seen: list[FoundFace]) -> list[Tile]:
        scale, is_full = tile.scale * _QUARTERS, answer.is_full(FACES)
        if is_full and scale > _MOST_ZOOM:
            self.gave_up = True
            return []
        return self.tiles(scale, tile.region) if is_full or self.is_crowded(seen, scale) else []

    async def _look_at(self, tiles: list[Tile]) -> list[tuple[FrameAnswer, Placement]]:
        async with self.source.tiles(len(tiles), self.ensemble.contract.frame_size):
            cuts = await self.source.read(
                lambda *_: max(tile.scale for tile in tiles),
                lambda picture: [views.tile_view(picture, t.region, t.scale) for t in tiles],
                self.whole.degrees,
            )
            answers = await self.ensemble.look_at(self.source.job, list(map(self.framed, cuts)))
            return [(answer, view.placement) for answer, view in zip(answers, cuts, strict=True)]

    def _found(self, answer: FrameAnswer, placement: Placement) -> list[FoundFace]:
        return [
            FoundFace(face, min(placement.scale), is_cut_off(face, placement, self.image))
            for face in answer.faces(placement)
        ]
