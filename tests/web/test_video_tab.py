"""A dropped video plays with its marks, events and emotions."""

import numpy as np
import pytest
from playwright.sync_api import expect
from pytest import approx

from tests.support.browser import drop, mark_centres, upload
from tests.support.images import painted
from tests.support.videos import LYING, SIZE, STANDING, video

pytestmark = pytest.mark.slow

FRAMES = [
    (n / 5, painted(SIZE, bodies=[STANDING if n < 5 else LYING], faces=[(600, 40, 660, 110)]))
    for n in range(20)
]


def centre(box):
    return np.reshape(box, (1, 2, 2)).mean(axis=1) / SIZE


def test_the_marks_follow_the_playhead(page, tmp_path):
    (clip := tmp_path / "clip.webm").write_bytes(video(FRAMES, "webm", "libvpx"))
    drop(page, clip)
    expect(page.locator("#timings")).to_contain_text("all of it, in 20 frames")
    expect(page.locator("#clip")).to_be_visible()
    assert mark_centres(page, "body") == approx(centre(STANDING), abs=0.02)

    page.evaluate("clip.play()")
    expect(page.locator("#overlay .fallen")).to_have_count(1)
    page.evaluate("clip.pause()")
    assert mark_centres(page, "body") == approx(centre(LYING), abs=0.02)

    page.locator("#moods svg").first.click(position={"x": 1, "y": 5})
    expect(page.locator("#status")).to_contain_text("clip.webm at 0:00.0: 1 face, 1 body")
    emotion = page.locator(".card h2").inner_text().split(": ")[1]
    expect(page.locator("#moods title").first).to_have_text(f"{emotion} from 0:00.0")
    page.get_by_role("button", name="falls").click()
    assert 0.5 <= page.evaluate("clip.currentTime") <= 1  # the last upright frame is at 0.8


@pytest.mark.parametrize("width", [375, 1280])
def test_full_screen_keeps_the_marks(page, tmp_path, width):
    page.set_viewport_size({"width": width, "height": 800})
    (clip := tmp_path / "clip.webm").write_bytes(video(FRAMES[:5], "webm", "libvpx"))
    drop(page, clip)
    expect(page.locator("#events-note")).to_have_text("None found.")
    page.get_by_text("Full screen").click()
    expect(page.locator(":fullscreen #overlay .body")).to_be_visible()
    assert mark_centres(page, "body") == approx(centre(STANDING), abs=0.02)

    page.evaluate("document.exitFullscreen()")
    page.get_by_label("Bodies").uncheck()
    expect(page.locator("#events-note")).to_contain_text("Bodies is off")


def test_a_look_at_another_tab_keeps_the_progress(page):
    # The real answer, of which all but the first lines are held back.
    page.evaluate("""() => {
      const [real, gate] = [fetch, new Promise((resolve) => (window.release = resolve))];
      window.fetch = async (...given) => {
        const lines = (await (await real(...given)).text()).split(/(?<=\\n)/);
        return new Response(new ReadableStream({ async start(body) {
          body.enqueue(new TextEncoder().encode(lines.slice(0, 3).join("")));
          await gate;
          body.enqueue(new TextEncoder().encode(lines.slice(3).join("")));
        } }));
      };
    }""")
    upload(page, "clip.mkv", video(FRAMES, "matroska"), "video")
    expect(page.locator("#events-note")).to_have_text("Still looking, at 0:00.4…")
    for tab in ("Photo", "Video"):
        page.get_by_role("tab", name=tab).click()
    assert page.inner_text("#timings") == "Analyzed to 0:00.4…"

    page.evaluate("release()")
    expect(page.get_by_role("button", name="falls")).to_be_visible()
    assert sum("/v1/video" in url for url in page.asked) == 1


def test_a_file_that_the_browser_cannot_play_still_has_its_events(page):
    upload(page, "recorder.ts", video(FRAMES, "mpegts"))
    page.get_by_role("button", name="falls").click()
    expect(page.locator("#caution")).to_contain_text("save it as an MP4")
    expect(page.locator("#overlay .body")).to_have_count(1)


def test_a_cut_off_video_keeps_its_good_part_and_says_so(page):
    whole = video(FRAMES, "matroska")
    upload(page, "cut.mkv", whole[: len(whole) * 3 // 4], "video")
    expect(page.locator("#error")).to_contain_text("cut.mkv: The video is damaged or cut off")
    expect(page.locator("#timings")).to_contain_text("Analyzed to 0:0")
    expect(page.locator("#events-note")).to_contain_text("not searched past 0:0")
