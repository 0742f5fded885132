"""Helpers shared by the benchmarks: their inputs, timing a process, and performance targets."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
SHARDC = TARGET / "release/shardc"
LINE_BYTES = 100_000_000
DOCUMENT_BYTES = 4096

Command = list[str | Path]


@dataclass
class Run:
    seconds: float
    cores: float
    megabytes: float
    output: str


@dataclass
class Target:
    """A measured value, and the bound that it must meet."""

    what: str
    value: float
    bound: float
    at_least: bool = False
    # For the chart: the rate of each side, if the figure is a headline.
    rates: dict[str, float] = field(default_factory=dict)

    def met(self) -> bool:
        return self.value >= self.bound if self.at_least else self.value <= self.bound


def measure(command: Command, out: str | Path) -> Run:
    """Times `command` with `out` as its last argument, after removing `out` and syncing."""
    shutil.rmtree(out, ignore_errors=True)
    os.sync()
    start = time.perf_counter()
    with subprocess.Popen([*command, out], stdout=subprocess.PIPE, text=True) as process:
        output = "".join(process.stdout or [])
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status != 0:
        sys.exit(f"failed: {command}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(seconds, (usage.ru_utime + usage.ru_stime) / seconds, peak / 1e6, output)


def plain_copy(folder: Path) -> Command:
    """Returns a command for `measure` that copies `folder` and syncs."""
    return ["sh", "-c", 'cp -r --reflink=never "$0" "$1" && sync', folder]


def spread(values: list[float], digits: int) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"


def make_inputs(corpus: Path, work: Path) -> None:
    """Writes three inputs: ten copies of the corpus, the corpus as one file, and one long line."""
    files = sorted(corpus.glob("*.txt"))
    for copy in range(10):
        shutil.copytree(corpus, work / "ten" / str(copy))
    with (work / "file").open("wb") as whole, (work / "line").open("wb") as line:
        # Copy line by line, because a child's peak memory includes this process's.
        for file in files:
            with file.open("rb") as lines:
                for text in lines:
                    whole.write(text)
                    if line.tell() < LINE_BYTES:
                        line.write(text.replace(b"\n", b" "))


def make_documents(files: list[Path], path: Path) -> int:
    """Joins the lines of `files` into documents, as JSON Lines. Returns the bytes of their text."""
    total = 0
    with path.open("w", encoding="utf-8") as out:
        for file in files:
            with file.open("rb") as lines:
                while text := b"".join(lines.readlines(DOCUMENT_BYTES)):
                    print(json.dumps({"text": text.decode()}, ensure_ascii=False), file=out)
                    total += len(text)
    return total


def output(command: Command) -> Any:
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def install_peers(venv: Path, packages: list[str]) -> Path:
    """Installs peers whose dependencies conflict with ours in `venv`, and returns its Python."""
    if not venv.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/python", "-m", "pip", "install", "--quiet", *packages], check=True)
    return venv / "bin/python"


def build_harness(name: str = "loader") -> str:
    command = ["cargo", "bench", "--locked", "--no-run", f"--bench={name}", "--message-format=json"]
    built = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE)
    messages = map(json.loads, built.stdout.splitlines())
    return str(next(m["executable"] for m in messages if m.get("target", {}).get("name") == name))
