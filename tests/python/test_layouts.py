"""Tests input written by Hugging Face's `datasets` and Spark, and loading output in `datasets`."""

import datetime
import decimal
import shutil

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardc
import shardc.spark

pytestmark = pytest.mark.filterwarnings("ignore::shardc.CompileWarning")

NAMES = ["neg", "neu", "pos"]
ROWS = {
    "train": {"text": ["a", "b", "c", "d"], "label": [0, 2, 2, 0]},
    "validation": {"text": ["e"], "label": [2]},
    "test": {"text": ["f", "g"], "label": [-1, -1]},
}


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)


def hub_dataset(rows, names=NAMES):
    features = {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=names)}
    return datasets.Dataset.from_dict(rows, datasets.Features(features))


def contents(kind, source, out, **options):
    """The text and the labels of each split."""
    data = shardc.compile(kind, source, out, keep=["t=text"], **options)
    tables = {name: pq.read_table(out / name).to_pydict() for name in data}
    return {name: {"text": rows["t"], "label": rows["label"]} for name, rows in tables.items()}


def classes(out):
    return pq.read_table(out / "tables/label.parquet")["term"].to_pylist()


def test_a_repository_of_parquet_shards(tmp_path):
    repo, out = tmp_path / "repo", tmp_path / "out"
    (repo / "data").mkdir(parents=True)
    (repo / "README.md").write_text("# A card")
    (repo / ".gitattributes").write_text("*.parquet filter=lfs")
    for split, rows in ROWS.items():
        count = 2 if split == "train" else 1
        for i in range(count):
            shard = hub_dataset(rows).shard(count, i)
            shard.to_parquet(repo / f"data/{split}-{i:05}-of-{count:05}.parquet")
    archive = shutil.make_archive(tmp_path / "packed", "gztar", tmp_path, "repo")

    for source in [repo, archive, f"{repo}/data/*.parquet"]:
        assert contents("labels", source, out) == ROWS
        assert classes(out) == NAMES
        assert sorted(shardc.compile("text", source, out)) == sorted(ROWS)
        table = shardc.compile("table", source, out)
        assert {name: len(split) for name, split in table.items()} == {
            name: len(rows["text"]) for name, rows in ROWS.items()
        }
        assert classes(out) == NAMES

    assert contents("labels", repo, out, labels=["pos"])["train"]["text"] == ["b", "c"]
    assert contents("labels", repo, out, labels=["2", "0"])["train"]["label"] == [1, 0, 0, 1]


def test_class_labels_that_differ_between_files_are_matched_by_name(tmp_path):
    hub_dataset({"text": ["a"], "label": [0]}).to_parquet(tmp_path / "d/train.parquet")
    other = hub_dataset({"text": ["b"], "label": [0]}, ["pos", "neg"])
    other.to_parquet(tmp_path / "d/test.parquet")
    found = contents("labels", tmp_path / "d", tmp_path / "out")
    assert [classes(tmp_path / "out")[found[split]["label"][0]] for split in found] == [
        "neg",
        "pos",
    ]
    with pytest.raises(shardc.InputError, match="different names"):
        shardc.compile("table", tmp_path / "d", tmp_path / "out")


def test_numbers_beside_a_class_label_are_its_ids(tmp_path):
    hub_dataset({"text": ["a"], "label": [0]}).to_parquet(tmp_path / "d/train.parquet")
    (tmp_path / "d/test.csv").write_text("text,label\nb,2\nc,neu\n")
    assert contents("labels", tmp_path / "d", tmp_path / "out")["test"]["label"] == [2, 1]


def test_a_saved_dataset_dict_after_a_map(tmp_path):
    rows = ROWS | {"unsupervised": {"text": ["h"], "label": [-1]}}
    saved, out = tmp_path / "saved", tmp_path / "out"
    datasets.DatasetDict({name: hub_dataset(own) for name, own in rows.items()}).save_to_disk(saved)
    datasets.load_from_disk(saved).map(lambda row: {"text": row["text"].upper()})
    assert list(saved.glob("train/cache-*.arrow"))

    for source in [saved, shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "saved")]:
        assert contents("labels", source, out) == rows
        assert len(shardc.compile("table", source, out)["train"]) == 4
    for source in [saved / "train", f"{saved}/train/*.arrow"]:
        assert contents("labels", source, out) == {"train": rows["train"]}
    with pytest.raises(shardc.InputError, match="Pass the folder"):
        shardc.compile("text", sorted(saved.glob("train/*.arrow")), out)
    next(saved.glob("train/data-*.arrow")).unlink()
    with pytest.raises(shardc.InputError, match="missing"):
        shardc.compile("text", saved, out)


def test_datasets_loads_our_labels_as_a_class_label(tmp_path):
    names = ["no", "1", 'a: "b"\n# c', "é\u2028😀", "<b>---"]
    kept = {
        "flag": [True],
        "when": [datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)],
        "day": [datetime.date(2026, 1, 1)],
        "price": [decimal.Decimal("1.50")],
        "meta": [{"tags": [["x"]], "score": 0.5, "parts": [{"n": 1}]}],
    }
    columns = {"text": ["a"] * 5, "label": names} | {name: own * 5 for name, own in kept.items()}
    pq.write_table(pa.table(columns), source := tmp_path / "in.parquet")
    splits = {"train-clean-100": source}
    shardc.compile("labels", [], tmp_path / "out", split=splits, keep=list(kept))

    loaded = datasets.load_dataset(str(tmp_path / "out"))["train_clean_100"]
    assert loaded.features["label"].int2str(list(loaded["label"])) == names
    assert {name: [loaded[0][name]] for name in kept} == kept


def test_float_labels_reach_a_batch(tmp_path):
    pq.write_table(pa.table({"text": ["a", "b"], "label": [0.25, 4.0]}), tmp_path / "in.parquet")
    data = shardc.compile("labels", tmp_path / "in.parquet", tmp_path / "out")
    [batch] = data["train"].padded().loader(2, shuffle=False)
    assert batch["label"].dtype == np.float32 and batch["label"].tolist() == [0.25, 4.0]
    assert list(datasets.load_dataset(str(tmp_path / "out"))["train"]["label"]) == [0.25, 4.0]


@pytest.mark.parametrize("writer", ["json", "csv", "parquet"])
def test_what_spark_partitioned(writer, spark, tmp_path):
    rows = [("x, C:\\dir", "a", "en"), ('say "b"', "b", "pt/BR"), ("none", None, "en")]
    frame = spark.createDataFrame(rows, "text string, label string, lang string")
    source, out = tmp_path / "in", tmp_path / "out"
    frame.write.partitionBy("lang").option("header", True).format(writer).save(str(source))

    options = {"keep": ["t=text", "lang"], "shard_size": 1}
    shardc.compile("labels", source, out, **options)
    found = pq.read_table(out / "train").to_pylist()
    names = [*classes(out), None]
    assert {(row["t"], names[row["label"]], row["lang"]) for row in found} == set(rows)
    on_spark = shardc.spark.compile(spark, "labels", source, tmp_path / "on_spark", **options)
    assert on_spark.fingerprint == shardc.open(out).fingerprint
