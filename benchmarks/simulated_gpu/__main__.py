"""The real gateway, Triton and steps in the GPU layout, with each net replaced by a wait.

python -m benchmarks.simulated_gpu [CHECKOUT]
"""

import json
import shutil
import statistics
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import load, stack, workloads
from gateway.embedded.reaper import private_folder
from gateway.triton.model_config import config_bytes, read_config, set_parameter

# docs/performance.md gives the source of each.
_FIXED_S = 0.003
_MEGAPIXEL_S = {"detr": 0.042, "yunet": 0.002, "yolox_nano": 0.003}
_OTHER_MEGAPIXEL_S = 0.005
_NEEDS_A_GPU = ("multiensemble_json", "json_dali", "motion_ensemble", "motion_net")
_CLIENTS, _PHOTOS, _VIDEO_FPS = 32, 48, 15


@dataclass(frozen=True)
class Simulation:
    server: stack.Server
    device_log: Path

    def measure(self, work: Callable[[stack.Server], int]) -> tuple[float, str]:
        """Pictures a second, and what the device and the CPU did."""
        self.device_log.write_text("")
        before, started = self.server.cpu_ms(), time.perf_counter()
        count = work(self.server)
        seconds, cpu_ms = time.perf_counter() - started, self.server.cpu_ms() - before
        runs = [json.loads(line) for line in self.device_log.read_text().splitlines()]
        shapes, executions = defaultdict(set), Counter[str]()
        for net, shape, *_ in runs:
            shapes[net].add(tuple(shape))
            executions[net] += 1
        nets = ", ".join(f"{n} {len(shapes[n])} and {k / count:.2f}" for n, k in executions.items())
        cpu = ", ".join(f"{job} {ms / count:.1f}" for job, ms in cpu_ms.most_common(8))
        return count / seconds, (
            f"{len(runs) / count:.2f} executions and {sum(r[3] for r in runs) / count * 1000:.1f} "
            f"ms of the device a picture\n    shapes and executions: {nets}\n    ms of CPU: {cpu}"
        )


@contextmanager
def _simulated(command: str, recordings: Path) -> Iterator[Simulation]:
    with private_folder() as folder:
        repository, device_log = folder / "models", folder / "device"
        subprocess.run([command, "models", "build", repository, "--target", "gpu"], check=True)
        for name in _NEEDS_A_GPU:
            shutil.rmtree(repository / name)
        for path in repository.glob("*/config.pbtxt"):
            if (config := read_config(path.parent)).backend == "onnxruntime":
                config.backend, group = "python", config.instance_group[0]
                group.kind = group.KIND_CPU
                config.ClearField("optimization")
                config.ClearField("model_warmup")
                cost = _MEGAPIXEL_S.get(config.name, _OTHER_MEGAPIXEL_S)
                told = {"fixed_s": _FIXED_S, "megapixel_s": cost, "device_log": device_log}
                for key, value in (told | {"recordings": recordings.absolute()}).items():
                    set_parameter(config, key, value)
                path.write_bytes(config_bytes(config))
                shutil.copy(Path(__file__).with_name("recorded_net.py"), path.parent / "1/model.py")
        patient = {"deadline_s": 300, "triton_stall_s": 300}  # while the real nets are recorded
        with stack.gateway(None, command, model_repository=repository, **patient) as server:
            yield Simulation(server, device_log)


def main(
    checkout: Annotated[Path | None, typer.Argument(help="Another, to compare with.")] = None,
    data: Path = Path("../shared/data"),
    recordings: Path = Path("build/simulated_gpu"),
    repeats: int = 3,
) -> None:
    requests, videos = workloads.photos(data)[:_PHOTOS], workloads.clips(data)[:2]

    def photos(server: stack.Server) -> int:
        load.rate_through(server.port, requests * 6, _CLIENTS)
        return len(requests) * 6

    def video(server: stack.Server) -> int:
        return workloads.send_videos(server.url, videos, _VIDEO_FPS)

    commands = [stack.COMMAND, *([stack.command_in(checkout)] if checkout else [])]
    with ExitStack() as running:
        simulations = [running.enter_context(_simulated(each, recordings)) for each in commands]
        for simulation in simulations:
            load.rate_through(simulation.server.port, requests, 1)
            video(simulation.server)
        for work in (photos, video):
            rounds = [[each.measure(work) for each in simulations] for _ in range(repeats)]
            rates = [statistics.median(r for r, _ in runs) for runs in zip(*rounds, strict=True)]
            for who, rate, (_, detail) in zip(("ours", "theirs"), rates, rounds[-1], strict=False):
                print(f"Simulated {work.__name__}, {who}: {rate:.1f} a second; {detail}")
            if checkout:
                print(f"Simulated {work.__name__}: {rates[0] / rates[1]:.2f}x", flush=True)


typer.run(main)
