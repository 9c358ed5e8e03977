"""The camera never looks live when it is not."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import KEY, enter_key
from tests.support.service import eventually
from tests.support.videos import LYING, SIZE, STANDING

pytestmark = pytest.mark.slow

# A camera that films one green body, where the test puts it.
PAINTED_CAMERA = """([width, height, body]) => {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const context = canvas.getContext("2d");
  Object.assign(window, { body, tracks: [] });
  (function paint() {
    const [x1, y1, x2, y2] = window.body;
    context.fillStyle = "#282828";
    context.fillRect(0, 0, width, height);
    context.fillStyle = "#0f0";
    context.fillRect(x1, y1, x2 - x1, y2 - y1);
    setTimeout(paint, 100);
  })();
  navigator.mediaDevices.getUserMedia = async () => {
    const media = canvas.captureStream();
    tracks.push(...media.getTracks());
    return media;
  };
}"""
LIVE_TRACKS = "tracks.filter((track) => track.readyState === 'live').length"


class Network:
    """Stands between the page and the gateway. It sets the stream's clock, and can fail."""

    def __init__(self, page):
        self.sockets, self.time_s, self.step_s = [], 0, 0.2
        self.refusal, self.is_silent, self._held, self._page = None, False, [], page
        page.route_web_socket("**/v1/stream*", self._connect)
        page.reload()

    def held_frame(self):
        """Waits for a frame to meet the silence. Calling the result sends it on."""
        eventually(lambda: self._page.evaluate("1") and self._held)  # the call lets handlers run
        return self._held.pop()

    def _connect(self, socket):
        server = socket.connect_to_server()
        self.sockets.append(socket)

        def send_on(frame):
            self.time_s += self.step_s
            server.send(json.dumps({"time_s": self.time_s}))
            server.send(frame)

        def take(frame):
            if isinstance(frame, str):
                if "time_s" not in frame:
                    server.send(frame)
            elif self.is_silent:
                self._held.append(lambda: send_on(frame))
            elif self.refusal:
                error = {"code": "rate_limited", "detail": self.refusal}
                socket.send(json.dumps({"error": error, "frame": 0}))
            else:
                send_on(frame)

        socket.on_message(take)


@pytest.fixture
def network(page):
    return Network(page)


def start(page, body=STANDING):
    page.evaluate(PAINTED_CAMERA, [*SIZE, body])
    page.get_by_role("tab", name="Camera").click()
    page.click("#camera-toggle")


def expect_live(page):
    expect(page.locator("#status")).to_contain_text("1 body")
    expect(page.locator("#overlay .body")).to_have_count(1)
    expect(page.locator("#error")).to_be_hidden()


def expect_nothing_watched(page, reason):
    expect(page.locator("#error")).to_contain_text(reason)
    expect(page.locator("#error")).to_contain_text("Nothing is being watched")
    assert page.locator("#overlay *").count() == 0
    assert [page.is_visible(part) for part in ("#status", "#timings", "#json-panel")] == [False] * 3


def fall(page):
    expect_live(page)
    page.evaluate("(box) => { body = box; }", LYING)
    expect(page.locator("#alarm")).to_have_text("Person #1 has fallen.")


def test_the_browsers_own_camera_asks_for_the_key_and_then_streams(blank, site):
    blank.goto(site.home)
    blank.get_by_role("tab", name="Camera").click()
    blank.click("#camera-toggle")
    enter_key(blank, KEY)
    expect(blank.locator("#timings")).to_contain_text("frames a second")


def test_a_fall_raises_a_banner_that_a_phone_shows_until_the_person_is_up(page, network):
    page.set_viewport_size({"width": 375, "height": 400})
    start(page)
    fall(page)
    for top in (0, 9999):
        page.evaluate(f"scrollTo(0, {top})")
        expect(page.locator("#alarm")).to_be_in_viewport(ratio=1)

    page.evaluate("(box) => { body = box; }", STANDING)
    expect(page.locator("#alarm")).to_be_hidden()


def test_lying_on_the_floor_is_not_called_a_fall(page, network):
    network.step_s = 2
    start(page, LYING)
    expect(page.locator("#alarm")).to_have_text("Person #1 has been lying on the floor.")


def test_an_alarm_is_still_followed_after_a_change_of_options(page, network):
    start(page)
    fall(page)
    page.get_by_label("Furniture").uncheck()
    expect(page.locator("#status")).to_have_text("Camera: 0 faces, 1 body.")
    assert page.inner_text("#alarm") == "Person #1 has fallen."

    page.evaluate("(box) => { body = box; }", STANDING)
    expect(page.locator("#alarm")).to_be_hidden()


def test_an_alarm_that_is_dismissed_is_closed_in_the_gateway(page, network):
    start(page)
    fall(page)
    page.get_by_text("Dismiss").click()
    expect(page.locator("#json")).to_contain_text('"open_alarms": []')
    expect(page.locator("#alarm")).to_be_hidden()


def test_an_alarm_outlasts_its_stream_and_its_tab_until_it_is_dismissed(page, network):
    start(page)
    fall(page)
    page.get_by_label("Bodies").uncheck()

    expect(page.locator("#caution")).to_contain_text("Falls go unseen while Bodies is off.")
    for tab in ("Camera", "Photo", "Video", "Camera"):
        page.get_by_role("tab", name=tab).click()
        expect(page.locator("#alarm")).to_contain_text("Someone fell at")
    page.get_by_text("Dismiss").click()
    expect(page.locator("#alarm")).to_be_hidden()


def test_marks_go_within_seconds_when_replies_stop(page, network):
    start(page)
    expect_live(page)
    network.is_silent = True
    network.held_frame()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)
    expect_nothing_watched(page, "answers have stopped")

    network.is_silent = False  # the frame stays lost, so only a new connection can help
    page.clock.fast_forward(20_000)
    page.clock.resume()
    expect_live(page)
    assert len(network.sockets) == 2


def test_marks_go_while_frames_are_refused(page, network):
    start(page)
    for reason in ("The rate limit is used up.", "Triton is restarting."):
        expect_live(page)
        network.refusal = reason
        expect_nothing_watched(page, reason)
        network.refusal = None
    expect_live(page)


def test_it_connects_again_after_a_restart(page, network):
    start(page)
    expect_live(page)
    page.route("**/v1/models", lambda route: route.abort())
    with page.expect_event("requestfailed"):
        network.sockets[0].close()
        expect_nothing_watched(page, "does not answer")
        page.clock.fast_forward(2000)
    page.unroute("**/v1/models")
    expect_live(page)


@pytest.mark.parametrize(
    ("unticked", "cure"), [((), "fewer things"), (("Faces", "Furniture"), "--profile fast")]
)
def test_a_slow_gateway_is_warned_of_at_once_and_is_not_called_dead(page, network, unticked, cure):
    network.is_silent = True
    for label in unticked:
        page.get_by_label(label, exact=True).uncheck()
    start(page)
    for _ in range(3):
        send_on = network.held_frame()
        page.clock.run_for(5000)
        assert not page.is_visible("#error")
        assert "under 3 frames a second" in page.inner_text("#caution")
        assert cure in page.inner_text("#caution")
        send_on()
    expect_live(page)


def test_a_camera_that_is_unplugged_says_so_and_what_to_do(page):
    start(page)
    expect_live(page)
    page.evaluate("tracks[0].stop()")
    expect_nothing_watched(page, "unplugged")

    page.evaluate("""() => { navigator.mediaDevices.getUserMedia =
      () => Promise.reject(new DOMException("", "NotAllowedError")); }""")
    page.get_by_role("button", name="Start camera").click()
    expect(page.locator("#error")).to_contain_text("Allow it in this site's settings")


def test_a_wrong_option_leaves_the_camera_on_and_its_message_goes_with_it(page):
    start(page)
    expect_live(page)
    for label, wrong, reason in [
        ("Least score", "7", "Least score"),
        ("Least face", "9e9", "min_face"),
    ]:
        page.get_by_label(label).fill(wrong)
        page.keyboard.press("Tab")
        expect_nothing_watched(page, reason)
        page.get_by_label(label).fill("")
        page.keyboard.press("Tab")
        expect_live(page)
    assert page.evaluate(f"[tracks.length, {LIVE_TRACKS}]") == [1, 1]


def test_quick_clicks_leave_one_stream_and_leaving_the_tab_leaves_none(page, site):
    start(page)
    page.evaluate("""async () => {
      const controls = ["#camera-toggle", "#camera-toggle", "#camera-flip", "[value=furniture]"];
      for (let click = 0; click < 24; click++) {
        document.querySelector(controls[click % 4]).click();
        await new Promise((resolve) => setTimeout(resolve, (click * 7) % 60));
      }
    }""")
    expect_live(page)
    assert page.evaluate(LIVE_TRACKS) == 1
    eventually(lambda: site.metric("gateway_streams") == 1)

    page.get_by_role("tab", name="Photo").click()
    assert page.evaluate(LIVE_TRACKS) == 0
    eventually(lambda: site.metric("gateway_streams") == 0)


def test_a_key_that_is_entered_in_another_tab_does_not_start_the_camera(page):
    page.evaluate("sessionStorage.setItem('key', '')")
    start(page)
    expect(page.locator("#error")).to_contain_text("Enter the API key")
    page.get_by_role("tab", name="Photo").click()
    enter_key(page, KEY)

    expect(page.locator("#key-form")).to_be_hidden()
    assert page.evaluate(f"[tracks.length, {LIVE_TRACKS}]") == [1, 0]
