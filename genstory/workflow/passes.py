"""Passes over partitions: here, one at a time, or as a Dask graph, which repeats any lost task."""

import ctypes
import os
import pickle
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any

import cloudpickle
import pandas as pd

from genstory.data.files.folders import open_folder
from genstory.errors import Notice
from genstory.progress import checkpoint
from genstory.workflow.threads import warning_filters_kept

type Reader = Callable[[], pd.DataFrame]
type Task[T] = Callable[[int, Reader], T]  # of a partition's place, and a way to read it

_FAN_IN = 8  # results that one task combines
_MALLOC_VARIABLES = ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_")
_MALLOC_OPTIONS = (-1, -3, -2)  # M_TRIM_THRESHOLD, M_MMAP_THRESHOLD and M_TOP_PAD
_WHILE_WORKING, _GLIBC_DEFAULTS = (2**28, 2**25, 2**26), (2**17, 2**17)  # bytes


@dataclass(frozen=True, eq=False)
class Parts:
    """Readers of a folder's row groups, or a Dask DataFrame's delayed partitions."""

    items: Sequence[Any]
    is_delayed: bool
    notices: Sequence[Notice] = ()

    def __len__(self) -> int:
        return len(self.items)

    def readers(self) -> list[Reader]:
        return [item.compute if self.is_delayed else item for item in self.items]

    def fold[T](self, task: Task[T], combine: Callable[[Sequence[T]], T]) -> T:
        """The order of combining is fixed, so the result does not depend on the workers."""
        checkpoint()
        if not (self.is_delayed or _has_a_client()):
            return _tree(len(self), lambda place: task(place, self.items[place]), combine)
        import dask

        # As bytes, the task is sent once a pass, and Dask does not search it for collections.
        packed = dask.delayed(cloudpickle.dumps(task))
        run, merge = dask.delayed(_run_packed), dask.delayed(combine)
        graph = _tree(len(self), lambda place: run(packed, place, self.items[place]), merge)
        result: T = graph.compute()
        return result


def open_parts(data: Any, wanted: Callable[[Sequence[str]], list[str]]) -> Parts:
    """`wanted` picks the columns to read, from all the headers."""
    if isinstance(data, str | os.PathLike):
        folder = open_folder(data)
        columns, read = wanted(folder.schema.names), replace(folder, pieces=()).read
        readers = [partial(read, piece, columns) for piece in folder.pieces]
        return Parts(readers, False, folder.notices)
    if data.index.name is not None and data.index.name not in data.columns:
        data = data.reset_index()  # as in pandas, a named index counts as a column
    return Parts(data[wanted(list(data.columns))].to_delayed(), True)


def _tree[T](count: int, leaf: Callable[[int], T], combine: Callable[[Sequence[T]], T]) -> T:
    """Depth first, so that few results are held at once."""

    def over(places: Sequence[int]) -> T:
        if len(places) == 1:
            return leaf(places[0])
        return combine([over(run) for run in batched(places, -(-len(places) // _FAN_IN))])

    return over(range(count))


def _run_packed(task: bytes, place: int, part: Reader | pd.DataFrame) -> Any:
    with warning_filters_kept(), _reusing_memory():
        return pickle.loads(task)(place, part if callable(part) else lambda: part)


@contextmanager
def _reusing_memory() -> Iterator[None]:
    """Dask has glibc hand each freed array back to the system, and mapping the next one takes
    longer than the arithmetic on it. For the length of a task, freed memory is kept instead."""
    trim, mapped = (os.environ.get(name, "") for name in _MALLOC_VARIABLES)
    if not trim.isdigit() or mapped or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)

    def set_thresholds(*sizes: int) -> None:
        for option, size in zip(_MALLOC_OPTIONS, sizes, strict=True):
            libc.mallopt(option, size)

    set_thresholds(*_WHILE_WORKING)
    try:
        yield
    finally:
        set_thresholds(int(trim), *_GLIBC_DEFAULTS)
        libc.malloc_trim(0)


def _has_a_client() -> bool:
    if "distributed" not in sys.modules:
        return False
    try:
        sys.modules["distributed"].default_client()
    except ValueError:
        return False
    return True
