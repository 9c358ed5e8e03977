"""python -m benchmarks.face_costs DATA: the CPU that attributes, and the check for turns, cost."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import typer

from benchmarks.stack import Server, gateway
from gateway.client import Client
from gateway.repository.build import build_repository
from gateway.settings import Profile, Settings
from gateway.triton.model_config import config_bytes, read_config, set_parameter

_TURN = 5  # photos for each run in turn, so that a noisy spell hits them all alike


@contextmanager
def _stack(any_turn: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        multitask = Path(folder, "multitask")
        build_repository(Path(folder), Settings(profile=Profile.FAST, classifier=False))
        config = read_config(multitask)
        set_parameter(config, "any_turn", any_turn)
        (multitask / "config.pbtxt").write_bytes(config_bytes(config))
        with gateway(model_repository=folder) as server:
            yield server


def _cost(server: Server, photos: Sequence[bytes], features: str) -> tuple[Counter[str], int]:
    """Each process's milliseconds of CPU, and the count of faces with attributes."""
    with Client(server.url) as client:
        before = server.cpu_ms()
        answers = [client.analyze(photo, features=features) for photo in photos]
        read = sum(face.problems is not None for answer in answers for face in answer.faces or [])
        return server.cpu_ms() - before, read


def _parts(more: Counter[str], less: Counter[str], count: int) -> str:
    return ", ".join(f"{name} {ms / count:.1f}" for name, ms in (more - less).most_common())


def main(data: Path, photos: int = 75, repeats: int = 3) -> None:
    folders = {"portraits": "face_attributes/smile", "group photos": "faces"}
    sets = {
        name: [path.read_bytes() for path in sorted((data / folder).rglob("*.jpg"))[1::2][:photos]]
        * repeats
        for name, folder in folders.items()
    }
    with _stack("yes") as checking, _stack("no") as not_checking:
        runs = [(not_checking, "faces"), (checking, "faces"), (checking, "attributes")]
        for name, files in sets.items():
            for server, features in runs:
                _cost(server, files[:_TURN], features)
            without, faces, more = spent = [Counter[str]() for _ in runs]
            read = 0
            for start in range(0, len(files), _TURN):
                for total, (server, features) in zip(spent, runs, strict=True):
                    cost, count = _cost(server, files[start : start + _TURN], features)
                    total.update(cost)
                    read += count
            print(
                f"{name}: faces take {faces.total() / len(files):.1f} ms a photo, "
                f"{faces.total() / without.total():.2f} times as much as with no check for turns "
                f"({_parts(faces, without, len(files))}); attributes take "
                f"{(more.total() - faces.total()) / read:.1f} ms a face "
                f"({_parts(more, faces, read)})"
            )


typer.run(main)
