"""The `tritonserver` in NVIDIA's wheel: whether it can run here, and what it needs around it."""

import ctypes.util
import importlib.util
import os
import platform
import shutil
import sys
import sysconfig
from pathlib import Path

from gateway.errors import SetupError
from gateway.triton.model_config import read_config, read_spec
from gateway.triton.spec import ModelSpec

_WAY_OUT = "run Vision Gateway in a container, or give --triton-url for a Triton elsewhere."
_PYTHON = "{}.{}".format(*sys.version_info[:2])
_RUNNABLE = {"", "python", "onnxruntime", "onnxruntime_onnx", "ensemble"}


def check_machine() -> None:
    system = {"Darwin": "macOS"}.get(platform.system(), platform.system())
    if system != "Linux":
        raise SetupError(f"The embedded Triton runs only on Linux, not {system}; {_WAY_OUT}")
    libc, version = platform.libc_ver()
    if libc != "glibc" or tuple(map(int, version.split(".")[:2])) < (2, 35):
        found = f"glibc {version}" if libc == "glibc" else "no glibc"
        raise SetupError(
            f"The embedded Triton needs glibc 2.35 or later, and this Linux has {found}; {_WAY_OUT}"
        )
    if importlib.util.find_spec("pytriton") is None:
        raise SetupError(f"The nvidia-pytriton package is not installed; install it, {_WAY_OUT}")
    library = f"libpython{_PYTHON}.so.1.0"
    in_libdir = any((folder / library).exists() for folder in _python_library_folders())
    if not in_libdir and not ctypes.util.find_library(f"python{_PYTHON}"):
        raise SetupError(f"Triton needs {library}; run: sudo apt install libpython{_PYTHON}")


def check_repository(repository: Path) -> None:
    if not repository.is_dir():
        raise SetupError(f"The model repository {repository} is not a folder.")
    for model in sorted(repository.iterdir()):
        kinds = {"TensorRT"} if any(model.glob("*/*.plan")) else set()
        if (model / "config.pbtxt").exists():
            config = read_config(model, lenient=True)
            kinds |= {config.backend, config.platform} - _RUNNABLE
        if kinds:
            kind = "TensorRT" if "tensorrt" in str(kinds).lower() else min(kinds)
            raise SetupError(
                f"'{model.name}' is a {kind} model, and the embedded Triton runs only Python and "
                "ONNX ones; serve it in NVIDIA's Triton container, and give --triton-url."
            )


def specs(repository: Path) -> list[ModelSpec]:
    return [read_spec(config.parent) for config in repository.glob("*/config.pbtxt")]


def server_binary() -> Path:
    return _wheel_folder() / "bin" / "tritonserver"


def make_backends(folder: Path) -> None:
    shutil.copytree(_wheel_folder() / "backends" / "python", folder / "python")
    stub = _wheel_folder() / "python_backend_stubs" / _PYTHON / "triton_python_backend_stub"
    Path(shutil.copy(stub, folder / "python")).chmod(0o755)
    (folder / "onnxruntime").mkdir()
    shutil.copy(Path(__file__).with_name("onnxruntime_backend.py"), folder / "onnxruntime/model.py")


def environment() -> dict[str, str]:
    libraries = [*_python_library_folders(), _wheel_folder().parents[1] / "nvidia_pytriton.libs"]

    def before(variable: str, *folders: Path) -> str:
        return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(variable)]))

    return {
        **{key: value for key, value in os.environ.items() if not key.startswith("GATEWAY_")},
        # The stub ignores PYTHONPATH, and finds packages through the python3 on PATH.
        "PATH": before("PATH", Path(sys.executable).parent),
        "LD_LIBRARY_PATH": before("LD_LIBRARY_PATH", *libraries),
        "OPENBLAS_NUM_THREADS": "1",
    }


def _python_library_folders() -> list[Path]:
    """A relocated Python, such as uv's, reports the LIBDIR that it was built for."""
    return [Path(sysconfig.get_config_var("LIBDIR")), Path(sys.base_prefix, "lib")]


def _wheel_folder() -> Path:
    spec = importlib.util.find_spec("pytriton")  # importing it would load a lot that we never use
    assert spec is not None
    assert spec.origin is not None
    return Path(spec.origin).parent / "tritonserver"
