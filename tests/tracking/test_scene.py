"""Scripted tracks, for what the clips lack. A person here is 300 pixels tall."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.results import Analysis
from gateway.tracking.options import StreamOptions
from gateway.tracking.scene import Scene

STAND, SIT = (300, 100, 380, 400), (290, 190, 410, 400)
BEND, SQUAT = (300, 220, 470, 400), (290, 250, 410, 400)
FLOOR, FLOOR_SIT = (200, 330, 500, 400), (280, 270, 400, 400)
BED, ON_BED, BESIDE_BED = (180, 180, 540, 370), (210, 200, 510, 260), (570, 100, 650, 400)
GONE = None


def box(corners):
    return dict(zip(("x1", "y1", "x2", "y2"), map(float, corners), strict=True))


def frame(bodies=(), furniture=(), faces=()):
    def body(corners):
        lying = 0.95 if corners[2] - corners[0] > 1.3 * (corners[3] - corners[1]) else 0.05
        action = {"label": "lying" if lying > 0.5 else "sitting", "scores": {"lying": lying}}
        fall = {"fallen": lying > 0.5, "score": lying}
        return {
            "box": box(corners),
            "score": 0.9,
            "joints": None,
            "action": action,
            "fall": fall,
            "type": None,
        }

    return Analysis(
        request_id="",
        model={"name": "", "version": ""},
        image={"width": 720, "height": 405, "format": ""},
        faces=list(faces),
        bodies=[body(corners) for corners in bodies],
        furniture=[
            {"box": box(c), "score": 0.99, "label": "bed", "corners": None} for c in furniture
        ],
        truncated=False,
        warnings=[],
    )


def new_scene(*, by_shape=True, looks_closer=False, image=None, **options):
    options, image = StreamOptions(**options), image or frame().image
    return Scene(options, image, 0, by_shape=by_shape, looks_closer=looks_closer)


def play(script, *, fps=5, beds=lambda time: [], zones=(), zoom=1, by_shape=True):
    """`script` maps seconds to boxes, with even movement between them. Gives (type, time)s."""
    scene = new_scene(by_shape=by_shape, rest_zone=np.ravel(zones).tolist())
    times, events = sorted(script), []
    for time in np.arange(0, times[-1], 1 / fps):
        start = max(t for t in times if t <= time)
        end = times[times.index(start) + 1]
        here, there = script[start], script[end] or script[start]
        share = (time - start) / (end - start)
        bodies = [(np.array(here) * (1 - share) + np.array(there) * share) * zoom] if here else []
        events += scene.advance(frame(bodies, beds(time)), time).events
    assert len({event.track_id for event in events}) <= 1
    return [(event.type, event.time_s) for event in events]


def play_frames(frames):
    """`frames` maps seconds to all the boxes found then. Gives (type, track id)s."""
    scene = new_scene()
    events = [
        e for time, bodies in frames.items() for e in scene.advance(frame(bodies), time).events
    ]
    return [(event.type, event.track_id) for event in events]


def kinds(events):
    return [kind for kind, _ in events]


@given(
    fps=st.floats(2, 30),
    zoom=st.floats(0.2, 8),
    start=st.sampled_from([STAND, SIT]),
    by_shape=st.booleans(),
)
def test_a_fall_is_one_event_at_any_frame_rate_and_size(fps, zoom, start, by_shape):
    script = {0: start, 2: start, 2.8: FLOOR, 9: FLOOR}
    ((kind, time),) = play(script, fps=fps, zoom=zoom, by_shape=by_shape)
    assert kind == "fall"
    assert 3 < time < 5


@pytest.mark.parametrize("fps", [3, 10])
@pytest.mark.parametrize(
    "script",
    [
        {0: STAND, 2: STAND, 2.5: SIT, 30: SIT},
        {0: STAND, 2: STAND, 2.5: BEND, 6: BEND, 7: STAND, 30: STAND},
        {0: STAND, 2: STAND, 2.5: SQUAT, 30: SQUAT},
        {0: STAND, 2: STAND, 2.6: FLOOR, 2.9: FLOOR, 3.5: STAND, 30: STAND},
        {0: STAND, 2: (660, 100, 720, 400), 2.1: GONE, 40: GONE},
        {0: GONE, 2: FLOOR, 2.1: GONE, 40: GONE},
    ],
    ids=["sitting", "bending", "squatting", "a stumble", "leaving", "one stray box"],
)
def test_daily_life_raises_nothing(script, fps):
    assert play(script, fps=fps) == []


@pytest.mark.parametrize(
    "script",
    [
        {0: STAND, 2: STAND, 6: FLOOR, 40: FLOOR},
        {0: STAND, 1: STAND, 1.6: SQUAT, 4: SQUAT, 6: FLOOR, 40: FLOOR},
    ],
    ids=["slowly", "by way of a quick squat"],
)
def test_lying_down_on_purpose_is_no_fall_but_staying_down_is_reported(script):
    ((kind, time),) = play(script)
    assert kind == "on_floor"
    assert 24 < time < 26.1


def test_each_fall_clears_when_the_person_gets_up():
    script = {
        0: STAND,
        2: STAND,
        2.6: FLOOR,
        30: FLOOR,
        33: STAND,
        40: STAND,
        40.6: FLOOR,
        45: FLOOR,
    }
    assert kinds(play(script)) == ["fall", "on_floor", "recovered", "fall"]


def test_sitting_up_on_the_floor_is_not_recovering():
    script = {0: STAND, 2: STAND, 2.6: FLOOR, 6: FLOOR, 8: FLOOR_SIT, 30: FLOOR_SIT}
    assert kinds(play(script)) == ["fall", "on_floor"]


def test_a_fallen_track_that_is_lost_stays_fallen():
    script = {0: STAND, 2: STAND, 2.6: FLOOR, 3: GONE, 300: FLOOR, 302: STAND, 305: STAND}
    assert kinds(play(script)) == ["fall", "on_floor", "recovered"]


def test_a_bed_seen_beforehand_excuses_lying_but_not_falling_out():
    script = {0: BESIDE_BED, 2: BESIDE_BED, 2.8: ON_BED, 60: ON_BED, 60.5: FLOOR, 65: FLOOR}
    ((kind, time),) = play(script, beds=lambda time: [BED])
    assert (kind, time > 60) == ("fall", True)


def test_a_bed_seen_only_under_the_person_excuses_nothing():
    script, mat = {0: STAND, 2: STAND, 2.6: FLOOR, 30: FLOOR}, (150, 300, 560, 460)
    assert kinds(play(script, beds=lambda time: [mat] if time > 2.5 else [])) == [
        "fall",
        "on_floor",
    ]


def test_one_odd_frame_before_a_fallen_person_is_lost_silences_nothing():
    script = {0: STAND, 2: STAND, 2.6: FLOOR, 2.9: FLOOR, 2.95: FLOOR_SIT, 3.1: GONE, 40: GONE}
    assert kinds(play(script)) == ["fall", "on_floor"]


def test_walking_out_at_the_bottom_is_no_fall():
    scene, events = new_scene(), []
    for time in np.arange(0, 40, 0.2):
        top = 100 + max(time - 2, 0) * 200
        analysis = frame([(300, top, 400, 405)] if top < 330 else [])
        events += scene.advance(analysis, time).events
    assert events == []


@pytest.mark.parametrize(
    ("at_the_edge", "trailing_leg"),
    [((0, 100, 80, 400), (0, 290, 60, 400)), ((640, 100, 720, 400), (660, 290, 720, 400))],
)
def test_walking_out_at_the_side_is_no_fall(at_the_edge, trailing_leg):
    assert play({0: STAND, 3: at_the_edge, 3.4: trailing_leg, 3.7: GONE, 40: GONE}) == []


def test_a_fall_at_the_side_is_still_a_fall():
    curled = (0, 290, 130, 400)
    assert kinds(play({0: STAND, 3: (0, 100, 80, 400), 3.4: curled, 8: curled})) == ["fall"]


def test_shifting_about_on_the_floor_is_no_fall():
    lower = (200, 375, 500, 445)
    assert play({0: STAND, 2: STAND, 6: FLOOR, 16: FLOOR, 16.6: lower, 20: lower}) == []


def test_an_old_alarm_on_the_same_spot_does_not_swallow_a_new_fall():
    scene, events = new_scene(), []
    for time in np.arange(0, 20, 0.2):
        walking_in = (20 + (time - 12) * 70, 100, 100 + (time - 12) * 70, 400)
        bodies = (
            [STAND]
            if time < 2
            else []
            if 5 < time < 12
            else [walking_in]
            if 12 <= time < 16
            else [FLOOR]
        )
        events += scene.advance(frame(bodies), time).events
    assert [(event.type, event.track_id) for event in events] == [("fall", 1), ("fall", 2)]


def test_a_fall_counts_when_the_track_slips_onto_a_stray_box():
    arm = (300, 290, 350, 380)
    frames = {
        time: [(250, 100, 430, 400)] if time < 2 else [arm] if time < 2.5 else [FLOOR, arm]
        for time in np.arange(0, 6, 0.2)
    }
    assert kinds(play_frames(frames)) == ["fall"]


def test_a_track_follows_the_whole_body_and_not_a_nearer_limb():
    toppling, leg, flat = (240, 190, 420, 400), (290, 290, 370, 400), (110, 320, 360, 400)
    frames = {0: [SIT], 0.3: [SIT], 0.6: [toppling], 0.9: [flat, leg], 1.5: [flat], 2.1: [flat]}
    assert play_frames(frames) == [("fall", 1)]


def test_a_body_that_is_seen_in_halves_for_a_moment_keeps_its_track():
    head, legs, whole = (210, 220, 310, 350), (320, 210, 510, 400), (210, 250, 530, 400)
    frames = {time / 10: [ON_BED] for time in range(10)} | {1: [head], 1.1: [head, legs]}
    frames |= {time / 10: [whole] for time in range(12, 20)}
    assert play_frames(frames) == [("fall", 1)]


def test_two_tracks_that_swap_a_body_and_its_limb_raise_one_alarm():
    arm, trunk, leg = (310, 300, 370, 390), (300, 330, 460, 400), (380, 335, 430, 395)
    frames = {time / 5: [(250, 100, 430, 400)] for time in range(5)}
    frames |= {1: [arm], 1.2: [trunk, arm], 1.4: [trunk, arm], 1.6: [FLOOR, leg], 1.8: [FLOOR, leg]}
    frames |= {time / 5: [FLOOR] for time in range(10, 25)}
    assert play_frames(frames) == [("fall", 1)]


def test_a_fall_counts_when_its_track_ends_on_a_limb_of_the_body():
    entering, near, arm = (0, 0, 150, 480), (80, 0, 340, 480), (70, 320, 150, 440)
    frames = {0: [entering], 0.4: [near], 0.8: [near], 1.1: [(70, 280, 350, 480)], 1.2: [arm]}
    frames |= {time / 10: [(80, 320, 340, 480), arm] for time in range(13, 17)}
    frames |= {time / 10: [(50, 330, 330, 480)] for time in range(17, 35)}
    assert kinds(play_frames(frames)) == ["fall"]


def test_a_fall_out_of_bed_counts_when_the_body_is_missed_on_the_way_down():
    frames = {time / 5: [ON_BED] for time in range(5)}
    assert play_frames(frames | {1: [], 1.4: [FLOOR], 1.7: [FLOOR], 2: [FLOOR]}) == [("fall", 1)]


@pytest.mark.parametrize(
    ("last_seen", "found_at", "events"),
    [((290, 170, 400, 400), 3.2, [("fall", 1)]), (STAND, 3.2, []), (SIT, 3.5, [])],
    ids=["dropping", "standing", "seated, and on the floor much later"],
)
def test_someone_lost_and_then_found_on_the_floor_fell_if_last_seen(last_seen, found_at, events):
    frames = {0: [STAND], 0.3: [STAND], 0.6: [last_seen], 1: [], 1.8: []}
    assert play_frames(frames | {found_at + n / 3: [FLOOR] for n in range(6)}) == events


def test_a_floor_that_is_called_a_bed_while_someone_stands_on_it_excuses_nothing():
    script, floor = {0: STAND, 2: STAND, 2.6: FLOOR, 9: FLOOR}, (0, 320, 700, 440)
    assert kinds(play(script, beds=lambda time: [floor])) == ["fall"]


def test_rest_zones_override_detection():
    script = {0: BESIDE_BED, 2: BESIDE_BED, 2.8: ON_BED, 30: ON_BED}
    assert play(script, zones=[BED]) == []
    assert kinds(play(script, beds=lambda time: [BED], zones=[(0, 0, 50, 50)])) == ["on_floor"]


def test_two_boxes_on_one_fallen_person_raise_one_alarm():
    doubled = [FLOOR, (210, 335, 400, 400)]
    frames = {time: [STAND] if time < 2 else doubled for time in np.arange(0, 30, 0.2)}
    assert kinds(play_frames(frames)) == ["fall", "on_floor"]


@pytest.mark.parametrize("fps", [3, 5, 15])
def test_ids_survive_two_people_crossing_with_one_hidden_for_a_second(fps):
    scene, ids = new_scene(), {"right": set(), "left": set()}
    for time in np.arange(0, 6, 1 / fps):
        people = {"right": (20 + 100 * time, 100, 100 + 100 * time, 400)}
        if not 2.5 < time < 3.5:
            people["left"] = (620 - 100 * time, 100, 700 - 100 * time, 400)
        names = sorted(people, key=people.get)
        for name, body in zip(
            names, scene.advance(frame([people[n] for n in names]), time).bodies, strict=True
        ):
            ids[name].add(body.track_id)
    assert ids == {"right": {1}, "left": {2}}


def test_emotions_are_smoothed_along_a_track():
    def face(happy):
        scores = {"neutral": 1 - happy, "happiness": happy}
        emotion = {
            "label": max(scores, key=scores.get),
            "scores": scores,
            "valence": happy,
            "arousal": None,
            "action_units": None,
        }
        return {
            "box": box((320, 110, 360, 160)),
            "score": 0.9,
            "landmarks": None,
            "emotion": emotion,
            "body_index": 0,
        }

    scene = new_scene()
    readings = [0, 0, 1, 0, 0, 1, 1, 1, 1]
    faces = [
        scene.advance(frame([STAND], faces=[face(r)]), n / 5).faces[0]
        for n, r in enumerate(readings)
    ]

    assert [face.emotion.label[0] for face in faces] == list("nnnnnnhhh")
    assert {face.track_id for face in faces} == {1}


@pytest.mark.parametrize(
    ("later", "shown", "ids"),
    [
        (4, [(100, 300, 140, 350)], [1]),
        (0.2, [(600, 100, 640, 150)], [2]),
        (30, [(100, 300, 140, 350)], [2]),
        (4, [(520, 100, 680, 300)], [2]),
        (2, [(100, 300, 140, 350), (320, 110, 360, 160)], [2, 1]),
    ],
    ids=["moved while unseen", "too far", "too late", "too large", "a second person"],
)
def test_a_face_that_shows_again_has_its_id_if_it_could_be_the_same(later, shown, ids):
    def faces(found):
        blank = {"score": 0.9, "landmarks": None, "emotion": None, "body_index": None}
        return frame(faces=[{"box": box(corners), **blank} for corners in found])

    scene = new_scene()
    scene.advance(faces([(320, 110, 360, 160)]), 0)
    assert [face.track_id for face in scene.advance(faces(shown), later).faces] == ids


def across_a_cut(before, after):
    """Each shot is 4 s of one box, or of a box and then another. Gives each frame's update."""
    scene, updates = new_scene(), []
    for start, shot in ((0, before), (4, after)):
        scene.cut()
        for n in range(20):
            updates.append(scene.advance(frame([shot[-1 if n > 5 else 0]]), start + n / 5))
    return scene, updates


def test_a_cut_ends_the_tracks_and_starts_no_fall():
    _, updates = across_a_cut([STAND], [FLOOR])
    assert [update.bodies[0].track_id for update in updates] == [1] * 20 + [2] * 20
    assert not [event for update in updates for event in update.events]


def test_nobody_in_another_shot_closes_an_alarm():
    scene, updates = across_a_cut([STAND, FLOOR], [STAND])
    assert [event.type for update in updates for event in update.events] == ["fall"]
    assert not [alarm for update in updates for alarm in update.closed_alarms]
    assert not scene.advance(frame(), 4000).closed_alarms
