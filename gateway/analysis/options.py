"""What a client may ask of an analysis."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from gateway.contract.fields import FACE_FEATURES, Feature
from gateway.contract.inputs import FRAME_FEATURES
from gateway.options import Commas, Numeric, RequestOptions, Version

Detail = Literal["auto", "standard", "high"]


class Options(RequestOptions):
    is_still: ClassVar[bool] = True

    features: Annotated[frozenset[Feature], Field(min_length=1), Commas] = frozenset(FRAME_FEATURES)
    """What to look for; all but `attributes` by default. It and `emotions` imply `faces`."""
    min_score: Annotated[float, Field(ge=0, le=1), Numeric] | None = None
    """The least score to report; the model's own default if absent."""
    min_face_size: Annotated[float, Field(ge=0, le=1_000_000), Numeric] | None = None
    """The least side of a face to report, in the image's pixels."""
    detail: Detail = "auto"
    """`high` also searches tiles, for small faces in a large photo, and `standard` never does.
    `auto` does where the first look shows signs of them."""
    rotate: Literal["off", "auto"] = "off"
    """`auto` judges bodies the way up that the faces are. Streams and videos never do."""
    version: Version | None = None
    """A version of the ensemble; the newest by default."""

    @property
    def named(self) -> frozenset[Feature]:
        """The features that were asked for by name, and not by default."""
        return self.features if "features" in self.model_fields_set else frozenset()

    @property
    def wanted(self) -> frozenset[Feature]:
        return self.features | ({Feature.FACES} if self.features & FACE_FEATURES else set())

    @property
    def turns_bodies(self) -> bool:
        """Someone who has fallen has a sideways face, so a camera's picture is never turned."""
        return self.is_still and self.rotate == "auto"
