"""The steps of `multiensemble_json`: an image file in, and an analysis as JSON text out."""

import base64
import binascii
import io
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import numpy as np
from PIL import Image

from gateway.analysis.findings import agreed_rotation, finished_faces
from gateway.contract.answers import FrameAnswer
from gateway.contract.card import Card
from gateway.contract.fields import FRAME, IMAGES_UINT8, TENSORS
from gateway.contract.inputs import ON_SUSPICION
from gateway.geometry.arrays import Nets, Tensors
from gateway.imaging import signatures, views
from gateway.imaging.photo_decoder import ImageFile, PixelLimits
from gateway.results import Analysis, ImageInfo, ModelId


def decode(inputs: Tensors) -> Tensors:
    picture = ImageFile(_file(inputs), PixelLimits()).decode(partial(views.frame_scale, FRAME))
    frames = np.zeros((1, *FRAME[::-1], 3), np.uint8)
    views.whole_view(picture, FRAME, "letterbox").paste_into(frames[0])
    return {IMAGES_UINT8: frames, **_about(picture.width, picture.height, picture.format)}


def unpack_for_dali(inputs: Tensors) -> Tensors:
    """A plain JPEG goes to DALI as it is. Any other file is read here, as the gateway would."""
    data = _file(inputs)
    file = ImageFile(data, PixelLimits())
    # A cut-off file would fail inside DALI, whose pipeline may not recover.
    size, image_format = file.plain_jpeg_size if data.endswith(b"\xff\xd9") else None, "jpeg"
    if size is None:
        picture, bitmap = file.decode(partial(views.frame_scale, FRAME)), io.BytesIO()
        Image.fromarray(views.whole_view(picture, FRAME, "letterbox").pixels).save(bitmap, "BMP")
        data, size, image_format = (
            bitmap.getvalue(),
            (picture.width, picture.height),
            picture.format,
        )
    return {
        "file": np.frombuffer(data, np.uint8)[None],
        "fitted_size": np.array([views.fitted_size(FRAME, *size)[::-1]], np.float32),
        **_about(*size, image_format),
    }


def _file(inputs: Tensors) -> bytes:
    """Triton's JSON requests cannot carry raw bytes, so those send base64."""
    data: bytes = inputs["image"].item()
    with suppress(binascii.Error):
        return data if signatures.image_format(data) else base64.b64decode(data, validate=True)
    return data


def _about(width: int, height: int, image_format: str) -> Tensors:
    return {
        "about": np.array([[width, height, signatures.FORMATS.index(image_format)]], np.int32),
        "retry_turned_below": np.full((1, 1), ON_SUSPICION, np.int32),
        "picture_size": np.array([views.fitted_size(FRAME, width, height)], np.int32),
    }


class Encode:
    def __init__(self, parameters: Mapping[str, str], net: Nets) -> None:
        self._card = Card.of(parameters, {})

    def __call__(self, inputs: Tensors) -> Tensors:
        width, height, image_format = inputs["about"][0].tolist()
        fitted = views.fitted_size(FRAME, width, height)
        placement = views.Placement(
            (0, 0, width, height), (fitted[0] / width, fitted[1] / height), (0, 0)
        )
        answer = FrameAnswer({n: t[0] for n, t in inputs.items() if n in TENSORS}, self._card)
        faces, bodies = answer.faces(placement), answer.bodies(placement)
        analysis = Analysis(
            request_id="",
            model=ModelId(name="multiensemble_json", version="1"),
            image=ImageInfo(
                width=width,
                height=height,
                format=signatures.FORMATS[image_format],
                rotation=agreed_rotation(faces),
            ),
            faces=finished_faces(faces, bodies),
            bodies=bodies,
            furniture=answer.furniture(placement) if "furniture_bboxes" in inputs else None,
            truncated=answer.truncated,
            warnings=[],
        )
        return {
            "json": np.array([[analysis.model_dump_json(exclude={"request_id"}).encode()]], object)
        }
