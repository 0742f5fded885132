"""Support for PyTorch's DataLoader. This module never imports torch."""

from __future__ import annotations

import os
import sys
import weakref
from ctypes import c_uint64
from multiprocessing import sharedctypes
from multiprocessing.context import get_spawning_popen
from typing import Any

# How many stack frames to search for a DataLoader, allowing for datasets that wrap a split.
_MAX_FRAMES = 8


class _SharedNumber(c_uint64):
    """A number in shared memory that can be created while a spawned process is being pickled.

    `RawValue` tells multiprocessing how to pickle a type only when it first creates one, and a
    pickler that has already started does not learn of that.
    """

    def __reduce__(self) -> Any:
        return sharedctypes.reduce_ctype(self)  # type: ignore[attr-defined]


class Epoch:
    """The epoch of a view or a loader.

    A DataLoader's persistent workers keep the copy of the dataset that they started with. So when a
    process is started, the number moves into shared memory, where its workers see every later
    change. Any other process keeps a number of its own.
    """

    __slots__ = ("__weakref__", "_is_copy", "_shared", "_value")

    def __init__(self, value: int, shared: c_uint64 | None = None) -> None:
        self._value = value
        self._shared = shared
        self._is_copy = shared is not None
        _epochs.add(self)

    def get(self) -> int:
        if self._is_copy and self._shared is not None and _is_worker():
            return self._shared.value
        return self._value

    def set(self, value: int) -> None:
        self._value = value
        if self._is_copy:
            self._shared, self._is_copy = None, False
        elif self._shared is not None:
            self._shared.value = value

    def share(self) -> c_uint64 | None:
        """Return the number in shared memory, moving it there if torch has been imported."""
        if "torch" in sys.modules and (self._shared is None or self._is_copy):
            self._value = self.get()
            self._shared, self._is_copy = sharedctypes.RawValue(_SharedNumber, self._value), False
            _shared_values.append(self._shared)
        return self._shared

    def __reduce__(self) -> tuple[Any, ...]:
        is_spawning = get_spawning_popen() is not None
        return Epoch, (self.get(), self.share() if is_spawning else None)


_epochs: weakref.WeakSet[Epoch] = weakref.WeakSet()
# Never freed: another epoch would get the memory while a worker may still read it.
_shared_values: list[c_uint64] = []


def _before_fork() -> None:
    for epoch in list(_epochs):
        epoch.share()


def _in_forked_child() -> None:
    for epoch in _epochs:
        epoch._is_copy = True


os.register_at_fork(before=_before_fork, after_in_child=_in_forked_child)


def _is_worker() -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


def world_size() -> int:
    """Return the number of processes in torch's default group, or 1 if there is none."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not distributed.is_available() or not distributed.is_initialized():
        return 1
    return int(distributed.get_world_size())


def wants_writable_rows() -> bool:
    """Return whether a DataLoader is fetching single rows, which become tensors without a copy.

    A tensor cannot be read-only, and a write to a mapped file would crash the process.
    """
    frame: Any = sys._getframe()
    for _ in range(_MAX_FRAMES):
        frame = frame.f_back
        if frame is None:
            return False
        if frame.f_globals.get("__name__") == "torch.utils.data._utils.fetch":
            return True
    return False
