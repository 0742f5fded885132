"""Real output against schemas/ and docs/format.md, read without shardc's code."""

import json
from pathlib import Path

import jsonschema
import numpy as np
import pyarrow.parquet as pq
import xxhash
import yaml

SCHEMA = json.loads((Path(__file__).parents[2] / "schemas/manifest.schema.json").read_text())


def closed(schema):
    """The schema, refusing keys that it does not describe."""
    if not isinstance(schema, dict):
        return schema
    strict = {"additionalProperties": False} if "properties" in schema else {}
    return strict | {key: closed(value) for key, value in schema.items()}


def test_the_schema_describes_every_key_of_the_manifest(dataset, command, tmp_path):
    jsonschema.validate(dataset.manifest, closed(SCHEMA))
    command(
        "compile", "text", dataset.path.parent / "valid", "--vocab", dataset.path, "-o", tmp_path
    )
    jsonschema.validate(json.loads((tmp_path / "manifest.json").read_text()), closed(SCHEMA))


def test_it_describes_those_of_the_other_kinds_and_where_vectors_lie(kinds):
    folder, vectors = kinds
    for kind in ["labels", "embedded", "conllu", "lattice", "index"]:
        manifest = json.loads((folder / kind / "manifest.json").read_text())
        jsonschema.validate(manifest, closed(SCHEMA))
    table = folder / "labels/tables/vocab.parquet"
    groups = json.loads(pq.read_metadata(table).metadata[b"shardc.layout"])["row_groups"]
    arrays = [group["chunks"][3]["array"] for group in groups]
    values = [np.fromfile(table, "<f4", a["values"], offset=a["start"]) for a in arrays]
    assert len(groups) > 1
    assert np.array_equal(np.concatenate(values).reshape(-1, 130)[:9000], vectors)


def test_an_exports_tensors_lie_where_the_specification_says(export):
    path, expected = export
    manifest = json.loads((path / "manifest.json").read_text())
    jsonschema.validate(manifest, closed(SCHEMA))
    for number, column in enumerate(manifest["columns"]):
        if "shape" not in column:
            continue
        kind = "i" if column["type"] == "list<int8>" or column["width"] == 4 else "u"
        rows = []
        for shard in sorted((path / "train").iterdir()):
            for group in json.loads(pq.read_metadata(shard).metadata[b"shardc.layout"])[
                "row_groups"
            ]:
                array = group["chunks"][number]["array"]
                dtype = f"<{kind}{column['width']}"
                values = np.fromfile(shard, dtype, array["values"], offset=array["start"])
                rows += values.reshape(group["rows"], *column["shape"]).tolist()
        same = rows == expected[column["name"]]
        assert same, column["name"]


def test_keys_and_checksums_are_as_the_specification_says(kinds):
    rows, ark = pq.read_table(kinds[0] / "index/train").to_pylist(), (kinds[0] / "ark").read_bytes()
    slots = pq.read_table(kinds[0] / "index/tables/keys.parquet")["slot"].to_numpy().view("u8")
    assert len(slots) == 2 * len(rows)
    for row in rows:
        hashed = xxhash.xxh3_64_intdigest(row["key"].encode())
        onward = np.roll(slots, -(hashed * len(slots) >> 64)).tolist()
        assert (hashed % 2**24 << 40) + row["row"] + 1 in onward[: onward.index(0)]
        record = ark[row["archive_offset"] :][: row["size"]]
        assert xxhash.xxh3_64_intdigest(record) == row["checksum"] % 2**64


def test_the_card_lists_the_splits_that_have_rows(dataset):
    [config] = yaml.safe_load((dataset.path / "README.md").read_text().split("---\n")[1])["configs"]
    files = {e["split"]: sorted(dataset.path.glob(e["path"])) for e in config["data_files"]}
    assert files == {split: sorted((dataset.path / split).iterdir()) for split in dataset.words}


def mapped_rows(path, entry, width):
    data = path.read_bytes()
    assert xxhash.xxh3_64_hexdigest(data) == entry["checksum"]
    footer = data[-entry["footer"]["bytes"] :]
    assert xxhash.xxh3_64_hexdigest(footer) == entry["footer"]["checksum"]
    layout = footer[entry["footer"]["layout_start"] :][: entry["footer"]["layout_bytes"]]
    assert layout == pq.read_metadata(path).metadata[b"shardc.layout"]

    before = 0
    for group in json.loads(layout)["row_groups"]:
        for chunk in group["chunks"]:
            pages = data[chunk["start"] : chunk["start"] + chunk["bytes"]]
            assert xxhash.xxh3_64_hexdigest(pages) == chunk["checksum"]
        ids, offsets = (chunk["array"] for chunk in group["chunks"][:2])
        assert ids["start"] % 64 == offsets["start"] % 64 == 0
        values = np.frombuffer(data, f"<u{width}", ids["values"], ids["start"])
        starts = np.frombuffer(data, "<i8", group["rows"], offsets["start"]) - before
        yield from (row.tolist() for row in np.split(values, starts[1:]))
        before += ids["values"]


def test_arrays_and_checksums_are_where_the_specification_says(dataset):
    for split in dataset.manifest["splits"]:
        shards = (mapped_rows(dataset.path / s["path"], s, dataset.width) for s in split["shards"])
        rows = [row for shard in shards for row in shard]
        same = rows == dataset.columns.get(split["name"], {"ids": []})["ids"]
        assert same, split["name"]
