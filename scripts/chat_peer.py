"""Tokenizes chats with `datasets.map` and `apply_chat_template`, for `bench_chat.py`.

python chat_peer.py TOKENIZER TEMPLATE CHATS PROCESSES OUT
"""

import json
import sys
import time
from pathlib import Path

import torch  # noqa: F401  Conda's build cannot be imported after pyarrow.


def main(tokenizer: str, template: str, chats: str, processes: str, out: str) -> None:
    import datasets  # type: ignore[import-untyped]
    import pyarrow.compute as pc  # type: ignore[import-untyped]
    from transformers import PreTrainedTokenizerFast

    datasets.disable_progress_bars()
    library = PreTrainedTokenizerFast.from_pretrained(tokenizer, model_max_length=10**9)
    library.chat_template = Path(template).read_text()

    def encode(batch: dict[str, list[list[dict[str, str]]]]) -> dict[str, object]:
        return {"ids": library.apply_chat_template(batch["messages"], return_dict=False)}

    start = time.perf_counter()
    rows = datasets.Dataset.from_json(chats, cache_dir=out)
    workers = int(processes) or None
    rows = rows.map(encode, batched=True, num_proc=workers, remove_columns=["messages"])
    seconds = time.perf_counter() - start
    tokens = pc.sum(pc.list_value_length(rows.data["ids"])).as_py()
    print(json.dumps({"seconds": seconds, "tokens": tokens}))


if __name__ == "__main__":
    main(*sys.argv[1:])
