"""Saves what was watched, with the latest results drawn on."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from gateway.errors import SetupError
from gateway.imaging.picture import Picture, letterboxed
from gateway.rendering import drawing
from gateway.results import Analysis
from gateway.system.files import new_private_file

_MILLISECOND = Fraction(1, 1000)


class Recording:
    def __init__(self, path: Path, fps: float) -> None:
        """A file is never written over: `a.mp4` is followed by `a-2.mp4`."""
        self.path: Path | None = None
        try:
            self.path = new_private_file(path)
            # In short fragments, an MP4 plays even when the watch was killed.
            options = {"movflags": "frag_keyframe+empty_moov", "flush_packets": "1"}
            self._file = av.open(str(self.path.absolute()), "w", container_options=options)
            rate = max(round(fps), 1)
            encoding = {"preset": "ultrafast", "tune": "zerolatency", "g": str(2 * rate)}
            self._stream = self._file.add_stream("libx264", rate, encoding)
        except (OSError, ValueError):
            self._remove_if_empty()
            raise SetupError(f"Cannot write {path}; give a writable .mp4 or .mkv file.") from None
        self._stream.codec_context.time_base = _MILLISECOND
        self._last_ms = -1

    def add(self, picture: Picture, analysis: Analysis | None, time_s: float) -> None:
        image = Image.fromarray(picture.pixels)
        if analysis:
            drawing.draw(image, analysis)
        if self._last_ms < 0:  # H.264 needs even sides
            self._stream.width, self._stream.height = (side + side % 2 for side in image.size)
        pixels = letterboxed(np.asarray(image), self._stream.width, self._stream.height)
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        self._last_ms = max(round(time_s * 1000), self._last_ms + 1)
        frame.pts, frame.time_base = self._last_ms, _MILLISECOND
        self._file.mux(self._stream.encode(frame))

    def close(self) -> None:
        if self._last_ms >= 0:
            self._file.mux(self._stream.encode(None))
        self._file.close()
        self._remove_if_empty()

    def _remove_if_empty(self) -> None:
        with suppress(OSError):
            if self.path and not self.path.stat().st_size:
                self.path.unlink()
