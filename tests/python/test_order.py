"""Tests the loader's orders against a second implementation, which follows docs/order.md."""

import json

import pytest

import shardc

WORD = 2**64


def at(key, *numbers):
    for number in numbers:
        state = (key + (number + 1) * 0x2D358DCCAA6C78A5) % WORD
        product = state * (state ^ 0x8BB84B93962EACC9)
        key = product % WORD ^ product // WORD
    return key


def below(number, bound):
    return number * bound // WORD


def permutation(n, key):
    columns = 2 ** ((max(n, 16).bit_length() - 1) // 2)
    rows = -(-max(n, 16) // columns)

    def item(position):
        row, column = divmod(position, columns)
        for turn in range(12 if n < 4096 else 3):
            row = (row + below(at(key, 2 * turn, column), rows)) % rows
            column = (column + at(key, 2 * turn + 1, row)) % columns
        position = row * columns + column
        return position if position < n else item(position)

    return [item(position) for position in range(n)]


def blocks(n, size, key):
    windows = -(-n // (32 * size))
    least, order = n // windows, []
    for window, block in enumerate(permutation(windows, at(key, 0))):
        for place in permutation(least + (window < n % windows), at(key, 2, window)):
            band, inside = divmod(place, size)
            shifted = (block + below(at(key, 3, band), windows)) % windows
            example = band * size * windows + shifted * min(size, least - band * size) + inside
            order.append(least * windows + window if place == least else example)
    return [(example + below(at(key, 1), n)) % n for example in order]


def blocks_of_version_1(n, size, key):
    whole, order = [*permutation(n // size, at(key, 0)), n // size], []
    for window, start in enumerate(range(0, n, 32 * size)):
        places = permutation(min(32 * size, n - start), at(key, 2, window))
        order += [whole[32 * window + place // size] * size + place % size for place in places]
    return [(example + below(at(key, 1), n)) % n for example in order]


def shards(sizes, per_window, key):
    starts = [sum(sizes[:shard]) for shard in range(len(sizes) + 1)]
    slots, windows, order = permutation(len(sizes), at(key, 0)), -(-len(sizes) // per_window), []
    for window in range(windows):
        own = slots[window * len(sizes) // windows : (window + 1) * len(sizes) // windows]
        examples = [example for shard in own for example in range(*starts[shard : shard + 2])]
        order += [examples[place] for place in permutation(len(examples), at(key, 1, window))]
    return order


def buckets(order, lengths, bucket, run, runs, key):
    step = run * runs
    size, full, result = -(-bucket // step) * step, len(order) // step * step, []
    for window, start in enumerate(range(0, full, size)):
        rows = sorted(order[start : min(start + size, full)], key=lengths.__getitem__)
        for number in permutation(len(rows) // step, at(key, 0, window)):
            turn = run * permutation(runs, at(key, 1, window // runs, number))[window % runs]
            own = rows[number * step :][:step]
            result += own[turn:] + own[:turn]
    return result + order[full:]


def mixed(sources, key):
    order = []
    for window, start in enumerate(range(0, len(sources), 64)):
        turns = sources[start : start + 64]
        left = {s: [start + i for i, other in enumerate(turns) if other == s] for s in turns}
        for place in range(len(turns)):
            other = below(at(key, window, place), place + 1)
            turns[place], turns[other] = turns[other], turns[place]
        order += [left[source].pop(0) for source in turns]
    return order


def order_of(view, batch_size=7, world_size=1, **settings):
    ranks = [
        view.loader(batch_size, rank=r, world_size=world_size, **settings)
        for r in range(world_size)
    ]
    steps = (batch["index"] for step in zip(*ranks, strict=True) for batch in step)
    return [int(index) for step in steps for index in step if index >= 0]


DRAWS = {"seed": 7, "epoch": 3}
KEY = at(0, 7, 3, 0)


@pytest.mark.parametrize("n", [1, 17, 65, 1000, 4100])
def test_full_and_block_shuffles(numbered, n):
    view = numbered["train"].select([0] * n).rows()
    assert order_of(view, **DRAWS) == permutation(n, KEY)
    for size in [2, 10, 1024]:
        settings = {"shuffle": "block", "block_size": size, **DRAWS}
        assert order_of(view, **settings) == blocks(n, size, KEY)
        old = view.loader(7, **settings).state(0) | {"order_version": 1}
        assert order_of(view, resume=old) == blocks_of_version_1(n, size, KEY)


@pytest.mark.parametrize("per_window", [1, 2, 3, 1000])
def test_shard_shuffle(numbered, per_window):
    manifest = json.loads((numbered.path / "manifest.json").read_text())
    sizes = [shard["rows"] for shard in manifest["splits"][0]["shards"]]
    settings = {"shuffle": "shard", "shards_per_window": per_window, **DRAWS}
    assert order_of(numbered["train"].rows(), **settings) == shards(sizes, per_window, KEY)


def test_buckets(numbered):
    train = numbered["train"]
    expected = buckets(permutation(101, KEY), train.lengths, 14, 2, 3, at(0, 7, 3, 5))
    assert order_of(train.padded(), 2, 3, bucket=14, **DRAWS) == expected


def test_a_mix(numbered):
    train = numbered["train"]
    view = shardc.mix([(train[:10].rows(), 1), (train[10:].rows(), 2)], 150)
    sources = (view.take(range(150), **DRAWS)["source_row"] >= 10).tolist()
    assert order_of(view, **DRAWS) == mixed(sources, KEY)


def token_batches(order, lengths, max_tokens, bucket, key):
    for window, start in enumerate(range(0, len(order), bucket)):
        batches = []
        for example in sorted(order[start : start + bucket], key=lengths.__getitem__):
            if not batches or (len(batches[-1]) + 1) * lengths[example] > max_tokens:
                batches.append([])
            batches[-1].append(example)
        yield from (batches[i] for i in permutation(len(batches), at(key, 2, window)))


@pytest.mark.parametrize("world_size", [1, 3, 50])
def test_max_tokens_deals_the_same_batches_to_any_ranks_and_resumes(numbered, world_size):
    view, lengths = numbered["train"].padded(), [1 + i % 7 for i in range(101)]
    wanted = list(token_batches(permutation(101, KEY), lengths, 20, 40, at(0, 7, 3, 5)))

    def dealt(world_size, **settings):
        ranks = [
            view.loader(max_tokens=20, rank=rank, world_size=world_size, **settings)
            for rank in range(world_size)
        ]
        batches = [batch for step in zip(*ranks, strict=True) for batch in step]
        assert all(0 < batch["ids"].size <= 20 for batch in batches)
        return [batch["index"].tolist() for batch in batches if batch["index"][0] >= 0], ranks[-1]

    found, loader = dealt(world_size, bucket=40, **DRAWS)
    assert found == wanted and len(loader) == -(-len(wanted) // world_size)
    assert dealt(2, resume=loader.state(1))[0] == wanted[world_size:]
    whole_steps = dealt(world_size, bucket=40, drop_last=True, **DRAWS)[0]
    assert whole_steps == wanted[: len(wanted) - len(wanted) % world_size]
    assert [i for batch in dealt(world_size, shuffle=False)[0] for i in batch] == [*range(101)]
    with pytest.raises(ValueError, match="a max_tokens of 20"):
        view.loader(batch_size=4, resume=loader.state(1))
    with pytest.raises(ValueError, match="max_len"):
        view.loader(max_tokens=6)


def best_fit(sizes, length):
    """Returns the rows of each window, for rows of these sizes, by row number."""
    windows = []
    for row in sorted(sizes, key=lambda row: -sizes[row]):
        room = lambda window: length - sum(sizes[other] for other in window)  # noqa: E731
        best = min((w for w in reversed(windows) if room(w) >= sizes[row]), key=room, default=[])
        # The window that was changed last wins a tie.
        windows = [window for window in windows if window is not best] + [[*best, row]]
    return sorted(sorted(window) for window in windows)


@pytest.mark.parametrize("length", [2, 3, 5, 8, 9, 20, 1000])
def test_whole_rows_are_packed_by_best_fit_decreasing(numbered, length):
    split, end = numbered["train"], numbered.vocab.id("<e>")
    rows = [[*row["ids"].tolist(), end] for row in split]
    own = [len(row) // length if len(row) > length else 0 for row in rows]
    rests = [row[windows * length :] for row, windows in zip(rows, own, strict=True)]
    wanted, start = [], 0
    for shard in json.loads((numbered.path / "manifest.json").read_text())["splits"][0]["shards"]:
        sizes = {row: len(rests[row]) for row in range(start, start + shard["rows"]) if rests[row]}
        wanted += [[rests[row] for row in window] for window in best_fit(sizes, length)]
        start += shard["rows"]
    for row, windows in zip(rows, own, strict=True):
        wanted += [[row[i * length : (i + 1) * length]] for i in range(windows)]
    for window, parts in zip(split.packed(length, whole=True), wanted, strict=True):
        mask = window["mask"]
        assert window["ids"][mask].tolist() == [id for part in parts for id in part]
        assert window["positions"][mask].tolist() == [i for part in parts for i in range(len(part))]
        assert window["segments"][mask].tolist() == [n for n, p in enumerate(parts, 1) for _ in p]


def test_a_state_of_whole_rows_depends_on_the_shards(tmp_path):
    (tmp_path / "in").write_text("a b c\n" * 64)

    def view(shard_size):
        data = shardc.compile("text", tmp_path / "in", tmp_path / "out", shard_size=shard_size)
        return data["train"].packed(4, whole=True)

    state = view(100).loader(batch_size=2).state(1)
    with pytest.raises(ValueError, match="fingerprint"):
        view(200).loader(batch_size=2, resume=state)
