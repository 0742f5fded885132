"""The peer of `compile recordio`: unpickles the shards of `make_records.py`, and keeps nothing.

It prints the seconds of `pickle.loads` alone, and those with reading and decompressing too.
"""

import json
import pickle
import sys
import time
from collections import deque
from pathlib import Path

import cramjam  # type: ignore[import-untyped]


def main(folder: Path) -> None:
    start, loading, rows = time.perf_counter(), 0.0, 0
    for shard in sorted(folder.iterdir()):
        plain, records, at = bytes(cramjam.snappy.decompress(shard.read_bytes()[20:])), [], 0
        while at < len(plain):
            end = at + 4 + int.from_bytes(plain[at : at + 4], "little")
            records.append(plain[at + 4 : end])
            at = end
        before = time.perf_counter()
        deque(map(pickle.loads, records), maxlen=0)
        loading += time.perf_counter() - before
        rows += len(records)
    print(json.dumps({"rows": rows, "loads": loading, "all": time.perf_counter() - start}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
