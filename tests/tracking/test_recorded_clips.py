"""The fall judge, on what the nets saw in real and generated clips. No pixels were kept."""

import gzip
from pathlib import Path

from benchmarks.falls.export import Exported
from benchmarks.falls.recording import replay
from benchmarks.falls.tally import is_right

LINES = gzip.decompress(
    (Path(__file__).parent / "recorded/clips.jsonl.gz").read_bytes()
).splitlines()
CLIPS = {each.clip.name: each for each in map(Exported.model_validate_json, LINES)}
# Of 30 falls and 48 other clips. A better judge may get any of them right.
KNOWN_WRONG = {
    "assist/adl_11_sitting_laying_down_slowly",
    "assist/adl_12_sitting_laying_down_quickly",
    "assist/adl_14_bending_wo_knees",
    "t2v/fall_025",
    "t2v/fall_031",
    "t2v/fall_041",
    "t2v/fall_045",
    "t2v/fall_052",
}


def is_judged_right(exported):
    return is_right(exported.clip, replay(exported.recording))


def test_no_other_clip_is_judged_wrong():
    assert {name for name, each in CLIPS.items() if not is_judged_right(each)} <= KNOWN_WRONG
