"""`multitask`: frames in; faces, bodies and furniture out."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait

from gateway.contract.fields import FRAME, MULTITASK, Feature
from gateway.contract.inputs import Controls
from gateway.geometry.arrays import Nets, Tensors
from gateway.steps.face_finder import FaceFinder
from gateway.steps.object_finder import ObjectFinder
from gateway.steps.tensors import (
    FrameTask,
    as_pixels,
    blank_outputs,
    output_shapes,
    without_padding,
)

_LEAST_PICTURE_PX = 8


class Multitask:
    def __init__(self, parameters: Mapping[str, str], net: Nets) -> None:
        self._shapes = output_shapes(MULTITASK, parameters)
        self._find_faces = FaceFinder(parameters, net)
        self._find_objects = ObjectFinder(parameters, net)
        # A blocking call on a thread is all that Triton's `async_exec` is.
        self._beside = ThreadPoolExecutor(1) if parameters.get("overlap_nets") == "yes" else None

    def __call__(self, inputs: Tensors) -> Tensors:
        frames = as_pixels(inputs)
        outputs = blank_outputs(self._shapes, len(frames))
        tasks = []
        for index, frame in enumerate(frames):
            controls = Controls.of_row(inputs, index)
            picture = without_padding(frame, controls.picture_size)
            if min(picture.shape[:2]) >= _LEAST_PICTURE_PX:
                rows = {name: tensor[index] for name, tensor in outputs.items()}
                tasks.append(FrameTask(picture, max(frame.shape) / max(FRAME), controls, rows))
        self._find(
            [t for t in tasks if Feature.FACES in t.controls.features],
            [t for t in tasks if t.controls.features & {Feature.BODIES, Feature.FURNITURE}],
        )
        return outputs

    def _find(self, for_faces: list[FrameTask], for_objects: list[FrameTask]) -> None:
        if not (self._beside and for_faces and for_objects):
            self._find_faces(for_faces)
            self._find_objects(for_objects)
            return
        faces = self._beside.submit(self._find_faces, for_faces)
        try:
            self._find_objects(for_objects)
        finally:
            wait([faces])  # Triton allows no call to outlive the request
        faces.result()
