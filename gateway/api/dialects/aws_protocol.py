"""AWS's errors, by which its SDKs choose an exception and a retry, and its Signature Version 4.

The access key id is a key's name, and the secret is the key.
"""

import asyncio
import hashlib
import hmac
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self
from urllib.parse import quote

from fastapi import Response
from fastapi.responses import JSONResponse
from starlette.requests import Request

from gateway import errors
from gateway.api.keys import Keys
from gateway.api.responses import problem_of

MEDIA_TYPE = "application/x-amz-json-1.1"

_ALGORITHM = "AWS4-HMAC-SHA256"
_AUTHORIZATION = re.compile(
    rf"{_ALGORITHM} +Credential=(?P<name>[^/]+)/(?P<scope>\d{{8}}/[^/]+/[^/]+/aws4_request), *"
    r"SignedHeaders=(?P<headers>[^,]{1,1000}), *Signature=(?P<signature>[0-9a-f]{64})"
)
_SHA256 = re.compile(r"[0-9a-f]{64}")
_TIME_FORMAT = "%Y%m%dT%H%M%SZ"
_MOST_SKEW = timedelta(minutes=5)


class MissingSignature(errors.Unauthorized):
    pass


class IncompleteSignature(errors.Unauthorized):
    pass


class InvalidSignature(errors.Unauthorized):
    pass


class UnknownKeyId(errors.Unauthorized):
    pass


class OtherOperation(errors.InvalidOption):
    pass


class InS3(errors.InvalidBody):
    pass


# An error takes the entry of its nearest listed base class.
_NAMES: dict[type, tuple[int, str]] = {
    MissingSignature: (400, "MissingAuthenticationTokenException"),
    IncompleteSignature: (400, "IncompleteSignatureException"),
    InvalidSignature: (400, "InvalidSignatureException"),
    UnknownKeyId: (400, "UnrecognizedClientException"),
    OtherOperation: (400, "UnknownOperationException"),
    InS3: (400, "InvalidS3ObjectException"),
    errors.MissingImage: (400, "InvalidParameterException"),
    errors.InvalidBody: (400, "InvalidParameterException"),
    errors.InvalidOption: (400, "InvalidParameterException"),
    errors.CorruptImage: (400, "InvalidImageFormatException"),
    errors.UnsupportedFormat: (400, "InvalidImageFormatException"),
    errors.TooLarge: (400, "ImageTooLargeException"),
    errors.UnknownModel: (400, "UnknownOperationException"),
    errors.UploadTimeout: (408, "RequestTimeoutException"),
    errors.RateLimited: (400, "ProvisionedThroughputExceededException"),
    errors.Overloaded: (500, "ThrottlingException"),
    errors.GatewayError: (500, "InternalServerError"),
}


def refusal(error: errors.GatewayError) -> Response:
    status, name = next(_NAMES[kind] for kind in type(error).__mro__ if kind in _NAMES)
    problem = problem_of(error)
    headers = {"x-amzn-RequestId": problem.request_id, "x-amzn-ErrorType": name}
    if error.retry_after_s:
        headers["Retry-After"] = str(error.retry_after_s)
    return JSONResponse({"__type": name, "Message": problem.detail}, status, headers, MEDIA_TYPE)


@dataclass(frozen=True, repr=False)
class Signature:
    """What a request's headers claim. Only `verify`, with the body, proves it."""

    key_name: str
    secret: bytes
    time: str
    scope: str
    header_names: list[str]
    given: str

    @classmethod
    def of(cls, request: Request, keys: Keys) -> Self:
        """Refuses all that can be refused before the body is read."""
        headers = request.headers
        if "authorization" not in headers:
            raise MissingSignature(
                "The request is not signed; use a key's name as the access key id, and the key "
                "as the secret access key."
            )
        if not (parts := _AUTHORIZATION.fullmatch(headers["authorization"])):
            raise IncompleteSignature(f"The Authorization header is not an {_ALGORITHM} signature.")
        if (secret := keys.secret_of(parts["name"])) is None:
            raise UnknownKeyId(
                "The access key id is not the name of a key; use a name from GATEWAY_NAMED_KEYS, "
                "or key1 for the first of GATEWAY_API_KEYS."
            )
        names, time = parts["headers"].split(";"), headers.get("x-amz-date", "")
        if "host" not in names or len(set(names)) != len(names):
            raise IncompleteSignature("SignedHeaders must hold host, and each name once.")
        if not _SHA256.fullmatch(headers.get("x-amz-content-sha256", "0" * 64)):
            raise IncompleteSignature("The body must be signed; UNSIGNED-PAYLOAD is not accepted.")
        _check_clock(time)
        day, _, service, _ = parts["scope"].split("/")
        if (day, service) != (time[:8], "rekognition"):
            raise InvalidSignature(
                "The credential must be scoped to the day of X-Amz-Date, and to rekognition."
            )
        return cls(parts["name"], secret, time, parts["scope"], names, parts["signature"])

    async def verify(self, request: Request, body: bytes) -> None:
        digest = await asyncio.to_thread(_hashed, body)
        # Behind a proxy, the client signed its address. SDKs differ on a sub-path's last slash.
        root = request.scope.get("root_path", "")
        hosts = [request.headers.get(name) for name in ("host", "x-forwarded-host")]
        expected = [
            self._signed(self._canonical(request, host, path, digest))
            for host in filter(None, hosts)
            for path in {"/", f"{root}/", root or "/"}
        ]
        if not any(hmac.compare_digest(self.given, signature) for signature in expected):
            raise InvalidSignature(
                "The signature does not match; check the secret access key. Behind a proxy, pass "
                "the Host header on with its port, and set GATEWAY_ROOT_PATH to any sub-path."
            )

    def _canonical(self, request: Request, host: str, path: str, digest: str) -> str:
        query = sorted(
            (quote(name, safe=""), quote(value, safe=""))
            for name, value in request.query_params.multi_items()
        )
        lines = [request.method, quote(quote(path)), "&".join(map("=".join, query))]
        for name in self.header_names:
            values = [host] if name == "host" else request.headers.getlist(name)
            lines.append(f"{name}:{','.join(' '.join(value.split()) for value in values)}")
        return "\n".join([*lines, "", ";".join(self.header_names), digest])

    def _signed(self, canonical: str) -> str:
        text = "\n".join([_ALGORITHM, self.time, self.scope, _hashed(canonical.encode("latin-1"))])
        key = b"AWS4" + self.secret
        for step in (*self.scope.split("/"), text):
            key = hmac.digest(key, step.encode("latin-1"), "sha256")
        return key.hex()


def _check_clock(time: str) -> None:
    try:
        signed_at = datetime.strptime(time, _TIME_FORMAT).replace(tzinfo=UTC)
    except ValueError:
        raise IncompleteSignature("X-Amz-Date must be a time like 20260131T235959Z.") from None
    now = datetime.now(UTC)
    if abs(now - signed_at) > _MOST_SKEW:
        # AWS's own opening words, by which some SDKs know to correct their clock.
        cause = "Signature expired" if signed_at < now else "Signature not yet current"
        raise InvalidSignature(
            f"{cause}: {time} is over 5 minutes from the gateway's {now:{_TIME_FORMAT}}; "
            "check both clocks."
        )


def _hashed(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
