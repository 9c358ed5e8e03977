"""The playground's photo tab."""

import io
import itertools
import os
import re
import shlex
import subprocess

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from pytest import approx

from tests.support.browser import KEY, drop, enter_key, mark_centres, refuse, upload
from tests.support.images import CREW, boxes, crew, grid, painted, saved, stored_as
from tests.support.service import program

pytestmark = pytest.mark.slow

SCENE = painted(faces=[(100, 50, 160, 120)])
PNG = saved(SCENE)
XMP_TURN = b'<x:xmpmeta><rdf:Description tiff:Orientation="3"/></x:xmpmeta>'
RED_UNDER_THE_MARK = """() => {
  const { x, y, width, height } = document.querySelector("#overlay .face rect").getBBox();
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  context.drawImage(photo, -x - width / 2, -y - height / 2);
  return context.getImageData(0, 0, 1, 1).data[0];
}"""
CORNERS = """(all) => all.map((mark) => mark.getBBox())
  .map(({ x, y, width, height }) => [[x, y], [x + width, y + height]])"""


def posts(page):
    return [url.split("/v1/")[1].split("?")[0] for url in page.asked if "/v1/" in url]


def run_the_command(page, folder):
    program("curl")
    variables = os.environ | {"GATEWAY_API_KEY": KEY, "no_proxy": "*"}
    command = ["sh", "-c", page.inner_text("#curl")]
    return subprocess.check_output(command, cwd=folder, env=variables, text=True, timeout=60)


@pytest.mark.parametrize(("image_format", "width"), [("JPEG", 1280), ("HEIF", 375)])
def test_a_rotated_photo_gets_its_marks_and_a_card_for_each_face(real, image_format, width):
    name = "<img src=x onerror=\"throw 'ran'\">.jpg"
    real.set_viewport_size({"width": width, "height": 800})
    upload(real, name, stored_as(crew(), 6, image_format))

    expect(real.locator("#status")).to_have_text(
        f"{name}: 3 faces, 3 bodies, 0 pieces of furniture."
    )
    assert real.evaluate("[photo.naturalWidth, photo.naturalHeight]") == [600, 471]
    assert mark_centres(real) * (600, 471) == approx(
        np.array([[154, 197], [290, 109], [432, 203]]), abs=8
    )
    parts = (".card progress", ".card .plot", "img")
    assert [real.locator(part).count() for part in parts] == [21, 3, 1]
    attributes = re.compile(r"Pose(?!.* 0°)\w+ [1-9]\d*° .*EyesopenMouth.*Problems\w")
    expect(real.locator(".card dl")).to_have_text([attributes] * 3)
    assert shlex.split(real.inner_text("#curl"))[2] == f"@./{name}"
    assert real.evaluate("document.documentElement.scrollWidth") <= width


def test_faces_are_hidden_and_the_picture_is_saved_with_a_warning(real, api):
    real.get_by_label("Style").select_option("solid")
    real.get_by_label("Hide faces").check()
    upload(real, "crew.jpg", CREW.read_bytes())

    expect(real.locator("#status")).to_contain_text("areas hidden")
    expect(real.locator("#caution")).to_contain_text("can miss faces")
    assert real.locator(".card, #overlay *").count() == 0
    with real.expect_download() as download:
        real.get_by_text("Save the picture").click()
    assert download.value.suggested_filename == "crew-hidden.jpg"
    hidden = Image.open(io.BytesIO(download.value.path().read_bytes()))
    for box in boxes(api.analyze(CREW.read_bytes(), features="faces")["faces"]):
        assert np.asarray(hidden.crop([*box[:2] + 8, *box[2:] - 8])).std(axis=(0, 1)).max() < 3


def test_a_picture_whose_faces_could_not_be_hidden_is_not_offered(page):
    upload(page, "a.png", PNG)
    page.get_by_label("Hide faces").check()  # the painted model's threshold cannot be lowered

    expect(page.locator("#error")).to_contain_text("blur_faces")
    assert (page.is_visible("#save"), page.is_visible("#photo")) == (False, False)


def test_it_works_by_keyboard_and_in_a_browser_without_the_size_of_a_query(page):
    page.evaluate("delete URLSearchParams.prototype.size")
    for key in ["Tab"] * 7 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#status")).to_contain_text("apollo11_crew.jpg: ")
    page.get_by_label("Bodies").uncheck()
    expect(page.locator("#curl")).to_contain_text("features=faces,emotions,attributes,furniture")
    expect(page.locator("#status")).not_to_contain_text("bod")


def test_the_command_for_a_sample_runs_anywhere(page, tmp_path):
    page.get_by_text("Apollo 11 crew").click()
    expect(page.locator("#curl")).to_be_visible()
    assert '"width":600' in run_the_command(page, tmp_path)


def test_the_command_for_a_pasted_photo_runs_on_the_file_that_is_offered(page, tmp_path):
    paste = """(bytes) => {
      const clipboardData = new DataTransfer();
      clipboardData.items.add(new File([new Uint8Array(bytes)], "image.png"));
      document.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
    }"""
    page.evaluate(paste, list(PNG))
    with page.expect_download() as download:
        page.get_by_text("save the pasted photo").click()
    download.value.save_as(tmp_path / download.value.suggested_filename)
    assert '"x1":100.0' in run_the_command(page, tmp_path)


def test_a_slow_sample_does_not_replace_a_later_choice(page):
    page.route("**/samples/*", lambda route: None)
    with page.expect_request("**/samples/*"):
        page.get_by_text("Apollo 11 crew").click()
    with page.expect_event("requestfailed", lambda request: "samples" in request.url):
        upload(page, "mine.png", PNG)
    expect(page.locator("#status")).to_contain_text("mine.png: 1 face")


def test_a_frozen_gateway_is_given_up_on_and_can_be_tried_again(page):
    page.route("**/v1/analyze*", lambda route: None)
    with page.expect_request("**/v1/analyze*"):
        upload(page, "a.png", PNG)
    page.clock.fast_forward(45_000)

    expect(page.locator("#error")).to_contain_text("stopped answering")
    expect(page.locator("#status")).to_be_hidden()
    page.route("**/v1/analyze*", lambda route: route.continue_())
    page.get_by_text("Try again").click()
    expect(page.locator("#status")).to_contain_text("1 face")
    expect(page.locator("#error")).to_be_hidden()


def test_a_mistyped_key_is_explained_and_can_be_changed(page):
    page.evaluate("sessionStorage.setItem('key', '“stored earlier”')")
    upload(page, "a.png", PNG)
    expect(page.locator("#error")).to_contain_text("Enter the API key")

    enter_key(page, f"“{KEY}”")
    assert "character “" in page.evaluate("key.validationMessage")
    enter_key(page, f"\u200b{KEY}\u00a0")
    expect(page.locator("#status")).to_contain_text("1 face")

    page.get_by_role("button", name="API key").click()
    enter_key(page, "another")
    expect(page.locator("#error")).to_contain_text("not accepted")


def test_a_folder_or_a_moved_file_is_not_blamed_on_the_gateway(page, tmp_path):
    drop(page, tmp_path)
    expect(page.locator("#error")).to_contain_text(f"{tmp_path.name}: It cannot be read")

    (file := tmp_path / "a.png").write_bytes(PNG)
    drop(page, file)
    expect(page.locator("#status")).to_contain_text("1 face")
    file.unlink()
    page.get_by_label("Bodies").uncheck()
    expect(page.locator("#error")).to_contain_text("a.png: It cannot be read")


def test_in_a_crowd_labels_cover_no_face_and_every_card_can_be_shown(page):
    upload(page, "crowd.png", saved(painted(faces=grid(48))))
    page.get_by_text("24 surest of 48 faces").click()
    expect(page.locator(".card")).to_have_count(48)
    expect(page.locator("#more")).to_be_hidden()

    faces, labels = (
        page.locator(f".face {part}").evaluate_all(CORNERS) for part in ("rect", "text")
    )
    assert (len(faces), len(labels) >= 16) == (48, True)
    for face, label in itertools.product(faces, labels):
        assert (np.minimum(face[1], label[1]) - np.maximum(face[0], label[0])).min() < 2


def test_labels_keep_their_size_when_the_window_changes(page):
    upload(page, "a.png", PNG)
    label = page.locator(".face text")
    height, before = label.bounding_box()["height"], label.get_attribute("font-size")
    page.set_viewport_size({"width": 375, "height": 700})
    expect(label).not_to_have_attribute("font-size", before)
    assert label.bounding_box()["height"] == approx(height, abs=2)


def test_marks_lie_on_the_face_however_the_photo_is_turned(page):
    forms = {
        "plain.png": (PNG, ["analyze"]),
        "exif.jpg": (stored_as(SCENE, 6), ["analyze"]),
        "exif.webp": (stored_as(SCENE, 3, "WEBP"), ["analyze", "annotate"]),
        "mirrored.png": (stored_as(SCENE, 2, "PNG"), ["analyze", "annotate"]),
        "xmp.jpg": (saved(SCENE.rotate(180), "JPEG", xmp=XMP_TURN), ["analyze", "annotate"]),
    }
    for name, (data, requests) in forms.items():
        page.asked.clear()
        upload(page, name, data)
        expect(page.locator("#status")).to_contain_text(f"{name}: 1 face")
        assert (posts(page), page.evaluate(RED_UNDER_THE_MARK) > 200) == (requests, True), name


def test_the_result_stays_when_the_picture_is_refused(page):
    page.route("**/v1/annotate*", lambda route: refuse(route, 429, "rate_limited", "Slow down."))
    upload(page, "a.tiff", saved(SCENE, "TIFF"))

    expect(page.locator("#status")).to_contain_text("1 face")
    expect(page.locator("#caution")).to_contain_text("Slow down.")
    assert (page.locator(".card").count(), page.is_visible("#error")) == (1, False)


def test_on_a_phone_an_error_is_in_view_wherever_the_page_is(page):
    page.set_viewport_size({"width": 375, "height": 400})
    upload(page, "scan.pdf", b"%PDF-1.7")
    expect(page.locator("#error")).to_contain_text("scan.pdf: The file is a PDF")
    for top in (0, 9999):
        page.evaluate(f"scrollTo(0, {top})")
        expect(page.locator("#error")).to_be_in_viewport(ratio=1)


def press(page, control):
    """As a hand does: at one place, and slowly enough for an answer to come in between."""
    control.hover()
    page.mouse.down()
    page.wait_for_timeout(700)
    page.mouse.up()


@pytest.mark.parametrize("width", [300, 375, 1280])  # at 300, the status wraps in any font
def test_the_click_after_typing_a_number_counts_and_the_form_stays(page, width):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.set_viewport_size({"width": width, "height": 800})
    upload(page, "a.png", PNG)
    expect(page.locator("#status")).to_contain_text("1 face")

    page.get_by_label("Least face size").fill("300")  # which takes the card away
    press(page, page.locator("#copy"))
    assert "min_face_size=300" in page.evaluate("navigator.clipboard.readText()")

    expect(page.locator("#status")).to_contain_text("0 faces")
    page.route("**/v1/analyze*", lambda route: None)
    page.get_by_label("Least face size").fill("10")
    place = page.evaluate("options.offsetTop")
    press(page, page.get_by_label("High detail"))
    expect(page.get_by_label("High detail")).to_be_checked()
    expect(page.locator("#status")).to_contain_text("Analyzing")
    assert page.evaluate("options.offsetTop") == place


def test_the_key_form_closes_and_keeps_the_working_key(page):
    for close in (
        lambda: page.get_by_text("Cancel").click(),
        lambda: page.keyboard.press("Escape"),
        lambda: enter_key(page, " "),
    ):
        page.get_by_role("button", name="API key").click()
        close()
        expect(page.locator("#key-form")).to_be_hidden()
    upload(page, "a.png", PNG)
    expect(page.locator("#status")).to_contain_text("1 face")


def test_an_empty_file_is_called_so_and_a_photo_goes_to_its_own_tab(page):
    for tab, name in (("photo", "a.jpg"), ("video", "a.mkv")):
        upload(page, name, b"", tab)
        expect(page.locator("#error")).to_contain_text(f"{name}: The file is empty.")
    upload(page, "a.png", PNG, "video")
    expect(page.locator("#status")).to_contain_text("a.png: 1 face")
    expect(page.get_by_role("tab", name="Photo")).to_have_attribute("aria-selected", "true")


def test_unticking_faces_takes_their_emotions_too(page):
    upload(page, "a.png", PNG)
    faces = page.get_by_label("Faces", exact=True)
    faces.uncheck()
    expect(page.locator("#status")).to_have_text("a.png: 0 bodies, 0 pieces of furniture.")
    page.get_by_label("Emotions").check()
    expect(faces).to_be_checked()


def test_a_card_names_no_angle_of_zero(page):
    def straighten(route):
        answer = route.fetch().json()
        answer["faces"][0]["pose"] = {"yaw": 0.3, "pitch": -0.4, "roll": 0}
        route.fulfill(json=answer)

    page.route("**/v1/analyze*", straighten)
    upload(page, "a.png", PNG)
    expect(page.locator(".card dd")).to_have_text("straight on")
