#!/usr/bin/env python3
"""Times shuffled padded batches in a process of their own. Prints one JSON object.

usage: batch_readers.py READER STATE FOLDER

READER is shardc, numpy, datasets or lance. shardc reads the dataset FOLDER/shardc, and the others
read their own copies of FOLDER/ids.parquet, which compile_peers.py writes. The READER copy only
copies the arrays of a few finished batches, which shows what their bytes cost. STATE is:

  fresh    the files have just been written, and are in the page cache. This writes a peer's copy
  cold     the files are dropped from the page cache, and the clock starts before they are opened
  reread   the files are dropped, and then read back by other batches before the clock starts
  limited  as cold, but in a control group whose memory is less than the files. It times 20 batches
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import shardc

Fetch = Callable[[int], object]
Array = NDArray[Any]
BATCH_SIZE, MAX_LEN, TIMED_BATCHES = 256, 64, 200
# The number of untimed warm-up batches, which use other rows: enough to touch every page.
WARM_UP = 1500
# The memory that a reader may add in the state `limited`: about half the size of its ids.
MEMORY_LIMIT = 48 << 20
FILES = {
    "shardc": "shardc/train/*",
    "numpy": "*.npy",
    "datasets": "hf/**/*.arrow",
    "lance": "lance/**/*.*",
}


def pad(values: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
    """Returns the ids and mask of the rows `values[start:end]`, without a Python loop."""
    lengths = ends - starts
    columns = np.arange(min(int(lengths.max()), MAX_LEN))
    mask = columns < lengths[:, None]
    gathered = values.take(starts[:, None] + columns, mode="clip")
    return np.where(mask, gathered, 0), mask


def pad_table(table: Any) -> tuple[Array, Array]:
    rows = table["ids"].combine_chunks()
    offsets = rows.offsets.to_numpy()
    return pad(rows.values.to_numpy(), offsets[:-1], offsets[1:])


def store(reader: str, folder: Path) -> None:
    """Writes the ids in the format that `reader` is meant to read, if it is numpy or lance."""
    source, parquet = folder / "ids.parquet", importlib.import_module("pyarrow.parquet")
    if reader == "numpy":
        rows = parquet.read_table(source)["ids"].combine_chunks()
        np.save(folder / "values.npy", rows.values.to_numpy())
        np.save(folder / "offsets.npy", rows.offsets.to_numpy().astype(np.int64))
    elif reader == "lance":
        lance = importlib.import_module(reader)
        lance.write_dataset(parquet.read_table(source), folder / "lance", mode="overwrite")


def opener(reader: str, state: str, folder: Path) -> Callable[[], Fetch]:
    """Imports the reader and draws the peers' rows, untimed. shardc's time includes its shuffle."""
    rows = len(shardc.open(folder / "shardc")["train"])
    picks = np.random.default_rng(0).integers(rows, size=(TIMED_BATCHES + WARM_UP, BATCH_SIZE))

    def with_shardc() -> Fetch:
        view = shardc.open(folder / "shardc")["train"].padded(max_len=MAX_LEN)
        return view.loader(batch_size=BATCH_SIZE).__getitem__

    def with_numpy() -> Fetch:
        values, offsets = (
            np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))
            for name in ["values", "offsets"]
        )
        return lambda i: pad(values, offsets[picks[i]], offsets[picks[i] + 1])

    def with_datasets() -> Fetch:
        # A process loads the dataset only once, because a second copy is slower.
        if state == "fresh":
            source, cache = str(folder / "ids.parquet"), str(folder / "hf")
            data = library.Dataset.from_parquet(source, cache_dir=cache)
        else:
            files = map(str, sorted(folder.glob(FILES[reader])))
            data = library.concatenate_datasets(list(map(library.Dataset.from_file, files)))
        data = data.with_format("arrow")
        return lambda i: pad_table(data[picks[i].tolist()])

    def with_lance() -> Fetch:
        data = library.dataset(folder / "lance")
        return lambda i: pad_table(data.take(picks[i].tolist()))

    def with_copy() -> Fetch:
        view = shardc.open(folder / "shardc")["train"].padded(max_len=MAX_LEN)
        batches = [view.take(pick) for pick in picks[:8]]
        return lambda i: {name: array.copy() for name, array in batches[i % 8].items()}

    if reader == "copy":
        return with_copy
    library = importlib.import_module(reader)
    openers = [with_shardc, with_numpy, with_datasets, with_lance]
    return openers[list(FILES).index(reader)]


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def memory_limit() -> Iterator[None]:
    """Moves this process into a new control group below its own, which needs the right to."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    if "memory" in groups:
        own, setting = Path("/sys/fs/cgroup/memory" + groups["memory"]), "memory.limit_in_bytes"
    else:
        own, setting = Path("/sys/fs/cgroup" + groups[""]), "memory.max"
    group = own / f"shardc-bench-{os.getpid()}"
    group.mkdir()
    try:
        (group / setting).write_text(str(MEMORY_LIMIT))
        (group / "cgroup.procs").write_text(str(os.getpid()))
        yield
    finally:
        (own / "cgroup.procs").write_text(str(os.getpid()))
        group.rmdir()


def time_batches(start_reading: Callable[[], Fetch], state: str) -> dict[str, float]:
    start = time.perf_counter()
    fetch = start_reading()
    fetch(0)
    first = time.perf_counter() - start
    if state in {"fresh", "reread"}:
        for step in range(TIMED_BATCHES, TIMED_BATCHES + WARM_UP):
            fetch(step)
        start = time.perf_counter()
        fetch(0)
    batches = 20 if state == "limited" else TIMED_BATCHES
    for step in range(1, batches):
        fetch(step)
    rate = BATCH_SIZE * batches / (time.perf_counter() - start)
    return {"rows_per_s": rate, "first_ms": 1000 * first}


def main(reader: str, state: str, given: str) -> None:
    folder = Path(given)
    if state == "fresh" and reader in {"numpy", "lance"}:
        store(reader, folder)
    start_reading = opener(reader, state, folder)
    if state != "fresh":
        for path in folder.glob(FILES[reader]):
            evict(path)
    with memory_limit() if state == "limited" else nullcontext():
        print(json.dumps(time_batches(start_reading, state)))


if __name__ == "__main__":
    main(*sys.argv[1:])
