"""Tells the kinds of body apart by their first bytes, since clients' Content-Types often lie."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from typing import BinaryIO

from gateway.api.reading.chunks import Chunks, joined, peek, too_large, within
from gateway.api.reading.multipart import boundary_of, files_in
from gateway.api.reading.text import is_encoded_image, off_the_loop, read_json, read_url_encoded
from gateway.api.reading.upload import FORM_BYTES, IMAGE_FIELDS, Bounds, Part, Upload
from gateway.errors import InvalidBody, MissingImage, Overloaded, TooLarge
from gateway.imaging.signatures import image_format, looks_like_text, looks_like_video
from gateway.imaging.video import check_video

_JSON_START = re.compile(rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\x00?(?:\s\x00?)*[{\[]")
_FORM_START = re.compile(rb"[A-Za-z_][\w\[\]%]{0,40}=(?!=|\s*$)|image=")

_WRITE_BYTES = 1 << 20


async def read_body(
    chunks: Chunks, content_type: str, form: Upload, claim: Callable[[int], None]
) -> None:
    head, chunks = await peek(chunks)
    if not head:
        return
    is_image = image_format(head) is not None
    if not is_image and (boundary := boundary_of(content_type, head)):
        return await _read_multipart(chunks, boundary, form)
    if is_image or not (looks_like_text(head) or _JSON_START.match(head)):
        limit = form.bounds.image_bytes
        file = await joined(within(chunks, limit, too_large("image", limit)))
        if is_image and "x-www-form-urlencoded" in content_type and b"\0" not in file:
            raise InvalidBody("The image is cut off, as `curl -d` leaves it; use --data-binary.")
        return form.add_part(Part(file))

    text = await whole_text(chunks, form.bounds, claim)
    if is_encoded_image(head):
        form.add_part(Part(text))
    elif _JSON_START.match(head) or "json" in content_type.lower():
        await off_the_loop(partial(read_json, form=form), text)
    elif _FORM_START.match(head):
        await off_the_loop(partial(read_url_encoded, form=form), text)
    else:
        form.add_part(Part(text))


async def whole_text(chunks: Chunks, bounds: Bounds, claim: Callable[[int], None]) -> bytes:
    """Text is parsed in one piece, so a batch of it has the limit of one image."""
    refusal = too_large("image" if bounds.images == 1 else "text of a batch", bounds.image_bytes)
    text = await joined(within(chunks, bounds.as_text(bounds.image_bytes) + FORM_BYTES, refusal))
    claim(len(text))  # it is copied on its way to a file's bytes
    return text


async def _read_multipart(chunks: Chunks, boundary: bytes, form: Upload) -> None:
    """In a batch, an image that is too large fails alone."""
    bounds, total, unchosen = form.bounds, 0, False
    async for file in files_in(chunks, boundary, form, IMAGE_FIELDS):
        is_text = looks_like_text(file.head)
        limit = bounds.as_text(bounds.image_bytes) if is_text else bounds.image_bytes
        refusal = too_large("image", bounds.image_bytes)
        content: bytes | TooLarge
        try:
            content = await joined(within(file.chunks, limit, refusal))
        except TooLarge as error:
            if error is not refusal or bounds.images == 1:
                raise
            content = refusal.detached()
        total += len(content) if isinstance(content, bytes) and not is_text else 0
        if total > bounds.total_bytes:
            raise too_large("batch", bounds.total_bytes)
        if content or file.name:
            form.add_part(Part(content, file.name, is_text=file.name is None))
        else:  # a browser's file input with nothing chosen
            unchosen = True
    if unchosen and not form.parts:
        form.add_part(Part(b""))


async def spool_video(chunks: Chunks, content_type: str, form: Upload, file: BinaryIO) -> None:
    head, chunks = await peek(chunks)
    is_file = looks_like_video(head) or image_format(head)
    if not is_file and (boundary := boundary_of(content_type, head)):
        head, chunks = await peek(_the_only_file(chunks, boundary, form))
    if not head:
        raise MissingImage(
            "The request has no video; send one as a file (curl -F video=@clip.mp4)."
        )
    check_video(head)
    pending, limit = bytearray(), form.bounds.total_bytes
    async for chunk in within(chunks, limit, too_large("video", limit)):
        pending += chunk
        if len(pending) >= _WRITE_BYTES:
            await _write(file, pending)
    await _write(file, pending)


async def _write(file: BinaryIO, pending: bytearray) -> None:
    try:
        await asyncio.to_thread(lambda: (file.write(pending), file.flush()))
    except OSError:
        raise Overloaded("The gateway has no room for the video now; try again later.") from None
    pending.clear()


async def _the_only_file(chunks: Chunks, boundary: bytes, form: Upload) -> Chunks:
    """Options may follow it, so the form is read to its end."""
    files = files_in(chunks, boundary, form, ("video",))
    if video := await anext(files, None):
        async for chunk in video.chunks:
            yield chunk
    if await anext(files, None):
        raise InvalidBody("The form must hold one video, and a few options at most.")
