import pytest

from benchmarks.free_model import free_triton
from tests.support.images import CREW
from tests.support.service import on, serving


@pytest.mark.slow
def test_the_model_that_does_nothing_still_fits_the_contract():
    with free_triton() as triton, serving(**on(triton), until="/healthz") as gateway:
        answer = gateway.analyze(CREW.read_bytes())
    assert [len(answer[kind]) for kind in ("faces", "bodies", "furniture")] == [3, 3, 3]
