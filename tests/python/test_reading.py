"""Tests the package's rows, tables and batches, against pyarrow, the command and plain NumPy."""

import gc
import json
import pickle
import shutil

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from conftest import lists, text

import shardc


def test_rows_and_lengths_are_those_of_a_parquet_reader(dataset):
    data = shardc.open(dataset.path)
    assert list(data) == list(dict(data)) == ["train", "blank", "none", "valid"]
    assert data.get("valid") is data["valid"] and data.get("test") is None
    assert (data.kind, data.fingerprint) == ("text", dataset.manifest["fingerprint"])
    for name, split in data.items():
        ids = pq.read_table(dataset.path / name)["ids"].to_pylist()
        same = [row["ids"].tolist() for row in split] == ids
        assert same and split.lengths.tolist() == list(map(len, ids))
        assert (len(split), split.tokens) == (len(ids), sum(map(len, ids)))
    assert data["train"][0]["ids"].itemsize == dataset.width
    assert data.vocab.terms(data["train"][-1]["ids"]) == dataset.words["train"][-1]


@pytest.mark.parametrize("kind", ["labels", "embedded", "conllu", "lattice", "index"])
def test_rows_of_other_kinds_have_every_mapped_column(kinds, kind):
    train = shardc.open(kinds[0] / kind)["train"]
    stored = pq.read_table(kinds[0] / {"index": "lattice"}.get(kind, kind) / "train")
    assert train.columns and len(train) == len(stored)
    for row, due in zip(train, stored.select(train.columns).to_pylist(), strict=True):
        flat = {k: v.ravel().tolist() if hasattr(v, "ravel") else v for k, v in row.items()}
        assert flat == {k: list(v) if isinstance(v, bytes) else v for k, v in due.items()}
    if kind == "embedded":
        assert train[0]["features"].shape == (130, 4)


def test_a_row_is_a_read_only_view_that_keeps_its_mapping_alive(tmp_path):
    def mappings():
        lines = open("/proc/self/maps").read().splitlines()  # noqa: SIM115
        ranges = [line.split()[0].split("-") for line in lines if str(tmp_path) in line]
        return [range(int(start, 16), int(end, 16)) for start, end in ranges]

    (tmp_path / "in").write_text("b a a\nc\n")
    ids = shardc.compile("text", tmp_path / "in", tmp_path / "out")["train"].select([0])[0]["ids"]
    part = ids[1:]
    del ids
    gc.collect()
    shutil.rmtree(tmp_path / "out")
    assert part.tolist() == [0, 0] and any(part.ctypes.data in span for span in mappings())
    for array in [part, part.base]:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
    del part, array
    assert mappings() == []


def test_lattices_are_found_by_key(kinds):
    ark = (kinds[0] / "ark").read_bytes()
    for kind in ["lattice", "index"]:
        train = shardc.open(kinds[0] / kind)["train"]
        row = train.find("é42")
        assert (row["key"], train.row_of("é42"), train.lengths[42]) == ("é42", 42, row["size"])
        assert bytes(row["data"]) == ark[row["archive_offset"] :][: row["size"]]
        assert train[40:50].row_of("é42") == 2 and "é42" in train and "é42" not in train[:42]
        assert [row for chunk in train.chunks for row in chunk] == list(range(300))
        with pytest.raises(KeyError, match="é300"):
            train.find("é300")


def test_an_index_opens_and_pickles_with_the_new_place_of_its_archives(kinds, tmp_path):
    shutil.copytree(kinds[0] / "index", tmp_path / "index")
    with pytest.raises(shardc.ChangedError, match="no such file"):
        shardc.open(tmp_path / "index")["train"][0]
    train = pickle.loads(pickle.dumps(shardc.open(tmp_path / "index", root=kinds[0])["train"]))
    assert lists(train[9]) == lists(shardc.open(kinds[0] / "index")["train"][9])


def test_the_vocabularys_arrays_are_its_tables_columns(numbered, kinds):
    vocab, due = numbered.vocab, pq.read_table(numbered.path / "tables/vocab.parquet").to_pydict()
    assert (vocab.terms(), vocab.counts.tolist()) == (due["term"], due["count"])
    assert [vocab.id(term) for term in due["term"]] == list(range(len(vocab)))
    assert "x" in vocab and "y" not in vocab and 0 not in vocab
    assert vocab.terms(vocab.specials.values()) == ["<unk>", "<s>", "<e>", "<pad>"]
    depth = max(map(len, due["path"]))
    for array, name in [(vocab.paths, "path"), (vocab.codes, "code")]:
        assert array.tolist() == [steps + [-1] * (depth - len(steps)) for steps in due[name]]
    counts = vocab.counts
    counts.shape = (-1, 1)
    assert np.shares_memory(counts, numbered.vocab.counts) and not counts.flags.writeable
    assert vocab.counts.ndim == 1 and list(vocab) == due["term"]

    reviews = shardc.open(kinds[0] / "labels")
    assert np.array_equal(reviews.vocab.vectors, np.vstack([kinds[1], np.zeros((4, 130))]))
    assert (reviews.vocab.vectors.dtype, reviews.labels) == (np.float32, ["né", "pos"])
    treebank = shardc.open(kinds[0] / "conllu")
    assert "deprel" in treebank.table_names and "dep" in treebank.table("deprel")


def test_new_text_is_encoded_as_the_rows_were(tmp_path):
    (tmp_path / "in").write_text("The cat, the hat\nthe cat\n")
    options = {"normalize": "lower", "tokenizer": "words", "min_count": 2}
    data = shardc.compile("text", tmp_path / "in", tmp_path / "out", **options)
    ids = data.encode("The cat, the hat")
    assert ids.dtype == np.int64 and ids.tolist() == data["train"][0]["ids"].tolist()
    assert data.decode(ids) == data.decode(torch.tensor(ids)) == "the cat <unk> the <unk>"
    assert data.decode(data.encode("CAT " * 70_000)) == " ".join(["cat"] * 70_000)


def test_each_method_gives_the_examples_that_the_command_shows(export):
    path, due = export
    spec = json.loads((path / "manifest.json").read_text())["view"]["spec"]
    train = shardc.open(path.parent / "rows")["train"]
    view = {
        "rows": train.rows,
        "padded": lambda: train.padded(max_len=6, fixed=True),
        "ngram": lambda: train.ngram(n=3),
        "seq": train.seq,
        "packed": lambda: train.packed(length=300, tail="pad"),
        "skipgram": lambda: train.skipgram(negatives=2, paths=True),
    }[spec.split(":")[0]]()
    batch = view.take(range(len(view)))
    assert lists(view[:]) == lists(batch) and all(a.flags.writeable for a in batch.values())
    types = {"mask": np.bool_, "code": np.int8}
    assert all(array.dtype == types.get(name, np.int64) for name, array in batch.items())
    if spec == "rows":
        assert [example["ids"].tolist() for example in view] == due["ids"]
        batch["ids"] = np.split(batch["ids"], batch.pop("ids_offset")[1:-1])
    elif not spec.startswith("skipgram"):
        assert view[-1]["index"] == len(view) - 1 and view[-1].keys() == batch.keys()
        assert all(array.ndim == batch[name].ndim - 1 for name, array in view[-1].items())
    same = {name: [row.tolist() for row in rows] for name, rows in batch.items()} == due
    assert same


def test_keywords_reach_the_view(numbered, kinds):
    train, reviews = numbered["train"], shardc.open(kinds[0] / "labels")["train"]
    pairs = train.skipgram(window=4, min_window=2, unique=True, negatives=1, subsample=0.01)
    for view, spec in [
        (train.seq(max_len=5, fixed=True), "seq:max_len=5,fixed=true"),
        (train.packed(4, stride=2), "packed:length=4,stride=2"),
        (train.ngram(), "ngram"),
        (train.padded(), "padded"),
        (train.skipgram(), "skipgram"),
        (pairs, "skipgram:window=4,min_window=2,unique=true,negatives=1,subsample=0.01"),
    ]:
        assert view.fingerprint == train.view(spec).fingerprint
    assert reviews.embedded().fingerprint == reviews.view("embedded").fingerprint
    stored = shardc.open(kinds[0] / "embedded")["train"]
    assert np.array_equal(reviews.embedded(max_len=4)[3]["features"], stored[3]["features"])
    assert train.seq(max_len=5).left_out == sum(train.lengths >= 5)
    drawn = [lists(pairs.take(slice(None), seed=s, epoch=e)) for s, e in [(0, 0), (1, 0), (0, 1)]]
    assert drawn[0] == lists(pairs[:]) and drawn[0] != drawn[1] != drawn[2] != drawn[0]


def test_a_padded_batch_is_what_numpy_makes_of_the_rows(numbered):
    train, pad = numbered["train"], numbered.vocab.specials["pad"]
    batches = list(train.padded(max_len=5).loader(batch_size=16, seed=3))
    for batch in batches:
        rows = [train[i]["ids"][:5].astype(np.int64) for i in batch["index"]]
        width = max(map(len, rows))
        due = np.stack([np.pad(row, (0, width - len(row)), constant_values=pad) for row in rows])
        assert np.array_equal(batch["ids"], due) and np.array_equal(batch["mask"], due != pad)
    assert sorted(np.concatenate([batch["index"] for batch in batches])) == list(range(101))


@pytest.mark.parametrize(
    "form",
    [
        list,
        iter,
        pa.array,
        lambda rows: pa.chunked_array([rows[:1], rows[1:]]),
        lambda rows: pl.Series(rows, dtype=pl.UInt32),
        lambda rows: pd.Series(rows, index=[9, 8, 7, 6], dtype="Int64"),
        lambda rows: np.array(rows, ">u2"),
        lambda rows: np.repeat(rows, 2)[::2],
        lambda rows: np.array(rows, object),
        lambda rows: list(np.array(rows)),
        torch.tensor,
    ],
)
def test_select_takes_numbers_in_any_form(numbered, form):
    chosen = numbered["train"].select(form([100, 3, 3, 0]))
    assert [numbered.decode(row["ids"][:1]) for row in chosen] == ["100", "3", "3", "0"]


def test_slices_and_masks_select_too(numbered):
    train = numbered["train"]
    assert train[90:10:-9].lengths.tolist() == train.lengths[90:10:-9].tolist()
    assert train[train.lengths > 6].lengths.tolist() == [7] * 14
    assert len(train[np.array([])]) == len(train[200:]) == 0
    assert lists(train[np.int8(-1)]) == lists(train[torch.tensor(100)]) == lists(train[100])


def test_to_arrow_is_the_files_table_with_the_splits_own_row_numbers(dataset):
    data = shardc.open(dataset.path)
    tables = {name: pq.read_table(dataset.path / name) for name in data}
    for name, split in data.items():
        assert split.to_arrow().equals(tables[name])
    both, table = shardc.concat(data.values()), pa.concat_tables(tables.values())
    shuffled = np.random.default_rng(0).integers(len(both), size=3000)
    for rows in [shuffled, np.sort(shuffled), shuffled[:0], np.arange(len(both))]:
        found = both.select(rows).to_arrow()
        assert found["row"].to_pylist() == list(range(len(rows)))
        assert found.drop_columns("row").equals(table.take(rows).drop_columns("row"))
    valid = data["valid"]
    assert pl.DataFrame(valid).equals(pl.read_parquet(dataset.path / "valid"))
    assert duckdb.sql("SELECT count(*) FROM valid").fetchall() == [(len(valid),)]


def test_concat_and_mix_draw_from_each_part(numbered, tmp_path):
    (tmp_path / "in").write_bytes(text([["x"] * 9] * 5))
    other = shardc.compile("text", tmp_path / "in", tmp_path / "out", vocab=numbered)["train"]
    both = shardc.concat([other, numbered["train"]])
    assert both.lengths.tolist() == [9] * 5 + numbered["train"].lengths.tolist()
    mixed = shardc.mix([(numbered["train"].padded(), 0.7), (other.padded(), 0.3)], length=1000)
    lengths = np.concatenate([batch["length"] for batch in mixed.loader(batch_size=64)])
    assert (len(lengths), sum(lengths == 9)) == (1000, 300)


def test_reprs_say_what_a_thing_holds(numbered):
    view = numbered["train"].padded(max_len=4)
    things = [numbered, numbered.vocab, numbered["train"], view, view.loader(8, world_size=2)]
    assert list(map(repr, things)) == [
        f'<shardc.Dataset "{numbered.path}", text; rows: train 101; terms: 106>',
        '<shardc.Vocab "vocab"; terms: 106, a tree>',
        '<shardc.Split "train"; rows: 101; columns: ["ids"]>',
        '<shardc.View padded:max_len=4 of "train"; examples: 101; rows cut: 42>',
        '<shardc.Loader padded:max_len=4 of "train"; steps: 7; batch size 8; epoch 0; rank 0 of 2>',
    ]


def test_a_term_by_its_id_and_a_default_for_a_missing_split(numbered):
    assert numbered.vocab.term(0) == "x" and numbered.get("test", 7) == 7
