"""Check what a story is given besides its text: constants, labels, functions and families."""

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from genstory.errors import GenstoryError
from genstory.library.families.family import Family
from genstory.library.functions import Function, find_function
from genstory.library.tracing import traced
from genstory.names import canonical
from genstory.notation.neighbours import plain_neighbours


def _named(given: object, option: str, example: str) -> Mapping[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise GenstoryError(f"{option}= is not a dict of names.", fix=f"Write {option}={example}.")
    return given


def read_constants(given: object, neighbours: Collection[str] = ()) -> dict[str, Any]:
    """Those that say which areas are `neighbours` may hold labels."""
    constants = {}
    for name, value in _named(given, "constants", '{"K": 3}').items():
        if canonical(name) in neighbours:
            constants[name] = plain_neighbours(value)
            continue
        # A Series with labels of its own is looked up by them, not by position.
        index = getattr(value, "index", 0)
        labelled = np.ndim(index) == 1 and type(index).__name__ != "RangeIndex"
        by_label = isinstance(value, Mapping) or (labelled and np.ndim(value) == 1)
        if np.ma.is_masked(value):
            fix = "Fill it in, with .filled(…), or leave it out together with the rows that use it."
            raise GenstoryError(f"the constant {name} has a masked value.", fix=fix)
        constants[name] = dict(value.items()) if by_label else value
        if not isinstance(value, str) and not _is_numeric(constants[name]):
            fix = "Pass a number, an array of numbers, a dict from labels to numbers, or a label."
            raise GenstoryError(f"the constant {name} is not numeric.", fix=fix)
    return deepcopy(constants)  # the caller may change its arrays after the fit


def _is_numeric(value: object) -> bool:
    try:
        array = np.asarray(list(value.values()) if isinstance(value, dict) else value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        return False
    flat = array.ndim == 1 or not isinstance(value, dict)
    return flat and array.size > 0 and not np.isnan(array).any()


def read_labels(given: object) -> Mapping[str, Sequence[Any]]:
    orders = {}
    for name, labels in _named(given, "labels", '{"rating": ["low", "high"]}').items():
        ordered = isinstance(labels, Collection) and not isinstance(labels, str | set | frozenset)
        orders[name] = list(labels) if ordered else []
        if len(set(map(repr, orders[name]))) < max(len(orders[name]), 1):
            fix = "List each label once, in order."
            raise GenstoryError(f"labels= for {name} is not a list of distinct labels.", fix=fix)
    return orders


def read_functions(given: object) -> dict[str, Function]:
    functions = {}
    for name, function in _named(given, "functions", '{"relu": my_relu}').items():
        known = find_function(name)
        if not callable(function):
            fix = "Pass a Python function; a number goes in constants=."
            raise GenstoryError(f"{name} in functions= cannot be called.", fix=fix)
        if name in ("dot", "ordered", "min", "max") or (known and known.kind in ("vector", "rows")):
            raise GenstoryError(f"{name} cannot be redefined.", fix="Give yours another name.")
        functions[canonical(name)] = Function(
            name, partial(traced, function), arity=None, given=function
        )
    return functions


def read_families(given: object) -> tuple[Family | type, ...]:
    def is_family(x: object) -> bool:
        return isinstance(x, Family) or (isinstance(x, type) and hasattr(x, "dist"))

    if not isinstance(given, list | tuple) or not all(map(is_family, given)):
        fix = "List what genstory.define_family returns, or classes of PyMC distributions."
        raise GenstoryError("families= is not a list of families.", fix=fix)
    return tuple(given)
