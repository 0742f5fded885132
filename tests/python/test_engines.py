"""Tests that pyarrow, Polars, pandas and DuckDB read the values that shardc's reader does."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from conftest import head


def with_pyarrow(path):
    return pq.read_table(path).to_pydict()


def with_polars(path):
    return pl.read_parquet(path).to_dict(as_series=False)


def with_pandas(path):
    columns = pd.read_parquet(path).to_dict("list").items()
    return {k: [x.tolist() if isinstance(x, np.ndarray) else x for x in v] for k, v in columns}


def with_duckdb(path):
    result = duckdb.read_parquet(str(path / "*.parquet" if path.is_dir() else path))
    rows = result.fetchall()
    return {name: [row[i] for row in rows] for i, name in enumerate(result.columns)}


engines = pytest.mark.parametrize("read", [with_pyarrow, with_polars, with_pandas, with_duckdb])


@engines
def test_every_column_equals_the_readers(dataset, read):
    assert dataset.manifest["columns"][0]["width"] == dataset.width
    for split, columns in dataset.columns.items():
        same = read(dataset.path / split) == columns
        assert same, split


@engines
def test_ids_join_the_vocabulary_to_give_the_text(dataset, read):
    vocab = read(dataset.path / "tables/vocab.parquet")
    terms = dict(zip(vocab["id"], vocab["term"], strict=True))
    for split, words in dataset.words.items():
        same = [[terms[i] for i in row] for row in dataset.columns[split]["ids"]] == words
        assert same, split
    assert sum(vocab["count"]) == sum(map(len, dataset.words["train"]))


@engines
def test_an_empty_split_has_columns_and_no_rows(dataset, read):
    assert read(dataset.path / "none") == {name: [] for name in dataset.columns["train"]}


@engines
def test_an_export_has_the_columns_of_its_view(export, read):
    path, columns = export
    found = read(path / "train")
    assert found.pop("row") == list(range(len(columns["index"])))
    found.pop("ids_offset", None)
    if "source_row" in found:
        assert found.pop("line") == [row + 1 for row in found["source_row"]]
        assert set(found.pop("source")) == {"in"}
    same = found == columns
    assert same


@engines
@pytest.mark.parametrize("export", ["skipgram:paths=true"], indirect=True)
def test_paths_and_codes_are_the_vocabularys_padded_with_minus_one(export, read):
    pairs, vocab = read(export[0] / "train"), read(export[0] / "tables/vocab.parquet")
    depth = max(map(len, vocab["path"]))
    for name in ["path", "code"]:
        padded = [steps + [-1] * (depth - len(steps)) for steps in vocab[name]]
        same = pairs[name] == [padded[target] for target in pairs["target"]]
        assert same and any(-1 in steps for steps in pairs[name])


@engines
@pytest.mark.parametrize(
    ("kind", "split"),
    [("labels", "train"), ("labels", "test"), ("embedded", "train"), ("conllu", "train")],
)
def test_every_column_of_the_other_kinds_equals_the_readers(kinds, command, kind, split, read):
    path = kinds[0] / kind
    same = read(path / split) == head(command, path, "--split", split)
    assert same


@engines
@pytest.mark.parametrize("kind", ["lattice", "index"])
def test_lattices_are_the_bytes_at_their_offsets(kinds, command, kind, read):
    ark, found = (kinds[0] / "ark").read_bytes(), read(kinds[0] / kind / "train")
    if kind == "lattice":
        places = zip(found["archive_offset"], found["size"], strict=True)
        assert found["data"] == [ark[start : start + size] for start, size in places]
        found["data"] = [record.hex() for record in found["data"]]
    assert found == head(command, kinds[0] / kind) and found["key"][299] == "é299"
    archives = read(kinds[0] / kind / "tables/archive.parquet")
    assert [archives[name] for name in ["term", "count", "size"]] == [["ark"], [300], [len(ark)]]


@engines
def test_vectors_classes_and_categories_are_ordinary_columns(kinds, read):
    folder, vectors = kinds
    stored = np.array(read(folder / "labels/tables/vocab.parquet")["vector"], np.float32)
    assert np.array_equal(stored, np.vstack([vectors, np.zeros((4, 130))]))
    classes = read(folder / "labels/tables/label.parquet")
    assert (classes["term"], classes["count"]) == (["né", "pos"], [20, 20])
    tags = read(folder / "conllu/tables/xpos.parquet")
    assert (tags["term"], tags["category"]) == (["<unk>", "<pad>", ""], ["", "", "0"])


@engines
def test_the_plain_tables(dataset, read):
    assert read(dataset.path / "tables/rejected.parquet") == {
        "source": ["3.gz"],
        "line": [6001],
        "reason": ["invalid UTF-8 at byte 4 (0xE9)"],
    }
    inputs = read(dataset.path / "tables/inputs.parquet")
    assert inputs["name"] == ["1", "2", "3.gz", "blank", "none", "valid"]
    assert inputs["size"] == [(dataset.path.parent / n).stat().st_size for n in inputs["name"]]


@pytest.mark.parametrize(("column", "value"), [("row", 6003), ("line", 4), ("ids_offset", 0)])
def test_filters_that_use_statistics_lose_no_row(dataset, column, value):
    train = dataset.columns["train"]
    expected = [ids for ids, x in zip(train["ids"], train[column], strict=True) if x == value]
    assert expected
    path = dataset.path / "train"
    assert pq.read_table(path, filters=[(column, "=", value)])["ids"].to_pylist() == expected
    assert (
        pl.scan_parquet(path).filter(pl.col(column) == value).collect()["ids"].to_list() == expected
    )
    found = duckdb.read_parquet(f"{path}/*.parquet").filter(f'"{column}" = {value}')
    assert [row[0] for row in found.fetchall()] == expected
