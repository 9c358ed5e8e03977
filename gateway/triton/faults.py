"""Turns Triton's failures into ours. Its own text goes to the log, and never to a client."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp
from tritonclient.utils import InferenceServerException

from gateway.errors import (
    BackendError,
    BackendUnavailable,
    GatewayError,
    Overloaded,
    UnknownModel,
)
from gateway.triton.secret import HEADER

logger = logging.getLogger(__name__)

UNREACHABLE = "Triton is not reachable, or is restarting; try again shortly."
# Only the text tells these apart from other failures with the same status.
_GONE = ("is not healthy", "unable to find shared memory region", "unable to find system shared")


class SequenceExpired(BackendError):
    """Triton no longer knows the sequence."""


class ModelNotLoaded(BackendUnavailable):
    """Triton answers, and knows the model, but has no version of it ready."""


class SecretRefused(BackendUnavailable):
    """Triton is one of ours, and has another secret."""


class InputRejected(BackendError):
    """The model refused what it was sent."""


@contextmanager
def translated_faults() -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, ConnectionError) as error:
        raise BackendUnavailable(UNREACHABLE) from error
    except InferenceServerException as error:
        raise _translate(error) from error


def _translate(error: InferenceServerException) -> GatewayError:
    status, text = str(error.status()).removeprefix("StatusCode."), str(error.message()).lower()
    if "is restricted" in text and HEADER in text:
        return SecretRefused(
            "Triton refuses this gateway; give both the same GATEWAY_TRITON_SECRET."
        )
    if "exceeds maximum queue size" in text:
        return Overloaded("Triton's queue is full; try again shortly.")
    if "must specify the start flag" in text:
        return SequenceExpired("The model's sequence expired.")
    if "has no available versions" in text:
        return ModelNotLoaded("The model is still loading, or failed to; try again shortly.")
    if "unknown model" in text:
        return UnknownModel("Triton has no such model or version; /v1/models lists them.")
    if status in ("503", "502", "UNAVAILABLE", "CANCELLED") or any(sign in text for sign in _GONE):
        return BackendUnavailable(UNREACHABLE)
    logger.warning("Triton answered %s: %s", status, error.message())
    if status in ("400", "INVALID_ARGUMENT"):
        return InputRejected("The model refused the request; the gateway's log has its reason.")
    return BackendError("The model failed; the gateway's log has its reason.")
