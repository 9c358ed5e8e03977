"""`vision-gateway serve`."""

import logging
import os
import signal
import sys
from contextlib import ExitStack, suppress
from typing import Annotated

import typer

from gateway.cli import flags
from gateway.cli.triton import check_models, running_triton

logger = logging.getLogger(__name__)


def serve(
    host: Annotated[
        str | None, typer.Option(help="The address to listen on.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[
        int | None, typer.Option(help="The port to listen on.", show_default="8080")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(help="Gateway processes.", show_default="1")
    ] = None,
    triton_url: flags.TritonUrl = None,
    model: flags.Model = None,
    model_card: flags.ModelCard = None,
    transport: Annotated[str | None, typer.Option(help="auto, http, grpc or shm.")] = None,
    model_repository: flags.ModelRepository = None,
    weights: flags.Weights = None,
    profile: flags.NetProfile = None,
    device: flags.NetDevice = None,
    allow_anonymous: Annotated[
        bool | None, typer.Option("--allow-anonymous", help="With no keys, answer anyone.")
    ] = None,
    root_path: Annotated[
        str | None, typer.Option(help="The sub-path that a proxy serves it under, like /vision.")
    ] = None,
) -> None:
    """Serve the API, with an embedded Triton unless --triton-url names another."""
    settings = flags.load_settings(**locals())
    # Uvicorn sends the signal again once it has stopped; this lets the clean-up below run.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if settings.workers > 1:
            _share_metrics(stack)
        from gateway.api import server

        check_models(settings)
        listener = stack.enter_context(server.bind(settings))
        stack.enter_context(running_triton(settings))
        shown = f"[{settings.host}]" if ":" in settings.host else settings.host
        logger.info("Serving on http://%s:%d", shown, listener.getsockname()[1])
        server.serve(settings, listener)


def _share_metrics(stack: ExitStack) -> None:
    """Nothing may import the metrics before this: their library reads the variable on import."""
    from gateway.embedded.reaper import SHM, private_folder

    # Workers keep these files open for good, so they lie where no cleaner of /tmp comes.
    folder = stack.enter_context(private_folder(SHM if SHM.is_dir() else None))
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
    from gateway.telemetry.metrics import multiprocess  # type: ignore[attr-defined]

    # This process counts restarts, but is never ready, so its gauges are left out.
    multiprocess.mark_process_dead(os.getpid())  # type: ignore[no-untyped-call]
