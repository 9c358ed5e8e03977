"""Whatever is sent, the answer is no 500, and fits the OpenAPI document."""

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from gateway.errors import GatewayError
from gateway.results import Analysis, Problem
from tests.support.images import painted, saved

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
IMAGE = saved(painted((64, 48), faces=[(9, 9, 40, 40)]))


@pytest.mark.slow
def test_generated_requests_get_documented_answers(plain):
    document = schemathesis.openapi.from_url(f"{plain.url}/openapi.json")
    operations = [result.ok() for result in document.get_all_operations()]
    assert len(operations) >= 8

    for operation in operations:

        @given(st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode))
        @settings(max_examples=25, suppress_health_check=list(HealthCheck))
        def check(case):
            case.call_and_validate(checks=CHECKS)

        check()


FRAGMENTS = [
    *(
        b"--x",
        b"--x--",
        b"\r\n",
        b"Content-Disposition: form-data; ",
        b'name="image"',
        b'; filename="',
    ),
    *(
        b"; name*=bad''%ff",
        b"{",
        b"}",
        b"[",
        b'"image":',
        b'"min_score":',
        b'"\\ud800"',
        b"1e999",
        b",",
    ),
    *(b'"features":', b"image=", b"&", b"%", b"data:", b";base64,", b"\xff\xfe", IMAGE),
]


@given(
    route=st.sampled_from(["analyze", "analyze/batch"]),
    body=st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=6), max_size=14).map(b"".join),
    kind=st.sampled_from(["application/json", "multipart/form-data; boundary=x", "text/plain"]),
)
@settings(max_examples=300)
def test_any_body_gets_a_result_or_a_clear_refusal(plain, route, body, kind):
    response = plain.post(f"/v1/{route}", content=body, headers={"content-type": kind})

    if response.is_error:
        assert Problem.model_validate_json(response.content).status == response.status_code < 500
    elif route == "analyze":
        assert Analysis.model_validate_json(response.content).image.width == 64


def test_the_document_lists_every_code_and_our_labels_but_allows_others(api):
    schemas = api.get("/openapi.json").json()["components"]["schemas"]
    codes = {
        error.code
        for error in GatewayError.__subclasses__()
        if error.__module__ == "gateway.errors"
    }
    assert set(schemas["Problem"]["properties"]["code"]["enum"]) == codes - {"client_left"} | {
        "not_found",
        "method_not_allowed",
        "headers_too_large",
        "internal_error",
    }
    ours = api.get("/v1/models/multiensemble").json()["labels"].values()
    for name in ("Emotion", "Choice", "Furniture"):
        listed, other = schemas[name]["properties"]["label"]["anyOf"]
        assert (listed["enum"] in ours, other) == (True, {"type": "string"})
