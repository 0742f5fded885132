#!/usr/bin/env python3
"""Python baselines for `compile labels`, `--embeddings` and the view `embedded`.

    opennlp_readers.py count REVIEWS OUT
    opennlp_readers.py look-up REVIEWS VECTORS OUT
    opennlp_readers.py gensim VECTORS OUT
    opennlp_readers.py batches REVIEWS VECTORS

Each prints one JSON object. Where it has `seconds`, imports and set-up are not in them.
"""

import json
import os
import random
import sys
import time
from array import array
from collections import Counter
from collections.abc import Iterable
from itertools import islice

MAX_WORDS = 20_000
MAX_LEN = 256
BATCH = 128

Result = dict[str, float]


def documents(split: str) -> list[tuple[str, int]]:
    classes = enumerate(sorted(os.listdir(split)))
    return [
        (f"{split}/{name}/{file}", label)
        for label, name in classes
        for file in sorted(os.listdir(f"{split}/{name}"))
    ]


def tokens(path: str) -> list[str]:
    with open(path, "rb", buffering=0) as file:
        return file.read().decode(errors="replace").lower().split(" ")


def read_vectors(path: str) -> tuple[dict[str, int], "array[float]"]:
    index, numbers = {}, array("f")
    with open(path, encoding="utf-8") as lines:
        for row, line in enumerate(islice(lines, 1, 1 + MAX_WORDS)):
            word, *fields = line.split(" ")
            index[word] = row
            numbers.extend(map(float, fields))
    return index, numbers


def store(rows: Iterable[tuple[list[int], int]], out: str) -> Result:
    """Writes the ids, offsets and labels as they lie in memory."""
    ids, offsets, labels = array("i"), array("q"), array("i")
    for row, label in rows:
        offsets.append(len(ids))
        ids.fromlist(row)
        labels.append(label)
    os.mkdir(out)
    for name, values in [("ids", ids), ("offsets", offsets), ("labels", labels)]:
        with open(f"{out}/{name}", "wb") as file:
            values.tofile(file)
    return {"rows": len(labels), "tokens": len(ids)}


def count(reviews: str, out: str) -> Result:
    """Assigns ids by count to words seen five times. Reading twice beats keeping the tokens."""
    files = documents(f"{reviews}/train")
    counts: Counter[str] = Counter()
    for path, _ in files:
        counts.update(tokens(path))
    kept = sorted((-n, word) for word, n in counts.items() if n >= 5)
    index = {word: i for i, (_, word) in enumerate(kept)}
    get, unknown = index.get, len(index)
    return store((([get(t, unknown) for t in tokens(path)], label) for path, label in files), out)


def look_up(reviews: str, vectors: str, out: str) -> Result:
    """Takes ids from the vectors in one pass, dropping words that have no vector."""
    index, _ = read_vectors(vectors)
    files = documents(f"{reviews}/train")
    return store((([index[t] for t in tokens(p) if t in index], label) for p, label in files), out)


def gensim(vectors: str, _out: str) -> Result:
    from gensim.models import KeyedVectors  # type: ignore[import-untyped]

    start = time.perf_counter()
    table = KeyedVectors.load_word2vec_format(vectors)
    return {"seconds": time.perf_counter() - start, "words": len(table)}


def batches(reviews: str, vectors: str) -> Result:
    """Runs a shuffled epoch that reads and tokenizes each file on demand, as OpenNLP does."""
    import numpy as np

    index, numbers = read_vectors(vectors)
    table = np.frombuffer(numbers, np.float32).reshape(MAX_WORDS, -1)
    files = documents(f"{reviews}/train")
    random.Random(0).shuffle(files)
    classes, seconds, total = 1 + max(label for _, label in files), 0.0, 0.0
    for first in range(0, len(files), BATCH):
        start, batch = time.perf_counter(), files[first : first + BATCH]
        features = np.zeros((len(batch), table.shape[1], MAX_LEN), np.float32)
        labels = np.zeros((len(batch), classes, MAX_LEN), np.float32)
        features_mask, labels_mask = np.zeros((2, len(batch), MAX_LEN), np.bool)
        for i, (path, label) in enumerate(batch):
            ids = [index[token] for token in tokens(path) if token in index][:MAX_LEN]
            if steps := len(ids):
                features[i, :, :steps] = table.take(ids, axis=0).T
                features_mask[i, :steps] = True
                labels[i, label, steps - 1] = labels_mask[i, steps - 1] = 1
        seconds += time.perf_counter() - start
        total += features.sum(dtype=np.float64).item()
    return {"seconds": seconds, "rows": len(files), "sum": total}


def main() -> None:
    match sys.argv[1:]:
        case ["count", reviews, out]:
            result = count(reviews, out)
        case ["look-up", reviews, vectors, out]:
            result = look_up(reviews, vectors, out)
        case ["gensim", vectors, out]:
            result = gensim(vectors, out)
        case ["batches", reviews, vectors]:
            result = batches(reviews, vectors)
        case _:
            sys.exit(__doc__)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
