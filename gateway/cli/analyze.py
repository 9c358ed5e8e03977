"""`vision-gateway analyze`."""

import sys
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.backfill.photos import is_url, read_photo
from gateway.cli import flags
from gateway.cli.backfill import backfill
from gateway.cli.file_runs import (
    FILE_FAULTS,
    FileRun,
    as_api_error,
    file_run,
    in_order,
)
from gateway.cli.reporting import Format, Outcome, printable, write
from gateway.client import DEFAULT_URL
from gateway.errors import SetupError
from gateway.results import FrameAnalysis

if TYPE_CHECKING:
    from gateway.cli.copies import Sampling
    from gateway.cli.input_files import InputFile

_VIDEO_FEATURES = "faces,emotions,bodies,furniture,attributes"
_CHART_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def analyze(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...",
            help="Photos, videos and folders. With --out, also s3:// and the like.",
        ),
    ],
    url: flags.Url = DEFAULT_URL,
    output: Annotated[
        Format | None, typer.Option("--format", help="What to print.", show_default="table")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            dir_okay=False,
            help="Write a JSON line for each photo. Run again, it goes on where it stopped.",
        ),
    ] = None,
    annotate: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also write each file with its results drawn on."),
    ] = None,
    videos: Annotated[
        bool, typer.Option("--videos", help="Take the videos in folders too.")
    ] = False,
    fps: Annotated[
        float, typer.Option(min=0.01, max=60, help="Frames to analyze for each second of video.")
    ] = 5,
    chart: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", dir_okay=False, help="Draw each person's emotions over a video's time."
        ),
    ] = None,
    aspect_ratio: flags.AspectRatio = None,
    features: flags.Features = None,
    min_score: flags.MinScore = None,
    min_face_size: flags.MinFaceSize = None,
    detail: flags.Detail = None,
    rotate: flags.Rotate = None,
    jobs: flags.Jobs = 4,
    api_key: flags.ApiKey = None,
) -> None:
    """Analyze photos and videos on a running gateway. Exits 1 unless all were wholly analyzed."""
    options = flags.options(features, min_score, min_face_size, detail, rotate)
    if out:
        if annotate or videos or chart or output not in (None, Format.JSONL):
            raise SetupError(
                "--out writes photos' JSON lines, so it takes no --annotate, --videos, --chart or "
                "--format."
            )
        return backfill(paths, out, url, api_key, options, jobs)
    if any(map(is_url, paths)):
        raise SetupError("An address such as s3://bucket/photos needs --out FILE.")
    from gateway.cli.copies import Sampling
    from gateway.cli.input_files import find_input_files

    output = output or Format.TABLE
    if not (sources := find_input_files(list(map(Path, paths)), annotate, videos=videos)):
        hint = "" if videos else " For the videos in a folder, add --videos."
        raise SetupError(f"There is no file with an image extension under those paths.{hint}")
    if chart:
        _check_chart(chart, sources, features)
    sampling = Sampling(fps, flags.ratio(aspect_ratio), jobs)
    # Rows and a bar on one terminal would overwrite each other; a table is printed at the end.
    bar = not sys.stdout.isatty() or output is Format.TABLE
    with file_run(url, api_key, len(sources), verb="analyzed", bar=bar) as run:
        outcomes = _outcomes(run, sources, options, sampling)
        with_videos = any(source.is_video for source in sources)
        emotions = _emotions(run) if with_videos and output is Format.CSV else None
        write(_charted(outcomes, chart) if chart else outcomes, output, emotions)


def _emotions(run: FileRun) -> list[str]:
    labels = (model.labels or {} for model in run.client.models().models)
    return list(dict.fromkeys(name for each in labels for name in each.get("emotion_labels", [])))


def _outcomes(
    run: FileRun, sources: list["InputFile"], options: dict[str, Any], sampling: "Sampling"
) -> Iterator[Outcome]:
    try:
        for are_videos, some in groupby(sources, lambda source: source.is_video):
            if are_videos:
                for source in some:
                    yield from _video(run, source, options, sampling)
            else:
                for outcome in in_order(partial(_photo, run, options), some, sampling.jobs):
                    run.heed(Path(outcome.file), outcome.result)
                    run.finished(Path(outcome.file), outcome.error)
                    yield outcome
    finally:
        run.hide_bar()


def _photo(run: FileRun, options: dict[str, Any], source: "InputFile") -> Outcome:
    from gateway.cli.copies import Found, write_photo

    try:
        analysis = run.client.analyze(data := read_photo(source.path), **options)
        if source.copy:
            run.tell(source.path, write_photo(data, source.copy, Found(None, analysis)))
    except FILE_FAULTS as fault:
        return Outcome(str(source.path), error=as_api_error(fault, source.path, source.copy))
    return Outcome(str(source.path), analysis)


def _video(
    run: FileRun, source: "InputFile", options: dict[str, Any], sampling: "Sampling"
) -> Iterator[Outcome]:
    """An outcome for each analyzed frame, and one more if the video then fails."""
    from gateway.cli.copies import Marking, write_video
    from gateway.rendering.video_copy import stated_seconds

    path, error = source.path, None
    asked = options | {"features": options["features"] or _VIDEO_FEATURES}
    try:
        seconds = stated_seconds(path)
        for frame in run.client.video(
            path, fps=sampling.fps, aspect_ratio=sampling.aspect_ratio, **asked
        ):
            run.heed(path, frame)
            run.working_on(path, frame.time_s / seconds)
            yield Outcome(str(path), frame)
        if source.copy:
            progress = partial(run.working_on, path)
            notes = write_video(run.client, path, source.copy, Marking(options), sampling, progress)
            run.tell(path, notes)
    except FILE_FAULTS as fault:
        error = as_api_error(fault, path, source.copy)
    run.finished(path, error)
    if error:
        yield Outcome(str(path), error=error)


def _check_chart(chart: Path, sources: list["InputFile"], features: str | None) -> None:
    if chart.suffix.lower() not in _CHART_SUFFIXES:
        raise SetupError(f"--chart's name must end in one of {', '.join(_CHART_SUFFIXES)}.")
    if not any(source.is_video for source in sources):
        raise SetupError("--chart draws a video's emotions; name one, or add --videos.")
    if features and "emotions" not in features.lower():
        raise SetupError("--chart needs emotions among the --features.")
    if chart.resolve() in {source.path.resolve() for source in sources}:
        raise SetupError("--chart names one of the files to analyze; give it another name.")


def _charted(outcomes: Iterator[Outcome], path: Path) -> Iterator[Outcome]:
    from gateway.rendering.emotion_chart import EmotionChart

    chart = EmotionChart()
    for outcome in outcomes:
        if isinstance(outcome.result, FrameAnalysis):
            chart.add(printable(outcome.file), outcome.result)
        yield outcome
    try:
        chart.save(path)
    except OSError as error:
        raise SetupError(printable(f"Cannot write {path}: {error.strerror}.")) from None
