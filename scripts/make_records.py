"""Writes the lattice archives and the RecordIO shards that `bench_records.py` compiles.

It runs as a separate process, because a child's peak memory includes its parent's.
"""

import itertools
import pickle
import random
import struct
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import cramjam  # type: ignore[import-untyped]

GIGABYTE = 10**9
GRAMS = 5_000_000


def cntk_lattice(rng: random.Random, size: int) -> bytes:
    nodes, edges, tokens = size // 50 + 1, size // 25, size // 6
    header = struct.pack("<4siIIffdII", b"LAT ", 2, nodes, edges, 1, 0, 0.01, 0, 0)
    sections = [
        (b"NODS", nodes, bytes(2 * nodes)),
        (b"EDGS", edges, rng.randbytes(8 * edges)),
        (b"ALNS", tokens, rng.randbytes(4 * tokens)),
    ]
    return (
        header + b"".join(tag + struct.pack("<i", n) + body for tag, n, body in sections) + b"END "
    )


def kaldi_lattice(rng: random.Random, size: int) -> bytes:
    """Builds a compact lattice like a decoder's: two arcs per state, of about 20 transition ids."""

    def weight(symbols: int) -> bytes:
        return rng.randbytes(8) + struct.pack("<i", symbols) + rng.randbytes(4 * symbols)

    states = size // 230 + 1
    parts = [struct.pack("<Ii6si16s", 0x7EB2FDD6, 6, b"vector", 16, b"compactlattice44")]
    parts.append(struct.pack("<iiQqqq", 2, 0, 0, 0, states, 0))
    for _ in range(states):
        parts += [weight(0), struct.pack("<q", 2)]
        for _ in range(2):
            parts += [bytes(8), weight(rng.randrange(41)), struct.pack("<i", rng.randrange(states))]
    return b"".join(parts)


def archives(folder: Path, make: Callable[[random.Random, int], bytes], size: int) -> None:
    """Writes a gigabyte of records of about `size` bytes into four archives, with an index."""
    rng, is_kaldi = random.Random(0), make is kaldi_lattice
    records = [make(rng, rng.randrange(size // 4, size * 7 // 4)) for _ in range(500)]
    keys = (f"speaker{i // 50:05}-chapter{i // 7:06}-{i:07}" for i in itertools.count())
    folder.mkdir()
    with (folder / "index").open("w") as index:
        for name in [f"{number}.archive" for number in range(4)]:
            with (folder / name).open("wb") as archive:
                while archive.tell() < GIGABYTE // 4:
                    key = next(keys)
                    if is_kaldi:
                        archive.write(f"{key} ".encode())
                        print(f"{key} {name}:{archive.tell()}", file=index)
                    else:
                        print(
                            f"{key}={'' if archive.tell() else name}[{archive.tell()}]", file=index
                        )
                    archive.write(rng.choice(records))


def shards(folder: Path, samples: Iterator[object], protocol: int, each: int) -> None:
    """Writes shards as Paddle's `convert` does, with one snappy chunk in each file."""
    folder.mkdir()
    for number in itertools.count():
        records = [pickle.dumps(sample, protocol) for sample in itertools.islice(samples, each)]
        if not records:
            return
        plain = b"".join(struct.pack("<I", len(record)) + record for record in records)
        body = bytes(cramjam.snappy.compress(plain))
        header = struct.pack("<5I", 0x01020304, zlib.crc32(body), 1, len(body), len(records))
        (folder / f"train-{number:05}").write_bytes(header + body)


def main(corpus: Path, work: Path) -> None:
    archives(work / "cntk", cntk_lattice, 100_000)
    archives(work / "cntk-small", cntk_lattice, 900)
    archives(work / "kaldi", kaldi_lattice, 20_000)

    words = [word for file in sorted(corpus.glob("*.txt")) for word in file.read_bytes().split()]
    known = {word: i for i, (word, _) in enumerate(Counter(words).most_common(10_000))}
    ids = [known.get(word, len(known)) for word in words]
    for protocol in [0, 3]:
        grams = (tuple(ids[i : i + 5]) for i in range(GRAMS))
        shards(work / f"grams-{protocol}", grams, protocol, 1000)
        reviews = ((ids[i : i + 230], i % 2) for i in range(0, len(ids), 230))
        shards(work / f"reviews-{protocol}", reviews, protocol, 1000)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
