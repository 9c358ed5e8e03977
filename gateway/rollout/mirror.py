"""Triton's own copy of a user's repository, which holds only the versions that passed their trial.

Triton never sees the user's folder, so a bad version can neither crash it nor stop its next start.
"""

import compileall
import logging
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from gateway.embedded.reaper import private_folder
from gateway.errors import SetupError
from gateway.rollout.configs import completed_config, is_pinned, is_versioned
from gateway.rollout.ledger import Ledger, Served, nets_of
from gateway.system.files import whole_file
from gateway.triton.model_config import (
    ModelConfig,
    checksum,
    config_bytes,
    onnx_file,
    set_checksums,
)
from gateway.triton.secret import HEADER

logger = logging.getLogger(__name__)

_LOOK_EVERY_S = 1
_TRIAL_S, _LOAD_S = 300, 300
_DRAIN_S = 8  # for Triton and the gateways to give up an ensemble, before its nets go
_DROPPED_IN = ".dropped-in"  # a version 1 that came while it ran, so a start tries it too
_LAST_NUMBER = 2**31 - 1  # the ensemble's version reaches the steps as INT32

Stamp = tuple[tuple[Path, int, int], ...]
Configs = dict[str, tuple[ModelConfig, bool]]
Key = tuple[str, int]  # a model, and the number of the user's folder


@dataclass(frozen=True)
class _Version:
    stamp: Stamp
    number: int | None = None  # as it is served; `None` when it was refused
    sha256: str | None = None


class Mirror:
    def __init__(self, source: Path) -> None:
        self._source, self._lock = source.absolute(), threading.Lock()
        self._stop = threading.Event()

    def build(self, folder: Path) -> None:
        with self._lock:
            self._folder, self._is_live = folder, False
            self._versions: dict[Key, _Version] = {}
            self._releases: set[int] = set()
            self._configs: Configs = {}
            self._ledger = Ledger.read(self._source)
            self._sync()
            self._is_live = True

    @contextmanager
    def following(self, triton_url: str, secret: str | None) -> Iterator[None]:
        self._triton = triton_url, {HEADER: secret} if secret else {}
        threading.Thread(target=self._follow, name="rollouts", daemon=True).start()
        try:
            yield
        finally:
            self._stop.set()

    def _follow(self) -> None:
        taken = last = None
        while not self._stop.wait(_LOOK_EVERY_S):
            try:
                # Only once it has stopped changing, since a file may be half written.
                if last == (last := _stamp(self._source)) != taken:
                    with self._lock:
                        taken = last
                        self._sync()
            except (OSError, SetupError) as error:
                logger.error("The repository's last change is not taken up: %s", error)

    def _sync(self) -> None:
        models = {p.name: _version_folders(p) for p in self._source.glob("[!.]*") if p.is_dir()}
        configs = self._read_configs(models)
        models = {name: models[name] for name in configs}
        for path in self._source.iterdir():  # a Python model may read what lies beside it
            link = self._folder / path.name
            if (path.is_file() or path.name[0] == ".") and not link.is_symlink():
                link.symlink_to(path)
        pinned = sorted((name for name, (c, _) in configs.items() if is_pinned(c)), reverse=True)
        nets = {name for name, (c, _) in configs.items() if pinned and is_versioned(c)}
        added = []
        for name in sorted(
            models.keys() - pinned, key=lambda n: configs[n][0].platform == "ensemble"
        ):
            config, is_changed = configs[name]
            with private_folder() as staging:
                new = self._stage(name, models[name], config, staging, name in nets)
                self._place(name, config, is_changed, staging, new)
            added += [(name, number) for number in new if name in nets]
        self._wait_for(added)

        gone = {key for key in self._versions if key[1] not in models.get(key[0], ())}
        before, after = self._served(nets, less=()), self._served(nets, less=gone)
        releases = self._ledger.releases(after, {n for name in pinned for n in models[name]})
        self._ledger.write(self._source)
        # No version may be served while one of its nets goes, or it would change its answers.
        untouched = {each for each in releases if nets_of(each, before) == nets_of(each, after)}
        self._release(pinned, configs, untouched or self._releases)
        for name, number in gone:
            if served := self._versions.pop((name, number)).number:
                _remove(self._folder / name / str(served))
        self._release(pinned, configs, releases)
        for model in self._folder.glob("[!.]*"):
            if model.is_dir() and model.name not in models:
                _remove(model)

    def _read_configs(self, models: dict[str, dict[int, Path]]) -> Configs:
        """One that cannot be read stays as it was. Only a faulty `config.pbtxt` stops a start."""
        for name, versions in models.items():
            try:
                self._configs[name] = completed_config(self._source / name, versions)
            except SetupError as error:
                if not self._is_live and (self._source / name / "config.pbtxt").exists():
                    raise
                logger.error("The model %s is not taken up: %s", name, error)
        self._configs = {name: self._configs[name] for name in models if name in self._configs}
        return self._configs

    def _served(self, nets: Collection[str], less: Collection[Key]) -> Served:
        served: dict[str, list[int]] = {}
        for (name, folder), version in self._versions.items():
            if name in nets and version.number and (name, folder) not in less:
                served.setdefault(name, []).append(version.number)
        return served

    def _stage(
        self, name: str, folders: dict[int, Path], config: ModelConfig, staging: Path, is_net: bool
    ) -> list[int]:
        """Tries each version that is new, and gives the served numbers of those that passed."""
        passed = []
        for number, folder in sorted(folders.items()):
            known, stamp = self._versions.get((name, number)), _stamp(folder)
            if known and known.stamp == stamp:
                continue
            try:
                if known and known.number and is_net:
                    raise SetupError("it was changed while it is served; give it a new number.")
                if number > _LAST_NUMBER and is_versioned(config):
                    raise SetupError(f"its number must be at most {_LAST_NUMBER}.")
                file = onnx_file(folder, config)
                sha256 = checksum(file) if file and file.exists() else None
                entry = f"{name}/{number}/{sha256}"
                served = self._served_number(name, number, entry) if is_net else number
                self._copy_and_try(folder, staging / name / str(served), config, number)
            except (OSError, SetupError) as refusal:
                logger.error("Version %d of %s is refused: %s", number, name, refusal)
                kept = (known.number, known.sha256) if known else (None, None)
                self._versions[name, number] = _Version(stamp, *kept)
                continue
            self._versions[name, number] = _Version(stamp, served, sha256)
            if is_net:
                self._ledger.numbers[entry] = served
            passed.append(served)
        return passed

    def _served_number(self, name: str, number: int, entry: str) -> int:
        """A net that comes after the ensemble's version of its number belongs to the next one."""
        earlier = [
            v.number or 0 for (n, at), v in self._versions.items() if n == name and at < number
        ]
        taken = max([0, *earlier, *self._releases])
        if (remembered := self._ledger.numbers.get(entry, 0)) > taken:
            return remembered
        if number == 1 and not self._is_live:  # `models build` may have replaced it
            return 1
        return max(number, taken + 1, self._ledger.newest + 1)

    def _copy_and_try(self, folder: Path, copy: Path, config: ModelConfig, number: int) -> None:
        copy.parent.mkdir(exist_ok=True)
        if number == 1 and self._is_live:
            with suppress(OSError):
                (folder / _DROPPED_IN).touch()
        is_first = number == 1 and not (self._is_live or (folder / _DROPPED_IN).exists())
        is_trusted = is_first or config.platform == "ensemble"
        if is_trusted and not (is_versioned(config) or any(folder.rglob("*.py"))):
            copy.symlink_to(folder)  # it may be large
            return
        shutil.copytree(folder, copy, copy_function=shutil.copyfile)
        copy.chmod(0o700)
        # Else Triton's Python writes its cache here, and Triton takes that for a new model.
        compileall.compile_dir(copy, quiet=2)
        if is_trusted:
            return
        with private_folder() as alone:
            model = alone / copy.parent.name
            _link_files(folder.parent, model)
            (model / "config.pbtxt").write_bytes(config_bytes(config))
            (model / copy.name).symlink_to(copy)
            command = [sys.executable, "-P", "-m", "gateway.rollout.trial", str(model), copy.name]
            try:
                trial = subprocess.run(command, capture_output=True, text=True, timeout=_TRIAL_S)
            except subprocess.TimeoutExpired:
                raise SetupError(f"it did not finish its trial in {_TRIAL_S} s.") from None
        if trial.returncode:
            raise SetupError(trial.stdout.strip().rpartition("\n")[2] or "it crashed its trial.")

    def _place(
        self, name: str, config: ModelConfig, is_changed: bool, staging: Path, new: list[int]
    ) -> None:
        versions = [v for (model, _), v in self._versions.items() if model == name]
        served, source = self._folder / name, self._source / name
        if versions and not any(version.number for version in versions):
            return
        # A new model appears whole, in one step.
        model = served if served.exists() else staging / "new" / name
        _link_files(source, model)
        for number in new:
            _remove(model / str(number))
            (staging / name / str(number)).rename(model / str(number))
        checksums = {v.number: v.sha256 for v in versions if v.number and v.sha256}
        set_checksums(config, checksums)
        if is_changed or checksums:
            _write(model / "config.pbtxt", config_bytes(config))
        elif (source / "config.pbtxt").exists():
            _write(model / "config.pbtxt", (source / "config.pbtxt").read_bytes())
        if model != served:
            model.rename(served)

    def _release(self, ensembles: list[str], configs: Configs, releases: set[int]) -> None:
        """The twin comes first and goes last, so that the ensemble is never without it."""
        for name in ensembles:
            config, model = configs[name][0], self._folder / name
            if not config.HasField("version_policy"):
                config.version_policy.all.SetInParent()
            _link_files(self._source / name, model)
            for number in releases:
                (model / str(number)).mkdir(exist_ok=True)
            _write(model / "config.pbtxt", config_bytes(config))
            self._wait_for([(name, max(releases))] if releases - self._releases else [])
        for name in reversed(ensembles):
            for number in self._releases - releases:
                _remove(self._folder / name / str(number))
        if self._releases - releases:
            self._stop.wait(_DRAIN_S)
        self._releases = releases

    def _wait_for(self, versions: list[Key]) -> None:
        """Until Triton has loaded them."""
        deadline = time.monotonic() + _LOAD_S
        for name, number in versions if self._is_live else ():
            while not (self._is_loaded(name, number) or self._stop.wait(0.2)):
                if time.monotonic() > deadline:
                    raise SetupError(f"Triton did not load version {number} of {name}.")

    def _is_loaded(self, name: str, number: int) -> bool:
        url, headers = self._triton
        with suppress(httpx.HTTPError):
            ready = f"{url}/v2/models/{name}/versions/{number}/ready"
            return httpx.get(ready, headers=headers, trust_env=False).is_success
        return False


def _version_folders(model: Path) -> dict[int, Path]:
    return {int(p.name): p for p in model.iterdir() if p.is_dir() and _is_a_version(p)}


def _is_a_version(path: Path) -> bool:
    return path.name.isascii() and path.name.isdecimal() and path.name[0] != "0"


def _stamp(folder: Path) -> Stamp:
    """It changes when anything in the folder does, but for hidden files and Python's caches."""
    stamps = []
    for path in sorted(folder.glob("[!.]*")):
        if not path.is_dir():
            status = path.stat() if path.exists() else path.lstat()  # a dangling link
            stamps.append((path, status.st_size, status.st_mtime_ns))
        elif path.name != "__pycache__":
            stamps += [(path, 0, 0), *_stamp(path)]
    return tuple(stamps)


def _link_files(source: Path, model: Path) -> None:
    """Whatever lies beside the config and the versions, such as labels."""
    model.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        link = model / path.name
        if not (path.name == "config.pbtxt" or _is_a_version(path) or link.is_symlink()):
            link.symlink_to(path)


def _write(path: Path, data: bytes) -> None:
    """Only if it differs, since Triton loads a model again when its config is touched."""
    if not path.exists() or path.read_bytes() != data:
        with whole_file(path) as file:
            file.write(data)


def _remove(path: Path) -> None:
    if path.is_symlink():
        path.unlink()
    elif path.exists():
        with private_folder() as bin_:  # in one step, so that Triton never sees a part of it
            path.rename(bin_ / "old")
