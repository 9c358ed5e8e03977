"""Whatever JSON is sent, the answer is in the service's own shape, and no SDK made it."""

import json
import subprocess
import sys

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

NAMES = st.sampled_from(
    [
        *("Image", "Bytes", "Attributes", "S3Object", "ALL", "requests", "image", "content"),
        *("source", "features", "type", "maxResults", "FACE_DETECTION", "\ud800", ""),
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | NAMES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=5,
)


@given(VALUES, VALUES)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_json_gets_an_answer_in_the_services_shape(plain, first, second):
    target = {"X-Amz-Target": "RekognitionService.DetectFaces"}
    for body in (first, {"Image": {"Bytes": first}, "Attributes": second}):
        answer = plain.post("/", content=json.dumps(body), headers=target)
        assert (answer.status_code, set(answer.json())) == (400, {"__type", "Message"})

    feature = {"type": 1, "maxResults": second}
    for image in (first, {"image": {"content": first}, "features": [feature]}):
        answer = plain.post("/v1/images:annotate", content=json.dumps({"requests": [image]}))
        assert (answer.status_code, *answer.json()) in [(400, "error"), (200, "responses")]


def test_neither_sdk_is_needed_at_run_time():
    blocked = ("boto3", "botocore", "google.cloud", "google.api_core", "google.auth", "proto")
    program = f"import sys; sys.modules |= dict.fromkeys({blocked}); import gateway.api.app"
    subprocess.run([sys.executable, "-c", program], check=True)
