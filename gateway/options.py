"""What all options share, in requests, settings and cards: how they are parsed and refused."""

import reprlib
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from gateway.errors import InvalidOption


class AnyCase(BaseModel):
    """Only fields with a fixed set of values are lowered. Labels, keys and paths keep theirs."""

    @field_validator("*", mode="before")
    @classmethod
    def _lower_named_values(cls, value: Any, info: ValidationInfo) -> Any:
        if not _has_named_values(cls.model_fields[info.field_name or ""].annotation):
            return value
        return [_lowered(item) for item in value] if isinstance(value, list) else _lowered(value)


def _has_named_values(kind: Any) -> bool:
    if origin := get_origin(kind):
        return origin is Literal or any(map(_has_named_values, get_args(kind)))
    return isinstance(kind, type) and issubclass(kind, StrEnum)


def _lowered(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def split_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


Commas = BeforeValidator(split_commas)


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


_SHORT = reprlib.Repr()
_SHORT.maxstring, _SHORT.maxlevel = 60, 2
Numeric = BeforeValidator(_not_a_switch)
Version = Annotated[int, Field(ge=1, lt=2**31), Numeric]


def quoted(text: object) -> str:
    """A client's text, made safe and short for a message."""
    return _SHORT.repr(text)


class RequestOptions(AnyCase):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        if unknown := [name for name in given if name not in cls.model_fields]:
            known = ", ".join(cls.model_fields)
            raise InvalidOption(f"Unknown option {quoted(unknown[0])}; the options are {known}.")
        try:
            # A web form sends a field that was left blank as "".
            return cls.model_validate({k: v for k, v in given.items() if v not in (None, "")})
        except ValidationError as error:
            fault = error.errors()[0]
            reason = fault["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
            raise InvalidOption(
                f"Option {quoted(fault['loc'][0])} cannot be {quoted(fault['input'])}: {reason}."
            ) from None


class BlurLevel(StrEnum):
    THOROUGH = "thorough"
    BALANCED = "balanced"


class BlurStyle(StrEnum):
    SOFT = "soft"
    PIXELATE = "pixelate"
    SOLID = "solid"
