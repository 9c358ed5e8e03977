"""Looks at the whole picture, then at tiles, then at smaller tiles wherever there is a crowd.

Each `blur_level`'s numbers were tuned for YuNet, on the photos that docs/hiding.md does not report.
"""

import math
from dataclasses import dataclass, replace

from gateway.analysis.findings import FoundFace
from gateway.analysis.request_image import RequestImage
from gateway.analysis.tiles import TileSearch
from gateway.backend.ensemble import Ensemble, Frame
from gateway.contract.fields import Feature
from gateway.contract.inputs import Controls
from gateway.errors import InvalidOption
from gateway.imaging import views
from gateway.imaging.picture import Picture, full_scale
from gateway.imaging.views import Size, View
from gateway.options import BlurLevel
from gateway.results import Body, ImageInfo

_TYPICAL_SHARE = 1e-3  # of the picture: a face of 26 px in one of 1024x683

_ONLY_FACES = frozenset({Feature.FACES})
# A large photo is tiled more finely than for `detail=high`: a 32 px face keeps 24 px in a tile.
_LARGE_PHOTO_SCALE, _LARGE_PHOTO_TILES = 0.75, 64
# A face that is too large to lie whole in any tile must be large enough for the scale before.
_MOST_STEP = 3.5
_CROWD, _SMALL_FACE_PX, _LIKELY = 4, 20, 0.5  # a tile with this many small faces is cut further
_MOST_TILES = 1200


@dataclass(frozen=True)
class SearchLevel:
    least_score: float  # asked of the model
    most_fixed_score: float  # a model whose threshold cannot be lowered must have one this low
    most_zoom: float  # of the tiles that cover the whole picture
    crowd_zoom: float  # and of those that are cut further, for their many small faces
    covers_bodies_heads: bool
    typical_belief: float
    belief_per_tenfold: float
    belief_for_a_stray: float
    is_full: bool = True  # with bodies, which tell where faces are likely, and with slants

    @property
    def at_a_glance(self) -> "SearchLevel":
        return replace(self, most_zoom=0, is_full=False)

    def belief_needed(self, share: float, is_stray: bool) -> float:
        """A wrong cover spoils a picture by its size, so a larger box must be more like a face.

        A *stray* is on no body's shoulders, and not among faces of its size.
        """
        by_size = self.belief_per_tenfold * math.log10(share / _TYPICAL_SHARE)
        return self.typical_belief + by_size + self.belief_for_a_stray * is_stray


LEVELS = {
    BlurLevel.THOROUGH: SearchLevel(
        least_score=0.12,
        most_fixed_score=0.25,
        most_zoom=2,
        crowd_zoom=3.2,
        covers_bodies_heads=True,
        typical_belief=0.2,
        belief_per_tenfold=0.06,
        belief_for_a_stray=0.08,
    ),
    BlurLevel.BALANCED: SearchLevel(
        least_score=0.18,
        most_fixed_score=0.5,
        most_zoom=1.2,
        crowd_zoom=2,
        covers_bodies_heads=False,
        typical_belief=0.4,
        belief_per_tenfold=0.05,
        belief_for_a_stray=0.1,
    ),
}


@dataclass(frozen=True)
class SweepResult:
    image: ImageInfo
    found_faces: list[FoundFace]  # a face is listed once for each tile that shows it
    bodies: list[Body]


async def sweep(source: RequestImage, ensemble: Ensemble, level: SearchLevel) -> SweepResult:
    contract, frame = ensemble.contract, ensemble.contract.frame_size

    def first_cut(picture: Picture) -> tuple[ImageInfo, View]:
        info = ImageInfo(width=picture.width, height=picture.height, format=picture.format)
        return info, views.whole_view(picture, frame, contract.card.resize)

    def framed(view: View, features: frozenset[Feature] = _ONLY_FACES) -> Frame:
        expected = int(level.covers_bodies_heads)  # with nobody found, the picture is tried turned
        return view, Controls(features, level.least_score, 0, expected, view.extent)

    def is_crowded(seen: list[FoundFace], scale: float) -> bool:
        small = sum(s.face.score >= _LIKELY and s.side * s.scale < _SMALL_FACE_PX for s in seen)
        return small >= _CROWD and scale <= level.crowd_zoom

    bodies = {Feature.BODIES} & contract.features if level.is_full else set()
    async with source.frame(frame):
        # At the scale that the tiles will need.
        image, view = await source.read(full_scale, first_cut)
        (answer,) = await ensemble.look_at(source.job, [framed(view, _ONLY_FACES | bodies)])
    search = TileSearch(source, ensemble, image, view.placement, framed, _MOST_TILES, is_crowded)
    scales = _scales(frame, image.width, image.height, level)
    await search.start(answer, [tile for scale in scales for tile in search.tiles(scale)])
    if search.gave_up:
        raise InvalidOption(
            "blur_faces found more faces than the model can list, even tile by tile, so some would "
            "be missed; cut the image into parts.",
            reason="too_crowded",
        )
    return SweepResult(image, search.found_faces, answer.bodies(view.placement))


def _scales(frame: Size, width: int, height: int, level: SearchLevel) -> list[float]:
    """Those at which the whole picture is tiled, smallest first."""
    large = min(views.tile_scale(frame, width, height, _LARGE_PHOTO_TILES), _LARGE_PHOTO_SCALE)
    finest = min(max(views.tile_scale(frame, width, height), large), level.most_zoom)
    whole = views.frame_scale(frame, width, height)
    if finest < whole * views.LEAST_TILE_GAIN:
        return []
    steps = math.ceil(math.log(finest / whole, _MOST_STEP))
    return [finest * (whole / finest) ** (step / steps) for step in reversed(range(steps))]
