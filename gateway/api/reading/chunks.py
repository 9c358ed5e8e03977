"""A request's body as it arrives, within limits of size and patience."""

import asyncio
import io
import zlib
from collections.abc import AsyncIterator, Callable

from starlette.requests import Request

from gateway.errors import ClientLeft, InvalidBody, TooLarge, UnsupportedFormat, UploadTimeout
from gateway.imaging.signatures import HEAD_BYTES
from gateway.settings import MIB, Settings

Chunks = AsyncIterator[bytes]

_PACKED = {"gzip": b"\x1f\x8b", "x-gzip": b"\x1f\x8b", "deflate": b"x"}
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_UNPACK_STEP = 1 << 18
_MOST_MEMBERS = 20_000  # bgzip starts one every 64 KiB


def too_large(what: str, limit: int) -> TooLarge:
    size = f"{limit / MIB:.4g} MiB" if limit >= MIB else f"{limit} bytes"
    return TooLarge(f"The {what} is over the limit of {size}; send a smaller one.")


async def body_chunks(
    request: Request,
    settings: Settings,
    most_bytes: int,
    refusal: TooLarge,
    claim: Callable[[int], None],
    *,
    as_sent: bool = False,
) -> Chunks:
    """The body, unpacked unless it is wanted `as_sent`. The limit and the claims count that."""
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise refusal
    chunks = within(_received(request, settings), most_bytes, refusal)
    encoding = "" if as_sent else request.headers.get("content-encoding", "").lower()
    if encoding in ("br", "zstd", "compress"):
        raise UnsupportedFormat(f"Content-Encoding: {encoding} is not supported; use gzip or none.")
    if encoding in _PACKED:
        head, chunks = await peek(chunks)
        if head.startswith(_PACKED[encoding]):  # else a proxy has unpacked it
            chunks = within(_unpacked(chunks), most_bytes, refusal)
    async for chunk in chunks:
        claim(len(chunk))
        yield chunk


async def within(chunks: Chunks, most_bytes: int, refusal: Exception) -> Chunks:
    async for chunk in chunks:
        if (most_bytes := most_bytes - len(chunk)) < 0:
            raise refusal
        yield chunk


async def peek(chunks: Chunks) -> tuple[bytes, Chunks]:
    """The first bytes, and all of them."""
    first = b""
    while len(first) < HEAD_BYTES and (chunk := await anext(chunks, None)):
        first += chunk

    async def whole() -> Chunks:
        yield first
        async for chunk in chunks:
            yield chunk

    return first[:HEAD_BYTES], whole()


async def joined(chunks: Chunks) -> bytes:
    """Copied as they come, since joining at the end would take twice the memory, and stall."""
    whole = io.BytesIO()
    async for chunk in chunks:
        whole.write(chunk)
    return whole.getvalue()


async def _received(request: Request, settings: Settings) -> Chunks:
    """Each chunk extends the deadline by its size, so a very slow upload times out too."""
    clock = asyncio.get_running_loop().time
    patience_s, more = settings.upload_idle_s, True
    while more:
        waiting_since = clock()
        try:
            async with asyncio.timeout(patience_s):
                message = await request.receive()
        except TimeoutError:
            raise UploadTimeout("The upload stalled or was too slow; send it again.") from None
        if message["type"] == "http.disconnect":
            raise ClientLeft
        chunk, more = message.get("body", b""), message.get("more_body", False)
        patience_s += len(chunk) / settings.upload_min_bytes_per_s - (clock() - waiting_since)
        patience_s = min(patience_s, settings.upload_idle_s)
        if chunk:
            yield chunk


async def _unpacked(chunks: Chunks) -> Chunks:
    """A step at a time, so that a small body cannot balloon before the limit sees it."""
    damaged = InvalidBody("The body's Content-Encoding cannot be undone: it is damaged or cut off.")
    member, members = zlib.decompressobj(_GZIP_OR_ZLIB), 1
    async for packed in chunks:
        has_more = True
        while has_more:
            if member.eof:
                member, members = zlib.decompressobj(_GZIP_OR_ZLIB), members + 1
            if members > _MOST_MEMBERS:
                raise InvalidBody("The gzip body has too many members; pack it as one.")
            try:
                piece = member.decompress(packed, _UNPACK_STEP)
            except zlib.error:
                raise damaged from None
            packed = member.unused_data if member.eof else member.unconsumed_tail
            has_more = bool(packed) or (len(piece) == _UNPACK_STEP and not member.eof)
            if piece:
                yield piece
            await asyncio.sleep(0)
    if not member.eof:
        raise damaged
