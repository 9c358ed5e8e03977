"""What the embedded Triton is given of a user's repository."""

import shutil

import onnx
import pytest
from pytest import approx

from gateway.embedded.server import embedded_triton
from gateway.errors import SetupError
from gateway.repository.build import build_repository
from gateway.rollout.mirror import Mirror
from gateway.settings import Settings
from gateway.triton.model_config import checksum, read_spec
from tests.support import exports
from tests.support.exports import saved_as
from tests.support.images import ROOT, painted, saved
from tests.support.repositories import write_model, write_plain_repository
from tests.support.service import serving

EMOTIONS = ROOT / "model_repository/multiemotion/1"


@pytest.fixture
def built(tmp_path):
    build_repository(tmp_path / "own", Settings(classifier=False))
    return tmp_path / "own"


def served(folder, model):
    return sorted(int(path.name) for path in (folder / model).glob("[0-9]*"))


def mirrored(source, name="served"):
    (folder := source.with_name(name)).mkdir()
    (mirror := Mirror(source)).build(folder)
    return mirror, folder


@pytest.mark.slow
def test_triton_writes_nothing_into_a_mirrored_python_model(tmp_path):
    """It would take that for a change, and load the model a second time."""
    _, folder = mirrored(source := write_plain_repository(tmp_path / "own"))

    def files():
        return {
            path: path.stat().st_mtime_ns for root in (source, folder) for path in root.rglob("*")
        }

    before = files()
    with embedded_triton(folder):
        assert files() == before


def test_a_bad_version_is_left_out_by_name_and_a_good_one_makes_a_release(built, caplog):
    shutil.copytree(EMOTIONS, built / "multiemotion/2")
    saved_as(exports.mean_colour(), built / "multiemotion/3/model.onnx")
    (built / "iris/2").mkdir()
    (built / "iris/2/model.onnx").write_text("half a file")

    _, folder = mirrored(built)

    versions = [served(folder, m) for m in ("multiemotion", "multiensemble", "iris")]
    assert versions == [[1, 2], [1, 2], [1]]
    assert "Version 3 of multiemotion is refused: it has no input 'images', but 'x'" in caplog.text
    assert "Version 2 of iris is refused" in caplog.text
    parameters = read_spec(folder / "multiemotion").parameters
    assert parameters["sha256_2"] == checksum(EMOTIONS / "model.onnx")


def test_a_served_version_never_changes_its_weights(built, caplog, monkeypatch):
    monkeypatch.setattr(Mirror, "_is_loaded", lambda *_: True)
    shutil.copytree(EMOTIONS, built / "multiemotion/2")
    mirror, folder = mirrored(built)

    shutil.copytree(built / "iris/1", built / "iris/2")
    (built / "multiemotion/2/model.onnx").write_text("another net")
    mirror._sync()

    assert (served(folder, "iris"), served(folder, "multiensemble")) == ([1, 3], [1, 2, 3])
    assert checksum(folder / "multiemotion/2/model.onnx") == checksum(EMOTIONS / "model.onnx")
    assert "give it a new number" in caplog.text
    assert served(mirrored(built, "restarted")[1], "iris") == [1, 3]


def nets_by_version(folder):
    """The numbers of two nets that each version of the ensemble would run."""
    return {
        release: [
            max(n for n in served(folder, net) if n <= release) for net in ("multiemotion", "iris")
        ]
        for release in served(folder, "multiensemble")
    }


def test_a_net_that_is_added_between_two_starts_changes_no_version(built):
    shutil.copytree(EMOTIONS, built / "multiemotion/3")
    before = nets_by_version(mirrored(built)[1])

    shutil.copytree(built / "iris/1", built / "iris/2")

    assert nets_by_version(mirrored(built, "restarted")[1]) == before | {4: [3, 4]}


def test_removing_an_older_net_ends_the_versions_that_ran_it(built, monkeypatch):
    shutil.copytree(EMOTIONS, built / "multiemotion/2")
    shutil.copytree(built / "iris/1", built / "iris/3")
    mirror, folder = mirrored(built)
    ran, meanwhile = {1: [1, 1], 2: [2, 1], 3: [2, 3], 4: [1, 3]}, []
    monkeypatch.setattr(Mirror, "_is_loaded", lambda *_: True)
    monkeypatch.setattr(mirror._stop, "wait", lambda _: meanwhile.append(nets_by_version(folder)))

    shutil.rmtree(built / "multiemotion/2")
    mirror._sync()

    assert meanwhile == [{1: ran[1]}]
    for each in (folder, mirrored(built, "restarted")[1]):
        assert nets_by_version(each) == {1: ran[1], 4: ran[4]}


def test_a_number_that_was_taken_back_names_only_the_same_file_again(built):
    second = built / "multiemotion/2"
    shutil.copytree(EMOTIONS, second)
    assert served(mirrored(built)[1], "multiensemble") == [1, 2]

    net = onnx.load(second / "model.onnx")
    net.doc_string = "retrained"
    onnx.save(net, second / "model.onnx")
    assert served(mirrored(built, "another")[1], "multiensemble") == [1, 3]

    shutil.copy(EMOTIONS / "model.onnx", second)
    assert served(mirrored(built, "the same")[1], "multiensemble") == [1, 2]


@pytest.mark.parametrize("text", ['{"version": 2}', '{"version": 1, "ran": {"2'])
def test_a_record_that_cannot_be_read_is_named(tmp_path, text):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/.served-by-vision-gateway").write_text(text)
    with pytest.raises(SetupError, match="served-by-vision-gateway is unreadable"):
        mirrored(tmp_path / "own")


def test_what_is_refused_while_it_runs_stops_neither_a_rollout_nor_a_start(built, monkeypatch):
    monkeypatch.setattr(Mirror, "_is_loaded", lambda *_: True)
    (built / "labels.txt").write_text("shared")
    mirror, folder = mirrored(built)

    write_model(built, "unreadable", "", onnx=b"half a file")
    (built / "unreadable/config.pbtxt").unlink()
    tensor = 'name: "other" data_type: TYPE_FP32 dims: [1]'
    net = exports.mean_colour().SerializeToString()
    write_model(built, "misfit", f"input {{ {tensor} }} output {{ {tensor} }}", onnx=net)
    for number in (2, 202501011200):
        shutil.copytree(EMOTIONS, built / f"multiemotion/{number}")
    (built / "iris/2").mkdir()
    (built / "iris/2/model.onnx").symlink_to("nowhere")
    mirror._sync()

    for each in (folder, mirrored(built, "restarted")[1]):
        models = "multiemotion", "iris", "unreadable", "misfit"
        assert [served(each, model) for model in models] == [[1, 2], [1], [], []]
        assert (each / "labels.txt").read_text() == "shared"


@pytest.mark.slow
def test_a_net_with_no_config_is_served_beside_a_model_with_a_broken_version(tmp_path):
    saved_as(exports.mean_colour(), tmp_path / "mean_colour/1/model.onnx")
    tensor = 'name: "x" data_type: TYPE_FP32 dims: [1]'
    config = f'backend: "python" input {{ {tensor} }} output {{ {tensor} }}'
    write_model(tmp_path, "own", config, py=b"class TritonPythonModel:\n def execute(s, r): ...")
    (tmp_path / "own/2").mkdir()
    (tmp_path / "own/2/model.py").write_text("import no_such_package")

    with serving("--model-repository", tmp_path, "--model", "none") as service:
        answer = service.post("/v1/models/mean_colour/infer", content=saved(painted())).json()
        assert service.get("/v1/models/own").json()["version"] == "1"
        assert "Version 2 of own is refused" in service.log
    assert answer["outputs"]["mean"]["shape"] == [1, 3]
    assert answer["outputs"]["mean"]["data"] == approx([40] * 3)
