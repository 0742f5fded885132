#!/usr/bin/env python3
"""Tries the release build on what is too slow or large for the tests: kills, a full disk, sizes.

Run it with target/venv/bin/python, after scripts/install. It needs 8 GB of disk, and ends at the
first failed check.
"""

import argparse
import gzip
import hashlib
import json
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.parquet as pq  # type: ignore[import-untyped]
from measuring import ROOT, SHARDC, TARGET, Command

import shardc

KILLS = 500
SHARDS = 10_000
EPOCH = """import shardc, sys
loader = shardc.open(sys.argv[1])["train"].rows().loader(batch_size=64, shuffle=True)
print(len({int(index) for batch in loader for index in batch["index"]}))"""


def expect(holds: bool, what: object) -> None:
    if not holds:
        sys.exit(f"broken: {what}")


def run(command: Command, limit: str = "") -> subprocess.CompletedProcess[str]:
    """Runs `command`, under `ulimit` with the arguments `limit` if there are any."""
    script = f'ulimit {limit}; exec "$@"' if limit else 'exec "$@"'
    return subprocess.run(["sh", "-c", script, "-", *command], capture_output=True, text=True)


def ok(command: Command, limit: str = "") -> str:
    done = run(command, limit)
    expect(done.returncode == 0, done)
    return done.stdout


def compiling(source: Path, out: Path, *flags: str) -> Command:
    return [SHARDC, "compile", "text", source, "-o", out, *flags]


def text(seed: int, lines: int) -> str:
    rng = random.Random(seed)
    rows = ([f"w{int(rng.paretovariate(0.4))}" for _ in range(12)] for _ in range(lines))
    return "".join(" ".join(row) + "\n" for row in rows)


def contents(dataset: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(dataset.rglob("[!.]*")):
        digest.update(bytes(file.relative_to(dataset)))
        digest.update(file.read_bytes() if file.is_file() else b"")
    return digest.hexdigest()


def kills(work: Path) -> str:
    """Kills builds that replace one dataset by another. Each starts from what the last one left."""
    out, rng, calls, known = work / "top/out", random.Random(0), [], []
    for seed in range(2):
        (work / str(seed)).write_text(text(seed, 50_000))
        calls.append(compiling(work / str(seed), out, "--shard-size=200kB"))
        start = time.perf_counter()
        ok(calls[seed])
        seconds = time.perf_counter() - start
        known.append(contents(out))
    ends: Counter[str] = Counter()
    while ends.total() < KILLS:
        old = known.index(contents(out))
        left = set(out.parent.glob(".shardc-out/build-*"))
        how = rng.choice([signal.SIGKILL] * 3 + [signal.SIGINT])
        with subprocess.Popen(
            calls[1 - old],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as build:
            time.sleep(rng.uniform(0, 1.2 * seconds))
            build.send_signal(how)
        now = contents(out)
        expect(now in known and build.returncode in (0, -how), f"a torn dataset after {how.name}")
        still = set(out.parent.glob(".shardc-out/build-*"))
        expect(len(still) <= 1 and (how == signal.SIGKILL or still <= left), f"{still} is left")
        if build.returncode != 0:
            ends[f"{how.name}, {'old' if now == known[old] else 'new'}"] += 1
    # A call that is up to date keeps the finished pieces of the other call, so both must run.
    for call in calls:
        ok(call)
    expect(list(out.parent.iterdir()) == [out], "something is left")
    return f"{KILLS} builds were cut off, and left a whole dataset: {dict(sorted(ends.items()))}"


def full(work: Path) -> str:
    """Builds on a tmpfs of every size, from too small for anything to large enough."""
    disk, old, new = work / "disk", work / "old.txt", work / "new.txt"
    disk.mkdir()
    old.write_text(text(0, 1000))
    new.write_text(text(1, 5000))
    if run(["mount", "-t", "tmpfs", "tmpfs", disk]).returncode != 0:
        sys.exit("cannot mount a tmpfs. Run this part as root, or under `unshare -rm`")
    try:
        ok(compiling(old, disk / "out"))
        before, failures = contents(disk / "out"), 0
        used = shutil.disk_usage(disk).used
        while True:
            # Each failed build keeps a journal of one page, so the disk must grow by more.
            size = used + 4 * 4096 * failures
            ok(["mount", "-o", f"remount,size={size}", disk])
            expect("up to date" in ok(compiling(old, disk / "out")), "a full disk is not usable")
            done = run(compiling(new, disk / "out", "--shard-size=50kB"))
            is_tidy = list(disk.iterdir()) == [disk / "out"]
            expect(is_tidy or "are kept" in done.stderr, "something is left without a word")
            if done.returncode == 0:
                break
            expect(done.returncode == 1 and "Free some space" in done.stderr, done)
            expect(contents(disk / "out") == before, "the old dataset has changed")
            failures += 1
        ok([SHARDC, "verify", disk / "out"])
    finally:
        ok(["umount", disk])
    return f"{failures} full disks each gave an error and left the old dataset"


def large(work: Path) -> str:
    """Compiles 3 GiB in one file, and checks that every reader gives the last row."""
    block, last = text(0, 100_000).encode(), ["the", "very", "last", "row"]
    copies = (3 << 30) // len(block) + 1
    with (work / "text").open("wb") as file:
        file.writelines([block] * copies + [" ".join(last).encode()])
    ok(compiling(work / "text", work / "out"))
    ok([SHARDC, "verify", work / "out"])
    data, rows = shardc.open(work / "out"), copies * 100_000 + 1
    shards, ids = sorted((work / "out/train").iterdir()), [data.vocab.id(word) for word in last]
    query = f"select ids, line from read_parquet(?) where row = {rows - 1}"
    found = [
        (data["train"][-1]["ids"].tolist(), len(data["train"])),
        tuple(pq.read_table(shards[-1], columns=["ids", "line"])[-1:].to_pylist()[0].values()),
        pl.scan_parquet(shards).select("ids", "line").tail(1).collect().row(0),
        duckdb.execute(query, [list(map(str, shards))]).fetchone(),
    ]
    expect(found == [(ids, rows)] * 4, found)
    return f"3 GiB gave {rows:,} rows in {len(shards)} shards, and four readers find the last"


def shards(work: Path) -> str:
    (work / "text").write_text("".join(f"{number:07}\n" for number in range(SHARDS)))
    build, few = compiling(work / "text", work / "out", "--shard-size=8"), "-n 256"
    ok(build, few)
    expect("up to date" in ok(build, few), "it is built again")
    ok([*build, "--force"], few)
    ok([SHARDC, "verify", work / "out"], few)
    ok([SHARDC, "export", work / "out", "--view=ngram:n=2", "-o", work / "grams"], few)
    ok([SHARDC, "compile", "table", work / "out", "-o", work / "table"], few)
    summary = json.loads(ok([SHARDC, "inspect", work / "out", "--json"], few))
    expect(summary["splits"]["train"]["shards"] == SHARDS, summary["splits"])
    expect(int(ok([sys.executable, "-c", EPOCH, work / "out"], few)) == SHARDS, "rows are lost")
    return f"{SHARDS:,} shards were built, replaced, verified, exported and shuffled with {few}"


def rows(work: Path) -> str:
    """Tries a row of 8 GiB, in a file that unpacks at a ratio within the limit."""
    (work / "row").write_bytes(gzip.compress(b"a b " * (1 << 16)) * (1 << 15))
    results = []
    for memory, says in [(2_000_000, "limit of 1 GiB"), (800_000, "allow more memory")]:
        start = time.perf_counter()
        done = run(compiling(work / "row", work / "out", "--threads=2"), f"-v {memory}")
        expect(done.returncode == 1 and says in done.stderr, done)
        results.append(f"{time.perf_counter() - start:.1f} s under -v {memory}")
    return f"a row of 8 GiB was refused in {', and in '.join(results)}"


def main() -> None:
    parts: list[Callable[[Path], str]] = [kills, full, large, shards, rows]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[part.__name__ for part in parts], help="run one part")
    only = parser.parse_args().only
    subprocess.run(["cargo", "build", "--locked", "--release"], cwd=ROOT, check=True)
    for part in parts:
        if only in (None, part.__name__):
            with tempfile.TemporaryDirectory(dir=TARGET) as folder:
                print(f"{part.__name__}: {part(Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
