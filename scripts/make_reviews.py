#!/usr/bin/env python3
"""Makes inputs of the size of aclImdb and GloVe 6B from a corpus.

    make_reviews.py CORPUS OUT

OUT/reviews has the corpus's words in 50,000 files. OUT/50d and OUT/300d have random vectors for
400,000 of its words, commonest first, in word2vec's text format.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

FILES = 50_000
WORDS = 400_000
WIDTHS = [50, 300]


def words_of(corpus: Path) -> Iterator[str]:
    for file in sorted(corpus.glob("*.txt")):
        with file.open(encoding="utf-8") as lines:
            yield from (word for line in lines for word in line.split())


def main(corpus: Path, out: Path) -> None:
    rng, words = np.random.default_rng(0), words_of(corpus)
    counts: Counter[str] = Counter()
    # As in aclImdb, the median has 174 words and the mean about 230.
    lengths = rng.lognormal(np.log(174), 0.75, FILES).astype(int).clip(6, 2500)
    for number, length in enumerate(lengths):
        text = " ".join(islice(words, length))
        counts.update(text.lower().split(" "))
        file = out / "reviews/train" / ["neg", "pos"][number % 2] / f"{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    # Five significant digits, as GloVe writes them.
    numbers = np.array([f"{x:.5g}" for x in rng.normal(0, 0.5, 1 << 20)], object)
    for width in WIDTHS:
        with (out / f"{width}d").open("w", encoding="utf-8") as vectors:
            vectors.write(f"{WORDS} {width}\n")
            for word, _ in counts.most_common(WORDS):
                row = numbers[rng.integers(len(numbers), size=width)]
                vectors.write(f"{word} {' '.join(row)}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
