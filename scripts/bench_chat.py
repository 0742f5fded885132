"""Times `compile chat` against `datasets.map`, and the packing of whole rows, for `bench.py`."""

import importlib.util
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

from bench_tokens import cells, fetch, median
from measuring import ROOT, SHARDC, Command, Run, Target, measure, output

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATS, PACKED_ROWS, WINDOW = 100_000, 10_000_000, 2048


def make_chats(corpus: Path, path: Path) -> None:
    """Cuts the corpus into chats of one to four exchanges, with log-normal lengths."""
    rng = random.Random(0)
    files = itertools.cycle(sorted(corpus.glob("*.txt")))
    words = (word for file in files for line in file.open() for word in line.split())
    with path.open("w") as out:
        for _ in range(CHATS):
            messages = []
            for role, log_words in [("user", 3.0), ("assistant", 4.3)] * rng.choice([1, 1, 2, 4]):
                text = " ".join(
                    itertools.islice(words, 1 + int(rng.lognormvariate(log_words, 0.8)))
                )
                messages.append({"role": role, "content": text})
            print(json.dumps({"messages": messages}), file=out)


def write_rows(chats: str, out: str) -> None:
    """Writes ten million rows of zeros, with lengths drawn from those of the compiled chats."""
    import numpy as np
    import pyarrow as pa  # type: ignore[import-untyped]
    import pyarrow.parquet as pq  # type: ignore[import-untyped]

    import shardc

    lengths, rng = shardc.open(chats)["train"].lengths, np.random.default_rng(0)
    with pq.ParquetWriter(out, pa.schema({"ids": pa.list_(pa.int32())})) as writer:
        for _ in range(PACKED_ROWS // 50_000):
            offsets = np.cumsum([0, *rng.choice(lengths, 50_000)], dtype=np.int32)
            writer.write(
                pa.table({"ids": pa.ListArray.from_arrays(offsets, np.zeros(offsets[-1], "i4"))})
            )


def bench_chat(corpus: Path, work: Path, rounds: int) -> list[Target]:
    for name in ["tokenizer_config.json", "tokenizer.json"]:
        file = fetch(MODEL, name)
    tokenizer = Path(file).parent
    trl = importlib.util.find_spec("trl")
    assert trl and trl.origin
    make_chats(corpus, chats := work / "chats.jsonl")
    targets, out = [], work / "out"
    print(f"\n| template, {chats.stat().st_size / 1e6:.0f} MB | job | seconds (range) | peak MB |")
    print("|---|---|---:|---:|")
    for name in ["qwen3", "smollm2"]:
        template = Path(trl.origin).with_name("chat_templates") / f"{name}.jinja"
        peer: Command = [sys.executable, ROOT / "scripts/chat_peer.py", tokenizer, template, chats]
        flags: Command = ["--tokenizer", tokenizer, "--template", template, "--quiet", "-o"]
        jobs = {
            "datasets, threads": [*peer, "0"],
            "datasets, processes": [*peer, str(len(os.sched_getaffinity(0)))],
            "shardc": [SHARDC, "compile", "chat", chats, *flags],
        }
        runs: dict[str, list[Run]] = {job: [] for job in jobs}
        for _, (job, command) in itertools.product(range(rounds), jobs.items()):
            runs[job].append(measure(command, out))
        # The corpus spells `<filename>`, which the peer encodes as that special token.
        measure([SHARDC, "compile", "chat", chats, "--parse-specials", *flags], out)
        tokens = output([SHARDC, "inspect", out, "--json"])["splits"]["train"]["tokens"]
        for run in runs["datasets, threads"] + runs["datasets, processes"]:
            run.seconds = json.loads(run.output)["seconds"]
            if json.loads(run.output)["tokens"] != tokens:
                sys.exit(f"datasets does not find the {tokens} tokens that shardc does")
        for job in jobs:
            print(f"| {name} | {job} | {cells(runs[job])} |", flush=True)
        ours = runs.pop("shardc")
        ratio = min(map(median, runs.values())) / median(ours)
        targets.append(Target(f"{name}: speed over datasets.map", ratio, 10, at_least=True))
        targets.append(Target(f"{name}: peak MB", max(run.megabytes for run in ours), 300))

    inspect: Command = [SHARDC, "inspect", out, "--json", "--view", f"packed:length={WINDOW}"]
    padding = output(inspect)["splits"]["train"]["view"]["padding_share"]
    targets.append(Target("whole chats: percent of windows filled", 100 - 100 * padding, 99, True))

    # Another process writes the rows, because a child's peak memory includes its parent's.
    subprocess.run([sys.executable, __file__, out, work / "rows.parquet"], check=True)
    flags = ["--tokenizer", tokenizer, "--quiet", "-o", work / "rows"]
    subprocess.run([SHARDC, "compile", "table", work / "rows.parquet", *flags], check=True)
    view = f"packed:length={WINDOW},whole=true"
    packing: Command = ["sh", "-c", '"$0" head "$1" -n 1 --view "$2"', SHARDC, work / "rows", view]
    packs = [measure(packing, out) for _ in range(rounds)]
    shutil.rmtree(work / "rows")
    targets.append(Target("packing ten million rows: seconds", median(packs), 5))
    targets.append(
        Target("packing ten million rows: peak MB", max(r.megabytes for r in packs), 200)
    )
    return targets


if __name__ == "__main__":
    write_rows(*sys.argv[1:])
