"""Compiles on a Spark cluster. It needs `pip install shardc[spark]`, and shardc on every executor.

Spark schedules the stages of a local build. Their tasks and results are bytes that only Rust reads.
"""

from __future__ import annotations

import builtins
import functools
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import shardc
from shardc._native import Dataset, _compile_on, _Executor

if TYPE_CHECKING:
    from pyspark import RDD, SparkContext
    from pyspark.sql import SparkSession
    from typing_extensions import Unpack

    from shardc._native import _Kind, _Options, _Path, _Paths

__all__ = ["compile"]

# Of an executor's exception, the driver gets only a traceback's text. This comes before its facts.
_MARK = "shardc-error:"


def compile(
    spark: SparkSession,
    kind: _Kind,
    inputs: _Paths,
    out: _Path,
    *,
    quiet: bool = False,
    **options: Unpack[_Options],
) -> Dataset:
    """As `shardc.compile`, with the work done by the executors of `spark`. The bytes are the same.

    The inputs and the folder that holds `out` must be on a file system that the driver and every
    executor have at the same path. `threads` and `memory` are those of each task.

    Bad input raises an `InputError` with its file and line. However the call fails, `out` is as it
    was. After a failure of Spark's or Ctrl-C, the same call goes on from the finished pieces.
    """
    return _compile_on(_Scheduler(_context(spark)), kind, inputs, out, quiet, options)


def _context(spark: SparkSession) -> SparkContext:
    if not hasattr(type(spark), "createDataFrame"):
        raise TypeError(f"spark must be a SparkSession, not {type(spark).__name__}")
    if type(spark).__module__.startswith("pyspark.sql.connect"):
        raise TypeError("Spark Connect cannot run these tasks. Give a session that has a master")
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

    def shuffle(self, job: str, tasks: list[bytes], shares: int) -> list[bytes]:
        piles = self.context.parallelize(tasks, min(len(tasks), 4 * self.slots))
        parcels = piles.flatMap(functools.partial(_scatter, job, self.cores))
        gather = functools.partial(_gather, job, self.cores)
        return _collect(parcels.partitionBy(shares, int).mapPartitions(gather))


# Spark keeps a worker for many tasks, so a tokenizer is loaded once for all of them.
_executor = functools.lru_cache(maxsize=1)(_Executor)


def _run(job: str, cores: int, task: bytes) -> bytes:
    with _told():
        return _executor(job, cores).run(task)


def _scatter(job: str, cores: int, task: bytes) -> list[tuple[int, bytes]]:
    with _told():
        return _executor(job, cores).scatter(task)


def _gather(job: str, cores: int, share: Iterable[tuple[int, bytes]]) -> list[bytes]:
    parcels = [parcel for _, parcel in share]
    with _told():
        return [_executor(job, cores).gather(parcels)] if parcels else []


@contextmanager
def _told() -> Iterator[None]:
    """Fails the task, which Spark may try again, in a way that `_collect` can read."""
    try:
        yield
    except (shardc.Error, OSError, ValueError) as error:
        facts = json.dumps([type(error).__name__, error.__reduce__()[1], vars(error)], default=str)
        raise RuntimeError(f"{error}\n{_MARK}{facts.encode().hex()}") from None


def _collect(results: RDD[bytes]) -> list[bytes]:
    """If a task's error has failed the job, raises what it would be in a local build."""
    try:
        return results.collect()
    except Exception as failure:
        found = re.search(f"{_MARK}([0-9a-f]+)", str(failure))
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
