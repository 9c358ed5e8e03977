"""Every fixture here is a real Triton, or the real command in front of one."""

import os
import signal

import pytest
from hypothesis import settings

from gateway.embedded.server import embedded_triton
from gateway.nets import movenet
from gateway.repository.build import build_repository
from gateway.settings import Settings
from tests.support.images import ROOT, shared
from tests.support.repositories import write_plain_repository
from tests.support.service import SECRET, on, serving

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and every command that a test starts would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# No test asks GitHub for a net: they come from beside the checkout, or the build goes without.
if (published := ROOT.parent / "shared/data/weights").is_dir():
    os.environ.setdefault("GATEWAY_DOWNLOADS", str(published))
else:
    os.environ.setdefault("GATEWAY_POSE_NET", "blazepose")
    os.environ.setdefault("GATEWAY_FACE_DETECTOR", "yunet")
    os.environ.setdefault("GATEWAY_OBJECT_DETECTOR", "detr")


@pytest.fixture(params=sorted({"movenet", os.environ.get("GATEWAY_POSE_NET", "movenet")}))
def pose_net(request, api):
    """For a test of the real joints. Its name says which net ran, and MoveNet's skips aloud."""
    if request.param == "movenet":
        shared("weights", movenet.SOURCE.filename)
    assert api.get("/v1/models").json()["models"][0]["pose_net"] == request.param
    return request.param


@pytest.fixture(scope="session", autouse=True)
def _state_home(tmp_path_factory):
    """So that no command of a test touches the user's own state files."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def triton(tmp_path_factory):
    """Our own models. The first run downloads their weights into the user's cache."""
    repository = tmp_path_factory.mktemp("ours")
    build_repository(repository, Settings())
    with embedded_triton(repository, secret=SECRET) as ports:
        yield ports


@pytest.fixture(scope="session")
def api(triton):
    with serving(**on(triton)) as service:
        yield service


@pytest.fixture(scope="session")
def plain_repository(tmp_path_factory):
    return write_plain_repository(tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="session")
def plain_triton(plain_repository):
    with embedded_triton(plain_repository, secret=SECRET) as ports:
        yield ports


@pytest.fixture(scope="session")
def plain(plain_triton):
    """A gateway with no model card, on the plain repository."""
    with serving(**on(plain_triton), hosts="gateway.test,photos.test") as service:
        yield service


@pytest.fixture(scope="session")
def fall_card(tmp_path_factory):
    card = tmp_path_factory.mktemp("card") / "card.toml"
    card.write_text("fallen_column = 0\n")
    return card


@pytest.fixture(scope="session")
def live(plain_triton, fall_card):
    """The plain repository, with a card that lets its own fall scores be used."""
    with serving("--model-card", fall_card, **on(plain_triton)) as service:
        yield service
