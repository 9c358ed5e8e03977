"""python -m benchmarks.falls DATA [--profile fast] [--held-out] [--set le2i ...] [...]"""

import io
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Annotated

import av
import typer
from PIL import Image

from benchmarks import stack
from benchmarks.falls.clips import CONDITIONS, SETS, Clip, Condition, read_clips
from benchmarks.falls.tally import LIVE_IN_TIME_S, Played, by_score, is_right, tally
from gateway.client import Client

_FEATURES = "bodies,furniture"
_AT_ONCE = 3


def _changed(clip: Clip, condition: Condition) -> bytes:
    with av.open(file := io.BytesIO(), "w", format="matroska") as video:
        track = video.add_stream("libx264", int(condition.fps), {"crf": "16", "preset": "veryfast"})
        assert isinstance(track, av.VideoStream)
        for _, picture in clip.frames(condition):
            track.width, track.height = picture.width, picture.height
            video.mux(track.encode(av.VideoFrame.from_ndarray(picture.pixels, "rgb24")))
        video.mux(track.encode())
    return file.getvalue()


def _uploaded(client: Client, condition: str, clip: Clip) -> Played:
    video = clip.path if condition == "plain" else _changed(clip, CONDITIONS[condition])
    replies = client.video(video, features=_FEATURES)
    return clip, [event for reply in replies for event in reply.events]


def _live(client: Client, condition: str, clip: Clip) -> Played:
    """Its last picture is held, as if the person stayed where they fell."""
    frames = [(time, picture.pixels) for time, picture in clip.frames(CONDITIONS[condition])]
    *_, (end_s, last) = clip.frames(CONDITIONS["plain"])
    frames += [(end_s + seconds, last.pixels) for seconds in range(1, LIVE_IN_TIME_S + 1)]
    with client.stream(features=_FEATURES) as stream:
        replies = [stream.analyze(Image.fromarray(pixels), time) for time, pixels in frames]
    return clip, [event for reply in replies for event in reply.events]


def main(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    profile: str = "accurate",
    sets: Annotated[list[str] | None, typer.Option("--set", help=", ".join(SETS))] = None,
    condition: Annotated[list[str] | None, typer.Option(help=", ".join(CONDITIONS))] = None,
    held_out: Annotated[bool, typer.Option(help="Score the clips that are set aside.")] = False,
) -> None:
    """Each clip goes to `/v1/video`, or for the condition `live` each fall goes to `/v1/stream`."""
    if unknown := {*(sets or [])} - {*SETS} | {*(condition or [])} - {*CONDITIONS}:
        raise typer.BadParameter(f"no set or condition is called {min(unknown)}")
    with (
        stack.gateway(profile=profile) as server,
        Client(server.url) as client,
        ThreadPoolExecutor(_AT_ONCE) as pool,
    ):
        for name in condition or ["plain"]:
            live, everything = name == "live", list[Played]()
            for source in sets or SETS:
                clips = [c for c in read_clips(data, source) if c.held_out == held_out]
                clips = [c for c in clips if not (c.onto_bed or (live and c.fall_start_s is None))]
                played = list(pool.map(partial(_live if live else _uploaded, client, name), clips))
                everything += played
                for line in tally(played, live=live):
                    print(f"{name:9}{source:7} {line}")
                for clip, events in played:
                    if not is_right(clip, events, live=live):
                        said = ", ".join(f"{event.type} at {event.time_s:.1f}" for event in events)
                        print(f"{'':17}wrong: {clip.path.stem}: {said or 'nothing'}", flush=True)
            print(*(f"{name:9}{line}" for line in by_score(everything)), sep="\n", flush=True)


typer.run(main)
