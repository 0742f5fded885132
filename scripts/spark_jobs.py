"""Builds a vocabulary and ids on Spark, in plain SQL or with shardc. Prints one JSON object."""

import argparse
import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
from bench_scale import MIN_COUNT, NO_MARKERS
from pyspark.sql import SparkSession

import shardc

SPACES = r"[ \\t\\x0b\\x0c]+"

ROWS = f"""
select * from (
    select monotonically_increasing_id() as row,
           array_remove(split(value, '{SPACES}'), '') as words
    from lines
) where size(words) > 0"""

VOCAB = f"""
select term, count, row_number() over (order by count desc, term) - 1 as id from (
    select term, count(*) as count
    from (select explode(split(value, '{SPACES}')) as term from lines)
    where term != '' group by term having count(*) >= {MIN_COUNT}
)"""

# Words are joined to the vocabulary, and gathered into rows again.
JOIN = """
select /*+ broadcast(vocab) */ row,
       sort_array(collect_list(struct(pos, coalesce(id, :unknown) as id))).id as ids
from (select row, posexplode(words) as (pos, term) from rows) left join vocab using (term)
group by row"""

# Or the vocabulary is a constant map, which needs no shuffle.
LOOK_UP = """
select row, transform(words, word -> coalesce(
    try_element_at(map_from_arrays(split(:terms, ' '), sequence(0, :unknown - 1)), word), :unknown
)) as ids from rows"""

TOTALS = "select count(*), sum(len(ids)), sum(list_sum(ids)) from read_parquet(?)"


def in_sql(spark: SparkSession, corpus: Path, out: Path, joins: bool) -> None:
    spark.read.option("recursiveFileLookup", True).text(str(corpus)).createOrReplaceTempView(
        "lines"
    )
    spark.sql(ROWS).createOrReplaceTempView("rows")
    spark.sql(VOCAB).write.parquet(str(out / "vocab"))
    vocab = spark.read.parquet(str(out / "vocab"))
    vocab.createOrReplaceTempView("vocab")
    if joins:
        ids = spark.sql(JOIN, {"unknown": vocab.count()})
    else:
        terms = vocab.orderBy("id").toArrow()["term"].to_pylist()
        ids = spark.sql(LOOK_UP, {"terms": " ".join(terms), "unknown": len(terms)})
    ids.write.parquet(str(out / "train"), compression="uncompressed")


def by_shardc(spark: SparkSession, corpus: Path, out: Path) -> None:
    shardc.spark.compile(spark, "text", corpus, out, min_count=MIN_COUNT, special=NO_MARKERS)


def main() -> None:
    jobs: dict[str, Callable[[SparkSession, Path, Path], None]] = {
        "join": partial(in_sql, joins=True),
        "map": partial(in_sql, joins=False),
        "shardc": by_shardc,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("master")
    for name in ["small", "corpus", "out"]:
        parser.add_argument(name, type=Path)
    args = parser.parse_args()

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    if (java := Path(sys.prefix, "lib/jvm")).is_dir():
        os.environ["JAVA_HOME"] = str(java)
    settings: dict[str, bool | float | int | str | None] = {
        "spark.master": args.master,
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "8g",
        "spark.log.level": "error",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }
    spark = SparkSession.builder.config(map=settings).getOrCreate()
    # Warm up the session before timing.
    jobs[args.job](spark, args.small, args.out)
    shutil.rmtree(args.out)
    start = time.perf_counter()
    jobs[args.job](spark, args.corpus, args.out)
    seconds = time.perf_counter() - start
    spark.stop()
    totals = duckdb.execute(TOTALS, [f"{args.out}/train/*.parquet"]).fetchone()
    print(json.dumps({"seconds": seconds, "totals": totals}))


if __name__ == "__main__":
    main()
