"""Compiles training data into Parquet shards, and reads batches from them without parsing.

    data = shardc.compile("text", ["corpus/"], "out", min_count=5)
    for batch in data["train"].padded(max_len=64).loader(batch_size=256, seed=7):
        batch["ids"], batch["mask"]  # NumPy arrays

A `Dataset` has splits and a `Vocab`. A `Split` gives access to rows, a `View` computes examples
from the rows, and a `Loader` shuffles the examples and divides them among ranks.
"""

import os

from shardc import spark
from shardc._native import (
    Dataset,
    Loader,
    Split,
    View,
    Vocab,
    __version__,
    _release_idle_shards,
    compile,
    concat,
    export,
    filter,
    mix,
    open,
    verify,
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
    "export",
    "filter",
    "mix",
    "open",
    "spark",
    "verify",
]

os.register_at_fork(before=_release_idle_shards)


class Error(Exception):
    """The base class of errors in data. Invalid arguments and I/O errors raise built-in exceptions.

    `Error` itself is raised for a dataset that needs a newer shardc.
    """


class InputError(Error, ValueError):
    """An input cannot be compiled. `file` and `line` (from 1) give the location, if any."""

    file: str | None = None
    line: int | None = None


class DamagedError(Error):
    """A file of a dataset is missing, or does not match the manifest."""


class ChangedError(Error):
    """A dataset, or an archive that it indexes, was replaced after being opened or pickled."""


class CompileWarning(UserWarning):
    """A note that the `shardc` command would print, such as a list of skipped files."""
