import pytest

from gateway.contract.card import Card, CardFile
from gateway.errors import SetupError


def test_the_file_wins_over_the_config_and_tritons_own_keys_are_ignored(tmp_path):
    path = tmp_path / "card.toml"
    path.write_bytes("pixel_scale = 255\r\n".encode("utf-8-sig"))
    parameters = {"pixel_scale": "1", "pixel_mean": "1, 2, 3", "EXECUTION_ENV_PATH": "x"}

    assert Card.of(parameters, CardFile.read(path).ensemble) == Card(
        pixel_scale=255, pixel_mean=(1, 2, 3)
    )


@pytest.mark.parametrize(
    "wrong",
    [
        {"pixel_scal": 1},
        {"emotion_labels": ["a", "a"]},
        {"logits": ["mood"]},
        {"pixel_std": [1, 0, 1]},
    ],
)
def test_a_wrong_key_is_named(wrong):
    with pytest.raises(SetupError, match=next(iter(wrong))):
        Card.of({}, wrong)


def test_a_field_that_the_file_calls_learned_leaves_the_configs_other_lists():
    config = {"derived": "action,fall", "unavailable": "type,corners", "fallen_column": "1"}
    config |= {"learned": "emotion"}
    kinds = Card.of(config, {"learned": ["fall", "type"]}).provenance()

    assert [kinds[field] for field in ("fall", "type", "action", "corners")] == [
        "learned",
        "learned",
        "derived",
        "unavailable",
    ]
    assert Card.of(config, {"derived": ["emotion"]}).provenance()["emotion"] == "derived"
    assert Card.of(config | {"learned": "fall"}, {}).provenance()["fall"] == "learned"


def test_letter_case_matters_in_labels_but_not_in_named_values():
    given = {"channel_order": "BGR", "resize": "Stretch", "logits": "Emotion", "face_labels": "Ann"}
    assert Card.of({}, given) == Card(
        channel_order="bgr", resize="stretch", logits={"emotion"}, face_labels=("Ann",)
    )


@pytest.mark.parametrize(
    ("key", "value"),
    [("min_score", 25), ("min_score", True), ("min_face_size", -1), ("pixel_mean", "0,nan,0")],
)
def test_a_number_that_cannot_be_meant_is_refused(key, value):
    with pytest.raises(SetupError, match=key):
        Card.of({}, {key: value})
