"""What is wrong with numbers that were given as a table of probabilities."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, combinations
from math import prod
from operator import mul
from typing import Any

import numpy as np

from genstory.algebra.axes import Array
from genstory.data.columns.table import Label, as_label
from genstory.errors import GenstoryError, listed

type Variables = Mapping[str, tuple[Label, ...]]

TOLERANCE = 1e-9  # far above the rounding of a sum, and below any slip in typing
_MOST_DIAGNOSED = 10  # variables, among whose subsets another reading is sought


def heading(names: Iterable[str], given: Sequence[str]) -> str:
    """P(X, Y | Z)."""
    free = ", ".join(name for name in names if name not in given)
    return f"P({free} | {', '.join(given)})" if given else f"P({free})"


def read_variables(variables: object) -> dict[str, tuple[Label, ...]]:
    fix = 'Give each variable its distinct values, as in {"X": [0, 1], "Sky": ["sun", "rain"]}.'
    if not isinstance(variables, Mapping) or not variables:
        raise GenstoryError("a table needs its variables, by name.", fix=fix)
    labels_of = {}
    for name, values in variables.items():
        is_list = isinstance(values, Iterable) and not isinstance(values, str | set | frozenset)
        labels = tuple(map(as_label, values)) if is_list else ()
        if not isinstance(name, str) or not labels or len(set(labels)) < len(labels):
            raise GenstoryError(f"{name!r} does not have a list of distinct values.", fix=fix)
        labels_of[name] = labels
    return labels_of


def read_values(values: Any, variables: Variables) -> Array:
    """One dimension a variable. Neighbours may share one, as in a table printed on paper."""
    shape = tuple(map(len, variables.values()))
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise GenstoryError(
            "the probabilities are not an array of numbers.", fix="Give rows of equal length."
        ) from None
    grouped = set(accumulate(array.shape, mul)) <= {1, *accumulate(shape, mul)}
    if array.size != prod(shape) or not grouped:
        raise GenstoryError(
            f"the probabilities have shape {array.shape}, and {listed(variables)} need {shape}.",
            fix="Give one number for each combination, with the last variable changing fastest.",
        )
    wrong = array[~(np.isfinite(array) & (array >= 0))]
    if wrong.size:
        raise GenstoryError(f"{wrong[0]:g} is not a probability.", fix="Give numbers from 0 to 1.")
    return array.reshape(shape)


def _sums(array: Array, variables: Variables, given: Sequence[str]) -> Array:
    over = tuple(place for place, name in enumerate(variables) if name not in given)
    return np.asarray(array.sum(axis=over))


def check_sums(array: Array, variables: Variables, given: Sequence[str]) -> None:
    sums = _sums(array, variables, given)
    if np.all(np.abs(sums - 1) <= TOLERANCE):
        return
    free = [name for name in variables if name not in given]
    worst = np.unravel_index(np.argmax(np.abs(sums - 1)), sums.shape)
    fixed = zip((name for name in variables if name in given), worst, strict=True)
    where = ", ".join(f"{name}={variables[name][place]}" for name, place in fixed)
    message = (
        f"{heading(variables, given)} must sum to 1 over {listed(free)}, "
        f"but{' at ' + where if where else ''} it sums to {sums[worst]:.10g}."
    )
    counts = range(len(variables) if len(variables) <= _MOST_DIAGNOSED else 1)
    for other in (chosen for count in counts for chosen in combinations(variables, count)):
        if np.all(np.abs(_sums(array, variables, other) - 1) <= TOLERANCE):
            over = listed(name for name in variables if name not in other)
            raise GenstoryError(
                f"{message} It sums to 1 over {over} instead: it is {heading(variables, other)}.",
                fix=f"Pass given={list(other)}." if other else "Leave given out.",
            )
    raise GenstoryError(message, fix="Mend the numbers, or divide them by their sum.")
