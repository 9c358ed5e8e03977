"""`nets.toml`, in a `--weights` folder."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from gateway.contract.fields import BODIES, FACES
from gateway.contract.inputs import FACES_ACROSS
from gateway.errors import SetupError
from gateway.options import Numeric
from gateway.system.files import read_toml, typed_path

NETS_FILE = "nets.toml"
_MOST_HEADS = 16


def _free_name(name: str) -> str:
    if name in {field.suffix for group in (FACES, BODIES) for field in group.fields}:
        raise ValueError("one of our own outputs has that name")
    return name


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    return typed_path(path, Path(info.context or "."))


def _of_rgb(value: float) -> float:
    if value > 1:
        raise ValueError("it is of RGB from 0 to 1, so divide it by 255")
    return value


_Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,39}$"), AfterValidator(_free_name)]
_Mean = Annotated[float, Numeric, Field(ge=0), AfterValidator(_of_rgb)]
_Spread = Annotated[PositiveFloat, Numeric, AfterValidator(_of_rgb)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Head(_Table):
    file: Annotated[Path, AfterValidator(_beside_the_file)]
    crop: Annotated[float, Numeric, Field(ge=0.25, le=FACES_ACROSS)] = 1
    mean: tuple[_Mean, _Mean, _Mean] = (0, 0, 0)
    std: tuple[_Spread, _Spread, _Spread] = (1, 1, 1)


class Detector(_Table):
    classes: tuple[str, ...] = ()

    @field_validator("classes")
    @classmethod
    def _distinct(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        from gateway.weights.convert.detectors import plain_name

        names = tuple(map(plain_name, names))
        if len(set(names) - {""}) != len(names):
            raise ValueError("its names must all differ")
        return names


class NetsFile(_Table):
    version: Literal[1] = 1
    face_heads: Annotated[dict[_Name, Head], Field(max_length=_MOST_HEADS)] = {}
    body_heads: Annotated[dict[_Name, Head], Field(max_length=_MOST_HEADS)] = {}
    person_detector: Detector = Detector()

    @property
    def heads(self) -> dict[str, Head]:
        """By their models' names."""
        faces = {f"face_head_{name}": head for name, head in self.face_heads.items()}
        return faces | {f"body_head_{name}": head for name, head in self.body_heads.items()}

    @classmethod
    def read(cls, folder: Path | None) -> Self:
        if folder is None or not (path := folder / NETS_FILE).exists():
            return cls()
        try:
            return cls.model_validate(read_toml(path), context=folder)
        except ValidationError as error:
            # A misspelt key is also a missing one, and the misspelling says more.
            fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        key = ".".join(map(str, fault["loc"])).removesuffix(".[key]")
        cause = "there is no such key" if fault["type"] == "extra_forbidden" else fault["msg"]
        raise SetupError(f"{path}: {key} is wrong: {cause.removeprefix('Value error, ')}.")
