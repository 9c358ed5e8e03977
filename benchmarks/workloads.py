"""Mixed photos and a room's clips, for comparing two checkouts."""

import json
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import httpx
from PIL import Image

from benchmarks import load
from benchmarks.accuracy.labelled import files, labelled
from benchmarks.accuracy.service import as_jpeg
from benchmarks.falls.clips import read_clips
from gateway.client import Client
from gateway.imaging.video import sample_video

_FPS = 5


def photos(data: Path, query: str = "") -> list[bytes]:
    """Requests, with the half of COCO's photos that the cascade was not tuned on."""
    return [
        load.upload(f, f"/v1/analyze{query}")
        for f in files(labelled(data / "coco", slice(1, None, 2)))
    ]


def clips(data: Path) -> list[Path]:
    """A furnished bedroom, in which someone moves, lies down or falls."""
    return [clip.path for clip in read_clips(data, "gmdcsa")]


def clips_as_frames(data: Path) -> list[list[tuple[float, bytes]]]:
    return list(map(_frames, clips(data)))


def everyday_frames(data: Path) -> list[list[tuple[float, bytes]]]:
    """Half a minute of a furnished room, in which people walk in, stand about and leave."""
    return [_frames(data / "more_falls/intel/one-by-one-person-detection.mp4", 30 * _FPS)]


def _frames(video: Path, most: int | None = None) -> list[tuple[float, bytes]]:
    with video.open("rb") as file, closing(sample_video(file, _FPS, 10**7)) as samples:
        return [(t, as_jpeg(Image.fromarray(p.pixels))) for t, p in islice(samples, most)]


def send_videos(url: str, videos: Sequence[Path], fps: float = _FPS) -> int:
    """One at a time. Returns the frames that were answered."""
    frames = 0
    for video in videos:
        answer = httpx.post(
            f"{url}/v1/video?fps={fps}", content=video.read_bytes(), timeout=600, trust_env=False
        )
        *lines, last = answer.raise_for_status().text.splitlines()
        if json.loads(last) != {"done": True}:
            raise SystemExit(f"{video} ended with {last}")
        frames += len(lines)
    return frames


def send_streams(url: str, streams: Sequence[Sequence[tuple[float, bytes]]]) -> int:
    """Each frame goes once the one before it is answered."""
    with Client(url) as client:
        for frames in streams:
            with client.stream() as stream:
                for time_s, frame in frames:
                    stream.analyze(frame, time_s)
    return sum(map(len, streams))
