"""Writes a build into its folder. Only what an earlier build wrote, unchanged, is ever replaced."""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ValidationError

from gateway.errors import SetupError
from gateway.triton.model_config import checksum

# By their paths in the repository: a file's bytes, a file to copy, or `None` for a folder.
Files = dict[str, bytes | Path | None]

_MANIFEST = ".built-by-vision-gateway"
# A version 1 repository has an empty manifest. This lists every file that those builds could write.
_VERSION_1 = Path(__file__).with_name("version_1_manifest.json")


def _within_a_model(name: str) -> str:
    if "/" not in name or {"", ".", ".."} & set(name.split("/")):
        raise ValueError
    return name


class _Manifest(BaseModel):
    version: Literal[2] = 2
    # The checksums by which each file is known to be ours. No path leads out of its model.
    files: dict[Annotated[str, AfterValidator(_within_a_model)], set[str]] = {}


def install(folder: Path, files: Files) -> list[str]:
    """Returns a line about each thing of the user's that stays in the place of ours."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return list(_install(folder, files, _read_manifest(folder).files))
    except OSError as error:
        raise SetupError(
            f"Cannot build {folder}: {error.strerror} ({error.filename or folder})."
        ) from error


def _install(folder: Path, files: Files, earlier: dict[str, set[str]]) -> Iterator[str]:
    built = {name: {_checksum(file)} for name, file in files.items() if file is not None}
    # Until the end, both builds' files count as ours, so an interrupted build can be run again.
    ours = {name: earlier.get(name, set()) | built.get(name, set()) for name in earlier | built}
    _write_manifest(folder, ours)

    for name, file in files.items():
        path = folder / name
        found = _found(folder, path)
        if file is None:
            path.mkdir(parents=True, exist_ok=True)
        elif found is None or found in ours[name] - built[name]:
            _replace(path, file)
        elif found not in built[name]:
            yield f"Kept your {name}. To take ours, delete it and build again."

    theirs = [
        path
        for path in folder.glob("[!.]*/**/*")
        if (path.is_symlink() or not path.is_dir())
        and "__pycache__" not in path.parts
        and _found(folder, path) not in ours.get(path.relative_to(folder).as_posix(), ())
    ]
    models = {name.partition("/")[0] for name in files}
    old_models = {name.partition("/")[0] for name in earlier} - models
    in_use = _in_use(folder, old_models, theirs)
    for name in sorted(earlier.keys() - built.keys()):
        if name.partition("/")[0] in in_use:
            built[name] = earlier[name]
        elif _found(folder, folder / name) in earlier[name]:
            (folder / name).unlink()
    for model in sorted(old_models):
        if model in in_use:
            yield f"Kept {model}, which this build lacks, since your files are in it or name it."
        elif (folder / model).is_dir():
            shutil.rmtree(folder / model)  # only empty folders and Python's caches are left
    _write_manifest(folder, built)


def _in_use(folder: Path, old_models: set[str], theirs: list[Path]) -> set[str]:
    """Those that hold something of the user's, or that a model which stays may call."""
    present = {model for model in old_models if (folder / model).exists()}
    used = {path.relative_to(folder).parts[0] for path in theirs} & present
    used |= {model for model in present if (folder / model).is_symlink()}
    used |= {m for m in present for version in (folder / m).glob("[0-9]*") if version.name != "1"}
    callers = [path for path in theirs if path.suffix in (".pbtxt", ".py")]
    callers += [folder / model / "config.pbtxt" for model in used]
    for caller in callers:
        text = caller.read_text("latin-1") if caller.is_file() else ""
        named = set(re.findall(r"""["']([\w.+-]+)["']""", text)) & present - used
        used |= named
        callers += [folder / model / "config.pbtxt" for model in named]
    return used


def _found(folder: Path, path: Path) -> str | None:
    """The checksum of what lies there. We make no links, so one is always the user's."""
    if path.resolve() != folder.resolve() / path.relative_to(folder) or path.is_dir():
        return "the user's"
    return _checksum(path) if path.exists() else None


def _checksum(file: bytes | Path) -> str:
    return checksum(file)[:16]


def _replace(path: Path, file: bytes | Path) -> None:
    """In one step: half a file would pass for the user's own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    try:
        if isinstance(file, bytes):
            draft.write_bytes(file)
        else:
            shutil.copyfile(file, draft)
            draft.chmod(draft.stat().st_mode | file.stat().st_mode & 0o111)  # a model's own stub
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _read_manifest(folder: Path) -> _Manifest:
    path = folder / _MANIFEST
    if not path.exists():
        if any(folder.glob("[!.]*")):
            raise SetupError(f"{folder} holds other files; give an empty or a new folder.")
        return _Manifest()
    try:
        return _Manifest.model_validate_json(path.read_bytes() or _VERSION_1.read_bytes())
    except ValidationError:
        raise SetupError(
            f"{path} is damaged, or from a newer Vision Gateway; build into a new folder."
        ) from None


def _write_manifest(folder: Path, files: dict[str, set[str]]) -> None:
    listed = {name: sorted(files[name]) for name in sorted(files)}
    _replace(folder / _MANIFEST, json.dumps({"version": 2, "files": listed}, indent=1).encode())


def files_under(model: Path, name: str) -> Files:
    """A model's folder as it is, to go into a build under this name."""
    files: Files = {name: None}
    for path in sorted(model.iterdir()):
        if not path.is_dir():
            files[f"{name}/{path.name}"] = path
        elif path.name != "__pycache__":
            files |= files_under(path, f"{name}/{path.name}")
    return files


def is_version_1(folder: Path) -> bool:
    manifest = folder / _MANIFEST
    return manifest.is_file() and not manifest.stat().st_size
