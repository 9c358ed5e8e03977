"""`vision-gateway annotate`."""

from contextlib import ExitStack
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.backfill.photos import read_photo
from gateway.cli import flags
from gateway.cli.file_runs import FILE_FAULTS, as_api_error, file_run, in_order, tell
from gateway.cli.reporting import printable
from gateway.client import DEFAULT_URL, ApiError
from gateway.errors import SetupError
from gateway.options import BlurLevel, BlurStyle

if TYPE_CHECKING:
    from gateway.cli.input_files import InputFile


def annotate(
    paths: flags.Paths,
    out: Annotated[
        Path, typer.Option(metavar="DIR", file_okay=False, help="The folder for the copies.")
    ],
    blur_faces: Annotated[bool, typer.Option("--blur-faces", help="Hide every face.")] = False,
    draw: Annotated[
        bool | None,
        typer.Option(help="Draw boxes, skeletons and labels.", show_default="unless hiding"),
    ] = None,
    blur_level: Annotated[
        BlurLevel | None,
        typer.Option(help="balanced covers less that is no face.", show_default="thorough"),
    ] = None,
    blur_style: Annotated[BlurStyle | None, typer.Option(show_default="soft")] = None,
    fps: Annotated[
        float | None,
        typer.Option(
            min=0.01,
            help="Frames to analyze for each second of video. All are written.",
            show_default="every frame",
        ),
    ] = None,
    aspect_ratio: flags.AspectRatio = None,
    features: flags.Features = None,
    min_score: flags.MinScore = None,
    min_face_size: flags.MinFaceSize = None,
    detail: flags.Detail = None,
    rotate: flags.Rotate = None,
    jobs: flags.Jobs = 4,
    url: flags.Url = DEFAULT_URL,
    api_key: flags.ApiKey = None,
) -> None:
    """Copy photos and videos with their faces hidden or results drawn. Exits 1 if any failed."""
    from gateway.cli.copies import Marking, Sampling, write_photo, write_video
    from gateway.cli.input_files import find_input_files
    from gateway.imaging.signatures import JPEG_SUFFIXES

    if (blur_level or blur_style) and not blur_faces:
        raise SetupError("--blur-level and --blur-style hide nothing without --blur-faces.")
    draw = not blur_faces if draw is None else draw
    if not (blur_faces or draw):
        raise SetupError("With --no-draw and no --blur-faces, the copies would not differ.")
    kept = JPEG_SUFFIXES | {".png"}
    sources = find_input_files(paths, out, videos=True, hides_faces=blur_faces, kept_suffixes=kept)
    if not sources:
        raise SetupError("There is no file with an image or video extension under those paths.")
    options = flags.options(features, min_score, min_face_size, detail, rotate)
    hide = {"blur_level": blur_level} if blur_faces else None
    marking = Marking(options if draw else None, hide, blur_style or BlurStyle.SOFT)
    sampling = Sampling(fps, flags.ratio(aspect_ratio), jobs)

    with (
        file_run(url, api_key, len(sources), verb="annotated", bar=True) as run,
        ExitStack() as at_the_end,
    ):
        if blur_faces:
            at_the_end.callback(_name_unhidden_copies, out)

        def copy(source: "InputFile") -> tuple["InputFile", ApiError | None]:
            assert source.copy is not None
            try:
                if source.is_video:
                    progress = partial(run.working_on, source.path)
                    heed = partial(run.heed, source.path)
                    notes = write_video(
                        run.client, source.path, source.copy, marking, sampling, progress, heed
                    )
                else:
                    data = read_photo(source.path)
                    found = marking.find(run.client, data)
                    notes = write_photo(data, source.copy, found, marking.style)
                    run.heed(source.path, found.drawn)
                run.tell(source.path, notes)
            except FILE_FAULTS as fault:
                return source, as_api_error(fault, source.path, source.copy)
            return source, None

        for are_videos, some in groupby(sources, lambda source: source.is_video):
            for source, error in map(copy, some) if are_videos else in_order(copy, some, jobs):
                run.finished(source.path, error)
                if not error:
                    run.print(printable(str(source.copy)))


def _name_unhidden_copies(out: Path) -> None:
    from gateway.cli.input_files import unhidden_copies

    for path in unhidden_copies(out):
        tell(path, "This copy is from an earlier run, and its faces may show. Do not publish it.")
