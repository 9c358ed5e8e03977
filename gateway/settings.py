"""Every setting. Each is a `GATEWAY_*` variable, and the common ones are flags too."""

import os
import re
from enum import StrEnum
from typing import Annotated, Literal

import platformdirs
from pydantic import (
    AfterValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from gateway.options import AnyCase, Commas
from gateway.system.files import UserPath

MIB = 1 << 20

# A name goes into metrics, logs and AWS's Authorization header, so it stays plain.
_NAMED_KEY = re.compile(r"([A-Za-z0-9_.-]{1,64}) *= *([^=].*)")

TransportName = Literal["auto", "http", "grpc", "shm"]
NetName = Annotated[str, AfterValidator(str.lower)]  # checked against `gateway.nets` at the build


class Target(StrEnum):
    """The hardware that a model repository is built for."""

    CPU = "cpu"
    CUDA = "cuda"  # an NVIDIA GPU, under the embedded Triton
    GPU = "gpu"  # the same, under NVIDIA's
    JETSON = "jetson"


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


class Profile(StrEnum):
    """Which nets a model repository is built with."""

    ACCURATE = "accurate"
    FAST = "fast"


def _as_prefix(path: str) -> str:
    return f"/{path.strip('/')}".rstrip("/")


def _as_host_name(text: str) -> str:
    if not (found := re.fullmatch(r"([\w.-]+?|\[[0-9a-f:]+\])\.?(:\d+)?", text.lower())):
        raise ValueError("give names or addresses, like gateway,192.168.1.20, with no http:// or *")
    return found[1].strip("[]")


def _as_secret(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[A-Za-z0-9_+/.-]{16,256}=*", secret.get_secret_value()):
        raise ValueError("it needs 16 or more letters and digits, as `openssl rand -hex 32` gives")
    return secret


def _as_origin(text: str) -> str:
    """As a browser writes it."""
    return text.lower().rstrip("/")


class Settings(BaseSettings, AnyCase):
    model_config = SettingsConfigDict(
        env_prefix="GATEWAY_",
        env_ignore_empty=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )

    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = Field(8080, ge=0, le=65535)
    """The port to listen on."""
    root_path: Annotated[str, Field(pattern=r"^[\w./~-]*$"), AfterValidator(_as_prefix)] = ""
    """The sub-path that a reverse proxy serves the gateway under, such as `/vision`."""
    workers: PositiveInt = 1
    """Gateway processes. They share one Triton, and each has its own limits."""
    api_keys: Annotated[list[SecretStr], NoDecode, Commas] = []
    """Keys that clients must present. They are called `key1`, `key2` and so on."""
    named_keys: Annotated[list[SecretStr], NoDecode, Commas] = []
    """More keys, with names of your choice: `web=SECRET,ios=SECRET`."""
    hosts: Annotated[list[Annotated[str, AfterValidator(_as_host_name)]], NoDecode, Commas] = []
    """Names besides loopback's that a gateway with no keys answers to. It may then listen wider."""
    allow_anonymous: bool = False
    """With no keys, answer anyone: on any address, from any web page, and through any proxy."""
    rate_limit: str | None = None
    """Images that each key may have analyzed, such as `600/minute` or `10/second;1000/day`."""
    rate_limit_storage: SecretStr = SecretStr("memory://")
    """Where the counts are kept: `memory://`, or `redis://host:6379` for Redis or Valkey."""
    log_format: Literal["auto", "json", "text"] = "auto"
    """`auto` is text on a terminal, and JSON anywhere else."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """`debug` includes the embedded Triton's own log."""
    cors_origins: Annotated[list[Annotated[str, AfterValidator(_as_origin)]], NoDecode, Commas] = []
    """Web origins whose pages may call the API, or `*`."""
    url_hosts: Annotated[list[str], NoDecode, Commas] = []
    """Hosts that `url` input may fetch from: `host` for ports 80 and 443, or `host:port`."""

    triton_url: str | None = None
    """Another Triton: `http://`, `https://` or `grpc://host:port`; `dns://` for many replicas."""
    triton_grpc_url: str | None = None
    """The same Triton's gRPC address, when `triton_url` is HTTP on a port other than 8000."""
    triton_secret: Annotated[SecretStr, AfterValidator(_as_secret)] | None = None
    """What our Triton asks of its callers. Without it, `serve` makes a new one at each start."""
    triton_secret_file: UserPath | None = None
    """Where `vision-gateway triton` keeps a secret of its own making, and gateways read it."""
    transport: TransportName = "auto"
    """How frames reach Triton: `auto`, `http`, `grpc` or `shm`."""
    triton_calls: PositiveInt = 4
    """Batches that one worker has in each Triton at once."""
    shared_call_s: PositiveFloat = 0.02
    """The work in one batch while callers share Triton. More makes the others wait longer."""
    model: str = "multiensemble"
    """The ensemble behind `/v1/analyze`, or `none` to serve only other models."""
    allowed_models: Annotated[list[str], NoDecode, Commas] = []
    """The other models that clients may see and call; all of them if empty."""
    model_card: UserPath | None = None
    """A TOML file that says what a model's config leaves open."""
    model_repository: UserPath | None = None
    """Your own repository, for the embedded Triton to serve."""
    weights: UserPath | None = None
    """A folder with a `face_detector.onnx`, `person_detector.onnx` or `multiemotion.onnx`."""
    profile: Profile = Profile.ACCURATE
    """`accurate` asks DETR wherever YOLOX-Nano is in doubt, and `fast` only about beds."""
    device: Device = Device.AUTO
    """Where the embedded Triton runs our nets. `auto` takes an NVIDIA GPU if there is one."""
    face_detector: NetName = "auto"
    """`auto` is `yunet_n`, or the smaller `yunet` where its file is out of reach."""
    object_detector: NetName = "auto"
    """`auto` is the profile's cascade. `detr` or `yolox_nano` serves alone."""
    pose_net: NetName = "auto"
    """`auto` is `movenet`, or `blazepose` where MoveNet's file is out of reach."""
    classifier: bool = True
    """Build ResNet-50 for `/v1/classify`."""
    cache_dir: UserPath = Field(
        default_factory=lambda: platformdirs.user_cache_path("vision-gateway")
    )
    """Where converted weights are kept."""
    downloads: UserPath | None = None
    """A folder of published weights, as `models fetch` fills it. These are never downloaded."""

    max_image_bytes: PositiveInt = 64 * MIB
    """The largest image file."""
    max_jpeg_megapixels: PositiveFloat = 250
    """The largest baseline JPEG, which is decoded at reduced scale."""
    max_megapixels: PositiveFloat = 64
    """The largest image of any other kind."""
    decode_megapixels: PositiveFloat = 64
    """Pixels of large JPEGs being decoded at once; as many of other formats, and of kept ones."""
    max_batch_images: PositiveInt = 64
    """Images in one batch."""
    max_batch_bytes: PositiveInt = 256 * MIB
    """Bytes of images in one multipart batch."""
    max_video_bytes: PositiveInt = 1024 * MIB
    """The largest video file."""
    max_video_megapixels: PositiveFloat = 9
    """The largest frame of a video; 4K is 8.9."""
    max_spooled_bytes: PositiveInt = 4096 * MIB
    """Bytes of videos held on disk at once, over all workers."""
    max_streams: PositiveInt = 16
    """Streams and videos open at once."""
    max_streams_per_key: PositiveInt = 8
    """Of those, how many one key, or one token's subject, may have."""
    stream_idle_s: PositiveFloat = 60
    """A stream that sends nothing for this long is closed."""
    deadline_s: PositiveFloat = 30
    """From an image's last byte to its answer."""
    batch_deadline_s_per_image: PositiveFloat = 2
    """What each image adds to a batch's deadline."""
    url_timeout_s: PositiveFloat = 10
    """For fetching one `url`, redirects included."""
    upload_idle_s: PositiveFloat = 15
    """How long an upload may fall behind `upload_min_bytes_per_s`."""
    upload_min_bytes_per_s: PositiveInt = 8192
    """The slowest upload that is waited for."""
    max_in_flight: PositiveInt = 64
    """Requests being worked on at once."""
    max_buffered_bytes: PositiveInt = 1024 * MIB
    """Bytes of uploads held in memory at once."""
    max_frame_bytes: PositiveInt = 128 * MIB
    """Bytes of decoded frames, tiles and face crops held at once. Other images wait."""
    probe_interval_s: PositiveFloat = 15
    """How long Triton may be idle before a test image checks it."""
    triton_stall_s: PositiveFloat = 25
    """How long Triton may finish nothing, with work pending, before it counts as hung."""

    @field_validator("named_keys")
    @classmethod
    def _check_names(cls, named: list[SecretStr], others: ValidationInfo) -> list[SecretStr]:
        _by_name(others.data.get("api_keys", []), named)
        return named

    @property
    def keys(self) -> dict[str, SecretStr]:
        """Every key, by its name. Empty when anyone may call."""
        return _by_name(self.api_keys, self.named_keys)

    @property
    def ensemble(self) -> str | None:
        return None if self.model.lower() == "none" else self.model

    def deadline_for(self, images: int) -> float:
        return self.deadline_s + self.batch_deadline_s_per_image * (images - 1)

    def export(self) -> None:
        """Put the settings that were given into the environment, for worker processes."""
        for name in self.model_fields_set:
            value = getattr(self, name)
            items = value if isinstance(value, list) else [] if value is None else [value]
            os.environ[f"GATEWAY_{name.upper()}"] = ",".join(
                item.get_secret_value() if isinstance(item, SecretStr) else str(item)
                for item in items
            )


def _by_name(plain: list[SecretStr], named: list[SecretStr]) -> dict[str, SecretStr]:
    """Its errors give a position, since a mistyped entry may be all secret."""
    keys = {f"key{number}": key for number, key in enumerate(plain, 1)}
    for number, entry in enumerate(named, 1):
        if not (match := _NAMED_KEY.fullmatch(entry.get_secret_value())):
            raise ValueError(
                f"write entry {number} as NAME=SECRET, with a name of letters, digits and _.-"
            )
        name, secret = match[1], SecretStr(match[2])
        if name in keys or secret in keys.values():
            raise ValueError(f"entry {number} repeats the name or the secret of another key")
        keys[name] = secret
    return keys
