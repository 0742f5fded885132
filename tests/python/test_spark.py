"""Tests that Spark and shardc's reader get the same values from every dataset and export."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_recordio import chunk

import shardc


def plain(value):
    if isinstance(value, bytes | bytearray):
        return list(value)
    return value.ravel().tolist() if isinstance(value, np.ndarray) else value


def check(spark, path, mapped=None):
    """Checks mapped columns against shardc's reader (on `mapped`, if given), others by pyarrow."""
    for name, split in shardc.open(mapped or path).items():
        rows = sorted(spark.read.parquet(f"{path}/{name}").collect(), key=lambda row: row["row"])
        assert len(rows) == len(split)
        for row, own in zip(rows, split, strict=True):
            # An index leaves its records in their archives.
            names = own.keys() & row.asDict().keys()
            same = all(plain(row[name]) == plain(own[name]) for name in names)
            assert same and own.keys() - names <= {"data"}, row["row"]
        same = [row.asDict() for row in rows] == pq.read_table(path / name).to_pylist()
        assert same
    for table in path.glob("tables/*.parquet"):
        found = spark.read.parquet(str(table)).toArrow()
        same = found.to_pydict() == pq.read_table(table).to_pydict()
        assert same, table


def test_text_in_each_width(spark, dataset):
    check(spark, dataset.path)


def test_each_view(spark, export):
    check(spark, export[0])


@pytest.mark.parametrize("kind", ["labels", "embedded", "conllu", "lattice", "index"])
def test_the_other_kinds(spark, kinds, kind):
    check(spark, kinds[0] / kind)


def test_a_compressed_export(spark, command, numbered, tmp_path):
    flags = ["export", numbered.path, "--view=packed:length=7", "-qo"]
    command(*flags, tmp_path / "mapped")
    command(*flags, tmp_path / "zstd", "--compress=zstd")
    check(spark, tmp_path / "zstd", tmp_path / "mapped")


def test_recordio_tables_and_kept_fields(spark, tmp_path):
    rng = np.random.default_rng(0)
    samples = [
        ([i * 300] * (i % 5), i, rng.standard_normal((2, 3), np.float32), i / 7, rng.bytes(i % 4))
        for i in range(200)
    ]
    (tmp_path / "shard").write_bytes(chunk([pickle.dumps(sample, 3) for sample in samples]))
    columns = {
        "ids": pa.array([sample[0] for sample in samples], pa.list_(pa.int32())),
        "hashes": [[-(2**63) + i] * (i % 3) for i in range(200)],
        "doubles": [[i / 3] * (i % 2) for i in range(200)],
        "flags": pa.array([[-1, 1]] * 200, pa.list_(pa.int8())),
        "weight": pa.array([i / 4 for i in range(200)], pa.float32()),
        "name": [None if i % 9 == 0 else f"é{i}" for i in range(200)],
    }
    pq.write_table(pa.table(columns), tmp_path / "table")
    records = [{"text": f"w{i}", "n": i or None, "url": f"é{i}", "ok": i > 9} for i in range(200)]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    for kind, source, options in [
        ("recordio", "shard", {}),
        ("table", "table", {}),
        ("text", "in.jsonl", {"keep": ["n", "url", "ok"]}),
    ]:
        check(spark, shardc.compile(kind, tmp_path / source, tmp_path / f"{kind}s", **options).path)
