"""Which of a file's pictures is the photo, which way up it is, and getting past damaged tags."""

import io
import struct
import zlib

from PIL import ExifTags, Image
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from gateway.errors import UnsupportedFormat
from gateway.imaging.signatures import RAW

_PNG_NEEDED = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"}
_MOST_SEGMENTS = 100_000

_MOST_PAGES = 16
_SENSOR_VALUES = (32803, 34892)  # a colour filter array, and linear raw


def orientation(image: Image.Image) -> int:
    """EXIF's 1 to 8. A tag that cannot be read leaves the picture as stored."""
    try:
        value = image.getexif().get(ExifTags.Base.Orientation, 1)
    except Exception:  # Pillow's EXIF reader raises whatever the damage happens to cause
        return 1
    return int(value) if value in range(1, 9) else 1


def without_extras(data: bytes, image_format: str) -> bytes:
    """The file without the profiles, text and thumbnails that Pillow may choke on. EXIF stays."""
    strip = {"PNG": _plain_png, "JPEG": _plain_jpeg}.get(image_format)
    return strip(memoryview(data)) if strip else data


def _plain_png(data: memoryview) -> bytes:
    kept, at = [data[:8]], 8
    for _ in range(_MOST_SEGMENTS):
        if at + 12 > len(data):
            break
        length, kind = struct.unpack_from(">I4s", data, at)
        chunk = data[at : at + length + 12]
        sound_exif = kind == b"eXIf" and zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])
        if kind in _PNG_NEEDED or sound_exif:
            kept.append(chunk)
        at += length + 12
    return b"".join([*kept, data[at:]])


def _plain_jpeg(data: memoryview) -> bytes:
    kept, at = [data[:2]], 2
    for _ in range(_MOST_SEGMENTS):
        if at + 4 > len(data) or data[at] != 0xFF or data[at + 1] == 0xDA:  # the scan starts
            break
        marker, length = struct.unpack_from(">BH", data, at + 1)
        segment = data[at : at + length + 2]
        # Adobe's segment says how the colours are stored.
        if not 0xE0 <= marker <= 0xEF or bytes(segment[4:9]) in (b"Exif\0", b"Adobe"):
            kept.append(segment)
        at += length + 2
    return b"".join([*kept, data[at:]])


def main_page(data: bytes) -> int:
    """A TIFF's first page that is no thumbnail. RAW files are TIFFs too, and start with one."""
    file, is_big = io.BytesIO(data), b"+" in data[2:4]
    tags = ImageFileDirectory_v2(data[: 16 if is_big else 8])
    for page in range(_MOST_PAGES):
        file.seek(tags.next)
        tags.load(file)
        is_raw = Base.DNGVersion in tags or data[8:10] == b"CR"
        if is_raw or tags.get(Base.PhotometricInterpretation) in _SENSOR_VALUES:
            raise UnsupportedFormat(f"The file is {RAW}.")
        if not (tags.get(Base.NewSubfileType, 0) & 1 or tags.get(Base.SubfileType) == 2):
            return page
        # Cameras hang the sensor's data beneath the first thumbnail, and list previews after it.
        if not tags.next or Base.SubIFDs in tags:
            break
    raise UnsupportedFormat(f"Only a thumbnail can be read, so the file is probably {RAW}.")
