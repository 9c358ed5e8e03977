"""The frames of a camera or a network stream, each at the time when it was filmed."""

import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from gateway.cameras.sources import tls
from gateway.imaging.video_frame import as_played

MOST_PIXELS = 64_000_000

_SILENCE_S = 5.0
_HLS_SILENCE_S = 25.0  # its frames come a whole segment at a time
_GIVE_UP_AFTER_S = 3.0  # more, and then the source is opened again
_LONGEST_KEY_FRAME_GAP_S = 60.0
_NEXT_POLL_S = 0.005
_JUMP_S = 5.0
_MOST_BEHIND_S, _MOST_AHEAD_S = 30.0, 8.0
_NETWORK_OPTIONS = {
    "rtsp_flags": "prefer_tcp",  # falls back to UDP if the camera has no TCP
    "analyzeduration": "500000",
}
_HLS_OPTIONS = {"analyzeduration": "500000", "http_persistent": "0", "http_multiple": "0"}


def is_device(name: str) -> bool:
    """Whether or not it is plugged in now."""
    return name.isdigit() or name.startswith(("/dev/video", "/dev/v4l/")) or _is_node(name)


def allowed_silence_s(name: str) -> float:
    return _HLS_SILENCE_S if _is_hls(name) else _SILENCE_S


def _is_hls(name: str) -> bool:
    return ".m3u8" in name.lower()


def read_live(
    name: str, ca_file: Path | None, timeline: "Timeline", wanted: Callable[[], bool], fps: float
) -> Generator[tuple[float, av.VideoFrame]]:
    """Until the stream ends or is no longer wanted. A still picture is fetched again and again."""
    is_http = name.startswith(("http://", "https://"))
    while True:
        asked_at, count = time.monotonic(), 0
        try:
            for timed_frame in _read_once(name, ca_file, timeline, wanted):
                count += 1
                yield timed_frame
        except OSError:  # to FFmpeg, an answer with no stated length ends in an error
            if not (is_http and count == 1):
                raise
        if not (is_http and count == 1 and wanted()):
            return
        time.sleep(max(asked_at + 1 / fps - time.monotonic(), 0))


def _read_once(
    name: str, ca_file: Path | None, timeline: "Timeline", wanted: Callable[[], bool]
) -> Generator[tuple[float, av.VideoFrame]]:
    timeout_s = allowed_silence_s(name) + _GIVE_UP_AFTER_S
    with _opened(name, ca_file, timeout_s) as container:
        stream = container.streams.video[0]
        stream.codec_context.options = {"max_pixels": str(MOST_PIXELS)}
        stream.codec_context.thread_count = 1  # each camera has its own thread already
        stamped, decoded_at = _has_own_stamps(container), time.monotonic()

        def decoded() -> Iterator[av.VideoFrame]:
            for packet in packets(container, stream, timeout_s):
                if not wanted() or time.monotonic() - decoded_at > _LONGEST_KEY_FRAME_GAP_S:
                    return
                with suppress(av.FFmpegError):  # joined between key frames, or a packet was lost
                    yield from stream.decode(packet)

        timeline.interrupt()
        for frame in as_played(decoded(), stream):
            yield timeline.time_of(frame.time if stamped else None), frame
            decoded_at = time.monotonic()


@contextmanager
def _opened(name: str, ca_file: Path | None, timeout_s: float) -> Iterator[InputContainer]:
    connect = partial(av.open, mode="r", timeout=timeout_s, metadata_errors="replace")
    files = None
    with ExitStack() as stack:
        try:
            is_hls = name.startswith("https://") and _is_hls(name)
            if not is_hls:
                container = stack.enter_context(connect(**_arguments(name, ca_file)))
                is_hls = name.startswith("https://") and container.format.name == "hls"
            if is_hls:
                stack.close()
                files = stack.enter_context(closing(tls.HlsFiles(name, ca_file, timeout_s)))
                container = stack.enter_context(
                    connect(name, format="hls", io_open=files.open, options=dict(_HLS_OPTIONS))
                )
        except (av.FFmpegError, OSError):
            fault = tls.certificate_fault(name, ca_file, _SILENCE_S) if tls.uses_tls(name) else None
            if fault := fault or (files.fault if files else None):
                raise OSError(0, fault) from None
            raise
        yield container


def packets(container: InputContainer, stream: av.VideoStream, timeout_s: float) -> Iterator[Any]:
    """A Mac's camera does not wait for its next frame, but answers EAGAIN until there is one."""
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            for packet in container.demux(stream):
                yield packet
                deadline = time.monotonic() + timeout_s
            return
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_NEXT_POLL_S)


class Timeline:
    """Frames keep the spacing of their stamps, however they arrive. Time never goes back."""

    def __init__(self, clock: Callable[[], float], name: str = "") -> None:
        self._clock = clock
        self._most_ahead_s = _MOST_AHEAD_S + _HLS_SILENCE_S * _is_hls(name)
        self._runs_fast = False
        self._stamp: float | None = None
        self._time_s = self._arrived_s = 0.0

    def interrupt(self) -> None:
        """The next stamp has nothing to do with the last."""
        self._stamp = None

    def time_of(self, stamp: float | None) -> float:
        now = self._clock()
        waited_s = now - self._arrived_s
        step_s = None if stamp is None or self._stamp is None else stamp - self._stamp
        self._runs_fast |= self._time_s > now + self._most_ahead_s  # more than any burst explains
        if self._runs_fast:  # at half speed until our clock has caught up
            self._time_s = max(self._time_s + waited_s / 2, now)
        elif step_s is not None and 0 < step_s < waited_s + _JUMP_S:
            # If the stamps run slow, follow our clock, or an alarm could wait for ever.
            self._time_s = max(self._time_s + step_s, now - _MOST_BEHIND_S)
        else:
            self._time_s += waited_s
        self._stamp, self._arrived_s = stamp, now
        return self._time_s


def _is_node(name: str) -> bool:
    return name.startswith("/dev/") and Path(name).is_char_device()


def _arguments(name: str, ca_file: Path | None) -> dict[str, Any]:
    if "://" in name:
        checked = {"tls_verify": "1", "ca_file": tls.trusted(ca_file)}
        return {"file": name, "options": _NETWORK_OPTIONS | checked}
    if sys.platform == "darwin":
        return {"file": name, "format": "avfoundation", "options": {"framerate": "30"}}
    return {"file": f"/dev/video{name}" if name.isdigit() else name, "format": "v4l2"}


def _has_own_stamps(container: InputContainer) -> bool:
    """For motion JPEG and bare streams, FFmpeg makes stamps up, at 25 frames a second."""
    unstamped = av.format.Flags.no_timestamps in av.format.Flags(container.format.flags)
    return not (unstamped or container.format.name.endswith(("_pipe", "image2", "mjpeg")))
