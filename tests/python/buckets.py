"""A prefix in the test bucket, a proxy that records and damages its traffic, and a web server."""

import http.client
import subprocess
import sys
import threading
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from bucket_server import BUCKET


def run(*arguments, fails=False):
    """Runs the command, checks its status, and returns all that it printed."""
    command = [Path(sys.executable).with_name("shardc"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode in [1, 2]) if fails else done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def at_urls(paths, options, folder):
    """Returns the inputs and the options of a build, with each path below the URL `folder`."""

    def move(value):
        if isinstance(value, dict):
            return {name: move(path) for name, path in value.items()}
        return list(map(move, value)) if isinstance(value, list) else f"{folder}/{value}"

    names = options.keys() & {"tokenizer", "template", "embeddings", "split", "join"}
    return move(paths), options | {name: move(options[name]) for name in names}


class Prefix:
    """Reads and writes the objects below one prefix with boto3."""

    def __init__(self, s3, name, bucket=BUCKET):
        self.s3, self.name, self.bucket = s3, name, bucket

    def url(self, key=""):
        return f"s3://{self.bucket}/{self.name}/{key}".removesuffix("/")

    def put(self, key, body):
        self.s3.put_object(Bucket=self.bucket, Key=f"{self.name}/{key}", Body=body)

    def get(self, key):
        return self.s3.get_object(Bucket=self.bucket, Key=f"{self.name}/{key}")["Body"].read()

    def delete(self, key):
        self.s3.delete_object(Bucket=self.bucket, Key=f"{self.name}/{key}")

    def upload(self, folder, key=""):
        """Copies every file below `folder`, and returns the URL of the copy."""
        files = [path for path in Path(folder).rglob("*") if path.is_file()]
        put = lambda path: self.put(Path(key, path.relative_to(folder)), path.read_bytes())  # noqa: E731
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(put, files))
        return self.url(key)

    def keys(self, key):
        start = f"{self.name}/{key}/"
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=start)
        return [o["Key"].removeprefix(start) for page in pages for o in page.get("Contents", [])]

    def files(self, key):
        """The files of a dataset, as `local_files` gives them, and anything left beside them."""
        return {name: self.get(f"{key}/{name}") for name in self.keys(key) if name != ".stamp"}


def local_files(folder):
    paths = [path for path in Path(folder).rglob("*") if path.is_file() and path.name[0] != "."]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


@dataclass
class Request:
    method: str
    key: str
    query: str
    headers: dict
    # The size of the response's body.
    bytes: int = 0

    @property
    def is_listing(self):
        return "list-type" in self.query

    @property
    def is_shard(self):
        return "/part-" in self.key


class Server(ThreadingHTTPServer):
    """A web server on a free loopback port, for a `with` block."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up on purpose."""


class Proxy(Server):
    """Passes requests on to `endpoint`. `fault(request)` returns what to do to one, if anything.

    It may return a status; "cut", "stall" or "flip" for the response's body; "lose" to close the
    connection in place of the response; or "damage" to change a byte of the request's body.
    """

    def __init__(self, endpoint):
        super().__init__(ProxyHandler)
        self.target = urllib.parse.urlsplit(endpoint).netloc
        self.fault = lambda request: None

    def fetched(self, is_wanted=lambda request: request.is_shard):
        return [r for r in self.requests if r.method == "GET" and is_wanted(r)]


def flipped(body):
    middle = len(body) // 2
    return body[:middle] + bytes([body[middle] ^ 1]) + body[middle + 1 :] if body else body


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, headers, body, fault=None):
        self.send_response_only(status)
        headers = {k.lower(): v for k, v in headers if k.lower() != "transfer-encoding"}
        for name, value in ({"content-length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        if body and fault in ["cut", "stall"]:
            self.wfile.write(body[: len(body) // 2])
            time.sleep(20 if fault == "stall" else 0)
            raise ConnectionError
        self.wfile.write(flipped(body) if fault == "flip" else body)


class ProxyHandler(Handler):
    def forward(self):
        path, _, query = self.path.partition("?")
        request = Request(self.command, urllib.parse.unquote(path), query, dict(self.headers))
        body = self.rfile.read(length := int(self.headers.get("content-length", 0)))
        if len(body) < length:
            raise ConnectionError
        self.server.requests.append(request)
        fault = self.server.fault(request)
        if isinstance(fault, int):
            # S3 quotes the request's credentials in some errors.
            error = f"<Error><Code>Injected</Code><Request>{self.headers}{query}</Request></Error>"
            return self.reply(fault, [], error.encode())
        upstream = http.client.HTTPConnection(self.server.target)
        sent = flipped(body) if fault == "damage" else body
        upstream.request(self.command, self.path, sent, dict(self.headers))
        response = upstream.getresponse()
        body = response.read()
        upstream.close()
        request.bytes = len(body)
        if fault == "lose":
            raise ConnectionError
        self.reply(response.status, response.getheaders(), body, fault)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


class WebServer(Server):
    """Serves the files in `folder`, to requests that have this `query`."""

    def __init__(self, folder, has_ranges=True, query=""):
        super().__init__(FileHandler)
        self.folder, self.has_ranges, self.query = folder, has_ranges, query


class FileHandler(Handler):
    def do_GET(self):
        name, _, query = self.path.partition("?")
        path = self.server.folder / urllib.parse.unquote(name[1:])
        if query != self.server.query or not path.is_file():
            return self.reply(404 if query == self.server.query else 403, [], self.path.encode())
        body = path.read_bytes()
        headers = [("last-modified", self.date_time_string(path.stat().st_mtime))]
        if not (self.server.has_ranges and "range" in self.headers):
            return self.reply(200, headers, body)
        first, last = map(int, self.headers["range"].removeprefix("bytes=").split("-"))
        headers.append(("content-range", f"bytes {first}-{last}/{len(body)}"))
        self.reply(206, headers, body[first : last + 1])

    do_HEAD = do_GET
