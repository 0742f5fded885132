"""Shared fixtures and helpers: the command, Spark, and datasets of each kind and id width."""

import gzip
import json
import os
import random
import re
import shutil
import subprocess
import sys
import textwrap
import uuid
import zipfile
from dataclasses import dataclass
from pathlib import Path

import bucket_server
import numpy as np
import pytest
from buckets import Prefix, Proxy

import shardc

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def pytest_configure():
    """Keeps a test that names a bucket without the `bucket` fixture on this machine."""
    os.environ.update(bucket_server.environment(bucket_server.NOWHERE))


def skip_missing(what):
    """Skips the test because `what` is missing, or fails it in CI."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{what} is needed in CI")
    pytest.skip(f"{what} is not there")


@pytest.fixture(scope="session")
def shared():
    """The real data, which is kept beside the repository."""
    data = ROOT.parent / "shared/data"
    return data if data.is_dir() else skip_missing(data)


@pytest.fixture(scope="session")
def command():
    """Runs the command that the wheel installed."""

    def run(*arguments, cwd=None):
        return subprocess.check_output([BIN / "shardc", *map(str, arguments)], cwd=cwd)

    return run


@pytest.fixture(scope="session")
def wheel():
    """The path of the installed wheel."""
    [path] = ROOT.glob("target/wheels/*-abi3-*.whl")
    return path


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


def head(command, path, *flags):
    """The columns of a whole split, as `head` gives them."""
    lines = command("head", path, "--json", "-n", 10**9, *flags).splitlines()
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
def export(request, command, tmp_path_factory):
    """The folder of an export in several shards, and the columns of its view."""
    rng, folder = random.Random(0), tmp_path_factory.mktemp("export")
    rows = [[str(rng.randrange(1 + i)) for _ in range(i % 9)] for i in range(900)]
    (folder / "in").write_bytes(text(rows))
    flags = ["--tree", "--blank=keep", "--shard-size=6kB"]
    command("compile", "text", "in", *flags, "-o", "rows", cwd=folder)
    command("export", "rows", "--view", request.param, "-o", "out", cwd=folder)
    return folder / "out", head(command, folder / "rows", "--view", request.param)


@pytest.fixture(scope="session")
def kinds(command, tmp_path_factory):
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
    command("compile", "labels", *flags, "-o", "labels", cwd=folder)
    command("export", "labels", "--view=embedded:max_len=4", "-o", "embedded", cwd=folder)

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
    command("compile", "conllu", "treebank", "--shard-size=100kB", "-o", "conllu", cwd=folder)

    with (folder / "ark").open("wb") as ark:
        for i in range(300):
            ark.write(f"é{i} \0BFV \4".encode() + i.to_bytes(4, "little") + rng.bytes(4 * i))
    flags = ["lattice", "ark", "--keys=hash", "--shard-size=50kB", "--chunk-size=9kB"]
    command("compile", *flags, "-o", "lattice", cwd=folder)
    command("compile", *flags, "--index-only", "-o", "index", cwd=folder)
    return folder, vectors


@pytest.fixture(scope="session", params=[(1, 252), (2, 65_532), (4, 70_000)], ids=str)
def dataset(request, command, tmp_path_factory):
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
    call = ["compile", "text", "1", "2", "3.gz", *splits, *flags]
    if width == 2:
        # With a fixed vocabulary, a shard has all its ids before its other columns.
        command(*call, "-o", "counted", cwd=folder)
        call.append("--vocab=counted")
    command(*call, "-o", "out", cwd=folder)

    out = folder / "out"
    columns = {split: head(command, out, "--split", split) for split in words}
    return Compiled(out, width, json.loads((out / "manifest.json").read_text()), words, columns)


@pytest.fixture(scope="session")
def endpoint(tmp_path_factory):
    """The address of an S3 server on this machine."""
    if not bucket_server.find_weed():
        skip_missing("SeaweedFS")
    with bucket_server.serve(tmp_path_factory.mktemp("seaweedfs")) as address:
        yield address


@pytest.fixture
def bucket(endpoint, tmp_path, monkeypatch):
    """An empty prefix on that server. shardc is given its address, and no other cloud's."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "SHARDC_")) or name.lower().endswith(
            "proxy"
        ):
            monkeypatch.delenv(name)
    folders = {name: tmp_path / name.lower() for name in ["HOME", "TMPDIR", "XDG_CACHE_HOME"]}
    for name, value in (bucket_server.environment(endpoint) | folders).items():
        monkeypatch.setenv(name, str(value))
    folders["TMPDIR"].mkdir()
    return Prefix(bucket_server.client(endpoint), uuid.uuid4().hex)


@pytest.fixture
def proxy(bucket, endpoint, monkeypatch):
    """A proxy between shardc and that server."""
    with Proxy(endpoint) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server


# Two executors, each a process, that listen on the loopback address alone.
SPARK = {
    "spark.master": "local-cluster[2,1,1024]",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
}


def prepare_spark(patch, python):
    """Sets the environment for a Spark session whose executors run `python`."""
    patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    patch.setenv("PYSPARK_PYTHON", str(python))
    if (java := Path(sys.prefix, "lib/jvm")).is_dir():
        patch.setenv("JAVA_HOME", str(java))
    elif not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        skip_missing("Java")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        prepare_spark(patch, sys.executable)
        # Spark takes relative paths from the folder that it started in.
        patch.chdir(folder := tmp_path_factory.mktemp("spark"))
        session = SparkSession.builder.config(map=SPARK).getOrCreate()
    session.folder = folder
    yield session
    session.stop()


@pytest.fixture(scope="session")
def numbered(tmp_path_factory):
    """101 rows in several shards. Row i has the word `i`, and i % 7 others."""
    folder = tmp_path_factory.mktemp("numbered")
    (folder / "in").write_bytes(text([str(i), *["x"] * (i % 7)] for i in range(101)))
    return shardc.compile("text", folder / "in", folder / "out", shard_size=200, tree=True)


def lists(arrays):
    """Converts a row or a batch to plain lists, so that == can compare it."""
    return {name: np.asarray(array).tolist() for name, array in arrays.items()}


def python(script, *arguments, **keywords):
    """Starts a script in an interpreter of its own."""
    source = ["-c", textwrap.dedent(script), *map(str, arguments)]
    return subprocess.Popen([sys.executable, *source], stdout=subprocess.PIPE, **keywords)


def blocks(markdown, language):
    return re.findall(rf"^```{language}\n(.*?)^```", markdown, re.DOTALL | re.MULTILINE)
