"""The calls in the docs, run as they are written."""

import json
import re
import shlex
import subprocess
import sys

import pytest
import typer

from gateway.cli import app
from tests.support.images import ROOT, SAMPLES
from tests.support.service import SECRET, environment, program
from tests.support.videos import a_fall, video


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / page).read_text())


CURL_CALLS = [
    pytest.param(block, id=f"{page} {index}")
    for page in (
        "README.md",
        "docs/api.md",
        "docs/clients.md",
        "docs/hiding.md",
        "docs/video.md",
        "docs/triton.md",
    )
    for index, block in enumerate(blocks(page, "sh"))
    if "curl " in block
]


@pytest.fixture
def run(api, triton, tmp_path):
    program("curl")
    (tmp_path / "tests").symlink_to(SAMPLES.parent)
    (tmp_path / "clip.mp4").write_bytes(video(a_fall()[:2]))
    env = environment(TRITON=f"http://127.0.0.1:{triton.http}", triton_secret=SECRET)

    def run(*command, script):
        script = script.replace("http://127.0.0.1:8080", api.url).replace(
            "curl ", "curl -sS --fail-with-body "
        )
        return subprocess.check_output([*command, "-c", script], cwd=tmp_path, env=env, text=True)

    return run


@pytest.mark.parametrize("call", CURL_CALLS)
def test_a_curl_call_works(run, tmp_path, call):
    output = run("bash", "-eo", "pipefail", script=call)

    if written := re.search(r"-o (\S+)", call):
        assert (tmp_path / written[1]).read_bytes().startswith((b"\x89PNG", b"\xff\xd8"))
    else:
        assert re.search(r'faces\\?":\[\{|"classes":\[\{|"outputs":\{"|"done": true', output)


def keys(value):
    if isinstance(value, dict):
        return {(key, *rest) for key, item in value.items() for rest in keys(item) | {()}}
    return keys(value[0]) if isinstance(value, list) and value else set()


def test_the_readmes_answer_is_part_of_the_real_one(run):
    real = json.loads(run("bash", script=CURL_CALLS[0].values[0]))
    shown = json.loads(blocks("README.md", "json")[0])

    assert keys(shown) <= keys(real)
    assert shown["image"].items() <= real["image"].items()


def test_the_examples_about_faces_work(run):
    accept, pick = (run(sys.executable, script=code) for code in blocks("docs/faces.md", "python"))
    assert (accept, pick) == ("Accepted\n", "tests/samples/apollo11_crew.jpg\n")


def test_the_python_example_works(run):
    assert "'happiness'" in run(sys.executable, script=blocks("docs/clients.md", "python")[0])


def test_the_python_example_for_frames_works(run):
    output = run(sys.executable, script=blocks("docs/clients.md", "python")[1])
    assert output.splitlines() == ["0.0 []", "[1, 2, 3]"]


def test_each_command_is_where_make_run_puts_it_and_has_the_flags_that_are_shown():
    pages = [page.relative_to(ROOT) for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))]
    text = "".join(block for page in pages for block in blocks(page, "sh"))
    assert re.findall(r"(?m)^ *(?:\w+=\S+ )*(?:vision-gateway|python|pip) .*", text) == []

    calls = re.findall(r"\.venv/bin/vision-gateway (.*)", text)
    calls += [f"serve {flags}" for flags in re.findall(r'make run ARGS="(.*?)"', text)]
    assert len(calls) > 20
    for call in calls:
        command, words = typer.main.get_command(app), shlex.split(call, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {flag for option in command.params for flag in option.opts}
        assert {word for word in words if word.startswith("--")} <= known, call
