import re
from datetime import time
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.cameras.config import Config, Hours
from gateway.errors import SetupError
from gateway.results import ImageInfo
from gateway.settings import Settings
from tests.support.images import ROOT
from tests.support.service import command

CAMERA = '[cameras.hall]\nsource = "rtsp://camera.test/stream"\n'


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "home.toml").write_bytes(text.encode(encoding))
        return Config.read(tmp_path / "home.toml")

    return read


def test_the_manuals_examples_are_right(read, monkeypatch, tmp_path):
    for name in ("CAMERA_PASSWORD", "MQTT_PASSWORD", "WEBHOOK_SECRET"):
        monkeypatch.setenv(name, "c2VjcmV0")
    first, *others = re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/watch.md").read_text())

    assert read(first).state == tmp_path / "home.sqlite"
    for example in others:
        assert read(example + CAMERA).cameras


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_is_read_as_windows_editors_save_it(read, encoding):
    config = read('[cameras."Küche"]\r\nsource = 0\r\n', encoding)
    assert config.cameras["Küche"].source == "0"


def test_an_old_code_page_is_named_as_the_fault(read):
    with pytest.raises(SetupError, match="save it as UTF-8"):
        read('[cameras."Küche"]\nsource = 0', "cp1252")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "cameras is wrong: it is missing"),
        ("version = 2\n" + CAMERA, "version is wrong"),
        ("[cameras.hall]\nsorce = 0", "cameras.hall.sorce is wrong: there is no such key"),
        ('[cameras."a/b"]\nsource = 0', "cameras.a/b is wrong: a name"),
        ('[cameras.hall]\nsource = "gone.mp4"', "source is wrong: cannot read gone.mp4 (No such"),
        ('[cameras.hall]\nsource = "home.toml"', "it is not a video"),
        ('[cameras.hall]\nsource = "rtsp:/me:hunter2@camera.test"', "cannot read it"),
        ('[cameras.hall]\nsource = "rtsp://me:hunter2/x@camera.test"', "write / as %2F"),
        ('[cameras.hall]\nsource = "rtsp://me:${UNSET}@camera.test"', "UNSET is not set"),
        (CAMERA + r'save = "C:\rec\new.mp4"', "save is wrong: it holds a control character"),
        (CAMERA + r"save = 'C:\rec\new.mp4'", "save is wrong: it is a Windows path"),
        (CAMERA + r'save = "C:\Users\a.mp4"', "between single quotes"),
        (CAMERA + 'save = "${UNSET}/a.mp4"', "UNSET is not set"),
        (CAMERA + "rest_zone = [40, 200, 420]", "rest_zone is wrong: each zone is four numbers"),
        (CAMERA + 'rest_zone = ["a,b,c,d"]', "rest_zone is wrong: each zone is four numbers"),
        (CAMERA + "zones = 3", "zones is wrong: it should be a list"),
        (CAMERA + "fps = true", "cameras.hall.fps is wrong"),
        (CAMERA + 'features = ["moods"]', "cameras.hall.features is wrong"),
        (CAMERA + 'aspect_ratio = "wide"', "aspect_ratio is wrong: it should be a width"),
        (CAMERA + 'bed_exit = "22:00-25:00"', "bed_exit is wrong: it should be hours"),
        (CAMERA + 'bed_exit = "22:00-07:00"', 'bed_exit is wrong: it needs a zone of kind "rest"'),
        (
            CAMERA + 'zones = [{name = "a", kind = "rest", corners = [[0, 0], [640, 0], [1, 1]]}]',
            "cameras.hall.zones[0].corners[1][0] is wrong: corners are shares",
        ),
        ('webhook.url = "me:hunter2@home.test"\n' + CAMERA, "webhook.url is wrong: it must be"),
        ('webhook = {url = "http://a", secret = "hunter2!"}\n' + CAMERA, "secret is wrong"),
        ('mqtt.url = "http://me:hunter2@home.test"\n' + CAMERA, "mqtt:// or mqtts://"),
        ('mqtt = {url = "mqtts://a", ca_file = "home.toml"}\n' + CAMERA, "mqtt.ca_file is wrong"),
        ('[mqtt]\nurl = "mqtt://me:hunter2@home.test', "is not TOML"),
    ],
)
def test_a_wrong_config_is_refused_by_its_key_and_shows_no_password(read, text, message):
    with pytest.raises(SetupError, match=re.escape(message)) as refusal:
        read(text)
    assert "hunter2" not in str(refusal.value)


def source_of(text):
    return Config.of({"cameras": {"hall": {"source": text}}}, ROOT, str).cameras["hall"].source


@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), min_size=1))
def test_any_password_from_the_environment_reaches_the_right_host(password):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PASSWORD", password)
        address = urlsplit(source_of("rtsp://me:${PASSWORD}@camera.test:554/stream"))
    assert (address.hostname, unquote(address.password)) == ("camera.test", password)


@pytest.mark.parametrize(
    ("written", "opened"),
    [
        ("rtsp://me:12#4?@5@camera.test/a", "rtsp://me:12%234%3F%405@camera.test/a"),
        ("RTSP://me:a%23b@camera.test", "rtsp://me:a%23b@camera.test"),
        ("rtsp://camera.test:554/user=me_password=a@b", None),
        ("/dev/v4l/by-id/usb-Camera-video-index0", None),  # a camera, even while unplugged
    ],
)
def test_a_source_is_taken_as_it_was_meant(written, opened):
    assert source_of(written) == (opened or written)


@pytest.mark.parametrize(
    ("hours", "within"),
    [("22:00-07:00", [0, 6, 22]), ("7:00 - 22:00", [7, 12]), ("00:00-24:00", [0, 6, 7, 12, 22])],
)
def test_hours_may_pass_midnight(hours, within):
    assert [hour for hour in (0, 6, 7, 12, 22) if time(hour) in Hours.parse(hours)] == within


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--config", "home.toml", "--fps", 2], "--fps"),
        ([0, "--webhook", "home.test"], "--webhook is wrong"),
    ],
)
def test_a_wrong_flag_is_named(flags, message):
    result = command("watch", *flags)
    assert result.returncode
    assert message in result.stderr


@pytest.mark.parametrize(
    "zone", ["[40, 200, 420, 400]", "[[40, 200, 420, 400]]", '"40,200,420,400"']
)
def test_a_rectangle_is_taken_in_any_plain_form(read, zone):
    assert read(f"{CAMERA}rest_zone = {zone}").cameras["hall"].rest_zone == ("40,200,420,400",)


@pytest.mark.parametrize("home", ["${HOME}", "$HOME", "~"])
def test_a_path_may_start_at_home(read, home, monkeypatch):
    config = read(f'state = "{home}/a"\nsnapshots.folder = "{home}/a"\n{CAMERA}save = "{home}/a"')
    monkeypatch.setenv("GATEWAY_CACHE_DIR", f"{home}/a")
    paths = config.state, config.snapshots.folder, config.cameras["hall"].save, Settings().cache_dir
    assert set(paths) == {Path.home() / "a"}


def test_a_state_file_that_lies_under_the_name_as_written_is_still_used(read, tmp_path):
    (tmp_path / "${HOME}").mkdir()
    (stored := tmp_path / "${HOME}/a").touch()
    assert read('state = "${HOME}/a"\n' + CAMERA).state == stored


def test_rectangles_are_placed_in_the_picture(read):
    camera = read(f"{CAMERA}rest_zone = [[0, 0, 0.5, 1], [1, 2, 3, 4]]").cameras["hall"]
    zones = camera.zones_in(ImageInfo(width=640, height=480, format="video"))
    assert [zone.bounds.tolist() for zone in zones] == [[0, 0, 320, 480], [1, 2, 3, 4]]
