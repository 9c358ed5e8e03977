from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.embedded.server import embedded_triton
from tests.support.images import boxes, painted, saved
from tests.support.service import on, serving

IMAGES = 150


def face(index):
    return [index, index % 300, index + 20 + index % 17, index % 300 + 30]


@pytest.fixture(scope="module")
def images():
    return [saved(painted(faces=[face(index)]), compress_level=1) for index in range(IMAGES)]


@pytest.mark.parametrize(
    ("transport", "workers"), [("http", 1), ("grpc", 1), ("shm", 1), ("auto", 3)]
)
@pytest.mark.slow
def test_concurrent_images_share_calls_and_each_gets_its_own_answer(
    plain_triton, images, transport, workers
):
    with serving("--transport", transport, "--workers", workers, **on(plain_triton)) as service:
        with ThreadPoolExecutor(16) as pool:
            results = list(pool.map(lambda image: service.analyze(image, features="faces"), images))

        assert [boxes(result["faces"]).tolist() for result in results] == [
            [face(i)] for i in range(IMAGES)
        ]
        assert f"by transport {'shm' if transport == 'auto' else transport}" in service.log
        assert (
            service.metric("gateway_batch_size_count")
            < IMAGES
            <= service.metric("gateway_batch_size_sum")
        )
        assert service.metric('gateway_request_seconds_count{route="/v1/analyze"}') == IMAGES


@pytest.mark.slow
def test_auto_falls_back_when_triton_refuses_shared_memory(plain_repository):
    restricted = "--http-restricted-api=shared-memory:key=secret"
    with (
        embedded_triton(plain_repository, restricted) as ports,
        serving("--triton-url", f"http://127.0.0.1:{ports.http}") as service,
    ):
        assert service.get("/readyz").json()["transport"] == "http"
