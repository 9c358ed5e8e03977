"""What to watch and where events go, from `watch`'s file or its flags.

An address may hold a password, so no message here repeats any part of one.
"""

import base64
import json
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from datetime import time
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote, urlsplit

import av
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from gateway.cameras.sources.live import is_device
from gateway.cameras.sources.tls import uses_tls
from gateway.errors import GatewayError, SetupError
from gateway.imaging.picture import Picture
from gateway.imaging.signatures import HEAD_BYTES
from gateway.imaging.video import check_video
from gateway.imaging.video_frame import as_shown, parse_aspect_ratio
from gateway.options import Numeric
from gateway.results import ImageInfo
from gateway.system.files import expanded, read_toml, typed_path
from gateway.tracking.options import Polygon, StreamOptions, Turn
from gateway.tracking.zones import Zone, zones_of

_PARTS = re.compile(r"(\w[\w+.-]*://)([^/]*)(@.*)", re.DOTALL)  # around the user and password

_HOURS = re.compile(r"\s*(\d\d?):([0-5]\d)\s*[-\u2013]\s*(\d\d?):([0-5]\d)\s*")
_PLAIN_WORDS = {
    "extra_forbidden": "there is no such key",
    "missing": "it is missing",
    "string_type": "it should be text, between quotes",
    "path_type": "it should be a path, between quotes",
    "tuple_type": "it should be a list, between [ and ]",
    "model_type": "it should be a table of keys",
    "dict_type": "it should be a table of keys",
}


def expanded_address(text: str) -> str:
    """A password from the environment is taken literally, whatever characters it has."""
    if not (parts := _PARTS.fullmatch(text)):
        return expanded(text)
    return parts[1] + expanded(parts[2], lambda value: quote(value, ":")) + expanded(parts[3])


def checked_address(text: str, *schemes: str) -> str:
    """With its password escaped: a bare `#` or `?` would make the user's name the host."""
    if re.search(r"[\x00-\x1f\x7f]", text := text.strip()):
        raise ValueError("it holds a control character; write it between single quotes")
    if parts := _PARTS.fullmatch(text):
        text = parts[1] + quote(parts[2], ":%!$&'()*,;=") + parts[3]
    try:
        address = urlsplit(text)
        _ = address.port
    except ValueError:
        raise ValueError("its host or port is wrong; in a password, write / as %2F") from None
    if schemes and not (address.scheme in schemes and address.hostname):
        raise ValueError(f"it must be an address that starts with {':// or '.join(schemes)}://")
    return address.scheme + text[len(address.scheme) :]  # FFmpeg knows only lower case


def without_login(text: str) -> str:
    return parts[1] + parts[3][1:] if (parts := _PARTS.fullmatch(text)) else text


@dataclass(frozen=True)
class Hours:
    """Part of each day, which may pass midnight. With equal ends, all of it."""

    start: time
    end: time

    @classmethod
    def parse(cls, text: object) -> Self:
        found = _HOURS.fullmatch(str(text))
        ends = [(int(found[at]), int(found[at + 1])) for at in (1, 3)] if found else []
        if not ends or max(ends) > (24, 0):
            raise ValueError('it should be hours of the day, like "22:00-07:00"')
        return cls(*(time(hour % 24, minute) for hour, minute in ends))

    def __contains__(self, moment: time) -> bool:
        if self.start < self.end:
            return self.start <= moment < self.end
        return moment >= self.start or moment < self.end


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    return typed_path(path, Path(info.context or "."))


def _address(*schemes: str) -> AfterValidator:
    return AfterValidator(lambda text: checked_address(expanded_address(text), *schemes))


def _source(value: object, info: ValidationInfo) -> str | Path:
    """A path for a file, and text for anything live."""
    name = expanded_address(str(value))
    if "://" in name:
        return checked_address(name)
    if is_device(name):
        return name
    path = _beside_the_file(Path(name), info)
    try:
        with path.open("rb") as file:
            check_video(file.read(HEAD_BYTES))
    except (OSError, GatewayError) as error:
        shown = "it" if "@" in name else name  # a mistyped address, with its password
        cause = error.strerror if isinstance(error, OSError) else "it is not a video"
        raise ValueError(
            f"cannot read {shown} ({cause}); give a video file, a camera's number, "
            "or an rtsp:// address"
        ) from None
    return path


def _signing_key(secret: object) -> bytes:
    text = expanded(str(secret)).strip().removeprefix("whsec_").rstrip("=")
    if not re.fullmatch("[A-Za-z0-9+/]+", text) or len(text) % 4 == 1:
        raise ValueError('it must be base64; make one with "openssl rand -base64 32"')
    return base64.b64decode(text + "==")


def _certificates(path: Path) -> Path:
    try:
        ssl.create_default_context(cafile=path)
    except OSError:
        raise ValueError(f"cannot read {path} as PEM certificates") from None
    return path


def _name(text: str) -> str:
    """It becomes part of MQTT topics, and a folder."""
    if not re.fullmatch(r"\w[^\x00-\x1f\x7f-\x9f/\\+#]{0,63}", text):
        raise ValueError("a name has up to 64 characters, starts with a letter, and has no / + #")
    return text


def _listed(value: object) -> object:
    return ",".join(map(str, value)) if isinstance(value, list) else value


def _rectangles(value: object) -> tuple[str, ...]:
    """One or several, each as text or as a list of four numbers."""
    items = value if isinstance(value, list) else [value]
    is_one = bool(items) and all(isinstance(item, int | float) for item in items)
    return tuple(str(_listed(item)) for item in ([items] if is_one else items))


FilePath = Annotated[Path, AfterValidator(_beside_the_file)]
Certificates = Annotated[FilePath, AfterValidator(_certificates)]
Rectangles = Annotated[tuple[str, ...], BeforeValidator(_rectangles)]
Name = Annotated[str, AfterValidator(_name)]
Prefix = Annotated[str, Field(pattern=r"^[\w.-]+(/[\w.-]+)*$")]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class WebhookConfig(_Table):
    url: Annotated[str, _address("http", "https")]
    secret: Annotated[bytes, PlainValidator(_signing_key)] | None = None


class MqttConfig(_Table):
    url: Annotated[str, _address("mqtt", "mqtts")]
    ca_file: Certificates | None = None
    prefix: Prefix = "vision-gateway"
    discovery_prefix: Prefix = "homeassistant"

    @field_validator("ca_file")
    @classmethod
    def _only_with_tls(cls, path: Path, info: ValidationInfo) -> Path:
        if info.data.get("url", "").startswith("mqtt://"):
            raise ValueError("it needs a url that starts with mqtts://")
        return path


class SnapshotsConfig(_Table):
    folder: Annotated[FilePath, Field(validate_default=True)] = Path("snapshots")
    keep_days: Annotated[float, Field(gt=0), Numeric] = 7
    hide_faces: bool = False


class CameraConfig(_Table):
    source: Annotated[str | Path, PlainValidator(_source)]
    ca_file: Certificates | None = None
    fps: Annotated[float, Field(ge=0.5, le=60), Numeric] = 5
    features: Annotated[str, BeforeValidator(_listed)] = "furniture"
    frozen_after: Annotated[float, Field(ge=1), Numeric] = 15
    aspect_ratio: Annotated[float, PlainValidator(parse_aspect_ratio)] | None = None
    turn: Turn = 0
    zones: Annotated[tuple[Polygon, ...], Field(max_length=32)] = ()
    rest_zone: Rectangles = ()
    ignore_zone: Rectangles = ()
    bed_exit: Annotated[Hours, PlainValidator(Hours.parse)] | None = None
    snapshots: bool = False
    save: FilePath | None = None

    @property
    def stream_options(self) -> dict[str, Any]:
        zones = [zone.model_dump() for zone in self.zones]
        return {
            "features": f"bodies,{self.features}",
            "rest_zone": self.rest_zone,
            "ignore_zone": self.ignore_zone,
            "zones": json.dumps(zones, separators=(",", ":")) if zones else None,
        }

    def picture_of(self, frame: av.VideoFrame) -> Picture:
        return as_shown(frame, self.aspect_ratio).turned(self.turn)

    def zones_in(self, image: ImageInfo) -> list[Zone]:
        rectangles = {name: ",".join(getattr(self, name)) for name in ("rest_zone", "ignore_zone")}
        return zones_of(StreamOptions.parse(self.stream_options | rectangles), image)

    @field_validator("features", "rest_zone", "ignore_zone")
    @classmethod
    def _as_a_stream_takes_it(cls, value: str | tuple[str, ...], info: ValidationInfo) -> Any:
        text = f"bodies,{value}" if isinstance(value, str) else ",".join(value)
        try:
            StreamOptions.model_validate({info.field_name: text} if text else {})
        except ValidationError as error:
            fault = error.errors()[0]
            is_number = fault["type"] in ("float_parsing", "finite_number")
            raise ValueError("each zone is four numbers" if is_number else fault["msg"]) from None
        return value

    @field_validator("bed_exit")
    @classmethod
    def _has_a_bed(cls, hours: Hours, info: ValidationInfo) -> Hours:
        kinds = {zone.kind for zone in info.data.get("zones", ())}
        if "rest" not in kinds and not info.data.get("rest_zone"):
            raise ValueError('it needs a zone of kind "rest"')
        return hours

    @field_validator("ca_file")
    @classmethod
    def _only_with_tls(cls, path: Path, info: ValidationInfo) -> Path:
        if "source" in info.data and not uses_tls(str(info.data["source"])):
            raise ValueError("it needs a source that starts with https:// or rtsps://")
        return path


class Config(_Table):
    version: Literal[1] = 1
    state: FilePath | None = None
    webhook: WebhookConfig | None = None
    mqtt: MqttConfig | None = None
    snapshots: SnapshotsConfig | None = None
    cameras: Annotated[dict[Name, CameraConfig], Field(min_length=1)]

    @classmethod
    def read(cls, path: Path) -> Self:
        defaults = {"state": f"{path.stem}.sqlite", "snapshots": {}}
        return cls.of(defaults | read_toml(path), path.parent, lambda key: f"{path}: {key}")

    @classmethod
    def of(cls, keys: dict[str, Any], folder: Path, spell: Callable[[str], str]) -> Self:
        """Relative paths start at `folder`. `spell` names a key as the user wrote it."""
        try:
            return cls.model_validate(keys, context=folder)
        except ValidationError as error:
            # A misspelt key is also a missing one, and the misspelling says more.
            fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        steps = (f"[{at}]" if isinstance(at, int) else f".{at}" for at in fault["loc"])
        key = "".join(steps).removeprefix(".").removesuffix(".[key]")
        cause = _PLAIN_WORDS.get(fault["type"], fault["msg"].replace("Value error, ", ""))
        raise SetupError(f"{spell(key)} is wrong: {cause}.")
