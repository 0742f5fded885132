"""Tests the loader's orders against a second implementation, which follows docs/order.md."""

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


def test_buckets(numbered):
    train = numbered["train"]
    expected = buckets(permutation(101, KEY), train.lengths, 14, 2, 3, at(0, 7, 3, 5))
    assert order_of(train.padded(), 2, 3, bucket=14, **DRAWS) == expected


def test_a_mix(numbered):
    train = numbered["train"]
    view = shardc.mix([(train[:10].rows(), 1), (train[10:].rows(), 2)], 150)
    sources = (view.take(range(150), **DRAWS)["source_row"] >= 10).tolist()
    assert order_of(view, **DRAWS) == mixed(sources, KEY)
