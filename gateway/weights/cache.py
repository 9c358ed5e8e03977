"""Converted weights, made once and kept. Safe to interrupt, and to share between processes."""

import logging
import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gateway.errors import SetupError
from gateway.weights import checksums
from gateway.weights.downloads import Unreachable, fetch, verified
from gateway.weights.recipes import RECIPES

logger = logging.getLogger(__name__)

_LOCK_WAIT_S = 3600


class WeightsCache:
    def __init__(self, folder: Path, downloads: Path | None = None) -> None:
        """`downloads` holds published files that need not be fetched. It is only read."""
        self._folder = folder.absolute()
        self._scratch = self._folder / "downloads"
        self._checked: dict[str, bool] = {}
        self._given = downloads
        if self._given and not self._given.is_dir():
            raise SetupError(f"GATEWAY_DOWNLOADS names {self._given}, which is not a folder.")

    def path(self, name: str) -> Path:
        recipe = RECIPES[name]
        stem = f"{name}-{recipe.source.sha256[:16]}-v{recipe.version}"
        return self._folder / f"{stem}{Path(recipe.filename).suffix}"

    def holds(self, name: str) -> bool:
        """A damaged file counts as missing, so it is made again."""
        if name not in self._checked and self.path(name).exists():
            self._checked[name] = checksums.is_intact(self.path(name), name)
            if not self._checked[name]:
                logger.warning("%s is damaged, and must be made again", self.path(name))
        return self._checked.get(name, False)

    def any_of(self, names: Sequence[str]) -> str:
        """The first recipe that can be had. One that needs no network goes before the others."""
        *others, last = sorted(
            names, key=lambda name: (not self.holds(name), not self._given_file(name))
        )
        for name in others:
            with suppress(Unreachable):
                self._make_missing([name])
                return name
        self._make_missing([last])
        return last

    def if_reachable(self, names: Sequence[str], otherwise: str) -> str | None:
        """Like `any_of`, for a net that has a stand-in. `otherwise` says what the user loses."""
        try:
            return self.any_of(names)
        except SetupError as error:
            # A cache that cannot be written to still serves what it holds.
            if not isinstance(error, Unreachable | _Unwritable):
                raise
            logger.warning("%s %s", otherwise, error)
            return None

    def fill(self, names: Iterable[str]) -> None:
        """The last step of a build. Until it, downloads are kept, since several nets share one."""
        self._make_missing(names)
        if self._scratch.exists():
            with suppress(OSError), FileLock(self._folder / "lock", timeout=0):
                shutil.rmtree(self._scratch)

    def _make_missing(self, names: Iterable[str]) -> None:
        missing = [name for name in names if not self.holds(name)]
        if not missing:
            return
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self._folder / "lock", timeout=_LOCK_WAIT_S):
                for name in missing:
                    # The lock's last holder may have made it.
                    if not checksums.is_intact(self.path(name), name):
                        self._make(name)
                    self._checked[name] = True
        except Timeout:
            raise SetupError(f"Another process has held {self._folder} for an hour.") from None
        except OSError as error:
            raise _Unwritable(
                f"Cannot write the weights to {self._folder} ({error.strerror}); "
                "set GATEWAY_CACHE_DIR to a folder with 1 GB free."
            ) from error

    def _given_file(self, name: str) -> Path | None:
        path = self._given and self._given / RECIPES[name].source.filename
        return path if path and path.exists() else None

    def _make(self, name: str) -> None:
        why = "Mending the cache" if self.path(name).exists() else "First run"
        logger.info("%s: fetching and converting %s", why, name)
        recipe, given = RECIPES[name], self._given_file(name)
        source = verified(recipe.source, given) if given else fetch(recipe.source, self._scratch)
        converted = recipe.convert(source)
        unfinished = self.path(name).with_suffix(".part")
        try:
            with unfinished.open("wb") as file:
                file.write(converted)
                file.flush()
                os.fsync(file.fileno())
            checksums.record(self.path(name), converted)
            unfinished.replace(self.path(name))
        finally:
            unfinished.unlink(missing_ok=True)


class _Unwritable(SetupError):
    pass
