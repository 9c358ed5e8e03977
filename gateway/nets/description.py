"""All that is known of a net. Its download, its cache, the build and the configs follow from it."""

import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gateway.geometry.arrays import Nets
from gateway.imaging.views import Size
from gateway.weights.recipes import Recipe, Wheel

# The first three are parameters of `multitask`, and each is done by one of several nets.
Job = Literal["face_detector", "object_detector", "pose_net", "attributes", "classifier"]

# Later releases ship no .tflite files.
MEDIAPIPE = Wheel(
    "mediapipe-0.10.21-cp311-cp311-manylinux_2_28_x86_64.whl",
    "05dc4a9e593655a79558d05d6227d31018c2537a4bd3362b51e230cf22aecfe3",
)


@dataclass(frozen=True)
class OnGpu:
    """CUDA plans every convolution again when an input's shape changes, so a net sees few."""

    memory_mib: int = 128  # those of one build must fit a 4 GB card together
    batch_sizes: tuple[int, ...] = (1, 4, 12, 48)
    # For a net that takes any size: its inputs, smallest first, by the frame's width.
    shapes: Mapping[int, tuple[Size, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class NetDescription:
    model: str  # its folder in `model_repository/`, whose config has its shapes and batch size
    job: Job
    recipes: tuple[Recipe, ...]  # of the same weights, from different places
    wrapper: Callable[[Mapping[str, str], Nets], object] | None = None  # see `detections`
    default_in: tuple[str, ...] = ()  # the profiles that take it for its job
    stand_in: tuple[str, str] | None = None  # a net for when it is out of reach, and what is lost
    partner: tuple[str, str] | None = None  # the other net of its cascade, and what is lost without
    variant: str | None = None  # its name, if it is other weights for another net's model
    parameters: Mapping[str, object] = field(default_factory=dict)  # such as its thresholds
    # Other models that a build has only with it, each with any file that it needs.
    companions: Mapping[str, Recipe | None] = field(default_factory=dict)
    cpu_recipe: Recipe | None = None  # for a CPU, in the place of `recipes`
    cpu_batch_size: int | None = None
    # On a CPU: a share of the cores; all of them; or all of them while it has only one request.
    cpu_threads: Literal["share", "all", "all_when_alone"] = "share"
    gpu: OnGpu = OnGpu()

    @property
    def name(self) -> str:
        return self.variant or self.model


def from_mediapipe(name: str, member: str) -> Recipe:
    """`name` is also that of its converter."""

    def convert(source: Path) -> bytes:
        from gateway.weights.convert import mediapipe

        with zipfile.ZipFile(source) as wheel:
            net: bytes = getattr(mediapipe, name)(wheel.read(member)).SerializeToString()
        return net

    return Recipe(name, MEDIAPIPE, convert)
