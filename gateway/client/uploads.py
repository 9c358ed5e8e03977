"""Images and videos, in whatever form the caller has them, as requests."""

import asyncio
import io
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, Protocol, cast, runtime_checkable

from gateway.client.connection import query


@runtime_checkable
class PillowImage(Protocol):
    """Known by its shape, so that the client needs no Pillow."""

    def getexif(self) -> Any: ...


ImageLike = str | os.PathLike[str] | bytes | bytearray | BinaryIO | PillowImage
VideoLike = str | os.PathLike[str] | bytes | bytearray | BinaryIO

_CHUNK_BYTES = 1 << 20


def post_images(route: str, images: Iterable[ImageLike], options: dict[str, Any]) -> dict[str, Any]:
    if isinstance(images, str | bytes):
        raise TypeError("analyze_batch takes a list of images; use analyze for one.")
    files = [("image", as_file(image)) for image in images]
    return {"method": "POST", "url": f"v1/{route}", "params": query(options), "files": files}


def as_file(image: ImageLike) -> tuple[str, bytes]:
    if isinstance(image, bytes | bytearray):
        return "image", bytes(image)
    if isinstance(image, PillowImage):
        from PIL import Image, ImageOps

        file, upright = io.BytesIO(), ImageOps.exif_transpose(cast(Image.Image, image))
        lossless = "PNG" if upright.mode in ("1", "L", "LA", "P", "RGB", "RGBA") else "TIFF"
        upright.save(file, lossless, compress_level=1)
        return "image", file.getvalue()
    if isinstance(image, str | os.PathLike):
        return Path(image).name.encode(errors="replace").decode(), Path(image).read_bytes()
    return "image", image.read()


def open_video(video: VideoLike) -> AbstractContextManager[BinaryIO]:
    """The caller's own file is left open."""
    if isinstance(video, bytes | bytearray):
        return io.BytesIO(video)
    if isinstance(video, str | os.PathLike):
        return Path(video).open("rb")
    return nullcontext(video)


def post_video(file: BinaryIO, body: object, options: dict[str, Any]) -> dict[str, Any]:
    return {
        "method": "POST",
        "url": "v1/video",
        "params": query(options),
        "content": body,
        # With the length, a video that is too large is refused before it is sent.
        "headers": {"Content-Length": str(file.seek(0, os.SEEK_END))},
    }


class Chunks:
    """A file as a request's body: never whole in memory, and from its start at each try."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        while chunk := self._file.read(_CHUNK_BYTES):
            yield chunk


class AsyncChunks:
    """`Chunks`, read off the event loop."""

    def __init__(self, file: BinaryIO) -> None:
        self._chunks = Chunks(file)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = iter(self._chunks)
        while chunk := await asyncio.to_thread(next, chunks, b""):
            yield chunk
