"""A gateway with no keys serves its own machine, and no other site's pages."""

import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import InvalidStatus

from gateway.api import server
from gateway.errors import SetupError
from gateway.settings import Settings
from tests.support.images import painted, saved
from tests.support.service import exchange, on, refusal, serving

IMAGE = saved(painted())
FOREIGN = [
    {"Host": "rebound.test:8080"},
    {"Host": "localhost.rebound.test"},
    {"Host": "127.0.0.1.rebound.test"},
    {"Host": "0.0.0.0:8080"},
    {"Host": "[::1"},
    {"Host": "rebound.test", "Origin": "http://rebound.test"},
    {"Origin": "https://other.test"},
    {"Origin": "http://127.0.0.1:1"},
    {"Origin": "null"},
    {"X-Forwarded-For": "203.0.113.7"},
    {"X-Forwarded-Host": "localhost"},
    {"Forwarded": "for=203.0.113.7"},
    {"Via": "1.1 proxy"},
]


@pytest.fixture(scope="module")
def named(plain_triton):
    settings = {"hosts": "Gateway, nas.test:8080", "cors_origins": "https://App.test/"}
    with serving(**on(plain_triton), **settings) as service:
        yield service


@pytest.mark.parametrize("headers", FOREIGN, ids=str)
def test_a_foreign_name_page_or_proxy_is_refused(plain, named, headers):
    for service in (plain, named):
        for path in ("/v1/analyze", "/v1/images:annotate", "/"):
            answer = service.post(path, content=IMAGE, headers=headers)
            assert refusal(answer) == (403, "forbidden")


@pytest.mark.parametrize("path", ["/v1/stream", "/v1/models/multitask/stream"])
def test_a_foreign_page_opens_no_socket(plain, path):
    with pytest.raises(InvalidStatus, match="403"):
        plain.socket(path, origin="https://other.test")


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "localhost:9000", "Origin": "http://localhost:9000"},  # through a tunnel
        {"Host": "[::1]:8080"},
        {"Host": "app.localhost"},
        {"Host": "gateway:8080"},
        {"Host": "NAS.test"},
        {"Origin": "https://app.test"},
    ],
    ids=str,
)
def test_loopback_and_what_the_settings_name_are_served(named, headers):
    assert named.post("/v1/analyze", content=IMAGE, headers=headers).status_code == 200


def test_its_own_page_opens_a_socket(plain):
    with plain.socket(origin=plain.url) as stream:
        assert exchange(stream, IMAGE)["frame"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("choice", [{"allow_anonymous": True}, {"api_keys": "k"}])
def test_keys_or_the_users_choice_open_it_to_all(plain_triton, choice):
    with serving(**on(plain_triton), **choice) as service:
        answers = [service.get("/v1/models", headers=h | {"X-API-Key": "k"}) for h in FOREIGN]
    assert {answer.status_code for answer in answers} == {200}


@pytest.mark.parametrize("variable", ["GATEWAY_API_KEY", "GATEWAY_NAMED_KEY", "GATEWAY_APIKEYS"])
def test_a_key_under_a_wrong_name_never_starts_an_open_gateway(monkeypatch, variable):
    monkeypatch.setenv(variable, "k" * 32)
    with pytest.raises(SetupError, match=f"{variable} is set.*GATEWAY_API_KEYS"):
        server.bind(Settings(port=0)).close()
    server.bind(Settings(port=0, api_keys="k" * 32)).close()


def test_a_short_key_is_taken_only_on_loopback():
    keys = {"port": 0, "api_keys": "k" * 32, "named_keys": "web=hunter2"}
    with pytest.raises(SetupError, match="'web' has under 16") as refused:
        server.bind(Settings(host="0.0.0.0", **keys)).close()
    assert "hunter2" not in str(refused.value)
    server.bind(Settings(**keys)).close()


def test_naming_a_host_allows_a_wider_address():
    server.bind(Settings(host="0.0.0.0", port=0, hosts="gateway")).close()  # bound, not listening


def sent(service, *parts):
    with socket.create_connection(("127.0.0.1", service.port), 10) as connection:
        for part in parts:
            connection.sendall(part)
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(body)


START = b"GET /healthz HTTP/1.1\r\nConnection: close\r\n"


@pytest.mark.parametrize(
    "head",
    [
        START + b"X: " + b"a" * (1 << 20),
        START + b"X: a\r\n" * 20_000 + b"\r\n",
        b"GET /?" + b"a" * 70_000,
    ],
    ids=["one long header", "many headers", "a long address"],
)
def test_large_headers_get_a_431(plain, head):
    status, problem = sent(plain, head)
    assert (status, problem["code"]) == (431, "headers_too_large")


@given(st.integers(0, 65_000), st.integers(0, 65_000))
def test_headers_within_the_limit_pass_however_they_arrive(plain, size, cut):
    head = START + b"X: " + b"a" * size + b"\r\n\r\n"
    assert sent(plain, head[:cut], head[cut:]) == (200, {"status": "alive"})


def test_endless_trailers_end_the_connection(plain):
    head = b"POST /v1/analyze HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nX: "
    with pytest.raises(ConnectionError):
        sent(plain, head, *[b"a" * (1 << 20)] * 32)
