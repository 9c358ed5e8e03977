"""The fall judge, on the boxes that the nets saw in real and generated clips."""

import gzip
from pathlib import Path

from pydantic import TypeAdapter
from pydantic_core import from_json

from benchmarks.falls.clips import Clip
from benchmarks.falls.tally import is_right
from gateway.results import Analysis
from tests.tracking.test_scene import frame, new_scene

LINES = gzip.decompress((Path(__file__).parent / "recorded/clips.jsonl.gz").read_bytes())
# Of 30 falls and 48 other clips. Some need the joints or the closer looks that these lack.
KNOWN_WRONG = {
    "assist/adl_09_low_chair_sitting_quickly",
    "t2v/fall_033",
    "assist/adl_11_sitting_laying_down_slowly",
    "assist/adl_12_sitting_laying_down_quickly",
    "assist/adl_14_bending_wo_knees",
    "t2v/fall_025",
    "t2v/fall_031",
    "t2v/fall_041",
    "t2v/fall_045",
    "t2v/fall_052",
}


def events(recording):
    """The last frame is held for 2 s."""
    frames, blank = recording["frames"], frame().model_dump() | {"image": recording["image"]}
    frames += [frames[-1] | {"time_s": frames[-1]["time_s"] + n / 5} for n in range(1, 11)]
    seen = [Analysis.model_validate(blank | f.get("with_turns", f["upright"])) for f in frames]
    scene = new_scene(image=seen[0].image)
    updates = (scene.advance(each, f["time_s"]) for each, f in zip(seen, frames, strict=True))
    return [event for update in updates for event in update.events]


def test_no_other_clip_is_judged_wrong():
    clips = [
        (TypeAdapter(Clip).validate_python(line["clip"]), line["recording"])
        for line in map(from_json, LINES.splitlines())
    ]
    assert len(clips) == 78
    assert {c.name for c, seen in clips if not is_right(c, events(seen))} <= KNOWN_WRONG
