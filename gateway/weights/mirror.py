"""`models fetch`: a folder of every published file, which GATEWAY_DOWNLOADS can name."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from gateway.errors import SetupError
from gateway.weights import downloads
from gateway.weights.recipes import RECIPES


def fetch_all(folder: Path, given: Path | None) -> Iterator[str]:
    """A line about each file. One that is out of reach does not stop the others."""
    missing: dict[downloads.Source, str] = {}
    for source in dict.fromkeys(recipe.source for recipe in RECIPES.values()):
        try:
            yield f"{_place(source, folder, given).name} is there, with the right SHA-256."
        except downloads.Unreachable as error:
            missing[source] = str(error)
        except OSError as error:
            raise SetupError(f"Cannot write to {folder}: {error.strerror}.") from error
    yunets: set[downloads.Source] = {downloads.YUNET, downloads.YUFACE}
    if len(lacking := yunets & missing.keys()) == 1:
        (source,) = lacking
        yield f"{source.filename} is out of reach, but the other file with YuNet will do."
        del missing[source]
    if missing:
        raise SetupError("\n".join([f"{folder} is not complete.", *missing.values()]))


def _place(source: downloads.Source, folder: Path, given: Path | None) -> Path:
    path = folder / source.filename
    if given and not path.exists() and (known := given / source.filename).exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(downloads.verified(source, known), path)
    return downloads.fetch(source, folder)
