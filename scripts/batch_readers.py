#!/usr/bin/env python3
"""Times shuffled padded batches in a process of their own. Prints one JSON object.

  batch_readers.py READER STATE PEERS FOLDER

READER is shardc, numpy, datasets or lance. The last three are those of PEERS (peers.py), on the
files that its read commands left in FOLDER; shardc's dataset is FOLDER/shardc. The READER copy
only copies the arrays of a few finished batches, which shows what their bytes cost. STATE is:

  fresh    the files are in the page cache as they were written, and every page has been touched.
           Only for shardc and copy: peers.py times the others in this state
  cold     they have been dropped from the page cache, and the clock starts before they are opened
  reread   they have been dropped, and then read back by the batches before the clock starts
"""

import json
import os
import runpy
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import shardc

Fetch = Callable[[int], object]
# The number of untimed warm-up batches, which use other rows: enough to touch every page.
WARM_UP = 1500
FILES = {
    "shardc": "shardc/train/*",
    "numpy": "*.npy",
    "datasets": "hf/**/*.arrow",
    "lance": "lance/**/*.*",
}


def opener(reader: str, peers: dict[str, Any], folder: Path) -> Callable[[], Fetch]:
    """Imports the reader and draws the peers' rows, untimed. shardc's time includes its shuffle."""
    rows = len(np.load(folder / "offsets.npy", mmap_mode="r")) - 1
    picks = np.random.default_rng(0).integers(
        rows, size=(peers["BATCHES"] + WARM_UP, peers["BATCH"])
    )

    def with_shardc() -> Fetch:
        view = shardc.open(folder / "shardc")["train"].padded(max_len=peers["MAX_LEN"])
        return view.loader(batch_size=peers["BATCH"]).__getitem__

    def with_numpy() -> Fetch:
        values, offsets = (
            np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))
            for name in ["values", "offsets"]
        )
        return lambda i: peers["padded"](
            offsets[picks[i]], offsets[picks[i] + 1] - offsets[picks[i]], values
        )

    def with_datasets() -> Fetch:
        parts = [library.Dataset.from_file(str(f)) for f in sorted(folder.glob(FILES[reader]))]
        data = library.concatenate_datasets(parts).with_format("arrow")
        return lambda i: peers["padded_from_arrow"](data[picks[i].tolist()]["ids"])

    def with_lance() -> Fetch:
        data = library.dataset(folder / "lance")
        return lambda i: peers["padded_from_arrow"](data.take(picks[i].tolist())["ids"])

    def with_copy() -> Fetch:
        view = shardc.open(folder / "shardc")["train"].padded(max_len=peers["MAX_LEN"])
        batches = [view.take(pick) for pick in picks[:8]]
        return lambda i: {name: array.copy() for name, array in batches[i % 8].items()}

    if reader == "copy":
        return with_copy
    library = __import__(reader)
    return dict(zip(FILES, [with_shardc, with_numpy, with_datasets, with_lance], strict=True))[
        reader
    ]


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main(reader: str, state: str, script: str, given: str) -> None:
    peers, folder = runpy.run_path(script), Path(given)
    start_reading = opener(reader, peers, folder)
    if state != "fresh":
        for path in folder.glob(FILES[reader]):
            evict(path)
    start = time.perf_counter()
    fetch = start_reading()
    fetch(0)
    first = time.perf_counter() - start
    if state != "cold":
        for step in range(peers["BATCHES"], peers["BATCHES"] + WARM_UP):
            fetch(step)
        start = time.perf_counter()
        fetch(0)
    for step in range(1, peers["BATCHES"]):
        fetch(step)
    rate = peers["BATCH"] * peers["BATCHES"] / (time.perf_counter() - start)
    print(json.dumps({"rows_per_s": rate, "first_ms": 1000 * first}))


if __name__ == "__main__":
    main(*sys.argv[1:])
