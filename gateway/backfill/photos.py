"""The photos under an address, one at a time, and their bytes.

An address is a local path or a URL that fsspec takes.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from stat import S_ISDIR
from typing import Any

import fsspec

from gateway.client import ApiError
from gateway.errors import SetupError
from gateway.imaging.signatures import PHOTO_SUFFIXES

_LARGEST_PHOTO = 1 << 30


def is_url(address: str) -> bool:
    return "://" in address


def photos_under(address: str, passed_over: Callable[[str], None]) -> Iterator[str]:
    """Whole addresses, in the order they are stored. A file that is named is always taken."""
    address = address.removeprefix("file://")
    container = "".join(address.partition("::")[1:]) if is_url(address) else ""  # as of a zip file
    try:
        if is_url(address):
            store, path = _store(address)
            root = store.unstrip_protocol(path)
            files = _remote_files(store, path)
        elif S_ISDIR((given := Path(address)).stat().st_mode):
            files = _local_files(root := str(given.resolve()))
        else:
            files = iter([root := str(given.parent.resolve() / given.name)])
        for file in files:
            name = PurePosixPath(file)
            if file == root or file.endswith("/"):
                yield file + container
            elif name.suffix.lower() not in PHOTO_SUFFIXES:
                passed_over(file)
            elif not name.name.startswith("._"):  # macOS's metadata
                yield file + container
    except SetupError:
        raise
    except Exception as error:  # each store has errors of its own
        raise SetupError(f"Cannot list {address}: {_reason(error)}.") from None


def read(address: str) -> bytes:
    try:
        if not is_url(address):
            if not (address.endswith("/") or Path(address).is_file()):  # a pipe would never end
                raise FileNotFoundError
            return read_photo(Path(address))
        store, path = _store(address)
        with store.open(path, cache_type="none") as file:
            _check_size(file.size or 0)
            return bytes(file.read())
    except ApiError:
        raise
    except FileNotFoundError:
        raise ApiError("no_file", "There is no such file.") from None
    except Exception as error:
        raise ApiError("file_error", f"Cannot read it: {_reason(error)}.") from None


def read_photo(path: Path) -> bytes:
    _check_size(path.stat().st_size)
    return path.read_bytes()


def _check_size(size: int) -> None:
    if size > _LARGEST_PHOTO:
        raise ApiError("too_large", "The file is over 1 GiB.")


def _store(address: str) -> tuple[Any, str]:
    try:
        store, path = fsspec.url_to_fs(address, use_listings_cache=False)
    except ImportError as error:
        advice = 'run `pip install ".[s3]"` in the clone' if address.startswith("s3") else error
        raise SetupError(f"A package is missing for {address}: {advice}") from None
    return store, path


def _local_files(folder: str) -> Iterator[str]:
    """Not by `os.walk`, which reads a whole folder first."""
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    yield from _local_files(entry.path)
                else:
                    yield entry.path
    except OSError:
        yield f"{folder}/"  # reading it fails again, and is reported like any file


def _remote_files(store: Any, path: str) -> Iterator[str]:
    if store.info(path)["type"] != "directory":
        yield store.unstrip_protocol(path)
    elif "s3" in store.protocol:
        yield from _bucket_files(store, path)
    else:
        for folder, _, names in store.walk(path, on_error="raise"):
            yield from (store.unstrip_protocol(f"{folder.rstrip('/')}/{name}") for name in names)


def _bucket_files(store: Any, path: str) -> Iterator[str]:
    """A page at a time, since fsspec would hold every key of a flat bucket."""
    bucket, _, folder = path.partition("/")
    asked = {"Bucket": bucket, "Prefix": folder and f"{folder.rstrip('/')}/"}
    while True:
        page = store.call_s3("list_objects_v2", **asked)
        keys = (item["Key"] for item in page.get("Contents", []))
        yield from (f"s3://{bucket}/{key}" for key in keys if not key.endswith("/"))
        if not page.get("IsTruncated"):
            return
        asked["ContinuationToken"] = page["NextContinuationToken"]


def _reason(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "there is no such file or folder"
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.strerror} ({error.filename})"
    return str(error).rstrip(".") or type(error).__name__
