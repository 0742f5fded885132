import os
from collections.abc import (
    Callable,
    ItemsView,
    Iterable,
    Iterator,
    KeysView,
    Mapping,
    Sequence,
    ValuesView,
)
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

# A type checker accepts only a subclass of this in a DataLoader, although PyTorch takes any
# sequence. The classes do not really inherit from it, so shardc works without PyTorch.
from torch.utils.data import Dataset as _TorchDataset  # type: ignore[import-not-found, unused-ignore]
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
    "_filter_on",
    "_release_idle_shards",
    "_reopen",
    "_run",
    "compile",
    "concat",
    "export",
    "filter",
    "mix",
    "open",
    "verify",
]
__version__: str

@type_check_only
class _Array(Protocol):
    def __array__(self) -> Any: ...

@type_check_only
class _ArrowFrame(Protocol):
    def __arrow_c_stream__(self) -> Any: ...

@type_check_only
class _LazyFrame(Protocol):
    def collect_schema(self) -> Any: ...

@type_check_only
class _HuggingFaceDataset(Protocol):
    def with_format(self) -> Any: ...

_T = TypeVar("_T")
_Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
_Input: TypeAlias = _Path | _ArrowFrame | _LazyFrame | _HuggingFaceDataset
_Inputs: TypeAlias = _Input | Iterable[_Input]
_Kind: TypeAlias = Literal[
    "text", "labels", "chat", "conllu", "lattice", "speech", "recordio", "table"
]
_Names: TypeAlias = str | Iterable[str]
_Size: TypeAlias = int | float | str
_Numbers: TypeAlias = Iterable[SupportsIndex] | _Array | slice
_Row: TypeAlias = dict[str, Any]
_Batch: TypeAlias = dict[str, NDArray[Any]]

@type_check_only
class _Options(TypedDict, total=False):
    split: Mapping[str, _Inputs] | None
    holdout: Mapping[str, float] | None
    stratify: bool | None
    join: Mapping[str, _Path | Iterable[_Path]] | None
    include: _Names | None
    encoding: str | None
    lossy: bool | None
    cr_ends_line: bool | None
    labels: str | Iterable[str | int] | None
    columns: _Names | Mapping[str, str] | None
    rows: Literal["line", "paragraph", "file"] | None
    blank: Literal["skip", "keep"] | None
    on_error: Literal["fail", "skip"] | None
    field: str | int | Iterable[str | int] | None
    target_field: str | int | None
    template: _Path | None
    loss: Literal["assistant", "last", "all"] | None
    date: str | None
    label_field: str | int | None
    label_type: Literal["class", "number"] | None
    label_separator: str | None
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
    vocab: _Path | Vocab | None
    embeddings: _Path | None
    embeddings_format: str | None
    tree: bool | Literal["none", "huffman", "paddle"] | None
    view: str | None
    preset: Literal["imikolov", "paddle-word2vec", "opennlp", "syntaxnet"] | None
    shard_size: _Size | None
    memory: _Size | None
    threads: SupportsIndex | None
    force: bool | None

@type_check_only
class _FilterOptions(TypedDict, total=False):
    rows: _Path | _Numbers | None
    exclude: _Path | None
    overlap: SupportsIndex | None
    dedup: Literal["exact", "near"] | None
    similarity: float | None
    memory: _Size | None
    threads: SupportsIndex | None
    force: bool | None

def compile(
    kind: _Kind,
    inputs: _Inputs | Mapping[str, _Inputs],
    out: _Path,
    *,
    quiet: bool = False,
    **options: Unpack[_Options],
) -> Dataset: ...
def filter(
    dataset: _Path | Split, out: _Path, *, quiet: bool = False, **options: Unpack[_FilterOptions]
) -> Dataset: ...
@overload
def export(
    dataset: _Path,
    out: _Path,
    view: None = None,
    *,
    format: Literal["megatron", "nanogpt", "llmc"],
    force: bool = False,
    quiet: bool = False,
) -> list[str]: ...
@overload
def export(
    dataset: _Path,
    out: _Path,
    view: str,
    *,
    format: None = None,
    seed: SupportsIndex = 0,
    epoch: SupportsIndex = 0,
    compress: Literal["zstd"] | None = None,
    shard_size: _Size | None = None,
    threads: SupportsIndex | None = None,
    force: bool = False,
    quiet: bool = False,
) -> Dataset: ...
def verify(dataset: _Path) -> None: ...
def open(
    path: _Path,
    *,
    root: _Path | None = None,
    cache: _Path | None = None,
    cache_size: int | str | None = None,
) -> Dataset: ...
def concat(splits: Iterable[Split]) -> Split: ...
def mix(sources: Iterable[tuple[View, float]], length: SupportsIndex) -> View: ...
def _reopen(
    path: _Path,
    fingerprint: str,
    root: _Path | None,
    cache: _Path | None = None,
    cache_size: int | None = None,
) -> Dataset: ...
def _release_idle_shards() -> None: ...
def _run(arguments: list[str]) -> int: ...
def _compile_on(
    scheduler: object,
    kind: _Kind,
    inputs: _Inputs | Mapping[str, _Inputs],
    out: _Path,
    quiet: bool,
    options: _Options,
) -> Dataset: ...
def _filter_on(
    scheduler: object, dataset: _Path | Split, out: _Path, quiet: bool, options: _FilterOptions
) -> Dataset: ...

@final
class _Executor:
    def __new__(cls, job: str, cores: int) -> _Executor: ...
    def run(self, task: bytes) -> bytes: ...
    def scatter(self, task: bytes) -> list[tuple[int, bytes]]: ...
    def regroup(self, blocks: list[bytes]) -> list[tuple[int, bytes]]: ...
    def gather(self, blocks: list[bytes]) -> bytes: ...

@final
class Dataset:
    @property
    def path(self) -> Path | Any: ...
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
    @overload
    def encode(self, text: str) -> NDArray[np.int64]: ...  # type: ignore[overload-overlap]
    @overload
    def encode(self, text: Iterable[str]) -> list[NDArray[np.int64]]: ...
    # An array may have one dimension or two, so the result is a str or a list of them.
    @overload
    def decode(self, ids: _Array) -> Any: ...
    @overload
    def decode(self, ids: Iterable[int | np.integer[Any]] | slice) -> str: ...
    @overload
    def decode(self, ids: Iterable[_Numbers]) -> list[str]: ...
    def _repr_html_(self) -> str: ...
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
    @overload
    def get(self, term: str, default: None = None, /) -> int | None: ...
    @overload
    def get(self, term: str, default: _T, /) -> int | _T: ...
    def category(self, tag: str | SupportsIndex) -> str: ...
    def save(
        self,
        path: _Path,
        *,
        format: Literal["text", "paddle", "syntaxnet"] = "text",
        force: bool = False,
    ) -> None: ...
    def __getitem__(self, term: str, /) -> int: ...
    def __contains__(self, term: object, /) -> bool: ...
    def __iter__(self) -> Iterator[str]: ...
    def __len__(self) -> int: ...

@final
class Split(_TorchDataset[_Row]):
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
    def to_arrow(self, columns: Sequence[str] | None = None) -> Any: ...
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...
    def view(self, spec: str) -> View: ...
    def rows(self) -> View: ...
    def padded(
        self,
        max_len: SupportsIndex | None = None,
        *,
        fixed: bool = False,
        side: Literal["left", "right"] = "right",
        chars: SupportsIndex | None = None,
        pad: dict[str, float] | None = None,
    ) -> View: ...
    def ngram(self, n: SupportsIndex = 5) -> View: ...
    def seq(self, max_len: SupportsIndex | None = None, *, fixed: bool = False) -> View: ...
    def packed(
        self,
        length: SupportsIndex,
        *,
        whole: bool | None = None,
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
    def cbow(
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
class View(_TorchDataset[_Row]):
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
    def hf(self, labels: str | None = None) -> View: ...
    @property
    def collate(self) -> Callable[[Any], dict[str, Any]]: ...
    def loader(
        self,
        batch_size: SupportsIndex | None = None,
        *,
        max_tokens: SupportsIndex | None = None,
        shuffle: bool | Literal["shard", "block"] | None = None,
        seed: SupportsIndex | None = None,
        epoch: SupportsIndex | None = None,
        rank: SupportsIndex | None = None,
        world_size: SupportsIndex | None = None,
        drop_last: bool = False,
        bucket: SupportsIndex | None = None,
        block_size: SupportsIndex | None = None,
        shards_per_window: SupportsIndex | None = None,
        resume: dict[str, Any] | None = None,
    ) -> Loader: ...
    def __getitem__(self, key: SupportsIndex | _Numbers, /) -> _Row: ...
    def __iter__(self) -> Iterator[_Row]: ...
    def __len__(self) -> int: ...

@final
class Loader(_TorchDataset[_Batch]):
    def state(self, steps: SupportsIndex) -> dict[str, Any]: ...
    def set_epoch(self, epoch: SupportsIndex) -> None: ...
    def __getitem__(self, step: SupportsIndex, /) -> _Batch: ...
    def __iter__(self) -> Iterator[_Batch]: ...
    def __len__(self) -> int: ...
