"""What the gateway writes and the steps read: frames, face crops and the optional controls."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from gateway.contract.card import Card
from gateway.contract.fields import Feature
from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Pixels, Tensors
from gateway.imaging.picture import Picture
from gateway.imaging.views import Placement, Region, View, cut
from gateway.results import Box

# The columns of the `features` input, which are also the features that a request gets by default.
FRAME_FEATURES = (Feature.FACES, Feature.EMOTIONS, Feature.BODIES, Feature.FURNITURE)
# As `retry_turned_below`: only when nobody is found, and the model suspects someone lying down.
ON_SUSPICION = -1

CROPS = "crops"
CROP_PX = 256  # of our own face model
FACES_ACROSS = 2  # a crop's side, in long sides of its face
CROP_FEATURES = (Feature.EMOTIONS, Feature.ATTRIBUTES)
# What goes with each crop, to a model that declares it.
CROP_INPUTS = {
    "face_box": ("FP32", (4,)),  # x1, y1, x2, y2 in the crop's pixels
    "picture_box": ("FP32", (4,)),  # likewise; beyond it, the crop is black
    "face_size": ("FP32", (1,)),  # the face's long side in the source's pixels
    "upright_turn": ("FP32", (1,)),  # the clockwise degrees that put the face upright
    "features": ("BOOL", (len(CROP_FEATURES),)),
}


@dataclass(frozen=True)
class Controls:
    """One image's optional inputs. `None` travels as -1, and means the model's own default."""

    features: frozenset[Feature] = frozenset(FRAME_FEATURES)
    min_score: float | None = None
    min_face_size: float | None = None  # in frame pixels
    # Also look at the frame turned each way when fewer bodies than this are found.
    retry_turned_below: int = 0  # or ON_SUSPICION
    # The width and height, from the frame's top left, beyond which there is only padding.
    picture_size: tuple[int, int] | None = None

    def tensors(self) -> Tensors:
        return {
            "features": np.array([feature in self.features for feature in FRAME_FEATURES]),
            "min_score": _threshold(self.min_score),
            "min_face_size": _threshold(self.min_face_size),
            "retry_turned_below": np.array([self.retry_turned_below], np.int32),
            "picture_size": np.array(self.picture_size or (-1, -1), np.int32),
        }

    @classmethod
    def of_row(cls, inputs: Tensors, row: int) -> Self:
        given = {name: inputs[name][row] if name in inputs else t for name, t in UNSET.items()}
        features = {f for f, on in zip(FRAME_FEATURES, given["features"], strict=True) if on}
        if Feature.EMOTIONS in features:
            features.add(Feature.FACES)
        score, size = (float(given[name][0]) for name in ("min_score", "min_face_size"))
        width, height = given["picture_size"].tolist()
        return cls(
            frozenset(features),
            score if score >= 0 else None,
            size if size >= 0 else None,
            int(given["retry_turned_below"][0]),
            (width, height) if min(width, height) > 0 else None,
        )


def _threshold(value: float | None) -> Array:
    return np.array([-1 if value is None else value], np.float32)


UNSET = Controls().tensors()


@dataclass(frozen=True)
class FaceCrop:
    """It holds no more pixels than the source has, and is enlarged only as it is written."""

    patch: View
    placement: Placement
    face: Box
    inside: Region  # the part of the crop's square that lies in the picture
    rotation: int

    @classmethod
    def cut(cls, picture: Picture, face: Box, rotation: int, side: int) -> Self:
        reach = max(face.width, face.height) * FACES_ACROSS
        square = boxes.around(boxes.centres(np.array(face.corners)), np.full(2, reach))
        inside = boxes.clipped(square, picture.width, picture.height)
        held_scale = min(side / reach, picture.pixels.shape[1] / picture.width)
        width, height = np.ceil(boxes.sizes(inside) * held_scale).astype(int).tolist()
        patch = cut(picture, tuple(inside.tolist()), (width, height), (0, 0))
        return cls(
            replace(patch, pixels=patch.pixels.copy()),  # a slice would keep the picture alive
            Placement(tuple(square.tolist()), (side / reach,) * 2, (0, 0)),
            face,
            tuple(inside.tolist()),
            rotation,
        )

    def write(self, crop: Pixels) -> None:
        x1, y1, x2, y2 = self.placement.box_to_frame(*self.patch.placement.region)
        height, width = self.patch.pixels.shape[:2]
        across, down = (x2 - x1) / width, (y2 - y1) / height
        # OpenCV counts from a pixel's centre, and we from its corner.
        matrix = np.array([[across, 0, x1 + (across - 1) / 2], [0, down, y1 + (down - 1) / 2]])
        cv2.warpAffine(self.patch.pixels, matrix, crop.shape[:2], crop, cv2.INTER_CUBIC)

    def tensors(self, features: Collection[Feature]) -> Tensors:
        numbers = {
            "face_box": self.placement.box_to_frame(*self.face.corners),
            "picture_box": self.placement.box_to_frame(*self.inside),
            "face_size": [max(self.face.width, self.face.height)],
            "upright_turn": [self.rotation],
        }
        return {name: np.array(values, np.float32) for name, values in numbers.items()} | {
            "features": np.array([feature in features for feature in CROP_FEATURES])
        }


def write_frame(view: View, card: Card, frame: Array) -> None:
    if frame.dtype == np.uint8:
        view.fill(frame, card.padding)
        return
    (left, top), (height, width) = view.placement.corner, view.pixels.shape[:2]
    channels = cv2.split(view.pixels)[:: -1 if card.channel_order == "bgr" else 1]
    for plane, channel, mean, std in zip(
        frame, channels, card.pixel_mean, card.pixel_std, strict=True
    ):
        gain, offset = np.float32(card.pixel_scale / 255 / std), np.float32(mean / std)
        if channel.shape != plane.shape:
            plane.fill(card.padding * gain)
        np.multiply(channel, gain, out=plane[top : top + height, left : left + width])
        if offset:
            plane -= offset
