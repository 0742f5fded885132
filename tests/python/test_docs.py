"""Tests the manual's snippets and links, and that the stubs and docstrings are complete."""

import ast
import inspect
import os
import pickle
import re
import shutil
import subprocess
import sys
import tarfile
from collections import Counter
from pathlib import Path

import bucket_server
import pytest
from buckets import Prefix
from conftest import BIN, ROOT, SPARK, blocks, prepare_spark
from manual import run_page
from test_recordio import chunk
from test_tokenizers import fetch

import shardc

PAGES = ["README.md", *sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md"))]
# This page has a test of its own, which also checks the results of its queries.
ANALYSIS = "docs/guides/analyze.md"


def write_files_of_other_tools():
    """Writes small files with the names that the migration guide uses."""
    data = Path("simple-examples/data")
    data.mkdir(parents=True)
    for split in ["train", "valid"]:
        (data / f"ptb.{split}.txt").write_text(Path("examples/corpus/harbour.txt").read_text() * 60)
    with tarfile.open("simple-examples.tgz", "w:gz") as archive:
        archive.add("simple-examples")
    for name in ["imikolov_train-00000", "imikolov_test-00000"]:
        Path(name).write_bytes(chunk([pickle.dumps((0, 1, 2, 1, 0), 2)]))
    Path("imdb_train-00000").write_bytes(chunk([pickle.dumps(([0, 1], 1), 2)]))
    Path("words.txt").write_text("the\nboat\n<unk>\n")
    Path("dict").write_text("the 9\nboat 5\n<UNK> 7\n")
    Path("lattices.list").write_text("examples/lattices.ark\n")
    shutil.copytree("examples/reviews", "aclImdb")
    shutil.copy("examples/vectors.txt", "glove.6B.50d.txt")


@pytest.mark.parametrize("page", [page for page in PAGES if page != ANALYSIS])
def test_the_page_shows_what_its_code_prints(page, request, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    shutil.copytree(ROOT / "examples", "examples")
    text = (ROOT / page).read_text()
    if "SparkSession" in text:
        request.getfixturevalue("spark")
    for model in re.findall(r"^hf download (\S+)", text, re.MULTILINE):
        fetch(model)
    if page.endswith("buckets.md"):
        endpoint = request.getfixturevalue("endpoint")
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        Prefix(bucket_server.client(endpoint), "corpus").upload("examples/corpus")
    if page.endswith("migrate.md"):
        write_files_of_other_tools()
    real = run_page(text)
    if os.environ.get("UPDATE_DOCS"):
        (ROOT / page).write_text(real)
    else:
        assert text == real, "run scripts/update-docs, and read the diff"


def test_the_links_lead_somewhere():
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = []
    for page in [*PAGES, "CHANGELOG.md", "CONTRIBUTING.md", "examples/README.md"]:
        for link in re.findall(r"\]\((?!https:)([^)]+)\)", (ROOT / page).read_text()):
            name, _, anchor = link.partition("#")
            target = (ROOT / page).parent / name if name else ROOT / page
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{page}: {link}")
    assert broken == []


def snippets(page):
    """Yields each Python block of `page` as (heading, code)."""
    for section in (ROOT / page).read_text().split("\n## "):
        for code in blocks(section, "python"):
            yield section.split("\n")[0], code


def test_the_analysts_page(spark, monkeypatch, tmp_path):
    monkeypatch.chdir(spark.folder)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path)
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)

    shutil.copytree(ROOT / "examples/corpus", "examples/corpus")
    files = sorted(Path("examples/corpus").iterdir())
    rows = [line.lower().split() for file in files for line in file.read_text().splitlines()]
    rows = list(filter(None, rows))
    as_rows = {
        "Polars": lambda frame: frame.rows(),
        "pandas": lambda series: list(series.items()),
        "DuckDB": lambda relation: relation.fetchall(),
        "Spark": lambda frame: list(map(tuple, frame.collect())),
    }
    names, checked = {}, set()
    for heading, code in snippets(ANALYSIS):
        exec(code, names)
        if read := as_rows.get(heading):
            assert dict(read(names["frequencies"])) == Counter(sum(rows, [])), heading
            assert read(names["texts"]) == list(enumerate(map(" ".join, rows))), heading
            checked.add(heading)
    assert checked == as_rows.keys()
    assert list(names["texts"]["text"]) == list(map(" ".join, rows))

    long = [row for row in rows if len(row) >= 10]
    terms = names["data"].vocab.terms
    assert [terms(row["ids"]) for row in names["train"]] == long and 0 < len(long) < len(rows)
    assert [terms(row["ids"]) for row in names["cut"]["train"]] == [row[:8] for row in long]


def test_the_scale_page_ships_the_wheel_to_executors_that_lack_it(wheel, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples/corpus", "examples/corpus")
    Path(wheel.name).symlink_to(wheel)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    prepare_spark(monkeypatch, tmp_path / "bare/bin/python")
    Path("spark-defaults.conf").write_text("".join(f"{k} {v}\n" for k, v in SPARK.items()))
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    monkeypatch.setenv("PYSPARK_DRIVER_PYTHON", sys.executable)
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    [(_, code)] = snippets("docs/guides/scale.md")
    Path("job.py").write_text(code)

    said = subprocess.run(["spark-submit", "job.py"], capture_output=True, text=True)
    assert "an executor's Python has no shardc" in said.stdout + said.stderr
    # The first line makes the wheel.
    [script] = blocks((ROOT / "docs/guides/scale.md").read_text(), "sh")
    subprocess.run(["sh", "-ec", script.split("\n", 1)[1]], check=True)
    shardc.compile("text", "examples/corpus", "local", min_count=2)
    assert Path("on-spark/manifest.json").read_text() == Path("local/manifest.json").read_text()


def test_the_stubs_match_the_module(tmp_path):
    subprocess.run([sys.executable, "-m", "mypy.stubtest", "shardc"], cwd=tmp_path, check=True)


def test_the_stubs_have_each_flag_as_a_keyword(command):
    stubs = ast.parse(Path(shardc.__file__).with_name("_native.pyi").read_text())
    [options] = (node for node in stubs.body if getattr(node, "name", "") == "_Options")
    kinds = ["text", "labels", "chat", "conllu", "lattice", "speech", "recordio", "table"]
    helps = b"".join(command("compile", kind, "--help") for kind in kinds).decode()
    flags = set(re.findall(r"^      --([a-z-]+)", helps, re.MULTILINE)) - {"json"}
    assert {field.target.id.replace("_", "-") for field in options.body} == flags


def test_all_that_is_public_has_a_docstring():
    things = [getattr(shardc, name) for name in shardc.__all__ if name != "__version__"]
    classes = [thing for thing in things if inspect.isclass(thing)]
    things += [
        v
        for c in classes
        if not issubclass(c, Exception)
        for k, v in vars(c).items()
        if k[0] != "_"
    ]
    assert len(things) > 50 and [thing for thing in things if not thing.__doc__] == []
