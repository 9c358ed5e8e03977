"""Every Prometheus metric. Labels come from fixed sets, never from what a client sent."""

import os
import time
from pathlib import Path

import psutil
from opentelemetry import trace
from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
    multiprocess,
)

from gateway.telemetry.trace import Stage, current

_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
REQUESTS = Counter("gateway_requests", "Requests answered.", ["route", "status"])
REQUEST_SECONDS = Histogram(
    "gateway_request_seconds", "From first byte to last.", ["route"], buckets=_SECONDS
)
STAGE_SECONDS = Histogram(
    "gateway_stage_seconds", "Time in decode, queue and infer.", ["stage"], buckets=_SECONDS
)
BATCH_SIZE = Histogram("gateway_batch_size", "Frames in a Triton call.", buckets=(1, 2, 4, 8, 12))
QUEUE_DEPTH = Gauge(
    "gateway_queue_depth", "Frames waiting for a call.", multiprocess_mode="livesum"
)
IMAGES = Counter("gateway_images", "Images and frames taken on, by their key's name.", ["key"])
REFUSALS = Counter("gateway_refusals", "Errors sent, by their code.", ["code"])
STREAMS = Gauge("gateway_streams", "Open streams and videos.", multiprocess_mode="livesum")
READY = Gauge("gateway_ready", "1 while every worker can analyze.", multiprocess_mode="livemin")
RESTARTS = Counter("gateway_triton_restarts", "Restarts of the embedded Triton.")

_REQUEST_ID = "request_id"  # as in the log
_tracer = trace.get_tracer("gateway")


def exposition() -> bytes:
    """The text format, summed over all workers. It reads files, so call it off the loop."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    _forget_dead_workers(os.environ["PROMETHEUS_MULTIPROC_DIR"])
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)


def _forget_dead_workers(folder: str) -> None:
    for path in Path(folder).glob("gauge_live*.db"):
        pid = int(path.stem.rpartition("_")[2])
        if not psutil.pid_exists(pid):
            multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]


def label_span(request_id: str) -> None:
    """The request's own span, which the framework opens."""
    trace.get_current_span().set_attribute(_REQUEST_ID, request_id)


def record(stage: Stage, start: float, end: float) -> None:
    """`start` and `end` are `time.perf_counter` readings."""
    if (active := current.get()) is None:
        return
    active.seconds[stage] = active.seconds.get(stage, 0) + end - start
    STAGE_SECONDS.labels(stage).observe(end - start)
    if trace.get_current_span().is_recording():
        epoch = time.time() - time.perf_counter()
        span = _tracer.start_span(stage, start_time=int((epoch + start) * 1e9))
        span.set_attribute(_REQUEST_ID, active.request_id)
        span.end(int((epoch + end) * 1e9))
