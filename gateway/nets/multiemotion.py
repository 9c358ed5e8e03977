"""Emotions by `multiemotion`: ours, or a user's with the same tensors."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

import cv2
import numpy as np

from gateway.geometry.arrays import Array, Net, Nets, Tensors
from gateway.geometry.rotation import Rotation
from gateway.nets.inputs import each_answer

# The field table's suffix for each of the net's outputs.
SUFFIXES = {
    "action_units_classifications": "aucs",
    "basic_emotions_classifications": "becs",
    "valence": "valences",
    "arousal": "arousals",
}


class EmotionNet:
    def __init__(self, parameters: Mapping[str, str], nets: Nets) -> None:
        cv2.setNumThreads(1)  # instances are the unit of parallelism
        self._net = nets("multiemotion")
        self._parameters = parameters

    def read(self, faces: Iterable[tuple[Array, Array, float]]) -> Iterator[Tensors]:
        side = int(self._parameters.get("crop_size", 100))
        for answer in read_in_chunks(self._net, faces, side, self._parameters):
            yield {SUFFIXES[name]: t.ravel() for name, t in answer.items() if name in SUFFIXES}


def read_in_chunks(
    net: Net, faces: Iterable[tuple[Array, Array, float]], side: int, parameters: Mapping[str, str]
) -> Iterator[Tensors]:
    """Each face is a picture with its rows first, a box, and the turn that puts it upright."""
    remaining, chunk = iter(faces), int(parameters.get("faces_per_call", 12))
    while crops := [_crop(*face, side) for face in islice(remaining, chunk)]:
        yield from each_answer(net, crops)


def _crop(picture: Array, box: Array, degrees: float, side: int) -> Array:
    """The face, centred on black, with its channels first and from 0 to 1."""
    (x1, y1), (x2, y2) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
    face = picture[y1:y2, x1:x2]
    face = Rotation.of(face, degrees).pixels(face)
    face = face / np.float32(255) if face.dtype == np.uint8 else face
    scale = side / max(face.shape[:2])
    height, width = (max(round(length * scale), 1) for length in face.shape[:2])
    face = cv2.resize(
        face, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    )
    top, left = (side - height) // 2, (side - width) // 2
    crop = np.zeros((3, side, side), np.float32)
    crop[:, top : top + height, left : left + width] = face.transpose(2, 0, 1)
    return crop
