"""What values an expression can take, by interval arithmetic."""

from collections.abc import Mapping
from math import inf, isnan

import numpy as np

from genstory.algebra.expression import Expression, postorder
from genstory.algebra.intervals import ANY, Range
from genstory.algebra.operation import OPERATIONS


def value_range(root: Expression, known: Mapping[Expression, Range] | None = None) -> Range:
    """Bounds that hold for every element, given bounds on some symbols."""
    ranges: dict[Expression, Range] = {}
    known = known or {}
    for x in postorder([root], stop=known.__contains__):
        if x in known:
            ranges[x] = known[x]
            continue
        if x.is_constant:
            ends = float(np.min(x.detail, initial=inf)), float(np.max(x.detail, initial=-inf))
        elif x.arguments:
            ends = OPERATIONS[x.operation].range(*(ranges[argument] for argument in x.arguments))
        else:
            ends = ANY
        ranges[x] = ANY if any(map(isnan, ends)) else ends
    return ranges[root]
