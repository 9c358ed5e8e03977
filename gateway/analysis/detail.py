"""`detail`: where a photo is searched again in tiles, for faces that its one frame cannot show."""

import asyncio

import numpy as np

from gateway.analysis.findings import FoundFace, each_once
from gateway.analysis.pairing import corners
from gateway.analysis.tiles import TileSearch
from gateway.contract.answers import FrameAnswer
from gateway.contract.fields import FACES
from gateway.geometry import boxes
from gateway.geometry.arrays import Array
from gateway.imaging import views
from gateway.results import Body

MOST_FACES, MOST_TILES = 1000, 96
# In frame pixels. Where faces are this small, there are smaller ones that were missed.
_SMALL_FACE_PX = 24
_FACE_PER_BODY_WIDTH = 0.3
_MANY_SIGNS = 3  # with fewer, only their own tiles are looked at, unless those show more faces


async def with_more_detail(
    search: TileSearch, first: FrameAnswer, bodies: list[Body], detail: str
) -> list[FoundFace]:
    """Each face once, best first."""
    frame, whole = search.ensemble.contract.frame_size, search.whole
    scale = views.tile_scale(frame, *map(round, whole.region[2:]))
    scale = scale if detail == "high" else min(scale, 1)  # enlarging shows little, for its cost
    tiles = search.tiles(scale) if scale >= min(whole.scale) * views.LEAST_TILE_GAIN else []
    near = tiles
    if detail == "auto" and tiles and not first.is_full(FACES):
        signs = _signs(first, whole, bodies)
        if len(signs) < _MANY_SIGNS:
            regions = np.array([tile.region for tile in tiles])
            near = [tiles[at] for at in set(boxes.shares_inside(signs, regions).argmax(axis=1))]
    await search.start(first, near)
    if not near and not first.is_full(FACES):
        return search.found_faces
    found = await asyncio.to_thread(each_once, search.found_faces)
    if near != tiles and len(found) > len(first.faces(whole)):
        await search.add([tile for tile in tiles if tile not in near])
        found = await asyncio.to_thread(each_once, search.found_faces)
    search.gave_up |= len(found) > MOST_FACES
    return found[:MOST_FACES]


def _signs(first: FrameAnswer, whole: views.Placement, bodies: list[Body]) -> Array:
    """Small faces, faint ones, and the heads of small bodies with none, in the tiles' picture."""
    faces, people = np.r_[corners(first.faces(whole)), first.hints(whole)], corners(bodies)
    if whole.turn:
        faces, people = whole.turn.boxes(faces), whole.turn.boxes(people)
    people = people[~(boxes.shares_inside(faces, people) > 0.5).any(axis=0)]
    sides = boxes.sizes(people)[:, :1] * _FACE_PER_BODY_WIDTH
    heads = boxes.around(np.c_[boxes.centres(people)[:, 0], people[:, 1:2] + sides], sides * [1, 1])
    signs = np.r_[faces, heads]
    small: Array = signs[boxes.long_sides(signs) * min(whole.scale) < _SMALL_FACE_PX]
    return small
