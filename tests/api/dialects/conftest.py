"""Gateways for the real SDKs, which reach only loopback and hold only these tests' keys."""

import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.clouds import KEYS, TWO_FACES
from tests.support.service import free_port, on, serving


@pytest.fixture(autouse=True)
def no_real_cloud(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_"))]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="session")
def photo_host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    (folder / "two.png").write_bytes(TWO_FACES)
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="session")
def keyed(plain_triton, photo_host):
    with serving(
        **on(plain_triton),
        named_keys=",".join(f"{name}={secret}" for name, secret in KEYS.items()),
        root_path="/vision",
        url_hosts=photo_host,
        max_image_bytes=100_000,
        max_batch_images=16,
        log_level="debug",
    ) as service:
        yield service


@pytest.fixture(scope="session")
def without_triton():
    with serving(triton_url=f"http://127.0.0.1:{free_port()}", until="/healthz") as service:
        yield service


@pytest.fixture
def limited(plain_triton):
    """Each test starts it, with a limit that the test then meets."""
    return partial(serving, **on(plain_triton))
