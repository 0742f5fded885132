"""Compiles and filters on a Spark cluster.

It needs `pip install shardc[spark]`, and shardc on every executor. Spark runs the same stages as a
local call. Tasks and results are bytes that only Rust reads.
"""

from __future__ import annotations

import builtins
import functools
import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

import shardc
from shardc._native import Dataset, Split, _compile_on, _Executor, _filter_on

if TYPE_CHECKING:
    from pyspark import RDD, SparkContext
    from pyspark.sql import SparkSession
    from typing_extensions import Unpack

    from shardc._native import _FilterOptions, _Inputs, _Kind, _Options, _Path

__all__ = ["compile", "filter"]

# The driver gets only the text of an executor's exception. This marks the serialized error in it.
_ERROR_PREFIX = "shardc-error:"


def compile(
    spark: SparkSession,
    kind: _Kind,
    inputs: _Inputs | Mapping[str, _Inputs],
    out: _Path,
    *,
    quiet: bool = False,
    **options: Unpack[_Options],
) -> Dataset:
    """Compiles like `shardc.compile`, on the executors of `spark`. The output is identical.

    The inputs and the folder that holds `out` must be in a bucket, or on a file system that the
    driver and every executor have at the same path. `threads` and `memory` apply to each task.

    Bad input raises an `InputError` with its file and line. A failed call leaves `out` unchanged.
    After a Spark failure or Ctrl-C, repeating the call resumes from the finished pieces.
    """
    return _compile_on(_Scheduler(_context(spark)), kind, inputs, out, quiet, options)


def filter(
    spark: SparkSession,
    dataset: Dataset | Split | _Path,
    out: _Path,
    *,
    quiet: bool = False,
    **options: Unpack[_FilterOptions],
) -> Dataset:
    """Filters like `shardc.filter`, on the executors of `spark`. The output is identical.

    The datasets and the folder that holds `out` must be in a bucket, or on a file system that the
    driver and every executor have at the same path. `threads` and `memory` apply to each task.
    """
    return _filter_on(_Scheduler(_context(spark)), dataset, out, quiet, options)


def _context(spark: SparkSession) -> SparkContext:
    if not hasattr(type(spark), "createDataFrame"):
        raise TypeError(f"spark must be a SparkSession, not {type(spark).__name__}")
    if type(spark).__module__.startswith("pyspark.sql.connect"):
        raise TypeError("Spark Connect cannot run these tasks. Pass a session that has a master")
    return spark.sparkContext


class _Scheduler:
    def __init__(self, context: SparkContext) -> None:
        self.context = context
        self.cores = int(context.getConf().get("spark.task.cpus") or 1)

    @property
    def slots(self) -> int:
        return max(1, self.context.defaultParallelism // self.cores)

    def map(self, job: str, tasks: list[bytes]) -> list[bytes]:
        run = functools.partial(_run, job, self.cores)
        return _collect(self.context.parallelize(tasks, len(tasks)).map(run))

    def shuffle(self, job: str, tasks: list[bytes], partitions: list[int]) -> list[bytes]:
        first = self.context.parallelize(tasks, min(len(tasks), 4 * self.slots))
        blocks = first.flatMap(functools.partial(_scatter, job, self.cores))
        regroup = functools.partial(_regroup, job, self.cores)
        for count in partitions[:-1]:
            blocks = blocks.partitionBy(count, int).mapPartitions(regroup)
        gather = functools.partial(_gather, job, self.cores)
        return _collect(blocks.partitionBy(partitions[-1], int).mapPartitions(gather))


# Spark keeps a worker for many tasks, so a tokenizer is loaded once for all of them.
_executor = functools.lru_cache(maxsize=1)(_Executor)


def _run(job: str, cores: int, task: bytes) -> bytes:
    with _serialize_errors():
        return _executor(job, cores).run(task)


def _scatter(job: str, cores: int, task: bytes) -> list[tuple[int, bytes]]:
    with _serialize_errors():
        return _executor(job, cores).scatter(task)


def _regroup(
    job: str, cores: int, partition: Iterable[tuple[int, bytes]]
) -> list[tuple[int, bytes]]:
    blocks = [block for _, block in partition]
    with _serialize_errors():
        return _executor(job, cores).regroup(blocks) if blocks else []


def _gather(job: str, cores: int, partition: Iterable[tuple[int, bytes]]) -> list[bytes]:
    blocks = [block for _, block in partition]
    with _serialize_errors():
        return [_executor(job, cores).gather(blocks)] if blocks else []


@contextmanager
def _serialize_errors() -> Iterator[None]:
    """Re-raises an error in a form that `_collect` can parse. Spark may retry the failed task."""
    try:
        yield
    except (shardc.Error, OSError, ValueError) as error:
        details = json.dumps(
            [type(error).__name__, error.__reduce__()[1], vars(error)], default=str
        )
        raise RuntimeError(f"{error}\n{_ERROR_PREFIX}{details.encode().hex()}") from None


def _collect(results: RDD[bytes]) -> list[bytes]:
    """Collects `results`. If a task's error fails the job, raises it as a local build would."""
    try:
        return results.collect()
    except Exception as failure:
        found = re.search(f"{_ERROR_PREFIX}([0-9a-f]+)", str(failure))
        if not found:
            if "No module named 'shardc" in str(failure):
                raise ModuleNotFoundError(
                    "an executor's Python has no shardc. Install it there, or ship it with "
                    f"spark.archives. The driver has {shardc.__version__} in {sys.prefix}",
                    name="shardc",
                ) from None
            raise
    name, arguments, attributes = json.loads(bytes.fromhex(found[1]))
    kind = getattr(shardc, name, None) or getattr(builtins, name, None)
    is_error = isinstance(kind, type) and issubclass(kind, Exception)
    error: Exception = kind(*arguments) if kind and is_error else shardc.Error(*arguments)
    vars(error).update(attributes)
    raise error
