"""Google's client, and plain REST, against the gateway."""

import base64

import pytest
from google.api_core import exceptions
from google.api_core.retry import Retry, if_exception_type
from google.cloud import vision
from google.rpc import code_pb2
from pytest import approx

from gateway.api.dialects import google_vision_answer
from tests.support.clouds import KEYS, TWO_FACES, google_vision
from tests.support.images import CREW, FAIL, SLOW, grid, painted, saved, stored_as
from tests.support.repositories import holding
from tests.support.service import eventually

ROUTE = "/v1/images:annotate"
Landmark, Likelihood = vision.FaceAnnotation.Landmark.Type, vision.Likelihood
FACES = [{"type_": "FACE_DETECTION"}]
CONTENT = base64.b64encode(TWO_FACES).decode()


def asking(content=CONTENT, **feature):
    return {
        "requests": [
            {"image": {"content": content}, "features": [{"type": "FACE_DETECTION"} | feature]}
        ]
    }


def corners(poly):
    return [(vertex.x, vertex.y) for vertex in poly.vertices]


def test_our_enums_are_googles():
    for ours, theirs in [
        (google_vision_answer.FeatureType, vision.Feature.Type),
        (google_vision_answer.Likelihood, Likelihood),
        (google_vision_answer.Landmark, Landmark),
    ]:
        assert [member.value for member in ours] == [theirs[member.name] for member in ours]
    assert len(google_vision_answer.FeatureType) == len(vision.Feature.Type)


def test_the_answer_agrees_with_analyze(api):
    photo = CREW.read_bytes()
    faces = api.analyze(photo, features="emotions,attributes")["faces"]
    answer = google_vision(api.url).face_detection({"content": photo})

    assert len(faces) == 3
    for found, face in zip(answer.face_annotations, faces, strict=True):
        x1, y1, x2, y2 = map(round, face["box"].values())
        assert corners(found.fd_bounding_poly) == [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
        assert found.detection_confidence == approx(face["score"])
        angles = {"yaw": found.pan_angle, "pitch": found.tilt_angle, "roll": found.roll_angle}
        assert angles == approx(face["pose"])
        for theirs, ours in [
            ("joy", "happiness"),
            ("sorrow", "sadness"),
            ("anger", "anger"),
            ("surprise", "surprise"),
        ]:
            fifth = min(int(face["emotion"]["scores"][ours] * 5), 4)
            assert getattr(found, f"{theirs}_likelihood") == Likelihood.VERY_UNLIKELY + fifth
        assert found.under_exposed_likelihood == Likelihood.VERY_UNLIKELY
        assert found.headwear_likelihood == Likelihood.UNKNOWN
        eye, first = face["landmarks"]["right_eye"], found.landmarks[0]
        assert first.type_ == Landmark.LEFT_EYE
        assert (first.position.x, first.position.y) == approx((eye["x"], eye["y"]))

    # The client passes over fields that it does not know; this reader does not.
    named = api.post(ROUTE, json=asking(base64.b64encode(photo).decode()))
    assert vision.BatchAnnotateImagesResponse.from_json(named.text).responses == [answer]


def test_left_is_the_viewers(api):
    answer = google_vision(api.url).face_detection({"content": CREW.read_bytes()})
    assert len(answer.face_annotations) == 3
    for face in answer.face_annotations:
        x = {mark.type_.name: mark.position.x for mark in face.landmarks}
        y = {mark.type_.name: mark.position.y for mark in face.landmarks}
        assert len(x) == 32
        for axis, order in [
            (x, "LEFT_EYE_LEFT_CORNER LEFT_EYE LEFT_EYE_RIGHT_CORNER MIDPOINT_BETWEEN_EYES"),
            (x, "MIDPOINT_BETWEEN_EYES RIGHT_EYE_LEFT_CORNER RIGHT_EYE RIGHT_EYE_RIGHT_CORNER"),
            (x, "LEFT_OF_LEFT_EYEBROW LEFT_EYEBROW_UPPER_MIDPOINT RIGHT_OF_LEFT_EYEBROW"),
            (x, "LEFT_OF_RIGHT_EYEBROW RIGHT_EYEBROW_UPPER_MIDPOINT RIGHT_OF_RIGHT_EYEBROW"),
            (x, "LEFT_CHEEK_CENTER NOSE_BOTTOM_LEFT NOSE_BOTTOM_RIGHT RIGHT_CHEEK_CENTER"),
            (x, "CHIN_LEFT_GONION MOUTH_LEFT MOUTH_CENTER MOUTH_RIGHT CHIN_RIGHT_GONION"),
            (y, "LEFT_EYE_TOP_BOUNDARY LEFT_EYE_BOTTOM_BOUNDARY NOSE_TIP"),
            (y, "RIGHT_EYE_TOP_BOUNDARY RIGHT_EYE_BOTTOM_BOUNDARY NOSE_BOTTOM_CENTER"),
            (y, "FOREHEAD_GLABELLA MIDPOINT_BETWEEN_EYES UPPER_LIP LOWER_LIP CHIN_GNATHION"),
        ]:
            assert sorted(order.split(), key=axis.get) == order.split()


def test_each_image_has_its_own_answer_or_error(keyed, photo_host):
    invalid = code_pb2.INVALID_ARGUMENT
    rotated = stored_as(painted(faces=[(72, 81, 144, 162)]), 6, "PNG")
    cases = [
        ({"content": rotated}, 1),
        ({"content": saved(painted())}, 0),
        ({"source": {"image_uri": f"http://{photo_host}/two.png"}}, 2),
        ({"content": TWO_FACES, "source": {"image_uri": "gs://a/b"}}, 2),
        ({"content": b"%PDF-1.7\n\xff"}, (invalid, "PDF")),
        ({"content": TWO_FACES[:200]}, (invalid, "cut off")),
        ({"content": TWO_FACES + bytes(100_000)}, (invalid, "limit")),
        ({}, (invalid, "no image")),
        ({"source": {"image_uri": "gs://a/b"}}, (invalid, "Cloud Storage")),
        ({"source": {"gcs_image_uri": "gs://a/b"}}, (invalid, "Cloud Storage")),
        ({"source": {"image_uri": keyed.url}}, (code_pb2.PERMISSION_DENIED, "GATEWAY_URL_HOSTS")),
        ({"content": saved(painted(mark=FAIL))}, (code_pb2.INTERNAL, "model")),
    ]
    requests = [{"image": image, "features": FACES} for image, _ in cases]
    requests.append({"image": {"content": TWO_FACES}, "features": [*FACES, {"type_": 4}]})
    requests.append({"image": {"content": TWO_FACES}})
    expected = [*(case for _, case in cases), (invalid, "LABEL_DETECTION"), (invalid, "features")]

    answers = google_vision(keyed.url).batch_annotate_images(requests=requests).responses
    for answer, case in zip(answers, expected, strict=True):
        faces, (code, words) = (case, (code_pb2.OK, "")) if isinstance(case, int) else (0, case)
        assert (len(answer.face_annotations), answer.error.code) == (faces, code), answer
        assert words in answer.error.message
    upright = [(72, 81), (144, 81), (144, 162), (72, 162)]
    assert corners(answers[0].face_annotations[0].fd_bounding_poly) == upright
    alone = google_vision(keyed.url).face_detection({"content": TWO_FACES[:200]})
    assert alone.error.code == invalid


@pytest.mark.parametrize(
    ("asked", "count"), [({}, 10), ({"max_results": 3}, 3), ({"max_results": 50}, 12)]
)
def test_max_results_is_ten_unless_given(plain, asked, count):
    answer = google_vision(plain.url).face_detection(
        {"content": saved(painted(faces=grid(12)))}, **asked
    )
    assert len(answer.face_annotations) == count


@pytest.mark.parametrize(
    ("query", "unknown"), [({}, "UNKNOWN"), ({"$alt": "json;enum-encoding=int"}, 0)]
)
def test_what_a_model_cannot_give_is_unknown_by_name_or_number(plain, query, unknown):
    answer = plain.post(ROUTE, json=asking(), params=query).json()
    face = answer["responses"][0]["faceAnnotations"][0]
    assert [value for name, value in face.items() if name.endswith("Likelihood")] == [unknown] * 7
    assert not {"rollAngle", "panAngle", "tiltAngle", "landmarkingConfidence"} & set(face)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (ROUTE, asking(type=1, max_results="5", model="builtin/latest")),
        (ROUTE, asking(base64.urlsafe_b64encode(TWO_FACES).decode().rstrip("="), maxResults=None)),
        (ROUTE, asking(base64.encodebytes(TWO_FACES).decode())),
        (ROUTE, {"requests": asking()["requests"][0] | {"imageContext": {}}, "labels": {"a": "b"}}),
        ("/v1/projects/mine/locations/eu/images:annotate", asking()),
        (f"/vision{ROUTE}", asking()),
    ],
    ids=["numbers", "url-safe", "wrapped", "lone request", "parent", "sub-path"],
)
def test_other_spellings_give_the_same_answer(keyed, path, body):
    key = {"key": KEYS["web"]}
    expected = keyed.post(ROUTE, json=asking(), params=key).json()
    assert len(expected["responses"][0]["faceAnnotations"]) == 2
    assert keyed.post(path, json=body, params=key).json() == expected


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ([], "should be an object"),
        ({}, "'requests' is empty"),
        (asking(type="FACES"), "no feature 'FACES'"),
        (asking(maxresults=1), "maxresults"),
        (asking(maxResults=-1), "maxResults"),
        ({"requests": [{}] * 17}, "at most 16"),
    ],
)
def test_a_wrong_call_is_refused_whole(keyed, body, words):
    response = keyed.post(ROUTE, json=body, headers={"x-goog-api-key": KEYS["ios"]})
    error = response.json()["error"]
    assert (response.status_code, error["code"], error["status"]) == (400, 400, "INVALID_ARGUMENT")
    assert words in error["message"]


def test_other_methods_are_refused_by_name(keyed):
    client = google_vision(keyed.url)
    with pytest.raises(exceptions.MethodNotImplemented, match="'files:annotate' is not"):
        client.batch_annotate_files(requests=[{}])
    with pytest.raises(exceptions.MethodNotImplemented, match="'images:asyncBatchAnnotate' is not"):
        client.async_batch_annotate_images(requests=[{}], output_config={"batch_size": 1})


def test_a_key_is_needed_and_only_this_route_takes_it_in_the_query(keyed):
    with pytest.raises(exceptions.BadRequest, match="API key not valid") as raised:
        google_vision(keyed.url, "guess").face_detection({"content": TWO_FACES})
    assert raised.value.details[0]["reason"] == "API_KEY_INVALID"
    assert keyed.post(ROUTE, json=asking()).json()["error"]["status"] == "PERMISSION_DENIED"

    key = {"key": KEYS["ios"]}
    assert keyed.post("/v1/analyze", content=TWO_FACES, params=key).status_code == 401
    assert keyed.post(ROUTE, json=asking(), params=key, headers={"X-Request-ID": "last"}).is_success
    eventually(lambda: '"last"' in keyed.log)
    metrics = keyed.get("/metrics", headers={"X-API-Key": KEYS["ios"]}).text
    assert f'route="{ROUTE}",status="200"' in metrics
    assert KEYS["ios"] not in keyed.log + metrics


@pytest.mark.parametrize("count", [1, 2])
def test_with_triton_down_the_call_fails_whole_so_that_the_client_retries(without_triton, count):
    failures = []

    def twice(error):
        failures.append(error)
        return len(failures) < 2 and if_exception_type(exceptions.ServiceUnavailable)(error)

    with pytest.raises(exceptions.ServiceUnavailable, match="Triton"):
        google_vision(without_triton.url).batch_annotate_images(
            requests=[{"image": {"content": TWO_FACES}, "features": FACES}] * count,
            retry=Retry(twice, initial=0.01),
        )
    assert len(failures) == 2


@pytest.mark.slow
def test_the_rate_limit_counts_images(limited):
    with limited(rate_limit="3/hour") as service:
        client = google_vision(service.url)
        two = [{"image": {"content": TWO_FACES}, "features": FACES}] * 2
        assert len(client.batch_annotate_images(requests=two).responses) == 2
        with pytest.raises(exceptions.TooManyRequests):
            client.batch_annotate_images(requests=two)
        assert service.post("/v1/analyze", content=TWO_FACES).status_code == 200
        assert service.post("/v1/analyze", content=TWO_FACES).status_code == 429


@pytest.mark.slow
def test_overload_deadlines_and_size_have_googles_names(limited, plain_repository):
    with limited(max_buffered_bytes=100_000, max_batch_bytes=500_000, deadline_s=0.5) as service:
        client = google_vision(service.url)
        for image, error in [
            (TWO_FACES + bytes(200_000), exceptions.ServiceUnavailable),
            (bytes(4_000_000), exceptions.BadRequest),
            (saved(painted(mark=SLOW)), exceptions.GatewayTimeout),
        ]:
            with holding(plain_repository), pytest.raises(error):
                client.face_detection({"content": image}, retry=None)
