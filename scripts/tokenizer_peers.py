"""Baselines for tokenizing JSON Lines. Each job prints its seconds, rows and tokens as JSON.

usage: tokenizer_peers.py bare|datasets SETTING TOKENIZER_JSON DOCUMENTS_JSONL OUT
"""

import json
import sys
import time
from typing import Any

import numpy as np
from tokenizers import Tokenizer


def bare(batch: int, tokenizer: Any, documents: str, _: str) -> tuple[float, int, int]:
    """Times only `encode_batch`, on `batch` documents at a time, or on all."""
    with open(documents, encoding="utf-8") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    seconds, tokens, step = 0.0, 0, batch or len(texts)
    for first in range(0, len(texts), step):
        some, start = texts[first : first + step], time.perf_counter()
        encodings = tokenizer.encode_batch(
            some, add_special_tokens=False, encode_special_tokens=True
        )
        seconds += time.perf_counter() - start
        tokens += sum(map(len, encodings))
    return seconds, len(texts), tokens


def mapped(processes: int, tokenizer: Any, documents: str, out: str) -> tuple[float, int, int]:
    """Times `datasets.map`. Ids reach Arrow as 16-bit arrays, never as Python integers."""
    import datasets  # type: ignore[import-untyped]
    import pyarrow as pa  # type: ignore[import-untyped]

    def tokenize(batch: dict[str, list[str]]) -> Any:
        encodings = tokenizer.encode_batch(
            batch["text"], add_special_tokens=False, encode_special_tokens=True
        )
        rows = [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]
        offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        values = np.concatenate(rows, dtype=np.uint16, casting="unsafe")
        return pa.table({"ids": pa.ListArray.from_arrays(offsets, values)})

    datasets.disable_progress_bars()
    start = time.perf_counter()
    data = datasets.load_dataset("json", data_files=documents, split="train", cache_dir=out)
    data = data.map(
        tokenize,
        batched=True,
        remove_columns=["text"],
        num_proc=processes or None,
        # Without this, `datasets` would hash the tokenizer.
        new_fingerprint="tokenized",
    )
    seconds = time.perf_counter() - start
    return seconds, len(data), sum(len(ids.flatten()) for ids in data.data["ids"].chunks)


if __name__ == "__main__":
    job, setting, file, documents, out = sys.argv[1:]
    run = bare if job == "bare" else mapped
    seconds, rows, tokens = run(int(setting), Tokenizer.from_file(file).compile(), documents, out)
    print(json.dumps({"seconds": seconds, "rows": rows, "tokens": tokens}))
