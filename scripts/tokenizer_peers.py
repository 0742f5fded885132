"""Turns JSON Lines into stored ids with a peer. Prints its seconds and counts as JSON.

usage: tokenizer_peers.py gigatoken|tokie TOKENIZER_JSON DOCUMENTS_JSONL OUT

The time covers loading the tokenizer, reading, tokenizing, and writing and syncing the ids and
their rows' bounds. It does not cover Python's start or its imports.
"""

import importlib
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np


def with_gigatoken(library: Any, tokenizer: str, documents: str) -> tuple[Any, Any]:
    source = library.JsonlFileSource([documents], field="text")
    rows = library.Tokenizer(tokenizer).encode_files(source).layout
    return rows.content.data, rows.offsets.data


def with_tokie(library: Any, tokenizer: str, documents: str) -> tuple[Any, Any]:
    loaded = library.Tokenizer.from_json(tokenizer)
    loaded.no_truncation()
    loaded.no_padding()
    with open(documents, "rb") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    ids, lengths = loaded.encode_batch_flat(texts, add_special_tokens=False)
    return ids, lengths


def main(peer: str, tokenizer: str, documents: str, out: str) -> None:
    library = importlib.import_module(peer)
    # gigatoken would import this while it is timed.
    importlib.import_module("awkward")
    encode = {"gigatoken": with_gigatoken, "tokie": with_tokie}[peer]
    Path(out).mkdir()
    start = time.perf_counter()
    ids, bounds = map(np.asarray, encode(library, tokenizer, documents))
    stored = ids.astype(np.uint16 if ids.max() < 1 << 16 else np.int32, copy=False)
    for name, array in [("ids.bin", stored), ("bounds.bin", bounds)]:
        with Path(out, name).open("wb") as file:
            array.tofile(file)
            file.flush()
            os.fsync(file.fileno())
    print(json.dumps({"seconds": time.perf_counter() - start, "tokens": len(ids)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
