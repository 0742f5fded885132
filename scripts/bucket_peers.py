"""The jobs of `bench_buckets.py`. Each runs in a process of its own, and prints its result as JSON.

All but `shardc_epoch` run in target/bucket-peers, as the peers need older packages than the tests.
"""

import importlib
import json
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

LENGTH, BATCH = 2048, 32
SHARD_BYTES = 32 << 20
RANGE_BYTES = 8 << 20


def transfer(inputs: str, dataset: str, copy: str) -> None:
    """Downloads and drops the objects below `inputs`, while it uploads the folder `dataset`."""
    store = importlib.import_module("obstore.store").S3Store("bucket", unsigned_payload=True)
    started = time.perf_counter()

    def download(key: str, start: int, size: int) -> None:
        store.get_range(key, start=start, end=min(size, start + RANGE_BYTES))

    with ThreadPoolExecutor(8) as pool:
        jobs = [
            pool.submit(download, found["path"], start, found["size"])
            for found in store.list(inputs).collect()
            for start in range(0, found["size"], RANGE_BYTES)
        ]
        for path in filter(Path.is_file, Path(dataset).rglob("*")):
            key = f"{copy}/{path.relative_to(dataset)}"
            jobs.append(pool.submit(store.put, key, path, chunk_size=RANGE_BYTES))
        for job in jobs:
            job.result()
    print(json.dumps({"seconds": time.perf_counter() - started}))


def convert(tokens: str, folder: str) -> None:
    """Writes the windows in the file `tokens` in each peer's fastest format for them."""
    import torch

    windows = np.memmap(tokens, np.uint16, "r").reshape(-1, LENGTH)
    streaming, litdata = map(importlib.import_module, ["streaming", "litdata.streaming"])
    columns = {"ids": f"ndarray:uint16:{LENGTH}"}
    out = f"{folder}/streaming"
    with streaming.MDSWriter(out=out, columns=columns, size_limit=SHARD_BYTES) as writer:
        for window in windows:
            writer.write({"ids": np.array(window)})
    Path(out := f"{folder}/litdata").mkdir()
    cache = litdata.Cache(out, chunk_bytes=SHARD_BYTES, item_loader=litdata.TokensLoader())
    for number, start in enumerate(range(0, len(windows), 64)):
        cache[number] = torch.from_numpy(np.array(windows[start : start + 64]).ravel())
    cache.done()
    cache.merge()
    print("{}")


def report(started: float, batches: Iterable[Any]) -> None:
    """Takes `batches` as int64, as a model needs them. Adds up a column, to compare the readers."""
    first, rows, total = 0.0, 0, 0
    for batch in batches:
        first = first or time.perf_counter() - started
        rows += len(batch)
        total += int(np.asarray(batch, np.int64)[:, -1].sum())
    seconds = time.perf_counter() - started
    print(json.dumps({"seconds": seconds, "first": first, "check": [rows, total]}))


def shardc_epoch(url: str, cache: str, size: str, _workers: str) -> None:
    import shardc

    started = time.perf_counter()
    view = shardc.open(url, cache=cache, cache_size=int(size))["train"].packed(LENGTH)
    report(started, (batch["ids"] for batch in view.loader(BATCH)))


def streaming_epoch(url: str, cache: str, size: str, workers: str) -> None:
    from torch.utils.data import DataLoader

    streaming = importlib.import_module("streaming")
    streaming.base.util.clean_stale_shared_memory()
    started = time.perf_counter()
    # The examples of four shards are mixed at a time, as in shardc.
    block = 4 * SHARD_BYTES // (2 * LENGTH)
    data = streaming.StreamingDataset(
        remote=url,
        local=cache,
        cache_limit=int(size),
        batch_size=BATCH,
        shuffle=True,
        shuffle_block_size=block,
        num_canonical_nodes=1,
    )
    report(started, (batch["ids"] for batch in DataLoader(data, BATCH, num_workers=int(workers))))


def litdata_epoch(url: str, cache: str, size: str, workers: str) -> None:
    litdata = importlib.import_module("litdata")
    # LitData's faster client would refuse a server without TLS.
    litdata.streaming.downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True
    started = time.perf_counter()
    data = litdata.StreamingDataset(
        url,
        cache_dir=cache,
        max_cache_size=int(size),
        item_loader=litdata.TokensLoader(block_size=LENGTH),
        shuffle=True,
        drop_last=False,
    )
    report(started, litdata.StreamingDataLoader(data, batch_size=BATCH, num_workers=int(workers)))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
