"""One Triton endpoint, over HTTP or gRPC, with our types and our errors."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import tritonclient.grpc.aio as grpc
import tritonclient.http.aio as http
from tritonclient.utils import np_to_triton_dtype, triton_to_np_dtype

from gateway.errors import BackendUnavailable, GatewayError, UnknownModel
from gateway.geometry.arrays import Array, Tensors
from gateway.triton.faults import UNREACHABLE, SecretRefused, translated_faults
from gateway.triton.secret import GRPC_HEADER, HEADER
from gateway.triton.spec import ModelSpec

MOST_CALL_BYTES = 42 << 20  # Triton refuses an HTTP request over 64 MiB
_METADATA_TIMEOUT_S = 5
# Giving any channel arguments drops tritonclient's own message sizes.
_GRPC_CHANNEL = [
    ("grpc.max_send_message_length", 2**31 - 1),
    ("grpc.max_receive_message_length", 2**31 - 1),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.enable_http_proxy", 0),
]


def datatype_of(tensor: Array) -> str:
    return str(np_to_triton_dtype(tensor.dtype))


def dtype_of(datatype: str) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(triton_to_np_dtype(datatype))
    return dtype


@dataclass(frozen=True)
class Endpoint:
    protocol: Literal["http", "grpc"]
    address: str
    tls: bool = False
    has_replicas: bool = False  # each address of its name is a Triton


@dataclass(frozen=True)
class SequenceStep:
    id: int | str
    start: bool
    end: bool
    replica: str = ""  # the one that holds the sequence


@dataclass(frozen=True)
class Call:
    model: str
    inputs: Tensors
    outputs: Sequence[str]
    version: str = ""
    request_id: str = ""
    top_k: int = 0  # asks for Triton's classification extension
    sequence: SequenceStep | None = None
    # Inputs that already lie at the start of a registered shared-memory region, by its name.
    regions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    outputs: Tensors
    version: str  # the one that ran
    replica: str = ""


@dataclass(frozen=True)
class ModelStatistics:
    """What a model has done since Triton loaded it, for all of Triton's clients."""

    model: str
    version: str
    seconds: float
    inputs: int
    replica: str = ""


class TritonClient:
    """Make it inside the running loop."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.protocol = endpoint.protocol
        self._api: Any = grpc if self.protocol == "grpc" else http
        self._json = {"as_json": True} if self.protocol == "grpc" else {}
        if self.protocol == "grpc":
            options: dict[str, Any] = {"channel_args": _GRPC_CHANNEL}
        else:  # callers set the deadline
            context = ssl.create_default_context() if endpoint.tls else None
            options = {"conn_timeout": None, "ssl_context": context}
        self._client = self._api.InferenceServerClient(
            endpoint.address, ssl=endpoint.tls, **options
        )
        self.secret = ""
        self._client.register_plugin(self._add_secret)

    def _add_secret(self, request: Any) -> None:
        if self.secret:
            request.headers[GRPC_HEADER if self.protocol == "grpc" else HEADER] = self.secret

    async def close(self) -> None:
        await self._client.close()

    async def is_live(self) -> bool:
        """Not by the health route, which answers a wrong secret too."""
        try:
            async with _asking():
                return bool(await self._client.get_server_metadata())
        except SecretRefused:
            raise
        except GatewayError:
            return False

    async def spec(self, model: str, version: str = "") -> ModelSpec:
        async with _asking():
            metadata = await self._client.get_model_metadata(model, **self._json)
            loaded = metadata.get("versions", ["1"])
            if version and version not in loaded:
                raise UnknownModel(
                    f"Version {version} of '{model}' is not loaded; Triton has {', '.join(loaded)}."
                )
            version = version or max(loaded, key=int)
            config = await self._client.get_model_config(model, version, **self._json)
        return ModelSpec.from_config(config.get("config", config), version)

    async def index(self) -> dict[str, str | None]:
        """Every model in the repository, with why it is not loaded if no version of it is."""
        async with _asking():
            index = await self._client.get_model_repository_index(**self._json)
        models = index.get("models", []) if isinstance(index, dict) else index
        ready = {model["name"] for model in models if model.get("state") == "READY"}
        return {m["name"]: None if m["name"] in ready else m.get("reason", "") for m in models}

    async def statistics(self) -> list[ModelStatistics]:
        async with _asking():
            statistics = await self._client.get_inference_statistics(**self._json)
        return [
            ModelStatistics(
                model["name"],
                model["version"],
                # By batch: the figures by request count a shared run once for each request in it.
                sum(int(b["compute_infer"].get("ns", 0)) for b in model.get("batch_stats", []))
                / 1e9,
                int(model.get("inference_count", 0)),
            )
            for model in statistics.get("model_stats", [])
        ]

    async def region_names(self) -> list[str]:
        async with _asking():
            status = await self._client.get_system_shared_memory_status(**self._json)
        regions = status.get("regions", {}).values() if isinstance(status, dict) else status
        return [region["name"] for region in regions]

    async def register_region(self, name: str, size: int) -> None:
        async with _asking():
            await self._client.register_system_shared_memory(name, f"/{name}", size)

    async def unregister_region(self, name: str) -> None:
        async with _asking():
            await self._client.unregister_system_shared_memory(name)

    async def infer(self, call: Call) -> Reply:
        inputs = [self._input(name, t, call.regions.get(name)) for name, t in call.inputs.items()]
        outputs = [self._api.InferRequestedOutput(n, class_count=call.top_k) for n in call.outputs]
        step = call.sequence or SequenceStep(0, start=False, end=False)
        with translated_faults():
            result = await self._client.infer(
                call.model,
                inputs,
                model_version=call.version,
                outputs=outputs,
                request_id=call.request_id,
                sequence_id=step.id,
                sequence_start=step.start,
                sequence_end=step.end,
            )
        head = result.get_response()
        version = head.model_version if self.protocol == "grpc" else head["model_version"]
        return Reply({name: result.as_numpy(name) for name in call.outputs}, version)

    def _input(self, name: str, tensor: Array, region: str | None) -> Any:
        described = self._api.InferInput(name, list(tensor.shape), datatype_of(tensor))
        if region is None:
            return described.set_data_from_numpy(tensor)
        return described.set_shared_memory(region, tensor.nbytes)


@asynccontextmanager
async def _asking() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_METADATA_TIMEOUT_S):
            with translated_faults():
                yield
    except TimeoutError:
        raise BackendUnavailable(UNREACHABLE) from None
