"""Writes small videos of painted scenes."""

import io
import re
import struct
from fractions import Fraction

import av
import numpy as np

from tests.support.images import painted

SIZE = (720, 404)
STANDING, LYING = (300, 60, 380, 360), (200, 300, 500, 380)
# A clip must be the same on each run, but threads change it, and so does x264's macroblock tree,
# which depends on what the heap held before.
ENCODER_OPTIONS = {
    "libx264": {"mbtree": "0"},
    "libx265": {"x265-params": "log-level=none:pools=none"},
}


def a_fall(seconds=3, fps=10):
    """Stands for a second, then lies on the floor."""
    return [
        (n / fps, painted(SIZE, bodies=[STANDING if n < fps else LYING]))
        for n in range(seconds * fps)
    ]


def video(
    frames,
    container="mp4",
    codec="libx264",
    *,
    rotation=0,
    mirrored=False,
    pixel_aspect=None,
    file=None,
    encoding=None,
    **options,
):
    file = file or io.BytesIO()
    tick = Fraction(1, 1000 if container in ("mp4", "mov", "matroska", "webm") else 10)
    with av.open(file, "w", format=container, container_options=options) as output:
        stream = output.add_stream(
            codec, 10, {"g": "5", **ENCODER_OPTIONS.get(codec, {}), **(encoding or {})}
        )
        stream.thread_count = 1
        stream.pix_fmt = "rgb8" if codec == "gif" else "yuv420p"
        stream.codec_context.time_base = tick
        if pixel_aspect:
            stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        if rotation or mirrored:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for index, (time_s, image) in enumerate(frames):
            shown = np.asarray(image)[:, :: -1 if mirrored else 1]
            pixels = np.ascontiguousarray(np.rot90(shown, -rotation // 90))
            if not index:
                stream.height, stream.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = round(time_s / tick), tick
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue() if isinstance(file, io.BytesIO) else file


def with_sound(clip, container, codec):
    file = io.BytesIO()
    with av.open(io.BytesIO(clip)) as source, av.open(file, "w", container) as output:
        output.metadata.update(title="secret", location="+48.8577+002.2950/")
        picture = output.add_stream_from_template(source.streams.video[0], opaque=True)
        sound = output.add_stream(codec, 48000, layout="mono", bit_rate=64000)
        hum = av.AudioFrame.from_ndarray(
            np.sin(np.arange(48000, dtype="f") / 9)[None], "fltp", "mono"
        )
        hum.sample_rate, hum.pts = 48000, 0
        for packet in source.demux():
            if packet.size:
                packet.stream = picture
                output.mux(packet)
        output.mux([*sound.encode(hum), *sound.encode(None)])
    return file.getvalue()


def remuxed(clip, container="mpegts", *, wild=(), copies=1):
    """`wild` moves each track's packets at those places by so many seconds, in an MPEG-TS."""
    file = io.BytesIO()
    with av.open(io.BytesIO(clip)) as source, av.open(file, "w", container) as output:
        tracks = [
            [output.add_stream_from_template(stream, opaque=True) for _ in range(copies)]
            for stream in source.streams
        ]
        for packet in source.demux():
            for track in tracks[packet.stream.index] * bool(packet.size):
                copy = av.Packet(bytes(packet))
                copy.time_base, copy.is_keyframe = packet.time_base, packet.is_keyframe
                lead = round(1000 / packet.time_base) if wild else 0
                copy.pts, copy.dts, copy.stream = packet.pts + lead, packet.dts + lead, track
                output.mux(copy)
    data = bytearray(file.getvalue())
    for kind in (b"\xe0", b"\xc0") if wild else ():  # no muxer would write such stamps
        for place, found in enumerate(re.finditer(b"\0\0\1" + kind + b"(?s:..)[\x80-\x8f]", data)):
            at = found.end() + 2
            for start in (at, at + 5)[: 1 + (data[at - 2] >> 6 & 1)] if place in wild else ():
                data[start : start + 5] = _moved(data[start : start + 5], wild[place])
    return bytes(data)


def _moved(field, by_s):
    bits = int.from_bytes(field)
    stamp = (bits >> 33 & 7) << 30 | (bits >> 17 & 0x7FFF) << 15 | bits >> 1 & 0x7FFF
    stamp += by_s * 90_000
    spread = (stamp >> 30 & 7) << 33 | (stamp >> 15 & 0x7FFF) << 17 | (stamp & 0x7FFF) << 1
    return (bits & 0xF100010001 | spread).to_bytes(5)


def cropped_by_container(mov, crop, container="mov"):
    """The MOV's index must be at its end."""
    left, top, right, bottom = crop
    data = bytearray(mov)
    parents = [data.rindex(b"moov")]
    for name in (b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        parents.append(data.index(name, parents[-1]))
    width, height = struct.unpack_from(">HH", data, parents[-1] + 28)
    sizes = width - left - right, 1, height - top - bottom, 1
    box = struct.pack(">I4s8i", 40, b"clap", *sizes, left - right, 2, top - bottom, 2)
    data[parents[-1] + 82 : parents[-1] + 82] = box
    for at in parents:
        data[at - 4 : at] = (int.from_bytes(data[at - 4 : at]) + len(box)).to_bytes(4)
    return remuxed(data, container) if container != "mov" else bytes(data)
