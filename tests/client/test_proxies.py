"""Loopback never goes through a proxy, other hosts do, and a failure names the proxy."""

import asyncio
import os

import pytest

from gateway.client import ApiError, AsyncClient, Client
from gateway.system.proxies import exempt_loopback, proxy_for
from tests.support.images import painted, saved
from tests.support.proxies import Forward, Socks, proxy
from tests.support.service import free_port

IMAGE = saved(painted(faces=[(100, 50, 160, 120)]))
ELSEWHERE = "http://gateway.test"


@pytest.fixture
def variables(monkeypatch):
    """The environment, with no proxy in it yet."""
    kept = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    monkeypatch.setattr(os, "environ", kept)
    return kept


@pytest.mark.parametrize(
    ("url", "no_proxy", "direct"),
    [
        ("http://127.0.0.1:8080", "", True),
        ("http://127.8.0.1", "", True),
        ("ws://LOCALHOST:8080", "", True),
        ("https://app.localhost", "", True),
        ("http://[::1]:8080", "", True),
        ("http://[::ffff:127.0.0.1]", "", True),
        ("http://0.0.0.0:8080", "", True),
        ("http://localhost.test", "", False),
        ("http://a.home.test", "other.test, .home.test", True),
        ("http://a.home.test", "*.home.test", True),
        ("http://myhome.test", "home.test", False),
        ("http://home.test:81", "home.test:81", True),
        ("http://home.test:82", "home.test:81", False),
        ("http://192.0.2.7", "192.0.2.0/24", True),
        ("http://198.51.100.7", "192.0.2.0/24", False),
        ("wss://home.test", "*", True),
    ],
)
def test_who_goes_direct(variables, url, no_proxy, direct):
    variables.update(ALL_PROXY="socks://proxy.test/", no_proxy=no_proxy)
    assert proxy_for(url) == (None if direct else "socks5h://proxy.test:1080")


def test_a_schemes_own_variable_wins(variables):
    variables.update(all_proxy="socks5://a.test:1", https_proxy="b.test:2")
    assert proxy_for("wss://c.test") == proxy_for("https://c.test") == "http://b.test:2"
    assert proxy_for("ws://c.test") == "socks5h://a.test:1"


def test_other_programs_clients_are_told_to_leave_loopback_alone(variables):
    variables.update(http_proxy="a.test:1", NO_PROXY="home.test")
    exempt_loopback()
    assert variables["no_proxy"] == variables["NO_PROXY"] == "home.test,localhost,127.0.0.1,::1"


def over_http(url):
    with Client(url) as client:
        return client.analyze(IMAGE)


def over_a_socket(url):
    with Client(url) as client, client.stream() as stream:
        return stream.analyze(IMAGE)


def with_asyncio(url):
    async def both():
        async with AsyncClient(url) as client, client.stream() as stream:
            await stream.analyze(IMAGE)
            return await client.analyze(IMAGE)

    return asyncio.run(both())


@pytest.mark.parametrize("send", [over_http, over_a_socket, with_asyncio])
@pytest.mark.parametrize(("kind", "scheme"), [(Socks, "socks5"), (Forward, "http")])
def test_only_other_hosts_go_through_the_proxy(plain, variables, kind, scheme, send):
    with proxy(kind, plain.port) as server:
        variables["ALL_PROXY"] = f"{scheme}://{server.address}"
        assert (len(send(plain.url).faces), server.asked) == (1, [])
        assert (len(send(ELSEWHERE).faces), set(server.asked)) == (1, {"gateway.test"})


@pytest.mark.parametrize("send", [over_http, over_a_socket, with_asyncio])
@pytest.mark.parametrize("scheme", ["http", "socks5", "gopher"])
def test_a_dead_proxy_is_named_without_its_password(variables, scheme, send):
    address = f"127.0.0.1:{free_port()}"
    variables["all_proxy"] = f"{scheme}://me:secret@{address}"
    with pytest.raises(ApiError, match=f"proxy at {address}") as caught:
        send(ELSEWHERE)
    assert "secret" not in str(caught.value)


def test_a_proxys_own_error_page_names_the_proxy(variables):
    with proxy(Forward, free_port()) as server:
        variables["http_proxy"] = server.address
        words = f"HTTP 502 through the proxy at {server.address}"
        with Client(ELSEWHERE) as client, pytest.raises(ApiError, match=words):
            client.models()
