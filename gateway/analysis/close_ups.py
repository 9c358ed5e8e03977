"""The second stage: faces are cut from the image, for what a frame cannot show of them."""

import numpy as np

from gateway.analysis.findings import FoundFace, is_readable
from gateway.analysis.pairing import corners
from gateway.analysis.request_image import RequestImage
from gateway.backend.ensemble import Ensemble
from gateway.contract.answers import FrameAnswer, with_close_up
from gateway.contract.fields import RAW_FACE, Feature
from gateway.contract.inputs import CROP_PX, FACES_ACROSS, Controls
from gateway.geometry import boxes
from gateway.imaging.picture import Picture
from gateway.imaging.views import Placement, Size, View, cut
from gateway.results import Face

FACE_PX = 64
_CELL_PX = 135

# The face was found once already, so a low score is enough to find it in its close-up.
_SHEET_CONTROLS = Controls(frozenset({Feature.FACES, Feature.EMOTIONS}), min_score=0.3)


class ContactSheet:
    def __init__(self, picture: Picture, found_faces: list[FoundFace], frame: Size) -> None:
        self._cells: list[tuple[FoundFace, Placement]] = []
        pixels, side = np.zeros((*frame[::-1], 3), np.uint8), min(_CELL_PX, *frame)
        for index, found_face in enumerate(found_faces):
            scale = FACE_PX / found_face.side
            centre = boxes.centres(np.array(found_face.face.box.corners))
            square = boxes.around(centre, np.full(2, side / scale))
            region = boxes.clipped(square, picture.width, picture.height)
            width, height = np.clip(boxes.sizes(region) * scale, 1, side).astype(int).tolist()
            row, column = divmod(index, frame[0] // side)
            cell = cut(picture, tuple(region), (width, height), (column * side, row * side))
            cell.paste_into(pixels)
            self._cells.append((found_face, cell.placement))
        self.view = View(pixels, Placement((0, 0, *frame), (1, 1), (0, 0)))

    @classmethod
    def all_of(
        cls, picture: Picture, found_faces: list[FoundFace], frame: Size
    ) -> list["ContactSheet"]:
        side = min(_CELL_PX, *frame)
        capacity = (frame[0] // side) * (frame[1] // side)
        starts = range(0, len(found_faces), capacity)
        return [cls(picture, found_faces[start : start + capacity], frame) for start in starts]

    def found_again(self, answer: FrameAnswer) -> list[Face | None]:
        """Each face as it was found in its cell, or None."""
        found = []
        for found_face, placement in self._cells:
            again = answer.faces(placement)
            overlaps = boxes.ious(corners([found_face.face]), corners(again))[0]
            found.append(again[overlaps.argmax()] if overlaps.max(initial=0) > 0.3 else None)
        return found

    def improve_faces(self, answer: FrameAnswer) -> None:
        """Give each face its close-up's reading. One that was not found again keeps its own."""
        for (found_face, _), again in zip(self._cells, self.found_again(answer), strict=True):
            if again:
                read = {"emotion": again.emotion, "landmarks": again.landmarks}
                found_face.improve(found_face.face.model_copy(update=read))


async def read_close_ups(
    image: RequestImage,
    ensemble: Ensemble,
    found_faces: list[FoundFace],
    wanted: frozenset[Feature],
) -> None:
    always, when_small = (wanted & features for features in ensemble.contract.close_up_features)

    def to_read(found_face: FoundFace) -> frozenset[Feature]:
        again = when_small | {Feature.FACES} if when_small and found_face.wants_close_up else ()
        return frozenset({*again, *(always if is_readable(found_face.face) else ())})

    if unread := dict.fromkeys(n.removeprefix(RAW_FACE) for n in ensemble.contract.face_extras):
        for found_face in found_faces:
            found_face.face.extra = unread | (found_face.face.extra or {})
    if not (chosen := list(filter(to_read, found_faces))):
        return
    sides = (min(found_face.side * FACES_ACROSS, CROP_PX) for found_face in chosen)
    async with image.crops(sides):
        await _read(image, ensemble, chosen, list(map(to_read, chosen)))


async def _read(
    image: RequestImage,
    ensemble: Ensemble,
    chosen: list[FoundFace],
    features: list[frozenset[Feature]],
) -> None:
    contract = ensemble.contract
    face_px = CROP_PX / FACES_ACROSS if ensemble.face_model else FACE_PX
    scale = face_px / min(found_face.side for found_face in chosen)
    if ensemble.face_model:
        crops = await image.read(
            lambda *_: scale,
            lambda p: [contract.crop(p, s.face.box, s.face.rotation or 0) for s in chosen],
        )
        asked = list(zip(crops, features, strict=True))
        readings = await ensemble.read_faces(image.job, asked)
        for found_face, crop, tensors in zip(chosen, crops, readings, strict=True):
            found_face.improve(
                with_close_up(found_face.face, tensors, contract.card, crop.placement)
            )
    else:
        sheets = await image.read(
            lambda *_: scale, lambda p: ContactSheet.all_of(p, chosen, contract.frame_size)
        )
        answers = await ensemble.look_at(image.job, [(s.view, _SHEET_CONTROLS) for s in sheets])
        for sheet, answer in zip(sheets, answers, strict=True):
            sheet.improve_faces(answer)
