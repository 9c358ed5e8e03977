"""`models build --from`: a user's own nets, around our Jetson-safe `multiemotion_preprocess`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from gateway.contract.card import Card
from gateway.contract.fields import EMOTION_STEP, FACES, IMAGES, MULTITASK, RAW_FACE
from gateway.contract.validation import output_mismatches
from gateway.errors import SetupError
from gateway.nets.multiemotion import SUFFIXES
from gateway.repository.build import model_files, template_config
from gateway.repository.install import Files, files_under, install
from gateway.repository.wiring import EMOTION_CONTROLS, Wiring, controls, ensemble_of
from gateway.triton.model_config import (
    ModelConfig,
    read_config,
    read_spec,
    set_parameter,
    set_tensors,
)
from gateway.triton.spec import ModelSpec, TensorSpec

_ENSEMBLE, _EMOTION_NET = "multiensemble", "multiemotion"
_USUAL_THRESHOLDS = {"min_score": 0.95, "min_face_size": 75}
_NEEDED = {MULTITASK: "face_bboxes", _EMOTION_NET: "basic_emotions_classifications"}


def adopt_repository(source: Path, folder: Path, given: Mapping[str, float | None]) -> list[str]:
    """Returns what the user should check: the thresholds, and what was kept."""
    if folder.resolve().is_relative_to(source.resolve()) or source.resolve().is_relative_to(
        folder.resolve()
    ):
        raise SetupError("--from and DIR must be separate folders.")
    multitask, emotion_net = (_their_model(source / n, output) for n, output in _NEEDED.items())
    wiring = _wiring(multitask, emotion_net)
    if fault := next(output_mismatches({t.name: t for t in wiring.outputs}, Card()), None):
        raise SetupError(f"An ensemble of the models in {source} would not fit: {fault}.")
    thresholds = list(_thresholds(source / EMOTION_STEP, given))

    files: Files = {}
    for model in source.iterdir():
        # Any other folder, such as docs, would keep Triton from starting.
        is_model = (model / "config.pbtxt").exists() or any(model.glob("[0-9]*/"))
        if is_model and model.name not in (_ENSEMBLE, EMOTION_STEP) and model.name[0] != ".":
            try:
                files |= files_under(model, model.name)
            except OSError as error:
                raise SetupError(f"Cannot copy {model}: {error}") from None
    step, ensemble = template_config(EMOTION_STEP), template_config(_ENSEMBLE)
    del step.parameters["cover_net"]  # only their own nets are there
    set_parameter(step, "faces_per_call", emotion_net.max_batch_size)
    if (side := emotion_net.inputs[IMAGES].dims[-1]) > 0:
        set_parameter(step, "crop_size", side)
    _take_their_card(ensemble, source / _ENSEMBLE)
    for config, its_wiring in ((step, wiring.steps[1]), (ensemble, wiring)):
        config.max_batch_size = multitask.max_batch_size
        set_tensors(config, its_wiring.text())
        for key, value, _ in thresholds:
            set_parameter(config, key, value)
    kept = install(folder, files | model_files([step, ensemble]))
    return [f"{key} is {value:g}: {origin}" for key, value, origin in thresholds] + kept


def _thresholds(step: Path, given: Mapping[str, float | None]) -> Iterator[tuple[str, float, str]]:
    """Each one's name, its value, and where that came from."""
    theirs = read_spec(step).parameters if (step / "config.pbtxt").exists() else {}
    for key, usual in _USUAL_THRESHOLDS.items():
        flag = f"--{key.replace('_', '-')}"
        if (value := given.get(key)) is not None:
            yield key, value, f"from {flag}"
        elif theirs.get(key, "").replace(".", "", 1).isdecimal():
            yield key, float(theirs[key]), f"from your {step.name}/config.pbtxt"
        else:
            yield key, usual, f"the usual value. If your step has another, give {flag}"


def _their_model(folder: Path, needed_output: str) -> ModelSpec:
    model = read_spec(folder)
    if needed_output not in model.outputs:
        raise SetupError(f"{folder} declares no output '{needed_output}'.")
    if IMAGES not in model.inputs:
        raise SetupError(f"{folder} declares no input '{IMAGES}'.")
    if not model.max_batch_size:
        raise SetupError(f"{folder} needs a max_batch_size of 1 or more.")
    return model


def _wiring(multitask: ModelSpec, emotion_net: ModelSpec) -> Wiring:
    """At their sizes. Our step still takes either frame, for a UINT8 twin that they may have."""
    theirs = Wiring(MULTITASK, [*multitask.inputs.values()], [*multitask.outputs.values()])
    frames = [replace(t, optional=True) for t in theirs.inputs if t.name.startswith(IMAGES)]
    faces = [tensor for tensor in theirs.outputs if tensor.name.startswith(RAW_FACE)]
    outputs = [replace(t, name=FACES.prefix + t.name.removeprefix(RAW_FACE)) for t in faces]
    rows = multitask.outputs["face_bboxes"].dims[0]
    outputs += [
        TensorSpec(FACES.prefix + SUFFIXES[name], "FP32", (rows, tensor.dims[-1]))
        for name, tensor in emotion_net.outputs.items()
        if name in SUFFIXES
    ]
    step = Wiring(EMOTION_STEP, frames + faces + controls(EMOTION_CONTROLS), outputs)
    return ensemble_of(_ENSEMBLE, replace(multitask.inputs[IMAGES], optional=False), theirs, step)


def _take_their_card(ensemble: ModelConfig, theirs: Path) -> None:
    ensemble.parameters.clear()
    if (theirs / "config.pbtxt").exists():
        ensemble.parameters.MergeFrom(read_config(theirs, lenient=True).parameters)
