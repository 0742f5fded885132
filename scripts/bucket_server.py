"""Runs the S3 server SeaweedFS on the loopback address, for the tests and the benchmarks."""

import json
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import boto3  # type: ignore[import-untyped]
from botocore.config import Config  # type: ignore[import-untyped]
from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]

BUCKET = "bucket"
# Anyone may read this one.
PUBLIC_BUCKET = "public"
KEY_ID, SECRET = "test-key-id", "test-secret-0123456789"
# Nothing listens here, so a client that looks for an instance's role stays on this machine.
NOWHERE = "http://127.0.0.1:9"


def find_weed() -> str | None:
    return shutil.which("weed", path=Path(sys.executable).parent) or shutil.which("weed")


def environment(endpoint: str) -> dict[str, str]:
    """Returns the variables that point any S3 client at `endpoint`, and at nothing else."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_METADATA_ENDPOINT": NOWHERE,
    }


def client(endpoint: str) -> Any:
    return boto3.client(
        "s3",
        endpoint_url=endpoint,
        aws_access_key_id=KEY_ID,
        aws_secret_access_key=SECRET,
        region_name="us-east-1",
        config=Config(signature_version="s3v4", retries={"max_attempts": 1}, proxies={}),
    )


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for listener in sockets:
            listener.bind(("127.0.0.1", 0))
        return [listener.getsockname()[1] for listener in sockets]


@contextmanager
def serve(folder: Path) -> Iterator[str]:
    """Starts a server that keeps its data in `folder`, and yields its endpoint."""
    user = {"accessKey": KEY_ID, "secretKey": SECRET}
    identities = [
        {"name": "test", "credentials": [user], "actions": ["Admin", "Read", "Write", "List"]},
        {"name": "anonymous", "actions": [f"Read:{PUBLIC_BUCKET}", f"List:{PUBLIC_BUCKET}"]},
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [f"{s}.port{g}" for s in ["s3", "master", "volume", "filer"] for g in ["", ".grpc"]]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [find_weed() or "weed", "server", f"-dir={folder}", "-s3", "-s3.config=s3.json"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-master.raftHashicorp"]
    command += ["-volume.max=200", "-volume.minFreeSpace=100MiB", "-master.volumeSizeLimitMB=2000"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    with (folder / "log").open("wb") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        create_buckets(endpoint, server, folder / "log")
        yield endpoint
    finally:
        server.kill()
        server.wait()


def create_buckets(endpoint: str, server: subprocess.Popen[bytes], log: Path) -> None:
    """Waits until the server stores objects."""
    s3, deadline = client(endpoint), time.monotonic() + 120
    for bucket in [BUCKET, PUBLIC_BUCKET]:
        while True:
            try:
                if bucket not in [found["Name"] for found in s3.list_buckets()["Buckets"]]:
                    s3.create_bucket(Bucket=bucket)
                s3.put_object(Bucket=bucket, Key="ready", Body=bytes(10_000))
                break
            except (BotoCoreError, ClientError) as error:
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"SeaweedFS did not start: see {log}") from error
                time.sleep(0.2)
