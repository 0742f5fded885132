"""Tests that network faults are retried or reported, and that no secret is passed on."""

import collections
import gzip
import pickle
import time

import pytest
from bucket_server import KEY_ID, PUBLIC_BUCKET, SECRET
from buckets import FileHandler, Handler, Prefix, Server, WebServer, local_files, run
from conftest import lists, text
from test_cluster import rows

import shardc


@pytest.fixture
def local(bucket, tmp_path, monkeypatch):
    """A local dataset. Its input is in the bucket as `in`, and a copy of it as `data`."""
    monkeypatch.setenv("SHARDC_TIMEOUT", "1")
    (tmp_path / "in").write_bytes(text(rows(0, 5000)))
    bucket.put("in", (tmp_path / "in").read_bytes())
    data = shardc.compile("text", tmp_path / "in", tmp_path / "local", shard_size=40_000)
    bucket.upload(data.path, "data")
    return data


def first_attempts(fault, is_wanted=lambda request: True):
    """Gives `fault` to the first of each kind of request."""
    seen = collections.Counter()

    def decide(request):
        end = request.headers.get("range", "").partition("-")[2]
        seen[kind := (request.method, request.key, request.query, end)] += 1
        return fault if seen[kind] == 1 and is_wanted(request) else None

    return decide


def epoch(data):
    return [lists(batch) for batch in data["train"].packed(16).loader(50, shuffle="shard")]


@pytest.mark.parametrize("fault", [500, 503, 429, "cut", "stall", "lose"])
def test_a_passing_fault_is_retried(local, bucket, proxy, fault):
    proxy.fault = first_attempts(fault)
    run("compile", "text", bucket.url("in"), "--shard-size=40kB", "-o", bucket.url("out"))
    assert bucket.files("out") == local_files(local.path)
    assert epoch(shardc.open(bucket.url("data"))) == epoch(local)


def test_wrong_bytes_are_fetched_again(local, bucket, proxy):
    proxy.fault = first_attempts("flip")
    assert epoch(shardc.open(bucket.url("data"))) == epoch(local)
    proxy.fault = first_attempts("flip", lambda request: not request.is_listing)
    assert run("head", bucket.url("data")) == run("head", local.path)


def test_an_upload_that_arrives_damaged_is_never_part_of_a_dataset(local, bucket, proxy):
    proxy.fault = first_attempts("damage", lambda r: r.method == "PUT" and r.is_shard)
    run("compile", "text", bucket.url("in"), "--shard-size=40kB", "-o", bucket.url("out"))
    assert bucket.files("out") == local_files(local.path)


def test_wrong_bytes_in_a_compressed_input_are_reported(local, bucket, proxy):
    bucket.put("in.gz", gzip.compress(bucket.get("in")))
    proxy.fault = first_attempts("flip", lambda request: request.key.endswith(".gz"))
    said = run("compile", "text", bucket.url("in.gz"), "-o", bucket.url("out"), fails=True)
    assert bucket.url("in.gz") in said and not bucket.keys("out")


def test_a_download_that_is_cut_again_and_again_goes_on(local, bucket, proxy):
    proxy.fault = lambda r: "cut" if r.is_shard and len(proxy.fetched()) < 13 else None
    assert lists(shardc.open(bucket.url("data"))["train"][0]) == lists(local["train"][0])


@pytest.mark.parametrize("fault", ["flip", "stall", 403])
def test_a_lasting_fault_of_a_shard_is_reported(local, bucket, proxy, fault, monkeypatch):
    monkeypatch.setenv("SHARDC_TIMEOUT", "0.3")
    train = shardc.open(bucket.url("data"))["train"]
    proxy.fault = lambda request: fault if request.key.endswith("part-000000.parquet") else None
    with pytest.raises((shardc.Error, OSError), match="data/train/part-000000.parquet"):
        train[0]
    proxy.fault = lambda request: None
    assert lists(train[0]) == lists(local["train"][0])


def test_a_lasting_fault_ends_a_build_after_growing_pauses(local, bucket, proxy):
    times = []

    def fail(request):
        if request.method == "GET" and request.key.endswith("/in"):
            times.append(time.monotonic())
            return 503

    proxy.fault = fail
    said = run(
        "compile", "text", bucket.url("in"), "--on-error=skip", "-o", bucket.url("out"), fails=True
    )
    assert bucket.url("in") in said and "503" in said and KEY_ID not in said
    assert len(times) == 10 and times[-1] - times[-2] > 2 and not bucket.keys("out")


@pytest.mark.parametrize("secret", ["wrong-secret", None])
def test_wrong_or_missing_credentials_are_named(local, bucket, proxy, monkeypatch, secret):
    if secret:
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
    else:
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", proxy.url)
    with pytest.raises(PermissionError, match="AWS_ACCESS_KEY_ID") as raised:
        shardc.open(bucket.url("data"))
    said = run("compile", "text", bucket.url("in"), "-o", local.path, fails=True) + str(
        raised.value
    )
    assert bucket.url("in") in said and ("No credentials" in said) == (secret is None)
    assert "wrong-secret" not in said and KEY_ID not in said
    assert all(request.key.startswith("/bucket") for request in proxy.requests)
    if not secret:
        public = Prefix(bucket.s3, bucket.name, PUBLIC_BUCKET).upload(local.path, "data")
        assert epoch(shardc.open(public)) == epoch(local)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_ENDPOINT_URL", "127.0.0.1:9"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:9 "),
        ("AWS_REGION", "us-east-1\r"),
        ("AWS_SESSION_TOKEN", "hush\n"),
        ("AWS_SECRET_ACCESS_KEY", None),
        ("SHARDC_TIMEOUT", "soon"),
    ],
)
def test_a_malformed_variable_is_named(bucket, monkeypatch, name, value):
    monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name)
    said = run("inspect", bucket.url("data"), fails=True)
    assert name in said and "panic" not in said and "hush" not in said
    assert "a bucket's name" in run("inspect", "s3://my bucket/data", fails=True)


class Echo(Handler):
    """Answers with the query. Every answer has the same ETag, as different resources may."""

    def do_GET(self):
        query = self.path.partition("?")[2] or "none"
        self.reply(200, [("etag", '"1"')], f"document {query}\n".encode())


def test_urls_that_differ_in_their_query_are_never_confused(tmp_path):
    with Server(Echo) as server:
        urls = [f"{server.url}/get{query}" for query in ["?id=1", "?id=2", ""]]
        for url, word in zip(urls, ["id=1", "id=2", "none"], strict=True):
            data = shardc.compile("text", url, tmp_path / "out")
            assert data.decode(data["train"][0]["ids"]) == f"document {word}"
        for pair in [urls[:2], urls[1:]]:
            with pytest.raises(ValueError, match="two URLs differ"):
                shardc.compile("text", pair, tmp_path / "both")


class Versions(FileHandler):
    """Serves the folder that the query names, as a Git server does for `?ref=NAME`."""

    def do_GET(self):
        if self.server.is_down:
            return self.reply(503, [], b"")
        path, _, query = self.path.partition("?")
        self.path = f"/{query or 'main'}{path}"
        super().do_GET()


def test_a_dataset_is_not_taken_for_one_with_another_query(bucket, tmp_path):
    for version in ["main", "old"]:
        (tmp_path / "in").write_text(version)
        shardc.compile("text", tmp_path / "in", tmp_path / version / "data")
    with WebServer(tmp_path) as server:
        server.RequestHandlerClass, url = Versions, f"{server.url}/data"
        server.is_down = False
        old = shardc.open(f"{url}?old")
        assert pickle.loads(pickle.dumps(old)).vocab.term(0) == "old"
        assert shardc.export(old, tmp_path / "copy", view="rows").vocab.term(0) == "old"
        assert (
            shardc.compile("text", tmp_path / "in", tmp_path / "new", vocab=old).vocab["old"] == 0
        )
        assert shardc.open(url).vocab.term(0) == "main"
        # While the server fails, each URL gets its own manifest from the cache.
        server.is_down = True
        assert shardc.open(f"{url}?old").vocab.term(0) == "old"


class Refuser(Handler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers.get("authorization")))
        self.reply(403, [], b"")


@pytest.mark.parametrize(
    ("scheme", "variable"), [("gs", "GOOGLE_APPLICATION_CREDENTIALS"), ("az", "AZURE_STORAGE_KEY")]
)
def test_other_clouds_are_asked_anonymously_without_credentials(
    bucket, monkeypatch, scheme, variable
):
    with Server(Refuser) as server:
        host = server.url.removeprefix("http://")
        for name in [
            "STORAGE_EMULATOR_HOST",
            "GCE_METADATA_HOST",
            "GCE_METADATA_IP",
            "GCE_METADATA_ROOT",
        ]:
            monkeypatch.setenv(name, host)
        for name in ["AZURE_STORAGE_SERVICE_ENDPOINT", "AZURE_MSI_ENDPOINT"]:
            monkeypatch.setenv(name, server.url)
        monkeypatch.setenv("AZURE_STORAGE_ACCOUNT", "account")
        assert variable in run("head", f"{scheme}://name/data", fails=True)
    assert server.requests
    assert all(path.startswith("/name/data") and not login for path, login in server.requests)


def test_no_credential_reaches_a_dataset_or_a_pickle(local, bucket):
    data = shardc.compile("text", bucket.url("in"), bucket.url("out"))
    loader = data["train"].rows().loader(2)
    stored = [*bucket.files("out").values(), bucket.get("out/.stamp"), pickle.dumps(loader)]
    assert not any(word.encode() in body for body in stored for word in [KEY_ID, SECRET])
    assert lists(next(iter(pickle.loads(stored[-1])))) == lists(next(iter(loader)))


def test_a_signed_query_is_sent_but_never_shown_or_stored(local, tmp_path):
    (tmp_path / "bad.jsonl").write_text("{")
    with WebServer(tmp_path, query="sig=hush") as server:
        url = lambda name, query="sig=hush": f"{server.url}/{name}?{query}"  # noqa: E731
        said = run("compile", "text", url("in"), "--vocab", url("local"), "-o", tmp_path / "out")
        for bad in [url("bad.jsonl"), url("absent"), url("in", "sig=hushed")]:
            said += run("compile", "text", bad, "-o", tmp_path / "none", fails=True)
        said += run("compile", "text", url("in"), "-o", url("out"), fails=True)
        said += run("head", server.url.replace("//", "//me:hush@"), fails=True)
        said += run("compile", url("in"), "-o", tmp_path / "none", fails=True)
        said += run("compile", "lattice", "ark:" + url("in"), "-o", tmp_path / "none", fails=True)
        said += run("head", url("local"), url("in"), fails=True)
        said += run("inspect", url("local")) + run("verify", url("local"))
        data = shardc.open(url("local"))
        assert epoch(data) == epoch(local)
    said += f"{data!r} {data.path} {pickle.dumps(data['train'].rows().loader(2))}"
    written = [p for name in ["out", "xdg_cache_home"] for p in (tmp_path / name).rglob("*")]
    assert "hush" not in said
    assert not any(b"hush" in path.read_bytes() for path in written if path.is_file())
