"""Whether the embedded Triton can run the nets on an NVIDIA GPU."""

import logging
import shutil
import subprocess
import sys

from gateway.errors import SetupError
from gateway.settings import Device, Target

logger = logging.getLogger(__name__)

_INSTALL = "`make run` installs it, and so does scripts/install-cuda.sh"
_TIMEOUT_S = 120


def target_for(device: Device) -> Target:
    """A GPU that is there and goes unused is never passed over in silence."""
    if device is Device.CPU:
        return Target.CPU
    if (gpu := _gpu_name()) is None:
        if device is Device.CUDA:
            raise SetupError("--device cuda needs an NVIDIA GPU, and nvidia-smi finds none.")
        return Target.CPU
    if (fault := _cuda_fault()) is None:
        logger.info("Using %s", gpu)
        return Target.CUDA
    if device is Device.CUDA:
        raise SetupError(f"--device cuda cannot use {gpu}: {fault}.")
    logger.warning("The nets run on the CPU, and not on %s: %s.", gpu, fault)
    return Target.CPU


def _gpu_name() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    succeeded, lines = _run("nvidia-smi", "--query-gpu=name", "--format=csv,noheader")
    return lines[0] if succeeded else "the NVIDIA GPU"  # its driver's fault shows in the trial


def _cuda_fault() -> str | None:
    """Tried in a process of its own, which takes its GPU memory with it, and may crash."""
    succeeded, lines = _run(sys.executable, "-P", "-m", __name__)
    return None if succeeded else lines[-1].rstrip(".")


def _run(*command: str) -> tuple[bool, list[str]]:
    try:
        done = subprocess.run(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        return False, [f"it did not answer in {_TIMEOUT_S} s"]
    return not done.returncode, done.stdout.strip().splitlines() or [f"exit {done.returncode}"]


def _try_a_convolution() -> None:
    import numpy as np
    import onnxruntime

    from gateway.embedded.sessions import CUDA, open_session
    from gateway.weights.convert.graph import FloatLayers, Graph

    if CUDA not in onnxruntime.get_available_providers():
        sys.exit(f"ONNX Runtime's CUDA build is not installed. {_INSTALL}")
    layers = FloatLayers(graph := Graph())
    sums = layers.conv(graph.pixels(8, 8), np.ones((1, 3, 3, 3)), np.zeros(1), 1)
    session = open_session(graph.model({"sums": (sums, [1, 8, 8])}).SerializeToString(), 1, {})
    session.run(None, {"pixels": np.ones((1, 8, 8, 3), np.uint8)})


if __name__ == "__main__":
    _try_a_convolution()
