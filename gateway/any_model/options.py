"""How an image goes to a model, as a request or the model card says."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, TypeAdapter, ValidationError

from gateway.contract.card import CardFile, card_fault
from gateway.imaging.scaling import Scaling
from gateway.options import Commas, Numeric, RequestOptions, Version, split_commas


def _british(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"(cent(er|re)[ _-]?)?crop", value):
        return "centre_crop"
    return "letterbox_centred" if value == "letterbox_centered" else value


def _for_each_channel(value: Any) -> Any:
    numbers = split_commas(value)
    numbers = numbers if isinstance(numbers, list | tuple) else [numbers]
    if len(numbers) not in (1, 3):
        raise ValueError("it should be one number, or three")
    return numbers


_Resize = Literal["stretch", "letterbox", "letterbox_centred", "centre_crop"]
_Channels = BeforeValidator(_for_each_channel)
Constant = bool | int | float | str


class InferOptions(RequestOptions):
    resize: Annotated[_Resize, BeforeValidator(_british)] = "stretch"
    """How the image is brought to the model's size. A plain `letterbox` is at the top left."""
    padding: Annotated[int, Field(ge=0, le=255), Numeric] = 0
    """A letterbox's grey."""
    scaling: Scaling = "none"
    """`none` (0 to 255), `unit` (0 to 1), `inception` (-1 to 1), `vgg` or `imagenet`."""
    mean: Annotated[tuple[float, ...], _Channels] = ()
    """Subtracted after `scaling`: one number, or one for each channel in the model's order."""
    std: Annotated[tuple[PositiveFloat, ...], _Channels] = ()
    """Then divides each channel."""
    channels: Literal["rgb", "bgr"] = "rgb"
    """The model's channel order."""
    layout: Literal["nchw", "nhwc", "encoded"] | None = None
    """Needed only where the input's shape could be read in two ways."""
    version: Version | None = None
    """The model's version; the newest by default."""
    outputs: Annotated[tuple[str, ...], Commas] = ()
    """The outputs to return; all by default."""
    top_k: Annotated[int, Field(ge=1, le=10_000), Numeric] | None = None
    """Return each output's best classes, as `score:index:label`."""


class ModelCard(InferOptions):
    """A `[models.NAME]` table: the model's default options, and its inputs other than the image."""

    inputs: dict[str, Constant | list[Constant]] = Field(default_factory=dict)


class ClassifyOptions(RequestOptions):
    top_k: Annotated[int, Field(ge=1, le=1000), Numeric] = 3
    """How many classes to return."""


def model_cards(file: CardFile) -> dict[str, ModelCard]:
    try:
        return TypeAdapter(dict[str, ModelCard]).validate_python(file.models)
    except ValidationError as error:
        raise card_fault(error) from None
