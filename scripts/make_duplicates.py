"""Writes inputs with planted duplicates, for `bench.py`. Each needs a process of its own, because
a child's peak memory includes its parent's."""

import json
import random
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

VOCAB = 50_000


def crawl(documents: Path, folder: Path) -> None:
    """Writes two files with the documents, and a copy of every fifth with three words changed."""
    rng = random.Random(0)
    texts = [json.loads(line)["text"] for line in documents.read_bytes().splitlines()]
    for text in texts[::5]:
        words = text.split(" ")
        for _ in range(3):
            words[rng.randrange(len(words))] = "changed"
        texts.append(" ".join(words))
    rng.shuffle(texts)
    folder.mkdir()
    for half in range(2):
        lines = (json.dumps({"text": text}) + "\n" for text in texts[half::2])
        (folder / f"{half}.jsonl").write_text("".join(lines))


def similarity(a: list[int], b: list[int]) -> float:
    left, right = (set(zip(*(ids[i:] for i in range(5)), strict=False)) for ids in [a, b])
    return len(left & right) / len(left | right)


def edited(rng: random.Random, ids: list[int], target: float, is_above: bool) -> list[int]:
    """Changes scattered ids, and stops just above or just below the similarity `target`."""
    places = rng.sample(range(len(ids)), len(ids))

    def with_changes(count: int) -> list[int]:
        copy = ids.copy()
        for place in places[:count]:
            copy[place] = VOCAB + place
        return copy

    low, high = 0, len(ids)
    while high - low > 1:
        middle = (low + high) // 2
        is_near = similarity(ids, with_changes(middle)) > target
        low, high = (middle, high) if is_near else (low, middle)
    return with_changes(low if is_above else high)


def planted(dataset: Path, file: Path) -> None:
    """Writes 2,000 of a dataset's rows, then a copy of each at a similarity of 0.9, and at 0.5."""
    rng = random.Random(0)
    rows = rng.sample(pq.read_table(dataset / "train")["ids"].to_pylist(), 2000)
    copies = [edited(rng, ids, share, share > 0.5) for share in [0.9, 0.5] for ids in rows]
    pq.write_table(pa.table({"ids": rows + copies}), file)


def repeated(file: Path, rows: int, length: int, originals: int, changes: int) -> None:
    """Writes rows of random ids. Each is one of so many originals, with some ids changed."""
    rng = np.random.default_rng(0)
    salts = rng.integers(1, 2**63, length, np.uint64) | np.uint64(1)
    schema = pa.schema({"ids": pa.list_(pa.int32())})
    with pq.ParquetWriter(file, schema) as writer:
        for start in range(0, rows, 100_000):
            count = min(100_000, rows - start)
            chosen = rng.integers(1, originals + 1, (count, 1), np.uint64)
            ids = ((chosen * salts >> np.uint64(32)) % np.uint64(VOCAB)).astype(np.int32)
            for _ in range(changes):
                ids[np.arange(count), rng.integers(length, size=count)] = rng.integers(
                    VOCAB, size=count
                )
            offsets = np.arange(count + 1, dtype=np.int32) * length
            writer.write_table(pa.table({"ids": pa.ListArray.from_arrays(offsets, ids.ravel())}))


if __name__ == "__main__":
    what, path, *rest = sys.argv[1:]
    if what == "repeated":
        repeated(Path(path), *map(int, rest))
    else:
        {"crawl": crawl, "planted": planted}[what](Path(path), Path(rest[0]))
