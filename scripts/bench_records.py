"""Times lattices against `cp`, keys against a `HashMap`, and RecordIO against `pickle`."""

import subprocess
import sys
from pathlib import Path
from statistics import median

from measuring import (
    ROOT,
    SHARDC,
    Command,
    Target,
    build_harness,
    measure,
    output,
    plain_copy,
    spread,
)

LATTICES = {
    "CNTK TOC, records of 100 kB": ("cntk", "index"),
    "Kaldi scp, records of 20 kB": ("kaldi", "index"),
    "Kaldi arks, records of 20 kB": ("kaldi", "*.archive"),
    "CNTK TOC, records of 1 kB": ("cntk-small", "index"),
}
SHARDS = {
    "5-grams, protocol 0": "grams-0",
    "5-grams, protocol 3": "grams-3",
    "reviews, protocol 0": "reviews-0",
    "reviews, protocol 3": "reviews-3",
}


def rows(dataset: Path) -> int:
    return int(output([SHARDC, "inspect", dataset, "--json"])["splits"]["train"]["rows"])


def race_lattices(what: str, folder: Path, given: str, out: Path, rounds: int) -> list[Target]:
    copy = plain_copy(folder)
    compile_: Command = [SHARDC, "compile", "lattice", folder / given, "--quiet", "-o"]
    copies, runs = [], []
    for _ in range(rounds):
        copies.append(measure(copy, out).seconds)
        runs.append(measure(compile_, out))
    with (folder / "index").open() as index:
        if rows(out) != sum(1 for _ in index):
            sys.exit(f"{what}: the dataset lacks records")
    seconds, peak = [run.seconds for run in runs], max(run.megabytes for run in runs)
    print(f"| {what} | {spread(seconds, 2)} | {spread(copies, 2)} | {peak:.0f} |")
    return [
        Target(f"time over cp and sync: {what}", median(seconds) / median(copies), 2),
        Target(f"peak MB: {what}", peak, 400),
    ]


def race_shards(what: str, folder: Path, out: Path, rounds: int) -> list[Target]:
    peers, runs = [], []
    for _ in range(rounds):
        peers.append(output([sys.executable, ROOT / "scripts/unpickle.py", folder]))
        runs.append(measure([SHARDC, "compile", "recordio", folder, "--quiet", "-o"], out))
    if rows(out) != peers[0]["rows"]:
        sys.exit(f"{what}: the peer finds {peers[0]['rows']} samples, and shardc {rows(out)}")
    seconds, peak = [run.seconds for run in runs], max(run.megabytes for run in runs)
    loads, whole = ([peer[key] for peer in peers] for key in ["loads", "all"])
    print(
        f"| {what} | {spread(seconds, 2)} | {spread(loads, 2)} | {spread(whole, 2)} | {peak:.0f} |"
    )
    return [
        Target(f"speed over {peer}: {what}", median(theirs) / median(seconds), 5, at_least=True)
        for peer, theirs in [("Python", whole), ("pickle.loads alone", loads)]
    ]


def bench_records(corpus: Path, work: Path, rounds: int) -> list[Target]:
    subprocess.run([sys.executable, ROOT / "scripts/make_records.py", corpus, work], check=True)
    harness, out, targets = build_harness("keys"), work / "out", []
    print("\n| 1 GB | shardc, seconds | cp and sync | shardc, peak MB |\n|---|---:|---:|---:|")
    for what, (folder, given) in LATTICES.items():
        targets += race_lattices(what, work / folder, given, out, rounds)

    # The last lattice dataset has over a million keys.
    keys = output([harness, out])
    print("\n| keys | find, ns | HashMap, ns | opening and one find, µs |\n|---:|---:|---:|---:|")
    print(f"| {keys['keys']} | {keys['find']:.0f} | {keys['hash_map']:.0f} | {keys['open']:.0f} |")
    targets.append(Target("a look-up over one in a HashMap", keys["find"] / keys["hash_map"], 3))

    print("\n| RecordIO | shardc, seconds | pickle.loads | with reading | shardc, peak MB |")
    print("|---|---:|---:|---:|---:|")
    for what, name in SHARDS.items():
        targets += race_shards(what, work / name, out, rounds)
    return targets
