"""Times JSON Lines to GPT-2's ids against `tokenizers` and `datasets`, for `bench.py`."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from measuring import ROOT, SHARDC, Command, Run, Target, measure, output, spread

PEER: Command = [sys.executable, ROOT / "scripts/tokenizer_peers.py"]
# These run in separate processes, because a child's peak memory includes this process's.
FETCH = "import huggingface_hub as h; print(h.hf_hub_download(*__import__('sys').argv[1:]))"
COMPRESS = "import pyarrow as a, sys, shutil; shutil.copyfileobj(open(sys.argv[1], 'rb'), \
out := a.output_stream(sys.argv[2])); out.close()"
DOCUMENT_BYTES = 4096
PEERS = {
    "encode_batch, all at once": ["bare", "0"],
    "encode_batch, 1,000 at a time": ["bare", "1000"],
    "encode_batch, 250 at a time": ["bare", "250"],
    "datasets": ["datasets", "0"],
    "datasets, two processes": ["datasets", "2"],
}


def make_documents(corpus: Path, path: Path) -> int:
    """Joins lines into documents. Returns the bytes of their text."""
    total = 0
    with path.open("w", encoding="utf-8") as out:
        for file in sorted(corpus.glob("*.txt")):
            with file.open("rb") as lines:
                while text := b"".join(lines.readlines(DOCUMENT_BYTES)):
                    print(json.dumps({"text": text.decode()}, ensure_ascii=False), file=out)
                    total += len(text)
    return total


def bench_tokens(corpus: Path, work: Path, rounds: int) -> list[Target]:
    fetch = [sys.executable, "-c", FETCH, "openai-community/gpt2", "tokenizer.json"]
    tokenizer = subprocess.check_output(fetch, text=True).strip()
    os.environ["HF_DATASETS_OFFLINE"] = "1"
    documents, out, ten = work / "documents.jsonl", work / "out", work / "ten.jsonl"
    megabytes = make_documents(corpus, documents) / 1e6
    with ten.open("wb") as whole:
        for _ in range(10):
            with documents.open("rb") as one:
                shutil.copyfileobj(one, whole)
    for ending in ["gz", "zst"]:
        subprocess.run(
            [sys.executable, "-c", COMPRESS, documents, f"{documents}.{ending}"], check=True
        )

    def shardc(source: Path | str) -> Command:
        return [SHARDC, "compile", "text", source, "--tokenizer", tokenizer, "--quiet", "-o"]

    jobs: dict[str, Command] = {
        "shardc, ten copies in one file": shardc(ten),
        "shardc, from gzip": shardc(f"{documents}.gz"),
        "shardc, from zstd": shardc(f"{documents}.zst"),
        **{name: [*PEER, *job, tokenizer, documents] for name, job in reversed(PEERS.items())},
        "shardc": shardc(documents),
    }
    runs: dict[str, list[Run]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, command in jobs.items():
            runs[name].append(measure(command, out))
    ours = output([SHARDC, "inspect", out, "--json"])["splits"]["train"]
    for run in (run for name in PEERS for run in runs[name]):
        theirs = json.loads(run.output)
        run.seconds = theirs.pop("seconds")
        if not theirs.items() <= ours.items():
            sys.exit(f"a peer finds {theirs}, and shardc {ours}")

    rates, peaks = {}, {name: max(run.megabytes for run in runs[name]) for name in jobs}
    print(f"\n{megabytes:.0f} MB, {ours['rows']:,} documents, {ours['tokens']:,} tokens\n")
    print("| job | seconds (range) | MB/s | peak MB |\n|---|---:|---:|---:|")
    for name in reversed(jobs):
        seconds = [run.seconds for run in runs[name]]
        rates[name] = megabytes * (10 if "ten" in name else 1) / statistics.median(seconds)
        print(f"| {name} | {spread(seconds, 2)} | {rates[name]:.0f} | {peaks[name]:.0f} |")

    def over(peer: str) -> float:
        return rates["shardc"] / max(rate for name, rate in rates.items() if name.startswith(peer))

    peak = max(megabytes for name, megabytes in peaks.items() if name not in PEERS)
    return [
        Target("GPT-2: speed over bare encode_batch", over("encode_batch"), 0.7, at_least=True),
        Target("GPT-2: speed over datasets", over("datasets"), 1, at_least=True),
        Target("GPT-2: peak MB", peak, 500),
    ]
