"""An image to any model: once, as a stream, or to the bundled classifier."""

import asyncio
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Response, WebSocket

from gateway.any_model import outputs
from gateway.any_model.options import ClassifyOptions, InferOptions
from gateway.any_model.sessions import Answer
from gateway.api.image_request import ImageRequestDep, deadline
from gateway.api.openapi import image_route, model_name
from gateway.api.responses import BoundedResponse, as_json, wants_png
from gateway.api.sockets import open_socket
from gateway.errors import GatewayError, UnknownModel
from gateway.results import Classes, Inference, InferenceStep

router = APIRouter(tags=["Any model"])

_CLASSIFIER = "preprocess_resnet50_ensemble"


@router.post("/v1/classify", response_model=Classes, openapi_extra=image_route(ClassifyOptions))
async def classify(request: ImageRequestDep) -> Response:
    """Name what the image shows, among ImageNet's 1,000 classes."""
    async with request.image(ClassifyOptions, "direct") as (image, options):
        ranked = InferOptions(outputs=("OUTPUT",), top_k=options.top_k)
        try:
            async with request.services.any_model.session(
                request.job, _CLASSIFIER, ranked
            ) as session:
                answer = await session.infer(image)
        except UnknownModel:
            raise UnknownModel(
                f"This gateway serves no '{_CLASSIFIER}'. Triton must have it "
                "(GATEWAY_CLASSIFIER), and GATEWAY_ALLOWED_MODELS, if set, must list it."
            ) from None
    return as_json(
        Classes(classes=outputs.as_classes(answer.outputs["OUTPUT"]), model=answer.model)
    )


@router.post(
    "/v1/models/{name}/infer",
    response_model=Inference,
    responses={200: {"content": {"image/png": {}}}},
    openapi_extra=image_route(InferOptions, defaults=False),
)
async def infer(
    name: Annotated[str, model_name(_CLASSIFIER)], request: ImageRequestDep
) -> Response:
    """Send images as the tensor that the model declares. `Accept: image/png` returns a mask."""
    services = request.services
    async with (
        request.images(InferOptions, "direct") as (parts, options),
        request.time_limit(len(parts)),
        services.any_model.session(request.job, name, options) as session,
    ):
        answer = await session.infer_all([partial(request.load, part) for part in parts])
        if wants_png(request.http):
            return BoundedResponse(
                await asyncio.to_thread(outputs.as_png, answer.outputs), media_type="image/png"
            )
        return await asyncio.to_thread(lambda: as_json(_inference(answer)))


@router.websocket("/v1/models/{name}/stream")
async def stream_to_model(name: str, websocket: WebSocket) -> None:
    """One connection is one sequence. Every frame is answered, in order."""
    async with (
        open_socket(websocket) as socket,
        socket.admitted(),
        socket.services.any_model.session(
            socket.job("direct"), name, socket.options(InferOptions)
        ) as session,
    ):
        while True:
            arrival = await socket.next_frame()
            try:
                await socket.services.rate_limit.spend(socket.caller, 1)
                async with deadline(socket.services.settings.deadline_s):
                    answer = await session.infer(arrival.data)
                step = await asyncio.to_thread(_step, answer, arrival.frame)
            except GatewayError as error:
                await socket.send_error(error, arrival.frame)
            else:
                await socket.send(step)


def _inference(answer: Answer) -> Inference:
    tensors = outputs.as_tensors(answer.outputs)
    return Inference(outputs=tensors, warnings=answer.warnings, model=answer.model)


def _step(answer: Answer, frame: int) -> InferenceStep:
    return InferenceStep(**vars(_inference(answer)), frame=frame, restarted=answer.restarted)
