"""Tests real output against schemas/ and docs/format.md, read without shardc's code."""

import json
from pathlib import Path

import jsonschema
import numpy as np
import numpy_reader
import pyarrow.parquet as pq
import yaml

SCHEMA = json.loads((Path(__file__).parents[2] / "schemas/manifest.schema.json").read_text())


def closed(schema):
    """Returns a copy of `schema` that rejects keys that it does not describe."""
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


def test_the_schema_describes_the_other_kinds_and_where_vectors_lie(kinds):
    folder, vectors = kinds
    for kind in ["labels", "embedded", "conllu", "lattice", "index"]:
        manifest = json.loads((folder / kind / "manifest.json").read_text())
        jsonschema.validate(manifest, closed(SCHEMA))
    second = numpy_reader.Dataset(folder / "labels")
    assert len(second.map(second.tables["vocab"]["file"])[1]) > 1
    assert np.array_equal(second.table("vocab", "vector")["vector"][:9000], vectors)


def test_an_exports_tensors_lie_where_the_specification_says(export):
    path, expected = export
    second = numpy_reader.Dataset(path)
    jsonschema.validate(second.manifest, closed(SCHEMA))
    for name, rows in second.split("train", *expected.keys() - {"index"}).items():
        same = rows == expected[name]
        assert same, name


def test_keys_and_records_are_found_as_the_specification_says(kinds):
    index, whole = (numpy_reader.Dataset(kinds[0] / name) for name in ["index", "lattice"])
    assert len(index.table("keys")["slot"]) == 2 * 300
    for row in range(300):
        assert index.find("train", f"é{row}") == row
        assert index.record("train", row) == whole.record("train", row)
    assert index.find("train", "é300") is None


def test_the_card_lists_the_splits_that_have_rows(dataset):
    [config] = yaml.safe_load((dataset.path / "README.md").read_text().split("---\n")[1])["configs"]
    files = {e["split"]: sorted(dataset.path.glob(e["path"])) for e in config["data_files"]}
    assert files == {split: sorted((dataset.path / split).iterdir()) for split in dataset.words}


def test_arrays_and_checksums_are_where_the_specification_says(dataset):
    second = numpy_reader.Dataset(dataset.path)
    second.verify()
    assert second.manifest["columns"][0]["width"] == dataset.width
    for split in second.splits:
        same = second.split(split, "ids")["ids"] == dataset.columns.get(split, {"ids": []})["ids"]
        assert same, split
    for file in (file for split in second.splits.values() for file in split["shards"]):
        (data, groups), footer = second.map(file), file["footer"]
        layout = data[-footer["bytes"] :][footer["layout_start"] :][: footer["layout_bytes"]]
        assert layout == pq.read_metadata(second.path(file)).metadata[b"shardc.layout"]
        assert all(c["array"]["start"] % 64 == 0 for g in groups for c in g["chunks"][:2])
