"""Opens an ONNX net on the CPU or on a GPU, and never on the one in place of the other."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime

CUDA = "CUDAExecutionProvider"


def open_session(net: Path | bytes, threads: int, cuda: Mapping[str, str] | None = None) -> Any:
    """`cuda` has that provider's options. Without it, the net runs on the CPU."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Other processes need the cores that a thread would spin on.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.enable_mem_pattern = False  # a plan for each shape would pile up
    if cuda is None:
        return onnxruntime.InferenceSession(net, options, ["CPUExecutionProvider"])
    if CUDA in onnxruntime.get_available_providers():
        onnxruntime.preload_dlls()  # CUDA and cuDNN, from NVIDIA's wheels
        session = onnxruntime.InferenceSession(net, options, [(CUDA, dict(cuda))])
        if CUDA in session.get_providers():  # it takes the CPU by itself when CUDA fails
            session.disable_fallback()
            return session
    raise RuntimeError("ONNX Runtime cannot start CUDA. It needs NVIDIA's driver 580 or later")
