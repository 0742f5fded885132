"""Tests builds from and to a bucket against local builds of the same files."""

import gzip
import shutil
import subprocess
import threading
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from buckets import WebServer, at_urls, local_files, run
from conftest import BIN, text
from test_cluster import CALLS, SHARD, inputs, rows  # noqa: F401

import shardc

pytestmark = pytest.mark.filterwarnings("ignore::shardc.CompileWarning")

SMALL = "--shard-size=20kB"


@pytest.fixture
def corpus(bucket, tmp_path):
    """A folder of text that makes some twenty shards, and the URL of a copy."""
    (folder := tmp_path / "corpus").mkdir()
    for n in range(4):
        (folder / f"{n}.txt").write_bytes(text(rows(n, 4000)))
    return folder, bucket.upload(folder, "corpus")


@pytest.mark.parametrize("name", [name for name in CALLS if name != "index"])
def test_each_kind_has_the_bytes_of_a_local_build(name, inputs, bucket, tmp_path, monkeypatch):  # noqa: F811
    kind, paths, options = CALLS[name]
    options = {"shard_size": SHARD} | options
    monkeypatch.chdir(inputs)
    shardc.compile(kind, paths, tmp_path / "local", **options)
    urls, remote_options = at_urls(paths, options, bucket.upload(inputs, "in"))
    data = shardc.compile(kind, urls, bucket.url("out"), **remote_options)
    assert bucket.files("out") == local_files(tmp_path / "local")
    assert data.path == bucket.url("out") and not list((tmp_path / "tmpdir").rglob("*.*"))
    shardc.verify(bucket.url("out"))


def test_urls_and_local_paths_mix(corpus, bucket, tmp_path):
    folder, url = corpus
    run("compile", "text", folder / "0.txt", folder / "1.txt", "-o", tmp_path / "local")
    run("compile", "text", folder / "0.txt", f"{url}/1.txt", "-o", tmp_path / "mixed")
    run("compile", "text", f"{url}/[01].txt", "-o", bucket.url("glob") + "/")
    assert bucket.files("glob") == local_files(tmp_path / "local")
    ids = [pq.read_table(tmp_path / name / "train")["ids"] for name in ["mixed", "local"]]
    assert ids[0] == ids[1]


def test_many_keys_odd_keys_and_folder_markers(bucket, proxy, tmp_path):
    names = [f"many/{n}.txt" for n in range(1100)]
    names += [
        "a b/c+d.txt",
        "100%.txt",
        "%41.txt",
        "é/日本.txt",
        "x#y?z.txt",
        "[a]*.txt",
        "k=v&;'.txt",
    ]
    for number, name in enumerate(names):
        (path := tmp_path / "corpus" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"w{number} x\n")
    url = bucket.upload(tmp_path / "corpus", "corpus")
    for marker in ["corpus/", "corpus/many/", "corpus/empty/"]:
        bucket.put(marker, b"")
    run("compile", "text", tmp_path / "corpus", "-o", tmp_path / "local")
    run("compile", "text", url, "-o", bucket.url("o ut/é+%20"))
    assert bucket.files("o ut/é+%20") == local_files(tmp_path / "local")
    of_inputs = [request for request in proxy.requests if "/corpus/" in request.key]
    assert len(of_inputs) < len(names) + 10
    assert len(shardc.open(bucket.url("o ut/é+%20"))["train"]) == len(names)
    for name in names[1100:]:
        assert len(shardc.compile("text", f"{url}/{name}", tmp_path / "one")["train"]) == 1


def test_up_to_date_reads_no_input_and_no_shard(corpus, bucket, proxy):
    build = ["compile", "text", corpus[1], SMALL, "-o", bucket.url("out")]
    run(*build)
    proxy.requests.clear()
    assert "up to date" in run(*build)
    read = {
        r.key.rsplit("/")[-1] for r in proxy.requests if r.method != "HEAD" and not r.is_listing
    }
    assert read == {"manifest.json", ".stamp"}


def test_a_dataset_is_never_replaced(corpus, bucket):
    build = ["compile", "text", corpus[1], SMALL, "-o", bucket.url("out")]
    run(*build)
    before = bucket.files("out")
    assert "never replaces" in run(*build, "--min-count=2", "--force", fails=True)
    bucket.put("app/manifest.json", b'{"name": "an app"}')
    for foreign in [corpus[1], bucket.url("app")]:
        said = run(*build[:-1], foreign, fails=True)
        assert "neither empty nor" in said and "delete" not in said
    assert "an object with" in run(*build[:-1], bucket.url("app/manifest.json"), fails=True)
    bucket.put("corpus/0.txt", b"other\n")
    assert "other inputs" in run(*build, fails=True)
    assert bucket.files("out") == before


def test_a_missing_shard_is_built_again(corpus, bucket):
    build = ["compile", "text", corpus[1], SMALL, "-o", bucket.url("out")]
    run(*build)
    before = bucket.files("out")
    bucket.delete("out/train/part-000003.parquet")
    assert "part-000003" in run("verify", bucket.url("out"), fails=True)
    assert "up to date" not in run(*build)
    assert bucket.files("out") == before


def test_a_build_that_fails_on_its_input_leaves_the_output_free(bucket):
    bucket.put("in.jsonl", b'{"text": "a"}\n{"text": \n')
    said = run("compile", "text", bucket.url("in.jsonl"), "-o", bucket.url("out"), fails=True)
    assert bucket.url("in.jsonl") in said and not bucket.keys("out")


@pytest.mark.parametrize("flags", [[], ["--on-error=skip"]])
def test_an_object_that_changes_is_an_error(corpus, bucket, proxy, flags):
    def change(request):
        if request.method == "GET" and request.key.endswith("3.txt"):
            bucket.put("corpus/3.txt", (corpus[0] / "3.txt").read_bytes().replace(b"w1", b"w2"))

    proxy.fault = change
    said = run("compile", "text", corpus[1], *flags, "-o", bucket.url("out"), fails=True)
    assert "corpus/3.txt" in said and "changed" in said
    assert "manifest.json" not in bucket.keys("out")


def start_and_kill(build, proxy, is_time):
    reached, killed = threading.Event(), threading.Event()

    def hold(request):
        if is_time(request) or reached.is_set() and request.is_shard:
            reached.set()
            killed.wait(60)
            return 500

    proxy.fault = hold
    with subprocess.Popen([BIN / "shardc", *build], stderr=subprocess.DEVNULL) as process:
        assert reached.wait(60)
        time.sleep(0.5)
        process.kill()
    killed.set()
    proxy.fault = lambda request: None
    proxy.requests.clear()


@pytest.mark.parametrize("machine", ["same", "other"])
@pytest.mark.parametrize("last", ["part-000012.parquet", "manifest.json"])
def test_a_killed_build_goes_on(corpus, bucket, proxy, tmp_path, machine, last):
    run("compile", "text", corpus[0], SMALL, "-o", tmp_path / "local")
    build = ["compile", "text", corpus[1], SMALL, "-o", bucket.url("out")]
    start_and_kill(build, proxy, lambda r: r.method == "PUT" and r.key.endswith(last))
    with pytest.raises(FileNotFoundError, match="no manifest.json"):
        shardc.open(bucket.url("out"))
    assert "has begun to write" in run(*build, "--min-count=2", fails=True)
    uploaded = sum("/part-" in key for key in bucket.keys("out"))
    if machine == "other":
        shutil.rmtree(tmp_path / "tmpdir")
    proxy.requests.clear()
    run(*build)
    expected = local_files(tmp_path / "local")
    assert bucket.files("out") == expected
    again = sum(r.method == "PUT" and r.is_shard for r in proxy.requests)
    assert uploaded >= 10 and again <= sum("/part-" in key for key in expected) - uploaded + 4
    if machine == "same":
        assert not proxy.fetched(lambda r: "/corpus/" in r.key and r.bytes > 65_536)


@pytest.mark.parametrize("counts", [[1, 1, 1], [1, 2, 3]])
def test_builds_at_once_end_in_one_whole_dataset(corpus, bucket, tmp_path, monkeypatch, counts):
    processes = []
    for machine, count in enumerate(counts):
        monkeypatch.setenv("TMPDIR", str(tmp_path / f"machine-{machine}"))
        build = [
            "compile",
            "text",
            corpus[1],
            SMALL,
            f"--min-count={count}",
            "-o",
            bucket.url("out"),
        ]
        processes.append(subprocess.Popen([BIN / "shardc", *build], stderr=subprocess.PIPE))
    said = [process.communicate()[1] for process in processes]
    winners = [n for n, process in zip(counts, processes, strict=True) if process.returncode == 0]
    assert len(winners) == counts.count(1), said
    run("compile", "text", corpus[0], SMALL, f"--min-count={winners[0]}", "-o", tmp_path / "local")
    assert bucket.files("out") == local_files(tmp_path / "local")


def test_parquet_is_read_by_ranges(bucket, proxy, tmp_path):
    texts = [" ".join(row) for row in rows(0, 4000)]
    pq.write_table(
        pa.table({"text": texts, "image": [bytes(5000)] * 4000}),
        tmp_path / "a.parquet",
        compression="none",
        use_dictionary=False,
        row_group_size=1000,
    )
    bucket.put("a.parquet", (tmp_path / "a.parquet").read_bytes())
    run("compile", "text", bucket.url("a.parquet"), "-o", bucket.url("out"))
    run("compile", "text", tmp_path / "a.parquet", "-o", tmp_path / "local")
    assert bucket.files("out") == local_files(tmp_path / "local")
    fetched = proxy.fetched(lambda request: request.key.endswith("a.parquet"))
    assert all(r.bytes <= 8 << 20 for r in fetched) and sum(r.bytes for r in fetched) < 21 << 20


def test_other_commands_agree_with_the_local_dataset(corpus, bucket, tmp_path):
    local, remote = tmp_path / "out", bucket.url("out")
    run("compile", "text", corpus[0], SMALL, "--tree", "-o", local)
    bucket.upload(local, "out")
    for command in [
        ["head"],
        ["head", "--view=packed:length=9"],
        ["vocab", "-o", "-"],
        ["inspect", "--json"],
    ]:
        said = [run(command[0], d, *command[1:]).replace(str(d), "") for d in [local, remote]]
        assert said[0] == said[1]
    run("verify", remote)
    for name, source, out in [("a", local, tmp_path / "a"), ("b", remote, bucket.url("b"))]:
        run("export", source, "--view=ngram:n=3", "-o", out)
        run("compile", "text", corpus[0] / "0.txt", "--vocab", source, "-o", tmp_path / f"{name}2")
    assert bucket.files("b") == local_files(tmp_path / "a")
    assert local_files(tmp_path / "b2") == local_files(tmp_path / "a2")


def test_inspect_and_head_fetch_little(bucket, proxy, tmp_path):
    (tmp_path / "in").write_bytes(text([sum(rows(0, 100), [])]) * 20_000)
    run("compile", "text", tmp_path / "in", "--shard-size=20MB", "-o", bucket.url("out"))
    size = sum(map(len, bucket.files("out").values()))
    for command, share in [("inspect", 0.05), ("head", 0.15)]:
        proxy.requests.clear()
        run(command, bucket.url("out"))
        assert sum(request.bytes for request in proxy.requests) < share * size


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_web_server_gives_inputs_and_datasets(corpus, tmp_path, has_ranges):
    (tmp_path / "a.gz").write_bytes(gzip.compress((corpus[0] / "0.txt").read_bytes()))
    local = shardc.compile("text", tmp_path / "a.gz", tmp_path / "local", shard_size=SHARD)
    with WebServer(tmp_path, has_ranges) as server:
        shardc.compile("text", f"{server.url}/a.gz", tmp_path / "web", shard_size=SHARD)
        remote = shardc.open(f"{server.url}/local")["train"]
        assert remote[3999]["ids"].tolist() == local["train"][3999]["ids"].tolist()
        assert "cannot be written" in run(
            "compile", "text", corpus[0], "-o", f"{server.url}/x", fails=True
        )
    assert local_files(tmp_path / "web") == local_files(tmp_path / "local")


def test_an_index_refuses_archives_in_a_bucket(inputs, bucket, tmp_path):  # noqa: F811
    bucket.put("1.ark", (inputs / "1.ark").read_bytes())
    build = ["compile", "lattice", bucket.url("1.ark"), "--index-only", "-o", tmp_path / "out"]
    assert "--index-only" in run(*build, fails=True)


def test_what_is_missing_is_named(bucket, tmp_path):
    for url, cause in [(bucket.url("no"), "no such object"), ("s3://none/a", "no such bucket")]:
        said = run("compile", "text", url, "-o", tmp_path / "out", fails=True)
        assert url in said and cause in said
