"""Tests loaders under PyTorch (workers, ranks, pickles and resuming), and the examples."""

import copy
import itertools
import json
import os
import pickle
import random
import re
import runpy
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import BIN, ROOT, lists, python, text
from kaldi_native_io import Int32VectorWriter
from speech_files import matrices, write, write_matrices
from torch.utils.data import DataLoader

import shardc

pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore::shardc.CompileWarning"
)


def indexes(batches):
    return [batch["index"].tolist() for batch in batches]


@pytest.mark.parametrize("workers", [0, 1, 2, 3])
def test_four_ranks_take_equal_steps_and_every_row_once(numbered, workers):
    view, ranks = numbered["train"].padded(), []
    for rank in range(4):
        loader = view.loader(batch_size=2, seed=1, rank=rank, world_size=4)
        batches = list(
            DataLoader(loader, batch_size=None, num_workers=workers, timeout=workers * 99)
        )
        assert list(map(lists, batches)) == list(map(lists, loader)) and len(batches) == 13
        assert (batches[0]["ids"].dtype, batches[0]["mask"].dtype) == (torch.int64, torch.bool)
        ranks += [numbered.vocab.terms(batch["ids"][:, 0]) for batch in batches]
    assert sorted(map(int, itertools.chain(*ranks))) == list(range(101))


@pytest.mark.parametrize("order", [{}, {"shuffle": "block", "block_size": 2}, {"bucket": 16}])
def test_resuming_twice_under_other_world_sizes_gives_the_unbroken_order(numbered, order):
    view = numbered["train"].padded()
    seen, settings = [], {"seed": 2**64 - 1, "epoch": 3, **order}
    ranks = [view.loader(2, rank=rank, world_size=4, **settings) for rank in range(4)]
    steps = indexes(batch for step in zip(*ranks, strict=True) for batch in step)
    unbroken = [example for step in steps for example in step if example >= 0]
    for world_size, batch_size, steps in [(4, 2, 3), (3, 5, 2), (5, 3, 4)]:
        shares = [{"rank": rank, "world_size": world_size} for rank in range(world_size)]
        loaders = [view.loader(batch_size, **share, **settings) for share in shares]
        seen += sum(indexes(loader[step] for step in range(steps) for loader in loaders), [])
        [state] = {json.dumps(loader.state(steps=steps)) for loader in loaders}
        settings = {"resume": json.loads(state)}
    assert [example for example in seen if example >= 0] == unbroken
    assert sorted(unbroken) == list(range(101)) and len(view.loader(1, **settings)) == 0


def test_the_settings_reach_the_loader(numbered):
    view = numbered["train"].padded()
    orders = [
        {},
        {"seed": 1},
        {"epoch": 1},
        {"shuffle": False},
        {"shuffle": "block"},
        {"bucket": 9},
    ]
    found = [tuple(view.loader(101, **order)[0]["index"]) for order in orders]
    assert len(set(found)) == len(orders) and found[3] == tuple(range(101))
    assert tuple(view.loader(101, shuffle=True, seed=0, epoch=0)[-1]["index"]) == found[0]
    assert len(view.loader(np.int32(10), drop_last=True)) == 10


def test_threads_share_a_loader(numbered):
    loader = numbered["train"].padded().loader(batch_size=2, bucket=10)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(loader.__getitem__, list(range(len(loader))) * 20))
    assert list(map(lists, found)) == list(map(lists, loader)) * 20


def everything(data):
    train = data["train"]
    joined = shardc.concat([train[::3], train])
    mixed = shardc.mix([(joined.seq(), 2), (train.seq(max_len=4), 1)], length=50)
    resumed = mixed.loader(3, resume=mixed.loader(4, bucket=8, drop_last=True, seed=5).state(2))
    pairs = train.skipgram(negatives=2, subsample=1e-2)
    return [train, joined, pairs, mixed, resumed, pairs.loader(9, epoch=2, rank=1, world_size=2)]


def test_pickles_and_copies_give_the_same_items_from_another_folder(numbered, monkeypatch):
    monkeypatch.chdir(numbered.path.parent)
    things = everything(shardc.open(numbered.path.name))
    saved = [pickle.dumps(thing) for thing in things]
    monkeypatch.chdir("/")
    for thing, again in zip(things, map(pickle.loads, saved), strict=True):
        assert list(map(lists, again)) == list(map(lists, thing)) != []
        assert repr(again) == repr(thing) == repr(copy.deepcopy(thing))
    assert pickle.loads(pickle.dumps(numbered.vocab)).terms() == numbered.vocab.terms()


def test_a_pickle_holds_no_rows(dataset):
    data = shardc.open(dataset.path)
    loader = data["train"].ngram(2).loader(batch_size=512)
    assert len(loader[0]["ids"]) == 512 and data["train"].lengths.any() and data.vocab.counts.any()
    for thing in [data, data.vocab, data["train"], data["train"].ngram(2), loader]:
        saved = pickle.dumps(thing)
        assert len(saved) < 800 and data.fingerprint.encode() in saved


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.parametrize("start", ["fork", "spawn", "forkserver"])
def test_what_the_parent_has_read_works_in_workers(numbered, start):
    things = torch.utils.data.ConcatDataset(everything(numbered))
    due = [lists(things[i]) for i in range(len(things))]
    workers = DataLoader(things, None, num_workers=2, multiprocessing_context=start, timeout=120)
    assert list(map(lists, workers)) == due


@pytest.mark.parametrize("start", ["spawn", "forkserver"])
def test_the_first_workers_of_a_process_may_be_spawned(numbered, start):
    script = """
        import sys, shardc
        loader = shardc.open(sys.argv[1])["train"].rows().loader(10)
        from torch.utils.data import DataLoader
        workers = DataLoader(loader, None, num_workers=1, multiprocessing_context=sys.argv[2])
        print(len(list(workers)))
    """
    assert python(script, numbered.path, start).communicate(timeout=120)[0] == b"11\n"


def test_a_forked_child_compiles_and_encodes_after_its_parent_did(tmp_path):
    words = {"type": "WordLevel", "vocab": {"a": 0, "?": 1}, "unk_token": "?"}
    tokenizer = {"version": "1.0", "model": words, "pre_tokenizer": {"type": "Whitespace"}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer | {"added_tokens": []}))
    (tmp_path / "in").write_text("a b\n")
    script = """
        import os, signal, shardc
        def work():
            data = shardc.compile("text", "in", "out", tokenizer="tokenizer.json", force=True)
            print(data.encode("b a " * 50_000).sum(), flush=True)
        work()
        if os.fork() == 0:
            signal.alarm(100)
            work()
    """
    assert python(script, cwd=tmp_path).communicate()[0].split() == [b"50000"] * 2


def test_a_shuffled_epoch_finishes_with_more_shards_than_descriptors(tmp_path):
    (tmp_path / "in").write_bytes(text([f"{i:04}"] for i in range(1200)))
    data = shardc.compile("text", tmp_path / "in", tmp_path / "out", shard_size=15)
    assert len(list(data.path.glob("train/*"))) > 300
    script = """
        import resource, sys, shardc
        from torch.utils.data import DataLoader
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        loader = shardc.open(sys.argv[1])["train"].padded().loader(batch_size=32)
        for workers in [2, 0]:
            for batch in DataLoader(loader, batch_size=None, num_workers=workers):
                print(*batch["ids"][:, 0].tolist())
    """
    ids = python(script, data.path).communicate(timeout=300)[0].split()
    assert sorted(map(int, ids)) == sorted(list(range(1200)) * 2)


def test_two_real_ranks_finish_together_with_every_example_once(numbered, tmp_path):
    # The ranks rendezvous through files, as torch's TCP store would listen on every address.
    meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    script = [Path(__file__).with_name("ranks.py"), numbered.path, tmp_path / "ranks"]
    torchrun = [BIN / "torchrun", "--nproc-per-node=2", f"--rdzv-endpoint={tmp_path}/agent"]
    printed = subprocess.check_output(
        [*torchrun, *meeting, *script], env=os.environ | loopback, timeout=300
    )
    first, second = json.loads(printed)
    assert len(first["steps"]) == len(second["steps"]) == 26 and second["steps"][-1] == [-1]
    assert sorted(sum(first["steps"] + second["steps"], [])) == list(range(-1, 101))
    assert first["weights"] == second["weights"]


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    """Sentences of a small grammar as text, treebank and reviews; and vectors for its words."""
    rng, folder = random.Random(0), tmp_path_factory.mktemp("made_up")
    words = {"DET": "the a", "ADJ": "dull wonderful", "NOUN": "film cast plot", "VERB": "has saves"}
    tags = ["DET", "ADJ", "NOUN", "VERB", "DET", "NOUN"]
    rows = [[rng.choice(words[tag].split()) for tag in tags] for _ in range(4000)]
    (folder / "train").write_bytes(text(rows))
    (folder / "valid").write_bytes(text(rows[:100]))
    with (folder / "treebank").open("w") as treebank:
        for row in rows[:300]:
            for i, (word, tag) in enumerate(zip(row, tags, strict=True)):
                print(i + 1, word, "_", tag, "_", "_", i, "dep", "_", "_", sep="\t", file=treebank)
            print(file=treebank)
    reviews = [f"{' '.join(row)},{'neg' if 'dull' in row else 'pos'}\n" for row in rows[:60]]
    (folder / "reviews.csv").write_text("text,label\n" + "".join(reviews))
    terms = " ".join(words.values()).split()
    (folder / "glove").write_bytes(
        text([w, *(f"{rng.gauss():.3f}" for _ in range(8))] for w in terms)
    )
    return folder


def run_example(name, arguments, capsys):
    """Runs an example, and returns its loss before and after training."""
    runpy.run_path(ROOT / "examples" / f"{name}.py")["main"](*map(str, arguments))
    return map(float, re.search(r"loss (\S+) -> (\S+)", capsys.readouterr().out).groups())


@pytest.mark.parametrize(
    ("name", "folder", "inputs"),
    [
        ("ngram", "made_up", "train valid"),
        ("ngram", "shared", "ptb/ptb.train.txt ptb/ptb.valid.txt"),
        ("word2vec", "made_up", "train"),
        ("word2vec", "shared", "ptb/ptb.valid.txt"),
        ("sentiment", "made_up", "reviews.csv glove"),
        ("sentiment", "shared", "labels/aclImdb embeddings/glove.50d.imdb.txt"),
        ("tagger", "made_up", "treebank"),
        ("tagger", "shared", "conllu/en_ewt/en_ewt-ud-dev.conllu"),
    ],
)
def test_an_examples_loss_falls(name, folder, inputs, request, tmp_path, capsys):
    inputs = [request.getfixturevalue(folder) / path for path in inputs.split()]
    before, after = run_example(name, [*inputs, tmp_path / "out"], capsys)
    assert after < 0.98 * before


def test_the_frame_classifier_learns(tmp_path, capsys):
    features = matrices(200)
    states = {key: matrix.argmax(axis=1).tolist() for key, matrix in features.items()}
    inputs = [
        write_matrices(tmp_path / "f", features),
        write(Int32VectorWriter, tmp_path / "a", states),
    ]
    before, after = run_example("frames", [*inputs, tmp_path / "out"], capsys)
    assert after < 0.7 * before


def test_the_entity_tagger_learns_unseen_names_from_their_capitals(tmp_path, capsys):
    rng = random.Random(0)
    words = ("".join(rng.choices("abcdefgh", k=6)) for _ in range(4000))
    lines = [rng.choice([f"{word} O\n", f"{word.title()} B-PER\n"]) for word in words]
    (tmp_path / "in").write_text("\n".join("".join(lines[i : i + 5]) for i in range(0, 4000, 5)))
    _, after = run_example("ner", [tmp_path / "in", "form,ner", tmp_path / "out"], capsys)
    assert after < 0.1


def test_a_gpt_that_is_stopped_and_resumed_ends_as_one_that_is_not(made_up, tmp_path, capsys):
    # An epoch has 28 steps: one stop is within it, and one at its end.
    for checkpoint, runs in [("whole", [40]), ("broken", [9, 19, 12])]:
        for steps in runs:
            arguments = [made_up / "train", tmp_path / "out", tmp_path / checkpoint, steps]
            before, after = run_example("gpt", arguments, capsys)
    whole, broken = (torch.load(tmp_path / name) for name in ["whole", "broken"])
    assert after < 0.5 * before and broken["loader"]["epoch"] == 1
    assert broken["loader"] == whole["loader"]
    assert broken["losses"] == pytest.approx(whole["losses"], rel=1e-5)
    torch.testing.assert_close(broken["model"], whole["model"])
