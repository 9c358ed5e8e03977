"""One camera's pictures of its alarms. They are made on a thread, so that no alarm waits."""

import io
import queue
import re
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from PIL import Image

from gateway.cameras.config import SnapshotsConfig
from gateway.client import ApiError, Client
from gateway.imaging.picture import Picture
from gateway.rendering import drawing
from gateway.results import Analysis

_MOST_WAITING = 8
TIDY_EVERY_S = 60
_CLOSING_S = 10
_OWNER, _OWNER_FORMAT = ".watched-by", "1:"
_OURS = re.compile(r"[0-9a-f]{32}-\w+\.(jpg|part)")


class Snapshots:
    def __init__(
        self,
        config: SnapshotsConfig,
        camera: str,
        client: Client,
        show: Callable[[bytes], None],
        failed: Callable[[str], None],
    ) -> None:
        """`show` gets the newest JPEG whenever that changes, and no bytes once there is none."""
        self._folder = config.folder.absolute() / camera
        self._keep_s, self._hide_faces = config.keep_days * 86_400, config.hide_faces
        self._client, self._show, self._failed = client, show, failed
        self._waiting: queue.SimpleQueue[tuple[Path, Picture | None, Analysis] | None]
        self._waiting = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._write_all, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._waiting.put(None)
        if self._thread.is_alive():
            self._thread.join(_CLOSING_S)

    def take(self, name: str, picture: Picture, analysis: Analysis) -> Path:
        """Where it will be in a moment."""
        path, has_room = self._folder / f"{name}.jpg", self._waiting.qsize() < _MOST_WAITING
        self._waiting.put((path, picture if has_room else None, analysis))
        return path

    def _write_all(self) -> None:
        while True:
            with suppress(OSError, UnicodeError):  # there is no folder before the first snapshot
                self._tidy()
            try:
                job = self._waiting.get(timeout=max(min(self._keep_s, TIDY_EVERY_S), 1))
            except queue.Empty:
                continue
            if job is None:
                return
            if fault := self._write(*job):
                self._failed(f"{job[0].name} was not written: {fault}")

    def _write(self, path: Path, picture: Picture | None, analysis: Analysis) -> str | None:
        if picture is None:
            return "too many snapshots are waiting"
        partial = path.with_suffix(".part")
        try:
            jpeg = self._annotated(picture, analysis)
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            partial.touch(0o600)
            partial.write_bytes(jpeg)
            partial.replace(path)
        except ApiError as error:
            return f"its faces could not be hidden ({error.detail})"
        except Exception as error:  # the thread must survive, since nothing watches it
            with suppress(OSError):
                partial.unlink()
            return getattr(error, "strerror", None) or type(error).__name__
        return None

    def _annotated(self, picture: Picture, analysis: Analysis) -> bytes:
        image = Image.fromarray(picture.pixels)
        if self._hide_faces:
            hidden = self._client.annotate(image, blur_faces=True)
            image = Image.open(io.BytesIO(hidden)).convert("RGB")
            # Their landmarks and emotions are not drawn either.
            analysis = analysis.model_copy(update={"faces": None})
        drawing.draw(image, analysis)
        return drawing.encode(image, "jpeg")

    def _tidy(self) -> None:
        """Deletes the old ones, and shows the newest."""
        kept = _expire(self._folder, self._keep_s)
        self._show(kept[-1].read_bytes() if kept else b"")


def expire_removed(config: SnapshotsConfig, cameras: Collection[str], state: Path) -> None:
    """Deletes the old snapshots of cameras that are no longer in the config.

    Two configs may share the folder, so each camera's part names the state file of its `watch`.
    """
    ours = f"{_OWNER_FORMAT}{state.resolve()}"
    for folder in config.folder.glob("*/"):
        with suppress(OSError, UnicodeError):
            note = folder / _OWNER
            owner = note.read_text("utf-8") if note.exists() else None
            if folder.name in cameras:
                if owner != ours:
                    note.write_text(ours, "utf-8")
            elif owner in (None, ours) or not Path(owner.removeprefix(_OWNER_FORMAT)).exists():
                _expire(folder, config.keep_days * 86_400)


def _expire(folder: Path, keep_s: float) -> list[Path]:
    """Returns the snapshots that are left, oldest first, each closed to other users."""
    kept = []
    for path in folder.iterdir():
        if _OURS.fullmatch(path.name):
            status = path.stat()
            if time.time() - status.st_mtime > keep_s or path.suffix == ".part":
                path.unlink()
            else:
                with suppress(OSError):  # FAT file systems have no permissions
                    path.chmod(0o600)
                kept.append((status.st_mtime, path))
    return [path for _, path in sorted(kept)]
