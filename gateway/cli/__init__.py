"""The `vision-gateway` command. Each subcommand imports the heavy parts only when it runs."""

import os
import sys

import typer

from gateway.cli import analyze, annotate, doctor, evaluate, models, serve, triton, watch
from gateway.errors import SetupError
from gateway.system.proxies import exempt_loopback

app = typer.Typer(
    help="Faces, emotions, bodies, falls and furniture over HTTP, from NVIDIA Triton.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"token_normalize_func": str.lower},  # so `--format JSON` is `json`
)
app.command()(serve.serve)
app.command()(analyze.analyze)
app.command()(annotate.annotate)
app.command()(evaluate.evaluate)
app.command()(watch.watch)
app.command()(doctor.doctor)
app.command()(triton.triton)
app.add_typer(models.app, name="models")


def main() -> None:
    exempt_loopback()
    try:
        try:
            app()
        finally:
            sys.stdout.flush()
    except SetupError as error:
        sys.exit(f"vision-gateway: {error}")
    except OSError as error:  # the machine's own fault, such as a full disk under the output
        # Or Python's own flush at exit fails too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        place = f" ({error.filename!r})" if error.filename else ""
        sys.exit(f"vision-gateway: Stopped unfinished: {error.strerror or error}{place}.")
