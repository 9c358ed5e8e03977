"""One version of a loaded ensemble, as its config and its card describe it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

from gateway.contract.answers import FrameAnswer
from gateway.contract.card import Card
from gateway.contract.fields import (
    FACES,
    GROUPS,
    HINTS,
    IMAGES,
    IMAGES_UINT8,
    TENSORS,
    Feature,
    Form,
    is_face_extra,
    raw_name,
)
from gateway.contract.inputs import CROP_INPUTS, CROPS, FaceCrop
from gateway.contract.validation import (
    fits,
    frame_size,
    input_mismatches,
    output_mismatches,
    row_mismatch,
)
from gateway.errors import BackendError
from gateway.geometry.arrays import Tensors
from gateway.imaging.picture import Picture
from gateway.results import Box
from gateway.triton.spec import ModelSpec, TensorSpec


@dataclass(frozen=True)
class Contract:
    model: ModelSpec
    card: Card
    twin: ModelSpec | None = None  # the same steps, on UINT8 frames
    face_model: ModelSpec | None = None

    def with_companions(self, twin: ModelSpec | None, face_model: ModelSpec | None) -> Self:
        """A twin or face model that does not match the ensemble is left out."""
        twin = twin if twin and _is_twin(twin, self.model) else None
        fit = face_model and _reads_faces_of(face_model, self.model, self.card)
        return replace(self, twin=twin, face_model=face_model if fit else None)

    def check(self) -> None:
        mismatches = (
            input_mismatches(self.model, IMAGES),
            output_mismatches(self.model.outputs, self.card),
        )
        _refuse(self.model.name, chain(*mismatches))

    @property
    def entry(self) -> ModelSpec:
        """The model that frames go to."""
        return self.twin or self.model

    @cached_property
    def frame_size(self) -> tuple[int, int]:
        takes_any = self.twin and max(self.twin.inputs[IMAGES_UINT8].dims[:2]) < 0
        return (takes_any and self.card.uint8_frame) or frame_size(self.model.inputs[IMAGES])

    @property
    def frame(self) -> TensorSpec:
        width, height = self.frame_size
        if self.twin:
            return replace(self.twin.inputs[IMAGES_UINT8], dims=(height, width, 3))
        return replace(self.model.inputs[IMAGES], dims=(3, height, width))

    @cached_property
    def outputs(self) -> dict[Feature, list[str]]:
        """The features that the ensemble has, each with its tensors."""
        found: dict[Feature, list[str]] = {}
        for name in self.model.outputs:
            if feature := self._feature_of(name):
                found.setdefault(feature, []).append(name)
        return found

    @cached_property
    def features(self) -> frozenset[Feature]:
        read = self.face_outputs if Feature.FACES in self.outputs else ()
        return frozenset({*self.outputs, *read})

    @cached_property
    def close_up_features(self) -> tuple[frozenset[Feature], frozenset[Feature]]:
        """Those that need a close-up of every face, and those that need one of a small face.

        The first have a field that only the face model gives. The second are what the ensemble
        reads in a face that it has found, which takes more pixels than finding it.
        """
        given = {raw_name(name) for name in self.model.outputs}
        always = {feature for feature, names in self.face_outputs.items() if set(names) - given}
        read = {field.feature for field in FACES.fields if field.feature and field.needed}
        return frozenset(always), frozenset(read & self.outputs.keys())

    @cached_property
    def face_outputs(self) -> dict[Feature, list[str]]:
        """The face model's features, each with its tensors."""
        found: dict[Feature, list[str]] = {}
        for field in FACES.fields:
            name = raw_name(FACES.tensor(field))
            if self.face_model and name in self.face_model.outputs and field.form in _CLOSE_UP:
                found.setdefault(field.feature or FACES.feature, []).append(name)
        if self.face_extras:
            found.setdefault(FACES.feature, []).extend(self.face_extras)
        return found

    @cached_property
    def face_extras(self) -> list[str]:
        """The face model's outputs beyond the contract."""
        outputs = self.face_model.outputs.values() if self.face_model else ()
        return [t.name for t in outputs if is_face_extra(t.name) and t.datatype != "BYTES"]

    def crop(self, picture: Picture, face: Box, rotation: int = 0) -> FaceCrop:
        assert self.face_model is not None
        return FaceCrop.cut(picture, face, rotation, self.face_model.inputs[CROPS].dims[0])

    def notes(self) -> list[str]:
        """What the repository offers that goes unused."""
        card, notes = self.card, []
        if unused := [name for name in self.model.outputs if not self._feature_of(name)]:
            prefixes = ", ".join(group.prefix for group in GROUPS)
            notes.append(
                f"Left out of the answer: {', '.join(unused)}. An output comes back under `extra` "
                f"if its name starts with one of {prefixes} and it has numbers for each such row."
            )
        if card.uint8_model and not self.twin:
            notes.append(
                f"'{card.uint8_model}' has no version {self.model.version} with the ensemble's "
                "tensors, so frames go as floats, which is slower."
            )
        if card.face_model and not self.face_model:
            notes.append(f"'{card.face_model}' is not used: it is missing, or its tensors differ.")
        return notes

    def takes(self, control: str) -> bool:
        return control in self.entry.inputs

    @cached_property
    def provenance(self) -> dict[str, str]:
        given = {*self.model.outputs, *(n for names in self.face_outputs.values() for n in names)}
        absent = (f.name for n, (_, f) in TENSORS.items() if not given & {n, raw_name(n)})
        paired = {Feature.FACES, Feature.BODIES} <= self.outputs.keys()
        unavailable = [*absent] if paired else [*absent, "body_index"]
        return self.card.provenance() | dict.fromkeys(unavailable, "unavailable")

    def labels(self) -> dict[str, list[str]]:
        found = {}
        for name, tensor in self.model.outputs.items():
            if name in TENSORS and (field := TENSORS[name][1]).labels:
                found[field.labels] = list(self.card.names(field, (*tensor.dims, 0)[1]))
        return {key: names for key, names in found.items() if names}

    def answer(self, tensors: Tensors) -> FrameAnswer:
        """A config may leave sizes free, and a Python model may answer against its own."""
        declared = self.model.outputs
        if any(tensor.shape != declared[name].dims for name, tensor in tensors.items()):
            given = {name: replace(declared[name], dims=t.shape) for name, t in tensors.items()}
            _refuse(self.model.name, output_mismatches(given, self.card))
        return FrameAnswer(tensors, self.card, self._free_rows)

    @cached_property
    def _free_rows(self) -> frozenset[str]:
        return frozenset(n for n, tensor in self.model.outputs.items() if tensor.dims[:1] == (-1,))

    def _feature_of(self, output: str) -> Feature | None:
        if output in TENSORS:
            group, field = TENSORS[output]
            return field.feature or group.feature
        tensor = self.model.outputs[output]
        if output == HINTS and len(tensor.dims) == 2 and tensor.dims[1] == 4:
            return Feature.FACES
        for group in GROUPS:
            boxes = self.model.outputs.get(f"{group.prefix}bboxes")
            if boxes and output.startswith(group.prefix) and tensor.datatype != "BYTES":
                return group.feature if fits(tensor.dims[:1], boxes.dims[:1]) else None
        return None


# A face keeps the box and the score that it was found with.
_CLOSE_UP = set(Form) - {Form.BOX, Form.SCORE}


def _refuse(name: str, mismatches: Iterable[str]) -> None:
    if faults := list(mismatches):
        more = f" ({len(faults) - 3} more)" if len(faults) > 3 else ""
        raise BackendError(f"'{name}' does not fit the contract: {'; '.join(faults[:3])}{more}.")


def _is_twin(twin: ModelSpec, model: ModelSpec) -> bool:
    return (
        twin.version == model.version
        and not any(chain(input_mismatches(twin, IMAGES_UINT8), input_mismatches(model, IMAGES)))
        and frame_size(twin.inputs[IMAGES_UINT8]) == frame_size(model.inputs[IMAGES])
        and model.outputs.items() <= twin.outputs.items()
    )


def _reads_faces_of(face_model: ModelSpec, model: ModelSpec, card: Card) -> bool:
    crops = face_model.inputs.get(CROPS)
    if not face_model.max_batch_size or crops is None or len(crops.dims) != 3:
        return False
    side = crops.dims[0]
    if crops.datatype != "UINT8" or side < 1 or crops.dims != (side, side, 3):
        return False
    if any(n not in (CROPS, *CROP_INPUTS) and not t.optional for n, t in face_model.inputs.items()):
        return False
    for field in FACES.fields:
        name = FACES.tensor(field)
        ours, theirs = model.outputs.get(name), face_model.outputs.get(raw_name(name))
        if theirs and row_mismatch(field, theirs, theirs.dims, card):
            return False
        if theirs and ours and not fits(theirs.dims, ours.dims[1:]):
            return False
        if ours and not theirs and field.feature is Feature.EMOTIONS:
            return False
    return True
