"""A user's own nets that run on each face, or on each body."""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Nets, Pixels
from gateway.imaging.picture import resized

_AT_ONCE = 12


class Heads:
    """The parameter `heads` has, for each output of the step, its model, `crop` and `size`."""

    def __init__(self, parameters: Mapping[str, str], net: Nets, *, square: bool) -> None:
        self._heads, self._net, self._square = (
            json.loads(parameters.get("heads", "{}")),
            net,
            square,
        )

    def read(self, things: Sequence[tuple[Pixels, Array]]) -> dict[str, Array]:
        """Each thing is a picture and a box in it. Gives each output's rows."""
        outputs = {}
        for name, head in self._heads.items() if things else ():
            net, rows = self._net(head["model"]), []
            for start in range(0, len(things), _AT_ONCE):
                cuts = [
                    self._cut(*t, head["crop"], head["size"])
                    for t in things[start : start + _AT_ONCE]
                ]
                rows.append(net(np.stack(cuts))["values"])
            outputs[name] = np.concatenate(rows)
        return outputs

    def _cut(self, picture: Pixels, box: Array, crop: float, size: list[int]) -> Pixels:
        """Black beyond the picture."""
        sides = np.full(2, boxes.long_sides(box)) if self._square else boxes.sizes(box)
        x1, y1, x2, y2 = (
            boxes.around(boxes.centres(box), np.maximum(sides * crop, 2)).round().astype(int)
        )
        inside = picture[max(y1, 0) : max(y2, 0), max(x1, 0) : max(x2, 0)]
        cut = np.zeros((y2 - y1, x2 - x1, 3), np.uint8)
        cut[max(-y1, 0) :, max(-x1, 0) :][: len(inside), : inside.shape[1]] = inside
        return resized(cut, *size)
