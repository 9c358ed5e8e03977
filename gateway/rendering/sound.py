"""One sound track of a video's copy."""

import math
from typing import Any

import av
from av.container import InputContainer, OutputContainer

from gateway.imaging.stamps import timed

_AVI_CODECS = {"mp3", "mp2", "ac3", "aac", "pcm_s16le", "pcm_u8", "pcm_alaw", "pcm_mulaw"}
_FALLBACK_CODECS = {"webm": "libopus", "avi": "pcm_s16le"}  # the others take AAC
_FALLBACK_RATE = 48_000


class SoundTrack:
    """Packets are copied as they are, unless the copy's container cannot hold their codec."""

    def __init__(self, source: av.AudioStream, output: OutputContainer) -> None:
        self._output, muxer = output, output.format.name
        held = _AVI_CODECS if muxer == "avi" else output.supported_codecs
        self._is_copied = source.codec_context.codec.canonical_name in held
        if self._is_copied:
            self._track = output.add_stream_from_template(source, opaque=True)
        else:
            layout = "stereo" if source.channels > 1 else "mono"
            codec = _FALLBACK_CODECS.get(muxer, "aac")
            encoded = output.add_stream(codec, _FALLBACK_RATE, layout=layout)
            assert isinstance(encoded, av.AudioStream)
            self._track = encoded
        self._track.disposition = source.disposition
        if source.language:
            self._track.metadata["language"] = source.language
        container = source.container
        assert isinstance(container, InputContainer)
        packets = (packet for packet in container.demux(source) if packet.size)
        stamped = ((float((p.dts or 0) * p.time_base), p) for p in packets)
        # An encoder's lead-in lies before the start, and so does what an edit has trimmed off.
        self._packets = timed(stamped, container, earliest_s=-math.inf)
        self._next: Any = next(self._packets, None)
        self._last_dts = -(2**62)

    def copy_until(self, time_s: float) -> None:
        while self._next and self._next[0] <= time_s:
            self._write(*self._next[:2])
            self._next = next(self._packets, None)

    def finish(self) -> None:
        self.copy_until(math.inf)
        if not self._is_copied:
            self._output.mux(self._track.encode(None))

    def _write(self, time_s: float, packet: Any) -> None:
        if packet.dts is not None:
            self._last_dts = max(round(time_s / packet.time_base), self._last_dts + 1)
            packet.pts = packet.dts = self._last_dts
        if self._is_copied:
            packet.stream = self._track
            self._output.mux(packet)
        else:
            for frame in packet.decode():
                self._output.mux(self._track.encode(frame))
