"""Times `compile speech`, its batches, and class folders of images, for `bench.py`."""

import random
import statistics
import subprocess
import sys
from pathlib import Path

from measuring import ROOT, SHARDC, Command, Target, measure, output, plain_copy, spread

READERS: Command = [sys.executable, ROOT / "scripts/speech_readers.py"]
FILES = 100_000


def race(what: str, ours: Command, peer: Command, out: Path, rounds: int) -> tuple[float, float]:
    """Prints a line. Returns shardc's time over the peer's, and its peak memory."""
    compiling = [SHARDC, "compile", *ours, "--quiet", "-o"]
    pairs = [(measure(peer, out), measure(compiling, out)) for _ in range(rounds)]
    theirs, own = ([run.seconds for run in runs] for runs in zip(*pairs, strict=True))
    peak = max(run.megabytes for _, run in pairs)
    print(f"| {what} | {spread(own, 2)} | {spread(theirs, 2)} | {peak:.0f} |")
    return statistics.median(own) / statistics.median(theirs), peak


def race_batches(what: str, folder: Path, dataset: Path, rounds: int) -> float:
    """Prints a line, and returns how many times as fast shardc is."""
    ours: list[float] = []
    theirs: list[float] = []
    for _ in range(rounds):
        peer, own = output([*READERS, "kaldi", folder]), output([*READERS, "shardc", dataset])
        if peer["sums"] != own["sums"]:
            sys.exit(f"the batches differ: {peer} and {own}")
        ours.append(own["microseconds"])
        theirs.append(peer["microseconds"])
    print(f"| {what} | {spread(ours, 1)} | {spread(theirs, 0)} |")
    return statistics.median(theirs) / statistics.median(ours)


def make_images(folder: Path) -> None:
    """Writes files of 1 to 20 kB, with random bytes, in 100 class folders."""
    rng = random.Random(0)
    for number in range(FILES):
        path = folder / f"class{number % 100}/{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(rng.randbytes(rng.randint(1000, 20_000)))


def speech(folder: Path) -> Command:
    return ["speech", folder, f"--join=ali={folder}/ali.scp"]


def bench_archives(work: Path, rounds: int) -> list[Target]:
    subprocess.run([ROOT / "scripts/install", "--release"], check=True, stdout=sys.stderr)
    out, images = work / "out", work / "images"
    for form in ["float", "compressed"]:
        subprocess.run([*READERS, form, work / form], check=True)
    make_images(images)
    tar: Command = ["sh", "-c", 'mkdir "$1" && tar cf "$1/a.tar" -C "$0" . && sync', images]

    print("\n| job | shardc, seconds | peer, seconds | shardc, peak MB |\n|---|---:|---:|---:|")
    features = work / "float"
    ratio, peak = race("1 GB of features", speech(features), plain_copy(features), out, rounds)
    targets = [Target("speech: time over cp and sync", ratio, 2), Target("speech: MB", peak, 400)]
    ratio, _ = race(f"{FILES:,} images", ["labels", images], tar, out, rounds)
    targets.append(Target("images: time over tar and sync", ratio, 2))

    print("\n| padded batches, µs an utterance | shardc | kaldi_native_io |\n|---|---:|---:|")
    for form in ["float", "compressed"]:
        subprocess.run([SHARDC, "compile", *speech(work / form), "-qo", out], check=True)
        ratio = race_batches(form, work / form, out, rounds)
        targets.append(Target(f"speed over kaldi_native_io: {form}", ratio, 10, at_least=True))
    return targets
