"""What is checked of the machine, by `make` and by the command."""

import os
import platform
import shutil
import subprocess

import pytest

from gateway.embedded import runtime
from gateway.errors import SetupError
from gateway.system.cores import usable_cores
from tests.support.images import ROOT


@pytest.mark.parametrize(
    ("system", "libc", "cause"),
    [
        ("Darwin", ("", ""), "macOS"),
        ("Windows", ("", ""), "Windows"),
        ("Linux", ("glibc", "2.31"), "glibc 2.31"),
        ("Linux", ("", ""), "no glibc"),
    ],
)
def test_a_machine_that_cannot_run_triton_is_told_the_way_out(monkeypatch, system, libc, cause):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "libc_ver", lambda: libc)
    with pytest.raises(SetupError, match=f"{cause}.*container.*--triton-url"):
        runtime.check_machine()


@pytest.mark.parametrize(
    ("programs", "message"),
    [
        ({"getconf": "echo glibc 2.31"}, "glibc 2.31"),
        ({"uname": "echo Darwin"}, "only on Linux"),
        (
            {
                "python3": "exit 1",
                "python3.12": '[ "$1" = -c ] || echo python3.12-venv libpython3.12',
            },
            "sudo apt install python3.12-venv libpython3.12",
        ),
        ({"python3": "exit 1", "uv": "exit 1"}, "uv could not fetch Python 3.12"),
    ],
)
def test_setup_stops_before_pip_and_names_the_cure(tmp_path, programs, message):
    for name in ("uname", "getconf"):
        programs.setdefault(name, f'exec {shutil.which(name)} "$@"')
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": tmp_path, "HOME": tmp_path, "NEEDS_TRITON": "yes"}

    result = subprocess.run(
        ["/bin/sh", ROOT / "scripts/setup.sh"],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        text=True,
    )

    assert result.returncode == 1
    assert message in result.stderr
    assert not (tmp_path / ".venv").exists()


@pytest.mark.parametrize(("quota", "cores"), [("50000 100000", 1), ("max 100000", None)])
def test_a_containers_quota_limits_the_cores(tmp_path, quota, cores):
    (tmp_path / "cpu.max").write_text(quota)
    assert usable_cores(tmp_path) == (cores or len(os.sched_getaffinity(0)))
