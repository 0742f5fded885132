#!/usr/bin/env python3
"""Times `shardc compile`, the reader and the loader against their peers (other tools).

Run it with target/venv/bin/python, which has the peers' packages. It prints Markdown, and exits
with status 1 if a target is missed. docs/benchmarks.md has the method.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from bench_archives import bench_archives
from bench_buckets import bench_buckets
from bench_cache import bench_cache
from bench_chat import bench_chat
from bench_labels import bench_labels
from bench_loader import bench_loader
from bench_pretraining import bench_pretraining
from bench_python import bench_python
from bench_records import bench_records
from bench_scale import bench_scale
from bench_tokens import bench_tokens
from chart import draw
from compile_peers import PEERS
from measuring import ROOT, SHARDC, TARGET, Command, Run, Target, make_inputs, measure, plain_copy

PEER_SCRIPT = ROOT / "scripts/compile_peers.py"
PARTS = [
    "compile",
    "cache",
    "loader",
    "labels",
    "records",
    "archives",
    "tokens",
    "chat",
    "python",
    "pretraining",
    "scale",
    "buckets",
]


def bench_compile(corpus: Path, work: Path, rounds: int) -> list[Target]:
    def shardc(source: Path, *flags: str) -> Command:
        return [SHARDC, "compile", "text", source, "--min-count=5", "--quiet", *flags, "-o"]

    jobs: dict[str, Command] = {
        **{peer: [sys.executable, PEER_SCRIPT, peer, corpus] for peer in PEERS},
        "cp and sync": plain_copy(corpus),
        "shardc, ten copies": shardc(work / "ten"),
        "shardc, as one file": shardc(work / "file"),
        "shardc, one thread": shardc(corpus, "--threads=1"),
        "shardc, one line of 100 MB": shardc(work / "line"),
        "shardc": shardc(corpus),
    }
    runs: dict[str, list[Run]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, command in jobs.items():
            runs[name].append(measure(command, work / "out"))

    vocab = json.loads((work / "out/manifest.json").read_text())["tables"]["vocab"]
    words = vocab["file"]["rows"] - len(vocab["specials"])
    if any(json.loads(runs[peer][0].output)["words"] != words for peer in PEERS):
        sys.exit(f"the peers do not find the {words} words that shardc does")

    seconds = {name: statistics.median(run.seconds for run in runs[name]) for name in jobs}
    peak = {name: max(run.megabytes for run in runs[name]) for name in jobs}
    print("| job | seconds (range) | busy cores | peak MB |\n|---|---:|---:|---:|")
    for name in jobs:
        times = sorted(run.seconds for run in runs[name])
        cores = statistics.median(run.cores for run in runs[name])
        spread = f"{times[0]:.2f}-{times[-1]:.2f}"
        print(f"| {name} | {seconds[name]:.2f} ({spread}) | {cores:.2f} | {peak[name]:.0f} |")
    fastest = min(seconds[peer] for peer in PEERS)
    megabytes = sum(file.stat().st_size for file in corpus.glob("*.txt")) / 1e6
    rates = {name: megabytes / seconds[name] for name in ["shardc", *PEERS]}
    return [
        Target("speed over the faster peer", fastest / seconds["shardc"], 12, True, rates),
        Target(
            "two threads over one", seconds["shardc, one thread"] / seconds["shardc"], 1.8, True
        ),
        Target("peak MB", peak["shardc"], 500),
        Target(
            "time of ten copies over one", seconds["shardc, ten copies"] / seconds["shardc"], 11
        ),
        Target("memory of ten copies over one", peak["shardc, ten copies"] / peak["shardc"], 1.3),
    ]


def bench_reader(dataset: Path, work: Path) -> list[Target]:
    home = work / "criterion"
    env = os.environ | {"SHARDC_BENCH_DATASET": str(dataset), "CRITERION_HOME": str(home)}
    command = ["cargo", "bench", "--locked", "--bench", "reader"]
    subprocess.run(command, cwd=ROOT, env=env, check=True, stdout=sys.stderr)
    rounds: dict[str, list[float]] = {}
    for result in sorted(home.glob("**/new")):
        about = json.loads((result / "benchmark.json").read_text())
        median = json.loads((result / "estimates.json").read_text())["median"]["point_estimate"]
        name = f"{about['group_id']}/{about['function_id']}"
        rounds.setdefault(name, []).append(median / (about["throughput"] or {}).get("Elements", 1))
    nanoseconds = {name: statistics.median(values) for name, values in rounds.items()}
    print("\n| reader | ns |\n|---|---:|")
    for name, value in nanoseconds.items():
        print(f"| {name} | {value:,.0f} |")
    row = nanoseconds["random_row/reader"] / nanoseconds["random_row/flat_vec"]
    opening = nanoseconds["open/alone_4000000"] / nanoseconds["open/alone_1000"]
    return [
        Target("a random row over one from a flat Vec", row, 1.5),
        Target("opening 4,000,000 rows over 1,000", opening, 1.25),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder that make_corpus.py was given")

    parser.add_argument(
        "--rounds",
        type=int,
        default=7,
        help="runs of a job; some parts take half or twice as many (7)",
    )
    parser.add_argument("--only", choices=PARTS, help="run one part")
    parser.add_argument(
        "--chart",
        type=Path,
        default=TARGET / "speed.svg",
        help="where a run of all parts draws its chart (target/speed.svg)",
    )
    args = parser.parse_args()

    subprocess.run(["cargo", "build", "--locked", "--release"], cwd=ROOT, check=True)
    # Avoid /tmp: it may be a tmpfs, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=TARGET) as folder:
        work = Path(folder)
        parts, targets = [args.only] if args.only else PARTS, []
        if {"compile", "loader", "scale"} & set(parts):
            make_inputs(args.corpus, work)
        if "compile" in parts:
            targets += bench_compile(args.corpus, work, args.rounds)
            targets += bench_reader(work / "out", work)
        if "cache" in parts:
            targets += bench_cache(args.corpus, work, 2 * args.rounds + 1)
        if "loader" in parts:
            targets += bench_loader(args.corpus, work, (args.rounds + 1) // 2)
        if "labels" in parts:
            targets += bench_labels(args.corpus, work, (args.rounds + 1) // 2)
        if "records" in parts:
            targets += bench_records(args.corpus, work, args.rounds)
        if "archives" in parts:
            targets += bench_archives(work, args.rounds)
        if "tokens" in parts:
            targets += bench_tokens(args.corpus, work, args.rounds)
        if "chat" in parts:
            targets += bench_chat(args.corpus, work, (args.rounds + 1) // 2)
        if "python" in parts:
            targets += bench_python(args.corpus, work, 2 * args.rounds + 1)
        if "pretraining" in parts:
            targets += bench_pretraining(args.corpus, work, args.rounds)
        if "scale" in parts:
            targets += bench_scale(work, (args.rounds + 1) // 2)
        if "buckets" in parts:
            targets += bench_buckets(args.corpus, work, (args.rounds + 1) // 2)
    print("\n| measure | result | target | |\n|---|---:|---:|---|")
    for target in targets:
        bound = f"{'at least' if target.at_least else 'at most'} {target.bound}"
        verdict = "met" if target.met() else "MISSED"
        print(f"| {target.what} | {target.value:.2f} | {bound} | {verdict} |")
    if not args.only:
        draw([target.rates for target in targets if target.rates], args.chart)
    return 0 if all(target.met() for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
