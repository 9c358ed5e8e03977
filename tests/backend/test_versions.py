"""New versions of a model, taken up while it serves."""

import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.images import painted, saved
from tests.support.repositories import FILTERED, parameters, write_shaped_model
from tests.support.service import FOR_TRITON, SECRET, eventually, refusal, serving

IMAGE = saved(painted((128, 96), faces=[(10, 10, 60, 60)]))
OUTPUTS = FILTERED | {"filtered_face_made_by": [1]}


@pytest.fixture
def repository(tmp_path):
    for name, uint8 in (("multiensemble", False), ("twin", True)):
        card = parameters(uint8_model="twin") + "version_policy { latest { num_versions: 2 } }"
        write_shaped_model(tmp_path, name, (128, 96), 4, OUTPUTS, card, uint8=uint8)
    return tmp_path


def add_version(model, number):
    """Triton must never see half a folder."""
    staged = model.parent.with_name(f"{model.parent.name}-staged")
    shutil.copytree(model / "1", staged).rename(model / str(number))


def versions(service, **options):
    """The version that the answer names, and the one that made it."""
    result = service.analyze(IMAGE, **options)
    return int(result["model"]["version"]), int(result["faces"][0]["extra"]["made_by"][0])


def generic_versions(service):
    response = service.post("/v1/models/twin/infer", content=IMAGE)
    assert response.status_code == 200, response.text
    made_by = response.json()["outputs"]["filtered_face_made_by"]["data"][0]
    return int(response.json()["model"]["version"]), int(made_by)


@pytest.mark.slow
def test_a_rollout_fails_no_request_and_each_answer_names_the_version_that_ran(repository):
    for config in repository.glob("*/config.pbtxt"):  # so each new version unloads the last
        config.write_text(config.read_text().replace("num_versions: 2", "num_versions: 1"))
    seen, stop = set(), threading.Event()
    with serving("--model-repository", repository) as service, ThreadPoolExecutor(3) as pool:

        def keep_asking(ask):
            while not stop.is_set():
                seen.add(ask(service))
                assert service.answers("/readyz")

        clients = [pool.submit(keep_asking, ask) for ask in (versions, versions, generic_versions)]
        try:
            add_version(repository / "multiensemble", 2)
            eventually(lambda: versions(service) == (2, 2))
            assert "'twin' has no version 2" in service.log
            add_version(repository / "twin", 2)
            eventually(lambda: "Sending UINT8 frames to version 2" in service.log)
            for name in ("twin", "multiensemble"):
                add_version(repository / name, 3)
            eventually(lambda: versions(service) == generic_versions(service) == (3, 3))
        finally:
            stop.set()
        for client in clients:
            client.result()

        assert all(named == ran for named, ran in seen)
        assert service.metric("gateway_triton_restarts_total") == 0
        old = service.post("/v1/analyze?version=1", content=IMAGE)
        assert refusal(old) == (404, "unknown_model")


@pytest.mark.slow
def test_a_version_can_be_chosen_and_the_control_api_stays_shut(repository):
    with serving("--model-repository", repository, triton_secret=SECRET) as service:
        add_version(repository / "multiensemble", 2)
        eventually(lambda: versions(service) == (2, 2))

        assert versions(service, version=1) == (1, 1)
        for route in ("analyze", "analyze/batch", "annotate"):
            missing = service.post(f"/v1/{route}?version=3", content=IMAGE)
            assert refusal(missing) == (404, "unknown_model")
        lines = [json.loads(line) for line in service.log.splitlines()]
        assert [line["model_version"] for line in lines if line.get("status") == 200][-2:] == [
            "2",
            "1",
        ]
        triton = re.search(r"Triton itself is at ([^\s\"]+)", service.log)[1]
        unload = httpx.post(
            f"{triton}/v2/repository/models/twin/unload", headers=FOR_TRITON, trust_env=False
        )
        assert "not allowed" in unload.text
