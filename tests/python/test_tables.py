"""Tests `compile table` on what pyarrow, Polars, pandas and DuckDB write."""

import datetime as dt
import decimal
import json
import subprocess

import duckdb
import jsonschema
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
from conftest import BIN, ROOT, head
from test_engines import engines
from test_format import SCHEMA, closed

import shardc

ROWS = 300


def sample_table():
    numbers = range(ROWS)
    lists = [list(range(i % 5)) for i in numbers]
    mapped = {
        **{str(t): pa.array([i % 100 for i in numbers], t) for t in ["i1", "u2", "u4", "u8", "f4"]},
        "double": [i / 7 for i in numbers],
        "ids": pa.array([[i * 1000] * (i % 3) for i in numbers]),
        "signed": pa.array([[-128, -1, 127][: i % 4] for i in numbers], pa.list_(pa.int8())),
        "wide": pa.array([[-(2**63), i] for i in numbers], pa.large_list(pa.int64())),
        "floats": pa.array(lists, pa.list_(pa.float32())),
        "vector": pa.array([[i, 0.5] for i in numbers], pa.list_(pa.float64(), 2)),
        "blob": [bytes([i % 256]) * (i % 4) for i in numbers],
    }
    others = {
        "text <b>|é": [None if i % 7 == 0 else f"w{i % 11}" for i in numbers],
        "flag": [None if i % 5 == 0 else i % 2 == 0 for i in numbers],
        "day": [dt.date(2020, 1, 1) + dt.timedelta(i) for i in numbers],
        "price": [decimal.Decimal(i) / 4 for i in numbers],
        "nested": [[row, None] for row in lists],
        "pair": [{"a": i, "b": ["x"] * (i % 3)} if i % 9 else None for i in numbers],
    }
    return pa.table(mapped | others), set(mapped)


def ipc_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=70)


WRITERS = {
    **{
        codec: lambda table, path, codec=codec: pq.write_table(
            table, path, compression=codec, row_group_size=110, write_page_checksum=True
        )
        for codec in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]
    },
    "feather": feather.write_feather,
    "stream": ipc_stream,
    "polars": lambda table, path: pl.from_arrow(table).write_parquet(path),
    "polars-ipc": lambda table, path: pl.from_arrow(table).write_ipc(path, compression="zstd"),
    "pandas": lambda table, path: table.to_pandas(types_mapper=pd.ArrowDtype).to_parquet(path),
    "duckdb": lambda table, path: duckdb.from_arrow(table).write_parquet(str(path)),
}


def compile_table(command, folder, *arguments):
    command("compile", "table", *arguments, "-o", "out", cwd=folder)
    command("verify", folder / "out")
    manifest = json.loads((folder / "out/manifest.json").read_text())
    jsonschema.validate(manifest, closed(SCHEMA))
    return {column["name"]: column for column in manifest["columns"]}


def refuses(command, capfd, folder, arguments, *says):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        command("compile", "table", *arguments.split(), "-o", "refused", cwd=folder)
    message = capfd.readouterr().err
    assert failure.value.returncode in (1, 2) and message.startswith("error: "), message
    assert all(words in message for words in says), message
    assert not (folder / "refused").exists()


@pytest.mark.parametrize("writer", WRITERS)
def test_every_value_of_any_writer_is_kept(command, tmp_path, writer):
    table, mapped = sample_table()
    WRITERS[writer](table, tmp_path / "in")
    columns = compile_table(command, tmp_path, "in", "--shard-size=16kB")
    assert {n for n, c in columns.items() if c["mapped"] and "_offset" not in n} == mapped
    assert columns["vector"].get("shape") == (None if writer == "duckdb" else [2])
    found = pq.read_table(tmp_path / "out/train")
    assert found.select(table.column_names).to_pydict() == table.to_pydict()
    assert found["row"].to_pylist() == list(range(ROWS))
    own = head(command, tmp_path / "out")
    own["blob"] = [bytes.fromhex(blob) for blob in own["blob"]]
    assert all(own[name] == table[name].to_pylist() for name in [*mapped, "flag", "pair"])
    assert "<b>" not in (tmp_path / "out/README.md").read_text()


@engines
def test_every_engine_reads_the_result_and_its_compressed_export(command, tmp_path, read):
    table, mapped = sample_table()
    table = table.drop_columns("nested")
    pq.write_table(table, tmp_path / "in")
    compile_table(command, tmp_path, "in")
    command("export", "out", "--view=rows", "--compress=zstd", "-o", "small", cwd=tmp_path)
    assert (
        pq.read_metadata(tmp_path / "small/train/part-000000.parquet")
        .row_group(0)
        .column(0)
        .compression
        == "ZSTD"
    )
    for name, columns in [("out", [*mapped, "price"]), ("small", mapped)]:
        found = read(tmp_path / name / "train")
        assert all(found[column] == table[column].to_pylist() for column in columns)


def test_rows_filtered_in_polars_have_the_views_of_text(command, tmp_path):
    lines = [" ".join(f"w{j % 300}" for j in range(i, i + i % 9 + 1)) + "\n" for i in range(400)]
    (tmp_path / "all").write_text("".join(lines))
    (tmp_path / "long").write_text("".join(line for line in lines if line.count(" ") >= 5))
    command("compile", "text", "all", "--tree", "--shard-size=4kB", "-o", "text", cwd=tmp_path)
    command("compile", "text", "long", "--vocab=text", "-o", "expected", cwd=tmp_path)
    rows = pl.read_parquet(tmp_path / "text/train").with_columns(length=pl.col("ids").list.len())
    rows.filter(pl.col("length") > 5).write_parquet(tmp_path / "in")

    assert compile_table(command, tmp_path, "in", "--vocab=text")["ids"]["width"] == 2
    found = head(command, tmp_path / "out")
    assert found["line"] == [i + 1 for i in range(400) if i % 9 >= 5]
    assert found["ids_offset"] == [0, *np.cumsum(found["length"])[:-1]]
    for view in ["padded:max_len=7", "ngram", "seq", "packed:length=9", "skipgram:paths=true"]:
        own, expected = (head(command, tmp_path / d, "--view", view) for d in ["out", "expected"])
        assert {name: own[name] for name in expected} == expected


def test_padded_gives_each_list_its_own_width(command, tmp_path):
    rows = {"input_ids": [[1, 2], [3]], "scores": [[0.5], [1.5, 2.5, 3.5]], "w": [0.25, np.nan]}
    pl.DataFrame(rows).write_parquet(tmp_path / "in")
    compile_table(command, tmp_path, "in", "--columns=ids=input_ids,scores,w")
    assert head(command, tmp_path / "out", "--view=padded") == {
        "ids": [[1, 2, 0], [3, 0, 0]],
        "scores": [[0.5, 0, 0], [1.5, 2.5, 3.5]],
        "scores_mask": [[1, 0, 0], [1, 1, 1]],
        "mask": [[1, 1, 0], [1, 0, 0]],
        "length": [2, 1],
        "source_row": [0, 1],
        "w": [0.25, "NaN"],
        "index": [0, 1],
    }


def test_classes_are_checked_against_the_vocab_but_a_list_is_no_class(command, tmp_path, capfd):
    command("compile", "labels", ROOT / "examples/reviews", "-o", "first", cwd=tmp_path)
    rows = {"ids": [[0], [1]], "label": [-1, 2], "steps": [[-1], [300]]}
    pl.DataFrame(rows).write_parquet(tmp_path / "in")
    refuses(command, capfd, tmp_path, "in --vocab first", "row 1", "the table label has 2 ids")
    compile_table(command, tmp_path, "in", "--vocab=first", "--columns=ids,label=steps")
    assert head(command, tmp_path / "out")["label"] == rows["steps"]


def test_a_folder_as_spark_writes_it(command, tmp_path, capfd):
    times = [dt.datetime(year, 1, 1, tzinfo=dt.UTC) for year in [1500, 2020, 2500]]
    table = pa.table({"x": [1, 2, 3], "at": times, "label": [0, 0, 1], "lang": ["a/b", "c", None]})
    options = {"partition_cols": ["label", "lang"], "use_deprecated_int96_timestamps": True}
    pq.write_to_dataset(table, tmp_path / "in", store_schema=False, **options)
    for junk in ["_SUCCESS", "._SUCCESS.crc", "notes.json"]:
        (tmp_path / "in" / junk).write_text("")
    assert compile_table(command, tmp_path, "in")["label"]["mapped"]
    assert (
        pq.read_table(tmp_path / "out/train").drop_columns("row").to_pylist() == table.to_pylist()
    )

    capfd.readouterr()
    (tmp_path / "in/part-9.parquet").write_text("")
    refuses(command, capfd, tmp_path, "in", "part-9.parquet", "neither Parquet nor Arrow")
    (tmp_path / "in/_delta_log").mkdir()
    (tmp_path / "in/_delta_log/0.json").write_text("{}")
    refuses(command, capfd, tmp_path, "in --include *.parquet", "_delta_log")


def test_files_may_differ_in_order_width_and_coding_but_not_in_columns(command, tmp_path, capfd):
    pd.DataFrame({"n": np.int16([1]), "s": pd.Categorical(["a"])}).to_parquet(tmp_path / "a")
    pl.DataFrame({"s": ["b"], "n": [2**40]}).write_ipc(tmp_path / "b")
    pq.write_table(pa.table({"n": [0], "s": [None]}), tmp_path / "nulls")
    compile_table(command, tmp_path, "nulls", "a", "b")
    expected = {"n": [0, 1, 2**40], "row": [0, 1, 2], "s": [None, "a", "b"]}
    assert head(command, tmp_path / "out") == expected

    pl.DataFrame({"s": ["c"], "n": [3], "more": [4]}).write_parquet(tmp_path / "more")
    pl.DataFrame({"s": ["c"], "n": ["3"]}).write_parquet(tmp_path / "other")
    refuses(command, capfd, tmp_path, "a more", 'more: this file has a column "more"', "--columns")
    refuses(command, capfd, tmp_path, "more a", 'a: this file has no column "more"')
    refuses(command, capfd, tmp_path, "a other", 'other: the column "n" is', "Int16")
    refuses(command, capfd, tmp_path, "other", "no column holds numbers", "compile text")
    assert list(compile_table(command, tmp_path, "a", "more", "--columns=n")) == ["n", "row"]


@pytest.mark.parametrize(
    ("column", "good", "bad", "type_", "says"),
    [
        ("ids", [0], None, pa.list_(pa.int32()), '"ids" has a null'),
        ("ids", [0], [1, None], pa.list_(pa.int32()), '"ids" has a null in a list'),
        ("ids", [0], [6], pa.list_(pa.int32()), "has 6, but the vocabulary has 6 ids"),
        ("ids", [0], [-1], pa.list_(pa.int8()), "has -1, but the vocabulary"),
        ("ids", [0], [2**32], pa.list_(pa.int64()), f"has {2**32}"),
        ("x", 0, None, pa.float32(), '"x" has a null'),
        ("x", b"", None, pa.binary(), '"x" has a null'),
        ("x", 0, 2**63, pa.uint64(), f"has {2**63}, which does not fit"),
    ],
)
def test_a_null_or_an_invalid_value_names_its_row(
    command, tmp_path, capfd, column, good, bad, type_, says
):
    values = pa.array([bad if i == 57 else good for i in range(90)], type_)
    table = pa.table({"ids": [[1]] * 90, "tag": list(map(str, range(90)))} | {column: values})
    pq.write_table(table, tmp_path / "in", row_group_size=25)
    (tmp_path / "words").write_text("a\nb\n")
    refuses(command, capfd, tmp_path, "in --vocab words", "in: row 57 (counted from 0)", says)
    compile_table(command, tmp_path, "in", "--vocab=words", "--on-error=skip")
    assert head(command, tmp_path / "out")["tag"] == [str(i) for i in range(90) if i != 57]
    assert pq.read_table(tmp_path / "out/tables/rejected.parquet")["line"].to_pylist() == [58]


@pytest.mark.parametrize("writer", ["zstd", "feather", "stream"])
def test_a_truncated_file_is_an_error_with_an_offset(command, tmp_path, capfd, writer):
    WRITERS[writer](sample_table()[0], tmp_path / "in")
    whole = (tmp_path / "in").read_bytes()
    for end in [0, 3, 100, len(whole) // 2, len(whole) - 8, len(whole) - 1]:
        (tmp_path / "in").write_bytes(whole[:end])
        refuses(command, capfd, tmp_path, "in --on-error skip", "in: ", "offset")


def test_a_large_file_is_read_in_ranges_with_the_same_bytes_on_any_threads(command, tmp_path):
    numbers = np.random.default_rng(0).integers(2**62, size=(70_000, 10))
    pl.DataFrame({"x": numbers}).write_parquet(tmp_path / "in", row_group_size=9000)
    shards = []
    for threads in [1, 3]:
        command(
            "compile", "table", "in", f"--threads={threads}", "--force", "-o", "out", cwd=tmp_path
        )
        shards.append((tmp_path / "out/manifest.json").read_bytes())
    assert shards[0] == shards[1]
    assert b"up to date" in command("compile", "table", "in", "-o", "out", cwd=tmp_path)
    found = pq.read_table(tmp_path / "out/train")["x"].combine_chunks().flatten()
    assert np.array_equal(found, numbers.ravel())


def test_rows_are_bucketed_by_ids_and_an_export_keeps_a_stored_index(tmp_path):
    table = pa.table({"tags": [[1], [1, 2], [1, 2, 3]], "ids": [[1, 2, 3], [1, 2], [1]]})
    pq.write_table(table.append_column("index", [[7, 8, 9]]), tmp_path / "in")
    train = shardc.compile("table", tmp_path / "in", tmp_path / "out")["train"]
    assert train.rows().loader(batch_size=3, bucket=3)[0]["index"].tolist() == [2, 1, 0]
    export = ["export", "out", "--view=rows", "--compress=zstd", "-o", "small"]
    subprocess.run([BIN / "shardc", *export], cwd=tmp_path, check=True)
    assert pq.read_table(tmp_path / "small/train")["stored_index"].to_pylist() == [7, 8, 9]
