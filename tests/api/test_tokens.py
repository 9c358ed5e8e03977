"""Short-lived tokens, and whom the log and the metrics credit with their work."""

import json
import time
from datetime import datetime

import jwt
import pytest
from botocore.exceptions import ClientError
from websockets.exceptions import ConnectionClosed

from gateway.api.keys import Tokens
from gateway.scheduling.callers import Caller
from tests.api.dialects.conftest import no_real_cloud  # noqa: F401
from tests.support.clouds import rekognition
from tests.support.images import painted, saved
from tests.support.service import eventually, exchange, on, refusal, serving
from tests.support.videos import video

IMAGE = saved(painted((128, 72), faces=[(10, 10, 50, 50)]))
KEYS = {"web": "w" * 32, "ios": "i" * 32, "small": "s" * 40, "short": "x" * 31}


@pytest.fixture(scope="module")
def shop(plain_triton):
    named = ",".join(f"{name}={key}" for name, key in KEYS.items())
    with serving(
        **on(plain_triton), named_keys=named, rate_limit="60/hour", max_streams_per_key=1
    ) as service:
        yield service


def bearing(secret):
    return {"Authorization": f"Bearer {secret}"}


def ask(service, key="web", **terms):
    return service.post("/v1/tokens", json=terms, headers=bearing(KEYS[key]))


def token(service, subject, key="web", **terms):
    return ask(service, key, subject=subject, **terms).raise_for_status().json()["token"]


def analyze(service, secret, count=1):
    files = [("images", IMAGE)] * count
    return service.post("/v1/analyze/batch", files=files, headers=bearing(secret))


def logged(service, subject):
    def lines():
        return [n for n in map(json.loads, service.log.splitlines()) if n.get("subject") == subject]

    return eventually(lines)


def test_a_token_is_sent_as_a_key_is_and_can_only_analyze(shop):
    before, answer = time.time(), ask(shop, subject=17, ttl_s=600)
    made, expires_at = answer.json()["token"], datetime.fromisoformat(answer.json()["expires_at"])

    assert before + 599.99 < expires_at.timestamp() < time.time() + 600.01
    assert answer.headers["cache-control"] == "no-store"
    for headers in (bearing(made), {"X-API-Key": made}):
        assert shop.post("/v1/analyze", content=IMAGE, headers=headers).json()["faces"]
    assert refusal(shop.get("/metrics", headers=bearing(made))) == (403, "forbidden")
    again = shop.post("/v1/tokens", json={"subject": "me"}, headers=bearing(made))
    assert refusal(again) == (403, "forbidden")
    assert made not in shop.log


@pytest.mark.usefixtures("no_real_cloud")
def test_a_token_signs_no_aws_request_and_a_keys_signature_counts_for_that_key(shop):
    made, image = token(shop, "aws"), {"Bytes": IMAGE}
    for name in ("ios", made):
        with pytest.raises(ClientError, match=r"InvalidSignature|UnrecognizedClient|Incomplete"):
            rekognition(shop.url, name, made).detect_faces(Image=image)

    answer = rekognition(shop.url, "ios", KEYS["ios"]).detect_faces(Image=image)

    request_id = answer["ResponseMetadata"]["RequestId"]
    (line,) = eventually(lambda: [n for n in shop.log.splitlines() if request_id in n])
    assert (json.loads(line)["key"], json.loads(line)["images"]) == ("ios", 1)


def test_a_short_key_and_a_gateway_with_none_say_why_they_make_no_token(shop, plain):
    assert "under 32 characters" in ask(shop, "short", subject="a").json()["detail"]
    assert "has no keys" in ask(plain, subject="a").json()["detail"]


@pytest.mark.parametrize(
    "terms",
    [
        *({"subject": subject} for subject in (None, "", "a" * 129, ["a"], True)),
        *({"ttl_s": ttl_s} for ttl_s in (0, 86_401, 1.5, True, "soon")),
        *({"rate_limit": r} for r in ("many", "0/hour", "1/hour;2/day", "1/9999 years", 30)),
        {"scope": "admin"},
    ],
)
def test_wrong_terms_are_named(shop, terms):
    response = ask(shop, **{"subject": "a"} | terms)
    assert refusal(response) == (422, "invalid_option")
    assert next(iter(terms)) in response.json()["detail"]


@pytest.mark.parametrize(
    ("body", "status"), [(b"", 400), (b"[]", 400), (b"[" * 3000, 400), (b" " * 5000, 413)]
)
def test_a_wrong_body_is_refused(shop, body, status):
    assert refusal(shop.post("/v1/tokens", content=body, headers=bearing(KEYS["web"])))[0] == status


def test_a_forged_or_expired_token_is_refused(shop):
    head, _, signature = token(shop, "a").split(".")
    claims = {"sub": "a", "exp": time.time() + 900}
    ours = Tokens({"web": KEYS["web"].encode()})
    for forged in (
        ".".join([head, token(shop, "b").split(".")[1], signature]),
        jwt.encode(claims, None, "none"),
        jwt.encode(claims, KEYS["web"], "HS256"),
        jwt.encode(claims, "k" * 64, "HS512"),
        "a.b.c",
        ours.make(Caller("web", "a", expires_at=time.time())),
    ):
        assert refusal(analyze(shop, forged)) == (401, "unauthorized")
    assert "expired" in analyze(shop, forged).json()["detail"]


def test_a_token_follows_its_key_through_a_rotation_and_dies_with_it():
    old, new = b"o" * 32, b"n" * 32
    both = Tokens({"key1": old, "key2": new})
    of_old, of_new = (both.make(Caller(key, "a", None, 2e9)) for key in ("key1", "key2"))

    rotated = Tokens({"key1": new})
    assert (rotated.holder_of(of_old), rotated.holder_of(of_new)) == (None, Caller("key1", "a"))


def test_a_subject_has_one_allowance_over_its_tokens_and_it_counts_against_the_keys(shop):
    first, second = (token(shop, "ann", "small", rate_limit="3/hour") for _ in range(2))
    other_keys = token(shop, "ann", "ios", rate_limit="3/hour")
    unlimited = token(shop, "bob", "small")

    sent = [(first, 2), (second, 2), (second, 1), (first, 1), (other_keys, 3)]
    sent += [(unlimited, 58), (unlimited, 57), (KEYS["small"], 1)]
    statuses = [analyze(shop, *request).status_code for request in sent]

    assert statuses == [200, 429, 200, 429, 200, 429, 200, 429]
    metrics = shop.get("/metrics", headers=bearing(KEYS["web"])).text
    assert 'gateway_images_total{key="small"} 60.0' in metrics
    assert "bob" not in metrics


def test_the_cap_on_streams_is_for_each_subject(shop):
    def socket(subject):
        return shop.socket(subprotocols=["vision-gateway", f"key.{token(shop, subject)}"])

    with socket("cat") as first, socket("dog") as other:
        assert [exchange(stream, IMAGE)["frame"] for stream in (first, other, other)] == [0, 0, 1]
        with socket("cat") as second:
            assert json.loads(second.recv(30))["error"]["code"] == "rate_limited"
    (line,) = logged(shop, "dog")
    assert (line["key"], line["frames"], line["images"]) == ("web", 2, 2)
    eventually(lambda: len(logged(shop, "cat")) == 2)
    assert "Traceback" not in shop.log


@pytest.mark.slow
def test_an_open_stream_and_a_paced_video_end_when_their_token_does(shop):
    clip = video([(index, painted((64, 36))) for index in range(3)])
    terms = {"ttl_s": 8, "rate_limit": "1/hour"}
    with shop.socket(additional_headers=bearing(token(shop, "eve", **terms))) as stream:
        answer = shop.post("/v1/video", content=clip, headers=bearing(token(shop, "fay", **terms)))
        assert json.loads(stream.recv(30))["error"]["code"] == "unauthorized"
        with pytest.raises(ConnectionClosed, match="1008"):
            stream.recv(30)
    assert "expired" in json.loads(answer.text.splitlines()[-1])["error"]["detail"]


def test_a_rate_limit_paces_a_video(shop):
    clip = video([(index, painted((64, 36))) for index in range(5)])
    headers, started = bearing(token(shop, "gil", rate_limit="2/second")), time.monotonic()

    *frames, last = shop.post("/v1/video", content=clip, headers=headers).text.splitlines()

    assert time.monotonic() - started >= 2  # five frames need three windows
    assert (len(frames), json.loads(last)) == (5, {"done": True})
    assert logged(shop, "gil")[0]["frames"] == 5


def test_the_log_has_the_keys_name_and_the_stages_and_the_metrics_have_each_net(shop):
    analyze(shop, token(shop, "hal\n\x1b"), 3)

    (line,) = logged(shop, "hal\n\x1b")
    assert (line["key"], line["images"], line["model_version"]) == ("web", 3, "1")
    assert min(line["decode_ms"], line["infer_ms"]) > 0 <= line["queue_ms"]
    assert "hal" not in line["message"]
    shop.headers.update(bearing(KEYS["web"]))
    for net in ("multitask", "multiemotion"):
        assert shop.metric(f'gateway_net_seconds_total{{model="{net}",version="1"}}') > 0
    del shop.headers["authorization"]
