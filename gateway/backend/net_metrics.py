"""The time in each net. Only Triton sees it, so it is asked at each scrape."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily

from gateway.errors import GatewayError
from gateway.triton.client import ModelStatistics
from gateway.triton.endpoints import Triton

_PATIENCE_S = 2  # the other metrics matter most when Triton is hung


async def net_metrics(triton: Triton) -> bytes:
    """In Prometheus's text format; nothing while Triton does not answer."""
    with suppress(GatewayError, TimeoutError):
        async with asyncio.timeout(_PATIENCE_S):
            return generate_latest(_Collector(await (await triton.client()).statistics()))
    return b""


@dataclass(frozen=True)
class _Collector:
    statistics: list[ModelStatistics]

    def collect(self) -> Iterator[CounterMetricFamily]:
        labels = ["model", "version", "replica"]
        seconds = CounterMetricFamily("gateway_net_seconds", "Time in each model.", labels=labels)
        inputs = CounterMetricFamily("gateway_net_inputs", "Frames or crops run.", labels=labels)
        for effort in self.statistics:
            values = list(filter(None, [effort.model, effort.version, effort.replica]))
            seconds.add_metric(values, effort.seconds)
            inputs.add_metric(values, effort.inputs)
        yield from (seconds, inputs)
