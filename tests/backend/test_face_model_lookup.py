"""Faults are injected between the gateway and a real Triton."""

import asyncio

import pytest

from gateway.backend.ensemble import read_contract
from gateway.errors import BackendUnavailable, UnknownModel
from gateway.settings import Settings
from gateway.triton.endpoints import connect
from gateway.triton.faults import UNREACHABLE, ModelNotLoaded
from tests.support.service import on


def contract_when(ports, fault):
    async def read():
        triton = connect(Settings(**on(ports)))
        client = await triton.client()
        real = client.spec

        async def spec(name, version=""):
            if name == "face_reader":
                raise fault
            return await real(name, version)

        client.spec = spec
        try:
            return await read_contract(client, "multiensemble", "", {})
        finally:
            await triton.close()

    return asyncio.run(read())


@pytest.mark.parametrize("fault", [BackendUnavailable(UNREACHABLE), ModelNotLoaded("Loading.")])
def test_a_failed_question_does_not_make_the_face_model_absent(triton, fault):
    with pytest.raises(BackendUnavailable):
        contract_when(triton, fault)


def test_a_repository_may_lack_it(triton):
    assert contract_when(triton, UnknownModel("No such model.")).face_model is None
