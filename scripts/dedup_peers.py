"""Removes near duplicates from a folder of JSON Lines with datatrove or rensa, for `bench.py`.

Prints the seconds that it took after the imports, and the number of documents that it kept.
"""

# The peers are in an environment of their own.
# mypy: disable-error-code="import-not-found"

import json
import sys
import time
from pathlib import Path
from typing import Any

CORES = 2


def datatrove(source: Path, out: Path) -> dict[str, float]:
    """Runs the four stages of datatrove's own example, with FineWeb's settings."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.dedup import minhash
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    config = minhash.MinhashConfig()
    signatures, buckets, clusters = (str(out / name) for name in ["1", "2", "3"])
    writer = JsonlWriter(str(out / "kept"), compression=None)
    stages: list[tuple[int, list[Any]]] = [
        (CORES, [JsonlReader(str(source)), minhash.MinhashDedupSignature(signatures, config)]),
        (config.num_buckets, [minhash.MinhashDedupBuckets(signatures, buckets, config=config)]),
        (1, [minhash.MinhashDedupCluster(buckets, clusters, config)]),
        (CORES, [JsonlReader(str(source)), minhash.MinhashDedupFilter(clusters), writer]),
    ]
    start = time.perf_counter()
    for number, (tasks, steps) in enumerate(stages):
        logs = str(out / f"logs{number}")
        workers = min(tasks, CORES)
        LocalPipelineExecutor(steps, tasks, workers, logs, start_method="fork").run()
    return {"seconds": time.perf_counter() - start}


def rensa(source: Path, out: Path) -> dict[str, float]:
    """Uses rensa's batch calls on 5-grams of words. Also times those calls alone.

    rensa's fastest query flags every member of a group, so this keeps fewer documents than a user
    would want. Choosing one of each group would take it longer.
    """
    from rensa import RMinHash, RMinHashLSH

    start = time.perf_counter()
    lines = [line for file in sorted(source.iterdir()) for line in file.read_bytes().splitlines()]
    texts = (json.loads(line)["text"].split() for line in lines)
    runs = (zip(*(words[i:] for i in range(5)), strict=False) for words in texts)
    shingles = [list(map(" ".join, own)) for own in runs]
    inner = time.perf_counter()
    matrix = RMinHash.digest_matrix_from_token_sets(shingles, 128, 1)
    flags = RMinHashLSH(0.8, 128, 16).query_duplicate_flags_matrix_one_shot(matrix)
    inner = time.perf_counter() - inner
    (out / "kept").mkdir(parents=True)
    kept = (line + b"\n" for line, is_copy in zip(lines, flags, strict=True) if not is_copy)
    (out / "kept/all.jsonl").write_bytes(b"".join(kept))
    return {"seconds": time.perf_counter() - start, "calls": inner}


if __name__ == "__main__":
    peer, source, out = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    times = {"datatrove": datatrove, "rensa": rensa}[peer](source, out)
    rows = sum(file.read_bytes().count(b"\n") for file in (out / "kept").iterdir())
    print(json.dumps(times | {"rows": rows}))
