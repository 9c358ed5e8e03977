"""Where all cameras' events go: the standard output, and each receiver by way of the outbox."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing

from gateway.cameras.config import Config
from gateway.cameras.courier import Courier, Receiver
from gateway.cameras.events import Event
from gateway.cameras.mqtt import Mqtt
from gateway.cameras.outbox import Outbox
from gateway.cameras.printer import Printer
from gateway.cameras.state_file import StateFile
from gateway.cameras.webhook import Webhook

logger = logging.getLogger(__name__)


class Reports:
    def __init__(self, config: Config, close_alarms: Callable[[str], None]) -> None:
        file = StateFile(config.state)
        self.damage = file.damage
        self._stored = config.state is not None
        self._opened = opened = ExitStack()
        receivers: dict[str, Receiver] = {}
        self.mqtt = Mqtt(config.mqtt, list(config.cameras), close_alarms) if config.mqtt else None
        if self.mqtt:
            receivers["MQTT"] = opened.enter_context(closing(self.mqtt))
        if config.webhook:
            receivers["webhook"] = opened.enter_context(closing(Webhook(config.webhook)))
        self.outbox = opened.enter_context(closing(Outbox(file, receivers)))
        self._printer = opened.enter_context(closing(Printer()))
        self._couriers = [
            opened.enter_context(closing(Courier(name, receiver, self.outbox)))
            for name, receiver in receivers.items()
        ]

    @property
    def reach_nobody(self) -> bool:
        return self._printer.failing and not self._couriers

    def report(self, camera: str, record: str | None, events: Sequence[Event]) -> None:
        """The camera's record is stored with them."""
        self.outbox.add(camera, record, events)
        for event in events:
            self._printer.print(event)
        for courier in self._couriers if events else ():
            courier.wake()

    def beat(self, heartbeat: Event) -> None:
        self._printer.print(heartbeat)
        for courier in self._couriers:
            courier.beat(heartbeat)

    def show(self, camera: str, sensors: Mapping[str, bool | None]) -> None:
        if self.mqtt:
            self.mqtt.show(camera, sensors)

    def show_snapshot(self, camera: str, jpeg: bytes) -> None:
        if self.mqtt:
            self.mqtt.show_snapshot(camera, jpeg)

    def flush(self, within_s: float) -> None:
        deadline = time.monotonic() + within_s
        while (count := self.outbox.undelivered()) and time.monotonic() < deadline:
            time.sleep(0.1)
        if count:
            fate = (
                "wait for the next start" if self._stored and not self.outbox.fault else "are lost"
            )
            logger.error("Stopping with %d event(s) not delivered; they %s.", count, fate)

    def close(self) -> None:
        self._opened.close()
