"""What values an expression can take, by interval arithmetic."""

from collections.abc import Callable, Mapping
from math import inf, isnan

import numpy as np

from genstory.algebra.expression import Expression, postorder
from genstory.algebra.kernels import ELEMENTWISE

type Range = tuple[float, float]

_ANY: Range = (-inf, inf)
_RISING = {"exp", "expm1", "sigmoid", "ndtr", "tanh", "arctan", "log_sigmoid", "log_ndtr"}
_TRUTHS = {"equal", "not_equal", "less", "less_equal", "logical_and", "logical_or"}


def _product(a: Range, b: Range) -> Range:
    corners = [0.0 if x == 0 or y == 0 else x * y for x in a for y in b]
    return min(corners), max(corners)


def _reciprocal(a: Range) -> Range:
    return _ANY if a[0] < 0 else (1 / a[1] if a[1] else inf, 1 / a[0] if a[0] else inf)


def _hull(*given: Range) -> Range:
    return min(low for low, _ in given), max(high for _, high in given)


def _sign_only(a: Range) -> Range:
    return (0.0, inf) if a[0] >= 0 else _ANY


_RULES: dict[str, Callable[..., Range]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "subtract": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "negative": lambda a: (-a[1], -a[0]),
    "multiply": _product,
    "divide": lambda a, b: _product(a, _reciprocal(b)),
    "power": lambda a, b: _sign_only(a),
    "where": lambda test, a, b: _hull(a, b),
    "stack": _hull,
    "minimum": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "maximum": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "contract": lambda a, b: _sign_only(_product(a, b)),
    **dict.fromkeys(("sum", "cumulative"), _sign_only),
    **dict.fromkeys(("take", "rename", "largest"), lambda a, *_: a),
    **dict.fromkeys(("square", "sqrt", "abs", "hypot"), lambda *_: (0.0, inf)),
    **dict.fromkeys(("sin", "cos"), lambda _: (-1.0, 1.0)),
    **dict.fromkeys(_TRUTHS, lambda *_: (0.0, 1.0)),
}


def value_range(root: Expression, known: Mapping[Expression, Range] | None = None) -> Range:
    """Bounds that hold for every element, given bounds on some symbols."""
    found: dict[Expression, Range] = {}
    known = known or {}
    for x in postorder([root], stop=known.__contains__):
        if x in known:
            found[x] = known[x]
            continue
        given = [found[argument] for argument in x.arguments]
        if x.is_constant:
            found[x] = (float(np.min(x.detail, initial=inf)), float(np.max(x.detail, initial=-inf)))
        elif x.operation in _RISING:
            with np.errstate(all="ignore"):
                low, high = ELEMENTWISE[x.operation](np.array(given[0]))
            found[x] = (float(low), float(high))
        else:
            found[x] = _RULES[x.operation](*given) if x.operation in _RULES else _ANY
        if any(map(isnan, found[x])):
            found[x] = _ANY
    return found[root]
