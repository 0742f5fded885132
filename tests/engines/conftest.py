"""Datasets in each id width, compiled from text whose words are known."""

import gzip
import json
import random
import subprocess
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def shardc():
    command = ["cargo", "build", "--locked", "--message-format=json"]
    built = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True)
    [binary] = filter(None, (json.loads(m).get("executable") for m in built.stdout.splitlines()))

    def run(*arguments, cwd=None):
        return subprocess.check_output([binary, *map(str, arguments)], cwd=cwd)

    return run


@dataclass
class Compiled:
    path: Path
    width: int
    manifest: dict
    # By split: the words that were written, and the columns as shardc's reader gives them.
    words: dict
    columns: dict


def text(rows):
    return "".join(" ".join(row) + "\n" for row in rows).encode()


def head(shardc, path, *flags):
    """The columns of a whole split, as `head` gives them."""
    lines = shardc("head", path, "--json", "-n", 10**9, *flags).splitlines()
    rows = [json.loads(line) for line in lines]
    return {name: [row[name] for row in rows] for name in rows[0]}


VIEWS = [
    "rows",
    "padded:max_len=6",
    "ngram:n=3",
    "seq",
    "packed:length=300,tail=pad",
    "skipgram:negatives=2,paths=true",
]


@pytest.fixture(scope="session", params=VIEWS)
def export(request, shardc, tmp_path_factory):
    """The folder of an export in several shards, and the columns of its view."""
    rng, folder = random.Random(0), tmp_path_factory.mktemp("export")
    rows = [[str(rng.randrange(1 + i)) for _ in range(i % 9)] for i in range(900)]
    (folder / "in").write_bytes(text(rows))
    flags = ["--tree", "--blank=keep", "--shard-size=6kB"]
    shardc("compile", "text", "in", *flags, "-o", "rows", cwd=folder)
    shardc("export", "rows", "--view", request.param, "-o", "out", cwd=folder)
    return folder / "out", head(shardc, folder / "rows", "--view", request.param)


@pytest.fixture(scope="session")
def kinds(shardc, tmp_path_factory):
    """A folder with `labels`, `embedded`, `conllu`, `lattice` and `index`; and the vectors."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("kinds")
    # More than one row group of vectors.
    vectors = rng.standard_normal((9000, 130), np.float32)
    rows = (f"w{i} ".encode() + vector.tobytes() for i, vector in enumerate(vectors))
    (folder / "vectors").write_bytes(b"9000 130\n" + b"".join(rows))
    with zipfile.ZipFile(folder / "reviews", "w", zipfile.ZIP_DEFLATED) as archive:
        for i, place in enumerate(["train/né", "train/pos", "test"] * 20):
            words = [f"w{word}" for word in rng.integers(10_000, size=i % 7)]
            archive.writestr(f"reviews/{place}/{i}", text([words]))
    flags = ["reviews", "--embeddings=vectors", "--blank=keep", "--shard-size=200"]
    shardc("compile", "labels", *flags, "-o", "labels", cwd=folder)
    shardc("export", "labels", "--view=embedded:max_len=4", "-o", "embedded", cwd=folder)

    with (folder / "treebank").open("w", encoding="utf-8") as treebank:
        for i in range(600):
            print(f"# sent_id = s{i}", file=treebank)
            for j in range(1 + i % 5 * (i % 31)):
                fields = [
                    j + 1,
                    f"Wé {rng.integers(400)}",
                    "_",
                    j % 3,
                    "_",
                    f"N={j}",
                    j or "_",
                    "dep",
                ]
                print(*fields, sep="\t", file=treebank)
            print(file=treebank)
    shardc("compile", "conllu", "treebank", "--shard-size=100kB", "-o", "conllu", cwd=folder)

    with (folder / "ark").open("wb") as ark:
        for i in range(300):
            ark.write(f"é{i} \0BFV \4".encode() + i.to_bytes(4, "little") + rng.bytes(4 * i))
    flags = ["lattice", "ark", "--keys=hash", "--shard-size=50kB", "--chunk-size=9kB"]
    shardc("compile", *flags, "-o", "lattice", cwd=folder)
    shardc("compile", *flags, "--index-only", "-o", "index", cwd=folder)
    return folder, vectors


@pytest.fixture(scope="session", params=[(1, 252), (2, 65_532), (4, 70_000)], ids=str)
def dataset(request, shardc, tmp_path_factory):
    width, size = request.param
    rng = random.Random(size)
    terms = [f"{i:x}é" if i % 9 == 0 else f"{i:x}" for i in range(size)]
    lengths = [0, 0, 1, 2, 7, 8, 9, 40]
    short = [rng.choices(terms, k=rng.choice(lengths)) for _ in range(6000)]
    # Long rows have run-length levels, and these fill more than one row group.
    long = [terms, [], *(rng.choices(terms, k=n) for n in [1_100_000, 300, 1, 5000]), []]
    words = {"train": short + long + short, "valid": [["<pad>"], *short], "blank": [[]] * 9}

    folder = tmp_path_factory.mktemp(f"width{width}")
    for name, rows in [("1", short), ("2", long), ("valid", words["valid"])]:
        (folder / name).write_bytes(text(rows))
    (folder / "3.gz").write_bytes(gzip.compress(text(short) + b"caf\xe9\n"))
    (folder / "blank").write_bytes(text(words["blank"]))
    (folder / "none").write_bytes(b"")
    splits = [f"--split={name}={name}" for name in ["valid", "blank", "none"]]
    flags = ["--blank=keep", "--on-error=skip", "--shard-size=4MB"]
    shardc("compile", "text", "1", "2", "3.gz", *splits, *flags, "-o", "out", cwd=folder)

    out = folder / "out"
    columns = {split: head(shardc, out, "--split", split) for split in words}
    return Compiled(out, width, json.loads((out / "manifest.json").read_text()), words, columns)
