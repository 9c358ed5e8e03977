"""`gateway.client`, and `vision-gateway analyze` on top of it."""

import asyncio
import csv
import inspect
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest
from PIL import Image

from gateway.client import ApiError, AsyncClient, AsyncStream, Client, Stream
from tests.support.images import CREW, grid, painted, saved, stored_as
from tests.support.service import COMMAND, command, free_port, on, serving

SCENE = painted(faces=[(100, 50, 160, 120)])


def test_a_path_bytes_and_a_pillow_image_give_the_same_typed_result(plain, tmp_path):
    (path := tmp_path / "a.png").write_bytes(stored_as(SCENE, 6, "PNG"))
    images = [path, str(path), path.read_bytes(), Image.open(path), SCENE.convert("CMYK")]

    async def analyze_async():
        async with AsyncClient(plain.url) as client:
            return [await client.analyze(image, features={"faces"}) for image in images]

    with Client(plain.url) as client:
        results = [client.analyze(image, features=["faces"]) for image in images] + asyncio.run(
            analyze_async()
        )
        batch = client.analyze_batch([path, io.BytesIO(path.read_bytes()), bytearray(b"junk")])
        assert [(item.filename, item.error is None) for item in batch.results] == [
            ("a.png", True),
            ("image", True),
            ("image", False),
        ]
    assert [(r.faces[0].box.corners, r.bodies) for r in results] == [
        ((100, 50, 160, 120), None)
    ] * 10


def test_the_other_routes(api):
    with Client(api.url) as client:
        assert client.models().models[0].name == "multiensemble"
        assert len(client.classify(CREW, top_k=5).classes) == 5
        assert client.infer("motion_ensemble", CREW).outputs["mask"].shape == [1, 256, 256, 1]
        assert Image.open(io.BytesIO(client.annotate(CREW, draw=False))).size == (600, 471)


@pytest.mark.slow
def test_errors_carry_the_code_and_retry_after_is_honoured(plain_triton):
    key = "k" * 32
    with serving(**on(plain_triton), api_keys=key) as service:

        def limited(limit, **options):
            terms = {"subject": limit, "rate_limit": limit}
            made = service.post("/v1/tokens", json=terms, headers={"X-API-Key": key})
            return Client(service.url, made.json()["token"], **options)

        with limited("1/second") as patient, limited("1/hour", retries=0) as hasty:
            assert [len(c.analyze(SCENE).faces) for c in (patient, patient, hasty)] == [1, 1, 1]
            with pytest.raises(ApiError) as refused:
                hasty.analyze(SCENE)
        assert (refused.value.code, refused.value.status) == ("rate_limited", 429)
    with Client(service.url) as client, pytest.raises(ApiError, match="unreachable"):
        client.models()


def test_the_two_clients_have_one_surface_and_load_no_server_code():
    def surface(kind):
        return {
            name: inspect.signature(f).parameters
            for name, f in vars(kind).items()
            if not name.startswith("_")
        }

    assert surface(Client) == surface(AsyncClient)
    assert surface(Stream) == surface(AsyncStream)
    assert list(surface(Client)) == [
        "close",
        "analyze",
        "analyze_batch",
        "annotate",
        "covers",
        "classify",
        "infer",
        "models",
        "video",
        "stream",
    ]
    listing = "import sys, gateway.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    assert {name.split(".")[1] for name in loaded if name.startswith("gateway.")} == {
        "client",
        "errors",
        "system",
        "results",
    }
    assert not {"fastapi", "tritonclient", "cv2", "numpy"} & set(loaded)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "trip").mkdir()
    names = [
        "=cmd|' calc'!A1.png",
        "B.PNG",
        "trip/B.PNG",
        "[red]\x1b,é\n.png",
        os.fsdecode(b"\xff.png"),
    ]
    for count, name in enumerate(names):
        (tmp_path / name).write_bytes(saved(painted(faces=grid(count))))
    (tmp_path / "notes.txt").write_text("not a photo")
    (tmp_path / "broken.jpg").write_bytes(b"junk")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_folder_goes_to_csv_with_names_as_text_and_a_bad_file_fails_alone(plain, folder):
    result = command(
        "analyze", ".", "gone.png", "--url", plain.url, "--format", "csv", "--annotate", "out"
    )

    assert [
        (row["file"], row["faces"], row["error"])
        for row in csv.DictReader(io.StringIO(result.stdout))
    ] == [
        ("'=cmd|' calc'!A1.png", "0", ""),
        ("B.PNG", "1", ""),
        ("[red]\\x1b,é\n.png", "3", ""),
        ("broken.jpg", "", "unsupported_format"),
        ("\\udcff.png", "4", ""),
        ("trip/B.PNG", "2", ""),
        ("gone.png", "", "file_error"),
    ]
    assert result.returncode == 1
    assert "broken.jpg: The file is not an image" in result.stderr
    assert len(list(folder.glob("out/**/*.jpg"))) == 5


@pytest.mark.parametrize("output", ["json", "jsonl"])
def test_json_holds_each_whole_result(plain, folder, output):
    result = command("analyze", "B.PNG", "trip", "--url", plain.url, "--format", output)
    items = (
        json.loads(result.stdout)
        if output == "json"
        else map(json.loads, result.stdout.splitlines())
    )
    assert [(item["file"], len(item["result"]["faces"])) for item in items] == [
        ("B.PNG", 1),
        ("trip/B.PNG", 2),
    ]
    assert result.returncode == 0


def test_a_table_shows_names_as_text_and_annotating_in_place_overwrites_nothing(plain, folder):
    (folder / "a.jpg").write_bytes(original := saved(SCENE, "JPEG"))
    result = command("analyze", ".", "--url", plain.url, "--annotate", ".")

    assert "[red]\\x1b,é\\n.png" in result.stdout
    assert (folder / "a.jpg").read_bytes() == original
    assert (folder / "a.annotated.jpg").exists()


@pytest.mark.slow
def test_annotating_replaces_only_its_own_copies(plain, folder):
    (folder / "trip/B.PNG.jpg").write_bytes(unrelated := saved(SCENE, "JPEG"))
    for source in ("B.PNG", "B.PNG", "trip", "trip"):
        assert command("analyze", source, "--url", plain.url, "--annotate", "trip").returncode == 0

    assert (folder / "trip/B.PNG.jpg").read_bytes() == unrelated
    assert len(list(folder.glob("trip/*.jpg"))) == 4  # that file, and a copy of each of the three


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--url", "http://127.0.0.1:80x", "address is wrong"),
        ("--api-key", "secret\ré", "API key has a character"),
        ("--detail", "finest", "detail"),
    ],
)
def test_a_wrong_flag_gets_one_line_and_no_output(plain, folder, flag, value, cause):
    result = command("analyze", "B.PNG", "--url", plain.url, "--format", "json", flag, value)

    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert cause in result.stderr
    assert "secret" not in result.stderr


def test_with_no_gateway_it_says_so_once(folder):
    result = command("analyze", ".", "--url", f"http://127.0.0.1:{free_port()}")
    assert (result.returncode, result.stderr.count("make run")) == (1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("output", ["table", "json"])
def test_finished_rows_outlast_the_gateway(plain_triton, tmp_path, output):
    SCENE.save(tmp_path / "first.png")
    os.mkfifo(later := tmp_path / "later.png")
    with serving(**on(plain_triton)) as service:
        run = [COMMAND, "analyze", "first.png", later, "--jobs=1", "--format", output]
        process = subprocess.Popen([*run, "--url", service.url], cwd=tmp_path, stdout=PIPE)
        pipe = later.open("wb")  # which returns once the first is done
    with pipe:
        pipe.write(saved(SCENE))

    printed = process.communicate(timeout=60)[0].decode()

    assert process.returncode == 1
    assert "first.png" in (json.loads(printed)[0]["file"] if output == "json" else printed)


def test_what_an_answer_lacks_is_told(plain, tmp_path):
    painted(faces=grid(144)).save(tmp_path / "crowd.png")

    flags = ["--format", "csv", "--min-score", 0.1, "--features", "faces", "--url", plain.url]
    result = command("analyze", tmp_path, *flags, "--detail", "standard")

    (row,) = csv.DictReader(io.StringIO(result.stdout))
    assert (row["faces"], row["truncated"], result.returncode) == ("128", "true", 1)
    assert "min_score can only tighten" in row["warnings"]
    assert "not complete" in result.stderr
    assert row["warnings"] in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("output", ["table", "json", "jsonl", "csv"])
def test_a_full_disk_is_one_line(plain, folder, output):
    run = [COMMAND, "analyze", "B.PNG", "--url", plain.url, "--format", output]
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(run, stdout=full, stderr=PIPE, text=True)

    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "No space left" in result.stderr
