"""Times JSON Lines to stored subword ids against gigatoken and tokie, for `bench.py`."""

import json
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from measuring import (
    ROOT,
    SHARDC,
    Command,
    Run,
    Target,
    make_documents,
    measure,
    output,
    spread,
)

PEER: Command = [sys.executable, ROOT / "scripts/tokenizer_peers.py"]


@dataclass
class Model:
    repository: str
    # The faster of the peers that can run it, and how many times as fast shardc should be.
    peer: str
    speed_target: float
    max_megabytes: float = 300


MODELS = {
    "GPT-2": Model("openai-community/gpt2", "gigatoken", 2),
    "BERT": Model("google-bert/bert-base-uncased", "tokie", 3),
    "T5": Model("google-t5/t5-small", "tokie", 3),
    "XLM-R": Model("FacebookAI/xlm-roberta-base", "tokie", 3, 500),
}


def fetch(repository: str, name: str = "tokenizer.json") -> str:
    """Downloads a model's file in another process, because a child's peak memory includes ours."""
    script = "import sys, huggingface_hub as h; print(h.hf_hub_download(*sys.argv[1:]))"
    command = [sys.executable, "-c", script, repository, name]
    return subprocess.check_output(command, text=True).strip()


def compile_command(documents: Path, tokenizer: str) -> Command:
    return [SHARDC, "compile", "text", documents, "--tokenizer", tokenizer, "--quiet", "-o"]


def race(peer: str, tokenizer: str, documents: Path, rounds: int) -> tuple[list[Run], list[Run]]:
    """Runs shardc and the peer in turns. Returns the runs of each."""
    out, ours, theirs = documents.with_name("out"), [], []
    for _ in range(rounds):
        theirs.append(measure([*PEER, peer, tokenizer, documents], out))
        theirs[-1].seconds = json.loads(theirs[-1].output)["seconds"]
        ours.append(measure(compile_command(documents, tokenizer), out))
    tokens = output([SHARDC, "inspect", out, "--json"])["splits"]["train"]["tokens"]
    found = json.loads(theirs[0].output)["tokens"]
    # tokie's ids are not quite those of `tokenizers`.
    if abs(found - tokens) > (0 if peer == "gigatoken" else tokens / 20):
        sys.exit(f"{peer} finds {found} tokens in {documents.name}, and shardc {tokens}")
    return ours, theirs


def median(runs: list[Run]) -> float:
    return statistics.median(run.seconds for run in runs)


def cells(runs: list[Run]) -> str:
    seconds = spread([run.seconds for run in runs], 2)
    return f"{seconds} | {max(run.megabytes for run in runs):.0f}"


def bench_tokens(corpus: Path, work: Path, rounds: int) -> list[Target]:
    prose = corpus.with_name(f"{corpus.name}-prose")
    texts = {
        "the corpus": sorted(corpus.glob("*.txt")),
        "English prose": [prose / "english.txt"],
        "other scripts": [prose / "other-scripts.txt"],
    }
    tokenizers = {}
    for name, model in MODELS.items():
        tokenizers[name] = fetch(model.repository)

    targets, documents = [], work / "documents.jsonl"
    print("\n| text | tokenizer | shardc: seconds (range) | peak MB | peer | peak MB | ratio |")
    print("|---|---|---:|---:|---:|---:|---:|")
    for text, files in reversed(texts.items()):
        megabytes = make_documents(files, documents) / 1e6
        for name, model in MODELS.items():
            ours, theirs = race(model.peer, tokenizers[name], documents, rounds)
            ratio = median(theirs) / median(ours)
            print(f"| {text}, {megabytes:.0f} MB | {name} | {cells(ours)} |", end=" ")
            print(f"{cells(theirs)} | {ratio:.1f} |", flush=True)
            if text != "the corpus":
                continue
            what = f"{name}: speed over {model.peer}"
            targets.append(Target(what, ratio, model.speed_target, at_least=True))
            if name in {"GPT-2", "BERT"}:
                rates = {"shardc": median(ours), model.peer: median(theirs)}
                targets[-1].rates = {tool: megabytes / time for tool, time in rates.items()}

    with (ten := work / "ten.jsonl").open("wb") as whole:
        for _ in range(10):
            with documents.open("rb") as one:
                shutil.copyfileobj(one, whole)
    print("\n| ten copies in one file | seconds | peak MB |\n|---|---:|---:|")
    for name, model in MODELS.items():
        run = measure(compile_command(ten, tokenizers[name]), work / "out")
        print(f"| {name} | {run.seconds:.1f} | {run.megabytes:.0f} |", flush=True)
        targets.append(Target(f"{name}: peak MB of ten copies", run.megabytes, model.max_megabytes))
    return targets
