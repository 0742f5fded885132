"""Times the check that a dataset is up to date, and `verify`, against a full build."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from measuring import SHARDC, Command, Target, spread


def milliseconds(command: Command, says: str) -> float:
    os.sync()
    start = time.perf_counter()
    said = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    if says not in said:
        sys.exit(f"{command} does not say {says!r}")
    return 1000 * (time.perf_counter() - start)


def bench_cache(corpus: Path, work: Path, rounds: int) -> list[Target]:
    out = work / "cached"
    build: Command = [SHARDC, "compile", "text", corpus, "--min-count=5", "-o", out]
    times: dict[str, list[float]] = {"build": [], "check": [], "unstamped": [], "verify": []}
    for _ in range(rounds):
        shutil.rmtree(out, ignore_errors=True)
        times["build"].append(milliseconds(build, "compiled"))
        times["check"].append(milliseconds(build, "up to date"))
        (out / ".stamp").unlink()
        times["unstamped"].append(milliseconds(build, "up to date"))
        times["verify"].append(milliseconds([SHARDC, "verify", out], "ok"))
    share = {
        job: statistics.median(times[job]) / statistics.median(times["build"]) for job in times
    }
    print("\n| job | ms (range) | of the build |\n|---|---:|---:|")
    for job, values in times.items():
        print(f"| {job} | {spread(values, 1)} | {share[job]:.3f} |")
    return [
        Target("the build over the up-to-date check", 1 / share["check"], 20, at_least=True),
        Target("verify over the build", share["verify"], 1),
    ]
