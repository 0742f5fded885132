"""Compiles corpora into Parquet shards, and maps those into memory for training.

    data = shardc.compile("text", ["corpus/"], "out", min_count=5)
    for batch in data["train"].padded(max_len=64).loader(batch_size=256, seed=7):
        batch["ids"], batch["mask"]  # NumPy arrays

A `Dataset` has splits and a `Vocab`. A `Split` lends out rows, a `View` computes examples from
them, and a `Loader` shuffles those and shares them among ranks.
"""

from shardc import spark
from shardc._native import (
    Dataset,
    Loader,
    Split,
    View,
    Vocab,
    __version__,
    compile,
    concat,
    mix,
    open,
)

__all__ = [
    "ChangedError",
    "CompileWarning",
    "DamagedError",
    "Dataset",
    "Error",
    "InputError",
    "Loader",
    "Split",
    "View",
    "Vocab",
    "__version__",
    "compile",
    "concat",
    "mix",
    "open",
    "spark",
]


class Error(Exception):
    """A fault of data. A wrong call, or a file that cannot be had, raises a built-in exception.

    It is raised itself for a dataset that needs a newer shardc.
    """


class InputError(Error, ValueError):
    """An input cannot be compiled. `file` and `line`, from 1, say where, if one is at fault."""

    file: str | None = None
    line: int | None = None


class DamagedError(Error):
    """A file of a dataset is missing, or is not what its manifest says."""


class ChangedError(Error):
    """A dataset was replaced since it was opened or pickled, or an archive that it indexes was."""


class CompileWarning(UserWarning):
    """What `shardc compile` prints as a note, such as files that it passed over."""
