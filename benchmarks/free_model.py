"""A Triton whose `multiensemble` has the contract's tensors and does no work."""

from collections.abc import Iterator
from contextlib import contextmanager

from gateway.embedded.reaper import private_folder
from gateway.embedded.server import Ports, embedded_triton
from gateway.repository.build import template_config
from gateway.triton.model_config import config_bytes

_MODEL = """
import json
import numpy as np
import triton_python_backend_utils as triton

class TritonPythonModel:
    def initialize(self, args):
        self.outputs = {
            o["name"]: np.zeros((12, *o["dims"]), triton.triton_string_to_numpy(o["data_type"]))
            for o in json.loads(args["model_config"])["output"]
        }
        for name, tensor in self.outputs.items():  # three of everything
            boxes = [(x, 50, x + 90, 160) for x in (10, 110, 210)]
            number = 0 if name.endswith("turns") else 0.5
            if not name.startswith("hint"):  # which would call for tiles
                tensor[:, :3] = boxes if name.endswith("bboxes") else number

    def execute(self, requests):
        return [self.answer(request, request.inputs()[0].shape()[0]) for request in requests]

    def answer(self, request, rows):
        names = request.requested_output_names()
        return triton.InferenceResponse([triton.Tensor(n, self.outputs[n][:rows]) for n in names])
"""


@contextmanager
def free_triton() -> Iterator[Ports]:
    with private_folder() as repository:
        for name in ("multiensemble", "multiensemble_uint8"):
            config = template_config(name)
            config.ClearField("platform")
            config.ClearField("ensemble_scheduling")
            config.parameters.pop("face_model", None)
            config.backend = "python"
            config.dynamic_batching.SetInParent()  # so the peers' single frames are batched too
            (repository / name / "1").mkdir(parents=True)
            (repository / name / "config.pbtxt").write_bytes(config_bytes(config))
            (repository / name / "1/model.py").write_text(_MODEL)
        with embedded_triton(repository) as ports:
            yield ports
