"""API keys, and the tokens that stand in for them.

A token is a short-lived JWT, signed with a secret derived from its key. Nothing is stored.
"""

import asyncio
import hashlib
import hmac
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import unquote

import jwt
from pydantic import SecretStr
from starlette.requests import HTTPConnection
from starlette.types import Scope

from gateway.errors import Forbidden, Unauthorized
from gateway.scheduling.callers import ANONYMOUS, NOBODY, Caller

# Whoever holds a token can test guesses at its key offline, as fast as their hardware allows.
_SHORTEST_KEY = 32
_ALGORITHM = "HS256"
_FORMAT = "vision-gateway token 1"  # signed into the secret, so no other format's token can pass
_LONGEST_TOKEN = 4096
# The library would cut `exp` to a whole second.
_CHECKS: "jwt.types.Options" = {"require": ["sub", "exp"], "verify_exp": False}
_EXPIRED = "The token has expired; get a new one."

# A browser cannot set a WebSocket's headers, but it can offer subprotocols.
_KEY_PROTOCOL = "key."


class Tokens:
    def __init__(self, keys: dict[str, bytes]) -> None:
        self._secrets = {
            name: hmac.digest(key, _FORMAT.encode(), "sha256")
            for name, key in keys.items()
            if len(key.decode()) >= _SHORTEST_KEY
        }

    def make(self, holder: Caller) -> str:
        if (secret := self._secrets.get(holder.key)) is None:
            raise Forbidden(
                f"A key under {_SHORTEST_KEY} characters makes no tokens, because it could be "
                "guessed from one; use a key from `openssl rand -hex 32`."
            )
        claims = {"sub": holder.subject, "exp": holder.expires_at, "rate_limit": holder.rate_limit}
        return jwt.encode(claims, secret, _ALGORITHM, headers={"ver": 1})

    def holder_of(self, token: str) -> Caller | None:
        """A token does not name its key, since `key2` becomes `key1` when the first is retired."""
        for name, secret in self._secrets.items() if len(token) <= _LONGEST_TOKEN else ():
            try:
                claims = jwt.decode(token, secret, [_ALGORITHM], _CHECKS)
            except jwt.InvalidSignatureError:
                continue
            except jwt.InvalidTokenError:
                return None
            if time.time() >= claims["exp"]:
                raise Unauthorized(_EXPIRED)
            return Caller(name, claims["sub"], claims.get("rate_limit"), claims["exp"])
        return None


@asynccontextmanager
async def until_expiry(caller: Caller) -> AsyncIterator[None]:
    """Ends a stream's work when its token ends."""
    left_s = None if caller.expires_at is None else caller.expires_at - time.time()
    try:
        async with asyncio.timeout(left_s):
            yield
    except TimeoutError:
        raise Unauthorized(_EXPIRED) from None


class Keys:
    def __init__(self, keys: dict[str, SecretStr]) -> None:
        self._secrets = {name: key.get_secret_value().encode() for name, key in keys.items()}
        self._digests = {name: _digest(secret) for name, secret in self._secrets.items()}
        self.tokens = Tokens(self._secrets)

    @property
    def required(self) -> bool:
        return bool(self._secrets)

    def identify(self, connection: HTTPConnection, *also_presented: str) -> Caller:
        """From here on, the request's work counts as this caller's.

        A route adds keys that its own protocol carries.
        """
        presented = [key for key in (*_presented(connection), *also_presented) if key]
        return _noted(connection, self._holder_of(presented) if self.required else ANONYMOUS)

    def secret_of(self, name: str) -> bytes | None:
        """For checking a signature, which proves a key without sending it."""
        return self._secrets.get(name)

    def vouch_for(self, connection: HTTPConnection, name: str) -> Caller:
        """`identify`, for a request whose signature has proved this key."""
        return _noted(connection, Caller(name) if self.required else ANONYMOUS)

    def _holder_of(self, presented: list[str]) -> Caller:
        digests = [_digest(key.encode("latin-1", "replace")) for key in presented]
        # Digests have one length, and every pair is compared, so the time says nothing.
        names = [
            name
            for name, digest in self._digests.items()
            for given in digests
            if hmac.compare_digest(digest, given)
        ]
        if names:
            return Caller(names[0])
        if holder := next(filter(None, map(self.tokens.holder_of, presented)), None):
            return holder
        cause = "The API key is wrong" if presented else "An API key is needed"
        raise Unauthorized(
            f"{cause}; send it, or a token, as 'Authorization: Bearer KEY' or 'X-API-Key: KEY'."
        )


def identified(scope: Scope) -> Caller:
    """Whoever the request has proved to be, so far."""
    caller: Caller = scope["state"].get("caller", NOBODY)
    return caller


def _noted(connection: HTTPConnection, caller: Caller) -> Caller:
    connection.state.caller = caller
    return caller


def _presented(connection: HTTPConnection) -> list[str]:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    offered = (name.strip() for name in connection.scope.get("subprotocols", [])[:4])
    return [
        token.strip() if scheme.lower() == "bearer" else "",
        connection.headers.get("x-api-key", ""),
        *(
            unquote(name[len(_KEY_PROTOCOL) :], "latin-1")
            for name in offered
            if name.startswith(_KEY_PROTOCOL)
        ),
    ]


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
