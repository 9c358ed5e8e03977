"""Multipart bodies, parsed as they stream. Starlette's parser would spool images to disk."""

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from email.message import Message
from email.utils import collapse_rfc2231_value
from urllib.parse import unquote

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from gateway.api.reading.chunks import Chunks, joined, peek, within
from gateway.api.reading.upload import LONGEST_OPTION, MOST_FIELDS, Upload
from gateway.errors import InvalidBody, InvalidOption
from gateway.imaging.signatures import image_format
from gateway.options import quoted

_MOST_HEADER_BYTES = 8192


@dataclass(frozen=True)
class File:
    name: str | None
    head: bytes
    chunks: Chunks


@dataclass(frozen=True)
class _PartStart:
    name: str
    filename: str | None


_Event = _PartStart | bytes | None


def boundary_of(content_type: str, head: bytes) -> bytes | None:
    """Scripts that set the Content-Type themselves lose the boundary, so the body's own wins."""
    first_line, found, rest = head.lstrip(b"\r\n").partition(b"\r\n")
    if found and first_line.startswith(b"--") and rest.lower().startswith(b"content-"):
        return first_line[2:].rstrip()
    kind, parameters = parse_options_header(content_type)
    return parameters.get(b"boundary") if kind.lower().startswith(b"multipart/") else None


async def files_in(
    chunks: Chunks, boundary: bytes, form: Upload, file_fields: tuple[str, ...]
) -> AsyncIterator[File]:
    """Each file, of which what is left unread is skipped. The other fields go into the form."""
    events, parts = _events(chunks, boundary), 0

    async def until_its_end() -> Chunks:
        while isinstance(piece := await anext(events), bytes):
            if piece:
                yield piece

    async for part in events:
        if not isinstance(part, _PartStart):
            continue
        if (parts := parts + 1) > form.bounds.images + MOST_FIELDS:
            raise InvalidBody("The form has too many parts.")
        head, content = await peek(until_its_end())
        if part.filename is not None or part.name in file_fields or image_format(head):
            yield File(part.filename, head, content)
        else:
            too_long = InvalidOption(
                f"The field {quoted(part.name)} is too long for an option; name a file's field "
                f"'{file_fields[0]}'."
            )
            form.add_field(part.name, await joined(within(content, LONGEST_OPTION, too_long)))


async def _events(chunks: Chunks, boundary: bytes) -> AsyncIterator[_Event]:
    """For each part: its start, its bytes in pieces, then `None`."""
    events: list[_Event] = []
    headers, ended = bytearray(), False

    def on_header(data: bytes, start: int, end: int) -> None:
        headers.extend(data[start:end])
        if len(headers) > _MOST_HEADER_BYTES:
            raise InvalidBody("A multipart header is too long.")

    def on_value(data: bytes, start: int, end: int) -> None:
        if b":" not in headers.rpartition(b"\n")[2]:
            headers.extend(b":")
        on_header(data, start, end)

    def on_headers_finished() -> None:
        events.append(_part_start(headers.decode(errors="replace")))
        headers.clear()

    def on_end() -> None:
        nonlocal ended
        ended = True

    try:
        parser = MultipartParser(
            boundary,
            {
                "on_header_field": on_header,
                "on_header_value": on_value,
                "on_header_end": lambda: headers.extend(b"\n"),
                "on_headers_finished": on_headers_finished,
                "on_part_data": lambda data, start, end: events.append(data[start:end]),
                "on_part_end": lambda: events.append(None),
                "on_end": on_end,
            },
        )
        async for chunk in chunks:
            parser.write(chunk)
            for event in events:
                yield event
            events.clear()
    except FormParserError:
        raise InvalidBody(
            "The multipart body is malformed; its lines must end in CRLF and its boundary must "
            "match. Let your HTTP library build it."
        ) from None
    if not ended:
        raise InvalidBody("The multipart body is cut off: its closing boundary is missing.")


def _part_start(headers: str) -> _PartStart:
    message = Message()
    for line in headers.split("\n"):
        name, _, value = line.partition(":")
        if name.lower() == "content-disposition":
            message[name] = value
    try:
        name = collapse_rfc2231_value(message.get_param("name", "", "content-disposition"))
        filename = message.get_filename()
        (filename or "").encode()
    except (TypeError, ValueError):
        raise InvalidBody(
            "A part's Content-Disposition has a name that cannot be decoded."
        ) from None
    # Browsers and curl escape these three in a file name, and nothing else.
    return _PartStart(name, filename and re.sub("%22|%0[AD]", lambda m: unquote(m[0]), filename))
