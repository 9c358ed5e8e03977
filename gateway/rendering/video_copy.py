"""A video written again with other pixels: the same timing, rotation and sound, and no metadata."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.video.reformatter import ColorRange, Interpolation

from gateway.errors import CorruptImage, UnsupportedFormat
from gateway.geometry.arrays import Pixels
from gateway.imaging.signatures import HEAD_BYTES
from gateway.imaging.video import check_video, open_video, video_track

_AVI_CODECS = {"mp3", "mp2", "ac3", "aac", "pcm_s16le", "pcm_u8", "pcm_alaw", "pcm_mulaw"}
_FALLBACK_CODECS = {"webm": "libopus", "avi": "pcm_s16le"}  # the others take AAC
_FALLBACK_RATE = 48_000

MOST_FRAME_PIXELS = 36_000_000  # 8K
# A copy's container follows its name.
MUXERS = {
    ".mp4": "mp4",
    ".m4v": "mp4",
    ".mov": "mov",
    ".mkv": "matroska",
    ".webm": "webm",
    ".avi": "avi",
}
_H264 = "libx264", {"crf": "18", "preset": "veryfast"}
_ENCODERS = {
    "webm": (
        "libvpx-vp9",
        {"crf": "24", "b": "0", "deadline": "realtime", "cpu-used": "6", "row-mt": "1"},
    ),
    "avi": (_H264[0], _H264[1] | {"bf": "0"}),  # AVI cannot time frames that come out of order
}
_MARK_TAGS = {"avi": "title"}  # the others have a tag for the encoder
_PLAIN_MATRICES, _BT601, _BT709 = (1, 4, 5, 6, 7, 9), 6, 1  # by their numbers in H.273
_UNSTATED = 2
_EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INP


class Sound:
    """Packets are copied as they are, unless the copy's container cannot hold their codec."""

    def __init__(self, source: InputContainer, output: OutputContainer, origin_s: float) -> None:
        """`origin_s` is the source's time at which the copy starts."""
        self._output, self._origin_s = output, origin_s
        self._encoded: dict[int, av.AudioStream] = {}
        self._tracks = {track.index: self._add(track) for track in source.streams.audio}
        self._last_dts = dict.fromkeys(self._tracks, -(2**62))
        packets = source.demux(source.streams.audio) if self._tracks else ()
        self._packets = (packet for packet in packets if packet.size)
        self._next: Any = next(self._packets, None)

    def copy_until(self, time_s: float) -> None:
        while (packet := self._next) is not None:
            if (packet.dts or 0) * packet.time_base - self._origin_s > time_s:
                return
            self._write(packet)
            self._next = next(self._packets, None)

    def finish(self) -> None:
        self.copy_until(math.inf)
        for track in self._encoded.values():
            self._output.mux(track.encode(None))

    def _add(self, source: av.AudioStream) -> av.AudioStream:
        if source.codec_context is None:
            raise ValueError("its sound is in an unknown codec")
        muxer = self._output.format.name
        held = _AVI_CODECS if muxer == "avi" else self._output.supported_codecs
        if source.codec_context.codec.canonical_name in held:
            track = self._output.add_stream_from_template(source, opaque=True)
        else:
            codec, layout = (
                _FALLBACK_CODECS.get(muxer, "aac"),
                ("mono", "stereo")[source.channels > 1],
            )
            encoded = self._output.add_stream(codec, _FALLBACK_RATE, layout=layout)
            assert isinstance(encoded, av.AudioStream)
            track = self._encoded[source.index] = encoded
        track.disposition = source.disposition
        if source.language:
            track.metadata["language"] = source.language
        return track

    def _write(self, packet: Any) -> None:
        index = packet.stream.index
        if packet.dts is not None:
            moved = packet.dts - round(self._origin_s / packet.time_base)
            # Where clips were joined the clock goes back, and the frames simply go on.
            steady = (
                moved
                if moved > self._last_dts[index]
                else self._last_dts[index] + (packet.duration or 1)
            )
            packet.pts = packet.dts = self._last_dts[index] = steady
        if track := self._encoded.get(index):
            for frame in packet.decode():
                self._output.mux(track.encode(frame))
        else:
            packet.stream = self._tracks[index]
            self._output.mux(packet)


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    with path.open("rb") as file:
        check_video(file.read(HEAD_BYTES))
        file.seek(0)
        try:
            container = open_video(file, MOST_FRAME_PIXELS)
        except (av.FFmpegError, OSError, EOFError):
            raise CorruptImage(
                "The video is damaged or cut off, or in no format that can be read."
            ) from None
        with container:
            yield container


def stated_seconds(path: Path) -> float:
    """Infinite for a video that does not say, as browsers record."""
    with _opened(path) as container:
        return (container.duration or math.inf) / av.time_base


def video_tags(path: Path) -> tuple[list[str], str]:
    """The tags of its video tracks, and the file's comment."""
    with _opened(path) as container:
        tags = [tag for stream in container.streams.video for tag in stream.metadata.values()]
        return tags, container.metadata.get("comment") or container.metadata.get("COMMENT", "")


@contextmanager
def video_copy(
    original: Path, file: BinaryIO, suffix: str, mark: str, comment: str
) -> Iterator["VideoCopy"]:
    with _opened(original) as source:
        muxer = MUXERS[suffix.lower()]
        # The comment is completed afterwards, which would spoil Matroska's checksums.
        options = {"write_crc32": "0"} if muxer in ("matroska", "webm") else {}
        output = av.open(file, "w", muxer, options)
        output.metadata["comment"] = comment
        try:
            yield (copy := VideoCopy(source, output, mark))
            copy.finish()
            output.close()
        except OSError:
            raise
        except (av.FFmpegError, ValueError) as error:  # such as sound that the muxer does not take
            raise UnsupportedFormat(
                f"The video cannot be written as {muxer} ({error}); save it as an MP4 first."
            ) from None
        finally:
            with suppress(av.FFmpegError, OSError):  # the first fault is the one to report
                output.close()


class VideoCopy:
    def __init__(self, source: InputContainer, output: OutputContainer, mark: str) -> None:
        self._source, self._output, self._mark = source, output, mark
        self._video: av.VideoStream | None = None
        self._start_s, self._last_pts = 0.0, -(2**62)

    def add(self, shown: Pixels, original: av.VideoFrame, time_s: float) -> None:
        """`shown` takes the place of `original`, which is `time_s` after the first frame."""
        self._video = video = self._video or self._start(original)
        context, tick = video.codec_context, self._tick
        stored = np.rot90(shown, -self._turns)[:: -1 if self._mirrored else 1]
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(stored), "rgb24").reformat(
            video.width,
            video.height,
            video.pix_fmt,
            dst_colorspace=_BT601 if context.colorspace == _UNSTATED else context.colorspace,
            dst_color_range=ColorRange.MPEG,
            interpolation=_EXACT,
        )
        self._last_pts = max(round((self._start_s + time_s) / tick), self._last_pts + 1)
        frame.pts, frame.time_base, frame.duration = self._last_pts, tick, original.duration or 0
        self._output.mux(video.encode(frame))
        self._sound.copy_until(self._start_s + time_s)

    def finish(self) -> None:
        assert self._video is not None
        self._output.mux(self._video.encode(None))
        self._sound.finish()

    def _start(self, first: av.VideoFrame) -> av.VideoStream:
        source = video_track(self._source, MOST_FRAME_PIXELS)
        muxer = self._output.format.name
        codec, options = _ENCODERS.get(muxer, _H264)
        video = self._output.add_stream(codec, source.guessed_rate or 30, options)
        assert isinstance(video, av.VideoStream)
        video.width, video.height = first.width, first.height
        odd = first.width % 2 or first.height % 2  # H.264 cannot halve the colour of such a frame
        video.pix_fmt = "yuv444p" if odd and codec == _H264[0] else "yuv420p"
        video.metadata[_MARK_TAGS.get(muxer, "encoder")] = self._mark
        # A broadcast's clock starts anywhere, and the copy's must start at 0.
        origin_s = max((self._source.start_time or 0) / av.time_base, 0)
        self._tick = source.time_base or Fraction(1, 1000)
        self._start_s = 0 if first.pts is None else first.time - origin_s
        context = video.codec_context
        video.time_base = context.time_base = self._tick
        if source.sample_aspect_ratio:
            context.sample_aspect_ratio = source.sample_aspect_ratio
        context.color_primaries, context.color_trc = first.color_primaries, first.color_trc
        plain = first.colorspace in (*_PLAIN_MATRICES, _UNSTATED)
        context.colorspace = first.colorspace if plain else _BT709
        self._keep_rotation(first, video)
        self._sound = Sound(self._source, self._output, origin_s)
        return video

    def _keep_rotation(self, first: av.VideoFrame, video: av.VideoStream) -> None:
        self._turns, self._mirrored = round(first.rotation / 90), False
        if (display := first.side_data.get("DISPLAYMATRIX")) is not None:
            matrix = np.frombuffer(bytes(display), np.int32)
            self._mirrored = np.linalg.det(matrix.reshape(3, 3)[:2, :2]) < 0
            video.set_display_matrix(matrix.tolist())
