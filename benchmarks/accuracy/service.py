"""The service under test."""

import io
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import httpx
from PIL import Image

from gateway.client import Client
from gateway.results import Analysis

_AT_ONCE = 3


class Service:
    def __init__(self, url: str, key: str | None, *, tuning: bool = False) -> None:
        self.half = slice(int(not tuning), None, 2)  # of a set whose other half is for tuning
        headers = {"X-API-Key": key} if key else {}
        self.http = httpx.Client(base_url=url, headers=headers, timeout=120)
        self.client = Client(url, key)

    def analyze(self, images: Iterable[bytes], **options: Any) -> Iterator[Analysis]:
        def one(image: bytes) -> Analysis:
            response = self.http.post("/v1/analyze", content=image, params=options)
            return Analysis.model_validate_json(response.raise_for_status().content)

        remaining = iter(images)
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            while group := list(islice(remaining, 8 * _AT_ONCE)):
                yield from pool.map(one, group)


def as_jpeg(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.convert("RGB").save(file, "JPEG", quality=92)
    return file.getvalue()
