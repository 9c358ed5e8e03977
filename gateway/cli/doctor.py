"""`vision-gateway doctor`."""

import asyncio
import logging
import os
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli import flags
from gateway.cli.triton import check_models, running_triton
from gateway.errors import GatewayError, SetupError
from gateway.settings import Settings

if TYPE_CHECKING:
    from gateway.imaging.picture import Picture


def doctor(
    triton_url: flags.TritonUrl = None,
    model: flags.Model = None,
    model_card: flags.ModelCard = None,
    model_repository: flags.ModelRepository = None,
    device: flags.NetDevice = None,
    image: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, help="A photo of people, to draft a model card from."
        ),
    ] = None,
    explain: Annotated[
        str | None, typer.Option(help="An error from Triton's log, to explain.")
    ] = None,
) -> None:
    """Check the platform, cache, Triton, models and transports. Exits 1 on a failure."""
    from gateway.cli.diagnosis import advice_for

    if explain is not None:
        typer.echo(advice_for(explain) or "That is not one of the errors that doctor knows.")
        raise typer.Exit(advice_for(explain) is None)
    settings = flags.load_settings(
        triton_url=triton_url,
        model=model,
        model_card=model_card,
        model_repository=model_repository,
        device=device,
        log_format="text",
    )
    # Doctor reports these faults itself.
    logging.getLogger("gateway.triton").setLevel(logging.ERROR)
    with ExitStack() as stack:
        try:
            photo = _read_photo(image) if image else None
            check_models(settings)
            if settings.triton_url is None:
                _check_machine(settings)
            stack.enter_context(running_triton(settings))
        except SetupError as error:
            _show("FAIL", str(error), advice_for(str(error)))
            raise typer.Exit(1) from None
        raise typer.Exit(asyncio.run(_examine(settings, photo)))


def _show(verdict: str, text: str, cure: str | None = None) -> None:
    typer.secho(
        f"{verdict:4}", fg={"ok": "green", "FAIL": "red"}.get(verdict, "yellow"), nl=False, err=True
    )
    typer.echo(f"  {text}" + (f"\n      {cure}" if cure else ""), err=True)


def _read_photo(path: Path) -> "Picture":
    from gateway.imaging.photo_decoder import ImageFile, PixelLimits
    from gateway.imaging.picture import full_scale

    try:
        return ImageFile(path.read_bytes(), PixelLimits()).decode(full_scale)
    except GatewayError as error:
        raise SetupError(f"--image: {error}") from None


def _check_machine(settings: Settings) -> None:
    from gateway.embedded import runtime
    from gateway.system.cores import usable_cores
    from gateway.weights.cache import is_intact

    runtime.check_machine()
    _show("ok", f"This machine can run the embedded Triton, on {usable_cores()} cores.")
    cache = settings.cache_dir.absolute()
    nearest = next(folder for folder in (cache, *cache.parents) if folder.exists())
    usable = nearest.is_dir() and os.access(nearest, os.W_OK)
    found = [*cache.glob("*-v[0-9]*.onnx"), *cache.glob("*-v[0-9]*.txt")]
    damaged = [path.name for path in sorted(found) if not is_intact(path)]
    cure = None if usable else "It cannot be written to; set GATEWAY_CACHE_DIR."
    if damaged:
        cure = cure or "A start that needs such a file makes it again; it is also safe to delete."
    held = f"damaged files: {', '.join(damaged)}" if damaged else f"{len(found)} sound files"
    _show("note" if cure else "ok", f"The cache, {cache}, holds {held}.", cure)
    if usable and (free_mib := shutil.disk_usage(nearest).free >> 20) < 1024:
        _show("note", f"Its disk has only {free_mib} MiB free.", "A first run needs 1 GB.")
    if (free_mib := shutil.disk_usage("/dev/shm").free >> 20) < 256:
        _show("note", f"/dev/shm has only {free_mib} MiB free.", "Give a container --shm-size=1g.")


async def _examine(settings: Settings, photo: "Picture | None") -> bool:
    from gateway.cli.diagnosis import examine

    failed = False
    async for verdict in examine(settings, photo):
        _show(verdict.word, verdict.text, verdict.cure)
        failed |= verdict.word == "FAIL"
        if verdict.card:
            typer.echo(verdict.card)
    return failed
