"""A real local Ray, in a process of its own."""

import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from tests.support.service import descendants, environment, eventually, on, serving

JOB = """
import sys
from gateway.backfill.on_ray import analyze_to_parquet
import ray
from ray._common.usage.usage_lib import usage_stats_enabled

ray.init(num_cpus=2, include_dashboard=False, object_store_memory=200_000_000)
assert not usage_stats_enabled()
manifest, bucket, out, *urls = sys.argv[1:]
analyze_to_parquet(manifest, out, urls, photos_per_task=40, features="faces")
analyze_to_parquet(bucket, f"{bucket}-results", urls)
"""


def faces_by_file(table):
    rows = table.to_pylist()
    assert len({row["file"] for row in rows}) == len(rows)
    return {r["file"]: r["error_code"] or len(json.loads(r["result"])["faces"]) for r in rows}


@pytest.mark.slow
def test_two_workers_and_two_gateways_finish_though_a_worker_is_killed(
    plain, plain_triton, photos, s3, tmp_path
):
    (store, variables), wanted = s3, photos(240)
    lines = [file.removeprefix(f"{tmp_path}/") for file in wanted]
    (manifest := tmp_path / "list.txt").write_text(
        "\r\n".join([*lines, "", "gone.jpg"]), "utf-8-sig"
    )
    store.put_file(list(wanted)[2], "bucket/ray/two.png")
    # Without this file, Ray asks the clouds' metadata addresses where it is, reports or no reports.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    on_loopback = {"HOME": tmp_path, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0}

    with serving(rate_limit="10/second", **on(plain_triton)) as limited:
        words = [manifest, "s3://bucket/ray", tmp_path / "out", plain.url, limited.url]
        with subprocess.Popen(
            [sys.executable, "-c", JOB, *map(str, words)],
            env=environment(**variables, **on_loopback),
        ) as job:
            try:
                eventually(lambda: limited.metric("gateway_images_total") > 5, timeout=120)
                eventually(lambda: len(descendants(job.pid, "_analyzed")) == 2)
                descendants(job.pid, "_analyzed")[0].kill()
                assert job.wait(180) == 0
            finally:
                job.terminate()

    assert faces_by_file(pq.read_table(tmp_path / "out")) == wanted | {
        f"{tmp_path}/gone.jpg": "no_file"
    }
    in_bucket = pq.read_table("bucket/ray-results", filesystem=store)
    assert faces_by_file(in_bucket) == {"s3://bucket/ray/two.png": 2}
