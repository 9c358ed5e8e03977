"""How alarms start and end when people are hidden, doubled or asleep. The room is painted."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.tracking import descent
from gateway.tracking.background import glimpse_of
from gateway.tracking.people import Closer
from tests.tracking.test_scene import BED, FLOOR, ON_BED, SQUAT, STAND, frame, new_scene

DOUBLE, ELSEWHERE = (210, 335, 400, 400), (500, 100, 580, 400)


def room(*people):
    pixels = np.full((405, 720, 3), 170, np.uint8)
    for shade, (x1, y1, x2, y2) in enumerate(people):
        pixels[y1:y2, x1:x2] = 20 + 80 * shade
    return glimpse_of(pixels)


def updates(*stages, beds=(), fps=5):
    """Each stage is seconds, the boxes that are found, and those that are really there."""
    scene = new_scene()
    frames = [stage[1:] for stage in stages for _ in range(round(stage[0] * fps))]
    return [
        scene.advance(frame(found, beds), n / fps, room(*there))
        for n, (found, there) in enumerate(frames)
    ]


def seen(seconds, *people):
    return seconds, people, people


def events(replies):
    return [(event.type, event.track_id) for reply in replies for event in reply.events]


def open_alarms(replies):
    """It fails if an alarm ends that never began."""
    alarms = set()
    for reply in replies:
        for closed in reply.closed_alarms:
            alarms.remove(closed.track_id)
            alarms |= {closed.merged_into} - {None}
        for event in reply.events:
            (alarms.remove if event.type == "recovered" else alarms.add)(event.track_id)
    return alarms


def test_a_fall_that_the_detector_never_sees_shows_in_the_pixels():
    assert events(updates(seen(2), seen(2, STAND), (4, [], [FLOOR]))) == [("fall", 1)]


def test_someone_who_is_missed_while_still_standing_has_not_fallen():
    assert events(updates(seen(2), seen(2, STAND), (30, [], [STAND]))) == []


def test_a_fall_that_ends_curled_up_counts():
    assert events(updates(seen(2, STAND), seen(4, (290, 290, 400, 400)))) == [("fall", 1)]


def test_a_bystander_is_no_recovery():
    replies = updates(seen(2), seen(2, STAND), seen(3, FLOOR), (25, [STAND], [FLOOR, STAND]))
    assert events(replies) == [("fall", 1), ("on_floor", 1)]


def test_someone_boxed_twice_gets_up_with_no_alarm_left_open():
    replies = updates(seen(2, STAND), (25, [FLOOR, DOUBLE], [FLOOR]), seen(3, STAND))
    assert events(replies) == [("fall", 1), ("on_floor", 1), ("recovered", 1)]
    assert open_alarms(replies) == set()


def test_an_alarm_never_ends_because_nobody_is_seen_and_is_never_evicted():
    scene, times = new_scene(), [*np.arange(0, 6, 0.2), *range(100, 9000, 500)]
    found = ([STAND] if time < 2 else [FLOOR] if time < 6 else [] for time in times)
    replies = [scene.advance(frame(b), time) for b, time in zip(found, times, strict=True)]
    crowd = [(x, y, x + 4, y + 9) for x in range(0, 700, 14) for y in range(0, 200, 20)]
    replies.append(scene.advance(frame(crowd), 9000))

    assert events(replies) == [("fall", 1), ("on_floor", 1)]
    assert open_alarms(replies) == {alarm.track_id for alarm in replies[-1].open_alarms} == {1}
    scene.close_alarm(1)
    last = scene.advance(frame(), 9001)
    assert ([c.reason for c in last.closed_alarms], last.open_alarms) == (["closed_by_hand"], [])


def test_someone_who_falls_on_another_raises_their_own_event():
    beside = (290, 320, 600, 400)
    replies = updates(seen(2, STAND, ELSEWHERE), seen(8, FLOOR, ELSEWHERE), seen(4, FLOOR, beside))
    assert events(replies) == [("fall", 1), ("fall", 2)]


def looking_closer(*stages, fps=5):
    """Each stage is seconds, the first look's boxes, a closer look's, and what is really there."""
    scene, replies, looked_at = new_scene(looks_closer=True), [], []
    frames = [stage[1:] for stage in stages for _ in range(round(stage[0] * fps))]
    for n, (first, closer, there) in enumerate(frames):
        looks = scene.looks(frame(first), n / fps)
        looked_at += [n / fps] * len(looks)
        rows = range(len(closer) if looks else 0)
        found = frame(closer if rows else first)
        replies.append(scene.advance(found, n / fps, room(*there), Closer(looks, rows)))
    return [kind for kind, _ in events(replies)], looked_at


EMPTY, UPRIGHT = (2, [], [], []), (2, [STAND], [STAND], [STAND])


@pytest.mark.parametrize("fps", [1, 5])
@pytest.mark.parametrize(
    ("then", "raised"),
    [
        (([FLOOR], [FLOOR], [FLOOR]), ["fall", "on_floor"]),
        (([], [FLOOR], [FLOOR]), ["fall", "on_floor"]),
        (([], [], [FLOOR]), ["fall", "on_floor"]),
        (([FLOOR], [], []), []),
        (([FLOOR], [STAND], [STAND]), []),
        (([], [STAND], [STAND]), []),
        (([], [], []), []),
    ],
    ids=["seen", "seen closer", "only pixels", "a thing", "upright", "missed upright", "gone"],
)
def test_an_alarm_needs_more_than_one_nets_box(then, raised, fps):
    assert looking_closer(EMPTY, UPRIGHT, (36, *then), fps=fps)[0] == raised


def test_closer_looks_are_rare():
    _, looked_at = looking_closer(
        (10, [], [], []), (10, [STAND], [STAND], [STAND]), (40, [], [], [])
    )
    assert looked_at[:2] == [0, 20]
    assert len(looked_at) < 6
    _, looked_at = looking_closer(EMPTY, UPRIGHT, (60, [], [STAND], [STAND]))
    assert 5 < len(looked_at) < 16


def test_someone_who_walks_about_on_a_camera_on_its_side_is_not_on_the_floor():
    scene = new_scene()
    tops = ((time, 170 + 150 * np.sin(time / 2)) for time in np.arange(0, 60, 0.5))
    replies = (scene.advance(frame([(200, y, 380, y + 60)]), time) for time, y in tops)
    assert "on_floor" not in dict(events(replies))


def test_a_change_of_resolution_is_neither_a_fall_nor_hides_one():
    for then, raised in ((STAND, []), (FLOOR, [("fall", 1)])):
        scene, large = new_scene(), frame([np.multiply(then, 2)])
        large.image = large.image.model_copy(update={"width": 1440, "height": 810})
        seen = [frame([STAND])] * 10 + [large] * 20
        assert events(scene.advance(each, n / 5) for n, each in enumerate(seen)) == raised


PLACES = st.sampled_from([STAND, SQUAT, FLOOR, DOUBLE, ELSEWHERE, (420, 330, 700, 400)])


@given(st.lists(st.tuples(st.sampled_from([0.4, 2, 5]), st.lists(PLACES, max_size=3)), max_size=8))
def test_the_events_tell_which_alarms_are_open(stages):
    scene, replies = new_scene(), []
    start = [(2, [STAND, ELSEWHERE]), (3, [FLOOR, ELSEWHERE])]
    frames = [found for seconds, found in start + stages for _ in range(round(seconds * 2.5))]
    replies += [scene.advance(frame(found), n / 2.5) for n, found in enumerate(frames)]
    replies += [scene.advance(frame(), 4000 + n) for n in range(5)]
    assert events(replies)[0] == ("fall", 1)
    assert open_alarms(replies) == {alarm.track_id for alarm in replies[-1].open_alarms}


def test_someone_asleep_as_the_stream_opens_raises_nothing_until_they_fall_out():
    assert events(updates(seen(40, ON_BED), beds=[BED])) == []
    assert events(updates(seen(40, ON_BED), seen(3, FLOOR), beds=[BED])) == [("fall", 1)]


def test_someone_on_the_floor_as_the_stream_opens_is_reported_even_if_it_passes_for_a_bed():
    for bed in (BED, (190, 310, 520, 405)):
        assert events(updates(seen(25, FLOOR), beds=[bed])) == [("on_floor", 1)]


def test_the_work_for_a_frame_does_not_grow_with_the_frame_rate(monkeypatch):
    compared, drop = [], descent._drop
    monkeypatch.setattr(descent, "_drop", lambda *pair: compared.append(pair) or drop(*pair))
    counts = []
    for fps in (20, 200):
        updates(seen(4, STAND), fps=fps)
        counts.append(len(compared) - sum(counts))
    assert counts[1] < 3 * counts[0]


SEATED, CURLED = (290, 215, 410, 400), (290, 290, 400, 400)


def looked_closely(*stages, **options):
    """The kinds of event, and the last reply. A stage that is a number closes that alarm."""
    scene, kinds, count = new_scene(looks_closer=True, **options), [], 0
    for stage in stages:
        if isinstance(stage, int):
            scene.close_alarm(stage)
            continue
        seconds, found, there = stage
        for _ in range(round(seconds * 5)):
            looks = scene.looks(frame(found), time := count / 5)
            closer = Closer(looks, range(len(found) if looks else 0))
            reply = scene.advance(frame(found), time, room(*there), closer)
            kinds, count = kinds + [event.type for event in reply.events], count + 1
    return kinds, reply


@pytest.mark.parametrize(
    "stages",
    [
        [(4, [STAND], [FLOOR, STAND]), (5, [], [FLOOR])],
        [(5, [], [FLOOR]), seen(1, (200, 300, 330, 370)), seen(5, (230, 270, 350, 400))],
    ],
    ids=["a carer stands there", "they sit up under another track"],
)
def test_an_alarm_from_before_a_restart_stays_open(stages):
    place = ",".join(map(str, np.array(FLOOR) / [720, 405, 720, 405]))
    kinds, reply = looked_closely(*stages, open_alarms=place)
    assert "recovered" not in kinds
    assert len(reply.open_alarms) == 1


def test_an_alarm_that_only_pixels_confirm_is_where_they_lie():
    kinds, reply = looked_closely(seen(2), seen(2, STAND), (6, [], [FLOOR]))
    assert kinds == ["fall"]
    assert reply.open_alarms[0].box.corners == pytest.approx(FLOOR, abs=15)


def test_a_second_fall_raises_an_alarm_after_the_first_was_closed_by_hand():
    stages = seen(2, STAND), seen(25, FLOOR), 1, seen(20, SEATED), seen(25, FLOOR)
    assert looked_closely(*stages)[0] == ["fall", "on_floor"] * 2


def test_a_passer_by_does_not_end_an_alarm():
    passing = (0.4, [(290, 200, 400, 400)], [CURLED])
    fallen = seen(2), seen(2, STAND), seen(5, CURLED), (5, [], [CURLED])
    assert looked_closely(*fallen, passing, (5, [], [CURLED]))[0] == ["fall"]


def test_a_shift_over_the_edge_of_a_rest_zone_does_not_end_an_alarm():
    stages = seen(2, STAND), seen(5, FLOOR), seen(8, (215, 330, 515, 400))
    assert looked_closely(*stages, rest_zone="355,200,700,405")[0] == ["fall"]
