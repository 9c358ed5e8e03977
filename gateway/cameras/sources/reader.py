"""Reads a file, a camera or a network stream on its own thread, and keeps its latest frames."""

import math
import threading
import time
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import av

from gateway.cameras.sources.live import MOST_PIXELS, Timeline, allowed_silence_s, read_live
from gateway.errors import GatewayError
from gateway.imaging.video import read_video

_LONGEST_BACK_OFF_S = 10.0
_CATCH_UP_SPEED = 1.25
# A whole fall fits in the wait for one slow answer, so a few frames of that time are kept.
_KEPT_GAP_S, _MOST_KEPT = 0.45, 6


@dataclass(frozen=True)
class CameraFrame:
    time_s: float
    frame: av.VideoFrame
    key_frame: av.VideoFrame | None  # the latest since the last shot was taken


class FrameReader:
    """A file plays once, in real time. Anything else is opened again whenever it fails."""

    def __init__(self, place: str | Path, fps: float, ca_file: Path | None = None) -> None:
        self._place, self._fps, self._ca_file = place, fps, ca_file
        self._started = self._offered_at = time.monotonic()
        self._changed = threading.Condition()
        self._stop, self._reopen = threading.Event(), threading.Event()
        self._timeline = Timeline(self.clock, str(place))
        self._newest: CameraFrame | None = None
        self._kept: deque[CameraFrame] = deque(maxlen=_MOST_KEPT)
        self._kept_at_s = -1 / fps
        self._fault: str | None = None
        self.ended = False
        self._thread = threading.Thread(target=self._read, daemon=True)

    @property
    def fault(self) -> str | None:
        if self._fault or isinstance(self._place, Path):
            return self._fault
        silent = time.monotonic() - self._offered_at > allowed_silence_s(self._place)
        return "no frames arrive" if silent else None

    def start(self) -> None:
        self._started = self._offered_at = time.monotonic()
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()

    def close(self) -> None:
        self.stop()
        if self._thread.is_alive():
            self._thread.join(1)

    def reopen(self) -> None:
        self._reopen.set()

    def clock(self) -> float:
        return time.monotonic() - self._started

    def take(self, timeout_s: float) -> CameraFrame | None:
        """In their order, and at most `fps` shots for each second of video."""
        with self._changed:
            self._changed.wait_for(lambda: self._kept or self._due() or self.ended, timeout_s)
            if not self._kept and (shot := self._due()):
                self._keep(shot)
            return self._kept.popleft() if self._kept else None

    def _keep(self, newest: CameraFrame) -> None:
        self._kept.append(newest)
        self._newest, self._kept_at_s = None, newest.time_s
        self._changed.notify_all()

    def _due(self) -> CameraFrame | None:
        shot = self._newest
        is_next = shot and self._slot(shot.time_s) > self._slot(self._kept_at_s)
        return shot if is_next else None

    def _slot(self, time_s: float) -> int:
        return math.floor(time_s * self._fps + 1e-2)  # containers round their timestamps

    def _read(self) -> None:
        back_off_s = 0.5
        while not self._stop.is_set():
            opened_at = time.monotonic()
            try:
                if isinstance(self._place, Path):
                    self._play_file(self._place)
                else:
                    self._play_live(self._place)
            except GatewayError as error:
                self._fault = str(error)
            except Exception as error:  # the thread must survive, since nothing watches it
                # Never the error's whole text, which repeats the address and so its password.
                self._fault = getattr(error, "strerror", None) or "it has no readable video"
            if isinstance(self._place, Path):
                break
            got_frames = self._offered_at > opened_at
            back_off_s = 0.5 if got_frames else min(back_off_s * 2, _LONGEST_BACK_OFF_S)
            self._stop.wait(back_off_s)
        with self._changed:
            self.ended = True
            self._changed.notify_all()

    def _play_file(self, path: Path) -> None:
        with path.open("rb") as file, closing(read_video(file, MOST_PIXELS)) as frames:
            for time_s, frame in frames:
                if self._stop.wait(max(time_s - self.clock(), 0)):
                    return
                self._offer(time_s, frame)

    def _play_live(self, name: str) -> None:
        def wanted() -> bool:
            return not (self._stop.is_set() or self._reopen.is_set())

        self._reopen.clear()
        for time_s, frame in read_live(name, self._ca_file, self._timeline, wanted, self._fps):
            self._offer(time_s, frame)
        if wanted():  # else it was our own doing, and no fault of the source's
            self._fault = "the stream ended"

    def _offer(self, time_s: float, frame: av.VideoFrame) -> None:
        with self._changed:
            # A burst goes as fast as its shots are taken, but always faster than it was filmed.
            # Frames that come on time never wait here.
            if shot := self._due():
                shown_s = min(time_s - shot.time_s, 1) / _CATCH_UP_SPEED
                wait_s = self._offered_at + shown_s - time.monotonic()
                self._changed.wait_for(lambda: self._newest is None, wait_s)
            if (shot := self._due()) and shot.time_s >= self._kept_at_s + _KEPT_GAP_S:
                self._keep(shot)
            passed_over = self._newest.key_frame if self._newest else None
            self._newest = CameraFrame(time_s, frame, frame if frame.key_frame else passed_over)
            self._offered_at, self._fault = time.monotonic(), None
            if self._due():
                self._changed.notify_all()
