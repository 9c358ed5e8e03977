"""Tokens, which an app's own server asks for, so that its pages and apps need no key."""

import time
from datetime import UTC, datetime
from typing import Annotated, Self

import limits
from fastapi import APIRouter, Request, Response
from pydantic import Field, field_validator
from pydantic_core import from_json

from gateway import errors
from gateway.api.openapi import error_responses
from gateway.api.reading.chunks import body_chunks, too_large
from gateway.api.responses import as_json
from gateway.api.services import ServicesDep, key_holder
from gateway.options import Numeric, RequestOptions
from gateway.results import Result
from gateway.scheduling.callers import Caller

router = APIRouter(tags=["Tokens"])

_MOST_BODY_BYTES = 4096
_LONGEST_WINDOW_S = 366 * 86_400


class Token(Result):
    token: str
    expires_at: datetime


class TokenTerms(RequestOptions):
    subject: Annotated[str, Field(min_length=1, max_length=128, coerce_numbers_to_str=True)]
    """Who the token is for, such as your user's id. Tokens with one subject share its limits."""
    ttl_s: Annotated[int, Field(ge=1, le=86_400), Numeric] = 900
    """The seconds that it lasts."""
    rate_limit: Annotated[str, Field(max_length=40)] | None = None
    """The images that the subject may have analyzed, such as `30/minute`."""

    @field_validator("rate_limit")
    @classmethod
    def _is_one_limit(cls, text: str | None) -> str | None:
        try:
            (limit,) = limits.parse_many(text or "")
            if 0 < limit.amount < 2**31 and limit.get_expiry() <= _LONGEST_WINDOW_S:
                return text
        except ValueError:
            pass
        raise ValueError("it should be one limit, like 30/minute, over a year at most")

    @classmethod
    def from_body(cls, body: bytes) -> Self:
        try:
            given = from_json(body.decode("utf-8-sig"))
        except ValueError:
            given = None
        if not isinstance(given, dict):
            raise errors.InvalidBody('Send a JSON object, like {"subject": "user-17"}.')
        if given.get("subject") in (None, ""):
            raise errors.InvalidOption("A token needs a 'subject', such as your user's id.")
        return cls.parse(given)


_SCHEMA = {
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {
                "schema": TokenTerms.model_json_schema(),
                "example": {"subject": "user-17", "ttl_s": 900, "rate_limit": "30/minute"},
            }
        },
    },
    "responses": error_responses(
        [
            errors.InvalidBody,
            errors.Unauthorized,
            errors.Forbidden,
            errors.UploadTimeout,
            errors.TooLarge,
            errors.InvalidOption,
        ]
    ),
}


@router.post("/v1/tokens", response_model=Token, openapi_extra=_SCHEMA)
async def make_token(request: Request, services: ServicesDep) -> Response:
    """Make a short-lived token. It is sent as a key is, and can analyze and stream."""
    key = (await key_holder(request)).key
    if not services.keys.required:
        raise errors.Forbidden(
            "This gateway has no keys, so it makes no tokens and needs none; set GATEWAY_API_KEYS."
        )
    terms = TokenTerms.from_body(await _body(request, services))
    if terms.rate_limit and not services.rate_limit.counts_all_workers:
        raise errors.InvalidOption(
            "Each worker would count rate_limit on its own; set GATEWAY_RATE_LIMIT_STORAGE to a "
            "Redis or Valkey address."
        )
    expires_at = round(time.time() + terms.ttl_s, 3)
    token = services.keys.tokens.make(Caller(key, terms.subject, terms.rate_limit, expires_at))
    response = as_json(Token(token=token, expires_at=datetime.fromtimestamp(expires_at, UTC)))
    response.headers["Cache-Control"] = "no-store"
    return response


async def _body(request: Request, services: ServicesDep) -> bytes:
    refusal = too_large("request", _MOST_BODY_BYTES)
    chunks = body_chunks(request, services.settings, _MOST_BODY_BYTES, refusal, lambda _: None)
    return b"".join([chunk async for chunk in chunks])
