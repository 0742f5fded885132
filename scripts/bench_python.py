"""Times padded batches from Python against NumPy, datasets and Lance, for `bench.py`."""

import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from measuring import ROOT, SHARDC, Command, Target, output, spread

PEERS = {"numpy": 10, "datasets": 50, "lance": 200}
NAMES = {"shardc": "shardc", "numpy": "NumPy memmap", "datasets": "datasets", "lance": "Lance"}
STATES = ["fresh", "reread", "cold"]


def compile_and_compare(corpus: Path, folder: Path) -> None:
    """Checks that both sides make the same batch from the same rows, apart from the pad id."""
    import numpy as np
    from batch_readers import MAX_LEN, pad, store

    import shardc

    train = shardc.compile("text", corpus, folder / "shardc", min_count=5)["train"]
    store("numpy", folder)
    values, offsets = (np.load(folder / f"{name}.npy") for name in ["values", "offsets"])
    batch = train.padded(max_len=MAX_LEN).loader(batch_size=100_000)[0]
    ids, mask = pad(values, offsets[batch["index"]], offsets[batch["index"] + 1])
    if len(train) != len(offsets) - 1 or not (
        np.array_equal(batch["mask"], mask) and np.array_equal(batch["ids"] * mask, ids)
    ):
        sys.exit("the peers' batches are not shardc's")


def bench_python(corpus: Path, work: Path, rounds: int) -> list[Target]:
    subprocess.run([ROOT / "scripts/install", "--release"], check=True)
    folder = work / "batches"
    output([sys.executable, ROOT / "scripts/compile_peers.py", "pyarrow", corpus, folder])
    # Another process compares, because a child's peak memory includes its parent's.
    subprocess.run([sys.executable, __file__, corpus, folder], check=True)

    def job(reader: str, state: str) -> Command:
        return [sys.executable, ROOT / "scripts/batch_readers.py", reader, state, folder]

    readers = ["shardc", *PEERS]
    runs: dict[tuple[str, str], list[Any]] = {(r, s): [] for s in STATES for r in readers}
    copies = []
    for _ in range(rounds):
        # Rebuild for each round, so that the files are fresh.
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

    def over_numpy(results: dict[str, list[Any]]) -> float:
        ours, theirs = ([run["rows_per_s"] for run in results[r]] for r in ["shardc", "numpy"])
        return float(statistics.median(ours) / statistics.median(theirs))

    cold = over_numpy({reader: runs[reader, "cold"] for reader in readers})
    targets.append(Target("cold batches: speed over numpy", cold, 1, at_least=True))
    try:
        limited = {r: [output(job(r, "limited")) for _ in range(3)] for r in ["shardc", "numpy"]}
    except subprocess.CalledProcessError:
        print("\nThe run under a memory limit is skipped: it needs to create a control group.")
        return targets
    print("\n| under a memory limit | thousands of rows a second (range) |\n|---|---:|")
    for reader, results in limited.items():
        print(f"| {reader} | {spread([run['rows_per_s'] / 1e3 for run in results], 1)} |")
    what = "cold batches under a memory limit: speed over numpy"
    return [*targets, Target(what, over_numpy(limited), 1, at_least=True)]


if __name__ == "__main__":
    compile_and_compare(*map(Path, sys.argv[1:]))
