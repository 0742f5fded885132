"""Times labels, vectors and `embedded` against Python, gensim and NumPy, for `bench.py`."""

import json
import math
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from measuring import ROOT, SHARDC, Command, Target, build_harness, measure, output, spread

PEER: Command = [sys.executable, ROOT / "scripts/opennlp_readers.py"]
WIDTHS = [50, 300]


def summary(dataset: Path) -> dict[str, Any]:
    found = output([SHARDC, "inspect", dataset, "--json"])
    return {**found["splits"]["train"], "words": found["vocab_size"] - len(found["specials"])}


def race(what: str, ours: Command, peer: Command, out: Path, rounds: int) -> float:
    """Prints a line, and returns how many times as fast shardc is."""
    peer_seconds: list[float] = []
    runs = []
    for _ in range(rounds):
        theirs = measure([*PEER, *peer], out)
        result = json.loads(theirs.output)
        peer_seconds.append(result.pop("seconds", theirs.seconds))
        runs.append(measure([SHARDC, "compile", *ours, "--quiet", "-o"], out))
        if not result.items() <= summary(out).items():
            sys.exit(f"{what}: the peer finds {result}, and shardc {summary(out)}")
    seconds, peak = [run.seconds for run in runs], max(run.megabytes for run in runs)
    print(f"| {what} | {spread(seconds, 2)} | {spread(peer_seconds, 2)} | {peak:.0f} |")
    return statistics.median(peer_seconds) / statistics.median(seconds)


def race_batches(harness: str, work: Path, width: int, rounds: int) -> float:
    reviews, vectors, dataset = work / "reviews", work / f"{width}d", work / "embedded"
    flags: Command = ["--preset=opennlp", "--embeddings", vectors, "-qo", dataset]
    subprocess.run([SHARDC, "compile", "labels", reviews, *flags], check=True)
    ours: list[float] = []
    theirs: list[float] = []
    for _ in range(rounds):
        peer, own = (
            output([*PEER, "batches", reviews, vectors]),
            output([harness, "embedded", dataset]),
        )
        if not math.isclose(peer["sum"], own["sum"], rel_tol=1e-6):
            sys.exit(f"the batches differ: {peer} and {own}")
        theirs.append(peer["seconds"] * 1e6 / peer["rows"])
        ours.append(own["seconds"] * 1e6 / own["rows"])
    print(f"| {width} numbers | {spread(ours, 1)} | {spread(theirs, 0)} |")
    return statistics.median(theirs) / statistics.median(ours)


def bench_labels(corpus: Path, work: Path, rounds: int) -> list[Target]:
    subprocess.run([sys.executable, ROOT / "scripts/make_reviews.py", corpus, work], check=True)
    harness, reviews, out = build_harness(), work / "reviews", work / "out"
    (work / "one").write_text("the\n")
    counted = ["--normalize=lower", "--tokenizer=space", "--min-count=5"]
    looked_up: Command = ["--preset=opennlp", "--embeddings", work / "50d"]
    jobs: list[tuple[str, Command, Command, int]] = [
        ("50,000 files, counted", ["labels", reviews, *counted], ["count", reviews], 4),
        (
            "50,000 files, looked up",
            ["labels", reviews, *looked_up],
            ["look-up", reviews, work / "50d"],
            4,
        ),
    ]
    for width in WIDTHS:
        vectors = work / f"{width}d"
        ours: Command = ["text", work / "one", "--embeddings", vectors]
        jobs.append((f"400,000 vectors of {width}", ours, ["gensim", vectors], 10))

    targets = []
    print("\n| job | shardc, seconds | peer, seconds | shardc, peak MB |\n|---|---:|---:|---:|")
    for what, ours, peer, bound in jobs:
        ratio = race(what, ours, peer, out, rounds)
        targets.append(Target(f"speed over the peer: {what}", ratio, bound, at_least=True))
    print("\n| embedded, µs a row | loader | NumPy |\n|---|---:|---:|")
    for width in WIDTHS:
        ratio = race_batches(harness, work, width, rounds)
        targets.append(
            Target(f"speed over NumPy: embedded, {width} numbers", ratio, 10, at_least=True)
        )
    return targets
