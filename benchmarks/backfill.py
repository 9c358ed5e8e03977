"""python -m benchmarks.backfill [--only start] [--only rate]"""

import io
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import psutil
import typer
from PIL import Image

from benchmarks import load, stack
from benchmarks.free_model import free_triton
from benchmarks.limits import Verdict, measured, report
from gateway.embedded.reaper import private_folder

_PHOTOS, _TURNS = 1024, 2


def _filled(folder: Path, photo: bytes, count: int) -> Path:
    folder.mkdir()
    for index in range(count):
        (folder / f"{index}.jpg").write_bytes(photo)
    return folder


def _command(server: stack.Server, folder: Path, out: Path) -> list[str]:
    return [stack.COMMAND, "analyze", str(folder), "--url", server.url, "--out", str(out)]


def start() -> Iterator[Verdict]:
    """On the model that does nothing. Each run is killed three times before it ends."""
    Image.new("RGB", (16, 16)).save(tiny := io.BytesIO(), "JPEG")
    peaks = []
    with free_triton() as triton, stack.gateway(triton) as server, private_folder() as work:
        for count in (2000, 200_000):
            folder, out = (
                _filled(work / f"{count}", tiny.getvalue(), count),
                work / f"{count}.jsonl",
            )
            firsts, sizes = [], []
            for is_last in (False, False, False, True):
                before, began = out.stat().st_size if out.exists() else 0, time.monotonic()
                with subprocess.Popen(_command(server, folder, out)) as run:
                    while not (out.exists() and out.stat().st_size > before):
                        time.sleep(0.01)
                    firsts.append(time.monotonic() - began)
                    wait = run.wait if is_last else partial(time.sleep, count / 4000)
                    sizes.append(measured(psutil.Process(run.pid), wait)[2])
                    run.kill()
            with out.open() as rows:
                files = [row.partition('", ')[0] for row in rows]
            peaks.append(max(sizes))
            yield (
                firsts[0] < 2 and len(files) == len(set(files)) == count,
                f"{count} files: the first row in {firsts[0]:.1f} s, and {max(firsts[1:]):.1f} s "
                f"after a kill; {len(files)} rows of {len(set(files))} files; {peaks[-1]:.0f} MiB",
            )
    yield (
        peaks[1] <= peaks[0] * 1.05,
        f"The larger takes {peaks[1] / peaks[0]:.2f} times the memory",
    )


def rate() -> Iterator[Verdict]:
    """With the real nets, from a job's start to its end. Ray is running already."""
    photo = stack.sample_jpeg("apollo11_crew.jpg", (917, 720))
    with stack.gateway() as server, private_folder() as work:
        folder = _filled(work / "photos", photo, _PHOTOS)
        # Without this file, Ray asks the clouds' metadata addresses where it is.
        (work / "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(HOME=str(work), RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
        import ray

        from gateway.backfill.on_ray import analyze_to_parquet

        ray.init(include_dashboard=False, object_store_memory=200_000_000, logging_level="error")
        ways: dict[str, Callable[[Path], object]] = {
            "--out": lambda out: subprocess.run(_command(server, folder, out), check=True),
            "Ray": lambda out: analyze_to_parquet(str(folder), str(out), server.url),
        }
        own_rate = partial(load.rate, server.port, [load.upload(photo)], 20)
        rates = [own_rate()]
        for name, way in ways.items():
            shares = []
            for turn in range(_TURNS):
                began = time.monotonic()
                way(work / f"{name}-{turn}")
                ours = _PHOTOS / (time.monotonic() - began)
                rates.append(own_rate())
                shares.append(ours / statistics.mean(rates[-2:]))
            yield (
                statistics.mean(shares) >= 0.9,
                f"{name}: {' and '.join(f'{share:.2f}' for share in shares)} of the gateway's own "
                f"{rates[-1]:.1f} photos a second",
            )
        ray.shutdown()


_PARTS = {part.__name__: part for part in (start, rate)}


def main(only: Annotated[list[str] | None, typer.Option(help=", ".join(_PARTS))] = None) -> None:
    report(_PARTS, only)


if __name__ == "__main__":
    typer.run(main)
