"""`vision-gateway models`."""

from pathlib import Path
from typing import Annotated

import typer

from gateway.cli import flags
from gateway.cli.reporting import printable
from gateway.errors import SetupError
from gateway.settings import Target

app = typer.Typer(help="Work with the model repository.", no_args_is_help=True)


@app.command()
def build(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A new folder, or an earlier build.")
    ],
    target: Annotated[Target, typer.Option(help="The hardware that will run it.")] = Target.CPU,
    weights: flags.Weights = None,
    profile: flags.NetProfile = None,
    source: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="REPOSITORY",
            help="Keep this repository's multitask and multiemotion.",
        ),
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(min=0, max=1, help="With --from: the least score of a face.")
    ] = None,
    min_face_size: Annotated[
        float | None, typer.Option(min=0, help="With --from: its least side, in frame pixels.")
    ] = None,
) -> None:
    """Build a repository for Triton to run."""
    from gateway.repository.adoption import adopt_repository
    from gateway.repository.build import build_repository

    if source and (weights or profile):
        other = "--weights" if weights else "--profile"
        raise SetupError(f"--from and {other} each say which nets to use; give only one.")
    if not source and (min_score, min_face_size) != (None, None):
        raise SetupError("--min-score and --min-face-size go with --from.")
    if source:
        thresholds = {"min_score": min_score, "min_face_size": min_face_size}
        notes = adopt_repository(source, folder, thresholds)
    else:
        settings = flags.load_settings(weights=weights, profile=profile)
        notes = build_repository(folder, settings, target)
    typer.echo("\n".join([*map(printable, notes), f"Built {folder}"]))


@app.command()
def fetch(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Files that it holds are kept.")],
) -> None:
    """Download every published file, for GATEWAY_DOWNLOADS on a machine with no network."""
    from gateway.repository.choice import fetch_all

    for note in fetch_all(folder.expanduser(), flags.load_settings().downloads):
        typer.echo(note)
    typer.echo(f"Copy {folder} to the other machine, and set GATEWAY_DOWNLOADS to it there.")
