"""Runs the manual's commands and Rust snippets, on small files with the names that they use."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import cramjam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import BIN, ROOT, blocks
from test_recordio import chunk
from test_tokenizers import fetch

import shardc

# test_docs.py runs the commands of scale.md on Spark. Those of benchmarks.md take an hour.
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```sh" in page.read_text() and page.stem not in {"scale", "benchmarks"}
]
# Replacements for the commands that would build shardc or start these tests.
REPLACEMENTS = {"cargo run --release -p shardc --": "shardc", "\nscripts/test\n": "\n"}


def write(names, content):
    for path in map(Path, names.split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else bytes(content))


def make_texts():
    text = Path("examples/corpus/harbour.txt").read_text() * 60
    ptb = [f"simple-examples/data/ptb.{split}.txt" for split in ["train", "valid"]]
    write(" ".join(["dev.txt", *ptb]), text)
    write("news/1.txt.gz", cramjam.gzip.compress(text.encode()))
    with tarfile.open("simple-examples.tgz", "w:gz") as archive:
        archive.add("simple-examples")
    fields = ({"text": t, "content": t, "url": "u", "meta": {"score": 1}} for t in text.split("."))
    write("crawl/1.jsonl.zst", cramjam.zstd.compress("\n".join(map(json.dumps, fields)).encode()))
    shutil.copy(ROOT / "tests/stored/inputs/tokenizer.json", ".")
    write("dict", "the 9\nboat 5\n<UNK> 7\n")
    write("words.txt", "the\nboat\n<unk>\n")
    treebank = Path("examples/treebank.conllu").read_text()
    write("train.conllu dev.conllu test.conllu train.conll new.conll", treebank)


def make_reviews():
    shutil.copytree("examples/reviews", "aclImdb")
    shutil.make_archive("aclImdb_v1", "gztar", base_dir="aclImdb")
    shutil.make_archive("reviews", "zip", base_dir="aclImdb")
    write("glove.txt glove.6B.50d.txt", "the 1 2\na 3 4\nand 5 6\n")
    with zipfile.ZipFile("glove.6B.zip", "w") as archive:
        archive.write("glove.6B.50d.txt")


def make_records():
    write("lat.scp ali.scp", "utt1 examples/lattices.ark:5\n")
    write("lattices.list", "lat.scp\n")
    write("imikolov_train-00000 imikolov_test-00000", chunk([pickle.dumps((0, 1, 2, 1, 0), 2)]))
    write("imdb_train-00000", chunk([pickle.dumps(([0, 1], 1), 2)]))
    Path("spark-output").mkdir()
    pq.write_table(pa.table({"input_ids": [[1, 2]], "label": [0]}), "spark-output/part-0.parquet")
    pq.write_table(pa.table({"ids": [[0, 1]]}), "filtered.parquet")
    pq.write_table(pa.table({"input_ids": [[4, 5]], "labels": [[0, 1]]}), "tokens.parquet")
    write("bert/tokenizer.json", Path("tokenizer.json").read_text())


@pytest.fixture
def folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    shutil.copytree(ROOT / "examples", "examples")
    make_texts()
    make_reviews()
    make_records()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_commands(page, folder, command):
    if page.stem == "tables":
        shardc.compile("text", "dev.txt", "corpus")
        subprocess.run([sys.executable, "-c", *blocks(page.read_text(), "python")], check=True)
    else:
        write("corpus/1.txt", Path("dev.txt").read_text())
    if page.stem == "tokenizers":
        fetch("openai-community/gpt2")
    for script in blocks(page.read_text(), "sh"):
        for line, stand_in in REPLACEMENTS.items():
            script = script.replace(line, stand_in)
        subprocess.run(["sh", "-exc", script], check=True)
    datasets = [manifest.parent for manifest in Path().rglob("manifest.json")]
    assert datasets
    for dataset in datasets:
        command("verify", dataset)


def test_the_rust(folder):
    # The libraries that scripts/test has built.
    cargo = ["cargo", "test", "--locked", "--no-run", "--message-format=json"]
    built = map(json.loads, subprocess.check_output(cargo, cwd=ROOT).splitlines())
    files = {m["target"]["name"]: f for m in built for f in m.get("filenames", []) if ".rlib" in f}
    source = "use shardc_reader::{view::*, *};"
    source += "type Done = std::result::Result<(), Box<dyn std::error::Error>>;"
    calls = []
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for code in blocks(page.read_text(), "rust"):
            calls.append(f"f{len(calls)}(0)?;")
            code = code.replace('"out"', '"lattices"') if page.stem == "lattices" else code
            source += f"fn f{len(calls) - 1}(rank: usize) -> Done {{ {code} Ok(()) }}\n"
    write("manual.rs", source + f"fn main() -> Done {{ {''.join(calls)} Ok(()) }}")
    flags = [f"--extern={name}={files[name]}" for name in ["shardc", "shardc_reader"]]
    flags += ["-L", Path(files["serde"]).parent, "--edition=2024", "-Aunused", "-Cstrip=debuginfo"]
    subprocess.run(["rustc", *flags, "manual.rs"], check=True)
    shardc.compile("text", "dev.txt", "out")
    shardc.compile("text", "dev.txt", "web", tokenizer="tokenizer.json")
    shardc.compile("lattice", "examples/lattices.ark", "lattices")
    printed = subprocess.check_output("./manual", text=True).split()
    assert {"evening", "utt2", "[UNK]"} <= set(printed)
