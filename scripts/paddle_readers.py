#!/usr/bin/env python3
"""Times one epoch of a plain Python generator with the logic of Paddle's readers.

    paddle_readers.py ngram|skipgram CORPUS WORD_LIST

The word list is what `shardc vocab` wrote. Reading it is not timed. Prints one JSON object.
"""

import json
import re
import sys
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from random import random

N = 5
# Paddle draws from 1 to its window plus one, and its window is 5.
MAX_RADIUS = 6


def ngrams(files: list[Path], words: list[bytes]) -> Iterator[tuple[int, ...]]:
    index = {word: i for i, word in enumerate(words)}
    start, end, unknown = index[b"<s>"], index[b"<e>"], index[b"<unk>"]
    for file in files:
        with file.open("rb") as lines:
            for line in lines:
                tokens = line.split()
                if len(tokens) + 2 >= N:
                    ids = (start, *[index.get(token, unknown) for token in tokens], end)
                    for first in range(len(ids) - N + 1):
                        yield ids[first : first + N]


def skipgrams(files: list[Path], words: list[bytes]) -> Iterator[tuple[int, ...]]:
    index = {word.decode(): i for i, word in enumerate(words)}
    strip = re.compile("[^a-z ]+").sub
    for file in files:
        with file.open(encoding="utf-8") as lines:
            for line in lines:
                ids = [index[word] for word in strip("", line).split() if word in index]
                for at, target in enumerate(ids):
                    radius = 1 + int(random() * MAX_RADIUS)
                    before = ids[at - radius if at > radius else 0 : at]
                    for context in set(before + ids[at + 1 : at + radius + 1]):
                        yield target, context


def unescape(line: bytes) -> bytes:
    head, _, rest = line.partition(b" ")
    return str(json.loads(rest)).encode() if head == b"escaped:" else line


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    reader = {"ngram": ngrams, "skipgram": skipgrams}[sys.argv[1]]
    files = sorted(Path(sys.argv[2]).glob("*.txt"))
    words = [unescape(line) for line in Path(sys.argv[3]).read_bytes().splitlines()]
    start = time.perf_counter()
    # The cheapest way to use up a generator and count its items.
    [(rows, _)] = deque(enumerate(reader(files, words), 1), maxlen=1)
    print(json.dumps({"seconds": time.perf_counter() - start, "rows": rows}))


if __name__ == "__main__":
    main()
