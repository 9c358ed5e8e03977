"""Emotions by `multiemotion`: ours, or a user's with the same tensors."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

import cv2
import numpy as np

from gateway.geometry.arrays import Array, Nets, Tensors
from gateway.geometry.rotation import Rotation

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
        self._chunk = int(parameters.get("faces_per_call", 12))
        self._side = int(parameters.get("crop_size", 100))

    def read(self, faces: Iterable[tuple[Array, Array, float]]) -> Iterator[Tensors]:
        """Each face is a picture with its rows first, a box, and the turn that puts it upright."""
        remaining = iter(faces)
        while crops := [self._crop(*face) for face in islice(remaining, self._chunk)]:
            answers = self._net(np.stack(crops))
            for row in range(len(crops)):
                yield {SUFFIXES[n]: t[row].ravel() for n, t in answers.items() if n in SUFFIXES}

    def _crop(self, picture: Array, box: Array, degrees: float) -> Array:
        """The face, centred on black, with its channels first and from 0 to 1."""
        (x1, y1), (x2, y2) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
        face = picture[y1:y2, x1:x2]
        face = Rotation.of(face, degrees).pixels(face)
        face = face / np.float32(255) if face.dtype == np.uint8 else face
        scale = self._side / max(face.shape[:2])
        height, width = (max(round(side * scale), 1) for side in face.shape[:2])
        face = cv2.resize(
            face, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        )
        top, left = (self._side - height) // 2, (self._side - width) // 2
        crop = np.zeros((3, self._side, self._side), np.float32)
        crop[:, top : top + height, left : left + width] = face.transpose(2, 0, 1)
        return crop
