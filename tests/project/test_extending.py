"""The recipes of docs/architecture.md, applied to a copy of the project."""

import re
import shutil
import site
import subprocess
import textwrap
import venv

import pytest

from tests.support.images import CREW, ROOT, SAMPLES
from tests.support.service import serving

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/architecture.md").read_text()
A_NET = """
from gateway.nets import yunet
from gateway.nets.description import NetDescription

class OtherFaces(yunet.YuNet):
    def __init__(self, parameters, nets):
        super().__init__({"yunet_score": parameters["other_score"]}, lambda _: nets("other_faces"))

NET = NetDescription(
    "other_faces", "face_detector", yunet.NET.recipes, OtherFaces, parameters={"other_score": 0.6}
)
"""


def apply_the_diffs(copy):
    """Each has a file's name, one line of that file, and the lines that go after it."""
    diffs = "".join(map(textwrap.dedent, re.findall(r"(?s)```diff\n(.*?) *```", PAGE)))
    for name, line, added in re.findall(r"--- (\S+)\n (.*\n)((?:\+.*\n)+)", diffs):
        text = (copy / name).read_text()
        assert text.count(line) == 1, line
        (copy / name).write_text(text.replace(line, line + re.sub(r"(?m)^\+", "", added)))


def python_for(copy):
    """Triton's Python models ignore PYTHONPATH, so the copy gets an environment of its own."""
    venv.create(copy / "env", symlinks=True)
    (packages,) = copy.glob("env/lib/*/site-packages")
    (packages / "copy.pth").write_text("\n".join([str(copy), *site.getsitepackages()]))
    return copy / "env/bin/python3"


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    copy = tmp_path_factory.mktemp("copy")
    for folder in ("gateway", "model_repository"):
        shutil.copytree(ROOT / folder, copy / folder)
    apply_the_diffs(copy)
    (copy / "gateway/nets/other_faces.py").write_text(A_NET)
    config = (copy / "model_repository/yunet/config.pbtxt").read_text()
    (folder := copy / "model_repository/other_faces").mkdir()
    (folder / "config.pbtxt").write_text(config.replace('"yunet"', '"other_faces"'))
    python = python_for(copy)
    subprocess.run([python, "-m", "gateway.repository.wiring"], cwd=copy, check=True)
    # It starts in the checkout, whose own `gateway` Triton must not import.
    with serving(under=[python], face_detector="other_faces", classifier=False) as service:
        yield service


@pytest.mark.parametrize("photo", [CREW, SAMPLES / "astronaut.png"], ids=lambda path: path.name)
def test_a_new_output_comes_for_every_face(extended, photo):
    faces = extended.analyze(photo.read_bytes(), features="faces")["faces"]

    assert faces
    assert all(0 < face["glare"] < 1 and 0 < face["redness"] < 1 for face in faces)


def test_a_new_net_takes_one_module_and_one_config(extended):
    ensemble, *others = extended.get("/v1/models").json()["models"]

    assert ensemble["face_detector"] == "other_faces"
    assert {"yunet", "other_faces"} & {model["name"] for model in others} == {"other_faces"}
    assert len(extended.analyze(CREW.read_bytes(), features="faces")["faces"]) == 3


def test_every_file_that_the_page_names_is_there():
    named = re.findall(r"`([\w/]+\.py|\w+/\w+/)`", PAGE.replace("NAME.py", ""))
    places = ROOT, ROOT / "gateway", ROOT / "gateway/steps", ROOT / "model_repository/multitask"
    assert len(named) > 20
    assert [name for name in named if not any((place / name).exists() for place in places)] == []
