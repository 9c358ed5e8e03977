"""Google Vision's `images:annotate`, and a refusal by name for the service's other methods.

Errors go out as `google.rpc.Status`, by which the clients choose an exception and a retry.
"""

from functools import partial
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from gateway import errors
from gateway.analysis.many_images import analyze_all
from gateway.analysis.options import Options
from gateway.api.dialects.common import Json, answered, parsed
from gateway.api.dialects.google_vision_answer import FeatureType, annotated
from gateway.api.image_request import image_request
from gateway.api.reading.upload import Bounds, Part, Upload
from gateway.api.responses import problem_of
from gateway.api.services import Services, ServicesDep
from gateway.errors import (
    BackendTimeout,
    BackendUnavailable,
    ClientLeft,
    GatewayError,
    InvalidBody,
    InvalidOption,
    MissingImage,
    Overloaded,
    Unauthorized,
)
from gateway.options import Numeric, quoted
from gateway.results import Analysis
from gateway.scheduling.callers import Caller

_DEFAULT_MAX_RESULTS = 10

router = APIRouter(include_in_schema=False)
_FEATURES = {"features": "emotions,attributes"}
_PASSING = (Overloaded, BackendUnavailable, BackendTimeout)


class WrongKey(errors.Unauthorized):
    pass


class OtherMethod(errors.InvalidOption):
    pass


class _Code(NamedTuple):
    name: str
    number: int
    http_status: int


_INVALID = _Code("INVALID_ARGUMENT", 3, 400)
_DEADLINE = _Code("DEADLINE_EXCEEDED", 4, 504)
_DENIED = _Code("PERMISSION_DENIED", 7, 403)
_UNIMPLEMENTED = _Code("UNIMPLEMENTED", 12, 501)
_UNAVAILABLE = _Code("UNAVAILABLE", 14, 503)
# An error takes the entry of its nearest listed base class.
_CODES: dict[type, _Code] = {
    WrongKey: _INVALID,
    OtherMethod: _UNIMPLEMENTED,
    errors.UnknownModel: _UNIMPLEMENTED,
    errors.Unauthorized: _DENIED,
    errors.UrlNotAllowed: _DENIED,
    errors.RateLimited: _Code("RESOURCE_EXHAUSTED", 8, 429),
    errors.UploadTimeout: _DEADLINE,
    errors.BackendTimeout: _DEADLINE,
    errors.BackendError: _Code("INTERNAL", 13, 500),
    errors.Overloaded: _UNAVAILABLE,
    errors.BackendUnavailable: _UNAVAILABLE,
    errors.GatewayError: _INVALID,
}
_WRONG_KEY = {
    "@type": "type.googleapis.com/google.rpc.ErrorInfo",
    "reason": "API_KEY_INVALID",
    "domain": "googleapis.com",
}


def image_error(error: errors.GatewayError) -> Json:
    return {"error": {"code": _code_of(error).number, "message": problem_of(error).detail}}


def refusal(error: errors.GatewayError) -> Response:
    """Of the whole call."""
    code = _code_of(error)
    status = {"code": code.http_status, "message": problem_of(error).detail, "status": code.name}
    details = {"details": [_WRONG_KEY]} if isinstance(error, WrongKey) else {}
    headers = {"Retry-After": str(error.retry_after_s)} if error.retry_after_s else {}
    return JSONResponse({"error": {**status, **details}}, code.http_status, headers)


def _code_of(error: errors.GatewayError) -> _Code:
    return next(_CODES[kind] for kind in type(error).__mro__ if kind in _CODES)


def _feature_type(given: Any) -> FeatureType:
    for kind in FeatureType:
        if given in (kind.name, kind.value):
            return kind
    raise ValueError(f"there is no feature {quoted(given)}; use FACE_DETECTION")


# Google takes a lone object for a list of one.
Repeated = BeforeValidator(lambda given: [given] if isinstance(given, dict) else given)


class Message(BaseModel):
    """Protobuf's JSON: a field is `maxResults` or `max_results`, and `null` is its default."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value is not None}


class ImageSource(Message):
    image_uri: bytes = b""
    gcs_image_uri: bytes = b""


class Image(Message):
    content: bytes = b""
    source: ImageSource = ImageSource()


class Feature(Message):
    type: Annotated[FeatureType, BeforeValidator(_feature_type)] = FeatureType.TYPE_UNSPECIFIED
    max_results: Annotated[int, Field(ge=0), Numeric] = 0
    model: object = None


class AnnotateImage(Message):
    image: Image = Image()
    features: Annotated[list[Feature], Repeated] = []
    image_context: object = None

    @property
    def max_results(self) -> int:
        asked = (feature.max_results or _DEFAULT_MAX_RESULTS for feature in self.features)
        return max(asked, default=0)

    def part(self) -> Part:
        """Its image, or the refusal that is its answer."""
        if refusal := self._refusal():
            return Part(refusal)
        if self.image.content:
            return Part(self.image.content, is_text=True)
        return Part.at(self.image.source.image_uri)

    def _refusal(self) -> GatewayError | None:
        kinds = {feature.type for feature in self.features}
        if others := sorted(kinds - {FeatureType.FACE_DETECTION}):
            names = ", ".join(kind.name for kind in others)
            return InvalidOption(f"Only FACE_DETECTION is supported, and not {names}.")
        if not kinds:
            return InvalidOption("The request has no features; ask for FACE_DETECTION.")
        if self.image.content:
            return None
        source = self.image.source
        if source.image_uri.startswith(b"gs://") or (source.gcs_image_uri and not source.image_uri):
            return InvalidBody("Cloud Storage (gs://) is not supported; send image.content.")
        if not source.image_uri:
            return MissingImage("The request has no image.content or image.source.imageUri.")
        return None


class AnnotateImages(Message):
    requests: Annotated[list[AnnotateImage], Repeated] = []
    parent: object = None
    labels: object = None


@router.post("/v1/images:annotate")
@router.post("/v1/projects/{project}/images:annotate")
@router.post("/v1/projects/{project}/locations/{location}/images:annotate")
async def annotate_images(http: Request, services: ServicesDep) -> Response:
    try:
        return await _annotate(http, services)
    except ClientLeft:
        raise
    except GatewayError as error:
        return refusal(error)


@router.post("/v1/images:asyncBatchAnnotate")
@router.post("/v1/files:{method}")
@router.api_route("/v1/projects/{resource:path}", methods=["GET", "POST", "PATCH", "DELETE"])
async def other_method(http: Request) -> Response:
    method = quoted(http.scope["path"].rpartition("/")[2])
    return refusal(OtherMethod(f"{method} is not supported; only images:annotate is."))


async def _annotate(http: Request, services: Services) -> Response:
    settings = services.settings
    form = Upload(
        Bounds(settings.max_batch_images, settings.max_image_bytes, settings.max_batch_bytes)
    )
    async with image_request(http, _caller(http, services)) as request:
        asked = (await parsed(await request.text(form.bounds), AnnotateImages)).requests
        if not asked:
            raise MissingImage("The list 'requests' is empty; put an image in it.")
        for image in asked:
            form.add_part(image.part())
        options = Options.parse(_FEATURES)
        loaders, count = [partial(request.load, part) for part in form.parts], len(asked)
        async with request.working(images=count, kind="batch" if count > 1 else "single"):
            outcomes = await analyze_all(
                partial(request.analyze, options=options),
                loaders,
                request.time_limit(count),
            )
    # The clients retry a call that failed, but never an image in it.
    passing = [outcome for outcome in outcomes if isinstance(outcome, _PASSING)]
    if passing and not any(isinstance(outcome, Analysis) for outcome in outcomes):
        raise passing[0]
    encoding = http.query_params.get("$alt") or http.query_params.get("alt", "")
    spelled = attrgetter("value" if "enum-encoding=int" in encoding else "name")

    def translate() -> Json:
        responses = [
            image_error(outcome)
            if isinstance(outcome, GatewayError)
            else annotated(outcome, image.max_results, spelled)
            for image, outcome in zip(asked, outcomes, strict=True)
        ]
        return {"responses": responses}

    return await answered(translate, "application/json")


def _caller(http: Request, services: Services) -> Caller:
    given = (http.headers.get("x-goog-api-key", ""), http.query_params.get("key", ""))
    try:
        return services.keys.identify(http, *given)
    except Unauthorized:
        if any(given):
            raise WrongKey("API key not valid; send one of the gateway's keys.") from None
        raise Unauthorized(
            "One of the gateway's keys is needed, as x-goog-api-key or ?key=."
        ) from None
