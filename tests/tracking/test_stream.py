import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed

from gateway.client import Client
from tests.support.images import SLOW, painted, saved, shared
from tests.support.service import eventually, exchange, refusal
from tests.support.videos import SIZE, a_fall, video

EMPTY = saved(painted())
FALL = [(time_s, saved(image)) for time_s, image in a_fall(fps=4)]


@pytest.fixture(autouse=True)
def no_open_streams(live):
    eventually(lambda: live.metric("gateway_streams") == 0)


def events(replies):
    return [
        (e["type"], e["track_id"], e["time_s"])
        for reply in replies
        for e in reply.get("events", [])
    ]


def lines(response):
    assert response.headers["content-type"] == "application/x-ndjson", response.text
    return [json.loads(line) for line in response.text.splitlines()]


def streamed(service, frames, **options):
    with Client(service.url) as client, client.stream(**options) as stream:
        return [stream.analyze(frame, time_s).model_dump() for time_s, frame in frames]


def test_eight_streams_at_once_never_share_a_track(live):
    def run(index):
        return streamed(live, FALL if index % 2 else [(time_s, FALL[0][1]) for time_s, _ in FALL])

    with ThreadPoolExecutor(8) as pool:
        for index, replies in enumerate(pool.map(run, range(8))):
            assert events(replies) == [("fall", 1, 2.25)] * (index % 2)
            assert [(r["frame"], [b["track_id"] for b in r["bodies"]]) for r in replies] == [
                (n, [1]) for n in range(12)
            ]


def test_a_rest_zone_excuses_lying(live):
    assert events(streamed(live, FALL, rest_zone=[(0, 0, 9, 9), (150, 280, 550, 400)])) == []


def test_a_polygon_excuses_lying_and_says_who_is_in_it(live):
    bed = {"name": "bed", "kind": "rest", "corners": [[0.2, 0.7], [0.8, 0.7], [0.9, 1], [0.1, 1]]}
    replies = streamed(live, [(time_s * 2, frame) for time_s, frame in FALL], zones=[bed])
    assert events(replies) == []
    assert (replies[0]["occupied_zones"], replies[-1]["occupied_zones"]) == ([], ["bed"])


def test_a_fall_on_a_screen_is_ignored(live):
    replies = streamed(live, FALL, ignore_zone=[(0, 0, 9, 9), (150, 40, 550, 400)])
    assert [(reply["bodies"], reply["events"]) for reply in replies] == [([], [])] * len(FALL)


@pytest.mark.parametrize("option", ["rest_zone", "ignore_zone"])
def test_a_zone_outside_the_picture_is_an_error(live, option):
    with live.socket(f"/v1/stream?{option}=800,0,900,100") as socket:
        socket.send(FALL[0][1])
        assert last_words(socket) == ("invalid_option", 1008)
    response = live.post(f"/v1/video?{option}=800,0,900,100", content=video(a_fall(1)))
    assert refusal(response) == (422, "invalid_option")
    assert "720x404" in response.json()["detail"]


def test_without_a_card_a_warning_says_that_there_are_no_events(plain):
    assert "No events" in streamed(plain, [(0, EMPTY)])[0]["warnings"][0]


def test_the_newest_frame_wins(live):
    with live.socket() as socket:
        for _ in range(20):
            socket.send(saved(painted((720, 405), mark=SLOW)))
        replies = [json.loads(socket.recv(30))]
        while replies[-1]["frame"] < 19:
            replies.append(json.loads(socket.recv(30)))

    assert len(replies) < 10
    assert len(replies) + sum(reply["dropped"] for reply in replies) == 20


def test_a_bad_frame_or_message_costs_only_itself(live):
    with live.socket() as socket:
        assert exchange(socket, EMPTY, 5)["time_s"] == 5
        bad = exchange(socket, b"%PDF-1.7")
        assert (bad["frame"], bad["error"]["code"]) == (1, "unsupported_format")
        assert "time_s" in exchange(socket, "hello")["error"]["detail"]
        assert "went back" in exchange(socket, EMPTY, 4)["error"]["detail"]
        assert exchange(socket, EMPTY, 6)["frame"] == 3


def last_words(socket):
    message = json.loads(socket.recv(30))
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(30)
    return message["error"]["code"], closed.value.rcvd.code


def test_a_wrong_option_closes_the_stream(live):
    with live.socket("/v1/stream?rest_zone=1,2,3") as socket:
        assert last_words(socket) == ("invalid_option", 1008)


@pytest.mark.parametrize("as_form", [False, True])
def test_a_video_gives_a_line_a_frame_and_then_done(live, as_form):
    clip = video(a_fall())
    way = (
        {"files": {"video": clip}, "data": {"fps": 2}}
        if as_form
        else {"content": clip, "params": {"fps": 2}}
    )

    *replies, last = lines(live.post("/v1/video", **way))

    assert [reply["time_s"] for reply in replies] == [0, 0.5, 1, 1.5, 2, 2.5]
    assert events(replies) == [("fall", 1, 2.5)]
    assert last == {"done": True}


@pytest.mark.parametrize("has_another_shot", [False, True])
def test_a_fall_that_is_pending_when_its_shot_ends_is_settled(live, has_another_shot):
    clip = video(a_fall()[:17], "mpegts")
    if has_another_shot:
        clip += video([(600 + n / 10, painted(SIZE)) for n in range(20)], "mpegts")

    assert events(lines(live.post("/v1/video", content=clip))) == [("fall", 1, 1.6)]


def test_a_corrupt_video_is_refused_and_a_cut_off_one_ends_with_an_error(live):
    clip = video(a_fall())
    assert refusal(live.post("/v1/video", content=clip[:-900])) == (400, "corrupt_image")
    assert refusal(live.post("/v1/video", content=b"#EXTM3U\n")) == (415, "unsupported_format")
    assert refusal(live.post("/v1/video")) == (400, "missing_image")

    clip = video(a_fall(), "matroska")
    *replies, last = lines(live.post("/v1/video", content=clip[: len(clip) * 2 // 3]))
    assert len(replies) > 3
    assert last["error"]["code"] == "corrupt_image"


def test_a_client_that_leaves_stops_the_work_and_frees_the_disk(live):
    clip = video([(n / 5, painted(SIZE).reduce(2)) for n in range(1500)])
    before = live.metric("gateway_batch_size_sum")

    with live.stream("POST", "/v1/video", content=clip) as response:
        assert json.loads(next(response.iter_lines()))["frame"] == 0

    eventually(lambda: live.metric("gateway_streams") == 0)
    assert live.metric("gateway_batch_size_sum") - before < 500
    descriptors = Path(f"/proc/{live.process.pid}/fd").iterdir()
    assert not [
        fd for fd in descriptors if int(fd.name) > 2 and fd.exists() and "/#" in str(fd.readlink())
    ]


@pytest.mark.parametrize(("name", "expected"), [("s1_fall_13", ["fall"]), ("s1_adl_16", [])])
def test_real_clips_on_our_own_nets(api, name, expected):
    clip = shared("falls", f"{name}.mp4").read_bytes()
    replies = lines(api.post("/v1/video?features=bodies,furniture&fps=3", content=clip))
    assert [kind for kind, _, _ in events(replies)] == expected


def test_a_face_keeps_its_id_through_a_turn_and_a_fall(api):
    clip = shared("falls", "s2_fall_12.mp4").read_bytes()
    *replies, _ = lines(api.post("/v1/video?features=emotions", content=clip))
    assert {face["track_id"] for reply in replies for face in reply["faces"]} == {1}


def test_a_new_stream_takes_up_an_alarm_and_a_message_closes_it(live):
    empty = saved(painted(SIZE))
    with Client(live.url) as client, client.stream(open_alarms="0.25,0.5,0.75,0.75") as stream:
        (alarm,) = stream.analyze(empty, 5000).open_alarms
        assert stream.analyze(empty, 9000).open_alarms == [alarm]
        stream.close_alarm(alarm.track_id)
        reply = stream.analyze(empty, 9001)
    assert (alarm.track_id, alarm.box.x1) == (1, SIZE[0] / 4)
    assert ([c.reason for c in reply.closed_alarms], reply.open_alarms) == (["closed_by_hand"], [])
