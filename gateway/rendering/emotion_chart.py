"""Each person's emotions over time, a panel a person."""

from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from gateway.results import FrameAnalysis
from gateway.system.files import whole_file

_MOST_PEOPLE = 16
_GAP_STEPS = 2.5  # a person who is unseen for longer than so many frames leaves a gap
# Okabe and Ito's colours, which people with colour blindness can tell apart.
_COLOURS = {
    "neutral": "#c8c8c8",
    "happiness": "#f0e442",
    "sadness": "#0072b2",
    "anger": "#d55e00",
    "surprise": "#e69f00",
    "fear": "#cc79a7",
    "disgust": "#009e73",
}


@dataclass
class _Person:
    times: "array[float]" = field(default_factory=lambda: array("d"))
    scores: "dict[str, array[float]]" = field(default_factory=dict)


class EmotionChart:
    def __init__(self) -> None:
        self._people: dict[tuple[str, int], _Person] = defaultdict(_Person)
        self._ends_s: dict[str, float] = {}
        self._steps_s: dict[str, float] = {}

    def add(self, video: str, frame: FrameAnalysis) -> None:
        self._ends_s[video], self._steps_s[video] = frame.time_s, frame.time_s / max(frame.frame, 1)
        for face in frame.faces or []:
            if face.emotion:
                person = self._people[video, face.track_id]
                for label, score in face.emotion.scores.items():
                    person.scores.setdefault(label, array("f")).append(score)
                person.times.append(frame.time_s)

    def save(self, path: Path) -> None:
        longest = sorted(self._people, key=lambda key: -len(self._people[key].times))
        shown = sorted(longest[:_MOST_PEOPLE])
        # A file's name is text, not a formula, and in an SVG it stays text.
        with rc_context({"text.parse_math": False, "svg.fonttype": "none"}):
            figure = Figure((10, 1.1 + 1.7 * max(len(shown), 1)), dpi=120, layout="constrained")
            for place, key in enumerate(shown, 1):
                self._panel(figure.add_subplot(len(shown), 1, place), *key)
            if shown:
                figure.supxlabel("seconds", size="medium")
                figure.legend(
                    *figure.axes[0].get_legend_handles_labels(), loc="outside right upper"
                )
            figure.suptitle(_title(len(shown), len(longest)))
            with whole_file(path) as file:
                figure.savefig(file, format=path.suffix[1:].lower())

    def _panel(self, axes: Axes, video: str, track_id: int) -> None:
        """Each frame's scores are stacked, and drawn as wide as the time to the next frame."""
        person, step_s = self._people[video, track_id], self._steps_s[video] or 1
        times = np.array(person.times)
        last = np.flatnonzero(np.diff(times, append=np.inf) > _GAP_STEPS * step_s)
        axes.stackplot(
            np.insert(times, last + 1, times[last] + step_s),
            [np.insert(np.array(scores), last + 1, 0) for scores in person.scores.values()],
            labels=list(person.scores),
            colors=[_COLOURS.get(label, f"C{n}") for n, label in enumerate(person.scores)],
            step="post",
            linewidth=0,
        )
        axes.set_title(f"{video}, track {track_id}", loc="left", size="medium")
        axes.set(xlim=(0, self._ends_s[video] + step_s), ylim=(0, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def _title(shown: int, people: int) -> str:
    if not people:
        return "No face was large enough for its emotion to be read"
    some = f": the {shown} of {people} tracks that were seen longest" if shown < people else ""
    return f"Emotions over time{some}"
