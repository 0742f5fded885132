"""Tests RecordIO files of real Python and NumPy pickles, reading the result with pyarrow."""

import gzip
import pickle
import pickletools
import struct
import zlib

import cramjam
import numpy as np
import pyarrow.parquet as pq
import pytest

COMPRESSORS = [bytes, lambda plain: bytes(cramjam.snappy.compress(plain)), gzip.compress]


def chunk(records, compressor=0):
    body = COMPRESSORS[compressor](b"".join(struct.pack("<I", len(r)) + r for r in records))
    return (
        struct.pack("<5I", 0x01020304, zlib.crc32(body), compressor, len(body), len(records)) + body
    )


def plain(value):
    if isinstance(value, np.ndarray | np.generic):
        return value.ravel().tolist() if value.ndim else value.item()
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def check(command, folder, samples, protocol, *flags):
    records = [pickle.dumps(sample, protocol) for sample in samples]
    # Strip unused memo stores from every third pickle.
    records[::3] = map(pickletools.optimize, records[::3])
    parts = [records[i : i + 7] for i in range(0, len(records), 7)]
    (folder / "in").write_bytes(b"".join(chunk(part, i % 3) for i, part in enumerate(parts)))
    command("compile", "recordio", "in", *flags, "-o", "out", cwd=folder)
    command("verify", folder / "out")
    table = pq.read_table(folder / "out/train")
    table = table.select([n for n in table.column_names if n != "row" and "_offset" not in n])
    if table.num_columns == 1:
        assert table[0].to_pylist() == plain(samples)
    else:
        names = sorted(table.column_names, key=lambda name: int(name[1:]))
        assert [[row[name] for name in names] for row in table.to_pylist()] == plain(samples)
    return {name: str(table[name].type) for name in table.column_names}


protocols = pytest.mark.parametrize("protocol", range(5))


@protocols
@pytest.mark.parametrize("fields", [1, 2, 3, 4])
def test_ids_and_lists_of_ids(command, tmp_path, protocol, fields):
    rng = np.random.default_rng(fields)

    def ids(i):
        count, bits = [0, 1, 2, 3, 25, 70, 1000, 1001, 2500][i % 9], rng.choice([8, 16, 16, 31])
        return (rng.integers(2**bits, size=count) >> rng.integers(9, size=count)).tolist()

    samples = [(ids(i), i * 100, tuple(ids(i + 1)), -i)[:fields] for i in range(40)]
    check(command, tmp_path, [s[0] for s in samples] if fields == 1 else samples, protocol)


@protocols
def test_numbers_strings_and_lists_of_them(command, tmp_path, protocol):
    def sample(i):
        same = [i, 2**63 - 1, -(2**63)]
        words = ["é\\\n\0", "河😀", "\\u0041", ""][: i % 5]
        floats = [i / 3, 1e22, float("inf")] if i else [1, 2]
        return [
            i % 2 == 0,
            same,
            same,
            floats,
            bytes(range(i * 9 % 257)),
            "".join(words),
            words,
            [],
        ]

    types = check(command, tmp_path, [sample(i) for i in range(40)], protocol)
    assert [types[name] for name in ["c0", "c4", "c5"]] == ["int32", "binary", "string"]


@protocols
def test_arrays_of_every_type_order_and_shape(command, tmp_path, protocol):
    def sample(i):
        numbers = np.arange(24).reshape(2, 3, 4) + i
        codes = ["?", "i1", "u1", "<i2", ">u2", ">i4", "u4", "i8", ">u8", "f2", ">f4", "f8"]
        return (
            *(numbers.astype(code) for code in codes),
            *(np.dtype(code).type(i) for code in codes),
            np.asfortranarray(numbers),
            np.arange(i, dtype="f4"),
            np.array(i / 7),
            list(np.arange(i)),
        )

    types = check(command, tmp_path, [sample(i) for i in range(20)], protocol)
    assert "float" in types["c10"] and "double" in types["c11"] and "int8" in types["c1"]
