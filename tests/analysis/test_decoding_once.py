"""How often a request's file is decoded, counted around the real decoder and the real nets."""

import pytest
from fastapi.testclient import TestClient

from gateway.api.app import create_app
from gateway.imaging.photo_decoder import ImageFile
from gateway.settings import Settings
from tests.support.images import crew, saved
from tests.support.service import eventually, on

LARGE = crew().resize((2400, 1884))
ROUTES = [
    "analyze?features=emotions,attributes&detail=high",
    "annotate?blur_faces=true&draw=true&features=emotions",
]


@pytest.fixture
def post(triton, monkeypatch):
    """Gives the answer, and how often the file was decoded for it."""
    decode, decoded = ImageFile.decode, []
    monkeypatch.setattr(ImageFile, "decode", lambda *args: decoded.append(1) or decode(*args))

    def post(route, file, **settings):
        app = create_app(Settings(**on(triton), **settings))
        with TestClient(app, base_url="http://127.0.0.1") as client:
            eventually(lambda: client.get("/readyz").is_success)
            decoded.clear()
            return client.post(f"/v1/{route}", content=file).raise_for_status(), len(decoded)

    return post


@pytest.mark.parametrize(("route", "kind"), list(zip(ROUTES, ["PNG", "JPEG"], strict=True)))
def test_a_turned_photo_is_decoded_once_for_all_its_uses(post, route, kind):
    _, count = post(route, saved(LARGE.rotate(90, expand=True), kind))
    assert count == 1


def test_a_picture_over_the_budget_is_not_kept_and_gets_the_same_answer(post):
    file = saved(LARGE, "JPEG")
    (kept, once), (again, often) = (post(ROUTES[0], file, decode_megapixels=n) for n in (5, 0.1))

    assert once < often
    assert again.json()["faces"] == kept.json()["faces"]
