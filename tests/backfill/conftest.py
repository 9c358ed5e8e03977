import socket
import subprocess

import pytest
import s3fs

from tests.support.images import ROOT, painted, saved
from tests.support.service import eventually, free_port, program

WEED = str(ROOT / ".tools/servers/bin/weed")


@pytest.fixture
def photos(tmp_path):
    """Photo N has N % 3 faces, so a row that is given to the wrong file shows."""

    def make(count):
        kinds = [
            saved(
                painted((320, 180), faces=[(20 + 90 * k, 40, 80 + 90 * k, 100) for k in range(n)])
            )
            for n in range(3)
        ]
        files = {}
        for number in range(count):
            file = tmp_path / "photos" / f"part {number % 2}" / f"{number}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(kinds[number % 3])
            files[str(file)] = number % 3
        return files

    return make


@pytest.fixture(scope="package")
def s3(tmp_path_factory):
    """A real S3 server with the bucket `bucket`, and the variables that lead to it."""
    folder = tmp_path_factory.mktemp("s3")
    names = [
        f"{part}.port{end}" for part in ("master", "volume", "filer", "s3") for end in ("", ".grpc")
    ]
    ports = {name: free_port() for name in names}
    url, key = f"http://127.0.0.1:{ports['s3.port']}", "a-key-for-the-test"
    variables = {
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": key,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    flags = ["-ip=127.0.0.1", f"-dir={folder}", "-s3", "-s3.port.iceberg=0", "-volume.max=20"]
    flags += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-master.peers=none"]
    flags += [f"-{name}={port}" for name, port in ports.items()]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            [program("weed", WEED), "server", *flags], cwd=folder, env=variables, stderr=log
        ) as server,
    ):
        try:
            eventually(lambda: listens(ports["s3.port"]))
            store = s3fs.S3FileSystem(
                key=key, secret=key, endpoint_url=url, use_listings_cache=False
            )
            store.mkdir("bucket")
            yield store, variables
        finally:
            server.kill()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
