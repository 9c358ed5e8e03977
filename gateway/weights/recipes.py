"""Published weights, each pinned by its SHA-256, and how they are fetched."""

import errno
import hashlib
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import httpx

from gateway.errors import SetupError

# How long a web server may say nothing. A closed network drops packets, and never refuses.
SILENCE_S = 5.0
# The files that come by URL have a few megabytes.
_LONGEST_DOWNLOAD_S, _LARGEST_DOWNLOAD = 600, 64 << 20


class Unreachable(SetupError):
    """The file did not arrive. Unlike a wrong checksum, this allows a second choice."""


class Silent(Unreachable):
    """A web server said nothing, as on a closed network."""


@dataclass(frozen=True)
class HubFile:
    filename: str  # ours, since many of the hub's files have one name
    sha256: str
    repo: str
    path: str
    revision: str

    def download(self, folder: Path) -> Path:
        # Imported here, so that a start from a full cache does not pay for it.
        from huggingface_hub import hf_hub_download

        try:
            return Path(
                hf_hub_download(self.repo, self.path, revision=self.revision, local_dir=folder)
            )
        except Exception as error:  # the hub's client wraps some HTTP errors, and not others
            _raise_if_disk_is_full("".join(traceback.format_exception(error)))
            status = _http_status(error)
            if status in (401, 403, 404):
                raise Unreachable(
                    f"The model hub refuses {self.repo} (HTTP {status}); "
                    "set HF_ENDPOINT to a hub that has it."
                ) from error
            raise Unreachable(
                f"Could not download {self.repo} ({type(error).__name__}); "
                "check the network and run again."
            ) from error


@dataclass(frozen=True)
class Wheel:
    """A wheel that is only read as a zip. Its code is never installed or loaded."""

    filename: str
    sha256: str

    def download(self, folder: Path) -> Path:
        name, version, python, _, platforms = self.filename.removesuffix(".whl").split("-")
        command = [sys.executable, "-m", "pip", "download", f"{name}=={version}", "--no-deps"]
        command += ["--only-binary=:all:", f"--platform={platforms.split('.')[0]}"]
        command += [f"--python-version={python.removeprefix('cp')}", f"--dest={folder}"]
        command += ["--retries=1"]  # each start that lacks the file asks again
        scratch = os.environ | {"TMPDIR": str(folder)}  # so there is one disk that can be full
        pip = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=scratch, errors="replace"
        )
        if pip.returncode:
            _raise_if_disk_is_full(pip.stdout)
            sys.stderr.write(pip.stdout)
            raise Unreachable(
                f"Could not download {name}=={version} with pip; check the network and run again."
            )
        return folder / self.filename


@dataclass(frozen=True)
class WebFile:
    url: str
    sha256: str

    @property
    def filename(self) -> str:
        return self.url.rpartition("/")[2]

    def download(self, folder: Path) -> Path:
        try:
            content = self._get()
        except (httpx.HTTPError, TimeoutError) as error:
            cause = f"HTTP {status}" if (status := _http_status(error)) else type(error).__name__
            is_silent = isinstance(error, TimeoutError | httpx.TimeoutException)
            raise (Silent if is_silent else Unreachable)(self.advice(cause)) from error
        (folder / self.filename).write_bytes(content)
        return folder / self.filename

    def advice(self, cause: str) -> str:
        return (
            f"Could not download {self.url} ({cause}); fetch it elsewhere, and put it in a "
            "folder that GATEWAY_DOWNLOADS names."
        )

    def _get(self) -> bytes:
        with httpx.Client(follow_redirects=True, timeout=SILENCE_S) as client:
            # The client's timeout leaves out the name's look-up, and starts anew at each address.
            waiter = ThreadPoolExecutor(1)
            answer = waiter.submit(client.send, client.build_request("GET", self.url), stream=True)
            waiter.shutdown(wait=False)
            content, deadline = bytearray(), time.monotonic() + _LONGEST_DOWNLOAD_S
            for chunk in answer.result(SILENCE_S).raise_for_status().iter_bytes():
                content += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError
                if len(content) > _LARGEST_DOWNLOAD:
                    break  # its checksum will refuse it
            return bytes(content)


PublishedFile = HubFile | Wheel | WebFile


@dataclass(frozen=True)
class Recipe:
    """How a published file becomes one that Triton can use."""

    name: str  # in the cache
    source: PublishedFile
    convert: Callable[[Path], bytes]  # it imports its converter, which a warm start does not need
    filename: str = "1/model.onnx"  # within its model's folder
    version: int = 1  # raise it whenever the net's tensors or answers change, so that caches follow


def fetch(source: PublishedFile, folder: Path) -> Path:
    """The file in the folder, downloaded unless it is there. Only a sound one gets its name."""
    path = folder / source.filename
    if path.exists():
        return verified(source, path)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".unfinished-") as scratch:
        download = source.download(Path(scratch))
        if mismatch := _mismatch(source, download):
            raise SetupError(
                f"The download of {path.name} has {mismatch} and was deleted; "
                "run again, or check your mirror."
            )
        return download.replace(path)


def verified(source: PublishedFile, path: Path) -> Path:
    """A file that was there already may be the user's, so it is never deleted."""
    try:
        mismatch = _mismatch(source, path)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error
    if mismatch:
        raise SetupError(f"{path} has {mismatch}; delete it, and fetch it again.")
    return path


def _mismatch(source: PublishedFile, path: Path) -> str | None:
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found == source.sha256:
        return None
    return f"the wrong SHA-256 ({found[:12]}…, not {source.sha256[:12]}…)"


def _raise_if_disk_is_full(report: str) -> None:
    """Of pip's errors, and of the hub's native downloader's, we get only the text."""
    for code in (errno.ENOSPC, errno.EDQUOT):
        if os.strerror(code) in report:
            raise OSError(code, os.strerror(code))


def _http_status(error: BaseException | None) -> int | None:
    while error is not None:
        if (response := getattr(error, "response", None)) is not None:
            return int(response.status_code)
        error = error.__cause__
    return None
