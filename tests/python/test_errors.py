"""Tests which exception each invalid call and each kind of bad data raises."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
from conftest import ROOT, text

import shardc

WRONG = {
    IndexError: [
        "train[101]",
        "train[-102]",
        "train[2**70]",
        "train.select([101])",
        "train.select([-1])",
        "train.select(range(10**15))",
        "train.select(np.array([2**63], 'u8'))",
        "train.select(np.ones(100, bool))",
        "view[101]",
        "view.take([-1])",
        "loader[len(loader)]",
        "data.decode([-1])",
        "data.vocab.terms([2**32])",
    ],
    KeyError: ["data['dev']", "data.table('upos')", "data.vocab.id('y')"],
    AttributeError: ["data.labels", "data.vocab.vectors", "train.chunks", "train[:3].chunks"],
    TypeError: [
        "data[0]",
        "train['ids']",
        "train[1.0]",
        "train[None]",
        "train.select(3)",
        "train.select(np.int64(3))",
        "train.select('3')",
        "train.select([1.0])",
        "train.select([True] * 101)",
        "train.select(list(torch.ones(101, dtype=bool)))",
        "train.select(pd.Series([1, None]))",
        "train.select(np.ma.array([5, 0], mask=[False, True]))",
        "0 in train",
        "shardc.compile('lattice', pd.DataFrame({'ids': [[1]]}), out)",
        "compile(special={'pad': False})",
        "train.padded(max_len=1.5)",
        "train.padded(maxlen=1)",
        "train.packed()",
        "loader[:2]",
        "loader.state('1')",
        "view.loader('8')",
        "view.loader(8, shuffle=2)",
        "view.loader(8, resume=json.dumps(loader.state(1)))",
        "data.encode([1])",
        "shardc.Split()",
        "shardc.open(None)",
        "shardc.concat([data])",
        "shardc.concat(train)",
        "shardc.mix([view], 1)",
        "shardc.mix([(train, 1)], 1)",
        "shardc.mix([(view, 'a')], 1)",
        "shardc.compile('text', 3, out)",
        "shardc.compile('text', [[corpus]], out)",
        "shardc.compile('text', {'train': corpus}, out, split={'dev': corpus})",
        "shardc.compile('text', corpus, None)",
        "compile(min_count=True)",
        "compile(min_count=[1, 2])",
        "compile(min_count=object())",
        "compile(force='yes')",
        "compile(normalize={'nfc', 'lower'})",
        "compile(help=True)",
    ],
    ValueError: [
        "train.padded(max_len=0)",
        "train.padded(max_len=-1)",
        "train.padded(fixed=True)",
        "train.padded(2**30, fixed=True)[0]",
        "train.ngram(2**64)",
        "train.packed(4, tail='keep')",
        "train.skipgram(subsample=float('nan'))",
        "train.embedded()",
        "train.view('ngrams')",
        "train.find('a')",
        "train.select(np.zeros((2, 2), int))",
        "view.take([0], seed=-1)",
        "view.loader(0)",
        "view.loader(-1)",
        "view.loader(8, rank=1)",
        "view.loader(8, shuffle='yes')",
        "view.loader(8, resume={})",
        "view.loader(8, resume=loader.state(1) | {'position': -1})",
        "view.loader(8, resume=loader.state(1) | {'block_size': 0})",
        "view.loader(8, seed=1, resume=loader.state(1))",
        "train.seq().loader(8, resume=loader.state(1))",
        "loader.state(99)",
        "shardc.concat([])",
        "shardc.mix([(view, -1)], 1)",
        "shardc.mix([(view, 1), (train.seq(), 1)], 1)",
        "shardc.compile('txt', corpus, out)",
        "shardc.compile('text', [], out)",
        "compile(min_count=-1)",
        "compile(min_count=1.5)",
        "compile(oov='keep')",
        "compile(keys='hash')",
        "compile(keep=[])",
        "compile(split={'valid': []})",
        "shardc.compile('text', corpus.glob('*.none'), out, split={'valid': corpus})",
        "shardc.compile('text', corpus, '')",
        "shardc.mix([(view, 1)], 2**63)",
    ],
    MemoryError: ["train.select(np.broadcast_to(0, 2**57))"],
    FileNotFoundError: ["shardc.open(out)", "shardc.compile('text', out / 'none', out)"],
    NotADirectoryError: ["shardc.open(corpus / 'harbour.txt')"],
    FileExistsError: ["shardc.compile('text', corpus, data.path / 'train')"],
}


@pytest.mark.parametrize(("error", "call"), [(e, c) for e, calls in WRONG.items() for c in calls])
def test_a_wrong_call_raises_what_python_would(error, call, numbered, tmp_path):
    data, corpus, out = numbered, ROOT / "examples/corpus", tmp_path / "out"
    view = data["train"].padded()
    names = {"train": data["train"], "loader": view.loader(8), "np": np, "pd": pd, "json": json}
    names["compile"] = lambda **options: shardc.compile("text", corpus, out, **options)
    with pytest.raises(error) as raised:
        eval(call, names | {"shardc": shardc, "torch": torch}, locals())
    assert not isinstance(raised.value, shardc.Error) and not out.exists()


def test_a_misspelt_keyword_gets_a_suggestion(tmp_path):
    with pytest.raises(TypeError, match='"mincount". Did you mean min_count'):
        shardc.compile("text", "in", tmp_path, mincount=1)


def test_nesting_ends_before_the_stack_does(numbered):
    split, view = numbered["train"], numbered["train"].padded()
    with pytest.raises(ValueError, match="200 deep"):
        for _ in itertools.count():
            split = shardc.concat([split[:2]])
    with pytest.raises(ValueError, match="200 deep"):
        for _ in itertools.count():
            view = shardc.mix([(view, 1)], 2)
    assert split.lengths.tolist() == [1, 2] and len(view.loader(2, bucket=2)[0]["index"]) == 2


def test_bad_input_names_its_file_and_line(tmp_path):
    (tmp_path / "\x1bin").write_bytes(b"a\nb\xff\n")
    with pytest.raises(shardc.InputError, match=r"u\{1b\}in: line 2: .*--encoding") as raised:
        shardc.compile("text", tmp_path / "\x1bin", tmp_path / "out")
    # Pickle the error, as a worker process would.
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.file, error.line) == (str(tmp_path / "\x1bin"), 2)


@pytest.fixture
def two_shards(tmp_path):
    def build(word):
        (tmp_path / "in").write_bytes(text([[word] * 20] * 2))
        return shardc.compile("text", tmp_path / "in", tmp_path / "out", shard_size=20)

    return build


@pytest.mark.parametrize("damage", [lambda old: old[:-1], lambda old: old[:-9] + b"\xff" * 9, None])
def test_a_damaged_shard_is_distinguished_from_a_replaced_one(two_shards, damage):
    data = two_shards("a")
    shard = data.path / "train/part-000001.parquet"
    shard.write_bytes(damage(shard.read_bytes())) if damage else shard.unlink()
    train = data["train"]
    for read in [lambda: list(train), lambda: list(train.padded().loader(1)), train.to_arrow]:
        with pytest.raises(shardc.DamagedError, match="part-000001.parquet"):
            read()


def test_to_arrow_checks_what_it_decodes(two_shards):
    data = two_shards("a")
    path = data.path / "train/part-000000.parquet"
    with open(path, "r+b") as shard:
        shard.seek(pq.read_metadata(path).row_group(0).column(0).data_page_offset)
        shard.write(b"\xee")
    with pytest.raises(shardc.DamagedError, match="checksum"):
        data["train"].to_arrow()


def test_a_replaced_dataset_gives_its_old_rows_or_says_so(two_shards):
    old = two_shards("a")
    first, saved = old["train"][0]["ids"].tolist(), pickle.dumps(old["train"].padded().loader(1))
    table = old["train"][:1].to_arrow()
    two_shards("b c")
    assert old["train"][0]["ids"].tolist() == first and old["train"][:1].to_arrow() == table
    for read in [lambda: old["train"][1], old.vocab.terms, lambda: pickle.loads(saved)]:
        with pytest.raises(shardc.ChangedError, match="replaced"):
            read()


def test_a_newer_format_and_a_compressed_export_name_the_remedy(two_shards, command, tmp_path):
    data = two_shards("a")
    command("export", data.path, "--view=rows", "--compress=zstd", "-qo", tmp_path / "packed")
    packed = shardc.open(tmp_path / "packed")["train"]
    assert packed.to_arrow()["ids"].to_pylist() == [[0] * 20] * 2
    with pytest.raises(ValueError, match="compile table"):
        packed[0]
    with pytest.raises(ValueError, match="different columns"):
        (tmp_path / "in.csv").write_text("text,id\na,1\n")
        kept = shardc.compile(
            "text", tmp_path / "in.csv", tmp_path / "k", keep="id", vocab=data.path
        )
        shardc.concat([data["train"], kept["train"]]).to_arrow()

    manifest = json.loads((data.path / "manifest.json").read_text())
    (data.path / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(shardc.Error, match="Upgrade shardc"):
        shardc.open(data.path)
