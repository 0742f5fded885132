"""Tests the Python calls that stand for commands, and the helpers for exploring a dataset."""

import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import torch
from conftest import ROOT

import shardc


@pytest.fixture
def data(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    return shardc.compile("text", "examples/corpus", "out", normalize="lower", tree=True)


def files(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and path.name[0] != ".")
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def test_export_writes_what_the_command_does(data, command):
    view = "skipgram:negatives=2"
    flags = ["--seed=3", "--epoch=1", "--shard-size=4kB"]
    command("export", "out", "--view", view, *flags, "-o", "expected")
    pairs = shardc.export(data, "pairs", view=view, seed=3, epoch=1, shard_size="4kB")
    assert pairs.kind == "view" and files("pairs") == files("expected")
    command("export", "out", "--view=rows", "--compress=zstd", "-o", "expected")
    shardc.export("out", "small", view="rows", compress="zstd")
    assert files("small") == files("expected")
    with pytest.raises(TypeError, match="padded:max_len=64"):
        shardc.export(data, "x", view=data["train"][:2].padded())
    with pytest.raises(ValueError, match="zstd"):
        shardc.export(data, "x", view="rows", compress="gzip")


def test_verify_finds_damage(data):
    assert shardc.verify(data) is None and shardc.verify("out") is None
    shard = Path("out/train/part-000000.parquet")
    damaged = bytearray(shard.read_bytes())
    damaged[100] ^= 1
    shard.write_bytes(damaged)
    with pytest.raises(shardc.DamagedError, match="part-000000"):
        shardc.verify(data)


def test_a_saved_vocabulary_is_that_of_the_command(data, command):
    for form in ["text", "paddle", "syntaxnet"]:
        for folder in ["saved", "expected"]:
            Path(folder).mkdir(exist_ok=True)
        command("vocab", "out", "--format", form, "-o", f"expected/{form}")
        data.vocab.save(f"saved/{form}", format=form)
    assert files("saved") == files("expected")
    with pytest.raises(FileExistsError):
        data.vocab.save("saved/text")
    data.vocab.save("saved/text", force=True)


def test_an_open_dataset_is_a_vocab_until_it_is_replaced(data):
    for vocab in [data, data.vocab]:
        new = shardc.compile("text", pl.DataFrame({"text": ["The Boat"]}), "new", vocab=vocab)
        assert new["train"][0]["ids"].tolist() == [data.vocab["the"], data.vocab["boat"]]
    shardc.compile("text", "examples/corpus", "out", min_count=2)
    with pytest.raises(shardc.ChangedError):
        shardc.compile("text", "examples/corpus", "new", vocab=data)
    with pytest.raises(shardc.ChangedError):
        shardc.export(data, "new", view="rows")


def test_a_vocabulary_is_indexed_by_term(data):
    vocab = data.vocab
    assert [vocab[term] for term in vocab] == list(range(len(vocab)))
    assert (vocab.get("the"), vocab.get("zzz"), vocab.get("zzz", -1)) == (0, None, -1)
    with pytest.raises(KeyError):
        vocab["zzz"]
    with pytest.raises(TypeError, match=r"vocab.term\(id\)"):
        vocab[0]
    with pytest.raises(TypeError, match='normalize="lower"'):
        shardc.compile("text", "examples/corpus", "x", lowercase=True)


def test_encode_and_decode_take_lists(data):
    texts = ["the boat", "", "a lamp burns"] * 5000
    ids = [data.encode(text).tolist() for text in texts[:3]] * 5000
    for given in [texts, iter(texts), pl.Series(texts), np.array(texts)]:
        assert [row.tolist() for row in data.encode(given)] == ids
    for given in [ids, data.encode(texts), pl.Series(ids), np.array(ids, object)]:
        assert data.decode(given) == texts
    for matrix in [np.array([ids[0]] * 2), torch.tensor([ids[0]] * 2)]:
        assert data.decode(matrix) == ["the boat"] * 2 and data.decode(matrix[0]) == "the boat"
    assert (data.encode([]), data.decode([]), data.decode(np.zeros((0, 3), int))) == ([], "", [])
    for wrong in [b"the", ["the", None], {"text": "the"}, pl.DataFrame({"text": ["a"]}), 3]:
        with pytest.raises(TypeError):
            data.encode(wrong)


def test_to_arrow_takes_some_columns(data):
    split = shardc.concat([data["train"][[9, 2, 9]], data["train"]])
    for columns in [["row", "ids"], ["source"], ("line", "ids")]:
        assert split.to_arrow(columns=columns) == split.to_arrow().select(list(columns))
    for wrong, says in [(["id"], "it has: ids"), (["ids", "ids"], "twice"), ([], "empty")]:
        with pytest.raises(ValueError, match=says):
            split.to_arrow(wrong)


def test_a_tag_has_its_category(data):
    tags = shardc.compile("conllu", "examples/treebank.conllu", "tree").table("xpos")
    assert (tags.category("NNS"), tags.category(tags["DT"])) == ("NOUN", "DET")
    with pytest.raises(ValueError, match="xpos"):
        data.vocab.category("the")
    with pytest.raises(ValueError, match="data.vocab"):
        tags.save("tags")


def test_mypy_accepts_frames_and_data_loaders(data):
    Path("use.py").write_text("""
from typing import assert_type
import polars as pl
from torch.utils.data import DataLoader
import shardc

data = shardc.compile("text", pl.LazyFrame(), "out", split={"test": pl.DataFrame()})
shardc.compile("text", ["a.txt"], "new", vocab=data)
view = data["train"].padded(8, fixed=True)
DataLoader(view, batch_size=2), DataLoader(view.loader(2), batch_size=None)
assert_type(data.decode([1, 2]), str)
assert_type(data.decode(data.encode(["a"])), list[str])
view.lodaer(2)  # type: ignore[attr-defined]
""")
    cache = f"--cache-dir={ROOT / '.mypy_cache'}"
    subprocess.run([sys.executable, "-m", "mypy", "--strict", cache, "use.py"], check=True)


def test_a_notebook_shows_text_as_text(data):
    texts = ["<script>x</script> & $1"] + ["a b c"] * 30_000 + ["z " * 500]
    table = pa.table({"text": texts, "label": ["<i>"] + ["b"] * 30_001})
    html = ElementTree.fromstring(shardc.compile("labels", table, "shown")._repr_html_())
    rows = [[cell.text for cell in row] for row in html.iter("tr")]
    assert ["train", "30,002", "90,503"] in rows and ["0", texts[0], "<i>"] in rows
    assert [bar.get("title") for bar in html.iterfind(".//div[@title]")] == [
        "3 to 500 tokens: 10,000 of 10,000 rows"
    ]


def test_a_notebook_shows_every_kind():
    paths = [manifest.parent for manifest in ROOT.glob("tests/stored/*/*/manifest.json")]
    assert len(paths) > 8
    for path in paths:
        data = shardc.open(path)
        cells = ElementTree.fromstring(data._repr_html_()).iter("td")
        assert set(data) <= {cell.text for cell in cells}, path
