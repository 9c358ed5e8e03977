"""What a file is, by its first bytes, and whether its end is lost."""

import os
import re
from typing import BinaryIO

HEAD_BYTES = 256
IMAGE_KINDS = "JPEG, PNG, WebP, HEIC, AVIF, JPEG XL, TIFF, GIF or BMP"
JPEG_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif"})
PHOTO_SUFFIXES = JPEG_SUFFIXES | {".heic", ".heif", ".hif", ".avif", ".avifs", ".mpo", ".png"}
PHOTO_SUFFIXES |= {".apng", ".webp", ".tif", ".tiff", ".gif", ".bmp", ".jxl"}
RAW = "a camera RAW file; export it as a JPEG"
# Each is Pillow's name for the one decoder that may open it. Tensors hold a format's place here.
_IMAGES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "WEBP": rb"RIFF....WEBP",
    "GIF": rb"GIF8[79]a",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "BMP": rb"BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\x00\x00\x00",
    "AVIF": rb"....ftyp(?:avi[fs]|m[is]f1(?:....){1,8}?avi[fs])",
    "HEIF": rb"....ftyp(?:he[iv][cxms]|m[is]f1)",
    "JXL": rb"\xff\x0a|\x00\x00\x00\x0cJXL ",
}
FORMATS = tuple(name.lower() for name in _IMAGES)
# Only for the wording of a refusal: FFmpeg decides what a video is.
_VIDEO = (
    rb"....(?:ftyp(?!crx)|moov|mdat|wide|free|skip)|\x1aE\xdf\xa3|RIFF....AVI |FLV\x01|0&\xb2u|IMKH"
    rb"|DHAV|\x00{2,3}\x01(?!\x00)|(?:....)?G[\x00\x1f\x40-\x5f].{186}(?:....)?G"
)
_OTHERS = {
    "a video; send it to /v1/video": _VIDEO,
    "a PDF; export the page as an image": rb"%PDF",
    "an SVG drawing; export it as a PNG": rb"(?:\xef\xbb\xbf)?\s*(?:<[?!].*)?<(?:!DOCTYPE )?svg",
    "an HTML or XML page": rb"(?:\xef\xbb\xbf)?\s*<[?!a-zA-Z]",
    RAW: rb"....ftypcrx |FUJIFILMCCD|IIR[OS]|IIU\x00",
    "a JPEG 2000 image": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
    "a Photoshop document": rb"8BPS",
    "a zip archive; send the image itself": rb"PK\x03\x04",
    "packed with gzip; unpack it, or send 'Content-Encoding: gzip'": rb"\x1f\x8b",
    "an image that was read as text on its way; send it as binary": rb"\xef\xbf\xbd|\xc3\xbf\xc3",
}
_TEXT = re.compile(rb"(?:\xef\xbb\xbf)?[\t\n\r -~]*")

_MOST_BOXES = 1_000_000
_SEGMENT_ID = b"\x18\x53\x80\x67"


def image_format(data: bytes) -> str | None:
    return _first_match(_IMAGES, data)


def looks_like_video(data: bytes) -> bool:
    return re.match(_VIDEO, data[:HEAD_BYTES], re.DOTALL) is not None


def looks_like_text(data: bytes) -> bool:
    return _TEXT.fullmatch(data[:HEAD_BYTES]) is not None


def describe_other(data: bytes) -> str:
    """What a file is when it is no image of ours, to follow "The file is"."""
    return _first_match(_OTHERS, data) or "not an image"


def _first_match(signatures: dict[str, bytes], data: bytes) -> str | None:
    head = data[:HEAD_BYTES]
    return next(
        (name for name, sign in signatures.items() if re.match(sign, head, re.DOTALL)), None
    )


def is_cut_off(file: BinaryIO) -> bool:
    """The file is shorter than its headers say."""
    return stated_end(file) > file.seek(0, os.SEEK_END)


def stated_end(file: BinaryIO) -> int:
    """Where its headers say that it ends, or 0."""
    file.seek(0)
    head = file.read(256)
    if head.startswith(b"\x1aE\xdf\xa3"):
        return _matroska_end(head)
    if image_format(head) == "WEBP":
        return 8 + int.from_bytes(head[4:8], "little")
    return _end_of_boxes(file) if head[4:8] == b"ftyp" else 0


def _end_of_boxes(file: BinaryIO) -> int:
    at, size = 0, file.seek(0, os.SEEK_END)
    for _ in range(_MOST_BOXES):
        file.seek(at)
        header = file.read(16)
        length = int.from_bytes(header[8:] if header[:4] == b"\0\0\0\1" else header[:4])
        is_needed = header[4:8] in (b"mdat", b"moov", b"moof", b"meta")
        if length < 8:  # a recorder that could not go back to write it
            return size if is_needed else at
        if at + length > size:  # a phone's own trailer is no box, and can claim any length
            return at + length * is_needed
        at += length
    return at


def _matroska_end(head: bytes) -> int:
    at = head.find(_SEGMENT_ID) + len(_SEGMENT_ID)
    if not len(_SEGMENT_ID) <= at < len(head):
        return 0
    width = 9 - head[at].bit_length()
    unknown = (1 << 7 * width) - 1  # as browsers record
    length = int.from_bytes(head[at : at + width]) & unknown
    return 0 if length == unknown else at + width + length
