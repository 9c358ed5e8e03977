"""Each camera's topics, and the discovery messages that give it a device in Home Assistant.

A camera has a connection of its own, and so its own last will.
"""

import hashlib
import io
import json
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from importlib.metadata import version
from typing import Any

from PIL import Image

from gateway.cameras.config import MqttConfig
from gateway.cameras.delivery.mqtt_connection import MqttConnection
from gateway.cameras.events import Event

# Brokers limit a packet: to 2 MB in Home Assistant, and to 128 KiB in some clouds.
_MOST_PICTURE_BYTES, _PICTURE_PX = 120_000, 1280
_PAYLOADS = {True: "ON", False: "OFF", None: "None"}  # Home Assistant's word for unknown


def _sensor(name: str, device_class: str) -> tuple[str, str, dict[str, Any]]:
    return "binary_sensor", "state_topic", {"name": name, "device_class": device_class}


# By the last part of its topic: the entity's platform, the key for that topic, and the rest.
ENTITIES = {
    "fall": _sensor("Fall", "safety"),
    "present": _sensor("Someone present", "occupancy"),
    "in_bed": _sensor("In bed", "occupancy"),
    "camera_lost": _sensor("Camera lost", "problem"),
    "analysis_lost": _sensor("Analysis lost", "problem"),
    "snapshot": ("image", "image_topic", {"name": "Last snapshot", "content_type": "image/jpeg"}),
    "close_alarm": ("button", "command_topic", {"name": "Close alarm", "payload_press": "PRESS"}),
}


def discovery(config: MqttConfig, camera: str, entities: Collection[str]) -> dict[str, str]:
    """Payloads by topic. Those of the entities left out are empty, which removes them."""
    base = f"{config.prefix}/{camera}"
    device_id = _identifier(base)
    shared = {
        "availability_topic": f"{base}/availability",
        "qos": 1,
        "device": {
            "identifiers": [device_id],
            "name": camera,
            "manufacturer": "Vision Gateway",
            "model": "Watched camera",
        },
        "origin": {"name": "Vision Gateway", "sw_version": version("vision-gateway")},
    }
    messages = {}
    for entity, (platform, topic_key, keys) in ENTITIES.items():
        own = {"unique_id": f"{device_id}_{entity}", topic_key: f"{base}/{entity}"}
        topic = f"{config.discovery_prefix}/{platform}/{device_id}/{entity}/config"
        messages[topic] = json.dumps(keys | own | shared) if entity in entities else ""
    return messages


def _identifier(topic: str) -> str:
    """Home Assistant takes only these characters. The digest keeps other names apart."""
    wanted = topic.replace("/", "_")
    plain = re.sub("[^A-Za-z0-9_-]", "_", wanted)
    return plain if plain == wanted else f"{plain}_{hashlib.sha256(topic.encode()).hexdigest()[:8]}"


def _shrunk(jpeg: bytes) -> bytes:
    side = _PICTURE_PX
    while len(jpeg) > _MOST_PICTURE_BYTES:
        image, file = Image.open(io.BytesIO(jpeg)), io.BytesIO()
        image.thumbnail((side, side))
        image.save(file, "JPEG")
        jpeg, side = file.getvalue(), side * 2 // 3
    return jpeg


class Mqtt:
    def __init__(
        self,
        config: MqttConfig,
        cameras: list[str],
        close_alarms: Callable[[str], None],
        events_wait: Callable[[], bool],
    ) -> None:
        self._config = config
        self._links = {
            camera: MqttConnection(
                config,
                self._topic(camera, "availability"),
                {self._topic(camera, "close_alarm"): partial(close_alarms, camera)},
                events_wait,
            )
            for camera in cameras
        }
        for camera, link in self._links.items():
            link.retain(discovery(config, camera, ENTITIES))

    def start(self) -> None:
        """Call it once each camera's state has been shown."""
        for link in self._links.values():
            link.start()

    def close(self) -> None:
        for link in self._links.values():
            link.close()

    def send(self, event: Event) -> None:
        self._link(event.camera).publish(self._topic(event.camera, "events"), event.text)

    def show(self, camera: str, sensors: Mapping[str, bool | None]) -> None:
        self._link(camera).retain(
            {self._topic(camera, name): _PAYLOADS[value] for name, value in sensors.items()}
        )

    def show_snapshot(self, camera: str, jpeg: bytes) -> None:
        self._link(camera).retain_picture(self._topic(camera, "snapshot"), _shrunk(jpeg))

    def remove(self, camera: str) -> None:
        cleared = {self._topic(camera, name): "" for name in (*ENTITIES, "availability")}
        self._link(camera).retain(discovery(self._config, camera, ()) | cleared)

    def _topic(self, camera: str, name: str) -> str:
        return f"{self._config.prefix}/{camera}/{name}"

    def _link(self, camera: str) -> MqttConnection:
        """A camera that is no longer in the config uses another camera's connection."""
        return self._links.get(camera) or next(iter(self._links.values()))
