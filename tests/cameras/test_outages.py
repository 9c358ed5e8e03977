"""A whole home of real parts, each of which is killed in turn while someone lies on the floor."""

import gc
import json
import signal
import subprocess
from contextlib import ExitStack, closing

import pytest

from benchmarks.rooms.camera import Camera, h264
from benchmarks.rooms.servers import mediamtx
from gateway.cameras.config import Config
from gateway.cameras.delivery.reports import Reports
from gateway.cameras.events import Event
from tests.support.homes import (
    ALARM_EVENTS,
    Subscriber,
    broker,
    mediamtx_program,
    of_type,
    watching,
)
from tests.support.images import painted
from tests.support.service import command, eventually, free_port, on, program, serving
from tests.support.videos import LYING, SIZE, STANDING

pytestmark = pytest.mark.slow


class Home:
    def __init__(self, stack, folder, peer, gateway_flags, gateway_settings):
        self.stack, self.peer, self.config = stack, peer, folder / "home.toml"
        self.gateway_flags, self.gateway_settings = gateway_flags, gateway_settings
        self.rtsp_port, self.mqtt_port, self.port = free_port(), free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        source = f"rtsp://127.0.0.1:{self.rtsp_port}/hall"
        self.config.write_text(f"""
            webhook.url = "{peer.url}"
            mqtt.url = "mqtt://127.0.0.1:{self.mqtt_port}"
            cameras.hall = {{source = "{source}", snapshots = true, frozen_after = 9999}}
        """)
        self.start_gateway()
        self.start_broker()
        self.start_rtsp()
        clips = {
            scene: h264([painted(SIZE, bodies=[body])] * 5, 10)
            for scene, body in {"standing": STANDING, "lying": LYING}.items()
        }
        self.camera = stack.enter_context(closing(Camera(source, clips, 10)))
        eventually(self.camera.sending.is_set)
        self.start_watch()

    def start_gateway(self):
        gateway = serving(*self.gateway_flags, port=self.port, **self.gateway_settings)
        self.gateway = self.stack.enter_context(gateway)

    def start_broker(self):
        self.broker = self.stack.enter_context(broker(self.mqtt_port))
        self.mqtt = self.stack.enter_context(closing(Subscriber(self.mqtt_port)))

    def start_rtsp(self):
        self.rtsp = self.stack.enter_context(mediamtx(mediamtx_program(), self.rtsp_port))

    def start_watch(self):
        flags = "--config", self.config, "--url", self.url, "--heartbeat", 1
        self.printed = self.stack.enter_context(watching(*flags))

    def beats(self, **fields):
        """Waits for a heartbeat from now on."""
        start = len(self.peer.posts)
        return eventually(lambda: of_type(self.peer.posts[start:], "heartbeat", **fields))

    def fall(self):
        earlier = len(of_type(self.printed, "fall"))
        analyzed = self.beats(watching=True)[0]["analyzed"]
        eventually(lambda: self.beats()[0]["analyzed"] > analyzed)
        self.camera.scene = "lying"
        return eventually(lambda: of_type(self.printed, "fall")[earlier:])[0]["alarm_id"]

    def shows(self, **wanted):
        eventually(lambda: self.mqtt.shows("hall", **wanted))

    def still_raises(self, alarm_id):
        self.beats(watching=True, open_alarms=[alarm_id], undelivered=0)
        self.shows(availability="online", fall="ON", camera_lost="OFF", analysis_lost="OFF")


def kill(process):
    process.kill()
    process.wait()


def story(events):
    return [(e["type"], e["alarm_id"]) for e in of_type(events, *ALARM_EVENTS)]


def test_an_alarm_outlasts_the_death_of_each_part(plain_repository, fall_card, peer, tmp_path):
    with ExitStack() as stack:
        flags = "--model-repository", plain_repository, "--model-card", fall_card
        home = Home(stack, tmp_path, peer, flags, {})

        peer.answer = lambda event: 503
        alarm_id = home.fall()
        assert home.beats(open_alarms=[alarm_id])[0]["undelivered"] >= 1
        eventually(lambda: story(home.mqtt.events))  # one receiver does not wait for another
        kill(home.printed.process)
        home.shows(availability="offline")
        peer.answer = lambda event: 200
        home.start_watch()
        home.still_raises(alarm_id)
        assert story(peer.taken)[0] == ("fall", alarm_id)

        second = command("watch", "--config", home.config, "--url", home.url)
        assert second.returncode == 1
        assert "Another watch holds" in second.stderr

        kill(home.rtsp)
        home.shows(fall="ON", camera_lost="ON", present="None")
        home.beats(watching=False, open_alarms=[alarm_id])
        home.start_rtsp()
        home.still_raises(alarm_id)

        kill(home.broker)
        home.start_broker()
        home.still_raises(alarm_id)

        (triton,) = home.gateway.descendants("bin/tritonserver")
        triton.kill()
        eventually(lambda: set(home.gateway.descendants("bin/tritonserver")) - {triton})
        eventually(lambda: home.gateway.answers("/readyz"))
        home.still_raises(alarm_id)

        kill(home.gateway.process)
        home.shows(fall="ON", analysis_lost="ON")
        home.start_gateway()
        home.still_raises(alarm_id)

        # The end comes while the broker is dead, and the watcher dies before it is back.
        kill(home.broker)
        home.camera.scene = "standing"
        eventually(lambda: of_type(peer.taken, "recovered"))
        kill(home.printed.process)
        home.start_broker()
        home.start_watch()
        home.beats(watching=True, open_alarms=[], undelivered=0)
        home.shows(availability="online", fall="OFF", present="ON")

        eventually(lambda: ("recovered", alarm_id) in story(home.mqtt.events))
        assert {alarm for _, alarm in story(peer.taken)} == {alarm_id}
        assert story(peer.taken)[-1] == ("recovered", alarm_id)
        for fault, cure in [
            ("source_lost", "source_restored"),
            ("analysis_unavailable", "analysis_restored"),
        ]:
            assert of_type(peer.taken, fault, cure)[-1]["type"] == cure


def test_home_assistant_is_given_a_device_whose_button_closes_the_alarm(
    plain_triton, fall_card, peer, tmp_path
):
    with ExitStack() as stack:
        home = Home(stack, tmp_path, peer, ("--model-card", fall_card), on(plain_triton))
        alarm_id = home.fall()
        home.shows(fall="ON", present="ON", in_bed="OFF")

        # Someone who subscribes now is told everything, from what is retained.
        late = stack.enter_context(closing(Subscriber(home.mqtt_port)))
        eventually(lambda: late.latest.get("vision-gateway/hall/snapshot"))
        eventually(lambda: len(discovered(late)) == 7 and late.shows("hall", availability="online"))
        entities = discovered(late)
        shown = {
            name: late.latest[keys.get("state_topic") or keys["image_topic"]][:3]
            for name, keys in entities.items()
            if name != "Close alarm"
        }
        assert shown == {
            **dict.fromkeys(["Fall", "Someone present"], b"ON"),
            **dict.fromkeys(["In bed", "Camera lost", "Analysis lost"], b"OFF"),
            "Last snapshot": b"\xff\xd8\xff",
        }
        assert len({keys["unique_id"] for keys in entities.values()}) == len(entities)
        assert len({json.dumps(keys["device"]) for keys in entities.values()}) == 1

        button = entities["Close alarm"]
        late.client.publish(button["command_topic"], button["payload_press"], retain=True)
        (closed,) = eventually(lambda: of_type(peer.taken, "alarm_closed"))
        assert (closed["alarm_id"], closed["reason"]) == (alarm_id, "closed_by_hand")
        home.shows(fall="OFF")

        # That press was retained, and must not close the next alarm when it is heard again.
        home.camera.scene = "standing"
        home.printed.process.send_signal(signal.SIGINT)
        assert home.printed.process.wait() == 0
        home.shows(availability="offline")
        home.start_watch()
        next_id = home.fall()
        kill(home.printed.process)
        home.start_watch()
        home.still_raises(next_id)

        kill(home.printed.process)
        home.config.write_text(home.config.read_text().replace("cameras.hall", "cameras.den"))
        home.start_watch()
        eventually(lambda: of_type(late.events, "alarm_closed", reason="camera_removed"))
        eventually(lambda: {e["device"]["name"] for e in discovered(late).values()} == {"den"})
        eventually(lambda: late.shows("hall", fall="", availability=""))


def discovered(subscriber):
    found = [
        json.loads(payload)
        for topic, payload in dict(subscriber.latest).items()
        if topic.startswith("homeassistant/") and payload
    ]
    return {keys["name"]: keys for keys in sorted(found, key=lambda keys: keys["device"]["name"])}


# The MQTT library leaves the socket of a failed handshake to the collector.
@pytest.mark.filterwarnings("ignore:unclosed <ssl.SSLSocket:ResourceWarning")
@pytest.mark.parametrize(
    ("password", "trusted", "may_write", "fault"),
    [
        ("se#cret", True, "#", None),
        ("wrong", True, "#", "Not authorized"),
        ("se#cret", False, "#", "certificate verify failed"),
        ("se#cret", True, "+/+/availability", "refuses vision-gateway/hall/events"),
    ],
)
def test_mqtt_over_tls_delivers_or_says_why_not(
    tmp_path, caplog, password, trusted, may_write, fault
):
    key, certificate, users, rights = (tmp_path / name for name in ("key", "ca", "users", "rights"))
    request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    openssl = [program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(openssl, check=True, capture_output=True)
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", users, "me", "se#cret"], check=True)
    rights.write_text(f"user me\ntopic {may_write}\n")
    files = {"keyfile": key, "certfile": certificate, "password_file": users, "acl_file": rights}
    mqtt = {"url": f"mqtts://me:{password}@127.0.0.1:{(port := free_port())}"}
    keys = {"mqtt": mqtt | ({"ca_file": "ca"} if trusted else {})}
    config = Config.of(keys | {"cameras": {"hall": {"source": 0}}}, tmp_path, str)

    with (
        broker(port, *(f"{name} {path}" for name, path in files.items())),
        closing(Reports(config, close_alarms=print)) as reports,
    ):
        reports.mqtt.start()
        reports.report("hall", "{}", [Event.now("fall", "hall", 0)])
        eventually(lambda: fault in caplog.text if fault else not reports.outbox.undelivered())
        assert reports.outbox.undelivered() == bool(fault)
    assert password not in caplog.text
    gc.collect()


def test_a_broker_with_no_user_in_its_address_gets_the_login_from_the_netrc(live, peer, tmp_path):
    port, passwords = free_port(), tmp_path / "passwords"
    subprocess.run(
        [program("mosquitto_passwd"), "-c", "-b", passwords, "watch", 'a "b'], check=True
    )
    (tmp_path / "netrc").write_text('machine 127.0.0.1 login watch password "a \\"b"')
    (config := tmp_path / "rooms.toml").write_text(
        f'mqtt.url = "mqtt://127.0.0.1:{port}"\ncameras.hall.source = "{peer.url}"'
    )
    flags = "--config", config, "--url", live.url, "--heartbeat", 1
    with (
        broker(port, "allow_anonymous false", f"password_file {passwords}"),
        watching(*flags, mqtt_netrc=tmp_path / "netrc") as events,
    ):
        peer.camera = "off"
        eventually(lambda: of_type(events, "source_lost"))
        del events[:]
        assert eventually(lambda: of_type(events, "heartbeat", undelivered=0))
