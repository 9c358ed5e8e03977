"""A step's tensors: its input frames as pictures, and its outputs, blank and ready to be filled."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from gateway.contract.fields import IMAGES, IMAGES_UINT8, Shape, is_integer, outputs_of
from gateway.contract.inputs import Controls
from gateway.geometry.arrays import Pixels, Tensors

# Below this the detectors answer mostly noise, at a cost in time that has no bound.
LEAST_SCORE = 0.02


def as_pixels(inputs: Tensors) -> list[Pixels]:
    if IMAGES_UINT8 in inputs:
        return list(inputs[IMAGES_UINT8])
    return [
        cv2.merge([cv2.convertScaleAbs(plane, alpha=255) for plane in frame])
        for frame in inputs[IMAGES]
    ]


def without_padding(frame: Pixels, size: tuple[int, int] | None) -> Pixels:
    """The letterbox's padding is wasted work. With no size given, black is taken for padding."""
    if size is None:
        left, top, width, height = cv2.boundingRect(frame.reshape(len(frame), -1))
        size = (left + width + 2) // 3, top + height
    return frame[: size[1], : size[0]]


@dataclass(frozen=True)
class FrameTask:
    picture: Pixels
    scale: float  # of the frame that the picture came in, over the usual one
    controls: Controls
    rows: Tensors  # this frame's part of each output

    def min_score(self, default: float) -> float:
        asked = self.controls.min_score
        return default if asked is None else max(asked, LEAST_SCORE)


def output_shapes(model: str, parameters: Mapping[str, str]) -> dict[str, Shape]:
    """Those of the field table and of any heads, at the sizes that the config gives them."""
    shapes = outputs_of(model)
    for name, usual in shapes.items():
        if declared := parameters.get(f"{name}.dims"):
            sides = zip(map(int, declared.split(",")), (*usual, 1), strict=False)
            shapes[name] = tuple(side if side > 0 else ours for side, ours in sides)
    heads = json.loads(parameters.get("heads", "{}"))
    return shapes | {n: tuple(map(int, parameters[f"{n}.dims"].split(","))) for n in heads}


def blank_outputs(shapes: Mapping[str, Shape], count: int) -> Tensors:
    return {
        name: np.zeros((count, *shape), np.int32 if is_integer(name) else np.float32)
        for name, shape in shapes.items()
    }
