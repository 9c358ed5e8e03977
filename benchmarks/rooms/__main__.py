"""Four rooms' delay, idle CPU and memory. Exits 1 if a target is missed.

python -m benchmarks.rooms [--only delay --only idle --only memory] [--minutes 30]
"""

import itertools
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import psutil
import typer

from benchmarks import stack
from benchmarks.falls.clips import Clip, read_clips
from benchmarks.limits import report
from benchmarks.rooms.home import watched
from benchmarks.rooms.scenes import LEAD_IN_S, Scenes

Verdict = tuple[bool, str]

_IN_TIME_S, _FALL_SCENE_S = 4, 14  # long enough to time a late alarm too
_IDLE_CORES = 1 / 3
_FLAT_MIB = 5


def _fall_scenes(scenes: Scenes, clip: Clip) -> tuple[dict[str, bytes], float]:
    """Also the seconds from the start of `fall` to the start of the fall itself."""
    start_s = clip.fall_start_s or 0
    from_s = round(max(start_s - LEAD_IN_S, 0), 1)
    shown = {
        "before": scenes.still(clip, from_s),
        "fall": scenes.moving(clip, from_s, _FALL_SCENE_S),
    }
    return shown, start_s - from_s


def delay(
    server: stack.Server, scenes: Scenes, falls: list[Clip], daily: list[Clip]
) -> Iterator[Verdict]:
    """From the start of a fall to the webhook, while someone moves in each other room."""
    busy = [{"busy": scenes.moving(clip)} for clip in daily[:3]]
    for clip in falls:
        shown, lead_in_s = _fall_scenes(scenes, clip)
        with watched(server.url, [shown, *busy], scenes.fps) as home:
            first = home.wait_for(5, type="heartbeat", camera="0")
            home.cameras[0].scene, starts_at = "fall", time.monotonic() + lead_in_s
            fall = home.wait_for(_FALL_SCENE_S, type="fall", camera="0")
            delay_s = time.monotonic() - starts_at
            last = home.wait_for(5, type="heartbeat", camera="0")
        if not (first and last):
            raise SystemExit("The heartbeats stopped.")
        rate = (last["analyzed"] - first["analyzed"]) / (last["time_s"] - first["time_s"])
        outcome = "is raised after" if fall else "is not raised within"
        yield (
            0 < delay_s <= _IN_TIME_S,
            f"The fall in {clip.name} {outcome} {delay_s:.1f} s, at {rate:.1f} frames a second",
        )


def idle(server: stack.Server, scenes: Scenes, daily: list[Clip]) -> Iterator[Verdict]:
    """With someone in each room."""
    with watched(server.url, [{"still": scenes.still(clip)} for clip in daily], scenes.fps) as home:
        time.sleep(4)  # the first seconds count as movement
        groups = [home.watch], server.family()
        before, started = np.array([_cpu_s(group) for group in groups]), time.monotonic()
        time.sleep(20)
        cores = ([_cpu_s(group) for group in groups] - before) / (time.monotonic() - started)
    yield (
        cores.sum() < _IDLE_CORES,
        f"Still rooms take {cores.sum():.2f} of a core: {cores[0]:.2f} in watch, "
        f"and {cores[1]:.2f} in the gateway and Triton",
    )


def memory(
    server: stack.Server, scenes: Scenes, falls: list[Clip], daily: list[Clip], minutes: int
) -> Iterator[Verdict]:
    """Every other minute someone falls, and is soon up again. The first fifth is for warming up."""
    shown, _ = _fall_scenes(scenes, falls[0])
    rooms = [shown, *({"still": scenes.still(clip)} for clip in daily[:3])]
    sizes: list[list[float]] = []
    alarms = 0
    with watched(server.url, rooms, scenes.fps) as home:
        for ends_at in itertools.islice(itertools.count(time.monotonic() + 60, 60), minutes):
            if len(sizes) % 2 == 0:
                home.cameras[0].scene = "fall"
                alarms += bool(home.wait_for(6, type="fall", camera="0"))
                home.cameras[0].scene = "before"
            time.sleep(max(ends_at - time.monotonic(), 0))
            sizes.append([home.watch.memory_info().rss / 2**20, server.shared_out_mib()])
            print(f"     minute {len(sizes)}: {np.round(sizes[-1])} MiB", flush=True)
    early, *_, late = (np.median(part, axis=0) for part in np.array_split(sizes, 5)[1:])
    for name, first, last in zip(("watch", "The gateway and Triton"), early, late, strict=True):
        yield (
            last - first < max(_FLAT_MIB, first / 100),
            f"{name}: {first:.0f} MiB in the second fifth of {minutes} minutes, {last:.0f} in the "
            f"last, through {alarms} alarms",
        )


def _cpu_s(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def main(
    data: Path = Path("../shared/data"),
    only: Annotated[list[str] | None, typer.Option(help="delay, idle or memory")] = None,
    minutes: Annotated[int, typer.Option(min=5, help="The length of `memory`.")] = 30,
    profile: str = "accurate",
    height: Annotated[int, typer.Option(help="Of the cameras' pictures.")] = 720,
    fps: Annotated[int, typer.Option(help="Of the cameras.")] = 15,
) -> None:
    clips, scenes = read_clips(data, "gmdcsa"), Scenes(stack.ROOT / "build/rooms", height, fps)
    falls = [clip for clip in clips if clip.fall_start_s is not None and not clip.onto_bed]
    daily = [clip for clip in clips if clip.fall_start_s is None]
    with stack.gateway(profile=profile) as server:
        parts = {
            "idle": partial(idle, server, scenes, daily),
            "delay": partial(delay, server, scenes, falls, daily),
            "memory": partial(memory, server, scenes, falls, daily, minutes),
        }
        report(parts, only)


if __name__ == "__main__":
    typer.run(main)
