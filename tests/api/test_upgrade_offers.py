"""Java's client and `curl --http2` offer HTTP/2 with their first request."""

import json
import socket
import subprocess
from http.client import HTTPResponse

import pytest

from tests.support.images import boxes, painted, saved
from tests.support.service import program

FACE = [[100, 50, 160, 120]]
IMAGE = saved(painted(faces=FACE))
OFFER = (
    b"POST /v1/analyze?features=faces HTTP/1.1\r\nHost: localhost\r\n"
    b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
)
BODIES = {
    "with a length": b"Content-Length: %d\r\n\r\n%s" % (len(IMAGE), IMAGE),
    "in chunks": b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(IMAGE), IMAGE),
}


@pytest.mark.parametrize("body", BODIES)
def test_the_offer_is_ignored_each_time_and_the_body_is_read(plain, body):
    with socket.create_connection(("127.0.0.1", plain.port), timeout=60) as connection:
        for _ in range(2):
            connection.sendall(OFFER + BODIES[body])
            with HTTPResponse(connection) as response:
                response.begin()
                answer = json.load(response)
            assert (boxes(answer["faces"]).tolist(), answer["bodies"]) == (FACE, None)


def test_curl_may_wait_for_leave_to_send(plain):
    arguments = ["-sS", "--http2", "--noproxy", "*", "-H", "Expect: 100-continue", "-F", "a=@-"]
    answer = subprocess.check_output(
        [program("curl"), *arguments, f"{plain.url}/v1/analyze"], input=IMAGE, timeout=60
    )
    assert boxes(json.loads(answer)["faces"]).tolist() == FACE
