"""API keys, rate limits, and what reaches the logs, the metrics and the traces."""

import json
import subprocess
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from pydantic import ValidationError
from starlette.requests import HTTPConnection
from websockets.exceptions import InvalidStatus

from gateway.api.keys import Keys
from gateway.settings import Settings
from tests.support.images import FAIL, painted, saved
from tests.support.service import (
    command,
    eventually,
    exchange,
    free_port,
    on,
    program,
    refusal,
    serving,
)

IMAGE = saved(painted())
ALICE, BOB = {"Authorization": "Bearer first/secret="}, {"X-API-Key": "second-secret"}
KEYS = "first/secret=, second-secret"


@pytest.fixture(scope="module")
def locked(plain_triton):
    with serving(
        **on(plain_triton),
        api_keys="first/secret=",
        named_keys="bob=second-secret",
        max_streams_per_key=2,
        log_level="debug",
    ) as service:
        yield service


@pytest.mark.parametrize(("key", "name"), [("one", "key1"), ("two", "key2"), ("a/b==", "web")])
def test_a_caller_is_known_by_the_name_of_its_key(key, name):
    keys = Keys(Settings(api_keys="one,two", named_keys="ios=three, web = a/b==").keys)
    request = HTTPConnection({"type": "http", "headers": [(b"x-api-key", key.encode())]})
    assert keys.identify(request).key == name


@pytest.mark.parametrize(
    "named",
    ["hush", "hush==", "web=", "=hush", "a/b=hush", "a=hush,a=x", "a=hush,b=hush", "key1=hush"],
)
def test_a_wrong_named_key_is_refused_without_being_shown(named):
    with pytest.raises(ValidationError, match=r"entry \d") as refused:
        Settings(api_keys="one", named_keys=named)
    assert "hush" not in str(refused.value)


def test_every_v1_route_and_the_metrics_need_a_key(locked):
    paths = locked.get("/openapi.json").json()["paths"]
    guarded = [
        (m, p) for p, methods in paths.items() for m in methods if p not in ("/healthz", "/readyz")
    ]
    assert len(guarded) == 11
    for method, path in guarded:
        for headers in ({}, {"X-API-Key": "second-secre"}):
            assert refusal(locked.request(method, path, headers=headers)) == (401, "unauthorized")
    for headers in (ALICE, BOB):
        assert locked.post("/v1/analyze", content=IMAGE, headers=headers).status_code == 200
    assert [locked.get(path).status_code for path in ("/", "/docs", "/healthz", "/readyz")] == [
        200
    ] * 4


@pytest.mark.parametrize("path", ["/v1/stream", "/v1/models/multitask/stream"])
def test_a_socket_needs_a_key(locked, path):
    with pytest.raises(InvalidStatus, match="401"):
        locked.socket(path)


def test_a_browser_gives_its_key_as_a_subprotocol_and_each_key_has_a_cap(locked):
    with ExitStack() as stack:
        offer = ["vision-gateway", "key.first%2Fsecret%3D"]
        for _ in range(2):
            socket = stack.enter_context(locked.socket(subprotocols=offer))
            assert (socket.subprotocol, exchange(socket, IMAGE)["frame"]) == ("vision-gateway", 0)
        third = stack.enter_context(locked.socket(subprotocols=offer))
        assert json.loads(third.recv(30))["error"]["code"] == "rate_limited"
        assert (
            exchange(stack.enter_context(locked.socket(additional_headers=BOB)), IMAGE)["frame"]
            == 0
        )


def test_logs_are_json_with_the_request_id_that_triton_got_and_never_a_key(locked):
    headers = ALICE | {"X-Request-ID": "order-17"}
    locked.post("/v1/analyze", content=saved(painted(mark=FAIL)), headers=headers)
    locked.get("/v1/models/second-secret?key=second-secret", headers=BOB)
    eventually(lambda: "/v1/models/{name}" in locked.log)

    lines = [json.loads(line) for line in locked.log.splitlines()]
    assert [line["request_id"] for line in lines if line.get("status") == 502] == ["order-17"]
    assert any("request id: order-17" in line["message"] for line in lines)
    for text in (locked.log, locked.get("/metrics", headers=BOB).text):
        assert "first/secret" not in text
        assert "second-secret" not in text


def test_beyond_loopback_it_will_not_start_without_keys():
    result = command("serve", "--host", "0.0.0.0", "--port", 0)
    assert result.returncode == 1
    assert "--allow-anonymous" in result.stderr


@pytest.mark.slow
def test_replicas_share_a_rate_limit_that_counts_images(plain_triton, tmp_path):
    port = free_port()
    store = [program("redis-server", "valkey-server"), "--bind", "127.0.0.1", "--port", str(port)]
    settings = on(plain_triton) | {
        "api_keys": KEYS,
        "rate_limit": "5/hour",
        "rate_limit_storage": f"redis://127.0.0.1:{port}",
    }
    with (
        subprocess.Popen(store, cwd=tmp_path, stdout=subprocess.DEVNULL) as redis,
        ExitStack() as stack,
    ):
        stack.callback(redis.kill)
        first, second = (stack.enter_context(serving(**settings)) for _ in range(2))

        def send(service, count, headers=ALICE):
            return service.post(
                "/v1/analyze/batch", files=[("images", IMAGE)] * count, headers=headers
            )

        assert [send(s, n).status_code for s, n in ((first, 3), (second, 3), (second, 2))] == [
            200,
            429,
            200,
        ]
        refused = send(first, 1)
        assert refusal(refused) == (429, "rate_limited")
        assert 3000 < int(refused.headers["retry-after"]) <= 3600
        assert send(first, 5, BOB).status_code == 200
        redis.kill()
        assert refusal(send(first, 1, BOB)) == (503, "overloaded")


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        export = ExportTraceServiceRequest.FromString(
            self.rfile.read(int(self.headers["content-length"]))
        )
        self.server.spans += [
            s for r in export.resource_spans for scope in r.scope_spans for s in scope.spans
        ]
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.mark.slow
def test_traces_follow_the_standard_variables_and_the_limit_works_in_memory(plain_triton):
    trace_id = "ab" * 16
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector:
        collector.spans = []
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        otel = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}
        with serving(**on(plain_triton), **otel, rate_limit="1/hour") as service:
            service.post(
                "/v1/analyze",
                content=IMAGE,
                headers={"traceparent": f"00-{trace_id}-{'cd' * 8}-01", "X-Request-ID": "order-18"},
            )
            assert refusal(service.post("/v1/analyze", content=IMAGE)) == (429, "rate_limited")
            service.post("/v1/images:annotate?key=in-the-query")
        collector.shutdown()

    assert "POST /v1/images:annotate" in {span.name for span in collector.spans}
    assert "in-the-query" not in str(collector.spans)
    spans = [span for span in collector.spans if span.trace_id.hex() == trace_id]
    assert {span.name for span in spans} == {"POST /v1/analyze", "decode", "queue", "infer"}
    for span in spans:
        assert {a.key: a.value.string_value for a in span.attributes}["request_id"] == "order-18"
