"""Times builds on Spark (against Spark SQL), builds that spill, and builds that reuse pieces."""

import filecmp
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from measuring import ROOT, SHARDC, Command, Run, Target, measure, spread

# With ten copies of the corpus, this keeps the words that occur five times in one copy.
MIN_COUNT = 50
# The SQL has no special but the unknown word.
NO_MARKERS = dict.fromkeys(["start", "end", "pad"])
WORDS = 50_000_000
THREADS, PROCESSES = "local[2]", "local-cluster[2,1,1024]"
ON_SPARK = [sys.executable, str(ROOT / "scripts/spark_jobs.py")]


def compiling(source: Path, *flags: str | Path) -> Command:
    return [SHARDC, "compile", "text", source, "--quiet", *flags, "-o"]


def on_spark(job: str, master: str, source: Path, out: Path) -> Any:
    small = out.with_name("small")
    with min((out.parent / "ten/0").iterdir()).open("rb") as file:
        small.write_bytes(b"".join(file.readlines(3_000_000)))
    said = measure([*ON_SPARK, job, master, small, source], out).output
    return json.loads(said.splitlines()[-1])


def expect_same(one: Path, other: Path) -> None:
    """Compares two datasets by their manifests, which have the checksum of every file."""
    subprocess.run([SHARDC, "verify", other], check=True, stdout=subprocess.DEVNULL)
    if not filecmp.cmp(one / "manifest.json", other / "manifest.json", shallow=False):
        sys.exit(f"{one} and {other} differ")


def megabytes(folder: Path) -> float:
    """Returns the size of `folder`, in which files may be created and deleted meanwhile."""
    said = subprocess.run(["du", "-sk", folder], capture_output=True, text=True).stdout
    return int(said.split()[0]) * 1024 / 1e6 if said else 0


def disk(command: Command, out: Path) -> str:
    """Reports a build's peak and final disk usage."""
    shutil.rmtree(out, ignore_errors=True)
    peak = 0.0
    with subprocess.Popen([*command, out]) as build:
        while build.poll() is None:
            peak = max(peak, megabytes(out.with_name(f".shardc-{out.name}")))
            time.sleep(0.02)
    return f"{peak:,.0f} MB of disk at most, and {megabytes(out):,.0f} MB in the end"


def print_times(seconds: dict[str, list[float]]) -> dict[str, float]:
    print("\n| job | seconds (range) |\n|---|---:|")
    for job, values in seconds.items():
        print(f"| {job} | {spread(values, 1)} |")
    return {job: statistics.median(values) for job, values in seconds.items()}


def bench_spark(work: Path, rounds: int) -> list[Target]:
    ten, local, out = work / "ten", work / "local", work / "out"
    specials = (f"--special={role}=" for role in NO_MARKERS)
    build = compiling(ten, f"--min-count={MIN_COUNT}", *specials)
    seconds: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        seconds["local"].append(measure(build, local).seconds)
        for master in [THREADS, PROCESSES]:
            result = on_spark("shardc", master, ten, out)
            seconds[f"shardc on {master}"].append(result["seconds"])
            expect_same(local, out)
    for form in ["join", "map"]:
        peer = on_spark(form, THREADS, ten, out)
        seconds[f"SQL, {form}"].append(peer["seconds"])
        if peer["totals"] != result["totals"]:
            sys.exit(f"SQL gives {peer}, and shardc {result}")
    median = print_times(seconds)
    ours, sql = median[f"shardc on {PROCESSES}"], min(median["SQL, join"], median["SQL, map"])
    print(f"\nOn {PROCESSES} it takes {ours / median['local']:.2f} of the local build's time.")
    print(f"That has {disk(build, out)}, for {megabytes(ten):,.0f} MB of text.")
    return [Target("2 GB on Spark: speed over Spark SQL", sql / ours, 5, at_least=True)]


def bench_memory(work: Path, rounds: int) -> list[Target]:
    words, free, out = work / "words", work / "free", work / "out"
    with words.open("w") as file:
        file.write("common " * MIN_COUNT + "\n")
        # An odd factor gives each number another residue.
        for first in range(0, WORDS, 10):
            numbers = (number * 0x9E3779B97F % (1 << 40) for number in range(first, first + 10))
            file.write(" ".join(f"{number:010x}" for number in numbers) + "\n")
    limited = compiling(words, "--memory=512MiB")
    runs: dict[str, list[Run]] = defaultdict(list)
    for _ in range(rounds):
        runs["no limit"].append(measure(compiling(words, "--memory=100GiB"), free))
        runs["--memory 512MiB"].append(measure(limited, out))
        expect_same(free, out)
    peak = {job: max(run.megabytes for run in runs[job]) for job in runs}
    print("\n| job | seconds (range) | peak MB |\n|---|---:|---:|")
    for job in runs:
        print(f"| {job} | {spread([run.seconds for run in runs[job]], 1)} | {peak[job]:.0f} |")
    print(f"\nWith the limit it has {disk(limited, out)}, for {megabytes(words):,.0f} MB of text.")
    times = [on_spark("shardc", PROCESSES, words, out)["seconds"] for _ in range(rounds)]
    print(f"On {PROCESSES}, where all words but one are cut, it takes {spread(times, 1)} s.")
    return [Target("50 million words under 512 MiB: peak MB", peak["--memory 512MiB"], 1000)]


def bench_append(work: Path, rounds: int) -> None:
    """Times adding a tenth copy to a dataset of nine that already has the whole vocabulary."""
    ten, fresh, out = work / "ten", work / "fresh", work / "out"
    measure(compiling(ten / "0", "--min-count=5"), work / "vocab")
    build = compiling(ten, "--vocab", work / "vocab")
    seconds: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        (ten / "9").rename(work / "last")
        measure(build, out)
        (work / "last").rename(ten / "9")
        os.sync()
        start = time.perf_counter()
        subprocess.run([*build, out], check=True)
        seconds["the tenth copy added"].append(time.perf_counter() - start)
        seconds["all ten, afresh"].append(measure(build, fresh).seconds)
        expect_same(fresh, out)
    print_times(seconds)


def bench_scale(work: Path, rounds: int) -> list[Target]:
    subprocess.run([ROOT / "scripts/install", "--release"], check=True, stdout=sys.stderr)
    targets = bench_spark(work, rounds) + bench_memory(work, rounds)
    bench_append(work, rounds)
    return targets
