"""Keep the user's warning filters when calls overlap in threads.

`warnings.catch_warnings`, which PyMC, ArviZ and pandas use too, restores what it saw on entry. With
two threads inside it at once, that can be the other's "ignore", for good.
"""

import inspect
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_LOCK = threading.Lock()
_callers: list[int] = []  # the thread of each call in progress
_before: tuple[Any, list[Any]] = ([], [])  # the list of filters and its entries, at the first call
_has_overlapped = False


@contextmanager
def warning_filters_kept() -> Iterator[None]:
    """When the last of several overlapping calls ends, the filters are as before the first."""
    global _before, _has_overlapped
    caller = threading.get_ident()
    with _LOCK:
        if not _callers:
            _before, _has_overlapped = (warnings.filters, list(warnings.filters)), False
        _has_overlapped |= any(other != caller for other in _callers)
        _callers.append(caller)
    try:
        yield
    finally:
        with _LOCK:
            _callers.remove(caller)
            if _has_overlapped and not _callers:
                filters, entries = _before
                warnings.filters = filters
                warnings.resetwarnings()  # which also has Python forget what it has ignored
                filters.extend(entries)


def keeping_warning_filters[Kind: type](cls: Kind) -> Kind:
    """The class, with each public method inside `warning_filters_kept`."""
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and not name.startswith("_"):
            setattr(cls, name, warning_filters_kept()(method))
    return cls
