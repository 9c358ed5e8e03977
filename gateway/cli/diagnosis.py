"""What `doctor` asks of a running Triton. It is for the operator, so it quotes Triton."""

import json
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from gateway.backend.ensemble import Ensemble, read_contract
from gateway.backend.loader import probe_picture
from gateway.contract.card import CardFile
from gateway.contract.ensemble import Contract
from gateway.contract.inputs import Controls
from gateway.errors import GatewayError
from gateway.imaging.picture import Picture
from gateway.imaging.scaling import IMAGENET_MEAN, IMAGENET_STD
from gateway.imaging.views import whole_view
from gateway.scheduling.batch_scheduler import Scheduler
from gateway.scheduling.callers import OWN_JOB
from gateway.settings import Settings
from gateway.triton.endpoints import AnyClient, connect
from gateway.triton.faults import SecretRefused
from gateway.triton.spec import where_nets_run

_ADVICE = {
    "try to use cuda copy while gpu is not supported": (
        "A Python model was handed a GPU tensor, which Jetson's Python backend cannot take. "
        "`vision-gateway models build DIR --target jetson --from YOUR_REPOSITORY` keeps your nets "
        "and adds a multiemotion_preprocess that asks for CPU memory."
    ),
    "must specify a non-zero or non-empty correlation id": (
        "The model is stateful. Call it through /v1/models/NAME/infer or /v1/models/NAME/stream, "
        "where the gateway sets the ID and the START and END flags."
    ),
    "must specify the start flag": (
        "The sequence expired. Raise max_sequence_idle_microseconds, which is 1 s by default."
    ),
    "is not healthy": (
        "A Python model's process died, often for lack of memory. Triton still reports ready; "
        "restart it."
    ),
    "exceeds maximum queue size": (
        "Triton's queue is full. Lower GATEWAY_TRITON_CALLS, or add instances."
    ),
    "has no available versions": "The model is still loading, or failed to; see Triton's log.",
    "unknown model": "Triton has no such model; check --model and the repository's folder names.",
    "at least one version must be available": (
        "Each model, even an ensemble, needs a folder named 1."
    ),
    "no module named": "Triton's Python lacks a package; deploy/Dockerfile.triton installs ours.",
    "increase the shared memory": "/dev/shm is too small; give the container 1 GB (--shm-size).",
    "unable to open shared memory region": (
        "Triton cannot open the gateway's regions: both need the same /dev/shm and the same user."
    ),
    "allow-client-shm": "Start Triton with --allow-client-shm=true.",
    "no gpus are available": "The repository was built for a GPU; build it with --target cpu.",
    "cannot start cuda": "Check nvidia-smi, or give --device cpu, or build with --target cpu.",
    "unable to find backend library": (
        "This Triton lacks the model's backend; use NVIDIA's full image."
    ),
    "serialization assertion": (
        "A TensorRT plan runs only on the GPU and version that built it; build it again there."
    ),
    "unexpected shape": (
        "The request's shape differs from config.pbtxt, which leaves out the batch."
    ),
}

_SCALES: list[dict[str, Any]] = [
    {"pixel_scale": 1, "pixel_mean": (0, 0, 0), "pixel_std": (1, 1, 1)},
    {"pixel_scale": 255, "pixel_mean": (0, 0, 0), "pixel_std": (1, 1, 1)},
    {"pixel_scale": 255, "pixel_mean": (127.5,) * 3, "pixel_std": (127.5,) * 3},
    {"pixel_scale": 255, "pixel_mean": IMAGENET_MEAN, "pixel_std": IMAGENET_STD},
]
_CLEAR_LEAD = 1.05


def advice_for(text: str) -> str | None:
    return next((advice for sign, advice in _ADVICE.items() if sign in text.lower()), None)


@dataclass(frozen=True)
class Verdict:
    word: Literal["ok", "note", "FAIL"]
    text: str
    cure: str | None = None
    card: str | None = None


async def examine(settings: Settings, photo: Picture | None) -> AsyncIterator[Verdict]:
    triton = connect(settings)
    try:
        try:
            clients = await triton.live_clients()
        except SecretRefused as error:
            yield Verdict("FAIL", str(error))
            return
        except GatewayError:
            cure = (
                "Start it, or correct --triton-url; Triton's ports are 8000 (HTTP) and 8001 (gRPC)."
            )
            yield Verdict("FAIL", f"Triton does not answer at {settings.triton_url}.", cure)
            return
        yield Verdict("ok", f"Triton answers over {' and '.join(c.protocol for c in clients)}.")
        try:
            loaded = []
            for name, reason in (await clients[0].index()).items():
                if reason is None:
                    loaded.append(await clients[0].spec(name))
                else:
                    yield Verdict("note", f"'{name}' is not loaded: {reason}", advice_for(reason))
            yield Verdict("ok", where_nets_run(loaded))
        except GatewayError:
            yield Verdict("note", "Triton does not list its models.")
        if settings.ensemble is None:
            return
        try:
            card_file = CardFile.read(settings.model_card).ensemble
            contract = await read_contract(clients[0], settings.model, "", card_file)
            contract.check()
        except GatewayError as error:
            yield _failure("Contract", error, "docs/own-models.md gives the contract.")
            return
        yield Verdict("ok", f"'{settings.model}' fits the contract.")
        for note in contract.notes():
            yield Verdict("note", note)

        picture, trials = probe_picture(), []
        ways: dict[str, AnyClient] = {
            "shm": clients[0],
            **{client.protocol: client for client in clients},
        }
        for name, client in ways.items():
            try:
                found = await _score(
                    contract, client, settings.model_copy(update={"transport": name}), picture
                )
                trials.append(
                    Verdict(
                        "ok", f"Transport {name} carries an inference (total score {found:.1f})."
                    )
                )
            except GatewayError as error:
                trials.append(
                    _failure(
                        f"Transport {name}",
                        error,
                        str(error) if name == "shm" else "See Triton's log.",
                    )
                )
        works = any(trial.word == "ok" for trial in trials)
        # With `auto`, one working transport is enough.
        for name, trial in zip(ways, trials, strict=True):
            optional = works and trial.word == "FAIL" and settings.transport != name
            yield replace(trial, word="note") if optional else trial
        if works and photo:
            yield await _draft_card(contract, clients[0], settings, photo)
    finally:
        await triton.close()


def _failure(what: str, error: GatewayError, usual_cure: str) -> Verdict:
    cause: BaseException = error
    while cause.__cause__:
        cause = cause.__cause__
    return Verdict("FAIL", f"{what}: {cause}", advice_for(str(cause)) or usual_cure)


async def _score(
    contract: Contract, client: AnyClient, settings: Settings, picture: Picture
) -> float:
    """The sum of the scores of all that the model finds."""
    view = whole_view(picture, contract.frame_size, contract.card.resize)
    ensemble = await Ensemble.open(contract, [client], Scheduler(settings), settings)
    try:
        (answer,) = await ensemble.look_at(OWN_JOB, [(view, Controls())])
    finally:
        await ensemble.close()
    kinds = (
        answer.faces(view.placement),
        answer.bodies(view.placement),
        answer.furniture(view.placement),
    )
    return float(sum(thing.score for things in kinds for thing in things))


async def _draft_card(
    contract: Contract, client: AnyClient, settings: Settings, photo: Picture
) -> Verdict:
    """The way of sending pixels under which the model finds the most in a real photo."""
    trials = []
    for scale in _SCALES:
        for order, step in (("rgb", 1), ("bgr", -1)):
            keys = {k: v[::step] if isinstance(v, tuple) else v for k, v in scale.items()} | {
                "channel_order": order
            }
            # The pixel keys apply to the ensemble itself, and not to its UINT8 twin.
            trial = Contract(contract.model, contract.card.model_copy(update=keys))
            in_band = settings.model_copy(update={"transport": client.protocol})
            trials.append((await _score(trial, client, in_band, photo), keys))
    trials.sort(key=lambda trial: -trial[0])
    if not trials[0][0]:
        return Verdict(
            "FAIL",
            "The model finds nothing in the photo.",
            "Try one with large, clear faces and people.",
        )
    lines = [
        f"# {score:5.2f} for {', '.join(f'{k} {v}' for k, v in keys.items())}"
        for score, keys in trials
    ]
    lines += [f"{key} = {json.dumps(value)}" for key, value in trials[0][1].items()]
    lines.append(
        "# Only you know these: fallen_column, emotion_labels, action_labels, furniture_labels."
    )
    close = trials[0][0] < trials[1][0] * _CLEAR_LEAD
    return Verdict(
        "note" if close else "ok",
        "Drafted a model card, from the total score under each way of sending pixels.",
        "The best two are close; try a busier photo, or check how the net was trained."
        if close
        else None,
        "\n".join(lines),
    )
