"""Tests rows with several classes, `stratify`, and class folders of files that are not text."""

import gzip
import json
import random
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import transformers as tf
import xxhash
from conftest import lists
from test_fine_tuning import BERT, TINY, model_folder

import shardc

CLASSES = ["comedy", "drama", "sci-fi"]


def movies():
    rng = random.Random(0)
    tags = [rng.choices(CLASSES, k=i % 4) for i in range(60)]
    return pd.DataFrame({"text": [f"film {i}" for i in range(60)], "tags": tags})


def save_fasttext(frame, path):
    lines = ([f"__label__{tag}" for tag in row.tags] + [row.text] for row in frame.itertuples())
    path.write_text(
        "".join(
            " ".join(line[::step]) + "\n" for line, step in zip(lines, [1, -1] * 30, strict=True)
        )
    )


def save_separated(frame, path):
    frame.assign(tags=frame["tags"].str.join(" | ")).to_csv(path, index=False)


FORMATS = {
    "in.jsonl": (lambda frame, path: frame.to_json(path, orient="records", lines=True), {}),
    "in.parquet": (pd.DataFrame.to_parquet, {}),
    "in.csv": (save_separated, {"label_separator": "|"}),
    "in.txt": (save_fasttext, {"format": "fasttext", "label_field": None}),
}


@pytest.mark.parametrize("name", FORMATS)
def test_several_classes_become_a_row_of_0_and_1(tmp_path, name):
    (save, options), frame = FORMATS[name], movies()
    save(frame, tmp_path / name)
    options = {"label_field": "tags", "shard_size": 300} | options
    data = shardc.compile("labels", tmp_path / name, tmp_path / "out", **options)
    shardc.verify(data.path)
    assert list(data.labels) == CLASSES
    assert [data.decode(row["ids"]) for row in data["train"]] == list(frame["text"])
    expected = [[float(name in tags) for name in CLASSES] for tags in frame["tags"]]
    assert data["train"].padded().take(range(60))["label"].tolist() == expected
    out = shardc.export(data, tmp_path / "export", view="padded")
    assert [row["label"].tolist() for row in out["train"]] == expected
    again = shardc.compile("table", data.path, tmp_path / "again")
    assert lists(again["train"].padded().take(range(60)))["label"] == expected


def test_several_classes_feed_a_model(tmp_path):
    options = {"label_field": "tags", "tokenizer": model_folder(BERT)}
    hf = shardc.compile("labels", movies(), tmp_path / "out", **options)["train"].padded().hf()
    model = tf.BertForSequenceClassification(
        tf.BertConfig(**TINY, intermediate_size=8, num_labels=3)
    )
    assert model(**hf.collate([hf[1], hf[2]])).loss.isfinite()
    assert model.config.problem_type == "multi_label_classification"


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([[0, 1, 0], [1, 0, 0]], "a 0 or a 1 for each class"),
        ([["O", "O"], ["O", "B"]], "a tag for each word"),
        ([[0.2, 0.8], [0.5]], "0.2, which is not a class"),
        ([["a"], None], "missing or null"),
        (["a", "b", "a|b"], "--label-separator"),
        (["['a', 'b']", "['a']"], "a list that was saved as text"),
    ],
)
def test_labels_that_may_mean_something_else_are_refused(tmp_path, labels, message):
    lines = (json.dumps({"text": "two words", "label": label}) + "\n" for label in labels)
    (tmp_path / "in.jsonl").write_text("".join(lines))
    with pytest.raises(shardc.InputError, match=message):
        shardc.compile("labels", tmp_path / "in.jsonl", tmp_path / "out")


def stratified(folder, rows, **options):
    pd.DataFrame(rows, columns=["text", "label"]).to_csv(folder / "in.csv", index=False)
    options |= {"holdout": {"valid": 0.1, "test": 0.25}, "stratify": True}
    data = shardc.compile("labels", folder / "in.csv", folder / "out", **options)
    return {
        name: [rows[line - 2] for line in split.to_arrow(["line"])["line"].to_pylist()]
        for name, split in data.items()
    }


def test_each_class_gives_its_share_of_lowest_hashes(tmp_path):
    sizes = {"a": 400, "b": 25, "c": 10, "d": 1}
    rows = [(f"{name} {i}", name) for name, size in sizes.items() for i in range(size)]
    splits = stratified(tmp_path, rows, shard_size=500)
    for name, size in sizes.items():
        ranked = sorted(
            (row for row in rows if row[1] == name),
            key=lambda row: xxhash.xxh3_64_intdigest(row[0].encode()),
        )
        first, second = round(0.1 * size), round(0.25 * size)
        assert {row for row in splits["valid"] if row[1] == name} == set(ranked[:first])
        assert {row for row in splits["test"] if row[1] == name} == set(ranked[first:][:second])
    assert {name: sorted(part) for name, part in stratified(tmp_path, rows[::-1]).items()} == {
        name: sorted(part) for name, part in splits.items()
    }


def test_copies_stay_together_even_across_classes(tmp_path):
    rng = random.Random(0)
    rows = [(f"text {rng.randrange(300)}", rng.choice("aab")) for _ in range(900)]
    splits = stratified(tmp_path, rows)
    texts = [{text for text, _ in part} for part in splits.values()]
    assert sum(map(len, texts)) == len(set().union(*texts))
    held_out = Counter(name for _, name in splits["test"])
    assert all(abs(held_out[name] - n / 4) < 12 for name, n in Counter(r[1] for r in rows).items())


@pytest.mark.parametrize("labels", [[["a", "b"], ["a"]], [0.5, 1.5]])
def test_stratify_needs_one_class_a_row(tmp_path, labels):
    frame = pd.DataFrame({"text": ["x", "y"], "label": labels})
    with pytest.raises(shardc.InputError, match="--stratify needs"):
        shardc.compile("labels", frame, tmp_path / "out", holdout={"test": 0.5}, stratify=True)


def write_files(folder, extensions):
    rng, files = np.random.default_rng(0), {}
    for i in range(80):
        # Neither a compressed file nor a byte-order mark nor line ends may be touched.
        start = [b"\xff\xd8\xff", b"\xef\xbb\xbf\r\n", gzip.compress(b"x", mtime=0), b"PK\3\4"][
            i % 4
        ]
        name = f"{['cat', 'dog'][i < 20]}/{i}.{extensions[i % len(extensions)]}"
        files[name] = start + rng.bytes(i * 50)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(files[name])
    return files


def stored(data, split):
    table = data[split].to_arrow().to_pylist()
    assert all(data.labels[row["label"]] == row["source"].split("/")[-2] for row in table)
    assert [row["data"].tobytes() for row in data[split]] == [row["data"] for row in table]
    return {"/".join(row["source"].split("/")[-2:]): row["data"] for row in table}


@pytest.mark.parametrize("packing", [None, "gztar", "zip"])
@pytest.mark.parametrize(
    ("extensions", "options"),
    [(["jpg", "PNG", "wav"], {}), (["txt", "gz", "csv", "zip", "npz"], {"format": "bytes"})],
)
def test_class_folders_are_stored_byte_for_byte(tmp_path, extensions, options, packing):
    source = tmp_path / "pets"
    files = write_files(source, extensions)
    (source / "README.md").write_text("Pets")
    if packing:
        source = shutil.make_archive(source, packing, tmp_path, "pets")
    data = shardc.compile("labels", source, tmp_path / "out", shard_size="20kB", **options)
    shardc.verify(data.path)
    assert stored(data, "train") == files
    assert set(data["train"].rows().take([0])) >= {"data", "data_offset", "label"}


def test_files_are_stratified_and_strays_refused(tmp_path):
    files = write_files(tmp_path / "pets", ["jpg"])
    call = ["labels", tmp_path / "pets", tmp_path / "out"]
    data = shardc.compile(*call, holdout={"test": 0.1}, stratify=True)
    assert Counter(name[:3] for name in stored(data, "test")) == {"cat": 6, "dog": 2}
    assert stored(data, "train") | stored(data, "test") == files
    (tmp_path / "pets/cat/boxes.txt").write_text("1 2 3 4")
    (tmp_path / "pets/cat/other.PNG").write_bytes(b"\x89PNG")
    with pytest.raises(shardc.InputError, match=r"boxes.txt: .* '\*.PNG' --include '\*.jpg'"):
        shardc.compile(*call)


def test_a_no_break_space_ends_a_fasttext_label(tmp_path):
    (tmp_path / "in.txt").write_text("__label__a\xa0one two\n")
    data = shardc.compile("labels", tmp_path / "in.txt", tmp_path / "out", format="fasttext")
    assert (data.labels, len(data["train"][0]["ids"])) == (["a"], 2)
