"""A Triton model that stands for a net on a GPU: recorded outputs, after a wait of `a + b·n`.

It is copied in as `model.py`. Another checkout's Python runs it too, so it imports nothing of ours.
"""

import fcntl
import hashlib
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        given = {key: value["string_value"] for key, value in config["parameters"].items()}
        self._name, self._device = config["name"], Path(given["device_log"])
        self._fixed_s, self._megapixel_s = float(given["fixed_s"]), float(given["megapixel_s"])
        net = Path(args["model_repository"], args["model_version"], "model.onnx").read_bytes()
        self._folder = Path(given["recordings"], hashlib.sha256(net).hexdigest()[:16])
        self._folder.mkdir(parents=True, exist_ok=True)
        self._session = onnxruntime.InferenceSession(net)
        self._known: dict[str, dict[str, Any]] = {}

    def execute(self, requests: list[Any]) -> list[Any]:
        batches = [request.inputs()[0].as_numpy() for request in requests]
        answers = [[self._recorded(row) for row in batch] for batch in batches]
        shape, rows = batches[0].shape[1:], sum(map(len, batches))
        with self._device.open("a") as device:
            fcntl.flock(device, fcntl.LOCK_EX)  # every net shares the one device
            wait_s = self._fixed_s + self._megapixel_s * rows * batches[0][0].size / 3e6
            time.sleep(wait_s)
            print(json.dumps([self._name, shape, rows, wait_s]), file=device)
        return [
            triton.InferenceResponse(
                [triton.Tensor(name, np.concatenate([row[name] for row in own])) for name in own[0]]
            )
            for own in answers
        ]

    def _recorded(self, row: Any) -> dict[str, Any]:
        """The real net answers each input once, on the CPU."""
        sample = row.reshape(-1)[:: max(row.size // 4000, 1) | 1]
        key = hashlib.sha256(sample.tobytes() + str(row.shape).encode()).hexdigest()[:32]
        if key not in self._known:
            if not (path := self._folder / f"{key}.npz").exists():
                names = [output.name for output in self._session.get_outputs()]
                outputs = self._session.run(None, {self._session.get_inputs()[0].name: row[None]})
                np.savez(path, **dict(zip(names, outputs, strict=True)))
            with np.load(path) as saved:
                self._known[key] = dict(saved)
        return self._known[key]
