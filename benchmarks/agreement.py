"""Checks each converted net against its original runtime. Exits 1 if one disagrees.

python -m benchmarks.agreement PHOTOS [--yunet FILE] [--url URL]
"""

import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import cv2
import httpx
import numpy as np
import onnxruntime
import torch
import transformers
import typer
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from gateway.geometry.arrays import Array, sigmoid
from gateway.imaging.scaling import scaled
from gateway.nets import blazepose, detr, face_mesh, iris, resnet50, yunet
from gateway.nets.description import MEDIAPIPE
from gateway.settings import Settings
from gateway.weights.cache import WeightsCache
from gateway.weights.local_net import local_net
from gateway.weights.recipes import fetch

Check = tuple[str, float, float]  # what was compared, the difference, and the most allowed
_PHOTO = Path(__file__).parents[1] / "tests/samples/apollo11_crew.jpg"


def _pixels(width: int, height: int) -> Array:
    return np.asarray(Image.open(_PHOTO).convert("RGB").resize((width, height)))[None]


def _gap(ours: Array, theirs: Array) -> float:
    """The largest difference, as a share of the largest value."""
    return float(np.abs(ours.ravel() - theirs.ravel()).max() / max(np.abs(theirs).max(), 1))


def _mediapipe(cache: WeightsCache) -> Iterator[Check]:
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(fetch(MEDIAPIPE, Path(folder))) as wheel,
    ):
        for net in (blazepose, face_mesh, iris):
            name, original = net.NET.model, Interpreter(model_content=wheel.read(net.MEMBER))
            original.allocate_tensors()
            (port,) = original.get_input_details()
            pixels = _pixels(*port["shape"][1:3])
            original.set_tensor(port["index"], scaled(pixels, "unit"))
            original.invoke()
            theirs = [
                original.get_tensor(output["index"]) for output in original.get_output_details()
            ]
            if name == "blazepose":
                theirs = [*theirs[:2], theirs[3].transpose(0, 3, 1, 2)[:, np.r_[11:17, 23:29]]]
            if name == "face_mesh":
                theirs[1] = sigmoid(theirs[1])
            ours = local_net(cache.get(*net.NET.recipes))(pixels).values()
            yield f"{name} against LiteRT", max(map(_gap, ours, theirs)), 1e-3


def _yunet(path: Path) -> Iterator[Check]:
    pixels, original = _pixels(640, 640), onnxruntime.InferenceSession(path)
    blob = cv2.dnn.blobFromImage(pixels[0], swapRB=True)
    theirs = {
        o.name: t
        for o, t in zip(original.get_outputs(), original.run(None, {"input": blob}), strict=True)
    }
    ours = local_net(yunet.convert(path))(np.concatenate([pixels * 0, pixels]))
    gaps = [
        _gap(t[1], np.hstack([theirs[f"{head}_{s}"] for s in (8, 16, 32)]))
        for head, t in ours.items()
    ]
    yield "yunet against its published file", max(gaps), 1e-4


def _detr(cache: WeightsCache) -> Iterator[Check]:
    torch.set_grad_enabled(False)
    pixels = _pixels(608, 480)
    original = transformers.DetrForObjectDetection.from_pretrained(detr.SOURCE.repo)
    answer = original(torch.from_numpy(scaled(pixels, "imagenet")).permute(0, 3, 1, 2))
    scores, boxes = answer.logits.softmax(-1).numpy(), answer.pred_boxes.numpy()
    ours = local_net(cache.get(*detr.NET.recipes))(pixels)
    yield (
        "detr against transformers",
        max(_gap(ours["scores"], scores), _gap(ours["boxes"], boxes)),
        1e-3,
    )
    # The queries are an unordered set, and INT8 may hand a person to another one.
    assert detr.NET.cpu_recipe
    ours = local_net(cache.get(detr.NET.cpu_recipe))(pixels)
    mine, theirs = ours["boxes"][ours["scores"][..., 1] > 0.9], boxes[scores[..., 1] > 0.9]
    gaps = np.abs(mine[:, None] - theirs).max(axis=2)
    yield (
        "detr INT8, boxes of sure people",
        max(gaps.min(axis=0).max(), gaps.min(axis=1).max()),
        0.03,
    )


def _classifier(photos: Path, url: str) -> Iterator[Check]:
    pipeline = transformers.pipeline("image-classification", resnet50.SOURCE.repo)
    differ = [
        httpx.post(f"{url}/v1/classify", content=path.read_bytes(), timeout=60).json()["classes"][
            0
        ]["label"]
        != pipeline(str(path))[0]["label"]
        for path in sorted(photos.rglob("*.jpg"))
    ]
    yield (
        f"/v1/classify against transformers, top class of {len(differ)} photos",
        float(np.mean(differ)),
        0.05,
    )


def main(
    photos: Path,
    yunet_file: Annotated[Path | None, typer.Option("--yunet")] = None,
    url: str = "http://127.0.0.1:8080",
) -> None:
    cache = WeightsCache(Settings().cache_dir)
    checks = [
        *_mediapipe(cache),
        *(_yunet(yunet_file) if yunet_file else []),
        *_detr(cache),
        *_classifier(photos, url),
    ]
    for name, difference, allowed in checks:
        print(
            f"{'ok  ' if difference <= allowed else 'FAIL'} {difference:.1e} (at most "
            f"{allowed:g})  {name}"
        )
    raise typer.Exit(any(not difference <= allowed for _, difference, allowed in checks))


if __name__ == "__main__":
    typer.run(main)
