"""This checkout's speed over another's, with the real nets.

python -m benchmarks.against CHECKOUT [--closed-network]
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import platformdirs
import typer

from benchmarks import load, stack, workloads
from gateway.nets import descriptions
from gateway.settings import Profile

_NETS = {*descriptions(), "multiemotion"}
Work = Callable[[stack.Server], int]  # it returns how many pictures were answered


def _sending(requests: list[bytes]) -> Work:
    def send(server: stack.Server) -> int:
        load.rate_through(server.port, requests)
        return len(requests)

    return send


def main(
    checkout: Path,
    data: Path = Path("../shared/data"),
    profile: Profile = Profile.ACCURATE,
    closed_network: Annotated[bool, typer.Option(help="Use no net that is on GitHub.")] = False,
    only: Annotated[str, typer.Option(help="The jobs whose names hold this.")] = "",
    repeats: int = 3,
) -> None:
    frames, clips = workloads.clips_as_frames(data), workloads.clips(data)
    everyday = workloads.everyday_frames(data)
    jobs: dict[str, Work] = {
        "photos, everything": _sending(workloads.photos(data)),
        "photos, features=bodies": _sending(workloads.photos(data, "?features=bodies")),
        "a bedroom, /v1/video": lambda server: workloads.send_videos(server.url, clips),
        "a bedroom, /v1/stream": lambda server: workloads.send_streams(server.url, frames),
        "everyday, /v1/stream": lambda server: workloads.send_streams(server.url, everyday),
    }
    ours: dict[str, object] = {"profile": profile}
    # A cache of its own, so that neither runs the other's conversions.
    theirs = ours | {"cache_dir": platformdirs.user_cache_path("vision-gateway-other")}
    if closed_network:
        ours |= {"face_detector": "yunet", "object_detector": "detr", "pose_net": "blazepose"}
        theirs |= {"pose_net": "blazepose"}
    with ExitStack() as running:
        servers = [
            running.enter_context(stack.gateway(None, stack.COMMAND, **ours)),
            running.enter_context(stack.gateway(None, stack.command_in(checkout), **theirs)),
        ]
        for name, work in jobs.items():
            if only in name:
                _compare(name, work, servers, repeats)
        print("MiB:", " against ".join(f"{server.shared_out_mib():.0f}" for server in servers))


def _compare(name: str, work: Work, servers: list[stack.Server], repeats: int) -> None:
    figures: dict[tuple[str, int], list[float]] = defaultdict(list)
    for _ in range(repeats):  # interleaved, so a noisy spell hits both alike
        for at, server in enumerate(servers):
            before, started = server.cpu_ms(), time.perf_counter()
            count = work(server)
            figures["a second", at].append(count / (time.perf_counter() - started))
            spent = server.cpu_ms() - before
            outside = sum(ms for job, ms in spent.items() if job not in _NETS)
            figures["ms of CPU outside the nets", at].append(outside / count)
            shares = ", ".join(f"{job} {ms / count:.1f}" for job, ms in spent.most_common(8))
            if len(figures["a second", at]) == repeats:
                print(f"    ms of CPU a picture, {'theirs' if at else 'ours'}: {shares}")
    for measure in ("a second", "ms of CPU outside the nets"):
        ours, theirs = (statistics.median(figures[measure, at]) for at in (0, 1))
        print(
            f"{name}: {ours:.1f} against {theirs:.1f} {measure}, {ours / theirs:.2f}x", flush=True
        )


typer.run(main)
