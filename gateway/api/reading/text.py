"""Images that arrive as text: JSON, URL-encoded forms, base64 and `data:` URLs."""

import asyncio
import binascii
import json
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from urllib.parse import unquote_to_bytes

import jiter
import pybase64

from gateway.api.reading.upload import IMAGE_FIELDS, MOST_FIELDS, Part, Upload
from gateway.errors import InvalidBody
from gateway.imaging.signatures import HEAD_BYTES, image_format, looks_like_text

T = TypeVar("T")

_START = re.compile(rb"(?i)(?:\xef\xbb\xbf)?\s{0,256}(data:[^,]{0,200},)?")
_SPACES = b" \t\r\n"
_MOST_JSON_VALUES = 10_000  # a tiny JSON value takes a hundred times its size in memory
# urllib makes an object for each escape, so it is given a piece at a time. None ends within one.
_PIECE = re.compile(rb"(?s).{1,65536}(?:\Z|(?<!%)(?<!%.)|(?=%))")
# Parsing copies the text several times, so large texts are parsed one at a time.
_LARGE_BYTES = 1 << 22
_LARGE_TEXT = ThreadPoolExecutor(1, "large-text")


async def off_the_loop(work: Callable[[bytes], T], text: bytes) -> T:
    lane = _LARGE_TEXT if len(text) > _LARGE_BYTES else None
    return await asyncio.get_running_loop().run_in_executor(lane, work, text)


def parse_json(body: bytes) -> Any:
    """Each step holds the interpreter's lock, so none copies a large body unless it must."""
    try:
        if (encoding := json.detect_encoding(body)) != "utf-8":
            body = body.decode(encoding).encode()
        if sum(_count(body, mark) for mark in (b",", b"[", b"{")) > _MOST_JSON_VALUES:
            raise InvalidBody("The JSON has too many values; send an image as one base64 string.")
        # JSON allows no line break in a string, but base64 gets pasted in with them.
        one_line = body.replace(b"\n", b" ").replace(b"\r", b" ").replace(b"\t", b" ")
        return jiter.from_json(one_line, catch_duplicate_keys=True, cache_mode=False)
    except ValueError as error:
        reason = str(error)[:200].replace("line 1 column", "byte")
        reason = reason.replace("recursion limit exceeded", "it is nested too deeply")
        raise InvalidBody(f"The body is not valid JSON: {reason}.") from None


def _count(body: bytes, mark: bytes) -> int:
    """Up to the limit. `find` passes over base64 five times as fast as `count` does."""
    count, at = 0, -1
    while count <= _MOST_JSON_VALUES and (at := body.find(mark, at + 1)) >= 0:
        count += 1
    return count


def read_json(body: bytes, form: Upload) -> None:
    document = parse_json(body)
    if not isinstance(document, dict):
        raise InvalidBody('The JSON must be an object, like {"image": "<base64>"}.')
    for name, value in document.items():
        if name == "filename":  # a batch's item, sent alone
            continue
        if name not in IMAGE_FIELDS:
            form.add_field(name, value)
        elif value is not None:
            for item in value if isinstance(value, list) and name != "image" else [value]:
                form.add_part(_part(item))


def _part(item: Any) -> Part:
    fields = item if isinstance(item, dict) else {"image": item}
    name, image, url = (fields.pop(key, None) for key in ("filename", "image", "url"))
    if not fields and isinstance(image, str) and url is None:
        part = Part(image.encode(), is_text=True)
    elif not fields and url is not None and image is None:
        part = Part.at(url)
    else:
        shapes = (
            "In JSON, 'image' is one base64 string. Several go in the list 'images', each as such "
            "a string, or as an object with 'image' or 'url' and perhaps 'filename'."
        )
        part = Part(InvalidBody(shapes))
    return part.named(name.encode()) if isinstance(name, str) else part


def read_url_encoded(body: bytes, form: Upload) -> None:
    if body.count(b"&") >= form.bounds.images + MOST_FIELDS:
        raise InvalidBody("The form has too many fields.")
    for field in filter(None, body.split(b"&")):
        raw_name, _, value = field.partition(b"=")
        name = _from_form(raw_name[:HEAD_BYTES]).decode(errors="replace")
        if name in IMAGE_FIELDS:
            # `curl -d` leaves base64's "+" as it is, so it is a space only if others are escaped.
            is_escaped = b"%2B" in value or image_format(_from_form(value[: 3 * HEAD_BYTES]))
            form.add_part(Part((_from_form if is_escaped else _unescaped)(value), is_text=True))
        else:
            form.add_field(name, _from_form(value))


def _from_form(text: bytes) -> bytes:
    return _unescaped(text.replace(b"+", b" "))


def _unescaped(text: bytes) -> bytes:
    if b"%" not in text:
        return text
    return b"".join(unquote_to_bytes(piece[0]) for piece in _PIECE.finditer(text))


def is_encoded_image(text: bytes) -> bool:
    data_url, payload = _split(text[:HEAD_BYTES])
    letters = payload.translate(None, delete=_SPACES)
    try:
        return data_url is not None or bool(
            image_format(_from_base64(letters[: len(letters) & ~3]))
        )
    except binascii.Error:
        return False


def image_bytes(content: bytes, *, is_text: bool) -> bytes:
    """The file in `content`, which may be the file itself. It is never taken for a path."""
    if image_format(content) or not (
        is_encoded_image(content) or (is_text and looks_like_text(content))
    ):
        return content
    if re.match(rb"https?://", content):
        raise InvalidBody("'image' holds an address; send that as 'url'.")
    data_url, payload = _split(content)
    payload = _unescaped(payload) if data_url else payload
    try:
        return payload if data_url and b";base64" not in data_url.lower() else _from_base64(payload)
    except binascii.Error:
        raise InvalidBody(
            "The image's text is not base64 or a data: URL, or is cut off. A file name is never "
            "opened: send the file itself (with curl, -F image=@photo.jpg)."
        ) from None


def _split(text: bytes) -> tuple[bytes | None, bytes]:
    """The head of its `data:` URL if it has one, and the payload."""
    found = _START.match(text)
    assert found
    return found[1], text[found.end() :]


def _from_base64(text: bytes) -> bytes:
    """Plain or URL-safe, wrapped in lines or not, and with or without its padding."""
    plain = text.replace(b"-", b"+").replace(b"_", b"/")
    return pybase64.b64decode(plain, padded=b"=" in text, ignorechars=_SPACES)
