"""Makes a step into a Triton Python model. The only step module that needs to be inside Triton.

It keeps to what Jetson has: CPU tensors, and BLS calls that block and prefer CPU memory.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from gateway.contract.fields import VERSION
from gateway.errors import GatewayError
from gateway.geometry.arrays import Array, Net, Nets, Tensors, joined, parted
from gateway.nets.inputs import in_calls

Step = Callable[[Tensors], Tensors]
MakeStep = Callable[[Mapping[str, str], Nets], Step]

# Our converted nets name their input `pixels`. `multiemotion`'s contract names it `images`.
_INPUT_NAMES = {"multiemotion": "images"}
_NEWEST = -1


def plain_model(step: Step) -> type:
    """The `TritonPythonModel` class for a step that has no parameters and calls no net."""
    return python_model(lambda _parameters, _net: step)


def python_model(make_step: MakeStep) -> type:
    """The `TritonPythonModel` class for a step.

    The step is made from its config's parameters, and each output's shape as `NAME.dims`.
    """

    class TritonPythonModel:
        def initialize(self, args: dict[str, str]) -> None:
            config = json.loads(args["model_config"])
            parameters = {key: value["string_value"] for key, value in config["parameters"].items()}
            for output in config["output"]:
                parameters[f"{output['name']}.dims"] = ",".join(map(str, output["dims"]))
            self._nets = _Nets(Path(args["model_repository"]).parent, parameters)
            self._step = make_step(parameters, self._nets.named)

        def execute(self, requests: list[Any]) -> list[Any]:
            """Requests with the same tensors are one batch, so each net runs once for them all."""
            inputs = [{t.name(): t.as_numpy() for t in request.inputs()} for request in requests]
            alike = defaultdict(list)
            for at, tensors in enumerate(inputs):
                shapes = frozenset((name, t.shape[1:]) for name, t in tensors.items())
                alike[shapes, _version(tensors)].append(at)
            responses: dict[int, Any] = {}
            for places in alike.values():
                answers = self._respond([requests[p] for p in places], [inputs[p] for p in places])
                responses.update(zip(places, answers, strict=True))
            return [responses[at] for at in range(len(requests))]

        def _respond(self, requests: list[Any], inputs: list[Tensors]) -> list[Any]:
            self._nets.version = _version(inputs[0])
            try:
                outputs = self._step(joined(inputs))
            except _NetFailed as failure:
                return [triton.InferenceResponse(error=failure.error) for _ in requests]
            except GatewayError as refusal:
                error = triton.TritonError(str(refusal), triton.TritonError.INVALID_ARG)
                return [triton.InferenceResponse(error=error) for _ in requests]
            return [
                triton.InferenceResponse(
                    [triton.Tensor(name, own[name]) for name in request.requested_output_names()]
                )
                for request, own in zip(requests, parted(outputs, inputs), strict=True)
            ]

    return TritonPythonModel


class _NetFailed(Exception):
    """Carries a BLS error whole, so that the client gets its code."""

    def __init__(self, error: Any) -> None:
        self.error = error


def _version(inputs: Tensors) -> int:
    return int(inputs[VERSION].flat[0]) if VERSION in inputs else _NEWEST


class _Nets:
    """The nets beside a step. Each is called at its newest version that is not above `version`."""

    def __init__(self, repository: Path, parameters: Mapping[str, str]) -> None:
        self._repository, self._parameters = repository, parameters
        self.version = _NEWEST

    def named(self, model: str) -> Net:
        return in_calls(partial(self._call, model), model, self._parameters)

    def _call(self, model: str, batch: Array) -> Tensors:
        names = (folder.name for folder in self._repository.glob(f"{model}/[1-9]*"))
        versions = map(int, filter(str.isdecimal, names))
        response = triton.InferenceRequest(
            model_name=model,
            model_version=max((each for each in versions if each <= self.version), default=_NEWEST),
            inputs=[triton.Tensor(_INPUT_NAMES.get(model, "pixels"), np.ascontiguousarray(batch))],
            requested_output_names=[],
            preferred_memory=triton.PreferredMemory(triton.TRITONSERVER_MEMORY_CPU, 0),
        ).exec()
        if response.has_error():
            raise _NetFailed(response.error())
        return {tensor.name(): tensor.as_numpy().copy() for tensor in response.output_tensors()}
