"""What stays on the machine, and with its owner."""

import os
import re
import signal
from pathlib import Path

import httpx
import psutil
import pytest
import tritonclient.grpc as grpc
from tritonclient.utils import InferenceServerException

from gateway.settings import Settings
from gateway.triton.secret import secret_to_send, shared_secret
from tests.support.images import CREW
from tests.support.service import eventually, on, program, serving

ROUTES = [
    ("GET", ""),
    ("GET", "/models/multitask/config"),
    ("GET", "/models/stats"),
    ("GET", "/systemsharedmemory/status"),
    ("GET", "/logging"),
    ("GET", "/trace/setting"),
    ("POST", "/logging"),
    ("POST", "/repository/index"),
    ("POST", "/systemsharedmemory/unregister"),
    ("POST", "/models/multitask/infer"),
    ("POST", "/models/multitask/generate"),
]


@pytest.mark.slow
def test_another_user_gets_nothing_from_the_embedded_triton(plain_repository):
    with serving("--model-repository", plain_repository) as service:
        (triton,) = service.descendants("bin/tritonserver")
        flags = " ".join(triton.cmdline())  # which every user can read
        http_port, grpc_port = (re.search(rf"--{n}-port=(\d+)", flags)[1] for n in ("http", "grpc"))

        for guess in ("", *re.findall(r"secret=(\S+)", flags)):
            for method, route in ROUTES:
                url, headers = f"http://127.0.0.1:{http_port}/v2{route}", {"triton-secret": guess}
                answer = httpx.request(method, url, headers=headers, trust_env=False)
                assert answer.status_code == 403, route
        with grpc.InferenceServerClient(f"127.0.0.1:{grpc_port}") as client:
            for call in (
                client.get_log_settings,
                client.get_system_shared_memory_status,
                lambda: client.infer("multitask", []),
            ):
                with pytest.raises(InferenceServerException, match="restricted"):
                    call()

        prefix = re.search(r"prefix-name=(\S+)", flags)[1]
        modes = {region.stat().st_mode & 0o777 for region in Path("/dev/shm").glob(f"{prefix}*")}
        assert modes == {0o600}


@pytest.mark.slow
def test_a_gateway_with_the_wrong_secret_says_so(plain_triton):
    settings = on(plain_triton) | {"triton_secret": "another-secret-altogether"}
    with serving(**settings, until="/healthz") as service:
        eventually(lambda: "GATEWAY_TRITON_SECRET" in service.get("/readyz").text)


def test_the_secret_in_the_usual_file_is_its_owners_and_goes_only_to_loopback():
    secret = shared_secret(Settings())
    file = Path(os.environ["XDG_STATE_HOME"], "vision-gateway/triton-secret")

    assert (len(secret), shared_secret(Settings()), file.stat().st_mode & 0o077) == (48, secret, 0)
    assert secret_to_send(Settings(triton_url="localhost:8000")) == secret
    assert secret_to_send(Settings(triton_url="http://triton.test:8000")) == ""


@pytest.mark.slow
def test_a_warm_start_and_a_photo_reach_nothing_beyond_loopback(triton, tmp_path):
    """`triton` has filled the cache. The switches that this process has set are not passed on."""
    trace, home = tmp_path / "trace", tmp_path / "home"
    home.mkdir()
    under = ["env", "-u", "ORT_DISABLE_TELEMETRY", "-u", "CI", program("strace"), "-f", "-o", trace]
    under += ["--seccomp-bpf", "-e", "trace=connect,sendto,sendmmsg", "-s", "0"]
    places = {"HOME": home, "XDG_CACHE_HOME": home, "cache_dir": Settings().cache_dir}
    with serving(under=under, **places) as service:
        assert len(service.analyze(CREW.read_bytes())["faces"]) == 3
        (gateway,) = psutil.Process(service.process.pid).children()
        gateway.send_signal(signal.SIGTERM)
        service.process.wait(60)

    reached = set(re.findall(r'port=htons\((\d+)\)[^"]*"([^"]+)"', trace.read_text()))
    assert {address.removeprefix("::ffff:") for _, address in reached} == {"127.0.0.1"}
    assert "53" not in dict(reached)  # a resolver may listen on loopback too
    assert list(home.iterdir()) == []
