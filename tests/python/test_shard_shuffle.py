"""Tests that `shuffle="shard"` keeps the loader's promises, for any view and any settings."""

import json
import random

import pytest

import shardc

VIEWS = {
    "rows": lambda split: split.rows(),
    "padded": lambda split: split.padded(),
    "seq": lambda split: split.seq(),
    "ngram": lambda split: split.ngram(3),
    "skipgram": lambda split: split.skipgram(2),
    "packed": lambda split: split.packed(7, tail="pad"),
    "strided": lambda split: split.packed(40, stride=3),
    "whole": lambda split: split.packed(5, whole=True),
    "mix": lambda split: shardc.mix([(split.padded(), 2), (split[:9].padded(), 1)], 150),
}


def splits(train, rng):
    shuffled = rng.sample(range(len(train)), 60)
    return [train, train[7:80], train.select(shuffled), shardc.concat([train, train[3:30]])]


def examples(loaders, steps=None):
    assert len({len(loader) for loader in loaders}) == 1
    batches = (batch for loader in loaders for batch in list(loader)[:steps])
    return [{int(index) for index in batch["index"]} - {-1} for batch in batches]


@pytest.mark.parametrize("name", VIEWS)
def test_every_example_comes_once_across_a_resume(numbered, name):
    rng = random.Random(name)
    for split in splits(numbered["train"], rng) * 6:
        view = VIEWS[name](split)
        sizes = [{"batch_size": rng.randint(1, 9)} for _ in range(2)]
        settings = {"shuffle": "shard", "shards_per_window": rng.randint(1, 4), "epoch": 2}
        if name in ["rows", "padded", "seq", "mix"]:
            settings["bucket"] = rng.choice([0, 10, 1000])
            sizes = rng.choice([sizes, [{"max_tokens": 20}] * 2])
        before, after = rng.randint(1, 3), rng.randint(1, 3)
        first = [
            view.loader(**sizes[0], **settings, rank=r, world_size=before) for r in range(before)
        ]
        steps = rng.randrange(len(first[0]))
        state = json.loads(json.dumps(first[0].state(steps)))
        rest = [
            view.loader(**sizes[1], resume=state, rank=r, world_size=after) for r in range(after)
        ]
        seen = [index for batch in examples(first, steps) + examples(rest) for index in batch]
        expected = range(len(view))
        if name == "skipgram":
            # A word that is alone in its row has no pair.
            expected = sorted(set().union(*examples([view.loader(9, shuffle=False)])))
        assert sorted(seen) == list(expected), (settings, sizes)


def test_a_state_is_refused_for_other_shards(numbered, tmp_path):
    other = shardc.compile("text", numbered.path.parent / "in", tmp_path, shard_size=400, tree=True)
    state = numbered["train"].rows().loader(4, shuffle="shard").state(1)
    with pytest.raises(ValueError, match="other shards"):
        other["train"].rows().loader(4, resume=state)
    with pytest.raises(ValueError, match='needs shuffle="shard"'):
        other["train"].rows().loader(4, shards_per_window=2)
