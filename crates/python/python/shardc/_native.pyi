import os
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from pathlib import Path
from typing import (
    Any,
    Literal,
    Protocol,
    SupportsIndex,
    TypeAlias,
    TypedDict,
    TypeVar,
    final,
    overload,
    type_check_only,
)

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Unpack

__all__ = [
    "Dataset",
    "Loader",
    "Split",
    "View",
    "Vocab",
    "_Executor",
    "__version__",
    "_compile_on",
    "_reopen",
    "_run",
    "compile",
    "concat",
    "mix",
    "open",
]
__version__: str

@type_check_only
class _Array(Protocol):
    def __array__(self) -> Any: ...

_T = TypeVar("_T")
_Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
_Paths: TypeAlias = _Path | Iterable[_Path]
_Kind: TypeAlias = Literal["text", "labels", "conllu", "lattice", "recordio", "table"]
_Names: TypeAlias = str | Iterable[str]
_Size: TypeAlias = int | float | str
_Numbers: TypeAlias = Iterable[SupportsIndex] | _Array | slice
_Row: TypeAlias = dict[str, Any]
_Batch: TypeAlias = dict[str, NDArray[Any]]

@type_check_only
class _Options(TypedDict, total=False):
    split: Mapping[str, _Paths] | None
    holdout: Mapping[str, float] | None
    include: _Names | None
    encoding: str | None
    lossy: bool | None
    cr_ends_line: bool | None
    labels: str | Iterable[str | int] | None
    columns: _Names | Mapping[str, str] | None
    rows: Literal["line", "paragraph", "file"] | None
    blank: Literal["skip", "keep"] | None
    on_error: Literal["fail", "skip"] | None
    field: str | int | None
    label_field: str | int | None
    label_type: Literal["class", "number"] | None
    keep: _Names | Mapping[str, str | int] | None
    format: str | None
    quotes: str | None
    header: bool | None
    records: str | None
    keys: Literal["string", "numeric", "hash"] | None
    sizes: Literal["exact", "gap"] | None
    chunk_size: _Size | None
    max_record: _Size | None
    root: _Path | None
    check_keys: bool | None
    index_only: bool | None
    tokenizer: _Path | None
    parse_specials: bool | None
    normalize: _Names | None
    lower: Literal["unicode", "ascii"] | None
    spaced_words: Literal["keep", "unk"] | None
    min_count: SupportsIndex | None
    max_words: SupportsIndex | None
    count_splits: _Names | None
    oov: Literal["unk", "drop"] | None
    special: Mapping[str, str | None] | None
    count_markers: bool | None
    vocab: _Path | None
    embeddings: _Path | None
    embeddings_format: str | None
    tree: bool | Literal["none", "huffman", "paddle"] | None
    view: str | None
    preset: Literal["imikolov", "paddle-word2vec", "opennlp", "syntaxnet"] | None
    shard_size: _Size | None
    memory: _Size | None
    threads: SupportsIndex | None
    force: bool | None

def compile(
    kind: _Kind,
    inputs: _Paths,
    out: _Path,
    *,
    quiet: bool = False,
    **options: Unpack[_Options],
) -> Dataset: ...
def open(path: _Path, *, root: _Path | None = None) -> Dataset: ...
def concat(splits: Iterable[Split]) -> Split: ...
def mix(sources: Iterable[tuple[View, float]], length: SupportsIndex) -> View: ...
def _reopen(path: _Path, fingerprint: str, root: _Path | None) -> Dataset: ...
def _run(arguments: list[str]) -> int: ...
def _compile_on(
    scheduler: object, kind: _Kind, inputs: _Paths, out: _Path, quiet: bool, options: _Options
) -> Dataset: ...

@final
class _Executor:
    def __new__(cls, job: str, cores: int) -> _Executor: ...
    def run(self, task: bytes) -> bytes: ...
    def scatter(self, task: bytes) -> list[tuple[int, bytes]]: ...
    def gather(self, shuffle_blocks: list[bytes]) -> bytes: ...

@final
class Dataset:
    @property
    def path(self) -> Path: ...
    @property
    def kind(self) -> str: ...
    @property
    def fingerprint(self) -> str: ...
    @property
    def vocab(self) -> Vocab: ...
    @property
    def labels(self) -> list[str]: ...
    @property
    def table_names(self) -> list[str]: ...
    def table(self, name: str) -> Vocab: ...
    def encode(self, text: str) -> NDArray[np.int64]: ...
    def decode(self, ids: _Numbers) -> str: ...
    @overload
    def get(self, name: str, default: None = None, /) -> Split | None: ...
    @overload
    def get(self, name: str, default: _T, /) -> Split | _T: ...
    def keys(self) -> KeysView[str]: ...
    def values(self) -> ValuesView[Split]: ...
    def items(self) -> ItemsView[str, Split]: ...
    def __getitem__(self, name: str, /) -> Split: ...
    def __fspath__(self) -> str: ...
    def __contains__(self, name: object, /) -> bool: ...
    def __iter__(self) -> Iterator[str]: ...
    def __len__(self) -> int: ...

@final
class Vocab:
    @property
    def specials(self) -> dict[str, int]: ...
    @property
    def counts(self) -> NDArray[np.int64]: ...
    @property
    def vectors(self) -> NDArray[np.float32]: ...
    @property
    def paths(self) -> NDArray[np.int64]: ...
    @property
    def codes(self) -> NDArray[np.int8]: ...
    def term(self, id: SupportsIndex) -> str: ...
    def terms(self, ids: _Numbers | None = None) -> list[str]: ...
    def id(self, term: str) -> int: ...
    def __contains__(self, term: object, /) -> bool: ...
    def __iter__(self) -> Iterator[str]: ...
    def __len__(self) -> int: ...

@final
class Split:
    @property
    def name(self) -> str: ...
    @property
    def columns(self) -> list[str]: ...
    @property
    def tokens(self) -> int: ...
    @property
    def lengths(self) -> NDArray[np.int64]: ...
    @property
    def chunks(self) -> list[range]: ...
    def select(self, rows: _Numbers) -> Split: ...
    def find(self, key: str) -> _Row: ...
    def row_of(self, key: str) -> int: ...
    def to_arrow(self) -> Any: ...
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...
    def view(self, spec: str) -> View: ...
    def rows(self) -> View: ...
    def padded(
        self,
        max_len: SupportsIndex | None = None,
        *,
        fixed: bool = False,
        pad: dict[str, float] | None = None,
    ) -> View: ...
    def ngram(self, n: SupportsIndex = 5) -> View: ...
    def seq(self, max_len: SupportsIndex | None = None, *, fixed: bool = False) -> View: ...
    def packed(
        self,
        length: SupportsIndex,
        *,
        stride: SupportsIndex | None = None,
        tail: Literal["drop", "pad"] = "drop",
        pad: dict[str, float] | None = None,
    ) -> View: ...
    def skipgram(
        self,
        window: SupportsIndex = 5,
        *,
        min_window: SupportsIndex = 1,
        unique: bool = False,
        negatives: SupportsIndex = 0,
        subsample: float = 0.0,
        paths: bool = False,
    ) -> View: ...
    def embedded(self, max_len: SupportsIndex = 256) -> View: ...
    @overload
    def __getitem__(self, key: int | np.integer[Any], /) -> _Row: ...
    @overload
    def __getitem__(self, key: Iterable[Any] | slice, /) -> Split: ...
    def __contains__(self, key: str, /) -> bool: ...
    def __iter__(self) -> Iterator[_Row]: ...
    def __len__(self) -> int: ...

@final
class View:
    @property
    def left_out(self) -> int: ...
    @property
    def cut(self) -> int: ...
    @property
    def fingerprint(self) -> str: ...
    def take(
        self, examples: _Numbers, *, seed: SupportsIndex = 0, epoch: SupportsIndex | None = None
    ) -> _Batch: ...
    def set_epoch(self, epoch: SupportsIndex) -> None: ...
    def loader(
        self,
        batch_size: SupportsIndex,
        *,
        shuffle: bool | Literal["block"] | None = None,
        seed: SupportsIndex | None = None,
        epoch: SupportsIndex | None = None,
        rank: SupportsIndex | None = None,
        world_size: SupportsIndex | None = None,
        drop_last: bool = False,
        bucket: SupportsIndex | None = None,
        block_size: SupportsIndex | None = None,
        resume: dict[str, Any] | None = None,
    ) -> Loader: ...
    def __getitem__(self, key: SupportsIndex | _Numbers, /) -> _Row: ...
    def __iter__(self) -> Iterator[_Row]: ...
    def __len__(self) -> int: ...

@final
class Loader:
    def state(self, steps: SupportsIndex) -> dict[str, Any]: ...
    def set_epoch(self, epoch: SupportsIndex) -> None: ...
    def __getitem__(self, step: SupportsIndex, /) -> _Batch: ...
    def __iter__(self) -> Iterator[_Batch]: ...
    def __len__(self) -> int: ...
