#!/usr/bin/env python3
"""Times builds on 1, 2, 4, ... threads, up to the number of cores, and prints a Markdown table.

It needs only the standard library and target/release/shardc. docs/benchmarks.md has the method.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import SHARDC, TARGET, Command, make_documents, measure


def make_jobs(corpus: Path, tokenizer: Path, work: Path) -> dict[str, Command]:
    for copy in range(10):
        shutil.copytree(corpus, work / "ten" / str(copy))
    make_documents(sorted(corpus.glob("*.txt")), work / "documents.jsonl")
    return {
        "words": [corpus, "--min-count=5"],
        "words, ten copies": [work / "ten", "--min-count=5"],
        "tokenizer": [work / "documents.jsonl", "--tokenizer", tokenizer],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of .txt files")
    parser.add_argument("tokenizer", type=Path, help="a tokenizer.json")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each job (5)")
    args = parser.parse_args()
    counts = [1 << power for power in range(len(os.sched_getaffinity(0)).bit_length())]

    with tempfile.TemporaryDirectory(dir=TARGET) as folder:
        out = Path(folder, "out")
        print("| seconds (speed-up), by threads |", *(f"{n} |" for n in counts), "serial share |")
        print("|---|" + "---:|" * (len(counts) + 1))
        for name, job in make_jobs(args.corpus, args.tokenizer, Path(folder)).items():
            seconds: dict[int, list[float]] = {threads: [] for threads in counts}
            manifests = set()
            for threads in counts * args.rounds:
                command: Command = [SHARDC, "compile", "text", *job, f"--threads={threads}", "-qo"]
                seconds[threads].append(measure(command, out).seconds)
                manifests.add((out / "manifest.json").read_bytes())
            if len(manifests) > 1:
                sys.exit(f"{name}: the output depends on the number of threads")
            medians = [statistics.median(times) for times in seconds.values()]
            cells = (f"{median:.2f} ({medians[0] / median:.1f})" for median in medians)
            # The share of the work that, by Amdahl's law, would explain the last speed-up.
            serial = (counts[-1] * medians[-1] / medians[0] - 1) / max(counts[-1] - 1, 1)
            print(f"| {name} |", " | ".join(cells), f"| {serial:.0%} |", flush=True)


if __name__ == "__main__":
    main()
