"""The mark in each copy's header, by which a later run knows what it may replace."""

import hashlib
import io
import mmap
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from PIL import Image, PngImagePlugin

from gateway.errors import GatewayError
from gateway.imaging.signatures import HEAD_BYTES, image_format
from gateway.rendering.video_copy import video_tags

WORDS = "Annotated by vision-gateway"
_DETAILS = re.compile(r"\(2: (hidden|drawn), from ([0-9a-f]{16}), (\d{13})\)")
_HEADER_BYTES = {"PNG": 33, "JPEG": 20}


@dataclass(frozen=True)
class Mark:
    hides_faces: bool = False
    original: str | None = None
    """Its checksum. `None` for a copy that was edited since, or whose mark does not say."""

    def details(self, size: int = 0) -> str:
        """Editors keep a comment, so it gives the file's size, which an edit changes."""
        return f"(2: {'hidden' if self.hides_faces else 'drawn'}, from {self.original}, {size:013})"


def checksum(original: bytes | Path) -> str:
    with io.BytesIO(original) if isinstance(original, bytes) else original.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def marked_photo(image: Image.Image, image_format: str, mark: Mark) -> bytes:
    def comment(size: int) -> bytes:
        text = f"{WORDS} {mark.details(size)}".encode()
        if image_format == "JPEG":
            return b"\xff\xfe" + (len(text) + 2).to_bytes(2) + text
        PngImagePlugin.putchunk(chunk := io.BytesIO(), b"tEXt", b"Software\0" + text)
        return chunk.getvalue()

    image.save(file := io.BytesIO(), image_format, quality=90)
    plain, at = file.getvalue(), _HEADER_BYTES[image_format]
    return plain[:at] + comment(len(plain) + len(comment(0))) + plain[at:]


def complete_video_mark(file: BinaryIO, mark: Mark) -> None:
    """A video's comment is written before its size is known."""
    file.flush()
    with mmap.mmap(file.fileno(), 0) as video:
        blank, whole = mark.details().encode(), mark.details(len(video)).encode()
        while (at := video.find(blank, 0)) >= 0:  # a MOV has it twice
            video[at : at + len(blank)] = whole


def mark_of(path: Path) -> Mark | None:
    """`None` for any file that is no copy of ours."""
    with suppress(OSError, GatewayError):
        if not image_format(head := head_of(path)):
            track_tags, comment = video_tags(path) if head else ([], "")
            return _parsed(comment, path.stat().st_size) if WORDS in track_tags else None
        if WORDS.encode() in head:
            return _parsed(head.decode("latin-1"), path.stat().st_size)
    return None


def _parsed(text: str, size: int) -> Mark:
    if not (found := _DETAILS.search(text)):
        return Mark()
    return Mark(found[1] == "hidden", found[2] if int(found[3]) == size else None)


def head_of(path: Path) -> bytes:
    """Empty for a file that cannot be read, and for a pipe, which can be read only once."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(HEAD_BYTES)
    return b""
