"""Falls in real clips, through `/v1/video` and `/v1/stream` on our own nets."""

import av
import numpy as np
import pytest
from PIL import Image, ImageOps
from pytest import approx

from gateway.client import Client
from tests.support.images import shared

pytestmark = pytest.mark.slow


@pytest.fixture
def client(api):
    with Client(api.url) as client:
        yield client


def events(client, *path, **options):
    replies = client.video(shared(*path), features="bodies", **options)
    return [event for reply in replies for event in reply.events]


def pictures(*path):
    with av.open(shared(*path)) as video:
        return [(frame.time, frame.to_image()) for frame in video.decode(video=0)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("fall_control.mp4", {}),
        ("fall_size_change.ts", {}),
        ("fall_wild_stamp.ts", {}),
        ("fall_sideways.mp4", {"turn": 90}),
        ("stand_size_change.ts", {}),
        ("stand_sideways.mp4", {"turn": 90}),
        ("stand_tilt.mp4", {}),
    ],
)
def test_an_awkward_camera_changes_no_event(client, name, options):
    found = [event.type for event in events(client, "awkward", name, **options)]
    assert found == ["fall"] * name.startswith("fall")


def test_walking_about_on_a_camera_on_its_side_is_not_lying_on_the_floor(client):
    found = events(client, "awkward", "stand_sideways.mp4")
    assert "on_floor" not in [event.type for event in found]


def test_a_clip_that_ends_as_they_land_gives_its_fall_and_when_it_began(client):
    (fall,) = events(client, "more_falls", "urfd", "fall_23.mp4")
    assert (fall.type, fall.time_s, fall.started_s) == ("fall", 2.4, approx(1, abs=0.3))


def test_a_sleeper_is_not_on_the_floor_though_furniture_was_not_asked_for(client):
    *_, (_, asleep) = pictures("more_falls", "t2v", "roll_001.mp4")
    with client.stream(features="bodies") as stream:
        replies = [stream.analyze(asleep, time_s) for time_s in range(0, 40, 4)]
    assert all(reply.bodies and reply.furniture is None and not reply.events for reply in replies)


def test_someone_at_the_far_end_of_a_hall_is_on_the_floor(client):
    *_, (_, lying) = pictures("falls", "s1_fall_14.mp4")
    far = np.asarray(ImageOps.contain(lying, (230, 230)))
    hall = Image.fromarray(np.pad(far, ((250, 470 - len(far)), (525, 525), (0, 0)), "mean"))
    with client.stream(features="bodies") as stream:
        replies = [stream.analyze(hall, time_s) for time_s in range(0, 32, 2)]
    assert replies[-1].open_alarms[0].box.width < 0.12 * hall.width
    assert [event.type for reply in replies for event in reply.events] == ["on_floor"]
