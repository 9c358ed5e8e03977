import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from gateway.errors import SetupError
from gateway.evaluation.labels import Labels
from gateway.evaluation.scores import Guess, Scoring
from gateway.results import Box
from tests.support.images import painted
from tests.support.service import command

BODY, UNSEEN = [300, 50, 100, 250], [20, 50, 100, 250]


def labelled(folder, boxes=(BODY, UNSEEN), name="a.png", category="Person", image=(), **more):
    (folder / "photos").mkdir(exist_ok=True)
    painted(bodies=[(300, 50, 400, 300)]).save(folder / "photos/a.png")
    keys = {
        "images": [{"id": 7, "file_name": name, **dict(image)}],
        "annotations": [{"image_id": 7, "category_id": 3, "bbox": box, **more} for box in boxes],
        "categories": [{"id": 3, "name": category}, {"id": 4, "name": "unused"}],
    }
    (folder / "labels.json").write_text(json.dumps(keys), "utf-8-sig")
    return folder / "labels.json"


def test_a_table_json_and_a_page(plain, tmp_path):
    asked = "evaluate", labelled(tmp_path, name="C:\\<b>\\a.png"), "--url", plain.url
    table = command(*asked, "--page", tmp_path / "worst.html")
    scores = json.loads(command(*asked, "--format", "json").stdout)["scores"]

    assert scores["1"]["boxes"] == {"person": approx({"ap": 0.505, "ap50": 0.505})}
    assert scores["1"]["joints"] is None
    assert table.stdout.splitlines()[1].split() == ["person", "0.505", "0.505"]
    page = (tmp_path / "worst.html").read_text()
    assert ("Version 1: 1 missed, 0 false" in page, "<b>" in page) == (True, False)
    assert "name another file" in command(*asked, "--page", tmp_path / "labels.json").stderr


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"name": "gone.png"}, "'gone.png' is not in"),
        ({"category": "forklift"}, "finds no 'forklift'"),
        ({"boxes": [[1, 2, 3]]}, "annotations.0.bbox"),
        ({"category_id": 9}, "category 9"),
        ({"image": {"width": 405, "height": 720}}, "was labelled at 405x720"),
    ],
)
def test_what_is_wrong_with_the_labels_is_named(plain, tmp_path, keys, words):
    result = command("evaluate", labelled(tmp_path, **keys), "--url", plain.url)
    assert (result.returncode, result.stdout, words in result.stderr) == (1, "", True)


@given(st.integers(0, 6), st.integers(0, 3))
def test_the_scores_and_mistakes_follow_from_what_was_found(tmp_path_factory, found, false):
    truth = [[100 * n, 0, 50, 90] for n in range(6)]
    points = np.c_[np.arange(17), np.arange(17) * 5, np.full(17, 2)].ravel().tolist()
    labels = Labels(labelled(tmp_path_factory.mktemp("labels"), truth, keypoints=points))
    guesses = [Guess("person", Box.of(x, 0, x + 50, 90), 0.9, points) for x, *_ in truth[:found]]
    guesses += [Guess("person", Box.of(0, 200, 50, 290), 0.6)] * false

    scoring = Scoring(labels, [guesses])

    scores, (mistakes,) = scoring.scores(), scoring.mistakes()
    assert (scores.mean.ap, scores.joints.ap) == approx((found / 6,) * 2, abs=0.01)
    assert (len(mistakes.missed), len(mistakes.false)) == (6 - found, false)


def test_a_missing_picture_is_not_taken_for_another_of_its_name(tmp_path):
    keys = json.loads((path := labelled(tmp_path, name="photos/a.png")).read_bytes())
    keys["images"].append({"id": 8, "file_name": "elsewhere/a.png"})
    path.write_text(json.dumps(keys))
    with pytest.raises(SetupError, match=r"'elsewhere/a\.png' is not in"):
        Labels(path)
