"""The whole service with its real nets, beside their ceiling, `fer` and any other gateway."""

import statistics
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import load, stack
from benchmarks.accuracy.labelled import files, labelled
from benchmarks.speed.ceiling import Ceiling
from gateway.contract.fields import Feature
from gateway.contract.inputs import FRAME_FEATURES
from gateway.embedded.reaper import private_folder
from gateway.repository.build import build_repository
from gateway.settings import Profile, Settings

Rate = Callable[[float], float]


@dataclass(frozen=True)
class Workload:
    images: list[bytes]
    features: frozenset[Feature]
    # A run must hold many rounds of requests, or its start and end weigh too much.
    length: float

    @property
    def requests(self) -> list[bytes]:
        path = f"/v1/analyze?features={','.join(sorted(self.features))}"
        return [load.upload(image, path) for image in self.images]


def _workloads() -> dict[str, Workload]:
    people = [
        stack.sample_jpeg("apollo11_crew.jpg", (917, 720)),
        stack.sample_jpeg("astronaut.png", (720, 720)),
    ]
    return {
        "everything": Workload(people, frozenset(FRAME_FEATURES), 4),
        "emotions": Workload(people, frozenset({Feature.EMOTIONS}), 1.5),
    }


def _photos_of_nobody(data: Path) -> list[bytes]:
    """Many, since the few that raise a suspicion cost over twice as much as the others."""
    labels = labelled(data / "coco")
    return [
        file
        for image, file in zip(labels.images, files(labels), strict=True)
        if all(labels.class_of(a) != "person" for a in labels.annotations(image))
    ]


def measure_real_nets(
    profiles: list[Profile],
    others: list[int],
    data: Path,
    repeats: int,
    seconds: float,
    *,
    fer: bool,
) -> None:
    """`others` are the ports of gateways that are running already, such as an earlier release."""
    workloads = _workloads()
    runs: dict[tuple[str, str], Rate] = {}
    with ExitStack() as running:
        ours = {}
        for profile in profiles:
            repository = running.enter_context(private_folder())
            build_repository(repository, Settings(profile=profile))
            server = running.enter_context(stack.gateway(model_repository=repository, weights=""))
            ours[profile] = server, repository
        for job, work in workloads.items():
            # The profiles differ only in how they find people.
            for profile in profiles if Feature.BODIES in work.features else profiles[:1]:
                server, repository = ours[profile]
                runs[job, profile] = partial(load.rate, server.port, work.requests)
                ceiling = Ceiling(repository, work.images, work.features)
                runs[job, f"{profile}, bare nets"] = ceiling.rate
            for port in others:
                runs[job, f"port {port}"] = partial(load.rate, port, work.requests)
        if fer:
            port = running.enter_context(stack.peer("on_fer")).port
            runs["emotions", "fer"] = partial(load.rate, port, workloads["emotions"].requests)
            for _ in range(3):  # each of its workers loads TensorFlow on its first request
                runs["emotions", "fer"](1)

        rates = defaultdict(list)
        for _ in range(repeats):  # interleaved, so a noisy spell hits every server alike
            for (job, name), run in runs.items():
                rates[job, name].append(run(seconds * workloads[job].length))
        if (data / "coco").is_dir():
            ports = {str(profile): server.port for profile, (server, _) in ours.items()}
            nobody = [load.upload(photo) for photo in _photos_of_nobody(data)]
            for name, port in (ports | {f"port {port}": port for port in others}).items():
                rates["nobody", name] = [load.rate_through(port, nobody)]
        _print_rates(rates, profiles)
        for profile, (server, _) in ours.items():
            for job in ("everything", "emotions"):
                shares = _profile(server, workloads[job].requests, seconds)
                print(f"CPU, {profile}, {job}: {shares}")
            print(
                f"Memory, {profile}: {server.shared_out_mib():.0f} MiB proportional, "
                f"{server.memory_mib():.0f} MiB summed resident"
            )


def _print_rates(rates: dict[tuple[str, str], list[float]], profiles: list[Profile]) -> None:
    medians = {run: statistics.median(values) for run, values in rates.items()}
    for (job, name), rate in medians.items():
        ratios = [
            f"; {profile} is {medians[job, profile] / rate:.2f} times it"
            for profile in profiles
            if (job, profile) in medians and name != profile
        ]
        spread = f"{min(rates[job, name]):.1f} to {max(rates[job, name]):.1f}"
        print(f"{job}, {name}: {rate:.1f} a second ({spread}){''.join(ratios)}", flush=True)


def _profile(ours: stack.Server, requests: list[bytes], seconds: float) -> str:
    """Where the CPU goes, by process."""
    before = ours.cpu_ms()
    load.rate(ours.port, requests, seconds)
    spent = ours.cpu_ms() - before
    return ", ".join(f"{name} {ms / spent.total():.0%}" for name, ms in spent.most_common())
