"""Sends images to a model that the gateway knows nothing about beforehand."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from gateway.any_model.calls import DirectCalls
from gateway.any_model.catalogue import Catalogue
from gateway.any_model.inputs import ImageInput, further_inputs
from gateway.any_model.options import InferOptions, ModelCard
from gateway.any_model.outputs import check_size, joined
from gateway.any_model.sequence import Sequence, Slots
from gateway.errors import GatewayError, InvalidOption
from gateway.geometry.arrays import Array, Tensors
from gateway.imaging.decode_lanes import Decoder
from gateway.imaging.picture import Picture
from gateway.options import quoted
from gateway.results import ModelId
from gateway.scheduling.batch_scheduler import Scheduler
from gateway.scheduling.callers import Job
from gateway.settings import Settings
from gateway.telemetry import trace
from gateway.triton.client import MOST_CALL_BYTES, Call, Reply
from gateway.triton.endpoints import Triton
from gateway.triton.faults import InputRejected
from gateway.triton.spec import ModelSpec

Loader = Callable[[], Awaitable[bytes]]


@dataclass(frozen=True)
class Answer:
    model: ModelId
    outputs: Tensors
    warnings: list[str]
    restarted: bool


@dataclass(frozen=True)
class _Image:
    file: bytes
    inputs: Tensors
    warnings: list[str]


@dataclass(frozen=True)
class Session:
    """One model with its options settled. On a stateful model it is one sequence."""

    model: ModelSpec
    image_input: ImageInput
    decoder: Decoder
    job: Job
    send: Callable[[list[Call]], Awaitable[list[Reply]]]
    sequence: Sequence | None

    async def infer(self, image: bytes) -> Answer:
        return (await self._call([await self._prepare(image)], last=False))[0]

    async def infer_all(self, loaders: list[Loader]) -> Answer:
        """In as few calls as the model's batch size and the images' shapes allow."""
        answers, batch = list[Answer](), list[_Image]()
        for number, load in enumerate(loaders, 1):
            try:
                image = await self._prepare(await load())
            except GatewayError as error:
                error.args = (f"Image {number}: {error}" if len(loaders) > 1 else str(error),)
                raise
            if batch and not self._can_join(batch, image):
                answers += await self._call(batch, last=False)
                check_size([answer.outputs for answer in answers])
                batch = []
            batch.append(image)
        answers += await self._call(batch, last=True)
        # There are two while a new version rolls out.
        versions = dict.fromkeys(answer.model.version for answer in answers)
        return Answer(
            ModelId(name=self.model.name, version=",".join(versions)),
            joined([answer.outputs for answer in answers], batched=self.model.max_batch_size > 0),
            list(dict.fromkeys(warning for answer in answers for warning in answer.warnings)),
            restarted=False,
        )

    async def _prepare(self, file: bytes) -> _Image:
        image_input, card = self.image_input, self.image_input.options

        def image(tensor: Array, warnings: list[str], size: tuple[int, int]) -> _Image:
            others = further_inputs(self.model, card, *size)
            return _Image(file, {image_input.tensor.name: tensor, **others}, warnings)

        def decoded(picture: Picture) -> _Image:
            tensor, warnings = image_input.from_picture(picture)
            return image(tensor, [*warnings, *picture.warnings], (picture.width, picture.height))

        if image_input.layout != "encoded":
            return await self.decoder.run(self.job, file, image_input.scale_for, decoded)
        await self.decoder.check(self.job, file)
        return image(
            *image_input.from_file(file), await self._size(file) if card.inputs else (0, 0)
        )

    async def _size(self, file: bytes) -> tuple[int, int]:
        return await self.decoder.run(self.job, file, lambda *_: 0, lambda p: (p.width, p.height))

    def _can_join(self, batch: list[_Image], image: _Image) -> bool:
        name = self.image_input.tensor.name
        first, tensor = batch[0].inputs[name], image.inputs[name]
        size = max(tensor.nbytes, len(image.file), *(len(other.file) for other in batch))
        room = min(self.model.max_batch_size, MOST_CALL_BYTES // size)
        return not self.sequence and len(batch) < room and tensor.shape == first.shape

    async def _call(self, batch: list[_Image], *, last: bool) -> list[Answer]:
        name, options, restarted = self.model.name, self.image_input.options, False
        outputs = list(dict.fromkeys(options.outputs or self.model.outputs))
        version, top_k = str(options.version or ""), options.top_k or 0
        calls = [Call(name, i.inputs, outputs, version, self.job.request_id, top_k) for i in batch]
        try:
            if self.sequence:
                reply, restarted = await self.sequence.send(calls[0], last=last)
            replies = [reply] if self.sequence else await self.send(calls)
        except InputRejected:
            for image in batch if self.image_input.layout == "encoded" else ():
                await self._size(image.file)  # raises the file's own fault, if it has one
            raise
        trace.ran(name, replies[-1].version)
        return [
            Answer(ModelId(name=name, version=r.version), r.outputs, image.warnings, restarted)
            for r, image in zip(replies, batch, strict=True)
        ]


class AnyModel:
    def __init__(
        self,
        triton: Triton,
        scheduler: Scheduler,
        catalogue: Catalogue,
        decoder: Decoder,
        cards: Mapping[str, ModelCard],
        settings: Settings,
    ) -> None:
        self._catalogue, self._decoder = catalogue, decoder
        self._cards = cards
        self._slots = Slots(settings.workers)
        self._calls = DirectCalls(triton, scheduler, settings)

    @asynccontextmanager
    async def session(self, job: Job, name: str, given: InferOptions) -> AsyncIterator[Session]:
        """The request's options win over the model card's."""
        options = self._cards.get(name, ModelCard()).model_copy(
            update=given.model_dump(exclude_unset=True)
        )
        model = await self._catalogue.spec(name, str(options.version or ""))
        image_input = ImageInput.of(model, options)
        _check_outputs(model, options)
        further_inputs(model, options, 1, 1)  # a stream should be refused at its start
        stateful = await self._catalogue.stateful_steps(model)
        send = partial(self._calls.infer, job, model)
        text_ids = any(step.text_sequence_ids for step in stateful)
        sequence = Sequence(send, text_ids=text_ids) if stateful else None
        with self._slots.hold(stateful):
            try:
                yield Session(model, image_input, self._decoder, job, send, sequence)
            finally:
                if sequence:
                    await sequence.end()


def _check_outputs(model: ModelSpec, options: InferOptions) -> None:
    for name in options.outputs or model.outputs:
        if name not in model.outputs:
            known = ", ".join(model.outputs)
            raise InvalidOption(f"'{model.name}' has no output {quoted(name)}; it has {known}.")
        if options.top_k and model.outputs[name].datatype in ("BYTES", "BOOL", "FP16"):
            raise InvalidOption(
                f"Triton cannot rank '{name}' for top_k, as it is {model.outputs[name]}."
            )
