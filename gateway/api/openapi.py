"""The OpenAPI document. Our own reader takes the bodies, so FastAPI cannot infer them."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

from fastapi import Path

from gateway import errors
from gateway.api.responses import MEDIA_TYPE
from gateway.contract.fields import PROBLEMS
from gateway.imaging.signatures import IMAGE_KINDS
from gateway.imaging.video import VIDEO_KINDS
from gateway.options import RequestOptions
from gateway.results import Problem

Schema = dict[str, Any]

# A grey 1x1 GIF, short enough to read and to paste.
_TINY_IMAGE = "R0lGODlhAQABAIAAAICAgAAAACwAAAAAAQABAAACAkQBADs="
_FILE = {
    "type": "string",
    "format": "binary",
    "contentMediaType": "application/octet-stream",
    "anyOf": [{}],  # only so that openapi-typescript's type accepts a Blob
}
_BASE64 = {
    "type": "string",
    "description": "Base64, plain or wrapped in lines, or a data: URL.",
    "examples": [_TINY_IMAGE],
}
_URL = {"type": "string", "description": "Only for hosts in GATEWAY_URL_HOSTS."}
_MEANINGS: dict[type[errors.GatewayError], str] = {
    errors.MissingImage: "The request has no image, or an empty one.",
    errors.InvalidBody: "The JSON, form or base64 cannot be read.",
    errors.CorruptImage: "The file is cut off or damaged.",
    errors.Unauthorized: "The API key or token is missing or wrong, or the token has expired.",
    errors.Forbidden: (
        "A token cannot do this, the key cannot make tokens, or a gateway with no keys was called "
        "from another site or through a proxy."
    ),
    errors.UrlNotAllowed: "The URL's host is not on the allow-list.",
    errors.UnknownModel: "There is no such model or version.",
    errors.UploadTimeout: "The upload stalled or was too slow.",
    errors.TooLarge: "Too many bytes, pixels or images.",
    errors.UnsupportedFormat: "The file is not in a supported format.",
    errors.InvalidOption: "An option is unknown or out of range, or the model cannot do this.",
    errors.RateLimited: "The key has used up its rate limit.",
    errors.BackendError: "The model failed, or does not fit the contract.",
    errors.Overloaded: "The gateway is at capacity.",
    errors.BackendUnavailable: "Triton is not reachable.",
    errors.BackendTimeout: "The deadline passed.",
}
_OTHER_CODES = ("not_found", "method_not_allowed", "headers_too_large", "internal_error")
_OUR_LABELS = {
    "Emotion": ("neutral", "happiness", "surprise", "sadness", "anger", "disgust", "fear"),
    "Choice": ("standing", "sitting", "lying", "bending", "crouching"),
    "Furniture": ("bed", "couch", "chair", "dining_table", "toilet"),
}
BACKEND_ERRORS = (errors.Unauthorized, errors.BackendError, errors.BackendUnavailable)


def error_responses(kinds: Iterable[type[errors.GatewayError]]) -> Schema:
    responses: Schema = {}
    for kind in sorted(kinds, key=lambda kind: (kind.status, kind.code)):
        content = {"schema": {"$ref": "#/components/schemas/Problem"}, "examples": {}}
        response = responses.setdefault(
            str(kind.status), {"description": "", "content": {MEDIA_TYPE: content}}
        )
        response["description"] += f"`{kind.code}`: {_MEANINGS[kind]}\n\n"
        example = Problem(
            status=kind.status,
            title=HTTPStatus(kind.status).phrase,
            detail=_MEANINGS[kind],
            code=kind.code,
            request_id="6f1c2a",
        )
        response["content"][MEDIA_TYPE]["examples"][kind.code] = {"value": example.model_dump()}
        if kind.status in (429, 503):
            response["headers"] = {"Retry-After": {"schema": {"type": "integer"}}}
    return responses


def option_schemas(options: type[RequestOptions]) -> Schema:
    """Each option on its own, without the `null` that only means absent."""
    schema = options.model_json_schema()
    plain = {}

    def one_of(reference: str) -> Schema:
        return {"type": "string", "enum": schema["$defs"][reference.rpartition("/")[2]]["enum"]}

    for name, option in schema["properties"].items():
        option = {**option.pop("anyOf", [{}])[0], **option}
        if "$ref" in option:
            option |= one_of(option.pop("$ref"))
        if "$ref" in option.get("items", {}):
            option["items"] = one_of(option["items"]["$ref"])
            # A set's order differs from run to run.
            option["default"] = [c for c in option["items"]["enum"] if c in option["default"]]
        plain[name] = {k: v for k, v in option.items() if v not in (None, []) and k != "title"}
    return plain


def query_parameters(options: type[RequestOptions], *, defaults: bool = True) -> list[Schema]:
    """/docs sends every default that is listed, and that would overrule a model card's own."""
    return [
        {"name": name, "in": "query", "description": schema.pop("description")}
        | {"schema": {k: v for k, v in schema.items() if defaults or k != "default"}}
        | ({"explode": False} if schema.get("type") == "array" else {})
        for name, schema in option_schemas(options).items()
    ]


def image_route(
    options: type[RequestOptions], *, many: bool = False, defaults: bool = True
) -> Schema:
    """`openapi_extra` for a route that takes one image or `many`.

    /docs fills in and sends every field of a form, so a form lists nothing but its image.
    """
    name = "images" if many else "image"

    def form(image: Schema) -> Schema:
        sent = {"type": "array", "items": image} if many else image
        return {"type": "object", "properties": {name: sent}, "required": [name]}

    one = {"type": "object", "properties": {"image": _BASE64, "url": _URL}}
    item = one | {"properties": {"image": _BASE64, "url": _URL, "filename": {"type": "string"}}}
    content = {
        "multipart/form-data": {"schema": form(_FILE)},
        "application/json": {
            "schema": form({"anyOf": [_BASE64, item]}) if many else one,
            "example": {name: [_TINY_IMAGE, _TINY_IMAGE] if many else _TINY_IMAGE},
        },
        "application/x-www-form-urlencoded": {"schema": form(_BASE64)},
        "application/octet-stream": {"schema": _FILE},
    }
    description = (
        f"{IMAGE_KINDS}. A raw body may have any Content-Type. The options may also go beside the "
        "image, as form fields or JSON keys."
    )
    return {
        "parameters": query_parameters(options, defaults=defaults),
        "requestBody": {"required": True, "description": description, "content": content},
        "responses": error_responses(_MEANINGS),
    }


def video_route(options: type[RequestOptions]) -> Schema:
    form = {"type": "object", "properties": {"video": _FILE}, "required": ["video"]}
    content = {
        "multipart/form-data": {"schema": form},
        "application/octet-stream": {"schema": _FILE},
    }
    return {
        "parameters": query_parameters(options),
        "requestBody": {"required": True, "description": f"{VIDEO_KINDS}.", "content": content},
        "responses": error_responses(set(_MEANINGS) - {errors.UrlNotAllowed}),
    }


def _ours_or_any(labels: Iterable[str]) -> Schema:
    return {
        "description": "One of those listed with our models. Your own model may have others.",
        "anyOf": [{"type": "string", "enum": list(labels)}, {"type": "string"}],
    }


def model_name(example: str) -> Any:
    """A path's `{name}`, with one that /docs can try at once."""
    return Path(openapi_examples={example: {"value": example}})


def finish(document: Schema) -> Schema:
    """Add what FastAPI cannot see, and drop the validation error that we never send."""
    schemas = document["components"]["schemas"]
    schemas["Problem"] = Problem.model_json_schema()
    codes = [*(kind.code for kind in _MEANINGS), *_OTHER_CODES]
    schemas["Problem"]["properties"]["code"]["enum"] = codes
    for name, labels in _OUR_LABELS.items():
        schemas[name]["properties"]["label"] = _ours_or_any(labels)
    for name in ("Face", "TrackedFace"):
        schemas[name]["properties"]["problems"]["anyOf"][0]["items"] = _ours_or_any(PROBLEMS)
    for name in ("HTTPValidationError", "ValidationError"):
        schemas.pop(name, None)
    document["components"]["securitySchemes"] = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
    }
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if path.startswith(("/v1", "/metrics")):
                operation["security"] = [{}, {"bearer": []}, {"header": []}]
            invalid = operation["responses"].get("422", {}).get("content", {})
            if invalid.pop("application/json", None) and not invalid:
                del operation["responses"]["422"]
    return document
