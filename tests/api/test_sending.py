"""Every way to send an image gives the same answer, or names what is wrong."""

import base64
import gzip
import json
import threading
import time
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, urlencode

import numpy as np
import pytest
from PIL import Image

from tests.support.images import CREW, FAIL, boxes, grid, painted, png_claiming, saved
from tests.support.service import eventually, on, refusal, serving

FACE = [[100, 50, 160, 120]]
_noisy = np.asarray(painted(faces=FACE, bodies=[(300, 50, 400, 300)])).copy()
_noisy += np.random.default_rng(0).integers(0, 40, _noisy.shape, np.uint8) * (_noisy == 40)
IMAGE = saved(Image.fromarray(_noisy), compress_level=0) + bytes(300_000)  # over 1 MiB as base64
PLAIN = base64.b64encode(IMAGE).decode()
WRAPPED = base64.encodebytes(IMAGE).decode()
DATA_URL = f"data:image/jpeg;base64,{PLAIN}"
DOCUMENT = json.dumps({"image": PLAIN, "features": "faces"}, indent=2)
FORM = {"content-type": "application/x-www-form-urlencoded"}
JSON = {"content-type": "application/json"}
GZIP = {"content-encoding": "gzip"}
MULTIPART = (
    b'--x\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    + IMAGE
    + b"\r\n--x--"
)

WAYS = {
    "multipart": {"files": {"image": ("a.png", IMAGE)}},
    "multipart, any name and a wrong type": {"files": {"photo": ("a.gif", IMAGE, "text/plain")}},
    "multipart, no file name": {"files": {"upload": (None, IMAGE)}},
    "multipart, base64 field": {"files": {"image": (None, WRAPPED)}},
    "multipart, data URL field": {"files": {"image": (None, DATA_URL)}},
    "multipart, boundary lost": {
        "content": MULTIPART,
        "headers": {"content-type": "multipart/form-data"},
    },
    "raw": {"content": IMAGE},
    "raw, as curl labels it": {"content": IMAGE, "headers": FORM},
    "raw, labelled JSON": {"content": IMAGE, "headers": JSON},
    "raw, labelled multipart": {
        "content": IMAGE,
        "headers": {"content-type": "multipart/form-data; boundary=x"},
    },
    "raw base64": {"content": WRAPPED, "headers": FORM},
    "raw data URL": {"content": DATA_URL},
    "JSON": {"json": {"image": PLAIN}},
    "JSON, wrapped": {"json": {"image": WRAPPED.replace("\n", "\r\n")}},
    "JSON, data URL": {"json": {"image": DATA_URL}},
    "JSON, URL-safe and unpadded": {
        "json": {"image": base64.urlsafe_b64encode(IMAGE).decode().rstrip("=")}
    },
    "JSON, as curl labels it": {"content": DOCUMENT, "headers": FORM},
    "JSON, byte-order mark and CRLF": {
        "content": DOCUMENT.replace("\n", "\r\n").encode("utf-8-sig")
    },
    "JSON, UTF-16": {"content": DOCUMENT.encode("utf-16"), "headers": JSON},
    "JSON, raw line breaks": {"content": f'{{"image": "{WRAPPED}"}}'},
    "JSON, escaped as PHP and .NET do": {
        "content": json.dumps({"image": WRAPPED}).replace("/", "\\/").replace("+", "\\u002B")
    },
    "gzip, JSON": {"content": gzip.compress(DOCUMENT.encode(), 1), "headers": GZIP},
    "gzip, multipart": {"content": gzip.compress(MULTIPART, 1), "headers": GZIP},
    "gzip, in two members": {
        "content": gzip.compress(IMAGE[:999]) + gzip.compress(IMAGE[999:], 1),
        "headers": {"content-encoding": "GZIP"},
    },
    "gzip, already unpacked by a proxy": {"content": IMAGE, "headers": GZIP},
    "deflate": {"content": zlib.compress(IMAGE, 1), "headers": {"content-encoding": "deflate"}},
    "form": {"data": {"image": DATA_URL}},
    "form, with a space": {"data": {"image": DATA_URL.replace(",", ", ")}},
    "form, the file itself": {"content": urlencode({"image": IMAGE}), "headers": FORM},
    "JSON, with a file name": {"json": {"image": PLAIN, "filename": "a.png"}},
    "form, not escaped": {"content": f"min_score=0.5&image={PLAIN}", "headers": FORM},
    "form, all escaped": {"content": "image=" + "".join(f"%{byte:02X}" for byte in PLAIN.encode())},
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_sending_finds_the_face(plain, way):
    response = plain.post("/v1/analyze", **WAYS[way])
    assert response.status_code == 200, response.text
    assert boxes(response.json()["faces"]).tolist() == FACE


def test_a_body_that_comes_a_few_bytes_at_a_time_is_read(plain):
    def dribble():
        for at in range(0, 300, 7):
            yield MULTIPART[at : at + 7]
            time.sleep(0.001)
        yield MULTIPART[301:]

    assert boxes(plain.analyze(dribble())["faces"]).tolist() == FACE


@pytest.mark.parametrize(
    "request_parts",
    [
        {"content": IMAGE, "params": {"features": "faces,bodies", "min_score": "0.9"}},
        {
            "content": IMAGE,
            "params": [("features", "faces"), ("features", "bodies"), ("min_score", 0.9)],
        },
        {
            "content": IMAGE,
            "params": {"features": "Faces,BODIES", "min_score": 0.9, "detail": "High"},
        },
        {
            "files": {"image": IMAGE},
            "data": {"features": "faces, bodies", "min_score": "0.9", "detail": ""},
        },
        {
            "json": {
                "image": PLAIN,
                "features": ["faces", "bodies"],
                "min_score": "0.9",
                "detail": None,
            }
        },
    ],
)
def test_options_go_anywhere(plain, request_parts):
    result = plain.post("/v1/analyze", **request_parts).json()
    assert (len(result["faces"]), result["bodies"], result["furniture"]) == (1, [], None)


JPEG = CREW.read_bytes()
REFUSALS = {
    "no body": ({}, 400, "missing_image", "no image"),
    "empty part": ({"files": {"image": ("a.jpg", b"")}}, 400, "missing_image", "0 bytes"),
    "wrong JSON key": ({"json": {"img": PLAIN}}, 400, "missing_image", "'img'"),
    "junk": ({"content": bytes(range(256)) * 9}, 415, "unsupported_format", "not an image"),
    "cut off": ({"content": JPEG[:60_000]}, 400, "corrupt_image", "cut off"),
    "curl -d": ({"content": JPEG[:4], "headers": FORM}, 400, "invalid_body", "--data-binary"),
    "PDF": ({"content": b"%PDF-1.7\n" + bytes(99)}, 415, "unsupported_format", "PDF"),
    "video": ({"content": b"\0\0\0\x18ftypmp42" + bytes(99)}, 415, "unsupported_format", "video"),
    "SVG": ({"content": b'<?xml version="1.0"?>\n<svg a="b"/>'}, 415, "unsupported_format", "SVG"),
    "path": ({"json": {"image": str(CREW)}}, 400, "invalid_body", "never opened"),
    "path in a form": ({"files": {"image": (None, "a.jpg")}}, 400, "invalid_body", "image=@"),
    "broken JSON": (
        {"content": '{"image": "abc"', "headers": JSON},
        400,
        "invalid_body",
        "byte 15",
    ),
    "deep JSON": ({"content": "[" * 5000}, 400, "invalid_body", "nested"),
    "deep option": (
        {"content": f'{{"image": "{PLAIN}", "detail": {"[" * 190}{"]" * 190}}}'},
        422,
        "invalid_option",
        "detail",
    ),
    "odd file name": (
        {"content": MULTIPART.replace(b'filename="a"', b"filename*=idna''a")},
        400,
        "invalid_body",
        "decoded",
    ),
    "cut-off gzip": (
        {"content": gzip.compress(JPEG)[:-9], "headers": GZIP},
        400,
        "invalid_body",
        "cut off",
    ),
    "gzip, not declared": (
        {"content": gzip.compress(JPEG)},
        415,
        "unsupported_format",
        "Content-Encoding",
    ),
    "Brotli": (
        {"content": JPEG, "headers": {"content-encoding": "br"}},
        415,
        "unsupported_format",
        "use gzip",
    ),
    "long option": (
        {"json": {"image": PLAIN, "detail": PLAIN}},
        422,
        "invalid_option",
        "that long",
    ),
    "JSON number": ({"json": {"image": 5}}, 400, "invalid_body", "base64"),
    "two images": ({"files": [("a", IMAGE), ("b", IMAGE)]}, 400, "invalid_body", "batch"),
    "cut-off form": ({"content": MULTIPART[:-9]}, 400, "invalid_body", "cut off"),
    "URLs off": ({"json": {"url": "http://127.0.0.1:1/a"}}, 403, "url_not_allowed", "URL_HOSTS"),
    "400 megapixels": (
        {"content": png_claiming(20_000, 20_000)},
        413,
        "too_large",
        "64 megapixels",
    ),
    "unknown option": (
        {"content": IMAGE, "params": {"score": 1}},
        422,
        "invalid_option",
        "'score'",
    ),
    "out of range": (
        {"json": {"image": PLAIN, "min_score": 2}},
        422,
        "invalid_option",
        "min_score",
    ),
    "NaN": ({"content": IMAGE, "params": {"min_score": "nan"}}, 422, "invalid_option", "min_score"),
    "true": ({"json": {"image": PLAIN, "min_score": True}}, 422, "invalid_option", "a number"),
    "feature": (
        {"content": IMAGE, "params": {"features": "cats"}},
        422,
        "invalid_option",
        "'cats'",
    ),
    "said twice": (
        {"json": {"image": PLAIN, "min_score": 0.1}, "params": {"min_score": 0.9}},
        422,
        "invalid_option",
        "twice",
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_refusal_names_its_cause(plain, case):
    request, status, code, cause = REFUSALS[case]
    response = plain.post("/v1/analyze", **request)

    assert refusal(response) == (status, code)
    assert cause in response.json()["detail"]


def test_headers_carry_a_plain_request_id_and_the_timings(plain):
    response = plain.post("/v1/analyze", content=IMAGE, headers={"X-Request-ID": "order-17"})
    assert response.headers["x-request-id"] == response.json()["request_id"] == "order-17"
    stages = [entry.split(";")[0] for entry in response.headers["server-timing"].split(", ")]
    assert stages == ["decode", "queue", "infer"]

    odd = plain.get("/nowhere", headers={"X-Request-ID": "<b>" * 9})
    assert refusal(odd) == (404, "not_found")
    assert odd.headers["x-request-id"].isalnum()


def test_a_batch_keeps_its_order_and_each_image_fails_alone(plain):
    files = [(f"{count}.png", saved(painted(faces=grid(count)))) for count in range(14)]
    files[3], files[5] = ('<é>".pdf', b"%PDF-1.7"), ("fails.png", saved(painted(mark=FAIL)))

    items = plain.post("/v1/analyze/batch", files=[("images", f) for f in files]).json()["results"]

    assert [item["filename"] for item in items] == [name for name, _ in files]
    outcomes = [i["error"]["code"] if i["error"] else len(i["result"]["faces"]) for i in items]
    assert outcomes == [0, 1, 2, "unsupported_format", 4, "backend_error", *range(6, 14)]
    eventually(lambda: plain.answers("/readyz"))


def test_a_huge_file_name_is_not_echoed_whole(plain):
    names = ["😀" * 100, "é" * 1_000_000]
    sent = {"images": [{"image": PLAIN, "filename": name} for name in names]}
    items = plain.post("/v1/analyze/batch", json=sent).json()["results"]
    assert [item["filename"] for item in items] == [names[0], "é" * 512 + "…"]


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        _, _, target = self.path.partition("/to/")
        time.sleep(2 if self.path == "/slow" else 0)
        self.send_response(
            302 if target or self.path == "/loop" else 404 if self.path == "/gone" else 200
        )
        self.send_header("Location", target or self.path)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(IMAGE * (3 if self.path == "/big" else 1))

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def sites():
    servers = [ThreadingHTTPServer(("127.0.0.1", 0), Site) for _ in range(2)]
    for server in servers:
        server.paths, server.host = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
    yield servers
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="module")
def strict(plain_triton, sites):
    with serving(
        **on(plain_triton),
        url_hosts=sites[0].host,
        url_timeout_s=1,
        max_image_bytes=2 << 20,
        max_batch_bytes=6 << 20,
        max_batch_images=6,
        cors_origins="https://app.example",
    ) as service:
        yield service


def test_a_url_is_fetched_only_from_an_allowed_host(strict, sites):
    allowed, other = (f"http://{site.host}" for site in sites)

    def fetch(url):
        return strict.post("/v1/analyze", json={"url": url})

    assert boxes(fetch(f"{allowed}/to/{allowed}/a").json()["faces"]).tolist() == FACE
    for url in (
        f"{other}/a",
        f"{allowed}/to/{other}/a",
        f"{allowed}@{sites[1].host}/a",
        CREW.as_uri(),
    ):
        assert refusal(fetch(url)) == (403, "url_not_allowed")
    assert sites[1].paths == []
    assert refusal(fetch(f"{allowed}/big")) == (413, "too_large")
    assert refusal(fetch(f"{allowed}/slow")) == (408, "upload_timeout")
    assert (
        refusal(fetch(f"{allowed}/loop"))
        == refusal(fetch(f"{allowed}/gone"))
        == (400, "invalid_body")
    )


@pytest.mark.parametrize(
    "start", [IMAGE, MULTIPART[:-9], b'{"image": "'], ids=["raw", "multipart", "JSON"]
)
def test_an_endless_upload_is_cut_short(strict, start):
    def endless():
        yield start
        for _ in range(100_000):
            yield b"A" * (1 << 20)
        pytest.fail("the gateway read it all")

    assert refusal(strict.post("/v1/analyze", content=endless())) == (413, "too_large")


def test_the_size_limit_is_on_the_image_however_it_is_sent(strict):
    largest = IMAGE.ljust(2 << 20, b"\0")
    for image, status in ((largest, 200), (largest + b"\0", 413)):
        text = base64.encodebytes(image).decode()
        ways = [
            {"content": image},
            {"files": {"a": image}},
            {"json": {"image": text}},
            {"content": gzip.compress(image, 1), "headers": GZIP},
            {"content": f"image={quote(text)}"},
        ]
        assert [strict.post("/v1/analyze", **way).status_code for way in ways] == [status] * 5


def test_a_batch_has_limits_of_its_own(strict):
    def batch(*images):
        return strict.post("/v1/analyze/batch", files=[("images", image) for image in images])

    items = batch(IMAGE * 2, IMAGE).json()["results"]
    assert [item["error"] and item["error"]["code"] for item in items] == ["too_large", None]
    assert refusal(batch(*[b"x"] * 7)) == refusal(batch(*[IMAGE] * 6)) == (413, "too_large")


def test_cors_is_open_only_to_the_listed_origins(strict, plain):
    def allowed(service, origin):
        response = service.post("/v1/analyze", headers={"Origin": origin})
        return response.headers.get("access-control-allow-origin")

    assert allowed(strict, "https://app.example") == "https://app.example"
    assert allowed(strict, "https://other.example") is allowed(plain, "https://app.example") is None
