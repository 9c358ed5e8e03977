"""The published weights, each pinned by its SHA-256."""

import errno
import hashlib
import os
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import httpx

from gateway.errors import SetupError

# How long a web server may say nothing. A closed network drops packets, and never refuses.
SILENCE_S = 5.0
# The files that come by URL have a few megabytes.
_LONGEST_DOWNLOAD_S, _LARGEST_DOWNLOAD = 600, 64 << 20


class Unreachable(SetupError):
    """The file did not arrive. Unlike a wrong checksum, this allows a second choice."""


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
            raise Unreachable(
                f"Could not download {self.url} ({cause}); fetch it elsewhere, and put it in a "
                "folder that GATEWAY_DOWNLOADS names."
            ) from error
        (folder / self.filename).write_bytes(content)
        return folder / self.filename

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


Source = HubFile | Wheel | WebFile

YUNET = HubFile(
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar.onnx",
    "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
)
# The same weights, from YuNet's authors. Some of the hub's mirrors refuse the file above.
YUFACE = Wheel(
    "yuface-2023.5.1-cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64.whl",
    "fd03270a672da75b89809a2c999d5728ef19c6e701408a4d0bc9c00480c864a0",
)
DETR = HubFile(
    "detr-resnet-50.safetensors",
    "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    "facebook/detr-resnet-50",
    "model.safetensors",
    "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
)
RESNET = HubFile(
    "resnet-50.safetensors",
    "9c6061af1f450bb0847e529fd742aa5066017be379c71bbf5546b198e5b13a1e",
    "microsoft/resnet-50",
    "model.safetensors",
    "34c2154c194f829b11125337b98c8f5f9965ff19",
)
RESNET_CONFIG = replace(
    RESNET,
    filename="resnet-50.json",
    path="config.json",
    sha256="a1be0f56d516d0b55f9844ce0fbfe5fb359195cba6c6c102d41ae6c202c84d5e",
)
# Later releases ship no .tflite files.
MEDIAPIPE = Wheel(
    "mediapipe-0.10.21-cp311-cp311-manylinux_2_28_x86_64.whl",
    "05dc4a9e593655a79558d05d6227d31018c2537a4bd3362b51e230cf22aecfe3",
)
MOVENET = WebFile(
    "https://raw.githubusercontent.com/google-coral/test_data/"
    "104342d2d3480b3e66203073dac24f4e2dbb4c41/movenet_single_pose_lightning_ptq.tflite",
    "cd7cc22fa946e5d146a7b98d496853e1923e22828d3972d579973f27f91bb105",
)
YOLOX_NANO = WebFile(
    "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_nano.onnx",
    "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d",
)


def fetch(source: Source, folder: Path) -> Path:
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


def verified(source: Source, path: Path) -> Path:
    """A file that was there already may be the user's, so it is never deleted."""
    try:
        mismatch = _mismatch(source, path)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error
    if mismatch:
        raise SetupError(f"{path} has {mismatch}; delete it, and fetch it again.")
    return path


def _mismatch(source: Source, path: Path) -> str | None:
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
