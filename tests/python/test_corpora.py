"""Tests corpora as other programs write them, and the kept fields as engines read them."""

import csv
import datetime
import json
import random
import subprocess

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

RNG = random.Random(0)
PARTS = ["a", "é😀", " ", ",", ";", "\t", "\n", '"', "\\", "{", "'"]
TABLE = pa.table(
    {
        "n": [None if i % 7 == 3 else i for i in range(500)],
        "text": ["".join(RNG.choices(PARTS, k=i % 12)) + "x" for i in range(500)],
        "label": [i * i % 12 for i in range(500)],
        "url": [f"u{i}" for i in range(500)],
    }
)


def with_csv(path, **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        rows = [TABLE.column_names, *(row.values() for row in TABLE.to_pylist())]
        csv.writer(file, **dialect).writerows(rows)


def with_duckdb(path):
    duckdb.from_arrow(TABLE).create_view("corpus", replace=True)
    duckdb.sql(f"COPY corpus TO '{path}'")


def frame():
    return TABLE.to_pandas(types_mapper=pd.ArrowDtype)


WRITERS = {
    "pandas.csv.bz2": lambda path: frame().to_csv(path),
    "pandas.tsv.xz": lambda path: frame().to_csv(path, sep="\t", index=False),
    "utf16.tsv": lambda path: frame().to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "stream.arrow": lambda path: pl.from_arrow(TABLE).write_ipc_stream(path),
    "pandas.jsonl.gz": lambda path: frame().to_json(path, orient="records", lines=True),
    "pandas.json": lambda path: frame().to_json(path, orient="records", indent=2),
    "pandas.parquet": lambda path: frame().astype({"label": "int8"}).to_parquet(path),
    "polars.csv": lambda path: pl.from_arrow(TABLE).write_csv(path, separator=";"),
    "polars.ndjson": lambda path: pl.from_arrow(TABLE).write_ndjson(path),
    "polars.arrow": lambda path: pl.from_arrow(TABLE).write_ipc(path),
    "duckdb.csv.zst": with_duckdb,
    "duckdb.json.zst": with_duckdb,
    "duckdb.parquet": with_duckdb,
    "pyarrow": lambda path: pq.write_table(TABLE, path, row_group_size=70),
    "dictionary.feather": lambda path: feather.write_feather(
        TABLE.set_column(1, "text", TABLE["text"].dictionary_encode()), path
    ),
    "excel.csv": lambda path: with_csv(path),
    "all.tsv": lambda path: with_csv(path, delimiter="\t", quoting=csv.QUOTE_ALL),
    "escaped.csv": lambda path: with_csv(
        path, quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"
    ),
}


def decoded(out, split="train"):
    """The rows of a dataset of characters, with `text` and `label` as terms."""
    rows = pq.read_table(out / split).to_pylist()
    terms, classes = (
        pq.read_table(out / f"tables/{name}.parquet")["term"].to_pylist() + [None]
        for name in ["vocab", "label"]
    )
    return [
        row | {"text": "".join(terms[id] for id in row["ids"]), "label": classes[row["label"]]}
        for row in rows
    ]


def compile_labels(command, folder, *arguments):
    command("compile", "labels", *arguments, "--tokenizer=chars", "-qo", "out", cwd=folder)
    command("verify", "out", cwd=folder)
    return folder / "out"


@pytest.mark.parametrize("name", WRITERS)
def test_every_writers_file_gives_the_same_rows(name, command, tmp_path):
    WRITERS[name](tmp_path / name)
    out = compile_labels(command, tmp_path, name, "--keep=n,url", "--shard-size=6kB")
    expected = [row | {"label": str(row["label"])} for row in TABLE.to_pylist()]
    assert [{key: row[key] for key in TABLE.column_names} for row in decoded(out)] == expected
    assert pq.read_table(out / "tables/label.parquet")["term"].to_pylist() == ["0", "1", "4", "9"]
    kept = TABLE.select(["n", "url"])
    assert pl.read_parquet(out / "train").select("n", "url").equals(pl.from_arrow(kept))
    query = f"SELECT n, url FROM '{out}/train/*.parquet' ORDER BY row"
    assert duckdb.sql(query).fetchall() == [tuple(row.values()) for row in kept.to_pylist()]


def test_parquets_columns_keep_their_types_through_skips_and_a_holdout(command, tmp_path):
    day = datetime.datetime(2026, 1, 1)
    rows = [
        {
            "doc": None if i == 5 else {"body": " " if i == 9 else f"t{i}", "tags": [i, None]},
            "label": i % 2 == 0,
            "at": day + datetime.timedelta(i),
        }
        for i in range(200)
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "in.parquet", row_group_size=64)
    flags = [
        "--field=doc.body",
        "--keep=at,tags=doc.tags",
        "--holdout=valid=0.3",
        "--on-error=skip",
    ]
    out = compile_labels(command, tmp_path, "in.parquet", *flags, "--count-splits=train,valid")
    found = sorted(decoded(out) + decoded(out, "valid"), key=lambda row: row["line"])
    assert [(r["line"], r["text"], r["label"], r["at"], r["tags"]) for r in found] == [
        (i + 1, row["doc"]["body"], json.dumps(row["label"]), row["at"], [i, None])
        for i, row in enumerate(rows)
        if i not in (5, 9)
    ]
    assert pq.read_table(out / "tables/rejected.parquet")["line"].to_pylist() == [6]
    train = json.loads(command("inspect", out, "--json"))["splits"]["train"]
    assert [train["read"] - train["rows"], train["skipped"], train["rejected"]] == [2, 1, 1]


def test_formats_mix_and_a_class_label_of_minus_one_is_none(command, tmp_path):
    about = {"huggingface": json.dumps({"info": {"features": {"label": {"_type": "ClassLabel"}}}})}
    table = pa.table({"text": [b"a", b"b"], "label": [1, -1], "n": pa.array([1, 2], pa.int8())})
    pq.write_table(table.replace_schema_metadata(about), tmp_path / "b.parquet")
    (tmp_path / "a.jsonl").write_text('{"text": "z", "label": 0, "n": 0.5}')
    (tmp_path / "c.csv").write_text("text,label,n\nc,1,\n")
    out = compile_labels(command, tmp_path, "a.jsonl", "b.parquet", "c.csv", "--keep=n")
    found = [(row["text"], row["label"], row["n"]) for row in decoded(out)]
    assert found == [("z", "0", 0.5), ("a", "1", 1), ("b", None, 2), ("c", "1", None)]


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ([], 'in.parquet: line 2: the field "text" is null'),
        (["--field=body"], 'there is no field "body"; it has "text", "n", "tags"'),
        (["--field=n"], 'the column "n" is Int64, not text'),
        (["--keep=tags", "in.jsonl"], "only if every input is Parquet"),
        (["cut.parquet", "--on-error=skip"], "cut.parquet: damaged or cut short"),
    ],
)
def test_parquet_that_cannot_be_read_is_named(flags, says, command, tmp_path, capfd):
    pq.write_table(
        pa.table({"text": ["a", None], "n": [1, 2], "tags": [[1], []]}), tmp_path / "in.parquet"
    )
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "in.parquet").read_bytes()[:-9])
    (tmp_path / "in.jsonl").write_text('{"text": "a"}')
    with pytest.raises(subprocess.CalledProcessError):
        command("compile", "text", "in.parquet", *flags, "-o", "out", cwd=tmp_path)
    assert says in capfd.readouterr().err


@pytest.mark.parametrize("call", [["table"], ["text", "--keep=wait"]])
def test_durations_of_several_units_get_the_finest(call, command, tmp_path):
    for name, unit, count in [("a", "s", 5), ("b", "ms", 5000), ("c", "s", None)]:
        table = pa.table({"text": ["a"], "n": [1], "wait": pa.array([count], pa.duration(unit))})
        pq.write_table(table, tmp_path / f"{name}.parquet")
    command("compile", *call, "*.parquet", "-o", "out", cwd=tmp_path)
    assert pq.read_table(tmp_path / "out/train")["wait"].to_pylist() == [5000, 5000, None]

    for name, unit in [("a", "s"), ("b", "ms"), ("c", "s")]:
        waits = pa.array([[5]], pa.list_(pa.duration(unit)))
        table = pa.table({"text": ["a"], "n": [1], "wait": waits})
        pq.write_table(table, tmp_path / f"{name}.parquet")
    with pytest.raises(subprocess.CalledProcessError):
        command("compile", *call, "*.parquet", "-o", "out", cwd=tmp_path)
