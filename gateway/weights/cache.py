"""Converted weights, made once and kept. Safe to interrupt, and to share between processes."""

import hashlib
import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gateway.errors import SetupError
from gateway.weights.recipes import Recipe, Silent, Unreachable, WebFile, fetch, verified

logger = logging.getLogger(__name__)

_LOCK_WAIT_S = 3600


class Unwritable(SetupError):
    """Such a cache still serves what it holds."""


class WeightsCache:
    def __init__(self, folder: Path, downloads: Path | None = None) -> None:
        """`downloads` holds published files that need not be fetched. It is only read."""
        self._folder, self._given = folder.absolute(), downloads
        self._scratch = self._folder / "downloads"
        self._web_is_silent = False
        if downloads and not downloads.is_dir():
            raise SetupError(f"GATEWAY_DOWNLOADS names {downloads}, which is not a folder.")

    def path(self, recipe: Recipe) -> Path:
        stem = f"{recipe.name}-{recipe.source.sha256[:16]}-v{recipe.version}"
        return self._folder / f"{stem}{Path(recipe.filename).suffix}"

    def get(self, *recipes: Recipe) -> Path:
        """The first that can be had. One that needs no network goes before the others."""
        for path in map(self.path, recipes):
            if is_intact(path):
                return path
            if path.exists():
                logger.warning("%s is damaged, and must be made again", path)
        *others, last = sorted(recipes, key=lambda recipe: not self._given_file(recipe))
        for recipe in others:
            with suppress(Unreachable):
                return self._made(recipe)
        return self._made(last)

    def drop_downloads(self) -> None:
        """The last step of a build. Until it, they are kept, since several nets share one."""
        if self._scratch.exists():
            with suppress(OSError), FileLock(self._folder / "lock", timeout=0):
                shutil.rmtree(self._scratch)

    def _made(self, recipe: Recipe) -> Path:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self._folder / "lock", timeout=_LOCK_WAIT_S):
                if not is_intact(self.path(recipe)):  # the lock's last holder may have made it
                    self._make(recipe, self.path(recipe))
        except Timeout:
            raise SetupError(f"Another process has held {self._folder} for an hour.") from None
        except OSError as error:
            raise Unwritable(
                f"Cannot write the weights to {self._folder} ({error.strerror}); "
                "set GATEWAY_CACHE_DIR to a folder with 1 GB free."
            ) from error
        return self.path(recipe)

    def _given_file(self, recipe: Recipe) -> Path | None:
        path = self._given and self._given / recipe.source.filename
        return path if path and path.exists() else None

    def _fetched(self, recipe: Recipe) -> Path:
        """Several files are on GitHub, and a start waits for it only once."""
        if self._web_is_silent and isinstance(recipe.source, WebFile):
            raise Silent(recipe.source.advice("no answer"))
        try:
            return fetch(recipe.source, self._scratch)
        except Silent:
            self._web_is_silent = True
            raise

    def _make(self, recipe: Recipe, path: Path) -> None:
        why = "Mending the cache" if path.exists() else "First run"
        logger.info("%s: fetching and converting %s", why, recipe.name)
        given = self._given_file(recipe)
        source = verified(recipe.source, given) if given else self._fetched(recipe)
        converted, unfinished = recipe.convert(source), path.with_suffix(".part")
        try:
            with unfinished.open("wb") as file:
                file.write(converted)
                file.flush()
                os.fsync(file.fileno())
            _record(path, hashlib.sha256(converted).hexdigest())
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)


def is_intact(path: Path) -> bool:
    """By the SHA-256 beside it. The first caches had none, so such a file gets its own now."""
    with suppress(OSError), path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
        if _sum_file(path).exists():
            return found.encode() in _sum_file(path).read_bytes()
        with suppress(OSError):
            _record(path, found)
        return True
    return False


def _record(path: Path, checksum: str) -> None:
    _sum_file(path).write_text(f"{checksum}  {path.name}\n")


def _sum_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")
