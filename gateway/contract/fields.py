"""The field table: each output tensor, and what it becomes in the answer.

It drives the check of a loaded model, the decoding, and our own models' configs. The sizes here
are those of our models; any other model's come from its config.
"""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

FRAME = (720, 405)  # width and height, also for a model that leaves them free
ROWS = 128
IMAGES, IMAGES_UINT8 = "images", "images_uint8"
# An optional output: boxes that are too faint to report as faces, and are worth a closer look.
HINTS, MOST_HINTS = "hint_bboxes", 16
# An optional input: the ensemble's version, so that each net runs at its newest that is no higher.
VERSION = "version"
MULTITASK, EMOTION_STEP, FACE_READER = "multitask", "multiemotion_preprocess", "face_reader"

Shape = tuple[int, ...]


class Feature(StrEnum):
    FACES = "faces"
    EMOTIONS = "emotions"
    BODIES = "bodies"
    FURNITURE = "furniture"
    ATTRIBUTES = "attributes"


FACE_FEATURES = frozenset({Feature.FACES, Feature.EMOTIONS, Feature.ATTRIBUTES})


class Form(Enum):
    """What one row of a tensor holds."""

    BOX = auto()  # x1, y1, x2, y2
    SCORE = auto()  # one or more columns, of which one is reported
    POINTS = auto()  # x, y and a score for each point
    CLASS = auto()  # the index of a label
    CHOICE = auto()  # a score for each label, of which one is true
    SCORES = auto()  # a score for each label, of which any may be true
    NUMBER = auto()
    FALL = auto()  # scores, of which the card names one as "fallen"
    TURN = auto()  # degrees, of which the nearest quarter turn is reported
    BELIEF = auto()  # the score that one thing is true
    RECORD = auto()  # a number for each key
    FLAGS = auto()  # 1 for each key that applies, and -1 for each that does not


@dataclass(frozen=True)
class Field:
    suffix: str  # the tensor's name, after its group's prefix
    form: Form
    row: Shape
    name: str  # in the model card's lists, and in `provenance`
    place: str  # in the result type; "a.b" lies inside "a", and points in one place are joined
    labels: str | None = None  # the card's key that names its columns
    feature: Feature | None = None  # where it is not its group's
    needed: bool = False  # its feature's other outputs mean nothing without it
    made_by: tuple[str, ...] = (MULTITASK,)  # of our own models
    keys: tuple[str, ...] = ()  # the names of its columns, where no card may change them


@dataclass(frozen=True)
class Group:
    """The outputs that share a list of rows."""

    feature: Feature  # its value is also the list's name in the answer
    prefix: str
    fields: tuple[Field, ...]

    def tensor(self, field: Field) -> str:
        return self.prefix + field.suffix


def _found(name: str, score_columns: int = 1) -> tuple[Field, Field]:
    return (
        Field("bboxes", Form.BOX, (4,), name, "box", needed=True),
        Field("scores", Form.SCORE, (score_columns,), name, "score", needed=True),
    )


def _emotion(suffix: str, form: Form, row: Shape, name: str, labels: str | None = None) -> Field:
    main = name == "emotion"
    place = name if main else f"emotion.{name}"
    made_by = EMOTION_STEP, FACE_READER
    return Field(suffix, form, row, name, place, labels, Feature.EMOTIONS, main, made_by)


def _attribute(suffix: str, form: Form, name: str, keys: tuple[str, ...] = ()) -> Field:
    row = (len(keys), 3) if form is Form.POINTS else (len(keys) or 1,)
    feature, made_by = Feature.ATTRIBUTES, (FACE_READER,)
    return Field(suffix, form, row, name, name, feature=feature, made_by=made_by, keys=keys)


MOST_ROLL = 20  # degrees, beyond which a face is `tilted`
# fmt: off
PROBLEMS = (
    "too_small", "cut_off", "turned", "tilted", "eyes_closed", "blurred", "too_dark", "too_bright",
)
_PAIRED_POINTS = (
    "eye_outer", "eye_inner", "eye_top", "eye_bottom", "brow_outer", "brow_top", "brow_inner",
    "nostril", "mouth_corner", "cheek", "jaw_top", "jaw_middle",
)
MESH_POINTS = (
    *(f"{side}_{point}" for point in _PAIRED_POINTS for side in ("right", "left")),
    "glabella", "nose_bridge", "nose_tip", "nose_bottom", "upper_lip", "upper_lip_inner",
    "mouth_centre", "lower_lip_inner", "lower_lip", "chin",
)
HEAD_JOINTS = ("nose", "left_eye", "right_eye", "left_ear", "right_ear")

FACES = Group(Feature.FACES, "filtered_face_", (
    *_found("face"),
    Field("keypoints", Form.POINTS, (5, 3), "landmarks", "landmarks", "landmark_names",
          made_by=(MULTITASK, FACE_READER)),
    Field("classifications", Form.CLASS, (), "face_class", "class_", "face_labels"),
    Field("upright_turns", Form.TURN, (1,), "rotation", "rotation"),
    _emotion("becs", Form.CHOICE, (7,), "emotion", "emotion_labels"),
    _emotion("aucs", Form.SCORES, (8,), "action_units", "action_unit_labels"),
    _emotion("valences", Form.NUMBER, (1,), "valence"),
    _emotion("arousals", Form.NUMBER, (1,), "arousal"),
    _attribute("head_angles", Form.RECORD, "pose", ("yaw", "pitch", "roll")),
    _attribute("eyes_open_scores", Form.BELIEF, "eyes_open"),
    _attribute("smile_scores", Form.BELIEF, "smile"),
    _attribute("mouth_open_scores", Form.BELIEF, "mouth_open"),
    _attribute("mask_scores", Form.BELIEF, "mask"),
    _attribute("sunglasses_scores", Form.BELIEF, "sunglasses"),
    _attribute("covered_scores", Form.BELIEF, "covered"),
    _attribute("quality_scores", Form.RECORD, "quality", ("sharpness", "brightness")),
    _attribute("problem_flags", Form.FLAGS, "problems", PROBLEMS),
    _attribute("mesh_keypoints", Form.POINTS, "mesh_points", MESH_POINTS),
))
BODIES = Group(Feature.BODIES, "body_", (
    *_found("body"),
    Field("head_keypoints", Form.POINTS, (5, 3), "head_joints", "joints", keys=HEAD_JOINTS),
    Field("joints_keypoints", Form.POINTS, (12, 3), "joints", "joints", "joint_names"),
    Field("action_scores", Form.CHOICE, (5,), "action", "action", "action_labels"),
    Field("fall_scores", Form.FALL, (2,), "fall", "fall"),
    Field("classifications", Form.CLASS, (), "body_class", "class_", "body_labels"),
    Field("type_scores", Form.CHOICE, (3,), "type", "type", "type_labels"),
))
FURNITURE = Group(Feature.FURNITURE, "furniture_", (
    *_found("furniture", score_columns=2),
    Field("keypoints", Form.POINTS, (8, 3), "corners", "corners", "corner_names"),
    Field("classifications", Form.CLASS, (), "furniture", "label", "furniture_labels", needed=True),
))
# fmt: on
GROUPS = (FACES, BODIES, FURNITURE)
TENSORS = {group.tensor(field): (group, field) for group in GROUPS for field in group.fields}
FIELD_NAMES = (*dict.fromkeys(field.name for _, field in TENSORS.values()), "body_index")

# Faces go by this prefix outside the ensemble's outputs: from `multitask`, and from a face model.
RAW_FACE = "face_"


def raw_name(tensor: str) -> str:
    return tensor.replace(FACES.prefix, RAW_FACE)


def is_face_extra(output: str) -> bool:
    """Whether a face model's output is one that comes back under `extra`."""
    return output.startswith(RAW_FACE) and output.replace(RAW_FACE, FACES.prefix, 1) not in TENSORS


def outputs_of(model: str) -> dict[str, Shape]:
    """The outputs of one of our own models, each with its shape for one image or one crop."""
    made = {name: field for name, (_, field) in TENSORS.items() if model in field.made_by}
    if model == FACE_READER:
        return {raw_name(name): field.row for name, field in made.items()}
    if model == MULTITASK:
        rows = {raw_name(name): (ROWS, *field.row) for name, field in made.items()}
        return rows | {HINTS: (MOST_HINTS, 4)}
    handed_on = {n: f for n, (g, f) in TENSORS.items() if g is FACES and MULTITASK in f.made_by}
    return {name: (ROWS, *field.row) for name, field in (handed_on | made).items()}


def is_integer(output: str) -> bool:
    return output.endswith("_classifications")
