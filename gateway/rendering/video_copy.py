"""A video written again with other pixels: the same timing, rotation and sound, and no metadata."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer, OutputContainer
from av.video.reformatter import ColorRange, Interpolation

from gateway.errors import CorruptImage, UnsupportedFormat
from gateway.geometry.arrays import Pixels
from gateway.imaging.picture import letterboxed
from gateway.imaging.signatures import HEAD_BYTES
from gateway.imaging.stamps import READ_FAULTS
from gateway.imaging.video import check_video, open_video, video_track, video_tracks
from gateway.imaging.video_frame import Display
from gateway.rendering.sound import SoundTrack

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
_TAGS = {
    "SPHERICAL": "the 360° tag",
    "STEREO3D": "the 3D tag",
    "A53_CC": "closed captions",
    "DOVI_METADATA": "Dolby Vision's data",
}
_EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INP


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    with path.open("rb") as file:
        check_video(file.read(HEAD_BYTES))
        file.seek(0)
        try:
            container = open_video(file, MOST_FRAME_PIXELS)
        except READ_FAULTS:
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
    with _opened(original) as source, ExitStack() as readers:
        # Each track has a reader of its own, since each one's stamps are looked at ahead.
        sounds = [
            readers.enter_context(_opened(original)).streams.audio[at]
            for at, track in enumerate(source.streams.audio)
            if track.codec_context
        ]
        muxer = MUXERS[suffix.lower()]
        # The comment is completed afterwards, which would spoil Matroska's checksums.
        options = {"write_crc32": "0"} if muxer in ("matroska", "webm") else {}
        output = av.open(file, "w", muxer, options)
        output.metadata["comment"] = comment
        try:
            yield (copy := VideoCopy(source, sounds, output, mark))
            copy.finish()
            output.close()
        except OSError:
            raise
        except (av.FFmpegError, ValueError) as error:  # such as sound that the muxer does not take
            raise UnsupportedFormat(
                f"The video's copy cannot be written as {muxer} ({error}); export the video again."
            ) from None
        finally:
            with suppress(av.FFmpegError, OSError):  # the first fault is the one to report
                output.close()


class VideoCopy:
    """It has the first frame's shape and rotation, and only the pixels that a player shows."""

    def __init__(
        self,
        source: InputContainer,
        sounds: list[av.AudioStream],
        output: OutputContainer,
        mark: str,
    ) -> None:
        self._source, self._sounds, self._output, self._mark = source, sounds, output, mark
        self._video: av.VideoStream | None = None
        self._last_pts = -1
        self.left_out: list[str] = []

    def add(self, shown: Pixels, original: av.VideoFrame, time_s: float) -> None:
        """`shown` takes the place of `original`."""
        self._video = video = self._video or self._start(shown, original)
        context, tick = video.codec_context, self._tick
        stored = self._display.stored(letterboxed(shown, *self._shown_size))
        frame = av.VideoFrame.from_ndarray(stored, "rgb24").reformat(
            video.width,
            video.height,
            video.pix_fmt,
            dst_colorspace=_BT601 if context.colorspace == _UNSTATED else context.colorspace,
            dst_color_range=ColorRange.MPEG,
            interpolation=_EXACT,
        )
        self._last_pts = max(round(time_s / tick), self._last_pts + 1)
        frame.pts, frame.time_base, frame.duration = self._last_pts, tick, original.duration or 0
        self._output.mux(video.encode(frame))
        for track in self._sound:
            track.copy_until(time_s)

    def finish(self) -> None:
        assert self._video is not None
        self._output.mux(self._video.encode(None))
        for track in self._sound:
            track.finish()

    def _start(self, shown: Pixels, first: av.VideoFrame) -> av.VideoStream:
        source = video_track(self._source, MOST_FRAME_PIXELS)
        muxer = self._output.format.name
        codec, options = _ENCODERS.get(muxer, _H264)
        video = self._output.add_stream(codec, source.guessed_rate or 30, options)
        assert isinstance(video, av.VideoStream)
        self._display, self._shown_size = Display.of(first), (shown.shape[1], shown.shape[0])
        left, top, right, bottom = self._display.crop
        video.width, video.height = first.width - left - right, first.height - top - bottom
        odd = video.width % 2 or video.height % 2  # H.264 cannot halve the colour of such a frame
        video.pix_fmt = "yuv444p" if odd and codec == _H264[0] else "yuv420p"
        video.metadata[_MARK_TAGS.get(muxer, "encoder")] = self._mark
        context = video.codec_context
        video.time_base = context.time_base = self._tick = source.time_base or Fraction(1, 1000)
        context.sample_aspect_ratio = self._display.pixel_aspect
        context.color_primaries, context.color_trc = first.color_primaries, first.color_trc
        plain = first.colorspace in (*_PLAIN_MATRICES, _UNSTATED)
        context.colorspace = first.colorspace if plain else _BT709
        if self._display.matrix:
            video.set_display_matrix(list(self._display.matrix))
        self._sound = [SoundTrack(track, self._output) for track in self._sounds]
        self.left_out = _left_out(self._source, first)
        return video


def _left_out(source: InputContainer, first: av.VideoFrame) -> list[str]:
    streams, pictures = source.streams, len(video_tracks(source))
    counts = {
        "other video track": pictures - 1,
        "unreadable sound track": sum(not track.codec_context for track in streams.audio),
        "subtitle track": len(streams.subtitles),
        "data track": len(streams.data),
        "attachment": len(streams.attachments) + len(streams.video) - pictures,
        "chapter": len(source.chapters()),
    }
    counted = [f"{count} {name}{'s' * (count > 1)}" for name, count in counts.items() if count]
    return counted + [name for kind, name in _TAGS.items() if first.side_data.get(kind) is not None]
