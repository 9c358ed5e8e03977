"""Heads that are tipped, and posters that are seen at a slant.

The detector misses many of both. The unsure faces are shown to it straightened each way, and the
whole picture is searched again only in a way that made one of them clearer.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from gateway.analysis.findings import FoundFace
from gateway.analysis.hiding.sweep import SweepResult
from gateway.analysis.pairing import corners
from gateway.analysis.request_image import RequestImage
from gateway.backend.ensemble import Ensemble
from gateway.contract.fields import Feature
from gateway.contract.inputs import Controls
from gateway.geometry import boxes
from gateway.geometry.arrays import Array
from gateway.imaging import views
from gateway.imaging.picture import Picture, full_scale
from gateway.imaging.views import Placement, Size, View
from gateway.results import Box, Face

_HALF = math.sqrt(0.5)
_SLANTS = (
    np.eye(2),
    np.array([[_HALF, -_HALF], [_HALF, _HALF]]),
    np.array([[_HALF, _HALF], [-_HALF, _HALF]]),
    np.diag([1.6, 1]),
)
_UNSURE, _LEAST_PX = 0.88, 16
_FACE_PX, _CELL_PX = 44, 100
_CLEAR, _LEAD = 0.75, 0.06  # of a straightened face, and over its score as it is
_LEAST_SCORE = 0.5  # higher than the first search's, since this is one try of several
_LARGE, _LEAST_IF_LARGE = 0.01, 0.85  # of the picture, which a wrong cover of that size spoils
_MOST_TILES, _MOST_ZOOM = 16, 1
_CONTROLS = Controls(frozenset({Feature.FACES}), _LEAST_SCORE, 0)


@dataclass(frozen=True)
class _Window:
    """A part of a frame that shows the picture around `centre`, slanted and scaled."""

    centre: Array
    slant: Array
    scale: float
    size: Size
    corner: tuple[int, int] = (0, 0)

    def paint(self, picture: Picture, frame: Array) -> None:
        reach = np.full(2, math.hypot(*self.size) / self.scale)
        region = boxes.clipped(boxes.around(self.centre, reach), picture.width, picture.height)
        if boxes.sizes(region).min() >= 1:
            part = views.tile_view(picture, tuple(region), self.scale)
            centre = (self.centre - part.placement.region[:2]) * part.placement.scale
            matrix = np.c_[self.slant, np.divide(self.size, 2) - self.slant @ centre]
            (left, top), (width, height) = self.corner, self.size
            shown = cv2.warpAffine(part.pixels, matrix, self.size)
            frame[top : top + height, left : left + width] = shown

    def faces(self, in_frame: list[Face]) -> list[Face]:
        """Those in this window, in the picture's pixels."""
        middle = np.add(self.corner, np.divide(self.size, 2))
        back = np.linalg.inv(self.slant * self.scale)

        def placed(point: Array) -> Array:
            return np.asarray(self.centre + back @ (point - middle))

        found = []
        for face, box in zip(in_frame, corners(in_frame), strict=True):
            if (abs(boxes.centres(box) - middle) <= np.divide(self.size, 2)).all():
                sides = boxes.sizes(box) * np.linalg.norm(back, axis=0)
                points = {
                    name: point.model_copy(update={"x": x, "y": y})
                    for name, point in (face.landmarks or {}).items()
                    if point
                    for x, y in [placed(np.array([point.x, point.y]))]
                }
                moved = Box.of(*boxes.around(placed(boxes.centres(box)), sides))
                found.append(face.model_copy(update={"box": moved, "landmarks": points}))
        return found


async def slanted_faces(
    source: RequestImage, ensemble: Ensemble, swept: SweepResult, seen: Sequence[FoundFace]
) -> list[FoundFace]:
    """`seen` has each face once, best first."""
    frame = ensemble.contract.frame_size

    async def look(frames: list[list[_Window]]) -> list[list[Face]]:
        """The faces of each window, in order."""
        async with source.tiles(len(frames), frame):
            shown = await source.read(full_scale, lambda p: [_view(p, f, frame) for f in frames])
            answers = await ensemble.look_at(source.job, [(view, _CONTROLS) for view in shown])
        each = (answer.faces(view.placement) for answer, view in zip(answers, shown, strict=True))
        return [w.faces(faces) for some, faces in zip(frames, each, strict=True) for w in some]

    unsure = [face for face in seen if face.face.score < _UNSURE and face.side >= _LEAST_PX]
    if not (cells := _cells(unsure, frame)):
        return []
    best = [max((face.score for face in faces), default=0) for faces in await look([cells])]
    scores = np.reshape(best, (-1, len(_SLANTS)))
    is_clearer = scores >= np.maximum(scores[:, :1] + _LEAD, _CLEAR)
    size = np.array([swept.image.width, swept.image.height])
    found = []
    for at in np.flatnonzero(is_clearer.any(axis=0)):
        tiles = _tiles(_SLANTS[at], size, frame)
        for tile, faces in zip(tiles, await look([[tile] for tile in tiles]), strict=True):
            found += [
                FoundFace(face, tile.scale)
                for face, area in zip(faces, boxes.areas(corners(faces)), strict=True)
                if area < _LARGE * size.prod() or face.score >= _LEAST_IF_LARGE
            ]
    return found


def _view(picture: Picture, windows: list[_Window], frame: Size) -> View:
    pixels = np.zeros((*frame[::-1], 3), np.uint8)
    for window in windows:
        window.paint(picture, pixels)
    return View(pixels, Placement((0, 0, *frame), (1, 1), (0, 0)))


def _cells(faces: list[FoundFace], frame: Size) -> list[_Window]:
    """Each face under each slant, for as many as fit one frame."""
    columns, rows = (side // _CELL_PX for side in frame)
    tries = [(f, slant) for f in faces[: columns * rows // len(_SLANTS)] for slant in _SLANTS]
    return [
        _Window(
            boxes.centres(np.array(face.face.box.corners)),
            slant,
            _FACE_PX / face.side,
            (_CELL_PX, _CELL_PX),
            (at % columns * _CELL_PX, at // columns * _CELL_PX),
        )
        for at, (face, slant) in enumerate(tries)
    ]


def _tiles(slant: Array, size: Array, frame: Size) -> list[_Window]:
    """The whole slanted picture, and then its overlapping parts."""
    width, height = np.ceil(abs(slant) @ size).astype(int).tolist()
    whole = views.frame_scale(frame, width, height)
    closer = min(views.tile_scale(frame, width, height, _MOST_TILES), _MOST_ZOOM)
    return [
        _Window(
            size / 2
            + np.linalg.solve(slant, boxes.centres(np.array(part)) - [width / 2, height / 2]),
            slant,
            scale,
            frame,
        )
        for scale in {whole, max(closer, whole)}
        for part in views.tile_regions((0, 0, width, height), scale, frame)
    ]
