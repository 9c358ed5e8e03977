"""An analysis as `AnnotateImageResponse`. What the models did not give is left out or UNKNOWN.

The enums are those of `image_annotator.proto`.
"""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from gateway.api.dialects.common import Json, faces_of, feelings, points_of
from gateway.geometry import boxes
from gateway.geometry.arrays import Array
from gateway.geometry.rotation import Rotation
from gateway.results import Analysis, Face, ImageInfo

Spelling = Callable[[IntEnum], int | str]

_HEAD_MARGINS = (-0.2, -0.28, 0.2, 0.06)  # for hair and ears, in the face's own width and height


class FeatureType(IntEnum):
    TYPE_UNSPECIFIED = 0
    FACE_DETECTION = 1
    LANDMARK_DETECTION = 2
    LOGO_DETECTION = 3
    LABEL_DETECTION = 4
    TEXT_DETECTION = 5
    SAFE_SEARCH_DETECTION = 6
    IMAGE_PROPERTIES = 7
    CROP_HINTS = 9
    WEB_DETECTION = 10
    DOCUMENT_TEXT_DETECTION = 11
    PRODUCT_SEARCH = 12
    OBJECT_LOCALIZATION = 19


class Likelihood(IntEnum):
    UNKNOWN = 0
    VERY_UNLIKELY = 1
    UNLIKELY = 2
    POSSIBLE = 3
    LIKELY = 4
    VERY_LIKELY = 5


class Landmark(IntEnum):
    """Less the ears and the pupils, which we do not find."""

    LEFT_EYE = 1
    RIGHT_EYE = 2
    LEFT_OF_LEFT_EYEBROW = 3
    RIGHT_OF_LEFT_EYEBROW = 4
    LEFT_OF_RIGHT_EYEBROW = 5
    RIGHT_OF_RIGHT_EYEBROW = 6
    MIDPOINT_BETWEEN_EYES = 7
    NOSE_TIP = 8
    UPPER_LIP = 9
    LOWER_LIP = 10
    MOUTH_LEFT = 11
    MOUTH_RIGHT = 12
    MOUTH_CENTER = 13
    NOSE_BOTTOM_RIGHT = 14
    NOSE_BOTTOM_LEFT = 15
    NOSE_BOTTOM_CENTER = 16
    LEFT_EYE_TOP_BOUNDARY = 17
    LEFT_EYE_RIGHT_CORNER = 18
    LEFT_EYE_BOTTOM_BOUNDARY = 19
    LEFT_EYE_LEFT_CORNER = 20
    RIGHT_EYE_TOP_BOUNDARY = 21
    RIGHT_EYE_RIGHT_CORNER = 22
    RIGHT_EYE_BOTTOM_BOUNDARY = 23
    RIGHT_EYE_LEFT_CORNER = 24
    LEFT_EYEBROW_UPPER_MIDPOINT = 25
    RIGHT_EYEBROW_UPPER_MIDPOINT = 26
    FOREHEAD_GLABELLA = 31
    CHIN_GNATHION = 32
    CHIN_LEFT_GONION = 33
    CHIN_RIGHT_GONION = 34
    LEFT_CHEEK_CENTER = 35
    RIGHT_CHEEK_CENTER = 36


# Google's left is the viewer's, and ours is the subject's.
_LANDMARKS = {
    Landmark.LEFT_EYE: "right_eye",
    Landmark.RIGHT_EYE: "left_eye",
    Landmark.LEFT_OF_LEFT_EYEBROW: "right_brow_outer",
    Landmark.RIGHT_OF_LEFT_EYEBROW: "right_brow_inner",
    Landmark.LEFT_OF_RIGHT_EYEBROW: "left_brow_inner",
    Landmark.RIGHT_OF_RIGHT_EYEBROW: "left_brow_outer",
    Landmark.MIDPOINT_BETWEEN_EYES: "nose_bridge",
    Landmark.NOSE_TIP: "nose",
    Landmark.UPPER_LIP: "upper_lip",
    Landmark.LOWER_LIP: "lower_lip",
    Landmark.MOUTH_LEFT: "mouth_right",
    Landmark.MOUTH_RIGHT: "mouth_left",
    Landmark.MOUTH_CENTER: "mouth_centre",
    Landmark.NOSE_BOTTOM_RIGHT: "left_nostril",
    Landmark.NOSE_BOTTOM_LEFT: "right_nostril",
    Landmark.NOSE_BOTTOM_CENTER: "nose_bottom",
    Landmark.LEFT_EYE_TOP_BOUNDARY: "right_eye_top",
    Landmark.LEFT_EYE_RIGHT_CORNER: "right_eye_inner",
    Landmark.LEFT_EYE_BOTTOM_BOUNDARY: "right_eye_bottom",
    Landmark.LEFT_EYE_LEFT_CORNER: "right_eye_outer",
    Landmark.RIGHT_EYE_TOP_BOUNDARY: "left_eye_top",
    Landmark.RIGHT_EYE_RIGHT_CORNER: "left_eye_outer",
    Landmark.RIGHT_EYE_BOTTOM_BOUNDARY: "left_eye_bottom",
    Landmark.RIGHT_EYE_LEFT_CORNER: "left_eye_inner",
    Landmark.LEFT_EYEBROW_UPPER_MIDPOINT: "right_brow_top",
    Landmark.RIGHT_EYEBROW_UPPER_MIDPOINT: "left_brow_top",
    Landmark.FOREHEAD_GLABELLA: "glabella",
    Landmark.CHIN_GNATHION: "chin",
    Landmark.CHIN_LEFT_GONION: "right_jaw_middle",
    Landmark.CHIN_RIGHT_GONION: "left_jaw_middle",
    Landmark.LEFT_CHEEK_CENTER: "right_cheek",
    Landmark.RIGHT_CHEEK_CENTER: "left_cheek",
}


def annotated(analysis: Analysis, max_results: int, spelled: Spelling) -> Json:
    faces = [_annotation(f, analysis.image, spelled) for f in faces_of(analysis)[:max_results]]
    return {"faceAnnotations": faces} if faces else {}


def _polygon(box: Array) -> Json:
    x1, y1, x2, y2 = map(round, box.tolist())
    return {"vertices": [{"x": x, "y": y} for x, y in ((x1, y1), (x2, y1), (x2, y2), (x1, y2))]}


def _annotation(face: Face, image: ImageInfo, spelled: Spelling) -> Json:
    box, turn = np.array(face.box.corners), Rotation(face.rotation or 0, image.width, image.height)
    upright = turn.boxes(box)
    head = turn.back.boxes(upright + np.tile(boxes.sizes(upright), 2) * _HEAD_MARGINS)
    annotation: Json = {
        "boundingPoly": _polygon(boxes.clipped(head, image.width, image.height)),
        "fdBoundingPoly": _polygon(box),
        "landmarks": [
            {"type": spelled(kind), "position": {"x": point.x, "y": point.y}}
            for kind, point in points_of(face, _LANDMARKS).items()
        ],
        "detectionConfidence": face.score,
    }
    if pose := face.pose:
        annotation |= {"rollAngle": pose.roll, "panAngle": pose.yaw, "tiltAngle": pose.pitch}
    scores = feelings(face.emotion)
    likelihoods = {
        "joyLikelihood": _of_score(scores.get("happiness")),
        "sorrowLikelihood": _of_score(scores.get("sadness")),
        "angerLikelihood": _of_score(scores.get("anger")),
        "surpriseLikelihood": _of_score(scores.get("surprise")),
        "underExposedLikelihood": _of_problem(face, "too_dark"),
        "blurredLikelihood": _of_problem(face, "blurred"),
        "headwearLikelihood": Likelihood.UNKNOWN,
    }
    return annotation | {name: spelled(value) for name, value in likelihoods.items()}


def _of_score(score: float | None) -> Likelihood:
    """Each of the five steps takes a fifth of the scores."""
    if score is None:
        return Likelihood.UNKNOWN
    return Likelihood(1 + sum(score >= step for step in (0.2, 0.4, 0.6, 0.8)))


def _of_problem(face: Face, problem: str) -> Likelihood:
    if face.quality is None or face.problems is None:
        return Likelihood.UNKNOWN
    return Likelihood.LIKELY if problem in face.problems else Likelihood.VERY_UNLIKELY
