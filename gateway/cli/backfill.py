"""`vision-gateway analyze --out`: a run over many photos that goes on where it stopped."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import Any

from gateway.backfill.gateways import Gateways, fails_every_file, is_bad_file
from gateway.backfill.photos import photos_under
from gateway.backfill.results_file import ResultsFile, results_file
from gateway.cli.file_runs import in_order, progress_bar, stopped_by, tell
from gateway.cli.reporting import Outcome, as_json
from gateway.client import ApiError, Client
from gateway.errors import SetupError

_MOST_KINDS_TOLD = 20


def backfill(
    addresses: list[str],
    out: Path,
    url: str,
    api_key: str | None,
    options: dict[str, Any],
    jobs: int,
) -> None:
    if out.suffix.lower() in (".csv", ".json", ".parquet", ".tsv", ".xlsx"):
        raise SetupError("--out writes JSON Lines; give it a name like results.jsonl.")
    options = {  # in one spelling, to compare with an earlier run's
        name: ",".join(sorted(set(map(str.strip, value.lower().split(",")))))
        if isinstance(value, str)
        else value
        for name, value in options.items()
    }
    try:
        _check_address(url, api_key)
        with results_file(out, options) as results, Gateways([url], api_key, options) as gateways:
            counts = _Run(results, gateways).through(addresses, jobs)
    except ApiError as error:
        raise SetupError(f"{stopped_by(error)} The same command goes on from here.") from None
    if not counts:
        raise SetupError("There is no file with an image extension under those paths.")
    faults = {
        "flawed": f"have an error or a truncated answer in {out}",
        "left": "failed for a reason that may pass, and have no row; run it again for those",
    }
    told = [f"{counts[k]} of {counts.total()} files {v}." for k, v in faults.items() if counts[k]]
    if told:
        raise SetupError(" ".join(told))


def _check_address(url: str, api_key: str | None) -> None:
    """The run waits for a gateway that goes away, but not for one that was never there."""
    with Client(url, api_key, retries=0) as client:
        try:
            client.models()
        except ApiError as error:
            if error.code == "unreachable":
                raise


class _Run:
    def __init__(self, results: ResultsFile, gateways: Gateways) -> None:
        self._results, self._gateways = results, gateways
        self._bar = progress_bar(shown=True)
        self._task = self._bar.add_task("", total=None)
        self._counts = Counter[str]()
        self._in_flight: set[str] = set()
        self._kinds_told: set[str] = set()

    def through(self, addresses: list[str], jobs: int) -> Counter[str]:
        for address in addresses:  # so that a mistyped one shows now, and not hours later
            next(photos_under(address, lambda _: None), None)
        answers = in_order(self._analyze, self._to_do(addresses), jobs, self._gateways.stop_waiting)
        with self._bar, closing(answers):
            for outcome in answers:
                self._in_flight.remove(outcome.file)
                error, warnings = outcome.error, outcome.result.warnings if outcome.result else []
                if error and fails_every_file(error):
                    raise error
                for text in [error.detail] if error else warnings:
                    tell(outcome.file, text)
                if error is None or is_bad_file(error):
                    self._results.add(as_json(outcome))
                self._count(self._results.is_whole(outcome.file))
        return self._counts

    def _to_do(self, addresses: list[str]) -> Iterator[str]:
        for address in addresses:
            for file in photos_under(address, self._pass_over):
                if (is_whole := self._results.is_whole(file)) is not None:
                    self._count(is_whole)
                elif file not in self._in_flight:
                    self._in_flight.add(file)
                    yield file

    def _analyze(self, file: str) -> Outcome:
        answer = self._gateways.analyze(file)
        return (
            Outcome(file, error=answer) if isinstance(answer, ApiError) else Outcome(file, answer)
        )

    def _count(self, is_whole: bool | None) -> None:
        self._counts[{True: "whole", False: "flawed", None: "left"}[is_whole]] += 1
        self._bar.update(self._task, description=f"{self._counts.total():,} files")

    def _pass_over(self, file: str) -> None:
        kind = PurePosixPath(file).suffix.lower()
        if kind not in self._kinds_told and len(self._kinds_told) < _MOST_KINDS_TOLD:
            self._kinds_told.add(kind)
            tell(file, "It is passed over, with any more of its kind: --out takes only photos.")
