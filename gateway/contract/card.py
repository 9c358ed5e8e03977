"""The model card: what the contract's tensors leave open."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    ValidationError,
)

from gateway.contract import fields
from gateway.contract.fields import FIELD_NAMES, Form
from gateway.errors import SetupError
from gateway.imaging.views import Fit
from gateway.options import AnyCase, Commas, Numeric
from gateway.system.files import read_toml

_KINDS = ("learned", "model_labelled", "derived", "unavailable")


def _known(names: frozenset[str]) -> frozenset[str]:
    names = frozenset(map(str.lower, names))
    if unknown := names - set(FIELD_NAMES):
        raise ValueError(f"there is no field '{min(unknown)}'; they are {', '.join(FIELD_NAMES)}")
    return names


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(names)) != len(names):
        raise ValueError("its names must all differ")
    return names


def _is_score(score: float) -> float:
    if not 0 <= score <= 1:
        raise ValueError("a score runs from 0 to 1, so write 25% as 0.25")
    return score


Fields = Annotated[frozenset[str], Commas, AfterValidator(_known)]
Side = Annotated[int, Field(ge=32, le=4096)]
Names = Annotated[tuple[str, ...], Commas]
Columns = Annotated[Names, AfterValidator(_distinct)]


class Card(AnyCase):
    """Each default is what the gateway assumes of a repository that says nothing."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    pixel_scale: PositiveFloat = 1
    """The value of a white pixel, before `pixel_mean` and `pixel_std`: 1 or 255."""
    pixel_mean: Annotated[tuple[float, float, float], Commas] = (0, 0, 0)
    """Subtracted from each channel, in the model's channel order."""
    pixel_std: Annotated[tuple[PositiveFloat, PositiveFloat, PositiveFloat], Commas] = (1, 1, 1)
    """Divides each channel."""
    channel_order: Literal["rgb", "bgr"] = "rgb"
    """`rgb` or `bgr`."""
    resize: Fit = "letterbox"
    """`letterbox` (at the top left), `letterbox_centred` or `stretch`."""
    padding: int = Field(default=0, ge=0, le=255)
    """The letterbox's grey, from 0 to 255."""
    uint8_model: str | None = None
    """A twin ensemble whose `images_uint8` is RGB [height, width, 3]."""
    uint8_frame: Annotated[tuple[Side, Side], Commas] | None = None
    """The width and height of the frames for a twin that takes any size."""
    face_model: str | None = None
    """A model that reads faces cut from the source."""
    turns_on_suspicion: bool = False
    """A still's `retry_turned_below` is -1 and not 1, so the model decides when to turn it."""

    landmark_names: Columns = ()
    """A name for each point of `filtered_face_keypoints`."""
    joint_names: Columns = ()
    """A name for each point of `body_joints_keypoints`."""
    corner_names: Columns = ()
    """A name for each point of `furniture_keypoints`."""
    emotion_labels: Columns = ()
    """A name for each column of `filtered_face_becs`."""
    action_unit_labels: Columns = ()
    """A name for each column of `filtered_face_aucs`."""
    action_labels: Columns = ()
    """A name for each column of `body_action_scores`."""
    type_labels: Columns = ()
    """A name for each column of `body_type_scores`."""
    face_labels: Names = ()
    """Names for `filtered_face_classifications`."""
    body_labels: Names = ()
    """Names for `body_classifications`."""
    furniture_labels: Names = ()
    """Names for `furniture_classifications`."""

    logits: Fields = frozenset()
    """Fields whose scores are logits: a softmax across classes, or a sigmoid, makes them scores."""
    fallen_column: int | None = Field(default=None, ge=0)
    """The column of `body_fall_scores` that means fallen. Without it, `fall` is `null`."""
    furniture_score_column: int | None = Field(default=None, ge=0)
    """The column of `furniture_scores` to report. Without it, the larger."""
    min_score: Annotated[float, Numeric, AfterValidator(_is_score)] | None = None
    """The model's own threshold, if it has a fixed one. A request for more draws no warning."""
    min_face_size: Annotated[float, Field(ge=0), Numeric] | None = None
    """Likewise, in frame pixels."""

    learned: Fields = frozenset()
    """Fields learned from people's labels, as is any field that no list names."""
    model_labelled: Fields = frozenset()
    """Fields learned from labels that a model or a rule made."""
    derived: Fields = frozenset()
    """Fields worked out from others by rules."""
    unavailable: Fields = frozenset()
    """Fields that are always `null`, whatever the tensors hold."""
    face_detector: str | None = None
    """Shown in `/v1/models`."""
    object_detector: str | None = None
    """Shown in `/v1/models`."""
    partner_detector: str | None = None
    """Shown in `/v1/models`."""
    pose_net: str | None = None
    """Shown in `/v1/models`."""
    licence: str | None = None
    """Shown in `/v1/models`."""

    @classmethod
    def of(cls, parameters: Mapping[str, str], from_file: Mapping[str, Any]) -> Self:
        """The file's keys win over the config's parameters, among which Triton has its own."""
        ours = {key: value for key, value in parameters.items() if key in cls.model_fields}
        try:
            card = cls.model_validate({**ours, **from_file})
        except ValidationError as error:
            raise card_fault(error) from None
        # A field that the file puts in one list leaves the config's other lists.
        moved = frozenset[str]().union(*(getattr(card, k) for k in _KINDS if k in from_file))
        lists = [kind for kind in _KINDS if kind in ours and kind not in from_file]
        return card.model_copy(update={kind: getattr(card, kind) - moved for kind in lists})

    def provenance(self) -> dict[str, str]:
        kinds = dict.fromkeys(FIELD_NAMES, "learned")
        kinds |= dict.fromkeys(self.model_labelled - self.learned, "model-labelled")
        kinds |= dict.fromkeys(self.derived - self.learned | {"body_index"}, "derived")
        no_fall = {"fall"} if self.fallen_column is None else set()
        return kinds | dict.fromkeys(self.unavailable | no_fall, "unavailable")

    def hides(self, field: fields.Field) -> bool:
        """Whether the card makes this field `null`. A required one, such as a box, never is."""
        return field.name in self.unavailable and not (field.needed and field.feature is None)

    def names(self, field: fields.Field, columns: int) -> tuple[str, ...]:
        """The names of a field's points or labels. Where the card has none, they are numbered."""
        given: tuple[str, ...] = getattr(self, field.labels) if field.labels else field.keys
        if given or field.form not in (Form.POINTS, Form.CHOICE, Form.SCORES):
            return given
        word = "point" if field.form is Form.POINTS else "class"
        return tuple(f"{word}_{index}" for index in range(columns))


def card_fault(error: ValidationError) -> SetupError:
    fault = error.errors()[0]
    reason = "no such key" if fault["type"] == "extra_forbidden" else fault["msg"]
    key = ".".join(map(str, fault["loc"]))
    return SetupError(f"The model card's '{key}' is wrong: {reason.removeprefix('Value error, ')}.")


@dataclass(frozen=True)
class CardFile:
    """A `--model-card` file: the ensemble's keys, and a `[models.NAME]` table for any other."""

    ensemble: dict[str, Any]
    models: Any  # checked by the routes that use it

    @classmethod
    def read(cls, path: Path | None) -> Self:
        keys = read_toml(path) if path else {}
        models = keys.pop("models", {})
        Card.of({}, keys)
        return cls(keys, models)
