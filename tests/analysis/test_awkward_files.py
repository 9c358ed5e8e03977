"""Ordinary files that are easy to refuse or misread."""

import json

import pytest

from tests.support.images import CREW, shared
from tests.support.service import exchange, refusal


def awkward(name):
    return shared("awkward", name).read_bytes()


def frames(service, name, **options):
    response = service.post("/v1/video", content=awkward(name), params=options)
    *replies, last = map(json.loads, response.text.splitlines())
    assert last == {"done": True}
    return replies


def test_a_jpeg_that_is_a_little_short_has_a_warning_in_a_stream_too(api):
    short = CREW.read_bytes()[:-20]
    result = api.analyze(short, features="faces")
    assert (len(result["faces"]), ["cut short" in w for w in result["warnings"]]) == (3, [True])
    with api.socket("/v1/stream?features=faces") as socket:
        assert exchange(socket, short)["warnings"] == result["warnings"]


@pytest.mark.parametrize(
    ("name", "warnings"),
    [
        ("crew_no_end_marker_then_video.jpg", 0),
        ("crew_last_10_bytes_lost.jpg", 1),
        ("crew.jxl", 0),
        ("crew_request.json.gz", 0),
    ],
)
def test_a_photo_has_its_three_faces(api, name, warnings):
    headers = {"content-encoding": "gzip"} if name.endswith(".gz") else {}
    result = api.post("/v1/analyze?features=faces", content=awkward(name), headers=headers).json()
    assert (len(result["faces"]), len(result["warnings"])) == (3, warnings)


def test_a_dng_is_refused_as_raw(api):
    response = api.post("/v1/analyze", content=awkward("crew.dng"))
    assert refusal(response) == (415, "unsupported_format")
    assert "RAW" in response.json()["detail"]


@pytest.mark.parametrize("name", ["crew.ts", "crew.h264", "crew.gif"])
def test_a_video_has_its_three_faces(api, name):
    replies = frames(api, name, features="faces", fps=1)
    assert [(reply["time_s"], len(reply["faces"])) for reply in replies[:2]] == [(0, 3), (1, 3)]


@pytest.mark.slow
def test_someone_on_the_floor_is_seen_in_a_squeezed_recording(api):
    replies = frames(api, "lying_anamorphic.mp4", features="bodies")
    events = [(event["type"], event["time_s"]) for reply in replies for event in reply["events"]]
    assert (replies[0]["image"]["width"], events) == (640, [("on_floor", 20)])
