"""Tests that `shardc.spark.compile` matches a local build, even if tasks fail or run twice."""

import gzip
import json
import os
import pickle
import random
import shutil
import signal
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from buckets import at_urls, local_files
from conftest import python, text
from speech_files import corpus
from test_recordio import chunk
from tokenizers import Tokenizer, models, pre_tokenizers

import shardc

SHARD = 20_000
TEXT = {"split": {"valid": "valid"}, "min_count": 2, "on_error": "skip", "tree": True}
SUBWORDS = {"tokenizer": "tokenizer.json", "holdout": {"test": 0.2}, "keep": ["n"]}
CALLS = {
    "text": ("text", "corpus", TEXT),
    "spilled": ("text", "corpus", TEXT | {"memory": 1, "holdout": {"test": 0.2}, "threads": 2}),
    "view": ("text", "valid", {"view": "ngram:n=3", "max_words": 50, "oov": "drop"}),
    "tokenizer": ("text", "corpus", {"tokenizer": "tokenizer.json", "lossy": True}),
    "labels": ("labels", "reviews", {"embeddings": "vectors", "shard_size": 200}),
    "records": ("labels", "records.jsonl", {"keep": ["n"]}),
    "chat": ("chat", "records.jsonl", SUBWORDS | {"field": "text,label", "template": "template"}),
    "pairs": ("text", "records.jsonl", SUBWORDS | {"field": "text,b", "target_field": "b"}),
    "conllu": ("conllu", "treebank", {"shard_size": "100kB"}),
    "lattice": ("lattice", ["1.ark", "2.ark"], {"chunk_size": "9kB"}),
    "index": (
        "lattice",
        ["1.ark", "2.ark"],
        {"index_only": True, "keys": "hash", "shard_size": 5000},
    ),
    "speech": (
        "speech",
        "train",
        {"join": {"ali": "ali.*.gz", "p": "pitch.scp"}, "shard_size": 5000},
    ),
    "tags": ("labels", "records.jsonl", SUBWORDS | {"field": "words", "label_field": "words"}),
    "classes": ("labels", "records.jsonl", {"label_field": "words", "label_type": "class"}),
    "strata": ("labels", "records.jsonl", {"holdout": {"test": 0.2}, "stratify": True}),
    "files": ("labels", "reviews", {"format": "bytes", "shard_size": 200}),
    "recordio": ("recordio", "samples", {}),
    "table": ("table", "tables", {}),
    "dataset": ("table", "rows", {}),
}


def rows(seed, count):
    rng = random.Random(seed)
    word = lambda: f"w{rng.randrange(2 ** rng.randrange(1, 14))}"  # noqa: E731
    return [[word() for _ in range(1 + i % 9)] for i in range(count)]


@pytest.fixture(scope="module")
def inputs(kinds, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for name in ["reviews", "vectors", "treebank"]:
        shutil.copy(kinds[0] / name, folder)
    for name in ["corpus", "samples", "tables"]:
        (folder / name).mkdir()
    (folder / "corpus/a").write_bytes(text(rows(0, 3000)) + b"caf\xe9\n" + text(rows(1, 900)))
    (folder / "corpus/b.gz").write_bytes(gzip.compress(text(rows(2, 2000))))
    (folder / "corpus/c").write_bytes(b"")
    (folder / "valid").write_bytes(text(rows(3, 2000)))
    # Only the last record makes n a column of floats.
    records = [{"text": " ".join(r), "label": len(r), "n": i} for i, r in enumerate(rows(4, 2000))]
    records.append({"text": "w1", "label": 12, "n": 0.5})
    records = [
        record | {"b": record["text"][:9], "words": record["text"].split()} for record in records
    ]
    (folder / "template").write_text("{% for m in messages %}w0 {{ m.content }} w1 {% endfor %}")
    (folder / "records.jsonl").write_text("\n".join(map(json.dumps, records)))
    for n in [1, 2]:
        vector = lambda i: b" \0BFV \4" + i.to_bytes(4, "little") + bytes([i]) * 4 * i  # noqa: E731
        (folder / f"{n}.ark").write_bytes(
            b"".join(b"%d-%d" % (n, i) + vector(i) for i in range(99))
        )
        # Only the second file needs 64 bits.
        ids = [[i << 20 * n] * (i % 5) for i in range(1000)]
        samples = [pickle.dumps((own, i), 2) for i, own in enumerate(ids)]
        (folder / f"samples/part-0000{n}").write_bytes(chunk(samples))
        table = pa.table({"x": ids, "name": [f"{n} {i}" * 9 for i in range(1000)]})
        pq.write_table(table, folder / f"tables/{n}.parquet", compression="none")
    words = {"[UNK]": 0} | {f"w{i}": 1 + i for i in range(300)}
    tokenizer = Tokenizer(models.WordLevel(words, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    corpus(folder)
    shardc.compile("text", folder / "valid", folder / "rows", shard_size=SHARD)
    time.sleep(0.03)
    return folder


@pytest.fixture
def check(spark, inputs, tmp_path, monkeypatch, capfd):
    """Compiles on Spark and locally, from relative paths. Returns the Spark build's stderr."""
    monkeypatch.chdir(inputs)

    def build(compile, out, kind, paths, options):
        with warnings.catch_warnings(record=True) as notes:
            warnings.simplefilter("always", shardc.CompileWarning)
            compile(kind, paths, tmp_path / out, **{"shard_size": SHARD} | options)
        own = [note for note in notes if note.category is shardc.CompileWarning]
        assert all(note.filename == __file__ for note in own)
        return files(tmp_path / out), [str(n.message).replace(f"/{out}/", "") for n in own]

    def check(kind, paths, options):
        found = build(shardc.spark.compile.__get__(spark), "out", kind, paths, options)
        said = capfd.readouterr().err
        same = found == build(shardc.compile, "local", kind, paths, options | {"force": True})
        assert same and not (tmp_path / ".shardc-out").exists()
        return said

    return check


def files(folder):
    paths = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def wrap_tasks(monkeypatch, name, wrapper):
    """Makes executors call `wrapper(work, nth)` in place of a task, where `work` runs the task and
    `nth` counts the jobs from 0."""
    jobs, collect = [], shardc.spark._collect

    def task(job, cores, task):
        task = task if isinstance(task, bytes) else list(task)
        return wrapper(lambda: getattr(shardc.spark, name)(job, cores, task), len(jobs) - 1)

    monkeypatch.setattr(shardc.spark, name, task)
    monkeypatch.setattr(shardc.spark, "_collect", lambda rdd: jobs.append(0) or collect(rdd))


def isolate_tasks(monkeypatch, tmp_path, attempts=1):
    """Gives each task a folder of its own, which goes with it, and hides the driver's meanwhile."""
    settings = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}

    def isolate(work, nth):
        before = os.getcwd(), dict(os.environ)
        with tempfile.TemporaryDirectory(dir=tmp_path) as own:
            os.environ.update(settings, TMPDIR=own, HOME=own, XDG_CACHE_HOME=own)
            os.chdir(own)
            try:
                result = [work() for _ in range(attempts)][-1]
                return list(result) if isinstance(result, Iterator) else result
            finally:
                os.chdir(before[0])
                os.environ.clear()
                os.environ.update(before[1])

    for task in ["_run", "_scatter", "_regroup", "_gather"]:
        wrap_tasks(monkeypatch, task, isolate)
    collect, driver = shardc.spark._collect, tmp_path / "tmpdir"

    def collect_while_hidden(rdd):
        driver.rename(tmp_path / "hidden")
        try:
            return collect(rdd)
        finally:
            (tmp_path / "hidden").rename(driver)

    monkeypatch.setattr(shardc.spark, "_collect", collect_while_hidden)


@pytest.mark.parametrize("name", CALLS)
def test_each_kind_has_the_bytes_and_notes_of_a_local_build(check, name, tmp_path):
    check(*CALLS[name])
    assert name == "view" or len(list(tmp_path.glob("out/*/part-*"))) > 1


def test_the_work_is_done_by_other_processes_and_words_go_through_a_shuffle(check, spark):
    context = spark.sparkContext
    context.setJobGroup("mine", "")
    try:
        check(*CALLS["text"])
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    tracker = context.statusTracker()
    jobs = [tracker.getJobInfo(job) for job in sorted(tracker.getJobIdsForGroup("mine"))]
    assert [len(job.stageIds) for job in jobs] == [1, 2, 1]
    assert all(tracker.getStageInfo(s).numTasks > 1 for job in jobs for s in job.stageIds)
    assert context.master == "local-cluster[2,1,1024]"


@pytest.mark.parametrize("name", ["_run", "_scatter", "_gather"])
def test_every_task_may_fail_once_after_its_work(check, monkeypatch, tmp_path, name):
    def fail(work, nth):
        from pyspark import TaskContext

        result, task = work(), TaskContext.get()
        if task.attemptNumber() == 0 and task.partitionId() < 4:
            (tmp_path / f"failed-{nth}").touch()
            raise OSError("a passing fault")
        return result

    wrap_tasks(monkeypatch, name, fail)
    check(*CALLS["text"])
    assert len(list(tmp_path.glob("failed-*"))) == (2 if name == "_run" else 1)


@pytest.mark.parametrize(("name", "job"), [("_run", 0), ("_gather", 1), ("_run", 2)])
def test_an_executor_may_be_killed(check, monkeypatch, tmp_path, name, job):
    def kill(work, nth):
        from pyspark import TaskContext

        result, task = work(), TaskContext.get()
        if (nth, task.partitionId()) == (job, 1) and not (tmp_path / "killed").exists():
            # This worker's parent is a daemon, whose parent is the executor.
            stat = Path(f"/proc/{os.getppid()}/stat").read_text()
            executor = int(stat.rpartition(")")[2].split()[1])
            assert b"ExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
            (tmp_path / "killed").touch()
            os.kill(executor, signal.SIGKILL)
            os._exit(1)
        return result

    wrap_tasks(monkeypatch, name, kill)
    check(*CALLS["text"])
    assert (tmp_path / "killed").exists()


def test_a_task_may_run_twice_at_once_and_again_after_the_commit(check, monkeypatch, tmp_path):
    def twice(work, _):
        other = threading.Thread(target=work)
        other.start()
        result = work()
        other.join()
        return result

    late, run = [], shardc.spark._Scheduler.map

    def remember(self, job, tasks):
        late.append((shardc.spark._Executor(job, 1), tasks[0]))
        return run(self, job, tasks)

    wrap_tasks(monkeypatch, "_run", twice)
    monkeypatch.setattr(shardc.spark._Scheduler, "map", remember)
    check(*CALLS["text"])
    before = sorted(tmp_path.rglob("*"))
    for executor, task in late:
        with pytest.raises(OSError, match="No such file"):
            executor.run(task)
    assert len(late) == 2 and sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("finisher", ["spark", "local"])
def test_a_failed_job_leaves_the_old_dataset_and_its_finished_pieces(
    check, spark, tmp_path, capfd, finisher
):
    def fail(work, nth):
        if nth == 2:
            raise KeyError("a lasting fault")
        return work()

    out = shardc.compile("text", "valid", tmp_path / "out").path
    old = files(out)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Exception, match="a lasting fault"):
        wrap_tasks(patch, "_run", fail)
        check(*CALLS["text"])
    assert files(out) == old
    if finisher == "spark":
        assert "reused 9 of 9 pieces" in check(*CALLS["text"])
        return
    with pytest.warns(shardc.CompileWarning):
        for folder in [out, tmp_path / "fresh"]:
            shardc.compile("text", "corpus", folder, shard_size=SHARD, **TEXT)
    assert "reused 9 of 9 pieces" in capfd.readouterr().err
    assert files(out) == files(tmp_path / "fresh")


def test_added_files_are_all_that_is_read(check, inputs, tmp_path):
    corpus = shutil.copytree(inputs / "corpus", tmp_path / "corpus")
    kind, _, options = CALLS["tokenizer"]
    check(kind, corpus, options)
    (corpus / "d").write_bytes(text(rows(5, 2000)))
    assert "reused 6 of 9 pieces" in check(kind, corpus, options)


def test_bad_input_is_raised_with_the_first_file_and_line(spark, inputs, tmp_path):
    corpus = shutil.copytree(inputs / "corpus", tmp_path / "corpus")
    (corpus / "d").write_bytes(text(rows(5, 4000)) + b"\xff")
    with pytest.raises(shardc.InputError, match="a: line 3001: invalid UTF-8") as caught:
        shardc.spark.compile(spark, "text", corpus, tmp_path / "out", shard_size=SHARD)
    assert (caught.value.file, caught.value.line) == (str(corpus / "a"), 3001)
    # The finished pieces stay.
    assert sorted(path.name for path in tmp_path.iterdir()) == [".shardc-out", "corpus"]


@pytest.mark.parametrize(
    ("gone", "error", "says"),
    [
        ("in", FileNotFoundError, "cannot read.*/in"),
        ("words", ValueError, "different vocabulary"),
        ("job", OSError, "every machine mounts at the same path"),
    ],
)
def test_what_an_executor_lacks_is_raised_without_java(
    spark, tmp_path, monkeypatch, gone, error, says
):
    (tmp_path / "in").write_text("a b\n")
    (tmp_path / "words").write_text("a\n")
    run = shardc.spark._Scheduler.map

    def lose(self, job, tasks):
        if gone == "words":
            (tmp_path / "words").write_text("b\n")
        else:
            os.unlink(job if gone == "job" else tmp_path / gone)
        return run(self, job, tasks)

    monkeypatch.setattr(shardc.spark._Scheduler, "map", lose)
    with pytest.raises(error, match=says) as caught:
        shardc.spark.compile(
            spark, "text", tmp_path / "in", tmp_path / "o", vocab=tmp_path / "words"
        )
    assert caught.value.__context__ is None and "Traceback" not in str(caught.value)


def test_compile_needs_a_session_and_shardc_does_not_need_pyspark():
    with pytest.raises(TypeError, match="SparkSession, not str"):
        shardc.spark.compile("text", "corpus", "out", "more")
    script = "import shardc, sys; print(shardc.spark.compile.__name__, 'pyspark' in sys.modules)"
    assert python(script).communicate()[0] == b"compile False\n"


@pytest.mark.parametrize(
    "name", ["text", "spilled", "chat", "labels", "speech", "lattice", "table"]
)
def test_a_bucket_stands_in_for_a_shared_disk(
    spark, inputs, bucket, proxy, monkeypatch, tmp_path, name
):
    isolate_tasks(monkeypatch, tmp_path)
    kind, paths, options = CALLS[name]
    options = {"shard_size": SHARD} | options
    bucket.upload(inputs, "in")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", shardc.CompileWarning)
        urls, remote_options = at_urls(paths, options, bucket.url("in"))
        shardc.spark.compile(spark, kind, urls, bucket.url("out"), **remote_options)
        monkeypatch.chdir(inputs)
        shardc.compile(kind, paths, tmp_path / "local", **options)
    assert bucket.files("out") == local_files(tmp_path / "local")


def test_a_task_opens_only_its_own_inputs(spark, bucket, proxy, endpoint, monkeypatch):
    """The executors alone go through the proxy."""
    for n in range(12):
        bucket.put(f"in/{n}.gz", gzip.compress(text(rows(n, 3000))))
    settings = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    for task in ["_run", "_scatter", "_gather"]:
        wrap_tasks(monkeypatch, task, lambda work, nth: os.environ.update(settings) or work())
    shardc.spark.compile(spark, "text", bucket.url("in"), bucket.url("out"), shard_size=SHARD)
    of_inputs = [request for request in proxy.requests if "/in/" in request.key]
    assert len(of_inputs) <= 3 * 12 and sum(r.method == "GET" for r in of_inputs) == 12
    assert not any(r.is_listing and "%2Fin%2F" in r.query for r in proxy.requests)
