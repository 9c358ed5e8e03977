"""The Triton that a command works with, and `vision-gateway triton`, which runs it alone."""

import logging
import os
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import SecretStr

from gateway.cli import flags
from gateway.errors import SetupError
from gateway.settings import Device, Profile, Settings

if TYPE_CHECKING:
    from gateway.embedded.server import Ports

logger = logging.getLogger(__name__)


def triton(
    host: Annotated[str, typer.Option(help="Let only gateways reach this address.")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=1, max=65533, help="For HTTP. gRPC and metrics take the next two.")
    ] = 8000,
    model_repository: flags.ModelRepository = None,
    weights: flags.Weights = None,
    profile: flags.NetProfile = None,
    device: flags.NetDevice = None,
) -> None:
    """Run the embedded Triton alone, and restart it when it dies or hangs."""
    from gateway.embedded.server import Ports
    from gateway.triton.secret import shared_secret

    settings = flags.load_settings(
        model_repository=model_repository, weights=weights, profile=profile, device=device
    )
    settings.triton_url = None  # it says where a gateway finds this one
    check_models(settings)
    ports = Ports.in_a_row(host, port)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with (
        suppress(KeyboardInterrupt),
        _embedded(settings, shared_secret(settings), host=host, ports=ports),
    ):
        logger.info("Triton is ready: HTTP on %s:%d, and gRPC on %d", host, port, ports.grpc)
        threading.Event().wait()


def check_models(settings: Settings) -> None:
    from gateway.any_model.options import model_cards
    from gateway.contract.card import CardFile
    from gateway.triton.endpoints import endpoints

    model_cards(CardFile.read(settings.model_card))
    given = [n for n in ("triton_url", "model_repository", "weights") if getattr(settings, n)]
    if len(given) > 1:
        first, second = (f"--{name.replace('_', '-')}" for name in given[:2])
        raise SetupError(f"{first} and {second} each say which models to serve; give only one.")
    if settings.profile is not Profile.ACCURATE and given and given != ["weights"]:
        logger.warning("The profile is not used: give it to the `models build` of that repository.")
    if settings.device is Device.CUDA and given and given != ["weights"]:
        raise SetupError(
            f"With --{given[0].replace('_', '-')}, each model's config says where it runs. Leave "
            "out --device, and give `models build` a --target."
        )
    if settings.triton_url:
        endpoints(settings)


@contextmanager
def running_triton(settings: Settings) -> Iterator[None]:
    """Run the embedded Triton and point the settings at it, unless they name another."""
    if settings.triton_url:
        yield
        return
    from gateway.telemetry import metrics
    from gateway.triton.secret import new_secret

    settings.triton_secret = settings.triton_secret or SecretStr(new_secret())
    secret = settings.triton_secret.get_secret_value()
    with _embedded(settings, secret, on_restart=metrics.RESTARTS.inc) as ports:
        settings.triton_url = f"http://127.0.0.1:{ports.http}"
        settings.triton_grpc_url = f"grpc://127.0.0.1:{ports.grpc}"
        logger.info("Triton itself is at %s", settings.triton_url)
        yield


@contextmanager
def _embedded(settings: Settings, secret: str | None, **more: Any) -> Iterator["Ports"]:
    """On a repository that is built for it, or on a mirror of the user's own."""
    from gateway.embedded.device import target_for
    from gateway.embedded.server import embedded_triton
    from gateway.repository.build import build_repository
    from gateway.rollout.mirror import Mirror

    more |= {"secret": secret, "stall_s": settings.triton_stall_s}
    if settings.model_repository is None:
        build = partial(build_repository, settings=settings, target=target_for(settings.device))
        with embedded_triton(build, **more) as ports:
            yield ports
        return
    with (
        _migrated(settings.model_repository, settings) as own,
        embedded_triton((mirror := Mirror(own)).build, follow_changes=True, **more) as ports,
        mirror.following(f"http://{more.get('host', '127.0.0.1')}:{ports.http}", secret),
    ):
        yield ports


@contextmanager
def _migrated(own: Path, settings: Settings) -> Iterator[Path]:
    """One that cannot be written to is migrated in a copy."""
    from gateway.embedded.reaper import private_folder
    from gateway.embedded.runtime import check_repository
    from gateway.repository.migration import migrate, needs_migration

    check_repository(own)
    with ExitStack() as stack:
        if needs_migration(own):
            logger.info("%s was built by 0.1.0, so our models in it are made afresh", own)
            if not os.access(own, os.W_OK):
                copy = stack.enter_context(private_folder())
                own = shutil.copytree(own, copy, dirs_exist_ok=True, copy_function=shutil.copyfile)
                for path in (own, *own.rglob("*/")):
                    path.chmod(0o700)
            for note in migrate(own, settings):
                logger.info("%s", note)
        yield own
