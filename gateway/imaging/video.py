"""A video file's frames, sampled by their timestamps."""

import os
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any, BinaryIO

import av
from av.container import InputContainer

from gateway.errors import CorruptImage, TooLarge, UnsupportedFormat
from gateway.imaging import signatures
from gateway.imaging.cuts import Cuts
from gateway.imaging.picture import Picture
from gateway.imaging.signatures import is_cut_off
from gateway.imaging.stamps import READ_FAULTS, USUAL_STEP_S, timed
from gateway.imaging.video_frame import as_played, as_shown

# An index or padding skips bytes, and a pause skips time. Only damage skips both.
_SKIPPED_BYTES = 4096
_SKIPPED_S = 0.5
_WRAPPING = 1.1  # MPEG's streams put headers of their own among a packet's bytes

VIDEO_KINDS = "MP4, MOV, WebM, MKV, AVI, MPEG-TS, MPEG-PS, FLV, WMV, H.264, H.265 or animated GIF"
# FFmpeg's demuxers that may open a file. None follows a reference to another file or address.
_DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,flv,live_flv,asf,gif,h264,hevc,mpegvideo,m4v,dv,mxf,dhav,ogg"
)
_MORE_TRACKS = "The file has {} video tracks, and only the one that a player shows is looked at."
_DAMAGED = "The video is damaged or cut off{}; send the whole file, or save it again."
_NO_VIDEO = f"The file is not a video in {VIDEO_KINDS}. Playlists are never opened."
_STILL = "The file is a still image; send it to /v1/analyze."


def is_endless(container: InputContainer) -> bool:
    """A recorder's stream states no length, and may begin and end anywhere."""
    return container.format.name.split(",")[0] not in ("mov", "matroska", "avi", "flv", "gif")


def whole_packets(container: InputContainer, size: int) -> Iterator[Any]:
    """Those of every track. Raises `EOFError` after the last, if a stretch could not be read."""
    read_to, reached_s = None, 0.0
    skipped_bytes = has_hole = cut_off = False
    for packet in container.demux():
        stamp = packet.dts if packet.pts is None else packet.pts
        if packet.size and packet.pos is not None and stamp is not None:
            if read_to is not None and packet.pos - read_to > _SKIPPED_BYTES:
                skipped_bytes = True
                has_hole |= stamp * packet.time_base - reached_s > _SKIPPED_S
            read_to = max(read_to or 0, packet.pos + packet.size * _WRAPPING)
            reached_s = max(reached_s, float((stamp + (packet.duration or 0)) * packet.time_base))
        cut_off |= packet.is_corrupt
        yield packet
    # AVI is timed by counting, so a hole anywhere in it shows only as time missing at the end.
    skipped_bytes |= size - (read_to or 0) > _SKIPPED_BYTES
    has_hole |= skipped_bytes and (container.duration or 0) / av.time_base - reached_s > _SKIPPED_S
    last_entries = (s.index_entries[-1] for s in container.streams if len(s.index_entries))
    cut_off |= any(entry.pos + entry.size > size for entry in last_entries)
    # An MP4's index leads the decoder into any hole, and its packets lie in any order.
    if (has_hole and "mp4" not in container.format.name) or (cut_off and not is_endless(container)):
        raise EOFError


def check_video(head: bytes) -> None:
    """Refuse a file whose first bytes already show that it is no video."""
    if signatures.image_format(head) not in (None, "GIF"):
        raise UnsupportedFormat(_STILL)
    if signatures.looks_like_text(head):
        raise UnsupportedFormat(_NO_VIDEO)


def open_video(file: BinaryIO, most_pixels: int) -> InputContainer:
    options = {
        "format_whitelist": _DEMUXERS,
        "protocol_whitelist": "none",
        "max_pixels": str(most_pixels),
    }
    return av.open(file, "r", options=options, metadata_errors="replace")


def sample_video(
    file: BinaryIO,
    fps: float | None,
    most_pixels: int,
    aspect_ratio: float | None = None,
    *,
    find_interlacing: bool = False,
) -> Generator[tuple[float, Picture]]:
    """Every frame, if `fps` is None."""
    slot, cuts, is_new_shot = -1, Cuts(), False
    with closing(_read(file, most_pixels, find_interlacing)) as frames:
        for time, frame, is_jump, tracks in frames:
            is_new_shot |= cuts.is_cut(frame) or is_jump
            due = int(time * fps + 1e-2) if fps else slot + 1  # containers round their timestamps
            if due > slot:
                warnings = (_MORE_TRACKS.format(tracks),) if tracks > 1 else ()
                picture = as_shown(frame, aspect_ratio)
                yield time, replace(picture, warnings=warnings, follows_a_cut=is_new_shot)
                slot, is_new_shot = due, False


def read_video(
    file: BinaryIO, most_pixels: int, *, find_interlacing: bool = False
) -> Generator[tuple[float, av.VideoFrame]]:
    """Each frame with its time. Damage is raised after the good frames."""
    with closing(_read(file, most_pixels, find_interlacing)) as frames:
        yield from ((time, frame) for time, frame, *_ in frames)


def _read(
    file: BinaryIO, most_pixels: int, find_interlacing: bool
) -> Generator[tuple[float, av.VideoFrame, bool, int]]:
    file.seek(0)
    check_video(head := file.read(signatures.HEAD_BYTES))
    damaged, size = is_cut_off(file), file.seek(0, os.SEEK_END)
    file.seek(0)
    time = None
    try:
        with open_video(file, most_pixels) as container:
            stream, tracks = video_track(container, most_pixels), len(video_tracks(container))
            decoded = _decoded(container, stream, size)
            frames = as_played(decoded, stream, find_interlacing=find_interlacing)
            for time, frame, is_jump in timed(_stamped(frames, stream), container):
                yield time, frame, is_jump, tracks
    except READ_FAULTS:
        damaged = True
    except UnsupportedFormat:
        if not damaged:  # else its tracks are only missing
            raise
    if time is None and not (signatures.looks_like_video(head) or signatures.image_format(head)):
        raise UnsupportedFormat(_NO_VIDEO)
    if damaged or time is None:
        raise CorruptImage(_DAMAGED.format("" if time is None else f" (read to {time:.1f} s)"))


def _stamped(
    frames: Iterator[av.VideoFrame], stream: av.VideoStream
) -> Iterator[tuple[float, av.VideoFrame]]:
    # AVI keeps only the order of decoding, so its frames are timed by their count.
    rate = stream.average_rate if stream.container.format.name == "avi" else None
    next_s = 0.0
    for count, frame in enumerate(frames):
        if rate and stream.codec_context.has_b_frames:
            time_s = float(count / rate)
        else:  # a bare stream has no timestamps, and at best a rate
            time_s = next_s if frame.pts is None else frame.time
        stated = stream.codec_context.framerate
        next_s = time_s + (float(1 / stated) if stated and stated <= 240 else USUAL_STEP_S)
        yield time_s, frame


def video_tracks(container: InputContainer) -> list[av.VideoStream]:
    """The one that a player shows comes first."""
    flags = av.stream.Disposition
    moving = (s for s in container.streams.video if not s.disposition & flags.attached_pic)
    return sorted(moving, key=lambda stream: not stream.disposition & flags.default)


def video_track(container: InputContainer, most_pixels: int) -> av.VideoStream:
    stream = next(iter(video_tracks(container)), None)
    if stream is None or stream.codec_context is None:
        raise UnsupportedFormat("The file has no video track in a codec that can be decoded.")
    if container.format.name == "gif" and stream.frames == 1:
        raise UnsupportedFormat(_STILL)
    if stream.width * stream.height > most_pixels:
        raise TooLarge(f"The video's frames are over {most_pixels / 1e6:g} megapixels.")
    stream.codec_context.options = {"max_pixels": str(most_pixels)}  # frames can grow midway
    stream.codec_context.thread_count = 2
    return stream


def _decoded(
    container: InputContainer, stream: av.VideoStream, size: int
) -> Iterator[av.VideoFrame]:
    """A recorder's stream may begin before a key frame, and end within a frame."""
    endless = is_endless(container)
    has_begun = failed = damaged = False
    for packet in whole_packets(container, size):
        if packet.stream is not stream:
            continue
        damaged |= failed and packet.size > 0
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:  # the next key frame may be good again
            failed = has_begun or not endless
            continue
        has_begun |= bool(frames)
        yield from frames
    if damaged or (failed and not endless):
        raise EOFError
