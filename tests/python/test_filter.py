"""Tests `filter` against plain Python, for every kind, on Spark and in a bucket."""

import json
import random
import shutil

import duckdb
import jsonschema
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from buckets import local_files, run
from conftest import ROOT, lists, text
from test_cluster import CALLS, SHARD, inputs, isolate_tasks  # noqa: F401
from test_format import SCHEMA, closed

import shardc

pytestmark = pytest.mark.filterwarnings("ignore::shardc.CompileWarning")


def removed(data):
    """The rows of the table `removed`, as tuples."""
    table = pq.read_table(data.path / "tables/removed.parquet")
    assert table.column_names == ["split", "row", "reason", "match", "match_split"]
    return [tuple(row.values()) for row in table.to_pylist()]


def ids(split):
    return [row["ids"].tolist() for row in split]


def similarity(a, b):
    a, b = ({tuple(x[i : i + 5]) for i in range(max(1, len(x) - 4))} for x in [a, b])
    return len(a & b) / len(a | b)


def compiled(folder, name, splits, **options):
    """Compiles a dataset from the rows of words of each split."""
    paths = {split: folder / f"{name}-{split}.txt" for split in splits}
    for split, rows in splits.items():
        paths[split].write_bytes(text([str(word) for word in row] for row in rows))
    return shardc.compile("text", paths, folder / name, blank="keep", **options)


def content(path):
    """The columns of a folder of shards, without the row numbers and offsets."""
    table = pq.read_table(path)
    return table.select([n for n in table.column_names if n != "row" and "_offset" not in n])


@pytest.mark.parametrize("name", CALLS)
def test_every_kind_keeps_all_its_columns(name, inputs, tmp_path, monkeypatch):  # noqa: F811
    kind, paths, options = CALLS[name]
    monkeypatch.chdir(inputs)
    old = shardc.compile(kind, paths, tmp_path / "old", **({"shard_size": SHARD} | options))
    size = len(old["train"])
    rows = [row for row in range(size) if row % 3 and not size // 4 < row < size // 2]
    new = shardc.filter(old, tmp_path / "deeper/new", rows=rows[::-1])
    shardc.verify(new)
    jsonschema.validate(json.loads((new.path / "manifest.json").read_text()), closed(SCHEMA))
    assert (new.kind, list(new)) == (old.kind, list(old))
    for split in old:
        kept = rows if split == "train" else list(range(len(old[split])))
        assert pq.read_table(new.path / split).schema == pq.read_table(old.path / split).schema
        assert content(new.path / split) == content(old.path / split).take(pa.array(kept, "int64"))
    assert [row for _, row, *_ in removed(new)] == sorted(set(range(size)) - set(rows))
    assert lists(new["train"][1]) | {"row": 0} == lists(old["train"][rows[1]]) | {"row": 0}
    if "key" in old["train"][0]:
        assert new["train"].row_of(old["train"][rows[-1]]["key"]) == len(rows) - 1
        with pytest.raises(KeyError):
            new["train"].find(old["train"][0]["key"])


def test_datasets_of_the_first_release_can_be_filtered(tmp_path):
    for name in ["text", "labels", "conllu", "recordio", "table", "tokens", "export", "lattice"]:
        old = shardc.open(ROOT / "tests/stored/1" / name)
        new = shardc.filter(old, tmp_path / name, rows=[1], dedup="exact")
        shardc.verify(new)
        assert content(new.path / "train") == content(old.path / "train").take([1])
    with pytest.raises(shardc.InputError, match="compressed"):
        shardc.filter(ROOT / "tests/stored/1/compressed", tmp_path / "out", rows=[1])


def test_rows_come_from_any_engine(numbered, spark, tmp_path):
    train = str(numbered.path / "train")
    rows = duckdb.read_parquet(f"{train}/*.parquet").filter("len(ids) > 5").order("hash(ids)")
    rows.select('"row"::INT AS "row"').write_parquet(str(tmp_path / "duck.parquet"))
    long = pl.scan_parquet(train).filter(pl.col("ids").list.len() > 5).collect()
    pl.concat([long, long]).write_parquet(tmp_path / "polars.parquet")
    spark.read.parquet(train).where("size(ids) > 5").write.parquet(str(tmp_path / "spark"))
    selection = numbered["train"][numbered["train"].lengths > 5]
    expected = shardc.filter(selection, tmp_path / "selection")
    assert ids(expected["train"]) == ids(selection) and len(selection) == 28
    for name in ["duck.parquet", "polars.parquet", "spark"]:
        run("filter", numbered.path, "--rows", tmp_path / name, "-o", tmp_path / "out", "--force")
        assert local_files(tmp_path / "out") == local_files(expected.path)
    assert "up to date" in run(
        "filter", numbered.path, "--rows", tmp_path / name, "-o", expected.path
    )


@pytest.mark.parametrize(
    ("columns", "says"),
    [
        ({"row": [0, 101]}, "row 101 is listed, but train has 101 rows"),
        ({"row": [-1]}, "row -1 is listed"),
        ({"row": [0, None]}, "has a null"),
        ({"row": [0.0]}, "Cast it to an integer"),
        ({"index": [0]}, "needs a column called row"),
        ({"row": pa.array([], "int64")}, "would remove every row"),
    ],
)
def test_a_doubtful_list_of_rows_is_refused(columns, says, numbered, tmp_path):
    pq.write_table(pa.table(columns), tmp_path / "rows.parquet")
    with pytest.raises(shardc.InputError, match=says):
        shardc.filter(numbered, tmp_path / "out", rows=tmp_path / "rows.parquet")
    assert not (tmp_path / "out").exists()


def test_a_selection_is_stored_only_if_its_order_can_be_kept(numbered, tmp_path):
    train = numbered["train"]
    nested = train[::-1][50::-2]
    assert ids(shardc.filter(nested, tmp_path / "out")["train"]) == ids(nested)
    for split in [train[[2, 1]], train[[1, 1]], shardc.concat([train, train])]:
        with pytest.raises(ValueError, match="shardc.compile"):
            shardc.filter(split, tmp_path / "out")


def test_exact_duplicates_go_as_in_a_dict(tmp_path):
    rng = random.Random(0)
    sizes = {"train": 5000, "valid": 60, "test": 60}
    splits = {
        split: [rng.choices(range(4), k=rng.randrange(7)) for _ in range(size)]
        for split, size in sizes.items()
    }
    data = compiled(tmp_path, "data", splits, shard_size="9kB")
    listed = set(rng.sample(range(5000), 4000))
    first, expected = {}, []
    for split in ["test", "valid", "train"]:
        for row, words in enumerate(splits[split]):
            if split == "train" and row not in listed:
                expected.append((split, row, "rows", -1, ""))
            elif (match := first.setdefault(tuple(words), (row, split))) != (row, split):
                expected.append((split, row, "exact", *match))
    clean = shardc.filter(data, tmp_path / "clean", rows=list(listed), dedup="exact")
    assert removed(clean) == expected
    assert ids(clean["train"]) == [
        ids(data["train"][[r]])[0] for r, s in first.values() if s == "train"
    ]
    counts = json.loads(run("inspect", clean.path, "--json"))
    exact = sum(row[0::2][:2] == ("train", "exact") for row in expected)
    assert counts["filter"]["removed"]["train"] == {"exact": exact, "rows": 1000}
    assert counts["splits"]["train"]["skipped"] == exact + 1000
    shardc.verify(clean)


def test_all_sequences_are_compared_and_nothing_else(tmp_path):
    rows = [("a b", "c", "x"), ("a", "b c", "x"), ("a b", "d", "x"), ("a b", "c", "y")]
    frame = pl.DataFrame(rows, schema=["en", "de", "label"], orient="row")
    pairs = shardc.compile("text", frame, tmp_path / "pairs", field="en", target_field="de")
    labels = shardc.compile("labels", frame, tmp_path / "labels", field="en")
    for dedup in ["exact", "near"]:
        gone = [removed(shardc.filter(d, tmp_path / "out", dedup=dedup)) for d in [pairs, labels]]
        assert [[row[1] for row in rows] for rows in gone] == [[3], [2, 3]]


def edited(rng, words, target):
    """Replaces a stretch of `words`, so that the result has at least the similarity `target`."""
    changed = int((len(words) - 4) * (1 - target) / (1 + target)) - 4
    start = rng.randrange(len(words) - changed)
    return words[:start] + [rng.randrange(10**6) for _ in range(changed)] + words[start + changed :]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """A dataset with exact, near and far copies, a chain of edits, and an evaluation set."""
    rng, folder = random.Random(1), tmp_path_factory.mktemp("planted")
    word = lambda: rng.randrange(2 ** rng.randrange(1, 14))  # noqa: E731
    train = [[word() for _ in range(rng.randrange(100, 300))] for _ in range(1000)]
    train += [edited(rng, words, 0.9) for words in train[:500]]
    train += [edited(rng, words, 0.5) for words in train[500:1000]]
    for _ in range(60):
        train.append(edited(rng, train[-1], 0.9))
    train += [edited(rng, train[3], 0.9) for _ in range(600)] + [train[1001]] * 40
    splits = {"train": train, "test": [edited(rng, train[700], 0.9)]}
    data = compiled(folder, "data", splits, shard_size="300kB")
    evaluation = {"quiz": [[1, 2], [9999, *train[800][20:33], 9998]]}
    return data, compiled(folder, "evaluation", evaluation, vocab=data)


@pytest.mark.parametrize("threshold", [0.8, 0.6, 0.95])
def test_near_duplicates_go_as_if_all_pairs_were_compared(threshold, planted, tmp_path):
    data, _ = planted
    clean = shardc.filter(data, tmp_path / "clean", dedup="near", similarity=threshold)
    rows = {
        (split, row): x for split in ["test", "train"] for row, x in enumerate(ids(data[split]))
    }
    gone = {(split, row): (other, match) for split, row, _, match, other in removed(clean)}
    for row, match in gone.items():
        assert match < row and match not in gone
        assert similarity(rows[row], rows[match]) >= threshold
    # A plain implementation, which finds the rows that share a 5-gram through an index.
    owners, expected = {}, set()
    for row, words in rows.items():
        grams = {tuple(words[i : i + 5]) for i in range(len(words) - 4)}
        others = {other for gram in grams for other in owners.get(gram, [])[-20:]}
        if any(similarity(words, rows[other]) >= threshold for other in others):
            expected.add(row)
        else:
            for gram in grams:
                owners.setdefault(gram, []).append(row)
    assert len(expected ^ gone.keys()) <= 0.02 * len(expected) + 1
    if threshold == 0.8:
        assert sum(("train", row) in gone for row in range(1000, 1500)) >= 495
        assert not any(("train", row) in gone for row in range(1500, 2000))
        assert gone["train", 700] == ("test", 0)


def test_real_text_with_planted_copies(shared, tmp_path):
    rng = random.Random(2)
    words = next((shared / "ptb").rglob("ptb.valid.txt")).read_text().split()
    originals = [words[start : start + 200] for start in range(0, len(words) - 200, 200)]
    copies = [edited(rng, row, target) for target in [0.9, 0.5] for row in originals]
    data = compiled(tmp_path, "data", {"train": originals + copies})
    gone = [row for _, row, *_ in removed(shardc.filter(data, tmp_path / "out", dedup="near"))]
    assert set(gone) <= set(range(len(originals), 2 * len(originals)))
    assert len(gone) >= 0.99 * len(originals)


@pytest.mark.parametrize("overlap", [3, 5, None])
def test_exclude_finds_every_shared_run(overlap, tmp_path):
    rng = random.Random(3)
    words = range(2 if overlap is None else 9)
    make = lambda n: [rng.choices(words, k=rng.randrange(25)) for _ in range(n)]  # noqa: E731
    splits, tests = {"valid": make(50), "train": make(3000)}, {"a": make(9), "b": make(9)}
    data = compiled(tmp_path, "data", splits, shard_size="20kB")
    evaluation = compiled(tmp_path, "evaluation", tests, vocab=data)
    n = overlap or 13
    runs = lambda row: [tuple(row[i : i + n]) for i in range(len(row) - n + 1)]  # noqa: E731
    first = {}
    for split, rows in tests.items():
        for number, row in enumerate(rows):
            first = dict.fromkeys(runs(row), (number, split)) | first
    expected = [
        (split, number, "exclude", *first[shared[0]])
        for split, rows in splits.items()
        for number, row in enumerate(rows)
        if (shared := [run for run in runs(row) if run in first])
    ]
    with pytest.warns(shardc.CompileWarning, match=f"fewer than {n} ids"):
        clean = shardc.filter(data, tmp_path / "clean", exclude=evaluation, overlap=overlap)
    assert removed(clean) == expected and len(expected) > 10


def test_padding_is_no_overlap(tmp_path):
    words = compiled(tmp_path, "words", {"train": [range(30)]})
    pad = words.vocab.specials["pad"]
    for name, rows in {
        "data": [[1, 2, 3], [4, 5, 6]],
        "evaluation": [[7, 8, 9], [4, 5, 6]],
    }.items():
        table = pa.table({"ids": [row + [pad] * 20 for row in rows]})
        shardc.compile("table", table, tmp_path / name, vocab=words)
    clean = shardc.filter(
        tmp_path / "data", tmp_path / "out", exclude=tmp_path / "evaluation", overlap=3
    )
    assert removed(clean) == [("train", 1, "exclude", 1, "train")]


def test_doubtful_calls_are_refused(planted, kinds, tmp_path):
    data, evaluation = planted
    other = compiled(tmp_path, "other", {"train": [range(20)]})
    out = tmp_path / "out"
    for arguments, says in [
        ([], "nothing to filter by"),
        (["--exclude", other.path], "another vocabulary"),
        (["--exclude", data.path], "would match itself"),
        (["--exclude", evaluation.path, "--overlap=16"], "lower --overlap"),
        (["--rows", data.path / "test"], "this is a shard"),
        (["--dedup=exact", "--similarity=0.9"], "needs --dedup near"),
        (["--dedup=near", "--similarity=80"], "from 0.3 to 1"),
        (["--dedup=near", "--overlap=5"], "needs a dataset"),
    ]:
        assert says in run("filter", data.path, "-o", out, *arguments, fails=True)
    assert "inside it" in run("filter", data.path, "-o", data.path, "--dedup=exact", fails=True)
    assert "token ids" in run("filter", kinds[0] / "lattice", "-o", out, "--dedup=near", fails=True)
    assert not out.exists()


def test_a_shard_is_no_list_of_rows_wherever_it_is(planted, bucket, tmp_path):
    data, _ = planted
    copy = shutil.copytree(data.path / "test", tmp_path / "copy")
    renamed = shutil.copy(copy / "part-000000.parquet", tmp_path / "rows.parquet")
    for rows in [copy, renamed, bucket.upload(copy, "copy")]:
        with pytest.raises(shardc.InputError, match="this is a shard"):
            shardc.filter(data, tmp_path / "out", rows=rows)


def test_an_emptied_split_and_unknown_words_get_notes(tmp_path):
    data = compiled(tmp_path, "data", {"train": ["ab"], "test": ["ab", "x", "y"]})
    said = run("filter", data.path, "-o", tmp_path / "out", "--dedup=exact")
    assert "every row of train" in said and "test has unknown words" in said
    assert "before the filter" in run("inspect", tmp_path / "out")


def test_damage_is_not_copied(numbered, tmp_path):
    shard = shutil.copytree(numbered.path, tmp_path / "data") / "train/part-000000.parquet"
    intact = shard.read_bytes()
    layout = json.loads(pq.read_metadata(shard).metadata[b"shardc.layout"])
    for chunk, name in zip(
        layout["row_groups"][0]["chunks"], pq.read_schema(shard).names, strict=True
    ):
        at = chunk["start"] + chunk["bytes"] - 1
        shard.write_bytes(intact[:at] + bytes([intact[at] ^ 1]) + intact[at + 1 :])
        with pytest.raises(shardc.DamagedError):
            shardc.filter(tmp_path / "data", tmp_path / name, dedup="exact")


@pytest.mark.parametrize("dedup", ["exact", "near"])
def test_threads_memory_spark_and_buckets_give_the_same_bytes(
    dedup, planted, spark, bucket, tmp_path
):
    data, evaluation = planted
    options = {"dedup": dedup, "exclude": evaluation, "rows": np.arange(5, 2690)}
    expected = shardc.filter(data, tmp_path / "expected", **options)
    assert {row[2] for row in removed(expected)} == {"rows", "exclude", dedup}
    for number, limits in enumerate([{"threads": 1, "memory": 1}, {"threads": 5}]):
        shardc.filter(data, tmp_path / str(number), **options, **limits)
        assert local_files(tmp_path / str(number)) == local_files(expected.path)
    shardc.spark.filter(spark, data, tmp_path / "spark", **options)
    assert local_files(tmp_path / "spark") == local_files(expected.path)
    assert not list(tmp_path.glob(".shardc*"))

    url = bucket.upload(data.path, "data")
    options["exclude"] = bucket.upload(evaluation.path, "evaluation")
    shardc.filter(url, bucket.url("clean"), **options)
    assert bucket.files("clean") == local_files(expected.path)
    with pytest.raises(FileExistsError, match="never replaces"):
        shardc.filter(url, bucket.url("clean"), dedup=dedup)


def test_tasks_may_run_twice_and_need_no_shared_disk(planted, spark, bucket, monkeypatch, tmp_path):
    data, evaluation = planted
    options = {"dedup": "near", "exclude": bucket.upload(evaluation.path, "evaluation")}
    url = bucket.upload(data.path, "data")
    expected = shardc.filter(data, tmp_path / "expected", **options)
    isolate_tasks(monkeypatch, tmp_path, attempts=2)
    shardc.spark.filter(spark, url, bucket.url("clean"), **options)
    assert bucket.files("clean") == local_files(expected.path)


def test_a_filtered_dataset_trains_resumes_and_is_rebuilt_when_needed(planted, tmp_path):
    data, _ = planted
    call = ["filter", data.path, "-o", tmp_path / "clean", "--dedup=near"]
    run(*call)
    view = shardc.open(tmp_path / "clean")["train"].packed(64)
    loader = view.loader(batch_size=4, seed=1)
    state = loader.state(1)
    assert "up to date" in run(*call)
    exported = shardc.export(tmp_path / "clean", tmp_path / "rows", view="rows").path
    assert "Removed" in run("inspect", tmp_path / "clean")
    assert "Removed" not in run("inspect", exported) and not list(exported.rglob("removed*"))
    assert lists(next(iter(view.loader(batch_size=4, seed=1, resume=state)))) == lists(loader[1])
    assert "--similarity was 0.8 and is 0.99" in run(*call, "--similarity=0.99")
    with pytest.raises(ValueError):
        shardc.open(tmp_path / "clean")["train"].packed(64).loader(4, seed=1, resume=state)
