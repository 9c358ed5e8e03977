"""A Python-based Triton backend named `onnxruntime`, since NVIDIA's wheel has no native one.

This file is copied to `<backends>/onnxruntime/model.py`, and runs inside Triton.
"""

import ctypes
import fcntl
import json
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnxruntime
import triton_python_backend_utils as triton

from gateway.embedded.sessions import open_session
from gateway.geometry.arrays import Tensors, joined, parted
from gateway.triton.spec import ModelSpec

_BUSY_FOR_S = 2  # longer than the gaps between an instance's runs under load


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        folder = Path(args["model_repository"], args["model_version"])
        path = folder / (config.get("default_model_filename") or "model.onnx")
        if path.is_dir():
            path /= "model.onnx"
        threads, lone_threads = (
            int(config["parameters"].get(key, {}).get("string_value", 0))
            for key in ("intra_op_thread_count", "lone_thread_count")
        )
        # With this, a model's two sessions keep their scratch memory in one arena.
        arena = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
        cpu = onnxruntime.OrtMemoryInfo("Cpu", arena, 0, onnxruntime.OrtMemType.DEFAULT)
        onnxruntime.create_and_register_allocator(cpu, None)
        self._session = session = open_session(path, threads, _cuda_options(config))
        if lone_threads > threads:
            self._session = _WideWhenAlone(session, open_session(path, lone_threads), path)
        ctypes.CDLL(None).malloc_trim(0)  # loading leaves freed copies of the weights behind
        self._inputs = [tensor.name for tensor in session.get_inputs()]
        self._outputs = [tensor.name for tensor in session.get_outputs()]
        self._batched = config["max_batch_size"] > 0
        self._states = _ImplicitStates(config) if _state_configs(config) else None

    def execute(self, requests: list[Any]) -> list[Any]:
        feeds = [{t.name(): t.as_numpy() for t in request.inputs()} for request in requests]
        groups: dict[object, list[int]] = defaultdict(list)
        for index, (request, feed) in enumerate(zip(requests, feeds, strict=True)):
            if self._states:
                feed.update(self._states.recall(request))
            shapes = tuple(sorted((name, tensor.shape[1:]) for name, tensor in feed.items()))
            groups[shapes if self._batched else index].append(index)

        responses: list[Any] = [None] * len(requests)
        for members in groups.values():
            try:
                answers = self._run([feeds[index] for index in members])
            except Exception as error:  # onnxruntime's errors share no base class
                for index in members:
                    responses[index] = triton.InferenceResponse(
                        error=triton.TritonError(str(error))
                    )
                continue
            for index, answer in zip(members, answers, strict=True):
                responses[index] = self._respond(requests[index], answer)
        return responses

    def _run(self, feeds: list[Tensors]) -> list[Tensors]:
        """One run for all the requests that the dynamic batcher put together."""
        given = [{name: feed[name] for name in self._inputs if name in feed} for feed in feeds]
        outputs = self._session.run(None, joined(given))
        return parted(dict(zip(self._outputs, outputs, strict=True)), given)

    def _respond(self, request: Any, answer: Tensors) -> Any:
        if self._states:
            self._states.keep(request, answer)
        wanted = request.requested_output_names()
        return triton.InferenceResponse([triton.Tensor(name, answer[name]) for name in wanted])


def _cuda_options(config: dict[str, Any]) -> dict[str, str] | None:
    """From where NVIDIA's backend reads them."""
    if ModelSpec.from_config(config, "").device != "cuda":
        return None
    accelerators = config.get("optimization", {}).get("execution_accelerators", {})
    on_gpu = accelerators.get("gpu_execution_accelerator", [])
    return next((each["parameters"] for each in on_gpu if each["name"] == "cuda"), {})


class _WideWhenAlone:
    """Every core for a lone request, and a share of them while other instances run too.

    Instances are processes. Each holds a shared lock on the net's file while it runs.
    """

    def __init__(self, narrow: Any, wide: Any, path: Path) -> None:
        self._narrow, self._wide = narrow, wide
        self._file = path.open("rb")
        self._busy_until = 0.0

    def run(self, names: None, feed: Tensors) -> Any:
        self._look_for_others()
        session = self._narrow if time.monotonic() < self._busy_until else self._wide
        try:
            with suppress(OSError):
                fcntl.flock(self._file, fcntl.LOCK_SH)
            return session.run(names, feed)
        finally:
            self._look_for_others()

    def _look_for_others(self) -> None:
        """It leaves the lock released. A file system without locks counts as busy."""
        try:
            fcntl.flock(self._file, fcntl.LOCK_UN)
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(self._file, fcntl.LOCK_UN)
        except OSError:
            self._busy_until = time.monotonic() + _BUSY_FOR_S


def _state_configs(config: dict[str, Any]) -> list[dict[str, Any]]:
    return list(config.get("sequence_batching", {}).get("state", []))


class _ImplicitStates:
    """Triton gives a Python backend the initial state every time, so the state is kept here."""

    def __init__(self, config: dict[str, Any]) -> None:
        self._names = {s["input_name"]: s["output_name"] for s in _state_configs(config)}
        idle_us = int(config["sequence_batching"].get("max_sequence_idle_microseconds") or 1e6)
        self._idle_s = idle_us / 1e6
        self._kept: dict[object, tuple[float, Tensors]] = {}

    def recall(self, request: Any) -> Tensors:
        _, state = self._kept.pop(request.correlation_id(), (0.0, {}))
        return {} if request.flags() & triton.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START else state

    def keep(self, request: Any, answer: Tensors) -> None:
        # An expired sequence sends no END. The margin covers a request that waited in a queue.
        now = time.monotonic()
        expired = now - self._idle_s - 60
        self._kept = {key: kept for key, kept in self._kept.items() if kept[0] > expired}
        if not request.flags() & triton.TRITONSERVER_REQUEST_FLAG_SEQUENCE_END:
            state = {name: answer[output] for name, output in self._names.items()}
            self._kept[request.correlation_id()] = now, state
