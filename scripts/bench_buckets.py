"""Times builds from and to a bucket, and a first epoch from one, for `bench.py`."""

import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bucket_server
from bench_tokens import MODELS, fetch
from bucket_peers import LENGTH, SHARD_BYTES
from bucket_server import BUCKET
from measuring import (
    ROOT,
    SHARDC,
    TARGET,
    Command,
    Target,
    install_peers,
    make_documents,
    measure,
    output,
    spread,
)

PEERS = TARGET / "bucket-peers"
PACKAGES = ["litdata==0.2.78", "mosaicml-streaming==0.13.0"]
JOBS = ROOT / "scripts/bucket_peers.py"
COPIES = 10


@contextmanager
def empty_server(work: Path) -> Iterator[Any]:
    """Yields the client of a new server. Its files are deleted afterwards, to spare the disk."""
    (folder := work / "server").mkdir()
    with bucket_server.serve(folder) as endpoint:
        os.environ.update(bucket_server.environment(endpoint), S3_ENDPOINT_URL=endpoint)
        yield bucket_server.client(endpoint)
    shutil.rmtree(folder)


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def upload(s3: Any, folder: Path, prefix: str) -> str:
    for path in filter(Path.is_file, folder.rglob("*")):
        s3.upload_file(path, BUCKET, f"{prefix}/{path.relative_to(folder)}")
    return f"s3://{BUCKET}/{prefix}"


def race_builds(s3: Any, name: str, inputs: Path, flags: Command, rounds: int) -> list[Target]:
    """Leaves the dataset beside `inputs`, in the folder `out`."""
    out, url = inputs.with_name("out"), upload(s3, inputs, inputs.name)
    build: Command = [SHARDC, "compile", "text", "--quiet", *flags]
    local, plain, remote = [], [], []
    for number in range(rounds):
        prefix = f"{inputs.name}-{number}"
        local.append(measure([*build, inputs, "-o"], out).seconds)
        transfer: Command = [
            PEERS / "bin/python",
            JOBS,
            "transfer",
            inputs.name,
            out,
            f"{prefix}-copy",
        ]
        plain.append(output(transfer)["seconds"])
        remote.append(measure([*build, url, "-o"], f"s3://{BUCKET}/{prefix}"))
        manifest = s3.get_object(Bucket=BUCKET, Key=f"{prefix}/manifest.json")["Body"].read()
        if manifest != (out / "manifest.json").read_bytes():
            sys.exit(f"{name}: the dataset in the bucket differs")
    seconds, peak = [run.seconds for run in remote], max(run.megabytes for run in remote)
    sizes = f"{size_of(inputs) / 1e9:.2f} | {size_of(out) / 1e9:.2f}"
    times = " | ".join(spread(values, 1) for values in [local, plain, seconds])
    print(f"| {name} | {sizes} | {times} | {peak:.0f} |")
    longer = max(statistics.median(local), statistics.median(plain))
    return [
        Target(
            f"{name} in a bucket: time over a local build or a transfer",
            statistics.median(seconds) / longer,
            1.3,
        ),
        Target(f"{name} in a bucket: peak MB", peak, 500),
    ]


def race_epochs(s3: Any, dataset: Path, work: Path, rounds: int) -> Target:
    import shardc

    with (work / "tokens").open("wb") as tokens:
        for batch in shardc.open(dataset)["train"].packed(LENGTH).loader(4096, shuffle=False):
            tokens.write(batch["ids"].astype("uint16").tobytes())
    output([PEERS / "bin/python", JOBS, "convert", work / "tokens", work])
    folders = {"shardc": dataset, "streaming": work / "streaming", "litdata": work / "litdata"}
    urls = {name: upload(s3, folder, f"epoch/{name}") for name, folder in folders.items()}
    readers = [("shardc", 0), *((peer, n) for peer in ["streaming", "litdata"] for n in [0, 2])]
    results: dict[tuple[str, int], list[Any]] = {reader: [] for reader in readers}
    for _ in range(rounds):
        for (name, workers), runs in results.items():
            shutil.rmtree(cache := work / "cache", ignore_errors=True)
            os.sync()
            python = sys.executable if name == "shardc" else PEERS / "bin/python"
            settings: Command = [cache, str(size_of(folders[name]) // 4), str(workers)]
            try:
                runs.append(output([python, JOBS, f"{name}_epoch", urls[name], *settings]))
            except subprocess.CalledProcessError:
                # LitData's workers may fail when the cache evicts a file.
                if not workers:
                    raise
                print(f"A run of {name} with {workers} workers failed, and is left out.")
    results = {reader: runs for reader, runs in results.items() if runs}
    # With workers, Streaming repeats a few examples and leaves out others.
    if len({str(run["check"]) for (_, n), runs in results.items() for run in runs if n == 0}) > 1:
        sys.exit(f"the epochs differ: {results}")
    print("\n| reader | workers | GB | first batch, seconds | epoch, seconds |")
    print("|---|---:|---:|---:|---:|")
    for (name, workers), runs in results.items():
        times = " | ".join(spread([run[key] for run in runs], 2) for key in ["first", "seconds"])
        print(f"| {name} | {workers} | {size_of(folders[name]) / 1e9:.2f} | {times} |")
    download: Command = [PEERS / "bin/python", JOBS, "transfer", "epoch/shardc", work / "none", "-"]
    seconds = [output(download)["seconds"] for _ in range(rounds)]
    print(f"| a plain download of shardc's files | | | | {spread(seconds, 2)} |")
    ours, *theirs = (statistics.median(run["seconds"] for run in runs) for runs in results.values())
    return Target(
        "a first epoch from a bucket: speed over the faster peer", min(theirs) / ours, 3, True
    )


def bench_buckets(corpus: Path, work: Path, rounds: int) -> list[Target]:
    subprocess.run([ROOT / "scripts/install", "--release"], check=True, stdout=sys.stderr)
    install_peers(PEERS, PACKAGES)
    tokenizer = fetch(MODELS["GPT-2"].repository)
    for name in ["documents", "temporary"]:
        (work / name).mkdir()
    for copy in range(COPIES):
        shutil.copytree(corpus, work / "lines" / str(copy))
        make_documents(sorted(corpus.glob("*.txt")), work / f"documents/{copy}.jsonl")

    os.environ.update(
        TMPDIR=str(work / "temporary"), AWS_ALLOW_HTTP="true", LITDATA_DISABLE_VERSION_CHECK="1"
    )
    print("\n| job | GB in | GB out | local, seconds | transfer | in the bucket | peak MB |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    with empty_server(work) as s3:
        targets = race_builds(s3, "counting words", work / "lines", [], rounds)
    flags: Command = ["--tokenizer", tokenizer]
    with empty_server(work) as s3:
        targets += race_builds(s3, "GPT-2", work / "documents", flags, rounds)
    flags += ["--quiet", f"--shard-size={SHARD_BYTES}", "-o", work / "out"]
    subprocess.run([SHARDC, "compile", "text", work / "documents", *flags], check=True)
    with empty_server(work) as s3:
        targets.append(race_epochs(s3, work / "out", work, rounds))
    del os.environ["TMPDIR"]
    return targets
