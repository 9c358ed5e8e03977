"""Face detection."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks.accuracy.emotions import PHONE_PHOTO
from benchmarks.accuracy.labelled import files, labelled, scored, true_boxes
from benchmarks.accuracy.service import Service, as_jpeg
from gateway.analysis.pairing import corners
from gateway.evaluation.scores import LOW_SCORE
from gateway.geometry import boxes

_LEAST_SHARP_FACE_PX = 50


def score_faces(service: Service, data: Path) -> Iterator[tuple[str, float]]:
    labels = labelled(data / "faces")
    for detail, least_height in (("standard", 32), ("high", 10)):
        found = service.analyze(files(labels), features="faces", min_score=LOW_SCORE, detail=detail)
        name = f"AP50, faces of {least_height} px and up, detail={detail}"
        yield name, scored(labels, found, least_height).mean.ap50 or 0


def score_phone_faces(service: Service, data: Path) -> Iterator[tuple[str, float]]:
    """Each photo is scaled until its typical face is 160 px, and set in a 12 MP portrait."""
    labels = labelled(data / "faces")
    found: dict[str, list[bool]] = {"standard": [], "auto": [], "high": []}
    for image, file in zip(labels.images, files(labels), strict=True):
        truth = true_boxes(labels, image)
        heights = boxes.sizes(truth)[:, 1]
        if not len(truth) or np.median(heights) < _LEAST_SHARP_FACE_PX:
            continue
        zoom = PHONE_PHOTO.face / float(np.median(heights))
        portrait = Image.new("RGB", PHONE_PHOTO.size, "grey")
        portrait.paste(ImageOps.scale(Image.open(io.BytesIO(file)), zoom))
        typical = abs(heights * zoom / PHONE_PHOTO.face - 1) < 0.2
        truth = truth[typical & (truth[:, 2:] * zoom < PHONE_PHOTO.size).all(axis=1)] * zoom
        for detail, hits in found.items():
            (analysis,) = service.analyze([as_jpeg(portrait)], features="faces", detail=detail)
            hits += list((boxes.ious(truth, corners(analysis.faces or [])) > 0.3).any(axis=1))
    for detail, hits in found.items():
        yield f"share found of 160 px faces in 3024x4032, detail={detail}", float(np.mean(hits))
