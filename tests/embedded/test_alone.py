"""Triton in a container of its own: ours under `vision-gateway triton`, or NVIDIA's."""

import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest

from gateway.embedded import runtime
from gateway.embedded.reaper import run_at_exit
from gateway.embedded.server import Ports
from gateway.errors import SetupError
from tests.support.images import ROOT, painted, saved
from tests.support.service import (
    COMMAND,
    command,
    descendants,
    environment,
    eventually,
    free_port,
    on,
    serving,
)

IMAGE = saved(painted(faces=[(9, 9, 50, 50)]))


def three_free_ports():
    while True:
        with suppress(SetupError):
            return Ports.in_a_row("127.0.0.1", min(free_port(), 65533))


def healthy(port, path):
    check = [sys.executable, ROOT / "deploy/healthcheck.py", str(port), path]
    return subprocess.run(check, capture_output=True).returncode == 0


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = command("triton", "--port", port)
    assert result.returncode == 1
    assert f"127.0.0.1:{port}" in result.stderr


def test_the_health_check_passes_only_on_a_200(plain):
    assert healthy(plain.port, "/readyz")
    assert not healthy(plain.port, "/nothing")
    assert not healthy(free_port(), "/readyz")


@pytest.mark.slow
def test_ours_serves_two_gateways_and_is_restarted_when_it_hangs(plain_repository):
    ports = three_free_ports()
    arguments = [COMMAND, "triton", "--port", str(ports.http), "--model-repository"]
    addresses = on(ports) | {"triton_secret": ""}  # so both use the file
    settings = environment(triton_stall_s=3, host="0.0.0.0", **addresses)
    with ExitStack() as stack:
        alone = stack.enter_context(subprocess.Popen([*arguments, plain_repository], env=settings))
        stack.callback(alone.terminate)
        gateways = [stack.enter_context(serving(**addresses)) for _ in range(2)]
        assert httpx.get(f"{addresses['triton_url']}/v2").status_code == 403
        (triton,) = descendants(alone.pid, "bin/tritonserver")
        assert {c.laddr.ip.removeprefix("::ffff:") for c in triton.net_connections()} == {
            "127.0.0.1"
        }

        triton.suspend()

        eventually(lambda: not triton.is_running())
        for gateway in gateways:
            eventually(lambda g=gateway: g.post("/v1/analyze", content=IMAGE).is_success)
            assert len(gateway.analyze(IMAGE)["faces"]) == 1
    assert alone.returncode == 0


@contextmanager
def under_watchdog(repository, backends):
    """As NVIDIA's image runs its own `tritonserver`."""
    ports = Ports.free()
    regions = f"test_watchdog_{ports.http}_"
    runtime.make_backends(backends)
    arguments = [
        *(sys.executable, "-m", "gateway.embedded.watchdog", runtime.server_binary()),
        f"--model-repository={repository}",
        f"--backend-directory={backends}",
        f"--backend-config=python,shm-region-prefix-name={regions}",
        *(f"--{name}-address=127.0.0.1" for name in vars(ports)),
        *(f"--{name}-port={port}" for name, port in vars(ports).items()),
    ]
    settings = runtime.environment() | {"GATEWAY_TRITON_STALL_S": "3"}
    end_all = 'kill -s KILL -- "-$1"; rm -f /dev/shm/"$2"*'  # as the container's end would
    with (
        subprocess.Popen(arguments, env=settings, start_new_session=True) as watchdog,
        run_at_exit(end_all, str(watchdog.pid), regions),
    ):
        eventually(lambda: healthy(ports.http, "/v2/health/ready"))
        yield watchdog, ports


@pytest.mark.slow
@pytest.mark.parametrize(
    ("process", "fault", "words"),
    [
        ("backend_stub", signal.SIGKILL, "a model's process exited"),
        ("bin/tritonserver", signal.SIGSTOP, "it finished nothing for 3 s"),
    ],
)
def test_the_watchdog_exits_at_a_fault(plain_repository, tmp_path, capfd, process, fault, words):
    with under_watchdog(plain_repository, tmp_path) as (watchdog, ports):
        eventually(lambda: healthy(ports.metrics, "/metrics"))
        with pytest.raises(subprocess.TimeoutExpired):
            watchdog.wait(4)  # idle for longer than a stall, and left alone

        descendants(watchdog.pid, process)[0].send_signal(fault)

        assert watchdog.wait(30) == 1
    assert words in capfd.readouterr().err
