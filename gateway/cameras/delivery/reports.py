"""Where all cameras' events go: the standard output, and each receiver by way of the outbox."""

import logging
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress

from gateway.cameras.config import Config
from gateway.cameras.delivery.mqtt import Mqtt
from gateway.cameras.delivery.outbox import DeliveryWorker, Outbox, Receiver
from gateway.cameras.delivery.webhook import Webhook
from gateway.cameras.events import Event
from gateway.cameras.state_file import StateFile

logger = logging.getLogger(__name__)
_MOST_WAITING = 10_000
_CLOSING_S = 5


class Printer:
    """Prints events as lines of JSON. A reader that stalls or leaves holds up nothing else."""

    def __init__(self) -> None:
        self._lines: queue.Queue[bytes] = queue.Queue(_MOST_WAITING)
        self._thread = threading.Thread(target=self._print_all, daemon=True)
        self.failing = False
        self._thread.start()

    def print(self, event: Event) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(f"{event.text}\n".encode())

    def close(self) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(b"")
        self._thread.join(_CLOSING_S)

    def _print_all(self) -> None:
        while line := self._lines.get():
            try:
                while line:  # unbuffered, since Python cannot exit while a thread holds the buffer
                    line = line[os.write(sys.stdout.fileno(), line) :]
            except OSError as error:
                if not self.failing:
                    logger.error("Events cannot be printed (%s).", error.strerror)
            self.failing = bool(line)


class Reports:
    def __init__(self, config: Config, close_alarms: Callable[[str], None]) -> None:
        file = StateFile(config.state)
        self.damage = file.damage
        self._stored = config.state is not None
        self._opened = opened = ExitStack()
        receivers: dict[str, Receiver] = {}
        self.mqtt: Mqtt | None = None
        if config.mqtt:
            self.mqtt = Mqtt(config.mqtt, list(config.cameras), close_alarms, self._alarms_wait)
            receivers["MQTT"] = opened.enter_context(closing(self.mqtt))
        if config.webhook:
            receivers["webhook"] = opened.enter_context(closing(Webhook(config.webhook)))
        self.outbox = opened.enter_context(closing(Outbox(file, receivers)))
        self._printer = opened.enter_context(closing(Printer()))
        self._workers = [
            opened.enter_context(closing(DeliveryWorker(name, receiver, self.outbox)))
            for name, receiver in receivers.items()
        ]

    def _alarms_wait(self) -> bool:
        return bool(self.outbox.waiting("MQTT", "people"))

    @property
    def reach_nobody(self) -> bool:
        return self._printer.failing and not self._workers

    def report(self, camera: str, record: str | None, events: Sequence[Event]) -> None:
        """The camera's record is stored with them."""
        self.outbox.add(camera, record, events)
        for event in events:
            self._printer.print(event)
        for worker in self._workers if events else ():
            worker.wake()

    def beat(self, heartbeat: Event) -> None:
        self._printer.print(heartbeat)
        for worker in self._workers:
            worker.beat(heartbeat)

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
