"""Times views and the loader against Python generators and a flat Vec, for `bench.py`."""

import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from measuring import ROOT, SHARDC, Command, Target, build_harness, measure, output

PAIRS = "skipgram:window=6,unique=true"
GRAMS = "ngram:n=5"


def compile_datasets(corpus: Path, work: Path) -> Path:
    data = work / "datasets"
    for name, source, flags in [
        ("grams", corpus, ["--preset=imikolov"]),
        ("ten", work / "ten", ["--preset=imikolov", "--min-count=510"]),
        ("pairs", corpus, ["--preset=paddle-word2vec"]),
        ("line", work / "line", ["--preset=paddle-word2vec"]),
        ("rows", corpus, ["--min-count=5"]),
    ]:
        out = data / name
        subprocess.run([SHARDC, "compile", "text", source, *flags, "-qo", out], check=True)
        subprocess.run([SHARDC, "vocab", out, "-o", data / f"{name}.txt"], check=True)
    return data


def bench_epochs(harness: str, corpus: Path, data: Path, rounds: int) -> list[Target]:
    python: Command = [sys.executable, ROOT / "scripts/paddle_readers.py"]
    jobs: dict[str, Command] = {
        "5-grams, Python": [*python, "ngram", corpus, data / "grams.txt"],
        "5-grams": [harness, "epoch", data / "grams", GRAMS, "none"],
        "5-grams, shuffled": [harness, "epoch", data / "grams", GRAMS, "full"],
        "5-grams, block shuffle": [harness, "epoch", data / "grams", GRAMS, "block"],
        "5-grams, ten copies, shuffled": [harness, "epoch", data / "ten", GRAMS, "full"],
        "pairs, Python": [*python, "skipgram", corpus, data / "pairs.txt"],
        "pairs": [harness, "epoch", data / "pairs", PAIRS, "none"],
        "pairs, one line": [harness, "epoch", data / "line", PAIRS, "none"],
        "pairs, shuffled": [harness, "epoch", data / "pairs", PAIRS, "full"],
        "pairs, one line, shuffled": [harness, "epoch", data / "line", PAIRS, "full"],
    }
    runs: dict[str, list[Any]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, command in jobs.items():
            runs[name].append(output(command))
    rows = {name: runs[name][0]["rows"] for name in jobs}
    # The radii are random, so the numbers of pairs agree only approximately.
    if (
        rows["5-grams"] != rows["5-grams, Python"]
        or abs(rows["pairs"] / rows["pairs, Python"] - 1) > 1e-3
    ):
        sys.exit(f"the generators and the views yield different examples: {rows}")

    each, memory = {}, {}
    print("\n| epoch | millions | ns each (range) | view + loader kB |\n|---|---:|---:|---:|")
    for name in jobs:
        times = sorted(run["seconds"] * 1e9 / run["rows"] for run in runs[name])
        view, loader = (
            max(run.get(key, 0) for run in runs[name]) for key in ["view_kb", "loader_kb"]
        )
        each[name], memory[name] = statistics.median(times), view + loader
        spread, held = f"{times[0]:.0f}-{times[-1]:.0f}", f"{view} + {loader}" if view else ""
        print(f"| {name} | {rows[name] / 1e6:.1f} | {each[name]:.0f} ({spread}) | {held} |")
    targets = []
    for order, bound in [("", 20), (", shuffled", 5)]:
        for what in ["5-grams", "pairs"]:
            ratio = each[f"{what}, Python"] / each[what + order]
            targets.append(Target(f"speed over Python: {what}{order}", ratio, bound, at_least=True))
        ratio = each[f"pairs, one line{order}"] / each[f"pairs{order}"]
        targets.append(Target(f"a pair from one line over one from the corpus{order}", ratio, 1))
    growth = memory["5-grams, ten copies, shuffled"] / memory["5-grams, shuffled"]
    return [*targets, Target("memory of an epoch of ten copies over one", growth, 1.1)]


def bench_loader(corpus: Path, work: Path, rounds: int) -> list[Target]:
    harness, data = build_harness(), compile_datasets(corpus, work)
    targets = bench_epochs(harness, corpus, data, rounds)

    races = [output([harness, "flat", data / "rows"]) for _ in range(rounds)]
    print("\n| shuffled | loader | peer |\n|---|---:|---:|")
    for view in ["padded", "packed"]:
        ours, flat = (
            statistics.median(r[view][side] for r in races) for side in ["loader", "flat"]
        )
        print(f"| {view}, ns an example | {ours:,.0f} | {flat:,.0f} |")
        targets.append(Target(f"shuffled {view} batches over a flat Vec's", ours / flat, 1.5))
    cold = output([harness, "cold", data / "rows"])
    print(f"| cold, µs a row | {cold['loader']:.0f} | {cold['row_by_row']:.0f} |")

    print("\n| export of the 5-grams | seconds | busy cores | peak MB |\n|---|---:|---:|---:|")
    for threads in [[], ["--threads=1"]]:
        export: Command = [SHARDC, "export", data / "grams", "--view", GRAMS, *threads, "-qo"]
        runs = sorted((measure(export, work / "export") for _ in range(5)), key=lambda r: r.seconds)
        label, run = "one thread" if threads else "all cores", runs[2]
        print(f"| {label} | {run.seconds:.2f} | {run.cores:.2f} | {run.megabytes:.0f} |")
    return targets
