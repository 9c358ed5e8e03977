"""`multiemotion_preprocess`: filters `multitask`'s faces, and reads each one's emotion."""

from collections.abc import Mapping

import numpy as np

from gateway.contract.fields import EMOTION_STEP, FACES, IMAGES, IMAGES_UINT8, RAW_FACE, Feature
from gateway.contract.inputs import Controls
from gateway.geometry import boxes
from gateway.geometry.arrays import Array, Nets, Tensors
from gateway.nets.face_cover import CoverNet
from gateway.nets.multiemotion import EmotionNet
from gateway.steps.tensors import blank_outputs, output_shapes


class Emotions:
    def __init__(self, parameters: Mapping[str, str], net: Nets) -> None:
        self._net = EmotionNet(parameters, net)
        self._covers = CoverNet(parameters, net)
        self._shapes = output_shapes(EMOTION_STEP, parameters)
        self._min_score = float(parameters["min_score"])
        self._min_face_size = float(parameters["min_face_size"])

    def __call__(self, inputs: Tensors) -> Tensors:
        as_bytes = IMAGES_UINT8 in inputs
        frames = inputs[IMAGES_UINT8] if as_bytes else inputs[IMAGES].transpose(0, 2, 3, 1)
        # Whatever `multitask` says of a face is handed on, for the faces that are kept.
        raw = {
            FACES.prefix + name.removeprefix(RAW_FACE): tensor
            for name, tensor in inputs.items()
            if name.startswith(RAW_FACE)
        }
        found = boxes.clipped(inputs["face_bboxes"], frames.shape[2], frames.shape[1])
        raw["filtered_face_bboxes"] = found
        rows = found.shape[1]
        shapes = {name: (rows, *shape[1:]) for name, shape in self._shapes.items()}
        outputs = blank_outputs(shapes, len(frames)) | {n: np.zeros_like(t) for n, t in raw.items()}
        to_read: list[tuple[int, int]] = []
        for image, scores in enumerate(inputs["face_scores"]):
            controls = Controls.of_row(inputs, image)
            kept = self._keep(found[image], scores if scores.ndim == 1 else scores[:, 0], controls)
            for name, tensor in raw.items():
                outputs[name][image, : len(kept)] = tensor[image, kept]
            if Feature.EMOTIONS in controls.features:
                to_read += [(image, row) for row in range(len(kept))]

        turns = np.nan_to_num(outputs["filtered_face_upright_turns"]).reshape(len(frames), rows)
        places = outputs["filtered_face_bboxes"]
        faces = {at: (frames[at[0]], places[at], turns[at]) for at in to_read}
        points = outputs.get("filtered_face_keypoints", np.zeros((*places.shape[:2], 2, 2)))
        covers = self._covers.read(faces.values(), [points[at] for at in faces])
        bare = [at for at, cover in zip(faces, covers, strict=True) if cover.anything < 0.5]
        for at, reading in zip(bare, self._net.read(map(faces.__getitem__, bare)), strict=True):
            for suffix, values in reading.items():
                outputs[FACES.prefix + suffix][at] = values
        return outputs

    def _keep(self, face_boxes: Array, scores: Array, controls: Controls) -> Array:
        min_score = self._min_score if controls.min_score is None else controls.min_score
        min_size = self._min_face_size if controls.min_face_size is None else controls.min_face_size
        least_sides = boxes.sizes(face_boxes).min(axis=1)
        return np.flatnonzero((scores >= min_score) & (least_sides >= min_size) & (least_sides > 0))
