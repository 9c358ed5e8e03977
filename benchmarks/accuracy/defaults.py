"""What a photo gets with no option set: small faces, false ones, and who has fallen."""

import io
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks.accuracy.attributes import Scores, held_out
from benchmarks.accuracy.labelled import files, in_the_frame, labelled, true_boxes
from benchmarks.accuracy.service import Service, as_jpeg
from benchmarks.falls.clips import Condition, read_clips
from gateway.analysis.pairing import corners
from gateway.evaluation.labels import Annotation
from gateway.geometry import boxes
from gateway.geometry.arrays import Array
from gateway.results import Analysis, Face

_TWELVE_MP, _CROWD = (4032, 4032), 10
_UNCHECKED, _DEFAULT_SCORE = 0.19, 0.6  # below 0.2, no face is checked
_LARGE_FRAME_PX = 32


def _at_12_mp(file: bytes) -> bytes:
    return as_jpeg(ImageOps.contain(Image.open(io.BytesIO(file)), _TWELVE_MP))


def _hits(truth: Array, faces: list[Face] | None) -> Array:
    hits: Array = (boxes.ious(truth, corners(faces or [])) > 0.3).any(axis=1)
    return hits


def score_crowds(service: Service, data: Path) -> Scores:
    labels = labelled(data / "faces", service.half)
    found = dict.fromkeys(("standard", "auto", "high"), 0)
    large = [Path(row["file"]).read_bytes() for row in held_out(data, "smile", service.half)[:20]]
    for image, file in zip(labels.images, files(labels), strict=True):
        heights = in_the_frame(image, boxes.sizes(truth := true_boxes(labels, image))[:, 1])
        if len(truth) and heights.min() >= _LARGE_FRAME_PX:
            large.append(file)
        if len(truth) >= _CROWD:
            photo = _at_12_mp(file)
            for detail in found:
                (analysis,) = service.analyze([photo], features="faces", detail=detail)
                zoom = analysis.image.width / (image.width or 1)
                found[detail] += int(_hits(truth * zoom, analysis.faces).sum())
    for detail, count in found.items():
        yield f"labelled faces found in crowds at 12 MP, detail={detail}", count
    seconds = dict.fromkeys(("standard", "auto"), 0.0)
    for turn, photo in enumerate(map(_at_12_mp, large)):
        for detail in sorted(seconds, reverse=turn % 2 == 0):
            started = time.perf_counter()
            list(service.analyze([photo], features="emotions", detail=detail))
            seconds[detail] += time.perf_counter() - started
    ratio = seconds["auto"] / seconds["standard"]
    yield f"time of auto over standard, {len(large)} portraits and groups of large faces", ratio


def _is_on_nobody(face: Face, people: list[Annotation]) -> bool:
    """It is in no person's box, or only in those of people whose heads are labelled elsewhere."""
    box = np.array(face.box.corners)
    for annotation in people:
        head = np.reshape(annotation.keypoints or [0] * 15, (-1, 3))[:5]
        apart = np.linalg.norm(head[head[:, 2] > 0, :2] - boxes.centres(box), axis=1)
        is_inside = boxes.shares_inside(box[None], np.array([annotation.corners]))[0, 0] > 0.3
        if is_inside and (not len(apart) or apart.min() < 1.5 * boxes.long_sides(box)):
            return False
    return True


def score_false_faces(service: Service, data: Path) -> Scores:
    """COCO leaves some people and portraits unlabelled, so look at what it lists."""
    labels = labelled(data / "coco", service.half).only(["person"])
    for name, options in (("unchecked", {"min_score": _UNCHECKED}), ("by default", {})):
        found = service.analyze(files(labels), features="faces", **options)
        wrong = [
            Path(image.file_name).stem.lstrip("0")
            for image, analysis in zip(labels.images, found, strict=True)
            if any(
                face.score >= _DEFAULT_SCORE and _is_on_nobody(face, labels.annotations(image))
                for face in analysis.faces or []
            )
        ]
        yield f"of {len(labels.images)} photos have a face on nobody, {name}: {wrong}", len(wrong)
    labels, before, lost = labelled(data / "faces", service.half), 0, 0
    unchecked, checked = (
        list(service.analyze(files(labels), features="faces", detail="standard", **options))
        for options in ({"min_score": _UNCHECKED}, {})
    )
    for image, every, kept in zip(labels.images, unchecked, checked, strict=True):
        truth = true_boxes(labels, image)
        truth = truth[_hits(truth, [f for f in every.faces or [] if f.score >= _DEFAULT_SCORE])]
        before, lost = before + len(truth), lost + int((~_hits(truth, kept.faces)).sum())
    yield f"of {before} real faces are lost to the check", lost


def _has_fallen(analysis: Analysis) -> bool:
    return any(body.fall and body.fall.fallen for body in analysis.bodies or [])


def _last_frames(data: Path, *, in_bed: bool, set_aside: bool) -> Iterator[bytes]:
    for clip in read_clips(data, "t2v"):
        if clip.held_out == set_aside and in_bed == (clip.fall_start_s is None):
            *_, (_, picture) = clip.frames(Condition(fps=2))
            yield as_jpeg(Image.fromarray(picture.pixels))


def score_fallen(service: Service, data: Path) -> Scores:
    for name, in_bed in (("in bed", True), ("on the floor by a bed", False)):
        frames = _last_frames(data, in_bed=in_bed, set_aside=bool(service.half.start))
        fallen = list(map(_has_fallen, service.analyze(frames)))
        yield f"of {len(fallen)} people {name} are called fallen", sum(fallen)
    labels = labelled(data / "coco", service.half)
    upright = zip(files(labels), service.analyze(files(labels), features="bodies"), strict=True)
    photos = [file for file, analysis in upright if analysis.bodies and not _has_fallen(analysis)]
    turned = (
        as_jpeg(Image.open(io.BytesIO(file)).rotate(degrees, expand=True))
        for file in photos
        for degrees in (90, 270)
    )
    fallen = list(map(_has_fallen, service.analyze(turned, features="bodies")))
    yield f"of {len(fallen)} sideways photos have someone called fallen", sum(fallen)
