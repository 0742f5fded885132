"""Tests `--tokenizer hf://…` against a mock of the Hub, and its cache against `huggingface_hub`."""

import hashlib
import json

import pytest
from buckets import Handler, Server, run
from conftest import python
from tokenizers import Tokenizer, models, pre_tokenizers

import shardc

OLD, NEW = "a" * 40, "b" * 40


def tokenizer(words):
    model = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "?"))
    model.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return model.to_str().encode()


FILES = {OLD: tokenizer("?ab"), NEW: tokenizer("?ba")}


class Hub(Handler):
    def do_GET(self):
        self.server.requests.append((self.command, self.path))
        model, _, rest = self.path.partition("/resolve/")
        revision, _, name = rest.partition("/")
        commit = {"main": self.server.main, "v1": OLD}.get(revision, revision)
        is_allowed = model == "/org/open" or self.headers.get("authorization") == "Bearer hush"
        if not is_allowed:
            self.reply(401, [("x-error-code", "GatedRepo")], b"")
        elif commit not in FILES:
            self.reply(404, [("x-error-code", "RevisionNotFound")], b"")
        elif name != "tokenizer.json":
            self.reply(404, [("x-error-code", "EntryNotFound"), ("x-repo-commit", commit)], b"")
        else:
            tag = hashlib.sha1(b"blob %d\0%s" % (len(FILES[commit]), FILES[commit])).hexdigest()
            self.reply(200, [("etag", f'"{tag}"'), ("x-repo-commit", commit)], FILES[commit])

    do_HEAD = do_GET


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").write_text("a b b\n")
    for name in ["HF_TOKEN", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "HUGGINGFACE_HUB_CACHE"]:
        monkeypatch.delenv(name, raising=False)
    with Server(Hub) as server:
        server.main = OLD
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        yield server


def build(name):
    data = shardc.compile("text", "in", "out", tokenizer=name)
    options = json.loads((data.path / "manifest.json").read_text())["options"]
    return data["train"][0]["ids"].tolist(), options["tokenizer_source"]


def download():
    script = (
        "from huggingface_hub import hf_hub_download as f; print(f('org/open', 'tokenizer.json'))"
    )
    with python(script) as process, open(process.stdout.read().strip(), "rb") as file:
        return file.read()


def test_the_revision_is_recorded_and_may_be_pinned(hub):
    assert build("hf://org/open") == ([1, 2, 2], f"hf://org/open@{OLD}")
    hub.main = NEW
    assert build("hf://org/open") == ([2, 1, 1], f"hf://org/open@{NEW}")
    assert build("hf://org/open@v1") == ([1, 2, 2], f"hf://org/open@{OLD}")
    hub.requests.clear()
    assert build(f"hf://org/open@{NEW}")[0] == [2, 1, 1] and not hub.requests


def test_python_reads_what_shardc_cached(hub, monkeypatch):
    build("hf://org/open")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert download() == FILES[OLD]


def test_shardc_reads_what_python_cached(hub, monkeypatch):
    download()
    hub.requests.clear()
    assert build("hf://org/open")[0] == [1, 2, 2]
    assert all(method == "HEAD" for method, _ in hub.requests)
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:9")
    assert build("hf://org/open")[1] == f"hf://org/open@{OLD}"


def test_errors_name_the_remedy_but_not_the_token(hub, monkeypatch, tmp_path):
    call = ["compile", "text", "in", "-o", "out", "--tokenizer"]
    assert "no such revision" in run(*call, "hf://org/open@v2", fails=True)
    assert "hf://ORG/NAME" in run(*call, "hf://org/../x", fails=True)
    monkeypatch.setenv("HF_TOKEN", "hushed")
    said = run(*call, "hf://org/gated", fails=True)
    assert "HF_TOKEN" in said and "hush" not in said
    monkeypatch.setenv("HF_TOKEN", "hush")
    run(*call, "hf://org/gated")
    assert not any(b"hush" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
