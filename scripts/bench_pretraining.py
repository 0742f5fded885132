"""Times token files against `cp`, and `filter` against datatrove and rensa, for `bench.py`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from bench_tokens import MODELS, fetch, median
from measuring import (
    ROOT,
    SHARDC,
    TARGET,
    Command,
    Run,
    Target,
    install_peers,
    make_documents,
    measure,
    output,
    plain_copy,
    spread,
)

MAKE: Command = [sys.executable, ROOT / "scripts/make_duplicates.py"]
PACKAGES = ["datatrove[processing]==0.10.1", "orjson==3.13.0", "rensa==0.5.0", "spacy==3.8.21"]
REMOVED = """import json, sys, pyarrow.parquet as pq
print(json.dumps(pq.read_table(sys.argv[1] + "/tables/removed.parquet")["row"].to_pylist()))"""
MEMORY_MB = 256


def race(jobs: dict[str, Command], out: Path, rounds: int) -> dict[str, list[Run]]:
    """Runs the jobs in turns, and prints a table. A job may print its own seconds."""
    runs: dict[str, list[Run]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, command in jobs.items():
            runs[name].append(run := measure(command, out))
            run.seconds = json.loads(run.output)["seconds"] if run.output else run.seconds
    print("\n| job | seconds (range) | peak MB |\n|---|---:|---:|")
    for name, own in runs.items():
        peak = max(run.megabytes for run in own)
        print(f"| {name} | {spread([run.seconds for run in own], 2)} | {peak:.0f} |")
    return runs


def shardc(*arguments: str | Path) -> Command:
    return [SHARDC, *arguments, "--quiet", "-o"]


def bench_token_files(corpus: Path, gpt2: str, work: Path, rounds: int) -> list[Target]:
    documents, out = work / "documents.jsonl", work / "out"
    make_documents(5 * sorted(corpus.glob("*.txt")), documents)
    measure(shardc("compile", "text", documents, "--tokenizer", gpt2), work / "web")
    documents.unlink()
    targets = []
    for name in ["megatron", "nanogpt", "llmc"]:
        export = shardc("export", work / "web", "--format", name)
        measure(export, files := work / "files")
        size = sum(file.stat().st_size for file in files.iterdir())
        jobs = {
            f"cp and sync of {size / 1e6:.0f} MB": plain_copy(files),
            f"{name}: export": export,
            f"{name}: import": shardc(
                "compile", "table", files, "--format", name, "--tokenizer", gpt2
            ),
        }
        (_, copy), *own = race(jobs, out, rounds).items()
        targets += [
            Target(f"{job} over cp and sync", median(r) / median(copy), 2) for job, r in own
        ]
    shutil.rmtree(work / "web")
    return targets


def bench_near(prose: Path, gpt2: str, work: Path, rounds: int) -> list[Target]:
    documents, crawl, web, out = (work / name for name in ["prose.jsonl", "crawl", "web", "out"])
    make_documents([prose], documents)
    subprocess.run([*MAKE, "crawl", documents, crawl], check=True)
    peer: Command = [
        install_peers(TARGET / "filter-peers", PACKAGES),
        ROOT / "scripts/dedup_peers.py",
    ]
    compiling = shardc("compile", "text", crawl, "--tokenizer", gpt2)
    measure(compiling, web)
    jobs: dict[str, Command] = {
        "datatrove": ["sh", "-c", '"$@" 2>/dev/null', "-", *peer, "datatrove", crawl],
        "rensa": [*peer, "rensa", crawl],
        "shardc compile": compiling,
        "shardc filter": shardc("filter", web, "--dedup=near"),
    }
    runs = race(jobs, out, rounds)
    counts = output([SHARDC, "inspect", out, "--json"])["splits"]["train"]
    kept = {name: json.loads(runs[name][0].output)["rows"] for name in ["datatrove", "rensa"]}
    calls = [json.loads(run.output)["calls"] for run in runs["rensa"]]
    megabytes = sum(file.stat().st_size for file in crawl.iterdir()) / 1e6
    print(f"\nrensa's own calls take {spread(calls, 2)} s. The documents are {megabytes:.0f} MB.")
    print(f"Of {counts['read']}, shardc keeps {counts['rows']}, and the peers {kept}.")

    measure(shardc("compile", "text", documents, "--tokenizer", gpt2), out)
    measure(shardc("filter", out, "--dedup=near", "--similarity=0.3"), web)
    subprocess.run([*MAKE, "planted", web, work / "planted.parquet"], check=True)
    measure(shardc("compile", "table", work / "planted.parquet"), web)
    measure(shardc("filter", web, "--dedup=near"), out)
    thirds = [row // 2000 for row in output([sys.executable, "-c", REMOVED, out])]
    own = median(runs["shardc filter"])
    return [
        Target("near: speed over datatrove", median(runs["datatrove"]) / own, 30, at_least=True),
        Target("near: speed over rensa", median(runs["rensa"]) / own, 1, at_least=True),
        Target("copies at 0.9 that go, %", thirds.count(1) / 20, 99, at_least=True),
        Target("copies at 0.5 that go", thirds.count(2), 0),
    ]


def bench_sizes(work: Path, rounds: int) -> list[Target]:
    def filtering(shape: list[int], *flags: str) -> Command:
        if not (dataset := work / "-".join(map(str, shape))).exists():
            subprocess.run([*MAKE, "repeated", work / "rows.parquet", *map(str, shape)], check=True)
            measure(shardc("compile", "table", work / "rows.parquet"), dataset)
        return shardc("filter", dataset, *flags)

    many, limit = [20_000_000, 20, 40_000_000, 0], f"--memory={MEMORY_MB}MB"
    jobs = {
        "100,000 copies": filtering([100_000, 200, 1, 0], "--dedup=near"),
        "a million copies": filtering([1_000_000, 200, 1, 0], "--dedup=near"),
        "100,000 edited copies": filtering([100_000, 200, 1, 1], "--dedup=near"),
        "a million edited copies": filtering([1_000_000, 200, 1, 1], "--dedup=near"),
        f"20 million rows, exact, {limit}": filtering(many, "--dedup=exact", limit),
        f"20 million rows, near, {limit}": filtering(many, "--dedup=near", limit),
    }
    runs = list(race(jobs, work / "out", rounds).values())
    peak = max(run.megabytes for own in runs[4:] for run in own)
    return [
        Target("ten times the copies: time", median(runs[1]) / median(runs[0]), 12),
        Target("ten times the edited copies: time", median(runs[3]) / median(runs[2]), 12),
        Target(f"20 million rows under {limit}: peak MB", peak, MEMORY_MB),
    ]


def bench_pretraining(corpus: Path, work: Path, rounds: int) -> list[Target]:
    gpt2 = fetch(MODELS["GPT-2"].repository)
    prose = corpus.with_name(f"{corpus.name}-prose") / "english.txt"
    (work := work / "pretraining").mkdir()
    targets = bench_token_files(corpus, gpt2, work, rounds)
    targets += bench_near(prose, gpt2, work, (rounds + 1) // 2)
    targets += bench_sizes(work, (rounds + 1) // 2)
    shutil.rmtree(work)
    return targets
