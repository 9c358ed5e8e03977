"""`face_reader`, the second stage: faces cut from the source in, and what each one shows out."""

from collections.abc import Mapping

from gateway import nets
from gateway.contract.fields import FACE_READER, RAW_FACE, Feature
from gateway.contract.inputs import CROPS
from gateway.geometry import boxes
from gateway.geometry.arrays import Nets, Tensors
from gateway.imaging.picture import resized
from gateway.nets.detections import SAME_FACE_IOU, FaceDetector
from gateway.nets.face_cover import LEAST_PX, CoverNet
from gateway.nets.multiemotion import EmotionNet
from gateway.steps.face_attributes import Attributes, CloseUp
from gateway.steps.heads import Heads
from gateway.steps.tensors import blank_outputs, output_shapes

_LOOK_PX = 128  # a face of 64 px, at which the detectors place it best for their cost
# The face was found once already, so a low score is enough to find it again.
_LEAST_SCORE = 0.3


class FaceReader:
    def __init__(self, parameters: Mapping[str, str], net: Nets) -> None:
        self._shapes = output_shapes(FACE_READER, parameters)
        self._detector: FaceDetector = nets.chosen("face_detector", parameters, net)
        self._emotions = EmotionNet(parameters, net)
        self._covers = CoverNet(parameters, net)
        self._heads = Heads(parameters, net, square=True)
        self._attributes = Attributes(parameters, net)

    def __call__(self, inputs: Tensors) -> Tensors:
        outputs = blank_outputs(self._shapes, len(inputs[CROPS]))
        faces = [CloseUp.of_row(inputs, row, outputs) for row in range(len(inputs[CROPS]))]
        self._find_again(faces)
        faces = [face for face in faces if boxes.areas(face.seen_box) > 0]
        plain = [f for f in faces if f.source_px >= LEAST_PX]
        cuts = ((face.pixels, face.seen_box, 0) for face in plain)
        covers = self._covers.read(cuts, [face.rows["face_keypoints"] for face in plain])
        for face, cover in zip(plain, covers, strict=True):
            face.cover = cover
        asked = [f for f in faces if Feature.EMOTIONS in f.features and f.cover.anything < 0.5]
        readings = self._emotions.read((face.pixels, face.seen_box, 0) for face in asked)
        for face, reading in zip(asked, readings, strict=True):
            for suffix, values in reading.items():
                face.rows[RAW_FACE + suffix][:] = values
        self._attributes([face for face in faces if Feature.ATTRIBUTES in face.features])
        for name, values in self._heads.read([(face.pixels, face.box) for face in faces]).items():
            for face, own in zip(faces, values, strict=True):
                face.rows[name][:] = own
        return outputs

    def _find_again(self, faces: list[CloseUp]) -> None:
        """A box from a few pixels of a frame is rough, and the nets need a close one."""
        looks = [resized(face.pixels, _LOOK_PX, _LOOK_PX) for face in faces]
        for face, seen in zip(faces, self._detector.find(looks, _LEAST_SCORE), strict=True):
            seen = seen.scaled(len(face.pixels) / _LOOK_PX)
            overlaps = boxes.ious(face.box[None], seen.boxes)[0]
            if overlaps.max(initial=0) > SAME_FACE_IOU:
                best = seen[overlaps.argmax(keepdims=True)]
                face.box, face.eyes = best.boxes[0], best.landmarks[0, :2]
                face.rows["face_keypoints"][:] = best.turned(face.turn.back).keypoints()[0]
