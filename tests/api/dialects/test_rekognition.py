"""boto3 against the gateway."""

import base64
import json
import socket
from datetime import UTC, datetime, timedelta
from typing import get_args

import botocore.auth
import pytest
from botocore import UNSIGNED
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError
from botocore.validate import ParamValidator
from PIL import Image
from pytest import approx

from gateway.api.dialects.rekognition import Attribute
from tests.support.clouds import KEYS, TWO_FACES, rekognition
from tests.support.images import CREW, FAIL, SLOW, crew, grid, painted, saved, stored_as
from tests.support.repositories import holding
from tests.support.service import eventually, refusal

DEFAULTS = {"BoundingBox", "Confidence", "Landmarks", "Pose", "Quality"}
ON_REQUEST = {
    "EMOTIONS": "Emotions",
    "SMILE": "Smile",
    "EYES_OPEN": "EyesOpen",
    "MOUTH_OPEN": "MouthOpen",
    "SUNGLASSES": "Sunglasses",
    "FACE_OCCLUDED": "FaceOccluded",
}
TARGET = {"X-Amz-Target": "RekognitionService.DetectFaces"}
BODY = json.dumps({"Image": {"Bytes": base64.b64encode(TWO_FACES).decode()}})


def detect(client, image=TWO_FACES, *attributes):
    return client.detect_faces(Image={"Bytes": image}, Attributes=attributes)["FaceDetails"]


def error_of(call, *arguments, **keywords):
    with pytest.raises(ClientError) as raised:
        call(*arguments, **keywords)
    return raised.value.response["Error"]


def signed(url, body=BODY, service="rekognition", **headers):
    request = AWSRequest("POST", url, TARGET | headers, body.encode())
    botocore.auth.SigV4Auth(Credentials("web", KEYS["web"]), service, "x").add_auth(request)
    return dict(request.headers)


def mismatches(value, shape):
    """What botocore's validator leaves out: enums and upper bounds."""
    if shape.type_name == "structure":
        return [bad for name in value for bad in mismatches(value[name], shape.members[name])]
    if shape.type_name == "list":
        return [bad for item in value for bad in mismatches(item, shape.member)]
    if shape.type_name == "string":
        return [] if value in shape.enum else [value]
    return [value] if value > shape.metadata.get("max", value) else []


def test_the_answer_agrees_with_analyze_and_fits_the_service_model(api):
    client, photo = rekognition(api.url), CREW.read_bytes()
    ours = api.analyze(photo, features="emotions,attributes")
    details = detect(client, photo, "ALL")

    areas = [d["BoundingBox"]["Width"] * d["BoundingBox"]["Height"] for d in details]
    assert (len(details), areas) == (3, sorted(areas, reverse=True))
    width, height = ours["image"]["width"], ours["image"]["height"]
    details.sort(key=lambda detail: detail["BoundingBox"]["Left"])
    for detail, face in zip(
        details, sorted(ours["faces"], key=lambda face: face["box"]["x1"]), strict=True
    ):
        x1, y1, x2, y2 = face["box"].values()
        box = {"Left": x1 / width, "Top": y1 / height}
        box |= {"Width": (x2 - x1) / width, "Height": (y2 - y1) / height}
        assert detail["BoundingBox"] == approx(box, abs=1e-6)
        assert detail["Confidence"] == approx(100 * face["score"])
        assert detail["Pose"] == {name.title(): angle for name, angle in face["pose"].items()}
        assert detail["Quality"] == approx({k.title(): 100 * v for k, v in face["quality"].items()})
        for name in ("smile", "eyes_open", "mouth_open"):
            value, score = face[name]["value"], face[name]["score"]
            assert detail[ON_REQUEST[name.upper()]] == {
                "Value": value,
                "Confidence": approx(100 * (score if value else 1 - score)),
            }
        scores = sorted((100 * score for score in face["emotion"]["scores"].values()), reverse=True)
        assert [emotion["Confidence"] for emotion in detail["Emotions"]] == approx(scores)
        happy = next(emotion for emotion in detail["Emotions"] if emotion["Type"] == "HAPPY")
        assert happy["Confidence"] == approx(100 * face["emotion"]["scores"]["happiness"])
        eye = face["landmarks"]["right_eye"]
        assert detail["Landmarks"][0] == {
            "Type": "eyeLeft",
            "X": approx(eye["x"] / width, abs=1e-6),
            "Y": approx(eye["y"] / height, abs=1e-6),
        }

    # boto3 drops members that it does not know, so the model reads the answer as it was sent.
    asked = {"Image": {"Bytes": base64.b64encode(photo).decode()}, "Attributes": ["ALL"]}
    raw = api.post("/", json=asked, headers=TARGET).json()
    shape = client.meta.service_model.operation_model("DetectFaces").output_shape
    assert ParamValidator().validate(raw, shape).generate_report() == ""
    assert mismatches(raw, shape) == []


def test_left_is_the_viewers_and_only_the_pupils_are_missing(api):
    client = rekognition(api.url)
    names = client.meta.service_model.shape_for("LandmarkType").enum
    for detail in detect(client, CREW.read_bytes(), "ALL"):
        x, y = ({mark["Type"]: mark[axis] for mark in detail["Landmarks"]} for axis in "XY")
        assert set(names) - set(x) == {"leftPupil", "rightPupil"}
        for axis, order in [
            (x, "leftEyeLeft eyeLeft leftEyeRight rightEyeLeft eyeRight rightEyeRight"),
            (x, "leftEyeBrowLeft leftEyeBrowUp leftEyeBrowRight rightEyeBrowLeft"),
            (x, "rightEyeBrowLeft rightEyeBrowUp rightEyeBrowRight"),
            (x, "upperJawlineLeft noseLeft nose noseRight upperJawlineRight"),
            (x, "midJawlineLeft mouthLeft mouthUp mouthRight midJawlineRight"),
            (y, "leftEyeBrowUp leftEyeUp leftEyeDown nose mouthUp mouthDown chinBottom"),
            (y, "rightEyeUp rightEyeDown"),
            (y, "upperJawlineLeft midJawlineLeft chinBottom"),
        ]:
            assert sorted(order.split(), key=axis.get) == order.split()


def test_each_attribute_adds_its_own_member_or_is_refused(api):
    client, face = rekognition(api.url), saved(crew().crop((370, 130, 490, 270)))
    every = client.meta.service_model.shape_for("Attribute").enum
    assert set(get_args(Attribute)) == set(every)

    (default,) = client.detect_faces(Image={"Bytes": face})["FaceDetails"]
    assert set(default) == DEFAULTS
    five = ["eyeLeft", "eyeRight", "mouthLeft", "mouthRight", "nose"]
    assert [mark["Type"] for mark in default["Landmarks"]] == five
    for lacking in set(every) - {"ALL", "DEFAULT", *ON_REQUEST}:
        assert lacking in error_of(detect, client, face, "ALL", lacking)["Message"]
    for attribute, member in ON_REQUEST.items():
        assert set(detect(client, face, attribute)[0]) == DEFAULTS | {member}
    assert set(detect(client, face, "ALL", "DEFAULT")[0]) == DEFAULTS | set(ON_REQUEST.values())


def test_a_head_that_leans_clockwise_has_a_roll_above_zero(api):
    client, face = rekognition(api.url), crew().crop((350, 120, 510, 280))
    level, leaning = (
        detect(client, saved(face.rotate(angle, Image.BICUBIC)))[0]["Pose"]["Roll"]
        for angle in (0, -20)
    )
    assert leaning - level == approx(20, abs=5)


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_boxes_are_shares_of_the_upright_picture_largest_first(plain, orientation):
    photo = stored_as(painted(faces=[(72, 81, 144, 162), (360, 81, 540, 324)]), orientation)
    answer = rekognition(plain.url).detect_faces(Image={"Bytes": photo})

    assert [detail["BoundingBox"] for detail in answer["FaceDetails"]] == [
        approx({"Left": 0.5, "Top": 0.2, "Width": 0.25, "Height": 0.6}, abs=0.01),
        approx({"Left": 0.1, "Top": 0.2, "Width": 0.1, "Height": 0.2}, abs=0.01),
    ]
    assert "OrientationCorrection" not in answer
    metadata = answer["ResponseMetadata"]
    assert metadata["RequestId"] == metadata["HTTPHeaders"]["x-request-id"]


def test_what_a_model_cannot_give_is_left_out_and_a_crowd_is_cut_to_100(plain):
    details = detect(rekognition(plain.url), saved(painted(faces=grid(110))), "ALL")
    assert len(details) == 100
    assert set(details[0]) == {"BoundingBox", "Confidence", "Landmarks", "Emotions"}
    assert details[0]["Landmarks"] == []
    assert [emotion["Type"] for emotion in details[0]["Emotions"]] == ["UNKNOWN"]
    assert detect(rekognition(plain.url), saved(painted())) == []
    refused = error_of(detect, rekognition(plain.url), TWO_FACES, "FACE_OCCLUDED")
    assert "cannot give FACE_OCCLUDED" in refused["Message"]


@pytest.mark.parametrize(
    ("image", "name", "words"),
    [
        ({"Bytes": b"%PDF-1.7\n\xff"}, "InvalidImageFormatException", "PDF"),
        ({"Bytes": TWO_FACES[:200]}, "InvalidImageFormatException", "cut off"),
        ({"Bytes": TWO_FACES + bytes(100_000)}, "ImageTooLargeException", "limit"),
        ({"Bytes": bytes(4_000_000)}, "ImageTooLargeException", "limit"),
        ({"S3Object": {"Bucket": "mine", "Name": "a"}}, "InvalidS3ObjectException", "S3Object"),
        ({}, "InvalidParameterException", "Image.Bytes"),
        ({"Bytes": saved(painted(mark=FAIL))}, "InternalServerError", "model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_image_raises_the_sdks_own_exception(keyed, image, name, words):
    client = rekognition(keyed.url)
    with pytest.raises(getattr(client.exceptions, name), match=words):
        client.detect_faces(Image=image)


def test_other_operations_and_attributes_are_refused_by_name(keyed):
    client = rekognition(keyed.url)
    labels = error_of(client.detect_labels, Image={"Bytes": TWO_FACES})
    assert labels["Code"] == "UnknownOperationException"
    assert "DetectLabels" in labels["Message"]
    with pytest.raises(client.exceptions.InvalidParameterException, match="Attributes"):
        detect(client, TWO_FACES, "HEIGHT")
    assert refusal(keyed.post("/", content=BODY)) == (405, "method_not_allowed")


@pytest.mark.parametrize("name", KEYS)
@pytest.mark.parametrize("sub_path", ["", "/vision", "/vision/"])
def test_each_key_signs_with_or_without_the_sub_path(keyed, name, sub_path):
    assert len(detect(rekognition(keyed.url + sub_path, name, KEYS[name]))) == 2


@pytest.mark.parametrize("path", ["/vision", "/vision/"])
@pytest.mark.parametrize("host_header", ["Host", "X-Forwarded-Host"])
def test_a_signature_survives_a_proxy_that_takes_the_sub_path_off(keyed, path, host_header):
    headers = signed(f"https://proxy.test:8443{path}") | {host_header: "proxy.test:8443"}
    assert keyed.post("/", content=BODY, headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("credentials", "code"),
    [
        ({"secret": KEYS["ios"]}, "InvalidSignatureException"),
        ({"name": "AKIAEXAMPLE"}, "UnrecognizedClientException"),
        ({"signature_version": UNSIGNED}, "MissingAuthenticationTokenException"),
    ],
)
def test_wrong_credentials_get_amazons_errors(keyed, credentials, code):
    assert error_of(detect, rekognition(keyed.url, **credentials))["Code"] == code
    assert not any(secret in keyed.log for secret in KEYS.values())


def test_the_signature_covers_the_body_as_received_the_query_and_the_headers(keyed):
    def answer(headers, body=BODY, path="/"):
        return keyed.post(path, content=body, headers=headers).json().get("__type", "faces")

    url, wrong = f"{keyed.url}/", "InvalidSignatureException"
    assert answer(signed(f"{url}?b=%20&a=1", Note="a  b"), path="/?b=%20&a=1") == "faces"
    assert answer(signed(url), BODY + " ") == wrong
    assert answer(signed(url, **{"X-Amz-Content-SHA256": "0" * 64})) == wrong
    assert answer(signed(url), path="/?a=1") == wrong
    assert answer(signed(url, Note="a") | {"Note": "b"}) == wrong
    assert answer(signed(f"{url}other/")) == wrong
    assert answer(signed(url, service="s3")) == wrong
    bearer = {"Authorization": f"Bearer {KEYS['web']}"}
    assert answer(TARGET | bearer) == "IncompleteSignatureException"


@pytest.mark.parametrize(
    ("minutes", "change", "words"),
    [
        (-6, {}, "Signature expired"),
        (6, {}, "Signature not yet current"),
        (0, {"X-Amz-Content-SHA256": "UNSIGNED-PAYLOAD"}, "UNSIGNED-PAYLOAD"),
        (0, {"X-Amz-Date": "today"}, "X-Amz-Date"),
        (0, {"id": "nobody"}, "UnrecognizedClientException"),
    ],
)
def test_the_id_and_the_clock_are_checked_before_the_body(
    keyed, monkeypatch, minutes, change, words
):
    then = datetime.now(UTC) + timedelta(minutes=minutes)
    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda: then)
    headers = signed(keyed.url) | change | {"Host": "127.0.0.1", "Content-Length": len(BODY)}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    head = head.replace("Credential=web", f"Credential={change.get('id', 'web')}")

    with socket.create_connection(("127.0.0.1", keyed.port), timeout=10) as connection:
        connection.sendall(f"POST / HTTP/1.1\r\n{head}\r\n".encode())
        answer = b""
        while not answer.endswith(b"}"):
            answer += connection.recv(4096) or pytest.fail(answer.decode())
    assert answer.startswith(b"HTTP/1.1 400")
    assert words in answer.decode()


def test_with_triton_down_the_sdk_retries(without_triton):
    client = rekognition(without_triton.url, attempts=2)
    with pytest.raises(client.exceptions.InternalServerError) as raised:
        detect(client)
    assert raised.value.response["ResponseMetadata"]["RetryAttempts"] == 1
    assert without_triton.metric("gateway_refusals_total") >= 2


@pytest.mark.slow
def test_a_key_has_one_rate_limit_on_every_route_and_a_forger_spends_none_of_it(limited):
    with limited(named_keys=f"web={KEYS['web']}", rate_limit="2/hour") as service:
        error_of(detect, rekognition(service.url, secret="guess"))
        client = rekognition(service.url, attempts=2)
        assert len(detect(client)) == 2
        key = {"X-API-Key": KEYS["web"]}
        assert service.post("/v1/analyze", content=TWO_FACES, headers=key).status_code == 200
        with pytest.raises(client.exceptions.ProvisionedThroughputExceededException) as raised:
            detect(client)
        assert raised.value.response["ResponseMetadata"]["RetryAttempts"] == 1
        assert 'gateway_images_total{key="web"} 2.0' in service.get("/metrics", headers=key).text


@pytest.mark.slow
def test_overload_and_deadlines_have_amazons_names(limited, plain_repository):
    with limited(max_buffered_bytes=100_000, deadline_s=0.5, upload_idle_s=0.5) as service:
        client = rekognition(service.url)
        with pytest.raises(client.exceptions.ThrottlingException):
            detect(client, TWO_FACES + bytes(200_000))
        late = pytest.raises(client.exceptions.InternalServerError, match="no answer")
        with holding(plain_repository), late:
            detect(client, saved(painted(mark=SLOW)))

        def stalling():
            yield b"{"
            eventually(lambda: '"status": 408' in service.log)

        stalled = service.post("/", content=stalling(), headers=TARGET)
        assert stalled.json()["__type"] == "RequestTimeoutException"
