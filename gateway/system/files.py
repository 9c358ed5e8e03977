"""Users' files: paths as they are typed, TOML as it is saved, and writing that loses nothing."""

import itertools
import json
import os
import re
import shutil
import tempfile
import tomllib
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from pydantic import AfterValidator

from gateway.errors import SetupError

_VARIABLE = re.compile(r"\$\{([^}]*)\}")


def expanded(text: str, escape: Callable[[str], str] = str) -> str:
    """With each `${NAME}` from the environment."""

    def value_of(variable: re.Match[str]) -> str:
        if not (value := os.environ.get(variable[1], "").strip("\r\n")):
            raise ValueError(f"the environment variable {variable[1]} is not set")
        return escape(value)

    return _VARIABLE.sub(value_of, text)


def typed_path(path: Path, folder: Path = Path()) -> Path:
    """With `~` and variables filled in, unless something has that very name."""
    text = str(path)
    if os.path.lexists(folder / path):
        return folder / path
    if re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError(
            "it holds a control character, as \\n or \\t between double quotes gives; write the "
            "path with /, or between single quotes"
        )
    if os.name != "nt" and re.match(r"[A-Za-z]:[\\/]|\\\\|%\w+%", text):
        raise ValueError("it is a Windows path, and this is not Windows")
    text = expanded(re.sub(r"^[$%](\w+)%?(?=[\\/]|$)", r"${\1}", text))
    return folder / os.path.expanduser(text)  # noqa: PTH111  (pathlib's raises for `~nobody`)


UserPath = Annotated[Path, AfterValidator(typed_path)]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        return tomllib.loads(data.decode(json.detect_encoding(data)))
    except OSError as error:
        raise SetupError(f"Cannot read {path} ({error.strerror}).") from None
    except UnicodeError:
        raise SetupError(f"Cannot read {path}; save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = " Write a \\ between single quotes." if re.search("hex|Unesc", str(error)) else ""
        raise SetupError(f"{path} is not TOML: {error}.{hint}") from None


def numbered(path: Path) -> Iterator[Path]:
    """`a.mp4`, `a-2.mp4`, `a-3.mp4` and so on."""
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))


def new_private_file(path: Path) -> Path:
    """Makes an empty file, under the first of the path's numbered names that is free."""
    names = numbered(path)
    while True:
        try:
            (name := next(names)).touch(0o600, exist_ok=False)
        except FileExistsError:
            continue
        return name


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """The draft has no name, so even a process that is killed leaves nothing of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=path.parent) as draft:
        yield draft
        draft.seek(0)
        named = path.with_name(f".{uuid.uuid4().hex}.part")
        try:
            with named.open("xb") as file:
                shutil.copyfileobj(draft, file)
            named.replace(path)
        finally:
            named.unlink(missing_ok=True)
