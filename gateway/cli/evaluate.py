"""`vision-gateway evaluate`."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

from gateway.cli import flags
from gateway.cli.reporting import printable
from gateway.client import DEFAULT_URL, ApiError, Client
from gateway.errors import SetupError
from gateway.options import split_commas

if TYPE_CHECKING:
    from gateway.evaluation.labels import LabelledImage, Labels
    from gateway.evaluation.scores import Guess, Scores


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


def evaluate(
    labels: Annotated[Path, typer.Argument(metavar="LABELS.json", help="In COCO's format.")],
    images: Annotated[
        Path | None, typer.Option(help="The pictures' folder.", show_default="the file's own")
    ] = None,
    version: Annotated[
        list[int] | None,
        typer.Option(min=1, help="Repeat it to compare.", show_default="the newest"),
    ] = None,
    classes: Annotated[str, typer.Option(help="Score only these, like person,chair.")] = "",
    output: Annotated[Format, typer.Option("--format")] = Format.TABLE,
    page: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write the worst pictures there.")
    ] = None,
    jobs: flags.Jobs = 4,
    url: flags.Url = DEFAULT_URL,
    api_key: flags.ApiKey = None,
) -> None:
    """Score a running gateway's boxes and joints on labelled pictures."""
    from gateway.evaluation.labels import Labels
    from gateway.evaluation.page import MARK, worst_pictures
    from gateway.evaluation.scores import Scoring
    from gateway.system.files import whole_file

    truth = Labels(labels, images).only(split_commas(classes))
    if page and page.exists() and MARK.encode() not in page.read_bytes():
        raise SetupError(f"{page} is not a page of this command's; name another file.")
    try:
        with Client(url, api_key, retries=10) as client:
            newest, features = _asked_of(client, truth)
            scorings = {
                str(each): Scoring(
                    truth, _guesses(client, truth, jobs, version=each, features=features)
                )
                for each in dict.fromkeys(version or [newest])
            }
    except ApiError as error:
        raise SetupError(error.detail) from None
    scores = {name: scoring.scores() for name, scoring in scorings.items()}
    if output is Format.JSON:
        by_version = {name: each.model_dump() for name, each in scores.items()}
        print(json.dumps({"version": 1, "images": len(truth.images), "scores": by_version}))
    else:
        Console().print(_table(scores, len(truth.images)))
    if page:
        text = worst_pictures(truth, {name: each.mistakes() for name, each in scorings.items()})
        with whole_file(page) as file:
            file.write(text.encode(errors="replace"))


def _asked_of(client: Client, truth: "Labels") -> tuple[int, str]:
    """The newest version, and the features that the labelled classes need."""
    from gateway.evaluation.scores import FACE, PERSON

    model = next((model for model in client.models().models if model.provenance), None)
    if not (model and model.provenance and model.version):
        raise SetupError("The gateway has no ensemble that is ready to analyze.")
    furniture = (model.labels or {}).get("furniture_labels", [])
    known = {FACE: "faces", PERSON: "bodies"} | dict.fromkeys(furniture, "furniture")
    fields = {"faces": "face", "bodies": "body", "furniture": "furniture"}
    known = {n: f for n, f in known.items() if model.provenance[fields[f]] != "unavailable"}
    if unknown := [name for name in truth.classes if name not in known]:
        raise SetupError(
            printable(
                f"The gateway finds no {', '.join(map(repr, unknown[:5]))}. It finds "
                f"{', '.join(known)}; rename the class, or leave it out with --classes."
            )
        )
    if not truth.classes:
        raise SetupError("The file has no boxes.")
    return int(model.version), ",".join(sorted({known[name] for name in truth.classes}))


def _guesses(client: Client, truth: "Labels", jobs: int, **options: Any) -> list[list["Guess"]]:
    pool, console = ThreadPoolExecutor(jobs), Console(stderr=True)
    try:
        answers = pool.map(partial(_guessed, client, truth, options), truth.images)
        title, count, hidden = (
            f"Version {options['version']}",
            len(truth.images),
            not sys.stderr.isatty(),
        )
        return list(track(answers, title, count, console=console, transient=True, disable=hidden))
    finally:
        pool.shutdown(cancel_futures=True)


def _guessed(
    client: Client, truth: "Labels", options: dict[str, Any], image: "LabelledImage"
) -> list["Guess"]:
    from gateway.evaluation.scores import LOW_SCORE, guesses_in

    path = truth.path_of(image)
    try:
        analysis = client.analyze(path, min_score=LOW_SCORE, **options)
    except ApiError as error:
        raise SetupError(printable(f"{path}: {error.detail}")) from None
    size = analysis.image.width, analysis.image.height
    if image.width and image.height and (image.width, image.height) != size:
        raise SetupError(
            printable(
                f"{path} is {size[0]}x{size[1]} when upright, but was labelled at "
                f"{image.width}x{image.height}, so its boxes are in the wrong places."
            )
        )
    return guesses_in(analysis)


def _table(scores: dict[str, "Scores"], images: int) -> Table:
    columns = (f"{measure}, version {name}" for measure in ("AP", "AP50") for name in scores)
    table = Table(f"{images} pictures", *columns, box=None)
    rows = [
        {**each.boxes, "mean of the boxes": each.mean, "joints, by OKS": each.joints}
        for each in scores.values()
    ]
    for name in (name for name, precision in rows[0].items() if precision):
        values = (getattr(row[name], measure) for measure in ("ap", "ap50") for row in rows)
        table.add_row(Text(printable(name)), *("" if v is None else f"{v:.3f}" for v in values))
    return table
