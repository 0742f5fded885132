"""Tests what a model receives from Python: labels, epochs, each rank's data, and errors."""

import multiprocessing
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from conftest import ROOT, lists, python
from torch.utils.data import DataLoader, Subset

import shardc

pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore::shardc.CompileWarning"
)
TOKENIZER = ROOT / "tests/stored/inputs/tokenizer.json"


def test_the_loss_of_a_padded_or_packed_batch_is_that_of_its_rows(tmp_path):
    rng = np.random.default_rng(0)
    ids = [rng.integers(4, 14, rng.integers(1, 9)) for _ in range(40)]
    labels = [row % 3 for row in ids]
    pq.write_table(
        pa.table({"ids": ids, "labels": labels, "tags": labels}), tmp_path / "in.parquet"
    )
    train = shardc.compile("table", tmp_path / "in.parquet", tmp_path / "out", tokenizer=TOKENIZER)[
        "train"
    ]
    logits = torch.tensor(rng.normal(size=(14, 3)))

    def loss(ids, labels):
        ids, labels = (torch.tensor(np.concatenate(rows)) for rows in (ids, labels))
        return torch.nn.functional.cross_entropy(logits[ids], labels).item()

    pad = {"tags": -100}
    for view in [train.padded(pad=pad), train.packed(16, tail="pad", pad=pad)]:
        batch = pickle.loads(pickle.dumps(view))[:]
        assert loss(batch["ids"], batch["labels"]) == pytest.approx(loss(ids, labels))
        assert np.array_equal(batch["tags"], batch["labels"])
    assert train[[7, 3]].padded()[:]["source_row"].tolist() == [7, 3]
    with pytest.raises(TypeError, match="pad must be a dict"):
        train.padded(pad=-100)


def test_a_view_shows_what_it_truncates_and_leaves_out(numbered):
    train = numbered["train"]
    long, short = int((train.lengths > 5).sum()), int((train.lengths < 3).sum())
    assert train.padded(5).cut == long > 0 and f"rows cut: {long}>" in repr(train.padded(5))
    assert f"rows left out: {long}>" in repr(train.seq(6))
    assert f"rows left out: {short}>" in repr(train.ngram(5))
    assert "rows" not in repr(train.padded())


def test_a_job_of_several_processes_must_say_its_rank(numbered, monkeypatch):
    view = numbered["train"].padded()
    monkeypatch.setenv("WORLD_SIZE", "2")
    for settings in [{}, {"rank": 0}, {"world_size": 2}]:
        with pytest.raises(ValueError, match="WORLD_SIZE is 2.*rank and world_size"):
            view.loader(4, **settings)
    assert len(view.loader(4, world_size=1)) == 26
    assert len(pickle.loads(pickle.dumps(view.loader(4, rank=1, world_size=2)))) == 13
    monkeypatch.delenv("WORLD_SIZE")
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 3)
    with pytest.raises(ValueError, match="has 3 processes"):
        view.loader(4)


WORKERS = [{}, {"num_workers": 2}] + [
    {"num_workers": 2, "persistent_workers": True, "multiprocessing_context": method}
    for method in ["fork", "spawn"]
]


@pytest.mark.parametrize("workers", WORKERS, ids=["none", "fresh", "fork", "spawn"])
def test_set_epoch_reaches_the_workers_of_one_data_loader(numbered, workers):
    view = numbered["train"][:6].skipgram(negatives=2)
    resumed = view.loader(5, resume=view.loader(5, seed=1).state(2))
    both = DataLoader(torch.utils.data.ConcatDataset([resumed, view]), batch_size=None, **workers)
    # The workers start before any call of set_epoch.
    for epoch in [0, 1, 2]:
        if epoch:
            resumed.set_epoch(epoch)
            view.set_epoch(epoch)
        steps = list(map(lists, view.loader(5, seed=1, epoch=epoch)))[0 if epoch else 2 :]
        examples = [lists(view.take([i], epoch=epoch)) for i in range(len(view))]
        found = list(map(lists, both))
        # ConcatDataset keeps the lengths that its parts had at the start.
        assert found == steps[: len(found) - len(view)] + examples
        assert list(map(lists, resumed)) == steps and resumed.state(0)["epoch"] == epoch
    assert pickle.loads(pickle.dumps(resumed)).state(1) == resumed.state(1)
    assert lists(pickle.loads(pickle.dumps(view))[3]) == examples[3]


def report_epoch(loader, may_start, results):
    may_start.wait()
    results.put(loader.state(0)["epoch"])


def test_a_process_that_is_no_worker_keeps_its_own_epoch(numbered):
    context, loader = multiprocessing.get_context("fork"), numbered["train"].rows().loader(4)
    may_start, results = context.Event(), context.Queue()
    child = context.Process(target=report_epoch, args=(loader, may_start, results))
    child.start()
    loader.set_epoch(5)
    may_start.set()
    assert results.get(timeout=60) == 0
    child.join()


def test_a_data_loader_gets_rows_that_it_may_write_to(numbered):
    train = numbered["train"]
    before = train[1]["ids"].tolist()
    for rows in [train, Subset(train, [0, 1])]:
        for row in DataLoader(rows, batch_size=None):
            row["ids"] += 1
    assert train[1]["ids"].tolist() == before
    assert np.shares_memory(train[1]["ids"], train[1]["ids"])


def test_a_changed_byte_reaches_no_row_and_no_batch(numbered, tmp_path):
    shutil.copytree(numbered.path, tmp_path / "out")
    path = tmp_path / "out/train/part-000000.parquet"
    stored, data = numbered["train"][1]["ids"].tobytes(), bytearray(path.read_bytes())
    data[data.index(numbered["train"][0]["ids"].tobytes() + stored)] ^= 1
    path.write_bytes(data)
    train = shardc.open(tmp_path / "out")["train"]
    for read in [
        lambda: train[0],
        lambda: train.padded()[0],
        lambda: list(train.packed(4).loader(2)),
    ]:
        with pytest.raises(shardc.DamagedError, match="part-000000.parquet.*checksum"):
            read()


TOO_LARGE = """
import resource, sys, numpy, shardc
train = shardc.open(sys.argv[1])["train"]
views = [train.padded(2**26, fixed=True), train.seq(2**26, fixed=True)]
views += [train.ngram(1), train.rows()]
views += [train.packed(2**26, tail="pad"), train.skipgram(2000, min_window=2000, negatives=10**4)]
views += [shardc.mix([(views[0], 1)], 4)]
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 400 * 2**20,) * 2)
for view, count in zip(views, [4, 4, 10**7, 10**4, 4, 10, 4]):
    try:
        view.take(numpy.zeros(count, int))
    except MemoryError:
        print("refused")
"""


def test_a_batch_that_is_too_large_for_memory_is_a_memory_error(tmp_path):
    (tmp_path / "in").write_text("a b " * 50_000)
    shardc.compile("text", tmp_path / "in", tmp_path / "out")
    child = python(TOO_LARGE, tmp_path / "out", text=True)
    assert child.communicate()[0].split() == ["refused"] * 7 and child.returncode == 0


def test_many_labels_are_not_copied_for_each_lookup(tmp_path):
    def compiled(classes):
        rows = "".join(f"a,c{n:04}\n" for n in range(classes))
        (tmp_path / "in.csv").write_text("text,label\n" + rows)
        return shardc.compile("labels", tmp_path / "in.csv", tmp_path / str(classes))

    few, many = compiled(3), compiled(2000)
    few.labels.reverse()
    assert few.labels == ["c0000", "c0001", "c0002"] and type(few.labels) is list
    assert many.labels is many.labels and many.labels == [f"c{n:04}" for n in range(2000)]
    with pytest.raises(TypeError, match="Change a copy"):
        many.labels.sort(reverse=True)


@pytest.mark.parametrize("settings", [{}, {"unique": True, "min_window": 2}, {"subsample": 0.02}])
def test_cbow_groups_the_pairs_of_skipgram(numbered, settings):
    settings |= {"window": 3, "negatives": 2, "paths": True}
    views = [numbered["train"].skipgram(**settings), numbered["train"].cbow(**settings)]
    pairs, words = (view.take(range(len(view)), seed=3, epoch=1) for view in views)
    assert set(words) == {*pairs, "context_mask"} and words["context"].shape[1] == 6
    assert words["context"][words["context_mask"]].tolist() == pairs["context"].tolist()
    assert set(words["context"][~words["context_mask"]]) == {numbered.vocab.specials["pad"]}
    _, firsts, counts = np.unique(pairs["index"], return_index=True, return_counts=True)
    assert words["context_mask"].sum(1).tolist() == counts.tolist()
    for name in ["target", "negatives", "path", "code", "mask", "index"]:
        assert np.array_equal(words[name], pairs[name][firsts])
