"""Posts events, signed as the Standard Webhooks specification says when there is a secret."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from time import time

import httpx
import standardwebhooks

from gateway.cameras.config import WebhookConfig
from gateway.cameras.delivery.outbox import Refused, Undelivered
from gateway.cameras.events import Event
from gateway.system import proxies

_TIMEOUT_S = 15  # the least that the specification advises
_ABOUT_THE_EVENT = (400, 409, 413, 422)


class Webhook:
    def __init__(self, config: WebhookConfig) -> None:
        self._url = config.url
        self._signer = standardwebhooks.Webhook(config.secret) if config.secret else None
        self._http = httpx.Client(
            transport=httpx.HTTPTransport(proxy=proxies.proxy_for(config.url)),
            timeout=httpx.Timeout(_TIMEOUT_S, connect=5),
        )

    def close(self) -> None:
        self._http.close()

    def send(self, event: Event) -> None:
        headers = {"content-type": "application/json", **self._signature(event)}
        try:
            # As a stream, so that an answer of any length costs nothing.
            with self._http.stream("POST", self._url, content=event.text, headers=headers) as reply:
                status = reply.status_code
        except proxies.NETWORK_ERRORS as error:
            cause = str(error) or type(error).__name__
            raise Undelivered(f"no answer{proxies.through(self._url)} ({cause})") from None
        if not reply.is_success:
            failure = Refused if status in _ABOUT_THE_EVENT else Undelivered
            raise failure(f"HTTP {status}{proxies.through(self._url)}", _retry_after_s(reply))

    def _signature(self, event: Event) -> dict[str, str]:
        if self._signer is None:
            return {}
        now = datetime.now(UTC)
        return {
            "webhook-id": event.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(event.id, now, event.text),
        }


def _retry_after_s(reply: httpx.Response) -> float:
    """The header holds seconds, or a date."""
    text = reply.headers.get("retry-after", "")
    try:
        return float(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time()
    except ValueError:
        return 0
