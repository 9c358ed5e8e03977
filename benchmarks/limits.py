"""The time and memory of large inputs. Exits 1 if a target is missed.

python -m benchmarks.limits [--only uploads --only video ...]
"""

import io
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import av
import httpx
import numpy as np
import psutil
import typer
from PIL import Image

from benchmarks import stack
from benchmarks.free_model import free_triton
from gateway.embedded.reaper import private_folder

T = TypeVar("T")
Verdict = tuple[bool, str]

_CREW = stack.sample_jpeg("apollo11_crew.jpg", (600, 471))
_post = partial(httpx.post, timeout=900, trust_env=False)


def measured(process: psutil.Process, action: Callable[[], T]) -> tuple[T, float, float]:
    """The action's result and seconds, and the process's peak resident MiB meanwhile."""
    sizes, done = [process.memory_info().rss], threading.Event()

    def sample() -> None:
        with suppress(psutil.Error):
            while not done.wait(0.005):
                sizes.append(process.memory_info().rss)

    threading.Thread(target=sample).start()
    started = time.monotonic()
    try:
        return action(), time.monotonic() - started, max(sizes) / 2**20
    finally:
        done.set()


def report(parts: Mapping[str, Callable[[], Iterator[Verdict]]], only: list[str] | None) -> None:
    missed = False
    for name in only or parts:
        for met, text in parts[name]():
            print("ok  " if met else "FAIL", text, flush=True)
            missed |= not met
    raise typer.Exit(missed)


def _saved(image: Image.Image, image_format: str) -> bytes:
    file = io.BytesIO()
    image.save(file, image_format)
    return file.getvalue()


def _write_video(path: Path, picture: Callable[[int], Image.Image], frames: int, fps: int) -> None:
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", fps, {"preset": "ultrafast", "crf": "20"})
        stream.width, stream.height = picture(0).size
        for index in range(frames):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(picture(index)), "rgb24")))
        file.mux(stream.encode(None))


def uploads() -> Iterator[Verdict]:
    with stack.gateway() as server:
        url, idle = f"{server.url}/v1/analyze", server.process.memory_info().rss / 2**20
        refused: dict[str, bytes | Iterator[bytes]] = {
            "400-megapixel PNG": _saved(Image.new("1", (20_000, 20_000)), "PNG"),
            "1 GiB chunked upload": (_CREW.ljust(1 << 20, b"\0") for _ in range(1024)),
        }
        for name, body in refused.items():
            response, seconds, peak = measured(server.process, partial(_post, url, content=body))
            met = response.status_code == 413 and seconds < 1 and peak - idle < 200
            yield (
                met,
                f"{name}: {response.status_code} in {seconds:.2f} s, {peak - idle:.0f} MiB more",
            )

        huge = _saved(
            Image.open(io.BytesIO(_CREW)).resize((16_000, 12_500), Image.Resampling.NEAREST), "JPEG"
        )
        response, seconds, peak = measured(server.process, partial(_post, url, content=huge))
        faces = len(response.json().get("faces", []))
        yield (
            faces == 3,
            f"200-megapixel JPEG: {faces} faces in {seconds:.1f} s, {peak - idle:.0f} MiB more",
        )

        def batch_s(count: int) -> float:
            response = _post(f"{url}/batch", files=[("images", _CREW)] * count)
            assert all(item["result"] for item in response.json()["results"])
            return response.elapsed.total_seconds()

        ratio = 2 / (batch_s(6) + batch_s(6)) * batch_s(60)
        yield ratio <= 12, f"A batch of 60 takes {ratio:.1f} times as long as one of 6"


def video() -> Iterator[Verdict]:
    """On the model that does nothing, which answers three tracked people in every frame."""
    photo = Image.open(io.BytesIO(_CREW)).resize((640, 360))
    with free_triton() as triton, stack.gateway(triton) as server, private_folder() as folder:
        peaks = []
        for minutes in (1, 10):
            _write_video(folder / "clip.mp4", lambda n: photo.rotate(n % 7), minutes * 300, 5)
            with (folder / "clip.mp4").open("rb") as file:
                response, _s, peak = measured(
                    server.process, partial(_post, f"{server.url}/v1/video", content=file)
                )
            assert response.text.count("\n") == minutes * 300 + 1
            peaks.append(peak)
    yield (
        peaks[1] <= peaks[0] * 1.1,
        f"Videos of 1 and 10 minutes: {peaks[0]:.0f} and {peaks[1]:.0f} MiB",
    )


def folder() -> Iterator[Verdict]:
    photo = stack.sample_jpeg("women_on_phones.jpg", (1920, 1080))
    with free_triton() as triton, stack.gateway(triton) as server, private_folder() as photos:
        peaks = []
        for count in (50, 500):
            for index in range(count):
                (photos / f"{index}.jpg").write_bytes(photo)
            command = [
                stack.COMMAND,
                "analyze",
                str(photos),
                "--format",
                "csv",
                "--url",
                server.url,
            ]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
                (rows, _e), _s, peak = measured(psutil.Process(run.pid), run.communicate)
            assert rows.count(b"\n") == count + 1
            peaks.append(peak)
    yield (
        peaks[1] <= peaks[0] * 1.1,
        f"Folders of 50 and 500 photos to CSV: {peaks[0]:.0f} and {peaks[1]:.0f} MiB",
    )


_PARTS = {part.__name__: part for part in (uploads, video, folder)}


def main(
    only: Annotated[list[str] | None, typer.Option(help=", ".join(_PARTS))] = None,
) -> None:
    report(_PARTS, only)


if __name__ == "__main__":
    typer.run(main)
