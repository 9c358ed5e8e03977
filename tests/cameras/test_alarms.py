"""A room's alarms, against the gateway's own tracker, with no time spent waiting."""

import json
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.cameras.alarms.open_alarms import Alarms
from gateway.cameras.alarms.room import People, Room, remove_room
from gateway.cameras.config import Config
from gateway.cameras.delivery.reports import Reports
from gateway.cameras.gateway_stream import GatewayStream, Unavailable
from gateway.client import Client
from gateway.imaging.picture import Picture
from gateway.results import Analysis, Box, Emotion, FrameAnalysis, TrackedFace
from gateway.tracking.background import glimpse_of
from gateway.tracking.options import StreamOptions
from gateway.tracking.scene import Scene
from tests.support.homes import ALARM_EVENTS, of_type
from tests.support.images import painted, saved
from tests.support.videos import LYING, SIZE, STANDING

ELSEWHERE, IN_BED = (0, 180, 190, 250), (440, 100, 700, 170)
BED = {"name": "bed", "kind": "rest", "corners": [[0.6, 0.2], [1, 0.2], [1, 0.5], [0.6, 0.5]]}


def analysis(boxes):
    unknown = dict.fromkeys(("joints", "action", "type"))
    wide = [x2 - x1 > y2 - y1 for x1, y1, x2, y2 in boxes]
    bodies = [
        {"box": Box.of(*box), "score": 0.9, "fall": {"fallen": down, "score": down}, **unknown}
        for box, down in zip(boxes, wide, strict=True)
    ]
    return Analysis(
        request_id="",
        model={"name": "", "version": "1"},
        image={"width": SIZE[0], "height": SIZE[1], "format": "jpeg"},
        faces=None,
        bodies=bodies,
        furniture=None,
        truncated=False,
        warnings=[],
    )


class Told(Reports):
    def report(self, camera, record, events):
        self.outbox.add(camera, record, events)
        self.events += [json.loads(event.text) for event in events]


class Play:
    def __init__(self, folder=None):
        keys = {"state": folder and "state", "cameras": {"hall": {"source": 0, "zones": [BED]}}}
        self.config, self.events, self.reports = Config.of(keys, folder, str), [], None
        self.restart_watch()

    def close(self):
        self.reports.close()

    def restart_watch(self):
        if self.reports:
            self.close()
        self.reports, self.time_s = Told(self.config, close_alarms=None), 0
        self.reports.events = self.events
        self.room = Room("hall", self.config.cameras["hall"], self.reports, lambda: 0, None)
        self.restart_gateway()

    def restart_gateway(self):
        self.scene = None

    def show(self, seconds, *boxes, seen=None, step_s=0.25):
        picture = Picture(np.asarray(painted(SIZE, bodies=boxes)), *SIZE, "video")
        found = analysis(boxes if seen is None else seen)
        if is_new := self.scene is None:
            handed = ",".join(self.room.hand_over_alarms())
            options = StreamOptions.parse({"zones": [BED], "open_alarms": handed})
            self.scene = Scene(options, found.image, self.time_s, by_shape=False)
        for _ in range(round(seconds / step_s)):
            self.time_s += step_s
            update = vars(self.scene.advance(found, self.time_s, glimpse_of(picture.pixels)))
            reply = FrameAnalysis(**vars(found) | update, frame=1, time_s=self.time_s, dropped=0)
            for track_id in self.room.see(reply, picture, tracks_are_new=is_new):
                self.scene.close_alarm(track_id)
            is_new = False

    def fall(self):
        self.show(1, STANDING)
        self.show(4, LYING)

    def story(self):
        """Each alarm event, with its alarm's number."""
        events = of_type(self.events, *ALARM_EVENTS)
        numbers = list(dict.fromkeys(event["alarm_id"] for event in events))
        return [f"{e.get('reason', e['type'])} {numbers.index(e['alarm_id']) + 1}" for e in events]


@pytest.fixture
def play(tmp_path):
    with closing(Play(tmp_path)) as play:
        play.fall()
        yield play


@pytest.mark.parametrize("restart", ["restart_watch", "restart_gateway"])
@pytest.mark.parametrize(
    ("steps", "story"),
    [
        ([(25, LYING), (3, STANDING)], ["on_floor 1", "recovered 1"]),
        ([(2, LYING), (3, STANDING)], ["recovered 1"]),
        ([(3, STANDING)], []),  # it may be a carer, over someone who is not found
        ([(15, LYING, (420, 20, 500, 290))], []),  # a carer is not the one who got up
        ([(40, ELSEWHERE)], ["on_floor 2"]),
        ([(40, IN_BED)], []),
        ([(90,)], []),
    ],
)
def test_an_alarm_keeps_its_id_through_a_restart_and_ends_only_when_they_are_up(
    play, restart, steps, story
):
    getattr(play, restart)()
    for step in steps:
        play.show(*step, step_s=1)

    assert play.story() == ["fall 1", *story]
    (reset,) = of_type(play.events, "tracks_reset")
    fall = of_type(play.events, "fall")[0]
    assert (reset["open_alarms"], reset["alarm_ids"]) == ([fall["track_id"]], [fall["alarm_id"]])


@pytest.mark.parametrize("carer", [[], [(460, 60, 540, 360)]])
def test_someone_whom_the_detector_no_longer_finds_keeps_their_alarm(play, carer):
    play.restart_watch()
    play.show(600, LYING, *carer, seen=carer, step_s=20)
    assert play.story() == ["fall 1"]


def test_someone_still_down_after_the_button_raises_a_new_alarm(play):
    play.room.close_alarms()
    play.show(20, LYING, step_s=1)
    play.room.close_alarms()
    play.show(3, STANDING)
    assert play.story() == ["fall 1", "closed_by_hand 1", "on_floor 2", "closed_by_hand 2"]


def test_a_removed_cameras_alarm_is_closed(play):
    for _ in range(2):
        play.restart_watch()
        remove_room("hall", play.reports)
    assert play.story() == ["fall 1", "camera_removed 1"]


def test_a_fault_gets_its_cure_after_a_restart(play):
    play.room.set_fault("source", "unplugged")
    play.restart_watch()
    play.room.set_fault("source", None)
    assert [event["type"] for event in play.events[-2:]] == ["source_lost", "source_restored"]


def test_a_flapping_camera_is_lost_until_it_has_been_steady_for_a_minute(play):
    play.room = Room("hall", play.config.cameras["hall"], play.reports, lambda: play.time_s, None)
    for play.time_s in range(200):
        play.room.set_fault(
            "source", "gone" if play.time_s < 100 and play.time_s % 3 == 0 else None
        )
    told = of_type(play.events, "source_lost", "source_restored")
    assert [event["time_s"] for event in told] == [0, 1, 3, 4, 6, 159]


def test_fall_is_unknown_for_a_dead_camera_unless_an_alarm_is_open(play):
    shown = []
    play.reports.show = lambda _, sensors: shown.append(sensors["fall"])
    play.room.set_fault("source", "gone")
    play.room.close_alarms()
    play.room.set_fault("source", None)
    assert shown == [True, None, False]


@pytest.mark.parametrize(("tracks", "ends"), [([1], []), ([1, 2], ["merged"])])
def test_a_merged_track_closes_its_alarm_only_if_the_other_has_one(tracks, ends):
    alarms, open_ = Alarms([]), [{"track_id": n, "box": Box.of(*LYING)} for n in (1, 2)]

    def follow(**said):
        empty = vars(analysis([])) | {"frame": 0, "time_s": 0, "dropped": 0, "events": []}
        return list(alarms.follow(FrameAnalysis(**empty | said, open_alarms=open_)))

    follow(events=[{"type": "fall", "track_id": n, "time_s": 0, "score": 1} for n in tracks])
    drafts = follow(closed_alarms=[{"track_id": 1, "reason": "merged", "merged_into": 2}])
    follow(events=[{"type": "on_floor", "track_id": 2, "time_s": 0, "score": 1}])

    assert [fields["reason"] for _, fields in drafts] == ends
    assert [alarm.track_id for alarm in alarms.open.values()] == [2]


SHOWN = st.lists(st.sampled_from([STANDING, LYING, ELSEWHERE, IN_BED]), max_size=2, unique=True)


@settings(max_examples=25)
@given(st.lists(SHOWN | st.sampled_from(["restart", "button"]), max_size=6))
def test_whatever_happens_each_alarm_ends_exactly_once(steps):
    with closing(Play()) as play:
        play.show(12, LYING, ELSEWHERE, step_s=6)
        for step in [*steps, "restart"]:
            if step == "restart":
                play.restart_gateway()
            elif step == "button":
                play.room.close_alarms()
            else:
                play.show(24, *step, step_s=8)
        play.show(60, step_s=20)
        play.room.close_alarms()

    events = of_type(play.events, *ALARM_EVENTS)
    for alarm_id in {event["alarm_id"] for event in events}:
        *raised, end = (event["type"] for event in events if event["alarm_id"] == alarm_id)
        assert set() < set(raised) <= {"fall", "on_floor"}
        assert end in ("recovered", "alarm_closed")


def test_a_new_connection_is_noticed_though_its_first_frame_fails(live):
    frame = saved(painted(SIZE), "JPEG")
    with Client(live.url) as client, closing(GatewayStream(client, dict)) as gateway_stream:
        with pytest.raises(Unavailable):
            gateway_stream.analyze(b"not a picture", 0)
        assert [gateway_stream.analyze(frame, time_s)[1] for time_s in (1, 2)] == [True, False]


def test_an_emotion_is_reported_at_first_and_when_another_holds():
    people, reported = People(None), []
    for step, label in enumerate("aabaabbbb"):
        emotion = Emotion(label=label, scores={}, valence=None, arousal=None, action_units=None)
        box = Box.of(*STANDING)
        face = TrackedFace(box=box, score=1, landmarks=None, emotion=emotion, track_id=1)
        said = {"faces": [face], "frame": step, "time_s": step / 4, "dropped": 0, "events": []}
        drafts = people.follow(FrameAnalysis(**vars(analysis([])) | said))
        reported += [(step, fields["emotion"]["label"]) for _, fields in drafts]
    assert reported == [(0, "a"), (8, "b")]
