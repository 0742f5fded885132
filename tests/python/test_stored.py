"""What earlier releases wrote, in tests/stored/, still opens whole, and its states resume."""

import json
import runpy
import shutil

import numpy_reader
import pyarrow.parquet as pq
import pytest
from conftest import ROOT, lists

import shardc

STORED = ROOT / "tests/stored"
MAKE = runpy.run_path(STORED / "make.py")
versions = pytest.mark.parametrize("version", ["1"])


def plain(row):
    """With a binary as a list of bytes, as the package gives it."""
    return {name: list(v) if isinstance(v, bytes) else v for name, v in row.items()}


@versions
@pytest.mark.parametrize("name", MAKE["COMMANDS"])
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
            assert found == {column: stored[column] for column in found}
    for table, entry in second.tables.items():
        mapped = second.table(table)
        stored = pq.read_table(folder / entry["file"]["path"])
        assert mapped == stored.select(mapped).to_pydict()
        if "term" in mapped:
            assert data.table(table).terms() == mapped["term"]
            assert data.table(table).counts.tolist() == mapped["count"]


@versions
def test_they_still_say_what_their_inputs_did(version):
    data = {name: shardc.open(STORED / version / name) for name in MAKE["COMMANDS"]}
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


def check_states(version, folder):
    for name, (view, _) in MAKE["loaders"](folder).items():
        saved = json.loads((STORED / version / f"states/{name}.json").read_text())
        assert MAKE["batches"](view.loader(batch_size=2, resume=saved["state"])) == saved["rest"]
        assert saved["rest"], name


@versions
def test_saved_states_resume_with_the_same_batches(version):
    check_states(version, STORED / version)


@versions
def test_and_on_the_same_inputs_compiled_again(version, tmp_path):
    shutil.copytree(STORED / "inputs", tmp_path / "inputs")
    MAKE["compile_all"](tmp_path / "again")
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
