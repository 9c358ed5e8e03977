"""One connection to an MQTT broker, with a last will, made anew whenever it fails."""

import logging
import netrc
import os
import ssl
import threading
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from gateway.cameras.config import MqttConfig
from gateway.cameras.delivery.outbox import Refused, Undelivered

logger = logging.getLogger(__name__)

_KEEPALIVE_S = 20  # the broker sends the will after one and a half times this
_ANSWER_S = 10
_RETRY_S = 2
_PICTURE_EVERY_S = 0.5

Payload = str | bytes


class MqttConnection:
    """It keeps the broker's retained messages up to date, and sends them all at each connection."""

    def __init__(
        self,
        config: MqttConfig,
        will_topic: str,
        commands: Mapping[str, Callable[[], None]],
        events_wait: Callable[[], bool],
    ) -> None:
        self._events_wait = events_wait
        self._picture: tuple[str, bytes] | None = None
        self._fatal_picture: tuple[str, bytes] | None = None
        self._config, self._will_topic, self._commands = config, will_topic, commands
        self._changed = threading.Condition()
        self._retained: dict[str, Payload] = {}
        self._session: _Session | None = None
        self._fault = "not connected yet"
        self._closing = False
        self._thread = threading.Thread(target=self._stay_connected, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        if self._session:
            self._thread.join(2)

    def retain(self, messages: Mapping[str, Payload]) -> None:
        """An empty payload clears its topic."""
        with self._changed:
            if not messages.items() <= self._retained.items():
                self._retained.update(messages)
                self._changed.notify_all()

    def retain_picture(self, topic: str, jpeg: bytes) -> None:
        """It goes only while no event waits. One that costs the connection is not sent again."""
        self._picture = topic, jpeg

    def publish(self, topic: str, payload: Payload) -> None:
        with self._changed:
            session = self._changed.wait_for(lambda: self._session, _RETRY_S)
        if session is None:
            raise Undelivered(self._fault)
        if refusal := session.publish(topic, payload):
            raise Refused(f"the broker refuses {topic} ({refusal})")

    def _stay_connected(self) -> None:
        while not self._closing:
            # A new client each time: an old one would send its stale messages after the fresh.
            session = _Session(self._commands, self._changed)
            try:
                session.connect(self._config, self._will_topic)
                self._keep_retained(session)
            except (OSError, ValueError, Undelivered) as error:
                if str(error) != self._fault:
                    logger.error("MQTT is not connected: %s.", str(error))
                self._fault = str(error)
            finally:
                self._session = None
                session.close()
            with self._changed:
                self._changed.wait_for(lambda: self._closing, _RETRY_S)

    def _keep_retained(self, session: "_Session") -> None:
        sent: dict[str, Payload] = {}
        shown = None
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: session.fault or self._closing or self._retained != sent or not sent,
                    _PICTURE_EVERY_S,
                )
                due = {
                    t: payload for t, payload in self._retained.items() if sent.get(t) != payload
                }
                closing = self._closing
            if session.fault:
                raise Undelivered(session.fault)
            for topic, payload in due.items():
                self._retain_now(session, topic, payload)
            sent.update(due)
            if closing:
                self._retain_now(session, self._will_topic, "offline")
                return
            if self._session is None:  # only now, so that no stale state is ever shown as live
                self._retain_now(session, self._will_topic, "online")
                with self._changed:
                    self._session, self._fault = session, "connected"
                    self._changed.notify_all()
            picture = self._picture
            if picture and picture not in (shown, self._fatal_picture) and not self._events_wait():
                self._fatal_picture = picture  # a broker hangs up on a packet over its limit
                self._retain_now(session, *picture)
                shown, self._fatal_picture = picture, None

    def _retain_now(self, session: "_Session", topic: str, payload: Payload) -> None:
        if refusal := session.publish(topic, payload, retain=True):
            logger.error("The MQTT broker refuses %s (%s).", topic, refusal)


def _stored_login(host: str) -> tuple[str, str] | None:
    """From the netrc file that GATEWAY_MQTT_NETRC names, which a broker may write as it starts."""
    if not (path := os.environ.get("GATEWAY_MQTT_NETRC")):
        return None
    try:
        login = netrc.netrc(path).authenticators(host)
    except FileNotFoundError:
        return None
    except netrc.NetrcParseError:  # whose text may hold the password
        raise Undelivered(f"{path} is not a netrc file") from None
    return (login[0], login[2]) if login else None


class _Session:
    def __init__(
        self, commands: Mapping[str, Callable[[], None]], changed: threading.Condition
    ) -> None:
        self._commands, self._changed = commands, changed
        self._client: Client | None = None
        self._answers: dict[int, ReasonCode] = {}  # by message id; 0 is the connection's
        self.fault: str | None = None

    def connect(self, config: MqttConfig, will_topic: str) -> None:
        address = urlsplit(config.url)
        # Version 5 says when a message is not allowed, where 3.1.1 drops it in silence. The id is
        # always the same, so that the broker ends a dead connection before it takes its successor.
        client = self._client = Client(
            CallbackAPIVersion.VERSION2,
            client_id=will_topic.replace("/", "-"),
            protocol=MQTTProtocolVersion.MQTTv5,
            reconnect_on_failure=False,
        )
        if address.username:
            client.username_pw_set(unquote(address.username), unquote(address.password or ""))
        elif login := _stored_login(address.hostname or ""):
            client.username_pw_set(*login)
        if secure := address.scheme == "mqtts":
            client.tls_set_context(ssl.create_default_context(cafile=config.ca_file))
        client.will_set(will_topic, "offline", qos=1, retain=True)
        client.on_connect = lambda _, __, ___, reason, ____: self._answered(0, reason)
        client.on_publish = lambda _, __, number, reason, ___: self._answered(number, reason)
        client.on_disconnect = lambda *_: self._fail("the connection was lost")
        client.on_message = self._obey
        port = address.port or (8883 if secure else 1883)
        client.connect(address.hostname or "", port, _KEEPALIVE_S)
        client.loop_start()
        if (reason := self._answer_to(0)).is_failure:
            raise Undelivered(f"the broker refuses the connection ({reason})")
        for topic in self._commands:
            client.subscribe(topic, qos=1)

    def close(self) -> None:
        self._fail("the connection was closed")
        # Break the reference cycle: paho closes its sockets only when it is freed.
        client, self._client = self._client, None
        if client:  # any other reason would cancel the will
            client.disconnect(ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message"))

    def publish(self, topic: str, payload: Payload, *, retain: bool = False) -> str | None:
        """Waits for the broker's answer, and returns its reason if that is a refusal."""
        if (client := self._client) is None:
            raise Undelivered(self.fault)
        reason = self._answer_to(client.publish(topic, payload, 1, retain).mid)
        return str(reason) if reason.is_failure else None

    def _answer_to(self, number: int) -> ReasonCode:
        with self._changed:
            if not self._changed.wait_for(lambda: number in self._answers or self.fault, _ANSWER_S):
                self._fail("the broker does not answer")
            if number not in self._answers:
                raise Undelivered(self.fault)
            return self._answers.pop(number)

    def _answered(self, number: int, reason: ReasonCode) -> None:
        with self._changed:
            self._answers[number] = reason
            self._changed.notify_all()

    def _fail(self, fault: str) -> None:
        with self._changed:
            self.fault = self.fault or fault
            self._changed.notify_all()

    def _obey(self, _client: Client, _userdata: Any, message: MQTTMessage) -> None:
        # Ignore retained button presses, which would replay at each connection, and empty ones.
        if message.topic in self._commands and message.payload and not message.retain:
            self._commands[message.topic]()
