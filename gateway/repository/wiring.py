"""The tensors and steps of our own models' configs, written from the field table.

`python -m gateway.repository.wiring` rewrites them in `model_repository/`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from gateway.contract import fields
from gateway.contract.fields import (
    EMOTION_STEP,
    FACE_READER,
    IMAGES,
    IMAGES_UINT8,
    MULTITASK,
    VERSION,
)
from gateway.contract.inputs import CROP_INPUTS, CROP_PX, CROPS, UNSET
from gateway.triton.spec import TensorSpec

MARK = "# The rest is written from gateway/contract/fields.py, by `make configs`.\n"
EMOTION_CONTROLS = ("features", "min_score", "min_face_size")
_VERSION = TensorSpec(VERSION, "INT32", (1,), optional=True)
_DATATYPES = {"bool": "BOOL", "float32": "FP32", "int32": "INT32"}


@dataclass(frozen=True)
class Wiring:
    name: str
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    steps: tuple["Wiring", ...] = ()

    def text(self) -> str:
        text = ""
        for side, tensors in (("input", self.inputs), ("output", self.outputs)):
            text += f"{side} [\n" + ",\n".join(map(_declaration, tensors)) + "\n]\n"
        if not self.steps:
            return text
        known, lines = {tensor.name for tensor in self.inputs}, ["ensemble_scheduling {"]
        used = {t.name for t in self.outputs} | {t.name for s in self.steps for t in s.inputs}
        for step in self.steps:
            lines += ["  step {", f'    model_name: "{step.name}"', "    model_version: -1"]
            lines += [_mapping("input", t.name) for t in step.inputs if t.name in known]
            lines += [_mapping("output", t.name) for t in step.outputs if t.name in used]
            lines.append("  }")
            known |= {tensor.name for tensor in step.outputs}
        return text + "\n".join([*lines, "}\n"])


def ensemble_of(name: str, frame: TensorSpec, multitask: Wiring, emotions: Wiring) -> Wiring:
    """It takes the optional inputs that `multitask` declares, since no others can be mapped."""
    controls = [tensor for tensor in multitask.inputs if tensor.name in (*UNSET, VERSION)]
    others = [t for t in multitask.outputs if not t.name.startswith(fields.RAW_FACE)]
    return Wiring(name, [frame, *controls], emotions.outputs + others, (multitask, emotions))


def our_wirings() -> list[Wiring]:
    width, height = fields.FRAME
    floats = TensorSpec(IMAGES, "FP32", (3, height, width))
    pixels = TensorSpec(IMAGES_UINT8, "UINT8", (height, width, 3))
    frames = [replace(frame, optional=True) for frame in (floats, pixels)]
    multitask = Wiring(
        MULTITASK, [*frames, *controls(UNSET), _VERSION], _outputs(fields.outputs_of(MULTITASK))
    )
    faces = [t for t in multitask.outputs if t.name.startswith(fields.RAW_FACE)]
    emotions = Wiring(
        EMOTION_STEP,
        [*frames, *faces, *controls(EMOTION_CONTROLS), _VERSION],
        _outputs(fields.outputs_of(EMOTION_STEP)),
    )
    crops = [TensorSpec(CROPS, "UINT8", (CROP_PX, CROP_PX, 3))]
    crops += [TensorSpec(name, *form) for name, form in CROP_INPUTS.items()]
    twin = ensemble_of("multiensemble_uint8", pixels, multitask, emotions)

    file, json = ([TensorSpec(name, "BYTES", (1,))] for name in ("image", "json"))
    about = TensorSpec("about", "INT32", (3,))
    handed_on = [
        replace(t, optional=False) for t in controls(("retry_turned_below", "picture_size"))
    ]
    decode = Wiring("json_decode", file, [pixels, about, *handed_on])
    for_dali = [TensorSpec("file", "UINT8", (-1,)), TensorSpec("fitted_size", "FP32", (2,))]
    encode = Wiring("json_encode", [about, *twin.outputs], json)
    return [
        multitask,
        emotions,
        Wiring(FACE_READER, [*crops, _VERSION], _outputs(fields.outputs_of(FACE_READER))),
        ensemble_of("multiensemble", floats, multitask, emotions),
        twin,
        decode,
        Wiring("json_unpack", file, [*for_dali, about, *handed_on]),
        encode,
        Wiring("multiensemble_json", file, json, (decode, twin, encode)),
    ]


def controls(names: Iterable[str]) -> list[TensorSpec]:
    return [
        TensorSpec(name, _DATATYPES[UNSET[name].dtype.name], UNSET[name].shape, optional=True)
        for name in names
    ]


def rewired(config: Path, wiring: Wiring) -> str:
    return config.read_text().partition(MARK)[0] + MARK + wiring.text()


def _outputs(shapes: Mapping[str, fields.Shape]) -> list[TensorSpec]:
    return [
        TensorSpec(n, "INT32" if fields.is_integer(n) else "FP32", s) for n, s in shapes.items()
    ]


def _declaration(tensor: TensorSpec) -> str:
    kind = f"data_type: TYPE_{tensor.datatype.replace('BYTES', 'STRING')} dims: {list(tensor.dims)}"
    return f'  {{ name: "{tensor.name}" {kind}{" optional: true" * tensor.optional} }}'


def _mapping(side: str, name: str) -> str:
    return f'    {side}_map {{ key: "{name}" value: "{name}" }}'


if __name__ == "__main__":
    for ours in our_wirings():
        path = Path("model_repository", ours.name, "config.pbtxt")
        path.write_text(rewired(path, ours))
