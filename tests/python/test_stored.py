"""Tests that earlier releases' datasets, in tests/stored/, still open and their states resume."""

import json
import runpy
import shutil

import numpy as np
import numpy_reader
import pyarrow.parquet as pq
import pytest
from conftest import ROOT, lists

import shardc

STORED = ROOT / "tests/stored"
MAKE = runpy.run_path(STORED / "make.py")
versions = pytest.mark.parametrize("version", MAKE["SETS"])
DATASETS = [(version, name) for version, (names, _) in MAKE["SETS"].items() for name in names]


def plain(row):
    """Converts binary values to lists of bytes, as the package gives them."""
    return {name: list(v) if isinstance(v, bytes) else v for name, v in row.items()}


@pytest.mark.parametrize(("version", "name"), DATASETS)
def test_three_readers_agree_on_every_value(version, name, command):
    folder = STORED / version / name
    data, second = shardc.open(folder), numpy_reader.Dataset(folder)
    command("verify", folder)
    second.verify()
    assert list(data) == list(second.splits)
    for split, rows in data.items():
        table = pq.read_table(folder / split)
        assert len(rows) == len(table) > 0
        if name == "compressed":
            printed = command("head", folder, "--split", split, "--json", "-n", 999).splitlines()
            assert list(map(json.loads, printed)) == table.to_pylist()
            continue
        assert second.split(split) == table.select(second.split(split)).to_pydict()
        assert rows.to_arrow().to_pylist() == table.to_pylist()
        for number, stored in enumerate(table.to_pylist()):
            if name == "index":
                stored["data"] = second.record(split, number)
            found, stored = lists(rows[number]), plain(stored)
            if name == "speech":
                stored["feats"] = np.reshape(stored["feats"], (-1, 3)).tolist()
            assert found == {column: stored[column] for column in found}
    for table, entry in second.tables.items():
        mapped = second.table(table)
        stored = pq.read_table(folder / entry["file"]["path"])
        assert mapped == stored.select(mapped).to_pydict()
        if "term" in mapped:
            assert data.table(table).terms() == mapped["term"]
            assert data.table(table).counts.tolist() == mapped["count"]


def test_stored_datasets_still_match_their_inputs():
    data = {name: shardc.open(STORED / "1" / name) for name in MAKE["KINDS"]}
    lines = filter(None, (STORED / "inputs/harbour.txt").read_text().lower().splitlines())
    assert [data["text"].decode(row["ids"]) for row in data["text"]["train"]] == list(lines)
    assert data["tokens"].encode("The boats").tolist() == [4, 6, 12]
    assert data["labels"].labels == ["neg", "pos"]
    assert data["labels"].vocab.vectors[0].tolist() == [0.5, -1, 0]
    assert [row["ids"].tolist() for row in data["recordio"]["train"]][1:] == [[], [70_000, 2]]
    ark = (STORED / "inputs/lattices.ark").read_bytes()
    for name in ["lattice", "index"]:
        records = [bytes(data[name]["train"].find(key)["data"]) for key in ["utt1", "utt2"]]
        assert b"utt1 " + records[0] + b"utt2 " + records[1] == ark


@pytest.mark.parametrize("version", ["1-order-1", "1-order-2"])
def test_lists_and_markers_are_known_whether_or_not_the_manifest_has_them(version):
    bare, marked = (shardc.open(STORED / version / name)["train"] for name in ["bare", "marked"])
    batch = lists(bare.padded()[:2])
    assert batch["ids"] == marked.padded()[:2]["ids"].tolist() == [[2, 4, 6, 3], [2, 5, 3, 1]]
    assert batch["labels"] == [[-100, 1, 2, -100], [-100, 0, -100, -100]]
    assert batch["target_mask"] == [[True, False, False], [True, True, True]]
    assert marked.packed(7)[0]["ids"].tolist() == [2, 4, 6, 3, 2, 5, 3]
    assert bare.packed(7)[0]["labels"].tolist() == [-100, 1, 2, -100, -100, 0, -100]


def test_each_required_feature_has_a_dataset():
    manifests = (json.loads(path.read_text()) for path in STORED.glob("*/*/manifest.json"))
    assert {name for m in manifests for name in m["required_features"]} == numpy_reader.FEATURES
    assert shardc.open(STORED / "1-order-2/parsed").encode("a[SEP]").tolist() == [10, 3]
    [shard] = (STORED / "1-order-2/blocks/train").iterdir()
    assert b"block_checksums" in pq.read_metadata(shard).metadata[b"shardc.layout"]


def check_states(version, folder):
    for name, (view, settings) in MAKE["loaders"](version, folder).items():
        saved = json.loads((STORED / version / f"states/{name}.json").read_text())
        kept = {
            key: settings[key] for key in settings.keys() & {"rank", "world_size", "max_tokens"}
        }
        rest = MAKE["batches"](
            view.loader(MAKE["batch_size"](settings), resume=saved["state"], **kept)
        )
        # A batch may have gained columns since.
        for found, expected in zip(rest, saved["rest"], strict=True):
            assert {column: found[column] for column in expected} == expected, name
        assert saved["rest"], name


@versions
def test_saved_states_resume_with_the_same_batches(version):
    check_states(version, STORED / version)


@versions
def test_saved_states_resume_on_the_same_inputs_compiled_again(version, tmp_path):
    shutil.copytree(STORED / "inputs", tmp_path / "inputs")
    MAKE["compile_all"](version, tmp_path / "again")
    check_states(version, tmp_path / "again")


def test_a_state_outlives_the_shard_size_but_not_an_option_that_shapes_ids(tmp_path):
    def view(**options):
        text = STORED / "inputs/harbour.txt"
        return shardc.compile("text", text, tmp_path, **options)["train"].padded()

    loader = view().loader(batch_size=2)
    state, rest = loader.state(1), MAKE["batches"](loader)[1:]
    assert MAKE["batches"](view(shard_size=99).loader(batch_size=2, resume=state)) == rest
    with pytest.raises(ValueError):
        view(min_count=2).loader(batch_size=2, resume=state)


@pytest.mark.parametrize(
    ("name", "view", "shown"),
    [
        ("1-frames-and-tags/speech", "padded:max_len=5", "feats: [5, 3] 0.5 1.0"),
        ("1-frames-and-tags/speech", "padded:max_len=5", "\tstate: sil m m m\t"),
        ("1-frames-and-tags/pieces", "padded:max_len=5", "\tner: _ O O O _\t"),
        ("1-frames-and-tags/files", "rows", "\tdata: "),
        ("1/text", "cbow:window=2,paths=true", "\tcontext: harbour\t"),
    ],
)
def test_head_shows_shapes_tags_and_files(command, name, view, shown):
    assert shown in command("head", STORED / name, "--view", view, "-n1").decode()
