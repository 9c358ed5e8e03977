"""python -m benchmarks.hiding photos DATA | clips VIDEO... | memory VIDEO, on a running gateway"""

import itertools
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import av
import numpy as np
import typer
from PIL import Image

from benchmarks.hiding.distortion import Distortion
from benchmarks.hiding.measure import Tally
from benchmarks.hiding.tools import NAMES, Tools
from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Pixels

app = typer.Typer(add_completion=False)
Work = Annotated[Path, typer.Option(help="The copies stay here, to be looked at.")]
Url = Annotated[str, typer.Option()]
Venv = Annotated[Path, typer.Option(help="An environment with this folder's requirements.txt.")]
Only = Annotated[list[str] | None, typer.Option(help=", ".join(NAMES))]

_URL, _VENV, _WORK = "http://127.0.0.1:8080", Path(".venv-deface"), Path("build/hiding")
_SURE = 0.5  # of deface's detector, which covers from 0.2
_CODEC_NOISE = 24


@app.command()
def photos(
    data: Path,
    tuning: Annotated[bool, typer.Option(help="The other photos, which tuning may use.")] = False,
    distortion: Distortion = Distortion.NONE,
    only: Only = None,
    work: Work = _WORK,
    url: Url = _URL,
    deface_venv: Venv = _VENV,
) -> None:
    """On every fourth photo by name. They go as PNG, so that only a cover changes a pixel."""
    labels = json.loads((data / "faces/labels.json").read_text())
    by_name = sorted(labels["images"], key=lambda image: image["file_name"])
    images = [image for place, image in enumerate(by_name, 1) if bool(place % 4) == tuning]
    (folder := work / distortion / "originals").mkdir(parents=True, exist_ok=True)
    labelled = {}
    for image in images:
        rows = [row for row in labels["annotations"] if row["image_id"] == image["id"]]
        found = np.array([row["bbox"] for row in rows], float).reshape(-1, 4)
        found[:, 2:] += found[:, :2]
        name = Path(Path(image["file_name"]).name)
        photo, found = distortion.of(Image.open(data / "faces/images" / name).convert("RGB"), found)
        photo.save(file := folder / name.with_suffix(".png"), compress_level=1)
        labelled[file] = found[[not row.get("iscrowd") for row in rows]], found
    files = list(labelled)
    for tool in only or NAMES:
        out = work / distortion / tool
        seconds, tally = Tools(url, deface_venv).run(tool, files, out), Tally()
        for file, (valid, found) in labelled.items():
            before, after = (np.asarray(Image.open(f)) for f in (file, out / file.name))
            tally.add(before, after, valid, found, noise=0)
        hidden = ", ".join(f"from {px} px {tally.hidden_from(px)}" for px in (32, 16, 0))
        print(f"{tool}: hidden {hidden}; spill {tally.spill}; {seconds / len(files):.2f} s a photo")


@app.command()
def clips(
    videos: list[Path],
    only: Only = None,
    work: Work = _WORK,
    url: Url = _URL,
    deface_venv: Venv = _VENV,
) -> None:
    """The faces are those that deface's detector is sure of in the original, which favours it.

    Give videos with a constant frame rate, since deface repeats frames of any other.
    """
    (work / "originals").mkdir(parents=True, exist_ok=True)
    for video in videos:
        file = Path(shutil.copyfile(video, work / "originals" / video.name))
        originals = _detected(deface_venv, file)
        for tool in only or NAMES:
            seconds, tally, still_found = (
                Tools(url, deface_venv).run(tool, [file], work / tool),
                Tally(),
                0,
            )
            copy = work / tool / file.name
            each = zip(
                _frames(file), _frames(copy), originals, _detected(deface_venv, copy), strict=True
            )
            for before, after, faces, found_after in each:
                sure = faces[faces[:, 4] >= _SURE, :4]
                tally.add(before, after[: len(before), : before.shape[1]], sure, sure, _CODEC_NOISE)
                again = found_after[found_after[:, 4] >= _SURE, :4]
                still_found += int((boxes.ious(sure, again) > 0.3).any(axis=1).sum())
            print(
                f"{video.name}, {tool}: hidden {tally.hidden_from(0)}; {still_found} found again; "
                f"spill {tally.spill}; {len(originals) / seconds:.1f} frames a second"
            )


@app.command()
def memory(video: Path, work: Work = _WORK, url: Url = _URL) -> None:
    """The command's peak, on the video looped small at 2 frames a second, with sound."""
    work.mkdir(parents=True, exist_ok=True)
    for minutes in (1, 10):
        looped = _looped(video, work / f"{minutes}-minutes.mp4", minutes)
        command = Tools(url, _VENV).annotate([looped], work / "memory", "balanced")
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit("annotate failed.")
        print(f"{minutes} minutes: {usage.ru_maxrss / 1024:.0f} MiB")


def _frames(video: Path) -> Iterator[Pixels]:
    with av.open(video) as container:
        for frame in container.decode(video=0):
            yield np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)


def _detected(venv: Path, video: Path) -> list[Array]:
    """Each frame's rows of x1, y1, x2, y2 and score."""
    script = Path(__file__).with_name("centerface_boxes.py")
    lines = subprocess.check_output([venv / "bin/python", script, video], text=True).splitlines()
    return [np.array(json.loads(line)).reshape(-1, 5) for line in lines if line.startswith("[")]


def _looped(video: Path, path: Path, minutes: int) -> Path:
    stills = [
        Image.fromarray(p).resize((320, 180)) for p in itertools.islice(_frames(video), 0, 300, 5)
    ]
    with av.open(path, "w") as output:
        picture = output.add_stream("libx264", 2, {"preset": "ultrafast"}, width=320, height=180)
        sound = output.add_stream("aac", 8000, layout="mono")
        for index, still in zip(range(120 * minutes), itertools.cycle(stills)):
            output.mux(picture.encode(av.VideoFrame.from_ndarray(np.asarray(still), "rgb24")))
            hum = av.AudioFrame.from_ndarray(
                np.sin(np.arange(4000, dtype="f"))[None], "fltp", "mono"
            )
            hum.sample_rate, hum.pts = 8000, index * 4000
            output.mux(sound.encode(hum))
        output.mux([*picture.encode(None), *sound.encode(None)])
    return path


app()
