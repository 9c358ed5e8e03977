"""A Python client, sync and async. Importing it loads none of the server.

with Client("http://127.0.0.1:8080") as client:
    for face in client.analyze("photo.jpg").faces:
        print(face.emotion)
"""

from gateway.client.clients import AsyncClient, Client
from gateway.client.connection import DEFAULT_URL
from gateway.client.errors import ApiError
from gateway.client.streams import AsyncStream, Stream
from gateway.client.uploads import ImageLike, VideoLike

__all__ = [
    "DEFAULT_URL",
    "ApiError",
    "AsyncClient",
    "AsyncStream",
    "Client",
    "ImageLike",
    "Stream",
    "VideoLike",
]
