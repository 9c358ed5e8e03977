import json

import numpy as np
import pytest

from gateway.errors import InvalidOption
from gateway.tracking.options import StreamOptions
from gateway.tracking.scene import Scene
from gateway.tracking.zones import zones_of
from tests.tracking.test_scene import BED, BESIDE_BED, FLOOR, ON_BED, STAND, frame


def marked(**options):
    return zones_of(StreamOptions.parse(options), frame().image)


def polygon(corners, kind="rest"):
    return json.dumps([{"name": "bed", "kind": kind, "corners": corners}])


def updates(stages, **options):
    """Each stage is seconds, and the boxes found throughout them."""
    scene = Scene(StreamOptions.parse(options), frame().image, 0, by_shape=True)
    frames = [bodies for seconds, bodies in stages for _ in range(round(seconds * 5))]
    return [scene.advance(frame(bodies), n / 5) for n, bodies in enumerate(frames)]


def test_a_polygon_holds_only_what_is_within_its_outline():
    (zone,) = marked(zones=polygon([[0, 0], [1, 0], [0, 1]]))
    found = np.array([[0, 0, 720, 405], [10, 10, 200, 100], [500, 300, 700, 400]])
    assert zone.shares_of(found) == pytest.approx([0.5, 1, 0], abs=0.04)


@pytest.mark.parametrize(
    ("zones", "words"),
    [
        (polygon([[0, 0], [300, 0], [0, 200]]), "shares of the picture"),
        (polygon([[0, 0], [1, 0], [0, 1], [0.8, 1]]), "in order"),
        (polygon([[0, 0], [0.5, 0.5], [1, 1]]), "around an area"),
        (polygon([[0, 0], [1, 1]]), "at least 3"),
        (polygon([[0, 0], [1, 0], [0, 1]], "bed"), "'rest' or 'ignore'"),
        ("[" * 5000, "zones"),
    ],
    ids=["pixels", "crossed", "a line", "two corners", "kind", "nested"],
)
def test_a_wrong_polygon_is_refused_with_the_cause(zones, words):
    with pytest.raises(InvalidOption, match=words):
        marked(zones=zones)


def test_someone_who_falls_in_front_of_a_screen_raises_the_alarm():
    played = updates([(2, [STAND]), (25, [FLOOR])], ignore_zone=[150, 300, 550, 405])
    assert [event.type for update in played for event in update.events] == ["fall", "on_floor"]
    assert not any(update.closed_alarms for update in played)


@pytest.mark.parametrize("unseen_s", [0, 700])
def test_leaving_a_rest_zone_is_told_once_even_after_a_night_under_the_duvet(unseen_s):
    rising = (400, 100, 520, 400)
    stages = [(4, [ON_BED]), (unseen_s, []), (1, [rising]), (3, [BESIDE_BED])]
    played = updates(stages, rest_zone=list(BED))
    assert [leaving.zone for update in played for leaving in update.zone_exits] == ["rest_zone_1"]
    assert all(update.occupied_zones == ["rest_zone_1"] for update in played[11:-20])
    assert played[-1].occupied_zones == []


def test_standing_in_front_of_a_bed_is_not_being_in_it():
    played = updates([(5, [STAND]), (3, [BESIDE_BED])], rest_zone=[180, 150, 540, 330])
    assert not any(update.occupied_zones or update.zone_exits for update in played)


def test_a_rectangle_may_be_written_in_shares():
    (zone,) = marked(rest_zone="0.1,0.4,0.5,1")
    assert zone.bounds == pytest.approx([72, 162, 360, 405])
