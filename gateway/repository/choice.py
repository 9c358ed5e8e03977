"""Which nets a build gets, given the settings and what can be downloaded."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from gateway.errors import SetupError
from gateway.nets import descriptions
from gateway.nets.description import Job, NetDescription
from gateway.repository.install import Files
from gateway.settings import Settings, Target
from gateway.weights.cache import Unwritable, WeightsCache
from gateway.weights.recipes import PublishedFile, Recipe, Unreachable, fetch, verified

logger = logging.getLogger(__name__)

RIVAL_JOBS: tuple[Job, ...] = ("object_detector", "face_detector", "pose_net")


def choose_nets(
    settings: Settings, target: Target, at_hand: Mapping[str, bytes | Path]
) -> tuple[list[NetDescription], Files]:
    """The nets, each before its partner, and their weights. Files `at_hand` are not fetched."""
    cache, files = WeightsCache(settings.cache_dir, settings.downloads), Files()

    def taken(*nets: NetDescription) -> list[NetDescription]:
        needed = {path: recipes for net in nets for path, recipes in _files_of(net, target)}
        files.update({path: at_hand.get(path) or cache.get(*some) for path, some in needed.items()})
        return list(nets)

    def taken_or_not(nets: list[NetDescription], loss: str) -> list[NetDescription]:
        try:
            return taken(*nets)
        except (Unreachable, Unwritable) as error:
            logger.warning("%s %s", loss, error)
            return []

    chosen = []
    for job in RIVAL_JOBS:
        net = _wanted(job, settings, at_hand)
        is_auto = getattr(settings, job) == "auto"
        if net.stand_in and is_auto:
            other, loss = net.stand_in
            chosen += taken_or_not([net], loss) or taken(descriptions()[other])
        else:
            chosen += taken(net)
        if net.partner and is_auto:
            other, loss = net.partner
            chosen += taken_or_not([descriptions()[other]], loss)
    loss = "features=attributes is off until its nets can be downloaded."
    chosen += taken_or_not(_doing("attributes"), loss)
    chosen += taken(*_doing("classifier")) if settings.classifier else []
    cache.drop_downloads()
    return chosen, files


def _doing(job: Job) -> list[NetDescription]:
    return [net for net in descriptions().values() if net.job == job]


def _wanted(job: Job, settings: Settings, at_hand: Mapping[str, object]) -> NetDescription:
    """The user's own, or else the one that a setting names, or else the profile's."""
    rivals, name = _doing(job), getattr(settings, job)
    given = [net for net in rivals if not net.variant and f"{net.model}/1/model.onnx" in at_hand]
    own = [net for net in given if not net.recipes or name == "auto"]
    published = {net.name: net for net in rivals if net.recipes}
    if own:
        return own[0]
    if name == "auto":
        return next(net for net in rivals if settings.profile in net.default_in)
    if name not in published:
        raise SetupError(f"GATEWAY_{job.upper()} must be one of auto, {', '.join(published)}.")
    return published[name]


def _files_of(net: NetDescription, target: Target) -> Iterator[tuple[str, tuple[Recipe, ...]]]:
    for_cpu = (net.cpu_recipe,) if net.cpu_recipe and target is Target.CPU else ()
    yield f"{net.model}/1/model.onnx", for_cpu or net.recipes
    for model, recipe in net.companions.items():
        if recipe:
            yield f"{model}/{recipe.filename}", (recipe,)


def fetch_all(folder: Path, given: Path | None) -> Iterator[str]:
    """`models fetch`: a line about each file. One that is out of reach does not stop the others."""
    needs = (some for net in descriptions().values() for _, some in _files_of(net, Target.GPU))
    missing: list[str] = []
    for sources in dict.fromkeys(tuple(recipe.source for recipe in some) for some in needs):
        errors = {}
        for source in sources:
            try:
                yield f"{_placed(source, folder, given).name} is there, with the right SHA-256."
            except Unreachable as error:
                errors[source.filename] = str(error)
            except OSError as error:
                raise SetupError(f"Cannot write to {folder}: {error.strerror}.") from error
        if len(errors) == len(sources):
            missing += errors.values()
        else:
            yield from (f"{name} is out of reach, but another file will do." for name in errors)
    if missing:
        raise SetupError("\n".join([f"{folder} is not complete.", *missing]))


def _placed(source: PublishedFile, folder: Path, given: Path | None) -> Path:
    path = folder / source.filename
    if given and not path.exists() and (known := given / source.filename).exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(verified(source, known), path)
    return fetch(source, folder)
