"""The typed results that the API, the client and the steps share."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SkipValidation


class Result(BaseModel):
    model_config = ConfigDict(
        validate_by_name=True, serialize_by_alias=True, use_attribute_docstrings=True
    )


class Box(Result):
    """Pixels of the upright image, from its top left."""

    x1: float
    y1: float
    x2: float
    y2: float

    @classmethod
    def of(cls, x1: float, y1: float, x2: float, y2: float) -> Self:
        return cls(x1=x1, y1=y1, x2=x2, y2=y2)

    @property
    def corners(self) -> tuple[float, float, float, float]:
        return self.x1, self.y1, self.x2, self.y2

    @property
    def width(self) -> float:
        return self.x2 - self.x1

    @property
    def height(self) -> float:
        return self.y2 - self.y1


class Point(Result):
    x: float
    y: float
    score: float


Points = dict[str, Point | None]
Extra = dict[str, list[int | float | None] | None]


class Choice(Result):
    label: str
    scores: dict[str, float]


class Emotion(Choice):
    valence: float | None
    """From -1, unpleasant, to 1, pleasant."""
    arousal: float | None
    """From -1, calm, to 1, agitated."""
    action_units: dict[str, float] | None


class Fall(Result):
    fallen: bool
    score: float


class HeadPose(Result):
    """In degrees."""

    yaw: float
    """Above 0, the nose points to the picture's right."""
    pitch: float
    """Above 0, the face looks up."""
    roll: float
    """From -180 to 180. Above 0, the head leans clockwise in the picture."""


class Belief(Result):
    value: bool
    score: float
    """The belief that it is true, from 0 to 1."""


class Quality(Result):
    """Each from 0 to 1."""

    sharpness: float
    brightness: float


class Face(Result):
    box: Box
    score: float
    landmarks: Points | None
    """Left and right are the subject's."""
    body_index: int | None = None
    """This face's place in `bodies`."""
    emotion: Emotion | None
    """`null` when it was not asked for, or the face is covered or too small to read."""
    class_: str | None = Field(default=None, alias="class")
    extra: Extra | None = None
    """The model's outputs beyond the contract, each as a flat list."""
    rotation: int | None = None
    """0, 90, 180 or 270: the clockwise turn of the picture that would put this face upright."""
    pose: HeadPose | None = None
    """This and the fields below come with `features=attributes`, where they can be read."""
    eyes_open: Belief | None = None
    smile: Belief | None = None
    mouth_open: Belief | None = None
    mask: Belief | None = None
    """`null`, like `sunglasses`, when it is unsure."""
    sunglasses: Belief | None = None
    covered: Belief | None = None
    """Anything hides the eyes or the mouth. Clear glasses do not."""
    quality: Quality | None = None
    problems: list[str] | None = None
    """Any of `too_small`, `cut_off`, `turned`, `tilted`, `eyes_closed`, `blurred`, `too_dark`,
    `too_bright` and `covered`; empty for a good portrait."""
    mesh_points: Points | None = None
    """Named points of the eyes, brows, nose, mouth and jaw. Left and right are the subject's."""


class Body(Result):
    box: Box
    score: float
    joints: Points | None
    """COCO's 17, in its order. `null`, like `action` and `fall`, if the pose was not read."""
    action: Choice | None
    fall: Fall | None
    """`null` when this one picture shows them neither clearly upright nor clearly lying."""
    type: Choice | None
    class_: str | None = Field(default=None, alias="class")
    extra: Extra | None = None
    """The model's outputs beyond the contract, each as a flat list."""


class Furniture(Result):
    box: Box
    score: float
    label: str
    corners: Points | None
    extra: Extra | None = None
    """The model's outputs beyond the contract, each as a flat list."""


class ModelId(Result):
    name: str
    version: str


class ImageInfo(Result):
    width: int
    height: int
    format: str
    rotation: Literal[0, 90, 180, 270] | None = None
    """The clockwise turn that would put the faces upright; `null` with none, or if they differ."""


class Analysis(Result):
    """Each list is sorted by score. One not asked for, or that the model lacks, is `null`."""

    request_id: str
    model: ModelId
    image: ImageInfo
    faces: list[Face] | None
    bodies: list[Body] | None
    furniture: list[Furniture] | None
    truncated: bool
    """A list reached its limit, so there may be more."""
    warnings: list[str]
    """Options that the loaded model could not honour, and pixels that the file lacks."""


class TrackedFace(Face):
    track_id: int
    """The same as its body's, where it has one."""


class TrackedBody(Body):
    track_id: int


EventType = Literal["fall", "on_floor", "recovered"]
# The warning of a stream that can raise none.
NO_FALLS = (
    "No events: they need the output body_fall_scores, and a model card that says which of its "
    "columns means fallen."
)


class Event(Result):
    type: EventType
    track_id: int
    time_s: float
    """When it was confirmed."""
    score: float
    """The belief that it is true, from 0 to 1."""
    started_s: float | None = None
    """Of a `fall`: when the descent began."""


class OpenAlarm(Result):
    track_id: int
    box: Box
    """Where they were last seen."""


class ClosedAlarm(Result):
    """A `fall` or `on_floor` that will get no `recovered`."""

    track_id: int
    reason: str
    """`merged`: another track follows that person now. `closed_by_hand`: it was asked for."""
    merged_into: int | None = None
    """That other track's id."""


class ZoneExit(Result):
    zone: str
    """The rest zone's name. Rectangles are `rest_zone_1`, `rest_zone_2` and so on."""
    track_id: int


class FrameAnalysis(Analysis):
    """One frame of a stream or a video."""

    faces: list[TrackedFace] | None  # type: ignore[assignment]
    bodies: list[TrackedBody] | None  # type: ignore[assignment]
    frame: int
    """From 0: its place among the frames sent, or sampled."""
    time_s: float
    dropped: int
    """Frames passed over since the last reply."""
    events: list[Event]
    open_alarms: list[OpenAlarm] = []
    closed_alarms: list[ClosedAlarm] = []
    occupied_zones: list[str] = []
    """The rest zones that someone is in, whether or not they are seen now."""
    zone_exits: list[ZoneExit] = []
    """Who has just left a rest zone."""


class Cover(Result):
    """An oval over a head. `x` and `y` are its centre, in pixels of the upright image."""

    x: float
    y: float
    width: float
    height: float
    roll: float
    """In degrees. Above 0, the oval leans clockwise."""
    score: float


class Covers(Result):
    request_id: str
    model: ModelId
    image: ImageInfo
    covers: list[Cover]


class Problem(Result):
    """An RFC 9457 error."""

    status: int
    title: str
    detail: str
    code: str
    """Stable, for programs to act on."""
    request_id: str
    reason: str | None = None
    """Which cause it was, where one code has several. Stable, like `code`."""


class StreamError(Result):
    error: Problem
    frame: int | None = None
    """The frame that failed, if one did."""
    dropped: int = 0


class BatchItem(Result):
    filename: str | None
    result: Analysis | None
    error: Problem | None


class BatchResult(Result):
    results: list[BatchItem]


class Class(Result):
    index: int
    label: str | None
    score: float


class Classes(Result):
    classes: list[Class]
    model: ModelId | None = None
    """The model, and the version of it that ran."""


class Tensor(Result):
    datatype: str
    shape: list[int]
    data: SkipValidation[list[float | int | bool | str | None]]
    """Flat, rows first. BYTES are text, and NaN and infinity are `null`."""


class Inference(Result):
    outputs: dict[str, Tensor]
    warnings: list[str] = []
    model: ModelId | None = None
    """The model, and the version of it that ran."""


class InferenceStep(Inference):
    """One frame of a stream to a model."""

    frame: int
    restarted: bool
    """The model had lost its state, so this frame began a new sequence."""


class TensorInfo(Result):
    name: str
    datatype: str
    shape: list[int]
    """Without the batch; -1 is free."""
    optional: bool


class ModelInfo(Result):
    name: str
    ready: bool
    version: str | None = None
    platform: str | None = None
    device: str | None = None
    """Where it runs: `cpu` or `cuda`. An ensemble has none."""
    max_batch_size: int | None = None
    inputs: list[TensorInfo] | None = None
    outputs: list[TensorInfo] | None = None
    checksums: dict[str, str] = {}
    """The SHA-256 of a net's file, by version."""
    licence: str | None = None
    face_detector: str | None = None
    object_detector: str | None = None
    partner_detector: str | None = None
    """The other net of the object detector's cascade."""
    pose_net: str | None = None
    labels: dict[str, list[str]] | None = None
    provenance: dict[str, str] | None = None
    """For each field: `learned`, `model-labelled`, `derived` or `unavailable`."""
    notes: list[str] = []


class ModelList(Result):
    models: list[ModelInfo]
