"""Which frames of a stream are spared the detectors."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps

from gateway.client import Client
from gateway.contract.fields import Feature
from gateway.results import Box, Furniture
from gateway.tracking.background import glimpse_of
from gateway.tracking.changes import Changes
from gateway.tracking.rest import RestPlaces, soft_places
from tests.support.images import CREW, saved
from tests.support.videos import video

PHOTO = Image.open(CREW).convert("RGB")
ROOM = np.asarray(PHOTO.resize((720, 404)))
NOTHING, FURNITURE, BOTH = set(), {Feature.FURNITURE}, {Feature.BODIES, Feature.FURNITURE}


def with_box(left, side=80):
    pixels = ROOM.copy()
    pixels[200 : 200 + side, left : left + side] = 255, 0, 255
    return pixels


def unchanged(frames, fps=5):
    changes = Changes()
    return [changes.unchanged(glimpse_of(pixels), at / fps, "") for at, pixels in enumerate(frames)]


def test_a_still_room_has_its_people_asked_for_each_second_and_not_its_furniture():
    noise = np.random.default_rng(0).normal(0, 4, (22, *ROOM.shape))
    spared = unchanged((ROOM + noise).clip(0, 255).astype(np.uint8), fps=4)
    assert spared == [NOTHING, *[BOTH, BOTH, BOTH, FURNITURE] * 5, BOTH]


@pytest.mark.parametrize("gain", [1, 0.15], ids=["lit", "dim"])
@pytest.mark.parametrize("side", [80, 12])
def test_whatever_moves_is_looked_at(gain, side):
    frames = [(with_box(100 + 10 * at, side) * gain).astype(np.uint8) for at in range(4)]
    assert unchanged(frames) == [NOTHING, FURNITURE, FURNITURE, FURNITURE]


@pytest.mark.parametrize("other", [np.roll(ROOM, 12, axis=1), ROOM // 2], ids=["pan", "light"])
def test_a_camera_that_moves_or_a_change_of_light_is_another_room(other):
    assert unchanged([ROOM, other, other]) == [NOTHING, NOTHING, BOTH]


def test_no_answer_outlasts_another_size_a_failure_or_a_step_back():
    changes, glimpse = Changes(), glimpse_of(ROOM)
    assert changes.unchanged(glimpse, 1.0, 720) == NOTHING
    assert changes.unchanged(glimpse, 1.1, 1440) == NOTHING
    assert changes.unchanged(glimpse, 0.9, 1440) == NOTHING
    assert changes.unchanged(glimpse, 1.2, 1440) == BOTH
    changes.forget()
    assert changes.unchanged(glimpse, 1.3, 1440) == NOTHING


@pytest.mark.parametrize("was_lain_on", [False, True])
def test_a_bed_that_was_seen_only_under_someone_is_not_learned_while_it_is_repeated(was_lain_on):
    body, nobody = np.array([[110.0, 300, 390, 350]]), np.zeros((0, 4))
    bed, places = (
        Furniture(box=Box.of(100, 290, 400, 400), score=0.9, label="bed", corners=None),
        RestPlaces(),
    )

    places.learn(soft_places([bed]), nobody, body if was_lain_on else nobody)
    places.learn(None, np.array([[500.0, 50, 600, 390]]), nobody)

    assert places.holds(body[0]) is not was_lain_on


def detector_inputs(api):
    lines = api.get("/metrics").text.splitlines()
    named = ('gateway_net_inputs_total{model="detr"', 'gateway_net_inputs_total{model="yolox_nano"')
    return sum(float(line.split()[-1]) for line in lines if line.startswith(named))


def test_a_still_frame_has_the_same_answer_and_costs_no_detector(api):
    with Client(api.url) as client, client.stream() as stream:
        first, before = stream.analyze(CREW.read_bytes(), 0), detector_inputs(api)
        later = [stream.analyze(CREW.read_bytes(), time_s) for time_s in (0.2, 0.4, 0.6, 0.8)]
        spent = detector_inputs(api) - before
        larger = stream.analyze(saved(ImageOps.scale(PHOTO, 2)), 0.9)

    assert before
    assert spent < 4  # the idle probe may have run
    assert len(first.bodies) == 3
    for frame in later:
        assert (frame.bodies, frame.furniture) == (first.bodies, first.furniture)
        assert sorted(face.body_index for face in frame.faces) == [0, 1, 2]
    assert max(body.box.x2 for body in larger.bodies) > PHOTO.width


@pytest.mark.slow
def test_a_videos_frames_share_calls_and_their_answers_do_not_depend_on_it(api):
    frames = [(at / 5, Image.fromarray(with_box(10 * (at // 2)))) for at in range(30)]
    clip, names = video(frames), ("gateway_batch_size_sum", "gateway_batch_size_count")

    def answers():
        *lines, last = map(json.loads, api.post("/v1/video", content=clip).text.splitlines())
        assert last == {"done": True}
        return [{**line, "request_id": ""} for line in lines]

    first, before = answers(), np.array([api.metric(name) for name in names])
    api.post("/v1/video?features=faces", content=clip)  # slow frames are not sent ahead
    rows, calls = [api.metric(name) for name in names] - before

    assert [line["frame"] for line in first] == list(range(30))
    assert rows > calls
    assert answers() == first
