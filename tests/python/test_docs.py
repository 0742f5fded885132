"""Tests the manual's snippets, and that the stubs and docstrings are complete."""

import ast
import inspect
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import matplotlib
import pytest
from conftest import BIN, ROOT, SPARK, blocks, prepare_spark

import shardc


def snippets(page):
    """Yields each Python block of `page` as (heading, code)."""
    for section in (ROOT / page).read_text().split("\n## "):
        for code in blocks(section, "python"):
            yield section.split("\n")[0], code


def test_the_analysts_page(spark, monkeypatch, tmp_path):
    monkeypatch.chdir(spark.folder)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path)
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)
    matplotlib.use("agg")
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
    for heading, code in snippets("docs/analysis.md"):
        exec(code, names)
        if read := as_rows.get(heading):
            assert dict(read(names["frequencies"])) == Counter(sum(rows, [])), heading
            assert read(names["texts"]) == list(enumerate(map(" ".join, rows))), heading
            checked.add(heading)
    assert checked == as_rows.keys()
    assert list(names["texts"]["text"]) == list(map(" ".join, rows))
    assert sum(bar.get_height() for bar in names["axes"].patches) == len(rows)
    assert Path("lengths.png").read_bytes().startswith(b"\x89PNG")
    long = [row for row in rows if len(row) >= 10]
    terms = names["data"].vocab.terms
    assert [terms(row["ids"]) for row in names["train"]] == long and 0 < len(long) < len(rows)
    assert [terms(row["ids"]) for row in names["cut"]["train"]] == [row[:8] for row in long]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_packages_pages(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    names = {}
    for _, code in snippets(page):
        exec(code, names)
    assert names["data"].decode(names["batch"]["ids"][0]).split()[0] in names["data"].vocab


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
    [(_, code)] = snippets("docs/scale.md")
    start = "from pyspark.sql import SparkSession\nspark = SparkSession.builder.getOrCreate()\n"
    Path("job.py").write_text(start + code)

    said = subprocess.run(["spark-submit", "job.py"], capture_output=True, text=True)
    assert "an executor's Python has no shardc" in said.stdout + said.stderr
    # The first line makes the wheel.
    [script] = blocks((ROOT / "docs/scale.md").read_text(), "sh")
    subprocess.run(["sh", "-ec", script.split("\n", 1)[1]], check=True)
    shardc.compile("text", "examples/corpus", "local", min_count=2)
    assert Path("on-spark/manifest.json").read_text() == Path("local/manifest.json").read_text()


def test_the_stubs_match_the_module(tmp_path):
    subprocess.run([sys.executable, "-m", "mypy.stubtest", "shardc"], cwd=tmp_path, check=True)


def test_the_stubs_have_each_flag_as_a_keyword(command):
    stubs = ast.parse(Path(shardc.__file__).with_name("_native.pyi").read_text())
    [options] = (node for node in stubs.body if getattr(node, "name", "") == "_Options")
    kinds = ["text", "labels", "conllu", "lattice", "recordio", "table"]
    helps = b"".join(command("compile", kind, "-h") for kind in kinds).decode()
    flags = set(re.findall(r"^      --([a-z-]+)", helps, re.MULTILINE))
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
