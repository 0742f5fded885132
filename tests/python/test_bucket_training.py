"""Tests training from a bucket through the cache against training from a local copy."""

import collections
import contextlib
import fcntl
import multiprocessing
import pickle
import shutil
import tempfile
import threading

import pytest
from conftest import ROOT, lists, python, text
from test_cluster import rows

import shardc

SHARDS = 24
STORED = ROOT / "tests/stored/1"


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    long = [[word for row in rows(seed, 40) for word in row][seed % 150 :] for seed in range(100)]
    for n in range(SHARDS):
        (folder / f"in/{n:02}").parent.mkdir(exist_ok=True)
        (folder / f"in/{n:02}").write_bytes(
            text([f"n{n}-{i}", *row] for i, row in enumerate(long * 8))
        )
    data = shardc.compile("text", folder / "in", folder / "out", shard_size=500_000)
    assert len(list(data.path.glob("train/*"))) == SHARDS
    return data


@pytest.fixture
def quarter(local):
    """A cache size that holds a quarter of the shards, and the tables."""
    sizes = lambda name: [path.stat().st_size for path in local.path.glob(f"{name}/*")]  # noqa: E731
    return max(sizes("train")) * SHARDS // 4 + sum(sizes("tables"))


@pytest.fixture
def remote(local, bucket, proxy, quarter, tmp_path):
    return shardc.open(
        bucket.upload(local.path, "data"), cache=tmp_path / "cache", cache_size=quarter
    )


def batches(view, size=64, **settings):
    return [
        lists(batch)
        for batch in view.loader(size, **{"shuffle": "shard", "shards_per_window": 2} | settings)
    ]


def times_fetched(proxy, local):
    """How many times over each shard was fetched."""
    total = collections.Counter()
    for request in proxy.fetched():
        total[request.key] += (
            request.bytes / (local.path / "train" / request.key.rsplit("/")[-1]).stat().st_size
        )
    return list(total.values())


@contextlib.contextmanager
def largest_size(folder):
    """Yields a list, to which the sizes of `folder` are added as it changes."""
    sizes, done = [0], threading.Event()

    def measure():
        while not done.wait(0.002):
            with contextlib.suppress(FileNotFoundError), (folder / "shardc.lock").open() as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                sizes.append(sum(p.stat().st_size for p in folder.iterdir() if p.suffix != ".lock"))
                fcntl.flock(lock, fcntl.LOCK_UN)

    (thread := threading.Thread(target=measure)).start()
    try:
        yield sizes
    finally:
        done.set()
        thread.join()


VIEWS = {
    "rows": lambda split: split.rows(),
    "padded": lambda split: split.padded(20),
    "packed": lambda split: split.packed(128),
    "whole": lambda split: split.packed(256, whole=True),
    "selected": lambda split: split.select(range(0, len(split), 3)).padded(20),
}


@pytest.mark.parametrize("name", VIEWS)
def test_an_epoch_equals_the_local_one_and_fetches_each_shard_once(
    name, local, remote, proxy, quarter, tmp_path
):
    with largest_size(tmp_path / "cache") as sizes:
        assert batches(VIEWS[name](remote["train"])) == batches(VIEWS[name](local["train"]))
    times = times_fetched(proxy, local)
    assert len(times) == SHARDS and sum(times) < 1.4 * SHARDS and 0 < max(sizes) <= quarter


def test_a_mix_fetches_each_shard_once(local, bucket, proxy, quarter, tmp_path):
    half = shardc.open(bucket.upload(local.path, "data"), cache=tmp_path, cache_size=2 * quarter)
    mixes = []
    for data in [half, local]:
        train = data["train"]
        parts = [train[: len(train) // 2], train[len(train) // 2 :]]
        mixes.append(batches(shardc.mix([(part.padded(20), 1) for part in parts], len(train))))
    assert mixes[0] == mixes[1] and sum(times_fetched(proxy, local)) < 1.4 * SHARDS


def test_the_first_batch_waits_for_its_own_shards_alone(local, remote, proxy):
    loader = remote["train"].padded(20).loader(64, shards_per_window=2)
    assert loader.state(0)["shuffle"] == "shard" and not proxy.fetched()
    next(iter(loader))
    assert len(times_fetched(proxy, local)) == 2


def test_a_state_moves_between_copies_and_world_sizes(local, remote):
    view = local["train"].packed(128)
    loader = view.loader(32, shuffle="shard", shards_per_window=2, rank=0, world_size=2)
    ranks = [batches(view, 32, rank=rank, world_size=2)[:100] for rank in range(2)]
    for rank in range(3):
        resumed = (
            remote["train"]
            .packed(128)
            .loader(32, rank=rank, world_size=3, resume=loader.state(100))
        )
        ranks.append(list(map(lists, resumed)))
    seen = [index for rank in ranks for batch in rank for index in batch["index"] if index >= 0]
    assert sorted(seen) == list(range(len(view))) and len({len(rank) for rank in ranks[2:]}) == 1


def train(view, rank, barrier, results):
    """Reads the batches of one of three ranks, in step with the others."""
    found = []
    for batch in view.loader(32, rank=rank, world_size=3, shards_per_window=2):
        found.append(lists(batch))
        barrier.wait(60)
    results.put((rank, found))


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_share_one_cache(local, remote, proxy, quarter, tmp_path, start):
    context, view = multiprocessing.get_context(start), remote["train"].padded(20)
    assert lists(view[0]) == lists(local["train"].padded(20)[0])
    barrier, results = context.Barrier(3), context.Queue()
    ranks = [context.Process(target=train, args=(view, r, barrier, results)) for r in range(3)]
    for rank in ranks:
        rank.start()
    with largest_size(tmp_path / "cache") as sizes:
        found = dict(results.get(timeout=120) for _ in ranks)
    for number, rank in enumerate(ranks):
        rank.join()
        assert found[number] == batches(local["train"].padded(20), 32, rank=number, world_size=3)
    assert max(sizes) <= quarter and sum(times_fetched(proxy, local)) < 1.2 * SHARDS


def test_rows_outlive_their_shards(local, remote):
    kept = [remote["train"][row] for row in range(0, len(local["train"]), 400)]
    assert [lists(row) for row in kept] == [
        lists(local["train"][400 * n]) for n in range(len(kept))
    ]


def test_a_process_that_is_killed_in_a_download_blocks_nobody(local, remote, proxy, tmp_path):
    stalled = threading.Event()
    proxy.fault = lambda request: stalled.set() or "stall" if request.is_shard else None
    (tmp_path / "pickle").write_bytes(pickle.dumps(remote))
    script = "import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))['train'][0]"
    with python(script, tmp_path / "pickle") as process:
        assert stalled.wait(60) and list(tmp_path.glob("cache/*.part"))
        process.kill()
    proxy.fault = lambda request: None
    assert lists(remote["train"][0]) == lists(local["train"][0])
    assert not list(tmp_path.glob("cache/*.part"))


def test_a_warm_cache_needs_no_network_and_is_checked(local, bucket, proxy, monkeypatch, tmp_path):
    url = bucket.upload(local.path, "data")
    expected = (batches(local["train"].packed(128)), local.vocab.term(5))

    def read():
        data = shardc.open(url, cache=tmp_path / "cache")
        return batches(data["train"].packed(128)), data.vocab.term(5)

    assert read() == expected
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
        assert read() == expected
    for path in tmp_path.glob("cache/*.*[!k]"):
        body = path.read_bytes()
        path.unlink()
        path.write_bytes(
            body[: len(body) // 2] + bytes(len(body) - len(body) // 2)
            if path.stem < "8"
            else body[:100] + b"x" * 9 + body[109:]
        )
    assert read() == expected


def test_other_threads_run_while_a_table_is_fetched(bucket, proxy, monkeypatch, tmp_path):
    """The proxy is a thread of this process, so it cannot answer a read that holds the GIL."""
    monkeypatch.setenv("SHARDC_TIMEOUT", "2")
    for kind, read in [
        ("labels", lambda data: data.labels),
        ("text", lambda data: data.vocab.term(1)),
        ("text", lambda data: list(data.vocab)),
        ("text", lambda data: data._repr_html_().count("<tr")),
        ("conllu", lambda data: data.table("xpos").category(0)),
    ]:
        url = bucket.upload(STORED / kind, kind)
        remote = shardc.open(url, cache=tempfile.mkdtemp(dir=tmp_path))
        assert read(remote) == read(shardc.open(STORED / kind))


def test_a_cache_that_is_too_small_is_refused(local, bucket, remote, tmp_path):
    with pytest.raises(ValueError, match='with shuffle="shard"'):
        remote["train"].rows().loader(8, shuffle=True)
    with pytest.raises(ValueError, match="lower shards_per_window"):
        remote["train"].rows().loader(8, shards_per_window=8)
    with pytest.raises(OSError, match="cache_size"):
        shardc.open(bucket.url("data"), cache=tmp_path / "tiny", cache_size="10kB")["train"][0]


def test_a_cache_may_be_below_the_home_folder_but_not_at_a_url(bucket, tmp_path):
    url = bucket.upload(STORED / "text", "data")
    shardc.open(url, cache="~/shards")
    assert list(tmp_path.glob("home/shards/*.manifest"))
    with pytest.raises(ValueError, match="local folder"):
        shardc.open(url, cache=bucket.url("cache"))


def test_a_dataset_that_is_replaced_gives_no_row_of_the_new_one(local, remote, bucket, tmp_path):
    train = remote["train"]
    shutil.copytree(local.path.parent / "in", tmp_path / "in")
    other = shardc.compile(
        "text", tmp_path / "in", tmp_path / "new", shard_size=500_000, min_count=9
    )
    bucket.upload(other.path, "data")
    with pytest.raises(shardc.Error, match="replaced"):
        train[0]
