"""How a column's labels become the 0s and 1s of a Bernoulli, or ranks."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from genstory.algebra.expression import Expression
from genstory.data.columns.numbers import MISSING
from genstory.data.columns.options import option
from genstory.data.columns.table import Column, Label
from genstory.errors import Notice, listed
from genstory.model.bound import DataInput, RandomVariable

_PAIRS = (
    ("no", "yes"),
    ("n", "y"),
    ("false", "true"),
    ("f", "t"),
    ("t", "h"),
    ("tails", "heads"),
    ("tail", "head"),
    ("0", "1"),
)
_ALLOWED = "0 and 1, true and false, yes and no, H and T, or any two labels"


def binary_labels(column: Column, chosen: bool) -> tuple[Label, Label]:
    """The labels that stand for 0 and for 1; `chosen` if the user gave their order."""
    values = column.values
    if column.is_numeric and not column.order and np.all((values == 0) | (values == 1)):
        return 0, 1  # without sorting the column
    labels, codes = column.factorised
    if column.order and len(column.order) == 2:
        # pandas sorts categories unasked, which would make tails the 1.
        known = None if chosen else _known_pair(column.order)
        return known or (column.order[0], column.order[1])
    if not chosen and not column.is_numeric:
        _refuse_marks(column)
    if set(labels) <= {0, 1}:
        return 0, 1
    known = _known_pair(labels)
    whole = not any(isinstance(label, float) for label in labels)
    if known or (len(labels) == 2 and whole):
        return known or (labels[0], labels[1])
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    odd = min((k for k, label in enumerate(labels) if label not in (0, 1)), key=counts.__getitem__)
    at = np.argwhere(np.atleast_1d(codes) == odd)[0]
    if len(labels) == 1 and whole:
        fix = f'Say which label is 0 and which is 1: labels={{"{column.name}": [zero, one]}}.'
        raise column.fault(at, "{} is its only label, and could be a 0 or a 1.", _ALLOWED, fix)
    message = f"{{}} is not a Bernoulli outcome; the column has {listed(map(repr, labels))}."
    fix = (
        "Mend the entry; or use Categorical for more labels, Binomial for counts, Beta for shares."
    )
    raise column.fault(at, message, _ALLOWED, fix)


def coding_notices(
    variables: Sequence[RandomVariable],
    data_inputs: Mapping[Expression, DataInput],
    columns: Mapping[str, Column],
    chosen: Collection[str],
) -> Iterator[Notice]:
    """Where the meaning of an outcome rests on an order that the user may not have chosen."""
    for variable in variables:
        name, family = variable.name, variable.distribution.family
        labels = data_inputs[variable.symbol].labels if variable.is_observed else None
        if not labels or name in chosen or name not in columns:
            continue
        column = columns[name]
        if column.order and not column.is_unordered:
            continue
        if family.is_binary and not _known_pair(labels):
            message = (
                f"In {name}, {labels[1]!r} counts as 1 and {labels[0]!r} as 0. "
                f'For the other way round: labels={{"{name}": {list(labels[::-1])}}}.'
            )
            yield Notice("coding", message, (name,))
        elif family.is_ordinal and not column.is_numeric:
            message = (
                f"The categories of {name} are not marked as ordered, and are ranked as they "
                f"are listed: {' < '.join(map(str, labels))}."
            )
            yield Notice("coding", message, (name,))


def _refuse_marks(column: Column) -> None:
    """Beside 1 or yes, a ? or an NA is no second outcome."""
    labels, codes = column.factorised
    if column.number_fault and {"0", "1"} & set(labels):
        raise column.number_fault
    for code, mark in enumerate(labels):
        others = (*labels[:code], *labels[code + 1 :])
        if mark in MISSING and others and _known_pair(others):
            way = f"use {option('missing', [str(mark)])}" if column.source else "write None"
            at = np.argwhere(np.atleast_1d(codes) == code)[0]
            fix = f"If it means no value, {way}."
            raise column.fault(at, "{} is not a Bernoulli outcome.", _ALLOWED, fix)


def _known_pair(labels: tuple[Label, ...]) -> tuple[Label, Label] | None:
    spelled = {str(label).casefold(): label for label in labels}
    pairs = [pair for pair in _PAIRS if set(spelled) <= set(pair)]
    # A lone T may be tails or true.
    if len(pairs) != 1 or len(spelled) < len(labels) or set(spelled) == {"f"}:
        return None
    zero, one = pairs[0]
    like = str.upper if str(labels[0]).isupper() else str.title if str(labels[0]).istitle() else str
    return spelled.get(zero, like(zero)), spelled.get(one, like(one))
