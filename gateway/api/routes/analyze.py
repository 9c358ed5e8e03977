"""Still images."""

from functools import partial

from fastapi import APIRouter, Response
from pydantic_core import to_json

from gateway.analysis.annotate import AnnotateOptions, annotate
from gateway.analysis.hiding.search import CoverListOptions, find_covers
from gateway.analysis.many_images import analyze_all
from gateway.analysis.options import Options
from gateway.api.image_request import ImageRequestDep
from gateway.api.openapi import image_route
from gateway.api.reading.upload import Part
from gateway.api.responses import BoundedResponse, as_json, problem_of, wants_png
from gateway.errors import GatewayError
from gateway.results import Analysis, BatchItem, BatchResult, Covers

router = APIRouter(tags=["Images"])

_PICTURE = {
    "description": "The upright picture, with no metadata: JPEG, or PNG on `Accept: image/png`.",
    "content": {"image/jpeg": {}, "image/png": {}},
    "headers": {
        "X-Faces-Hidden": {
            "description": "With `blur_faces`, how many faces and heads were hidden.",
            "schema": {"type": "integer"},
        }
    },
}


@router.post("/v1/analyze", response_model=Analysis, openapi_extra=image_route(Options))
async def analyze(request: ImageRequestDep) -> Response:
    """Find faces, emotions, bodies and furniture in one image."""
    async with request.image(Options) as (image, options):
        return as_json(await request.analyze(image, options))


@router.post(
    "/v1/analyze/batch", response_model=BatchResult, openapi_extra=image_route(Options, many=True)
)
async def analyze_batch(request: ImageRequestDep) -> Response:
    """Analyze many images. The results are in order, and a bad image fails alone."""
    settings = request.services.settings
    async with request.images(Options, "batch") as (parts, options):
        if options.version or not settings.ensemble:  # a 404 is for the whole batch
            await request.services.loader.ensemble(options.version)

        async def analyzed(image: bytes) -> bytes:
            """As JSON at once: a batch's many small objects would stall the garbage collector."""
            return to_json(await request.analyze(image, options))

        loaders = [partial(request.load, part) for part in parts]
        outcomes = await analyze_all(analyzed, loaders, request.time_limit(len(parts)))
    items = b",".join(map(_batch_item, parts, outcomes))
    return BoundedResponse(b'{"results":[%s]}' % items, media_type="application/json")


def _batch_item(part: Part, outcome: bytes | GatewayError) -> bytes:
    if isinstance(outcome, GatewayError):
        return to_json(BatchItem(filename=part.filename, result=None, error=problem_of(outcome)))
    return b'{"filename":%s,"result":%s,"error":null}' % (to_json(part.filename), outcome)


@router.post(
    "/v1/annotate",
    response_class=Response,
    responses={200: _PICTURE},
    openapi_extra=image_route(AnnotateOptions),
)
async def annotate_image(request: ImageRequestDep) -> Response:
    """Return the picture with the results drawn on, and its faces hidden if asked."""
    services, image_format = request.services, "png" if wants_png(request.http) else "jpeg"
    async with request.image(AnnotateOptions) as (image, options):
        with request.open(image) as opened:
            picture = await annotate(services.analyzer, opened, options, image_format)
    headers = {} if picture.hidden is None else {"X-Faces-Hidden": str(picture.hidden)}
    return BoundedResponse(picture.data, headers=headers, media_type=picture.media_type)


@router.post("/v1/covers", response_model=Covers, openapi_extra=image_route(CoverListOptions))
async def covers(request: ImageRequestDep) -> Response:
    """List the ovals that would hide the picture's faces, for a program that paints its own."""
    services = request.services
    async with request.image(CoverListOptions) as (image, options):
        with request.open(image) as opened:
            return as_json(await find_covers(services.loader, opened, options, quick=options.quick))
