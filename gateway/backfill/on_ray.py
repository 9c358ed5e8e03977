"""A backfill on many machines. Ray Data schedules it, and repeats the work of a lost worker."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import fsspec
import pyarrow as pa
import ray.data

from gateway.backfill.gateways import Gateways, fails_every_file
from gateway.backfill.photos import is_url, photos_under
from gateway.client import DEFAULT_URL, ApiError
from gateway.errors import SetupError

_COLUMNS = pa.schema(dict.fromkeys(("file", "result", "error_code", "error_detail"), pa.string()))
# Ray hands a block on only when it is full, so a small one lets work begin as the listing goes on.
_BLOCK_BYTES = 1 << 20


def analyze_to_parquet(
    source: str,
    out: str,
    urls: str | Sequence[str] = DEFAULT_URL,
    api_key: str | None = None,
    *,
    workers: int = 2,
    jobs: int = 4,
    photos_per_task: int = 256,
    **options: Any,
) -> None:
    """`source` is a folder, a bucket, or a `.txt` manifest with an address on each line.

    Each of the `workers` has `jobs` photos in flight. Other options are the API's.
    """
    store, folder = fsspec.url_to_fs(out, use_listings_cache=False)
    if store.exists(folder) and store.ls(folder):
        raise SetupError(f"{out} is not empty, so it would get rows twice; name a new folder.")
    source = source if is_url(source) else os.path.abspath(source)  # noqa: PTH100
    start = ray.data.from_items([{"source": source}])
    start.context.target_max_block_size = _BLOCK_BYTES
    files = start.map_batches(_listed, batch_size=None, batch_format="pyarrow", num_cpus=0)
    rows = files.repartition(target_num_rows_per_block=photos_per_task).map_batches(
        _analyzed,
        fn_args=([urls] if isinstance(urls, str) else urls, api_key, options, jobs),
        batch_size=None,
        batch_format="pyarrow",
        compute=ray.data.TaskPoolStrategy(size=workers),
        num_cpus=0.25,  # a worker mostly waits
    )
    rows.write_parquet(folder, filesystem=store)


def _listed(batch: Any) -> Iterator[Any]:
    source = batch["source"][0].as_py()
    is_manifest = source.lower().endswith(".txt")
    files = _lines(source) if is_manifest else photos_under(source, lambda _: None)
    if not (some := list(islice(files, 1000))):
        raise SetupError(f"There is no photo in {source}.")
    while some:
        # As bytes, since a file's name need not be text.
        yield pa.table({"file": list(map(os.fsencode, some))})
        some = list(islice(files, 1000))


def _lines(manifest: str) -> Iterator[str]:
    """A relative address starts from the manifest's folder."""
    store, path = fsspec.url_to_fs(manifest)
    with store.open(path, "rt", encoding="utf-8-sig") as lines:
        for line in filter(None, map(str.strip, lines)):
            if "\0" in line:
                raise SetupError(f"{manifest} is not UTF-8 text; save it so.")
            is_whole = is_url(line) or line.startswith("/")
            yield line if is_whole else f"{manifest.rpartition('/')[0]}/{line}"


def _analyzed(
    batch: Any, urls: Sequence[str], api_key: str | None, options: Mapping[str, Any], jobs: int
) -> Any:
    files, rows = batch["file"].to_pylist(), []
    with Gateways(urls, api_key, options) as gateways, ThreadPoolExecutor(jobs) as pool:
        answers = pool.map(gateways.analyze, map(os.fsdecode, files))
        for file, answer in zip(files, answers, strict=True):
            row = {"file": file.decode(errors="backslashreplace")}
            if not isinstance(answer, ApiError):
                rows.append(row | {"result": answer.model_dump_json()})
            elif fails_every_file(answer):
                gateways.stop_waiting()
                raise answer
            else:
                rows.append(row | {"error_code": answer.code, "error_detail": answer.detail})
    return pa.Table.from_pylist(rows, _COLUMNS)
