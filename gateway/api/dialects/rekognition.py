"""Rekognition's `DetectFaces`. What the models did not give is left out.

AWS's clients post every operation to `/`, and name it in a header.
"""

from collections.abc import Mapping
from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, Field

from gateway.analysis.options import Options
from gateway.api.dialects.aws_protocol import MEDIA_TYPE, InS3, OtherOperation, Signature, refusal
from gateway.api.dialects.common import (
    Feeling,
    Json,
    answered,
    faces_of,
    feelings,
    parsed,
    points_of,
)
from gateway.api.image_request import deadline, image_request
from gateway.api.reading.upload import Bounds, Part
from gateway.api.services import Services, ServicesDep
from gateway.errors import ClientLeft, GatewayError, InvalidOption, MissingImage
from gateway.options import quoted
from gateway.results import Analysis, Belief, Emotion, Face, ImageInfo
from gateway.scheduling.callers import NOBODY

Attribute = Literal[
    "DEFAULT",
    "ALL",
    "AGE_RANGE",
    "BEARD",
    "EMOTIONS",
    "EYE_DIRECTION",
    "EYEGLASSES",
    "EYES_OPEN",
    "GENDER",
    "MOUTH_OPEN",
    "MUSTACHE",
    "FACE_OCCLUDED",
    "SMILE",
    "SUNGLASSES",
]

_MOST_FACES = 100
_NEVER_GIVEN = {"AGE_RANGE", "BEARD", "EYE_DIRECTION", "EYEGLASSES", "GENDER", "MUSTACHE"}
# Each attribute's member of the answer, and our field.
_BELIEFS: dict[Attribute, tuple[str, str]] = {
    "SMILE": ("Smile", "smile"),
    "EYES_OPEN": ("EyesOpen", "eyes_open"),
    "MOUTH_OPEN": ("MouthOpen", "mouth_open"),
    "SUNGLASSES": ("Sunglasses", "sunglasses"),
    "FACE_OCCLUDED": ("FaceOccluded", "covered"),
}
# Rekognition's left is the viewer's, and ours is the subject's.
_DEFAULT_LANDMARKS = {
    "eyeLeft": "right_eye",
    "eyeRight": "left_eye",
    "mouthLeft": "mouth_right",
    "mouthRight": "mouth_left",
    "nose": "nose",
}
_ALL_LANDMARKS = _DEFAULT_LANDMARKS | {
    "leftEyeBrowLeft": "right_brow_outer",
    "leftEyeBrowRight": "right_brow_inner",
    "leftEyeBrowUp": "right_brow_top",
    "rightEyeBrowLeft": "left_brow_inner",
    "rightEyeBrowRight": "left_brow_outer",
    "rightEyeBrowUp": "left_brow_top",
    "leftEyeLeft": "right_eye_outer",
    "leftEyeRight": "right_eye_inner",
    "leftEyeUp": "right_eye_top",
    "leftEyeDown": "right_eye_bottom",
    "rightEyeLeft": "left_eye_inner",
    "rightEyeRight": "left_eye_outer",
    "rightEyeUp": "left_eye_top",
    "rightEyeDown": "left_eye_bottom",
    "noseLeft": "right_nostril",
    "noseRight": "left_nostril",
    "mouthUp": "upper_lip",
    "mouthDown": "lower_lip",
    "upperJawlineLeft": "right_jaw_top",
    "midJawlineLeft": "right_jaw_middle",
    "chinBottom": "chin",
    "midJawlineRight": "left_jaw_middle",
    "upperJawlineRight": "left_jaw_top",
}
_EMOTIONS: dict[Feeling, str] = {
    "neutral": "CALM",
    "happiness": "HAPPY",
    "surprise": "SURPRISED",
    "sadness": "SAD",
    "anger": "ANGRY",
    "disgust": "DISGUSTED",
    "fear": "FEAR",
    "other": "UNKNOWN",
}

router = APIRouter(include_in_schema=False)


class Image(BaseModel):
    base64: bytes | None = Field(None, alias="Bytes")
    s3_object: object = Field(None, alias="S3Object")

    def part(self) -> Part:
        if self.s3_object is not None:
            raise InS3("Image.S3Object is not supported; send the file as Image.Bytes.")
        if not self.base64:
            raise MissingImage("The request has no image; send the file as Image.Bytes.")
        return Part(self.base64, is_text=True)


class DetectFaces(BaseModel):
    image: Image = Field(alias="Image")
    attributes: frozenset[Attribute] | None = Field(None, alias="Attributes")

    def wants(self, attribute: Attribute) -> bool:
        return not {attribute, "ALL"}.isdisjoint(self.attributes or ())

    def refuse_what_is_lacking(self, provenance: Mapping[str, str]) -> None:
        """An answer that left it out would pass a check that was meant to refuse someone."""
        fields = {name: field for name, (_, field) in _BELIEFS.items()} | {"EMOTIONS": "emotion"}
        absent = {name for name, field in fields.items() if provenance[field] == "unavailable"}
        if lacking := sorted((_NEVER_GIVEN | absent).intersection(self.attributes or ())):
            raise InvalidOption(
                f"This gateway cannot give {', '.join(lacking)}; take that out of Attributes. "
                "ALL gives what it has."
            )

    @property
    def options(self) -> Options:
        """Pose and quality are in every answer."""
        emotions = ["emotions"] if self.wants("EMOTIONS") else []
        return Options.parse({"features": ["faces", "attributes", *emotions]})


def detected_faces(analysis: Analysis, asked: DetectFaces) -> Json:
    faces = sorted(faces_of(analysis), key=lambda face: -face.box.width * face.box.height)
    return {"FaceDetails": [_detail(face, analysis.image, asked) for face in faces[:_MOST_FACES]]}


def _detail(face: Face, image: ImageInfo, asked: DetectFaces) -> Json:
    box, names = face.box, _ALL_LANDMARKS if asked.wants("ALL") else _DEFAULT_LANDMARKS
    detail: Json = {
        "BoundingBox": {
            "Width": _share(box.width, image.width),
            "Height": _share(box.height, image.height),
            "Left": _share(box.x1, image.width),
            "Top": _share(box.y1, image.height),
        },
        "Confidence": _percent(face.score),
        "Landmarks": [
            {"Type": name, "X": _share(point.x, image.width), "Y": _share(point.y, image.height)}
            for name, point in points_of(face, names).items()
        ],
    }
    if pose := face.pose:
        detail["Pose"] = {"Roll": pose.roll, "Yaw": pose.yaw, "Pitch": pose.pitch}
    if quality := face.quality:
        detail["Quality"] = {
            "Brightness": _percent(quality.brightness),
            "Sharpness": _percent(quality.sharpness),
        }
    for attribute, (member, field) in _BELIEFS.items():
        belief: Belief | None = getattr(face, field)
        if attribute == "SUNGLASSES" and face.covered and not belief:  # the protocol has no null
            belief = Belief(value=face.covered.value, score=0.5)
        if belief and asked.wants(attribute):
            sureness = belief.score if belief.value else 1 - belief.score
            detail[member] = {"Value": belief.value, "Confidence": _percent(sureness)}
    if asked.wants("EMOTIONS"):
        detail["Emotions"] = _emotions(face.emotion)
    return detail


def _emotions(emotion: Emotion | None) -> list[Json]:
    """Never empty, since callers take the first."""
    scores = feelings(emotion) or {"other": 0.0}
    best_first = sorted(scores, key=lambda feeling: -scores[feeling])
    return [{"Type": _EMOTIONS[name], "Confidence": _percent(scores[name])} for name in best_first]


def _share(pixels: float, side: int) -> float:
    return round(pixels / side, 7)


def _percent(score: float) -> float:
    return round(100 * min(max(score, 0.0), 1.0), 4)


@router.post("/")
async def rekognition(http: Request, services: ServicesDep) -> Response:
    if "x-amz-target" not in http.headers:
        raise HTTPException(405, headers={"Allow": "GET"})
    try:
        return await _detect_faces(http, services)
    except ClientLeft:
        raise
    except GatewayError as error:
        return refusal(error)


async def _detect_faces(http: Request, services: Services) -> Response:
    settings, keys = services.settings, services.keys
    signature = Signature.of(http, keys) if keys.required else None
    if (target := http.headers["x-amz-target"]) != "RekognitionService.DetectFaces":
        raise OtherOperation(f"{quoted(target)} is not supported; only DetectFaces is.")
    bounds = Bounds(1, settings.max_image_bytes, settings.max_image_bytes)
    async with image_request(http, NOBODY if signature else keys.identify(http)) as request:
        body = await request.text(bounds, as_sent=True)
        if signature:
            await signature.verify(http, body)
            request.caller = keys.vouch_for(http, signature.key_name)
        asked = await parsed(body, DetectFaces)
        del body
        part = asked.image.part()
        async with request.working(images=1), deadline(settings.deadline_s):
            ensemble = await services.analyzer.loader.ensemble(None)
            asked.refuse_what_is_lacking(ensemble.contract.provenance)
            analysis = await request.analyze(await request.load(part), asked.options)
    headers = {"x-amzn-RequestId": analysis.request_id}
    return await answered(lambda: detected_faces(analysis, asked), MEDIA_TYPE, headers)
