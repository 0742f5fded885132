"""Writes a dataset of each kind, and loader states with the batches that follow them.

    target/venv/bin/python tests/stored/make.py tests/stored/N

Run it once for each format version N. What it wrote is never changed, and nor are its inputs:
tests/python/test_stored.py holds every later release against them.
"""

import json
import subprocess
import sys
from pathlib import Path

import shardc

COMMANDS = {
    "text": "compile text ../inputs/harbour.txt --split valid=../inputs/valid.txt --normalize lower"
    " --tree --on-error skip --shard-size 300",
    "tokens": "compile text ../inputs/harbour.txt --tokenizer ../inputs/tokenizer.json",
    "labels": "compile labels ../inputs/reviews.csv --keep id --embeddings ../inputs/vectors.txt",
    "conllu": "compile conllu ../inputs/treebank.conllu",
    "lattice": "compile lattice ../inputs/lattices.ark --keys hash",
    "index": "compile lattice ../inputs/lattices.ark --index-only",
    "recordio": "compile recordio ../inputs/samples.recordio --columns ids,label,weight",
    "table": "compile table ../inputs/table.parquet",
    "export": "export text --view padded:max_len=12",
    "compressed": "export text --view ngram:n=3 --compress zstd",
}


def loaders(folder):
    """By name: a view of the datasets in `folder`, and the settings of a loader."""
    data = {name: shardc.open(folder / name) for name in COMMANDS}
    train, valid = data["text"]["train"], data["text"]["valid"]
    pairs = train[:2].skipgram(window=2, negatives=2, subsample=0.01, paths=True)
    return {
        "padded": (train.padded(), {}),
        "buckets": (train.seq(), {"bucket": 4}),
        "blocks": (valid.ngram(3), {"shuffle": "block", "block_size": 2}),
        "packed": (train.packed(16, tail="pad"), {}),
        "select": (pairs, {}),
        "concat": (shardc.concat([valid, train]).rows(), {}),
        "mix": (shardc.mix([(train.padded(4), 0.7), (valid.padded(4), 0.3)], 9), {}),
        "template": (data["tokens"]["train"].padded(6), {}),
        "embedded": (data["labels"]["train"].embedded(3), {}),
        "export": (data["export"]["train"].rows(), {}),
    }


def batches(loader):
    return [{name: array.tolist() for name, array in batch.items()} for batch in loader]


def compile_all(folder):
    folder.mkdir()
    for name, command in COMMANDS.items():
        arguments = [*command.split(), "--quiet", "-o", name]
        subprocess.run([sys.executable, "-m", "shardc", *arguments], cwd=folder, check=True)
    for cached in [*folder.glob("*/.stamp"), *folder.glob("*/.pieces")]:
        cached.unlink()


def save_states(folder):
    (folder / "states").mkdir()
    for name, (view, settings) in loaders(folder).items():
        loader = view.loader(batch_size=2, seed=7, epoch=3, **settings)
        saved = {"state": loader.state(1), "rest": batches(loader)[1:]}
        (folder / f"states/{name}.json").write_text(json.dumps(saved) + "\n")


if __name__ == "__main__":
    compile_all(Path(sys.argv[1]))
    save_states(Path(sys.argv[1]))
