"""Times padded batches from Python against NumPy, datasets and Lance, for `bench.py`."""

import runpy
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from measuring import ROOT, SHARDC, Command, Target, output, spread

PEERS = {"numpy": 10, "datasets": 50, "lance": 200}
NAMES = {"shardc": "shardc", "numpy": "NumPy memmap", "datasets": "datasets", "lance": "Lance"}
STATES = ["fresh", "reread", "cold"]


def compile_and_compare(corpus: Path, script: Path, folder: Path) -> None:
    """Checks that both sides make the same batch from the same rows, apart from the pad id."""
    # Imported late, after the release build has been installed.
    import numpy as np

    import shardc

    train = shardc.compile("text", corpus, folder / "shardc", min_count=5)["train"]
    peers = runpy.run_path(str(script))
    values, offsets = (np.load(folder / f"{name}.npy") for name in ["values", "offsets"])
    batch = train.padded(max_len=peers["MAX_LEN"]).loader(batch_size=100_000)[0]
    ids, mask = peers["padded"](offsets[batch["index"]], np.diff(offsets)[batch["index"]], values)
    if len(train) != len(offsets) - 1 or not (
        np.array_equal(batch["mask"], mask) and np.array_equal(batch["ids"] * mask, ids)
    ):
        sys.exit("the peers' batches are not shardc's")


def bench_python(corpus: Path, script: Path, work: Path, rounds: int) -> list[Target]:
    subprocess.run([ROOT / "scripts/install", "--release"], check=True)
    folder = work / "batches"
    output([sys.executable, script, "compile-arrow", corpus, folder])
    for peer in PEERS:
        output([sys.executable, script, f"read-{peer}", folder])
    compile_and_compare(corpus, script, folder)

    def job(reader: str, state: str) -> Command:
        if state == "fresh" and reader in PEERS:
            return [sys.executable, script, f"read-{reader}", folder]
        return [sys.executable, ROOT / "scripts/batch_readers.py", reader, state, script, folder]

    readers = ["shardc", *PEERS]
    runs: dict[tuple[str, str], list[Any]] = {(r, s): [] for s in STATES for r in readers}
    copies = []
    for _ in range(rounds):
        # Rebuild for each run, as peers.py does.
        flags = ["--min-count=5", "--force", "-qo"]
        subprocess.run([SHARDC, "compile", "text", corpus, *flags, folder / "shardc"], check=True)
        for (reader, state), results in runs.items():
            results.append(output(job(reader, state)))
        copies.append(output(job("copy", "fresh"))["rows_per_s"])

    print(
        "\n| thousands of rows a second (range) |", " | ".join(STATES), "| first cold batch, ms |"
    )
    print("|---|---:|---:|---:|---:|")
    for reader in readers:
        rates = [spread([r["rows_per_s"] / 1e3 for r in runs[reader, s]], 0) for s in STATES]
        first = spread([run["first_ms"] for run in runs[reader, "cold"]], 0)
        print(f"| {reader} | {' | '.join(rates)} | {first} |")
    rate = {r: statistics.median(run["rows_per_s"] for run in runs[r, "fresh"]) for r in readers}
    print(f"| a copy of a finished batch | {spread([rate / 1e3 for rate in copies], 0)} | | | |")
    targets = [
        Target(f"Python's batches: speed over {peer}", rate["shardc"] / rate[peer], bound, True)
        for peer, bound in PEERS.items()
    ]
    targets[0].rates = {name: rate[reader] / 1e6 for reader, name in NAMES.items()}
    return targets
