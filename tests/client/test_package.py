import subprocess
import sys

import pytest

from tests.support.images import CREW, ROOT

USE = """
import sys
from gateway.client import Client

with Client(sys.argv[1]) as client, client.stream() as stream:
    print(len(client.analyze(sys.argv[2]).faces), len(stream.analyze(sys.argv[2]).faces))
"""


@pytest.mark.slow
def test_the_client_installs_alone_in_under_40_mb_and_analyzes_a_photo(api, tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", tmp_path]
    subprocess.run([*pip, ROOT / "clients/python"], check=True, timeout=300)

    assert sum(file.stat().st_size for file in tmp_path.rglob("*")) < 40e6
    alone = [sys.executable, "-S", "-E", "-c", USE, api.url, CREW]  # it sees only its own folder
    assert subprocess.check_output(alone, cwd=tmp_path, text=True, timeout=60) == "3 3\n"
