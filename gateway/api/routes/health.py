"""For probes and monitoring."""

import asyncio

from fastapi import APIRouter, Depends, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from gateway.api.openapi import error_responses
from gateway.api.services import ServicesDep, key_holder
from gateway.backend.net_metrics import net_metrics
from gateway.errors import BackendUnavailable, Forbidden, Unauthorized
from gateway.telemetry import metrics

router = APIRouter(tags=["Health"])


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
async def alive() -> dict[str, str]:
    """The gateway's process is alive."""
    return {"status": "alive"}


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz", openapi_extra={"responses": error_responses([BackendUnavailable])})
async def ready(services: ServicesDep) -> dict[str, str]:
    """An image can be analyzed now."""
    if fault := services.loader.fault:
        raise BackendUnavailable(str(fault))
    return {"status": "ready", "transport": await services.loader.transport()}


@router.get(
    "/metrics",
    response_class=PlainTextResponse,
    dependencies=[Depends(key_holder)],
    openapi_extra={"responses": error_responses([Unauthorized, Forbidden])},
)
async def prometheus_metrics(services: ServicesDep) -> Response:
    """Prometheus metrics, summed over all workers."""
    text = await asyncio.to_thread(metrics.exposition) + await net_metrics(services.triton)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
