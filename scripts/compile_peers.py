#!/usr/bin/env python3
"""Does the job of `shardc compile text --min-count 5` with another library.

usage: compile_peers.py pyarrow|Polars CORPUS OUT

Both write OUT/ids.parquet, with a list of word ids for each line that has words, and print the size
of the vocabulary as JSON. Ids go by count and then by bytes, and the unknown word comes last.
"""

import importlib
import json
import sys
from pathlib import Path

MIN_COUNT = 5


def with_pyarrow(files: list[Path], output: Path) -> int:
    import numpy as np

    pa, compute, csv, parquet = (
        importlib.import_module(f"pyarrow{part}") for part in ["", ".compute", ".csv", ".parquet"]
    )
    # The CSV reader is pyarrow's parallel reader of lines, given a delimiter that never occurs.
    tables = [
        csv.read_csv(
            file,
            read_options=csv.ReadOptions(column_names=["line"]),
            parse_options=csv.ParseOptions(delimiter="\x01", quote_char=False),
            convert_options=csv.ConvertOptions(column_types={"line": pa.string()}),
        )
        for file in files
    ]
    lines = compute.ascii_trim_whitespace(pa.concat_tables(tables)["line"])
    del tables
    rows = compute.ascii_split_whitespace(lines.filter(compute.not_equal(lines, "")))
    rows = rows.combine_chunks()
    encoded = rows.values.dictionary_encode()
    codes = encoded.indices.to_numpy()

    counts = np.bincount(codes)
    frequent = np.flatnonzero(counts >= MIN_COUNT)
    entries = pa.table({"count": counts[frequent], "word": encoded.dictionary.take(frequent)})
    order = compute.sort_indices(entries, [("count", "descending"), ("word", "ascending")])
    id_of_code = np.full(len(counts), len(frequent), np.int32)
    id_of_code[frequent[order.to_numpy()]] = np.arange(len(frequent))

    table = pa.table({"ids": pa.ListArray.from_arrays(rows.offsets, id_of_code[codes])})
    parquet.write_table(table, output, compression="none", use_dictionary=False)
    return len(frequent)


def with_polars(files: list[Path], output: Path) -> int:
    import polars as pl

    lines = pl.scan_csv(
        files, separator="\0", quote_char=None, has_header=False, schema={"line": pl.String}
    )
    parts = pl.col("line").str.replace_all(r"[\t\x0b\x0c]", " ").str.split(" ")
    rows = (
        lines.drop_nulls()
        .select(word=parts.list.filter(pl.element() != ""))
        .filter(pl.col("word").list.len() > 0)
        .collect(engine="streaming")
        .lazy()
    )
    counts = rows.explode("word").group_by("word").len().filter(pl.col("len") >= MIN_COUNT)
    words = counts.sort("len", "word", descending=[True, False]).collect(engine="streaming")["word"]

    # A cast to an enum is Polars' fastest lookup.
    ids = pl.element().cast(pl.Enum(words), strict=False).to_physical().cast(pl.Int32)
    encoded = rows.select(ids=pl.col("word").list.eval(ids.fill_null(len(words))))
    encoded.sink_parquet(output, compression="uncompressed")
    return len(words)


PEERS = {"pyarrow": with_pyarrow, "Polars": with_polars}


def main(peer: str, corpus: str, out: str) -> None:
    Path(out).mkdir(parents=True, exist_ok=True)
    words = PEERS[peer](sorted(Path(corpus).glob("*.txt")), Path(out, "ids.parquet"))
    print(json.dumps({"words": words}))


if __name__ == "__main__":
    main(*sys.argv[1:])
