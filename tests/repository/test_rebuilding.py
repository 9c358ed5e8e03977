"""`models build` on a folder that holds an earlier build."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import SetupError
from gateway.repository.build import build_repository
from gateway.repository.install import install
from gateway.settings import Settings
from tests.support.images import ROOT

MANIFEST = ".built-by-vision-gateway"


def held(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def test_the_manuals_own_changes_outlast_a_rebuild(tmp_path):
    build_repository(tmp_path, Settings())
    theirs = {
        ".git/HEAD": b"ref",
        "mine/1/model.onnx": b"mine",
        "multiemotion/2/model.onnx": b"retrained",
        "motion_net/1/model.onnx": b"smoke",
    }
    write(tmp_path, theirs)
    (tmp_path / "multiensemble/2").mkdir()

    notes = build_repository(tmp_path, Settings(classifier=False))

    assert {name: (tmp_path / name).read_bytes() for name in theirs} == theirs
    assert (tmp_path / "multiensemble/2").is_dir()
    assert not (tmp_path / "resnet50").exists()
    assert notes == ["Kept your motion_net/1/model.onnx. To take ours, delete it and build again."]


def test_a_version_1_build_is_renewed_but_for_what_the_user_changed(tmp_path):
    old = shutil.copytree(ROOT / "tests/repository/built_by/2773597", tmp_path / "old")
    theirs = {"motion_preprocess/1/model.py": b"# mine", "mine/config.pbtxt": b'name: "mine"'}
    write(old, theirs | {MANIFEST: b""})

    build_repository(old, Settings())

    build_repository(tmp_path / "new", Settings())
    assert held(old) == held(tmp_path / "new") | theirs


def test_an_old_model_stays_while_something_of_the_users_needs_it(tmp_path):
    old = {"a/config.pbtxt": b'step "b"', "b/1/net": b"b", "c/1/net": b"c", "d/1/net": b"d"}
    install(tmp_path, old)
    write(tmp_path, theirs := {"mine/config.pbtxt": b'model_name: "a"', "c/2/net": b"mine"})

    assert len(install(tmp_path, {})) == 3

    del old["d/1/net"]
    assert held(tmp_path) == old | theirs


def test_nothing_is_written_through_a_link(tmp_path):
    install(built := tmp_path / "built", {"a/1/net": b"old"})
    (built / "a/1").rename(tmp_path / "elsewhere")
    (built / "a/1").symlink_to(tmp_path / "elsewhere")

    for files in ({"a/1/net": b"new"}, {}):
        install(built, files)
        assert (built / "a/1/net").read_bytes() == b"old"


@pytest.mark.parametrize("text", ['{"version": 3}', '{"files": {"../a/b": []}}', "{"])
def test_a_manifest_that_cannot_be_trusted_changes_nothing(tmp_path, text):
    (tmp_path / MANIFEST).write_text(text)
    with pytest.raises(SetupError, match="new folder"):
        install(tmp_path, {"a/net": b"a"})
    assert held(tmp_path) == {}


NAMES = st.sampled_from(["a/1/net", "a/config.pbtxt", "b/1/net", "b/2/net"])
BUILDS = st.dictionaries(NAMES, st.sampled_from([b"one", b"two"]))


@given(st.lists(st.tuples(BUILDS, st.sets(NAMES)), max_size=4))
def test_no_run_of_builds_loses_an_edit_or_leaves_a_file_of_ours_stale(rounds):
    with tempfile.TemporaryDirectory() as name:
        folder, theirs = Path(name), {}
        for files, edited in rounds:
            install(folder, files)
            assert (files | theirs).items() <= held(folder).items()
            theirs |= dict.fromkeys(edited, b"mine")
            write(folder, theirs)
