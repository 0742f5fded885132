"""Tests compiling data frames, against compiling the same rows from a file."""

import datetime
from pathlib import Path

import datasets
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import shardc

ROWS = {
    "text": [f"Row {i} has {'wé ' * (i % 5)}end" for i in range(3000)],
    "label": [["neg", "pos", None][i % 3] for i in range(3000)],
    "number": list(range(3000)),
}
FRAMES = {
    "pandas": lambda: pd.DataFrame(ROWS),
    "pandas with categories": lambda: pd.DataFrame(ROWS).astype({"label": "category"}),
    "polars": lambda: pl.DataFrame(ROWS),
    "polars with categories": lambda: pl.DataFrame(ROWS).cast({"label": pl.Categorical}),
    "lazy polars": lambda: pl.LazyFrame(ROWS),
    "arrow": lambda: pa.table(ROWS),
    "a slice of arrow": lambda: pa.table({k: v[:7] + v for k, v in ROWS.items()}).slice(7),
    "a stream": lambda: pa.table(ROWS).to_reader(100),
    "datasets": lambda: datasets.Dataset.from_dict(ROWS),
    "duckdb": lambda: duckdb.from_arrow(pa.table(ROWS)),
}
pytestmark = pytest.mark.filterwarnings("ignore::shardc.CompileWarning")


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def texts(data, split="train"):
    return data.decode([row["ids"] for row in data[split]])


@pytest.mark.parametrize("frame", FRAMES)
def test_a_frame_gives_the_rows_of_its_file(frame):
    pq.write_table(pa.table(ROWS), "rows.parquet")
    options = {"keep": "number", "holdout": {"test": 0.2}}
    expected = shardc.compile("labels", "rows.parquet", "file", **options)
    data = shardc.compile("labels", FRAMES[frame](), "out", **options)
    shardc.verify(data)
    columns = ["ids", "label", "number", "line"]
    assert data.labels == expected.labels and list(data.vocab) == list(expected.vocab)
    assert all(data[s].to_arrow(columns) == expected[s].to_arrow(columns) for s in expected)

    written = Path("out/manifest.json").stat().st_ino
    shardc.compile("labels", FRAMES[frame](), "out", **options)
    assert Path("out/manifest.json").stat().st_ino == written
    assert sorted(path.name for path in Path().iterdir()) == ["file", "out", "rows.parquet"]


def test_the_fingerprint_follows_the_values_and_not_the_chunks():
    table = pa.table({"text": [f"{i} " + "x" * 4000 for i in range(5000)]})
    found = {
        shardc.compile("text", table.to_reader(rows), "out").fingerprint for rows in [7, 999, 5000]
    }
    assert len(found) == 1
    changed = pa.concat_tables([table[:-1], pa.table({"text": ["other"]})])
    assert texts(shardc.compile("text", changed, "out"))[-1] == "other"


def test_datasets_keep_their_selection_splits_and_class_names():
    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["z", "unused", "a"])
    )
    rows = datasets.Dataset.from_dict({"text": list("pqrs"), "label": [0, 2, 2, 0]}, features)
    splits = datasets.DatasetDict(train=rows.select([3, 1, 0]), test=rows.select([1]))
    data = shardc.compile("labels", splits.with_format("numpy"), "out")
    assert data.labels == ["z", "unused", "a"]
    assert (texts(data), texts(data, "test")) == (["s", "q", "p"], ["q"])
    assert [row["label"] for row in data["train"]] == [0, 2, 0]
    with pytest.raises(ValueError, match="transform"):
        shardc.compile("labels", rows.with_transform(lambda batch: batch), "out")
    with pytest.raises(TypeError, match="not IterableDataset"):
        shardc.compile("labels", rows.to_iterable_dataset(), "out")


def test_frames_mix_with_files_and_with_each_other():
    Path("more.txt").write_text("c\n")
    a, b = pl.DataFrame({"text": ["a"]}), pd.DataFrame({"text": ["b", "a"]})
    data = shardc.compile("text", [a, "more.txt", b], "out", split={"dev": b})
    assert (texts(data), texts(data, "dev")) == (["a", "c", "b", "a"], ["b", "a"])
    # A series is a list of paths.
    assert texts(shardc.compile("text", pd.Series(["more.txt"]), "out")) == ["c"]


def test_a_table_gets_no_column_from_an_unnamed_index():
    frame = pd.DataFrame({"ids": [[1], [2, 3], [4]]}).iloc[[2, 0, 1]]
    split = shardc.compile("table", frame, "out")["train"]
    assert split.columns == ["ids"] and [row["ids"].tolist() for row in split] == [[4], [1], [2, 3]]
    assert "key" in shardc.compile("table", frame.rename_axis("key"), "out")["train"].columns


def test_errors_name_the_frame_and_leave_nothing():
    with pytest.raises(shardc.InputError, match="<data frame>: line 2: .*null"):
        shardc.compile("text", pd.DataFrame({"text": ["a", None]}), "out")
    with pytest.raises(shardc.InputError, match="<data frame>.*review"):
        shardc.compile("text", pl.DataFrame({"review": ["a"]}), "out")
    with pytest.raises(shardc.InputError, match="no rows"):
        shardc.compile("text", pl.DataFrame(schema={"text": pl.String}), "out")
    with pytest.raises(ValueError, match="column date.*Drop that column"):
        shardc.compile("text", pd.DataFrame({"text": ["a", "b"], "date": ["x", 3]}), "out")
    with pytest.raises(TypeError, match="reads only files"):
        shardc.compile("conllu", pa.table(ROWS), "out")

    def failing():
        yield from pa.table(ROWS).to_batches()
        raise RuntimeError("the source broke")

    stream = pa.RecordBatchReader.from_batches(pa.table(ROWS).schema, failing())
    with pytest.raises(shardc.InputError, match="the source broke"):
        shardc.compile("text", stream, "out")
    assert list(Path().iterdir()) == []


def test_the_card_is_readable_and_names_true_types():
    kept = {
        "seen on": [datetime.datetime(2020, 1, 1)] * 2,
        "größe": [True, False],
        "meta": [{"tags": ["a"], "score": 0.5}] * 2,
        "a|b`": [1, 2],
    }
    table = pa.table({"text": ["a", "b"], "label": ["<=50K", "<b>no"], **kept})
    data = shardc.compile("labels", table, "out", keep=list(kept))
    _, front_matter, body = Path("out/README.md").read_text().split("---\n", 2)
    rows = [[cell.strip() for cell in line.split("|")[1:3]] for line in body.splitlines()]
    for row in [
        ["`seen on`", "`timestamp[us]`"],
        ["`größe`", "`bool`"],
        ["`meta`", "`struct<tags: list<string>, score: double>`"],
        ["a&#124;b&#96;", "`int64`"],
    ]:
        assert row in rows
    assert '- "<=50K"\n' in front_matter and "<b>" not in front_matter and "{" not in front_matter
    features = datasets.Features._from_yaml_list(
        yaml.safe_load(front_matter)["dataset_info"]["features"]
    )
    assert features["label"].names == data.labels
    stored = datasets.Features.from_arrow_schema(pq.read_schema("out/train/part-000000.parquet"))
    assert {**features, "label": stored["label"]} == stored


def test_spark_compiles_frames_to_the_same_bytes(spark, tmp_path):
    splits = {"train": pa.table(ROWS), "test": pl.DataFrame(ROWS)[:9]}
    shardc.compile("labels", splits, tmp_path / "local")
    shardc.spark.compile(spark, "labels", splits, tmp_path / "cluster")
    assert Path("cluster/manifest.json").read_text() == Path("local/manifest.json").read_text()
