"""Measures what checked reads cost, against shardc 0.1.0, which checks no value.

    target/venv/bin/python scripts/bench_checks.py CORPUS PYTHON

CORPUS is a folder of text. PYTHON is an interpreter that has the other shardc. Each side compiles
the corpus itself, and the two take turns in processes of their own.
"""

import json
import os
import random
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from measuring import output

import shardc

ROUNDS = 15
COLD_ROWS, BATCH = 1024, 256


def epochs(loader: shardc.Loader) -> list[float]:
    """Times the first epoch, in which each block is checked, and the second."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        for _batch in loader:
            pass
        times.append(time.perf_counter() - start)
    return times


def cold_kilobytes(folder: Path) -> float:
    """Returns the kB read from disk per row of a first shuffled batch, with a cold page cache.

    A second batch would also start to read the whole split in order.
    """
    for shard in (folder / "train").iterdir():
        with shard.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
    shardc.open(folder)["train"].padded(64).loader(COLD_ROWS, seed=random.getrandbits(32))[0]
    blocks = resource.getrusage(resource.RUSAGE_SELF).ru_inblock - before
    return blocks * 0.512 / COLD_ROWS


def one_side(job: str, corpus: str, folder: Path) -> dict[str, float]:
    if job == "cold":
        return {"a cold row, kB read": cold_kilobytes(folder)}
    shardc.compile("text", corpus, folder, min_count=5, quiet=True)
    figures = {"the shards, MB": sum(f.stat().st_size for f in (folder / "train").iterdir()) / 1e6}
    for spec, size in [("padded:max_len=64", BATCH), ("packed:length=512", 32), ("rows", BATCH)]:
        # Opened anew, so that no block has been checked.
        first, second = epochs(shardc.open(folder)["train"].view(spec).loader(size))
        figures |= {f"`{spec}`, first epoch, s": first, f"`{spec}`, later epoch, s": second}
    return figures


def main(corpus: str, other: str) -> None:
    sides: list[dict[str, list[float]]] = [{}, {}]
    with tempfile.TemporaryDirectory() as work:
        for job in ["warm"] * ROUNDS + ["cold"] * 3:
            for number, python in enumerate([sys.executable, other]):
                figures = output([python, __file__, job, corpus, f"{work}/{number}"])
                for name, value in figures.items():
                    sides[number].setdefault(name, []).append(value)
    print("| | checked | 0.1.0 | ratio |\n|---|---:|---:|---:|")
    for name, own in sides[0].items():
        peer = sides[1][name]
        ratio = statistics.median(a / b for a, b in zip(own, peer, strict=True))
        figures = [statistics.median(own), statistics.median(peer), ratio]
        print(f"| {name} |", *(f"{figure:.3f} |" for figure in figures))


if __name__ == "__main__":
    if len(sys.argv) == 4:
        print(json.dumps(one_side(sys.argv[1], sys.argv[2], Path(sys.argv[3]))))
    else:
        main(*sys.argv[1:])
