"""The crop that a MOV, MP4 or Matroska file states beside its picture.

FFmpeg works it out, but PyAV does not show it. So FFmpeg writes the track's header as Matroska,
and it is read from there.
"""

import io
from collections.abc import Iterator

import av

_CAN_CROP = ("mov", "matroska")
_PARENTS = {0x18538067, 0x1654AE6B, 0xAE, 0xE0}  # the segment, its tracks, a track, its picture
_EDGES = 0x54CC, 0x54BB, 0x54DD, 0x54AA

Crop = tuple[int, ...]  # the pixels cut from the left, the top, the right and the bottom
NO_CROP: Crop = (0, 0, 0, 0)


def container_crop(stream: av.VideoStream) -> Crop:
    if not stream.container.format.name.startswith(_CAN_CROP):
        return NO_CROP
    header = io.BytesIO()
    try:
        with av.open(header, "w", "matroska") as output:
            output.add_stream_from_template(stream, opaque=True)
            output.start_encoding()
    except (av.FFmpegError, ValueError):  # a codec that Matroska does not hold
        return NO_CROP
    header.seek(0)
    elements = dict(_elements(header))
    return tuple(int.from_bytes(elements.get(edge, b"")) for edge in _EDGES)


def _elements(file: io.BytesIO) -> Iterator[tuple[int, bytes]]:
    while name := _number(file):
        size = _number(file)
        if name not in _PARENTS:
            yield name, file.read(size ^ 1 << size.bit_length() - 1)


def _number(file: io.BytesIO) -> int:
    """Its first bit that is set says how long it is."""
    first = file.read(1)
    return int.from_bytes(first + file.read(8 - int.from_bytes(first).bit_length()))
