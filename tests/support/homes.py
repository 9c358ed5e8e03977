"""What stands around `watch`: a webhook, a motion JPEG camera, a broker, and the command itself."""

import json
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler

from paho.mqtt.client import CallbackAPIVersion, Client

from benchmarks.rooms.servers import mosquitto
from tests.support.images import ROOT, painted, saved
from tests.support.service import COMMAND, environment, eventually, program
from tests.support.videos import SIZE

ALARM_EVENTS = ("fall", "on_floor", "recovered", "alarm_closed")


class Peer(BaseHTTPRequestHandler):
    """A webhook whose status is `server.answer(event)`, and a camera that sends motion JPEG."""

    def do_POST(self):
        text = self.rfile.read(int(self.headers["content-length"]))
        event, server = json.loads(text), self.server
        status = server.answer(event)
        server.signed.append((self.headers, text))
        server.posts.append(event)
        if status == 200:
            server.taken.append(event)
        with suppress(ConnectionError):
            self.send_response(status)
            if status == 429:
                self.send_header("Retry-After", "100")
            self.end_headers()

    def do_GET(self):
        self.server.opened += 1
        self.send_response(503 if self.server.camera == "off" else 200)
        self.end_headers()
        with suppress(ConnectionError):
            while self.server.camera != "off":
                left = 0 if self.server.camera == "frozen" else int(time.monotonic() * 20) % 300
                body = self.server.body or (left, 60, left + 80, 360)
                jpeg = saved(painted(SIZE, bodies=[body]), "JPEG")
                if self.server.camera == "still":
                    self.wfile.write(jpeg)
                    return
                self.wfile.write(
                    b"--a\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
                    % (len(jpeg), jpeg)
                )
                time.sleep(0.05)

    def log_message(self, *_):
        pass


class Printed(list):
    """The events of a running `watch`."""

    process = None


@contextmanager
def watching(*arguments, stderr=None, **settings):
    events = Printed()
    with subprocess.Popen(
        [COMMAND, "watch", *map(str, arguments)],
        env=environment(**settings),
        stdout=subprocess.PIPE,
        stderr=stderr,
    ) as events.process:
        reader = threading.Thread(
            target=lambda: [events.append(json.loads(line)) for line in events.process.stdout]
        )
        reader.start()
        try:
            yield events
        finally:
            events.process.terminate()
            reader.join(30)
            events.process.kill()


def of_type(events, *types, **fields):
    """Without the second copies that retries make."""
    unique = {event["id"]: event for event in list(events)}.values()
    return [e for e in unique if e["type"] in types and fields.items() <= e.items()]


def mediamtx_program():
    return program("mediamtx", str(ROOT / ".tools/servers/bin/mediamtx"))


def broker(port, *settings):
    return mosquitto(program("mosquitto", "/usr/sbin/mosquitto"), port, *settings)


class Subscriber:
    """Hears every topic of one run of a broker."""

    def __init__(self, port):
        self.latest, self.events = {}, []
        self.client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        self.client.on_message = self._hear
        subscribed = threading.Event()
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.connect("127.0.0.1", port)
        self.client.subscribe("#", qos=1)
        self._thread = threading.Thread(target=self.client.loop_forever, args=(0.05,))
        self._thread.start()
        eventually(subscribed.is_set)

    def close(self):
        self.client.disconnect()
        self._thread.join()

    def shows(self, camera, **wanted):
        latest = {name: self.latest.get(f"vision-gateway/{camera}/{name}") for name in wanted}
        return latest == {name: payload.encode() for name, payload in wanted.items()}

    def _hear(self, _client, _data, message):
        self.latest[message.topic] = message.payload
        if message.topic.endswith("/events"):
            self.events.append(json.loads(message.payload))
