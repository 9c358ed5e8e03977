"""A JPEG's pixels, also when its end is missing, as cameras and broken uploads leave it."""

import io
import random
import re

import numpy as np
import simplejpeg
from PIL import Image, ImageChops

from gateway.geometry.arrays import Pixels
from gateway.imaging.colour import profile_transform
from gateway.imaging.picture import to_rgb

END = b"\xff\xd9"

# About the last row of blocks in a small photo. Past it, a person could be in what is lost.
_MOST_LOST = 0.03
_BLOCK_ROW = 16
_MOST_SEGMENTS = 100_000
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
_RESTART = re.compile(rb"(?s).*\xff([\xd0-\xd7])")
_SCAN = b"\xff\xda"
_NOISE = random.Random(0).randbytes(16_384).replace(b"\xff", b"\x55")


def decode(data: bytes, header: Image.Image, size: tuple[int, int]) -> tuple[Pixels, bool]:
    """The pixels at about `size`, and whether a few are missing. Raises if many are."""
    progressive, is_cmyk = bool(header.info.get("progressive")), header.mode == "CMYK"
    profile = header.info.get("icc_profile")
    # Some cameras leave the end marker off every frame, so that case stays on the quick path.
    ended = data if progressive or data.endswith((END, b"\0")) else data + END
    try:  # straight into an array, where Pillow would copy twice
        pixels = simplejpeg.decode_jpeg(
            ended,
            "CMYK" if is_cmyk else "RGB",
            min_width=size[0],
            min_height=size[1],
            fastupsample=True,
        )
        if not (is_cmyk or profile_transform(profile, header.mode)):
            return pixels, False
        image = Image.fromarray(pixels) if header.mode == "RGB" else _opened(ended, size)
        return np.asarray(to_rgb(image, profile)), False
    except ValueError as error:
        flaw = str(error)
    # Pillow forgives harmless flaws, but also paints missing data grey without a word.
    scans = _scans(data, len(header.getbands()), progressive)
    lost = _share_lost(scans, header.size, progressive)
    ran_out = "premature end of data" in flaw
    has_hole = ran_out and not lost and data.startswith(END, len(scans))
    if lost > _MOST_LOST or has_hole or "bad Huffman code" in flaw:
        raise EOFError
    return np.asarray(to_rgb(_opened(scans + END, size), profile)), ran_out or lost > 0


def _scans(data: bytes, components: int, progressive: bool) -> bytes:
    """The file up to the end of its picture, without the end marker or whatever follows."""
    at, finished = 2, set[tuple[int, int]]()
    for _ in range(_MOST_SEGMENTS):
        marker = _MARKER.search(data, at)
        if len(finished) >= 64 * components or (marker and marker[0] == END):
            return (data[: marker.start()] if marker else _without_zeros(data)).rstrip(b"\xff")
        if not marker:
            break
        at = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        if marker[0] == _SCAN:  # which names its components, coefficients and lowest bit
            *named, first, last, bits = data[marker.end() + 3 : at]
            sent = range(0) if bits & 15 else range(first, last + 1)
            finished |= {(c, k) for c in named[::2] for k in (sent if progressive else range(64))}
    raise EOFError


def _without_zeros(data: bytes) -> bytes:
    """An unfinished download ends in zeros, which would pass for pixels."""
    kept = len(data.rstrip(b"\0"))
    return data[: kept + data.startswith(b"\xff\0", kept - 1)]


def _share_lost(scans: bytes, size: tuple[int, int], progressive: bool) -> float:
    """Noise after the data changes the picture only from where the data ran out."""
    last_restart = _RESTART.match(scans, scans.rfind(_SCAN))
    next_restart = bytes([0xFF, 0xD0 + (last_restart[1][0] + 1) % 8 if last_restart else 0xD0])
    divisor = 1 if progressive else 8  # a progressive file's last scan holds only fine detail
    small = size[0] // divisor, size[1] // divisor
    changes = ImageChops.difference(
        _opened(scans + END, small), _opened(scans + _NOISE + next_restart + _NOISE + END, small)
    )
    if not (area := changes.getbbox(alpha_only=False)):
        return 0
    (width, height), top = changes.size, area[1]
    rows = min(_BLOCK_ROW * width // size[0] or 1, height - top)
    left = (changes.crop((0, top, width, top + rows)).getbbox(alpha_only=False) or area)[0]
    return ((height - top) * width - rows * left) / (width * height)


def _opened(data: bytes, size: tuple[int, int]) -> Image.Image:
    image = Image.open(io.BytesIO(data), formats=["JPEG"])
    image.draft(None, (max(size[0] - 1, 1), max(size[1] - 1, 1)))
    return image
