"""One camera's loop. Silence must never pass for safety, so each way of not watching is told."""

import logging
import statistics
import threading
import time
from collections import deque

import av
import simplejpeg
from av.video.reformatter import VideoReformatter

from gateway.cameras.alarms.room import Room
from gateway.cameras.config import CameraConfig
from gateway.cameras.gateway_stream import GatewayStream, Unavailable, Unworkable
from gateway.cameras.sources.motion import FreezeDetector, MotionGate
from gateway.cameras.sources.reader import CameraFrame, FrameReader
from gateway.errors import InvalidOption
from gateway.geometry.arrays import Array
from gateway.imaging.picture import Picture
from gateway.rendering.recording import Recording
from gateway.results import FrameAnalysis

logger = logging.getLogger(__name__)

_LEAST_FPS = 2
_STUCK_AFTER_S = 10


class Watcher:
    def __init__(
        self, config: CameraConfig, source: FrameReader, gateway_stream: GatewayStream, room: Room
    ) -> None:
        self._config, self._source, self._gateway_stream, self.room = (
            config,
            source,
            gateway_stream,
            room,
        )
        self._recording = Recording(config.save, config.fps) if config.save else None
        if self._recording and self._recording.path != config.save:
            logger.warning("%s exists, so this is saved as %s.", config.save, self._recording.path)
        self._gate, self._freeze = MotionGate(), FreezeDetector(config.frozen_after)
        self._scaler = VideoReformatter()  # making one for each frame costs more than the scaling
        self._latest: FrameAnalysis | None = None
        self._gaps: deque[float] = deque(maxlen=5)
        self._moving_at: float | None = None
        self._frozen = self._has_frames = self._stopping = False
        self._reopened_at = 0.0
        self._stepped_at: float | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self.missed_frames = False
        self.setup_fault: str | None = None

    @property
    def has_begun(self) -> bool:
        return self._stepped_at is not None

    @property
    def has_ended(self) -> bool:
        return not self._thread.is_alive()

    @property
    def is_running(self) -> bool:
        """False while a hung gateway holds the loop."""
        recent = time.monotonic() - (self._stepped_at or 0) < _STUCK_AFTER_S
        return recent and not self.has_ended

    def start(self) -> None:
        self._source.start()
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._source.stop()

    def close(self) -> None:
        self.stop()
        if self._thread.is_alive():
            self._thread.join(2)
        self._source.close()

    def _run(self) -> None:
        source = self._source
        while ((shot := source.take(0.5)) or not source.ended) and not self._stopping:
            try:
                if shot:
                    self._look_at(shot)
                self._gateway_stream.keep_open(source.clock())
            except (Unworkable, InvalidOption) as fault:
                self.setup_fault = str(fault)
                self._not_analyzed(str(fault))
            except Exception as error:  # the next frame may be good again
                if not self.room.has_fault("analysis"):
                    logger.exception("A frame of %s could not be handled.", self.room.camera)
                self._not_analyzed(f"a frame could not be handled ({type(error).__name__})")
            self._check_source()
            self._stepped_at = time.monotonic()
        self._check_source()
        self._stop_recording()
        self._gateway_stream.close()

    def _look_at(self, shot: CameraFrame) -> None:
        self._has_frames = True
        grey = self._small_grey(shot.frame)
        admitted = self._gate.admits(grey, shot.time_s) or self._latest is None
        key_grey = grey if shot.key_frame is shot.frame else None
        if shot.key_frame and key_grey is None:
            key_grey = self._small_grey(shot.key_frame)
        self._freeze.see(grey, shot.time_s, key_grey)
        self._frozen = self._freeze.is_frozen(shot.time_s)
        if self._frozen and shot.time_s - self._reopened_at > self._config.frozen_after:
            self._reopened_at = shot.time_s
            self._source.reopen()
        if not (admitted or self._recording):
            return
        picture = self._config.picture_of(shot.frame)
        if admitted:
            self._analyze(picture, shot.time_s)
        self._record(picture, shot.time_s)

    def _analyze(self, picture: Picture, time_s: float) -> None:
        jpeg = simplejpeg.encode_jpeg(picture.pixels, quality=90, colorsubsampling="420")
        try:
            self._latest, is_first = self._gateway_stream.analyze(jpeg, time_s)
        except Unworkable:
            raise
        except Unavailable as reason:
            self._not_analyzed(str(reason))
            return
        self.room.set_fault("analysis", None)
        for track_id in self.room.see(self._latest, picture, tracks_are_new=is_first):
            self._gateway_stream.close_alarm(track_id)
        self._check_rate(time_s)

    def _not_analyzed(self, reason: str) -> None:
        self._latest = self._moving_at = None
        self.missed_frames = True
        self.room.set_fault("analysis", reason)

    def _record(self, picture: Picture, time_s: float) -> None:
        try:
            if self._recording:
                self._recording.add(picture, self._latest, time_s)
        except (OSError, av.FFmpegError) as error:
            self._stop_recording(error)

    def _stop_recording(self, error: OSError | av.FFmpegError | None = None) -> None:
        recording, self._recording = self._recording, None
        try:
            if recording:
                recording.close()
        except (OSError, av.FFmpegError) as later:
            error = error or later
        if error:
            self.room.note(("recording_failed", {"detail": error.strerror}))

    def _check_rate(self, time_s: float) -> None:
        """Only while something moves: a still room is analyzed slowly on purpose."""
        if self._gate.moving and self._moving_at is not None:
            self._gaps.append(time_s - self._moving_at)
        self._moving_at = time_s if self._gate.moving else None
        if len(self._gaps) == self._gaps.maxlen:
            fps = 1 / max(statistics.median(self._gaps), 1e-3)
            slow = fps < _LEAST_FPS * (1.1 if self.room.has_fault("rate") else 0.95)
            detail = f"only {fps:.1f} frames a second are analyzed, so falls can be missed"
            self.room.set_fault("rate", detail if slow else None)

    def _check_source(self) -> None:
        fault = self._source.fault or ("the picture is frozen" if self._frozen else None)
        if fault or self._has_frames:  # a source that was lost before a restart must prove itself
            self.room.set_fault("source", fault)

    def _small_grey(self, frame: av.VideoFrame) -> Array:
        return self._scaler.reformat(frame, 384, 216, "gray", threads=1).to_ndarray()
