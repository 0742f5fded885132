"""Writes a set of datasets, and loader states with the batches that follow them.

    target/venv/bin/python tests/stored/make.py tests/stored/SET

Each set was written once, by the shardc that its entry in SETS names. Add one for each new format
version, order version or required feature. What it wrote is never changed, and nor are its inputs:
tests/python/test_stored.py holds every later release against them.
"""

import json
import subprocess
import sys
from pathlib import Path

import shardc

KINDS = {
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


WORDS = "compile text ../inputs/harbour.txt --tokenizer ../inputs/tokenizer.json"
LISTS = {
    "tokens": WORDS,
    "bare": "compile table ../inputs/tagged.parquet --columns ids,labels,target --vocab tokens",
    "marked": "compile table ../inputs/tagged.parquet --columns ids=marked --vocab tokens",
}
FEATURES = LISTS | {
    "parsed": "compile text ../inputs/marked.txt --tokenizer ../inputs/tokenizer.json"
    " --parse-specials",
    # Large enough to have checksums of blocks.
    "blocks": "compile text" + " ../inputs/marked.txt" * 2000 + " --vocab tokens"
    " --parse-specials=false",
}


TOKENIZER = "../inputs/chats.jsonl --tokenizer ../inputs/tokenizer.json"
CHAT = f"compile chat {TOKENIZER} --template ../inputs/chat.jinja"
ROLES = {
    "chat": f"{CHAT} --keep weight --shard-size 1kB",
    "preference": f"{CHAT} --field a,b,c",
    "pair": f"compile text {TOKENIZER} --field a,b",
    "target": f"compile text {TOKENIZER} --field a --target-field b",
}


JOBS = {
    "speech": "compile speech ../inputs/speech --join ali=../inputs/alignments.ark"
    " --join state=../inputs/states.mlf",
    "pieces": "compile conllu ../inputs/entities.txt --columns form,_,_,ner"
    " --tokenizer ../inputs/tokenizer.json",
    "topics": "compile labels ../inputs/topics.csv --label-field topics --label-separator |",
    "files": "compile labels ../inputs/files --format bytes",
}


def kinds_loaders(data):
    """By name: a view of the datasets in `data`, and the settings of a loader."""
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


def orders_loaders(data):
    """The loaders whose order or examples differ between order versions 1 and 2."""
    train, marked = data["tokens"]["train"], data["marked"]["train"]
    inner = shardc.mix([(train.packed(8), 1), (marked.packed(8), 1)], 7)
    return {
        "packed": (train.packed(8), {}),
        "markers": (marked.ngram(3), {}),
        "blocks": (train.packed(1), {"shuffle": "block", "block_size": 2}),
        "buckets": (train.padded(), {"bucket": 6, "rank": 1, "world_size": 2}),
        "mix": (shardc.mix([(inner, 2), (train.packed(8), 1)], 30), {}),
    }


def roles_loaders(data):
    """The loaders of chats, pairs and targets, of whole rows, and with `max_tokens`."""
    chat, preference, pair, target = (data[name]["train"] for name in ROLES)
    return {
        "whole": (chat.packed(16), {}),
        "tokens": (chat.padded(12, side="left"), {"max_tokens": 24}),
        "preference": (preference.padded(), {}),
        "pair": (pair.padded(7), {}),
        "target": (target.padded(4), {}),
    }


def jobs_loaders(data):
    """The loaders of frames, of tags with characters, of several classes, of files, and of cbow."""
    speech, pieces, topics, files = (data[name]["train"] for name in JOBS)
    return {
        "frames": (speech.padded(), {"max_tokens": 4}),
        "chars": (shardc.concat([pieces, pieces]).padded(chars=3), {}),
        "classes": (topics.padded(), {}),
        "files": (files.rows(), {}),
        "cbow": (topics.cbow(window=2, negatives=2), {}),
    }


SETS = {
    # By shardc 0.1.0: each kind of dataset and of view.
    "1": (KINDS, kinds_loaders),
    # By shardc 0.1.0: tables whose lists and markers must be inferred, and order version 1.
    "1-order-1": (LISTS, orders_loaders),
    # By revision 2: described lists, checksums of blocks, both required features, order version 2.
    "1-order-2": (FEATURES, orders_loaders),
    # By revision 5: the feature sequence_roles, whole rows and max_tokens.
    "1-roles": (ROLES, roles_loaders),
    # By revision 6: the features step_widths, tag_gaps and class_sets; files as bytes, and cbow.
    "1-frames-and-tags": (JOBS, jobs_loaders),
}


def loaders(name, folder):
    commands, make = SETS[name]
    return make({dataset: shardc.open(folder / dataset) for dataset in commands})


def batch_size(settings):
    return None if "max_tokens" in settings else 2


def batches(loader):
    return [{name: array.tolist() for name, array in batch.items()} for batch in loader]


def compile_all(name, folder):
    folder.mkdir()
    for dataset, command in SETS[name][0].items():
        arguments = [*command.split(), "--quiet", "-o", dataset]
        subprocess.run([sys.executable, "-m", "shardc", *arguments], cwd=folder, check=True)
    for cached in [*folder.glob("*/.stamp"), *folder.glob("*/.pieces")]:
        cached.unlink()


def save_states(folder):
    (folder / "states").mkdir()
    for name, (view, settings) in loaders(folder.name, folder).items():
        loader = view.loader(batch_size(settings), seed=7, epoch=3, **settings)
        saved = {"state": loader.state(1), "rest": batches(loader)[1:]}
        (folder / f"states/{name}.json").write_text(json.dumps(saved) + "\n")


if __name__ == "__main__":
    compile_all(Path(sys.argv[1]).name, Path(sys.argv[1]))
    save_states(Path(sys.argv[1]))
