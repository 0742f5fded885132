"""Tests `shardc.compile`: keywords, notes, progress and Ctrl-C."""

import gzip
import os
import pty
import signal
import subprocess
import threading

import numpy as np
import pytest
from conftest import BIN, ROOT, python

import shardc

CORPUS, REVIEWS = ROOT / "examples/corpus", ROOT / "examples/reviews.csv"


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*.*")}


@pytest.mark.filterwarnings("ignore::shardc.CompileWarning")
@pytest.mark.parametrize(
    ("kind", "source", "keywords", "flags"),
    [
        ("text", CORPUS, {"min_count": np.int64(2), "vocab": None}, "--min-count=2"),
        ("text", CORPUS, {"tree": True, "shard_size": 2e2}, "--tree --shard-size=200"),
        ("text", CORPUS, {"normalize": ("nfc", "lower")}, "--normalize=nfc,lower"),
        ("text", CORPUS, {"normalize": "nfc,lower", "force": True}, "--normalize=nfc,lower"),
        (
            "text",
            CORPUS,
            {"preset": "paddle-word2vec", "normalize": [], "tree": False, "min_count": 1},
            "--preset=paddle-word2vec --normalize=none --tree=none --min-count=1",
        ),
        (
            "text",
            CORPUS / "harbour.txt",
            {"split": {"dev": [CORPUS / "orchard.txt"]}, "special": {"pad": None, "unk": "-?"}},
            f"--split=dev={CORPUS}/orchard.txt --special=pad= --special=unk=-?",
        ),
        (
            "text",
            CORPUS,
            {"include": ["h*", "o*"], "view": "ngram:n=2"},
            "--include=h* --include=o* --view=ngram:n=2",
        ),
        (
            "labels",
            REVIEWS,
            {"keep": {"key": "id"}, "holdout": {"test": 0.5}, "lossy": True},
            "--keep=key=id --holdout=test=0.5 --lossy",
        ),
        ("conllu", ROOT / "examples/treebank.conllu", {"lower": "ascii"}, "--lower=ascii"),
        ("lattice", ROOT / "examples/lattices.ark", {"keys": "hash"}, "--keys=hash"),
    ],
)
def test_keywords_give_the_bytes_that_flags_do(kind, source, keywords, flags, command, tmp_path):
    command("compile", kind, source, *flags.split(), "-qo", tmp_path / "flags")
    data = shardc.compile(kind, [source], tmp_path / "keywords", **keywords)
    assert files(data.path) == files(tmp_path / "flags") != {}


def test_a_comma_or_a_hyphen_in_a_list_is_text(tmp_path):
    (tmp_path / "in.csv").write_text('text,label\na,"x,y"\nb,--z\n')
    data = shardc.compile("labels", tmp_path / "in.csv", tmp_path / "out", labels=["x,y", "--z"])
    assert data.labels == ["x,y", "--z"]


def test_a_path_may_be_any_bytes_and_an_up_to_date_output_is_left_alone(tmp_path):
    source, out = (os.fsencode(tmp_path) + name for name in [b"/in\xff", b"/out\xff"])
    with open(source, "w") as file:
        file.write("a b\n")
    data = shardc.compile("text", source, out)
    before = os.stat(out).st_ino
    assert shardc.compile("text", iter([os.fsdecode(source)]), data.path).fingerprint
    assert os.stat(out).st_ino == before
    subprocess.run([BIN / "shardc", "verify", out], check=True, capture_output=True)
    shardc.compile("text", source, out, force=True)
    assert os.stat(out).st_ino != before


def test_notes_are_warnings_without_control_characters(tmp_path, capfd):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a").write_bytes(b"a\n\xff\n")
    (tmp_path / "in/.\x1b[2J").write_text("b\n")
    with pytest.warns(shardc.CompileWarning) as notes:
        shardc.compile("text", tmp_path / "in", tmp_path / "out", on_error="skip")
    assert {note.filename for note in notes} == {__file__}
    passed, rejected = (str(note.message) for note in notes)
    assert r"\u{1b}[2J" in passed and "1 record rejected" in rejected
    assert capfd.readouterr() == ("", "")


def test_other_threads_run_during_a_compile(tmp_path):
    def feed():
        with open(tmp_path / "pipe", "w") as pipe:
            pipe.write("a b\n" * 50_000)

    # The compile cannot end unless this thread gets the GIL.
    os.mkfifo(tmp_path / "pipe")
    threading.Timer(0.1, feed).start()
    assert len(shardc.compile("text", tmp_path / "pipe", tmp_path / "out")["train"]) == 50_000


def test_of_eight_ranks_one_compiles_and_says_why(tmp_path):
    shardc.compile("text", CORPUS, tmp_path / "out")
    script = f"""
        import shardc, sys
        sys.stderr = sys.stdout
        print(len(shardc.compile("text", {str(CORPUS)!r}, sys.argv[1], max_words=5).vocab))
    """
    ranks = [python(script, tmp_path / "out") for _ in range(8)]
    said = sorted(rank.communicate(timeout=120)[0] for rank in ranks)
    assert said == [b"9\n"] * 7 + [b"rebuilt: --max-words was unset and is 5\n9\n"]


def read_until(terminal, wanted):
    shown = b""
    while wanted not in shown:
        shown += os.read(terminal, 4096)
    return shown


def test_ctrl_c_stops_a_compile_that_shows_progress_and_leaves_the_old_dataset(tmp_path):
    before = files(shardc.compile("text", CORPUS, tmp_path / "out").path)
    # The inputs would be 100 GB of text if read to the end.
    (tmp_path / "in.gz").write_bytes(gzip.compress(b"a b c d\n" * 1_000_000))
    script = """
        import os, sys, shardc
        try:
            shardc.compile("text", ["in.gz"] * 12_500, "out", force=True)
        except KeyboardInterrupt:
            print(sorted(os.listdir()))
    """
    terminal, other_end = pty.openpty()
    child = python(script, cwd=tmp_path, stderr=other_end, preexec_fn=default_sigint)
    os.close(other_end)
    try:
        read_until(terminal, b"counting")
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=120)[0] == b"['in.gz', 'out']\n"
    finally:
        child.kill()
    assert read_until(terminal, b" \r").endswith(b"\r" + b" " * 79 + b"\r")
    assert files(tmp_path / "out") == before


def default_sigint():
    """Restores SIGINT, which a shell's background jobs and their children ignore."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize(
    "call",
    ["huge.ngram(2)", "huge.lengths", "huge.to_arrow()", "huge.select(itertools.repeat(0))"],
)
def test_a_signals_exception_ends_a_long_read(call, numbered):
    script = f"""
        import itertools, signal, sys, pyarrow, shardc
        huge = shardc.open(sys.argv[1])["train"]
        for _ in range(7):
            huge = shardc.concat([huge] * 7)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        try:
            {call}
        except KeyboardInterrupt:
            print("stopped")
    """
    assert python(script, numbered.path).communicate(timeout=120)[0] == b"stopped\n"


def test_the_installed_command_has_the_exit_statuses_and_dies_of_ctrl_c(tmp_path):
    def start(*arguments):
        options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "preexec_fn": default_sigint}
        return subprocess.Popen([BIN / "shardc", *arguments], **options)

    assert [start("inspect", "none").wait(), start("inspect").wait()] == [1, 2]
    os.mkfifo(tmp_path / "pipe")
    child = start("compile", "text", "pipe", "-o", "out")
    with open(tmp_path / "pipe", "w"):
        child.send_signal(signal.SIGINT)
        assert child.wait(timeout=120) == -signal.SIGINT
