"""The mark in each copy's header, by which a later run knows what it may replace."""

import hashlib
import io
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, PngImagePlugin

from gateway.errors import GatewayError
from gateway.imaging.signatures import HEAD_BYTES, image_format
from gateway.rendering.video_copy import video_tags

WORDS = "Annotated by vision-gateway"
_DETAILS = re.compile(r"\(2: (hidden|drawn), from ([0-9a-f]{16})(?:, (\d+))?\)")
_AFTER_PNG_HEADER, _AFTER_JPEG_HEADER = 33, 20


@dataclass(frozen=True)
class Mark:
    hides_faces: bool = False
    original: str | None = None
    """Its checksum. `None` for a copy that was edited since, or whose mark does not say."""

    def details(self, size: int | None = None) -> str:
        kind = "hidden" if self.hides_faces else "drawn"
        return f"(2: {kind}, from {self.original}{f', {size}' if size else ''})"


def checksum(original: bytes | Path) -> str:
    with io.BytesIO(original) if isinstance(original, bytes) else original.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def marked_photo(image: Image.Image, image_format: str, mark: Mark) -> bytes:
    """Editors keep a comment, so it gives the size of the rest, which an edit changes."""
    image.save(file := io.BytesIO(), image_format, quality=90)
    plain = file.getvalue()
    text = f"{WORDS} {mark.details(len(plain))}".encode()
    if image_format == "PNG":
        PngImagePlugin.putchunk(chunk := io.BytesIO(), b"tEXt", b"Software\0" + text)
        at, comment = _AFTER_PNG_HEADER, chunk.getvalue()
    else:
        at, comment = _AFTER_JPEG_HEADER, b"\xff\xfe" + (len(text) + 2).to_bytes(2) + text
    return plain[:at] + comment + plain[at:]


def mark_of(path: Path) -> Mark | None:
    """`None` for any file that is no copy of ours."""
    with suppress(OSError, GatewayError):
        if not (kind := image_format(head := head_of(path))):
            # An editor keeps a video's comment too, but not its track's tag.
            track_tags, comment = video_tags(path) if head else ([], "")
            return _parsed(comment, None) if WORDS in track_tags else None
        if WORDS.encode() in head:
            framing = 21 if kind == "PNG" else 4
            return _parsed(head.decode("latin-1"), path.stat().st_size - framing - len(WORDS) - 1)
    return None


def _parsed(text: str, size: int | None) -> Mark:
    if not (found := _DETAILS.search(text)):
        return Mark()
    is_unchanged = size is None or found[3] == str(size - len(found[0]))
    return Mark(found[1] == "hidden", found[2] if is_unchanged else None)


def head_of(path: Path) -> bytes:
    """Empty for a file that cannot be read, and for a pipe, which can be read only once."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(HEAD_BYTES)
    return b""
