"""Shows how time and memory grow with columns, kept fields, rejected records and long words.

    cargo build --release && target/venv/bin/python scripts/bench_growth.py

Each job runs at a usual size and at ten times that, and the two take turns.
"""

import json
import multiprocessing
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from measuring import SHARDC, Command, Run, measure

ROUNDS = 3
ROWS = 5000


def write_table(path: Path, columns: int, of_strings: bool = False) -> None:
    import numpy as np
    import pyarrow as pa  # type: ignore[import-untyped]
    import pyarrow.parquet as pq  # type: ignore[import-untyped]

    numbers = np.random.default_rng(0).integers(0, 1 << 20, (columns, ROWS), dtype=np.int32)
    arrays = {f"c{i}": pa.array(row) for i, row in enumerate(numbers)}
    if of_strings:
        arrays = {name: array.cast(pa.string()) for name, array in arrays.items()}
    pq.write_table(pa.table({"text": ["a b"] * ROWS, "n": numbers[0]} | arrays), path)


def write_strings(path: Path, columns: int) -> None:
    write_table(path, columns, of_strings=True)


def write_json(path: Path, fields: int) -> None:
    with path.open("w") as file:
        for row in range(ROWS):
            print(
                json.dumps({"text": "a b"} | {f"c{i}": row + i for i in range(fields)}), file=file
            )


def write_nested(path: Path, fields: int) -> None:
    with path.open("w") as file:
        for row in range(40 * ROWS):
            meta = {f"c{i}": row + i for i in range(fields)}
            print(json.dumps({"text": "a b", "meta": meta}), file=file)


def write_csv(path: Path, fields: int) -> None:
    with path.open("w") as file:
        print("text", *(f"c{i}" for i in range(fields)), sep=",", file=file)
        for row in range(ROWS):
            print("a b", *range(row, row + fields), sep=",", file=file)


def write_rejected(path: Path, lines: int) -> None:
    path.write_bytes(b"a b\n" + b"caf\xe9\n" * lines)


def write_broken_json(path: Path, lines: int) -> None:
    with path.open("w") as file:
        file.write('{"text": "a"}\n')
        file.writelines(f'{{"field {line}": 1}}\n' for line in range(lines))


def write_long_words(path: Path, words: int) -> None:
    with path.open("w") as file:
        file.writelines(f"{word:010}" * 10_000 + "\n" for word in range(words))


def keeping(prefix: str) -> Callable[[int], list[str]]:
    return lambda n: ["text", "--keep", ",".join(f"c{i}={prefix}c{i}" for i in range(n))]


@dataclass
class Job:
    what: str
    size: int
    ending: str
    write: Callable[[Path, int], None]
    arguments: Callable[[int], list[str]]
    # Whether the job times `head` on the dataset instead of the build.
    is_head: bool = False


SKIPPING = ["text", "--on-error", "skip", "--memory", "100MB"]
JOBS = [
    Job("columns of numbers in a table", 1000, "parquet", write_table, lambda _: ["table"]),
    Job("columns of strings in a table", 1000, "parquet", write_strings, lambda _: ["table"]),
    Job("the same columns in `head`", 1000, "parquet", write_strings, lambda _: ["table"], True),
    Job("kept fields of JSON", 200, "jsonl", write_json, keeping("")),
    Job("kept fields of CSV", 200, "csv", write_csv, keeping("")),
    Job("kept fields of Parquet", 200, "parquet", write_table, keeping("")),
    Job("kept fields under `meta.`", 4, "jsonl", write_nested, keeping("meta.")),
    Job("rejected lines", 3_000_000, "txt", write_rejected, lambda _: SKIPPING),
    Job(
        "rejected records, each with its own reason",
        1_000_000,
        "jsonl",
        write_broken_json,
        lambda _: SKIPPING,
    ),
    Job(
        "words of 100 kB, `--memory 32MiB`",
        400,
        "txt",
        write_long_words,
        lambda _: ["text", "--memory", "32MiB"],
    ),
]


def prepare(job: Job, size: int, work: Path) -> Command:
    """Writes the job's input, and returns its command without the last argument."""
    source = work / f"{size}.{job.ending}"
    # Write in another process, because a child's peak memory includes this process's.
    writer = multiprocessing.Process(target=job.write, args=(source, size))
    writer.start()
    writer.join()
    kind, *flags = job.arguments(size)
    build: Command = [SHARDC, "compile", kind, source, *flags, "--quiet", "-o"]
    if not job.is_head:
        return ["sh", "-c", 'exec "$@" 2>/dev/null', "sh", *build]
    measure(build, work / str(size))
    return ["sh", "-c", 'exec "$0" head "$1" --json', SHARDC, work / str(size)]


def medians(runs: list[Run]) -> tuple[float, float]:
    return statistics.median(r.seconds for r in runs), statistics.median(r.megabytes for r in runs)


def main() -> None:
    print("| job | usual size | seconds | MB | ten times: seconds | MB |")
    print("|---|---:|---:|---:|---:|---:|")
    for job in JOBS:
        with tempfile.TemporaryDirectory() as name:
            work = Path(name)
            commands = [prepare(job, size, work) for size in [job.size, 10 * job.size]]
            rounds = [
                [measure(command, work / "out") for command in commands] for _ in range(ROUNDS)
            ]
        usual, tenfold = (medians(list(runs)) for runs in zip(*rounds, strict=True))
        figures = " | ".join(f"{seconds:.2f} | {peak:,.0f}" for seconds, peak in [usual, tenfold])
        print(f"| {job.what} | {job.size:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
