"""Treatment coding: which labels of each term are references, whose coefficients are fixed at 0."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod

import numpy as np

from genstory.algebra.axes import Array
from genstory.data.columns.table import Label
from genstory.errors import GenstoryError
from genstory.formula.parse import Term
from genstory.formula.variables import Factor, Frame, Variable, powers
from genstory.syntax.tree import Node

_MOST_CELLS = 1_500  # of coefficients that are searched for aliases
_MOST_ALIASES = 100
_MOST_ENTRIES = 20_000_000
_ALIASED = 1e-9  # the share of a column's square that those before it leave unexplained


@dataclass(frozen=True)
class Coded:
    """A term: an array with an axis for each factor, times the numbers."""

    factors: tuple[Factor, ...]
    numbers: tuple[Node, ...]
    is_reduced: tuple[bool, ...]  # for each factor, whether its first level is a reference
    written: tuple[Node, ...]  # the variables, in the formula's order
    aliased: tuple[tuple[Label, ...], ...] = ()  # cells that the data cannot tell from the rest

    def cells(self) -> Iterator[tuple[Label, ...]]:
        """In R's order, in which the first factor changes fastest."""
        pairs = zip(self.factors, self.is_reduced, strict=True)
        levels = [factor.levels[is_reduced:] for factor, is_reduced in pairs]
        return (cell[::-1] for cell in product(*levels[::-1]))

    @property
    def size(self) -> int:
        return prod(len(f.levels) - r for f, r in zip(self.factors, self.is_reduced, strict=True))


def coded_terms(terms: Sequence[Term], frame: Frame) -> list[Coded]:
    """A factor has a reference if the term without it is already in the model."""
    expanded = (each for term in terms for each in product(*map(powers, term)))
    variables = [tuple(dict.fromkeys(map(frame.variable, term))) for term in expanded]
    coded: list[Coded] = []
    earlier: list[set[Variable]] = []

    def is_discrete(variable: Variable) -> bool:
        return isinstance(variable, Factor) or frame.is_truth(variable)

    def is_spanned(rest: set[Variable]) -> bool:
        return any(rest <= other and all(map(is_discrete, other - rest)) for other in earlier)

    for term in variables:
        if set(term) in earlier:
            continue
        reduced = {variable: is_spanned(set(term) - {variable}) for variable in term}
        factors, numbers = [], []
        for variable in term:
            if isinstance(variable, Factor):
                factors.append((variable, reduced[variable]))
            elif frame.is_truth(variable) and not reduced[variable]:
                factors.append((Factor(variable, (False, True)), False))
            else:
                numbers.append(variable)
        written = tuple(v.node if isinstance(v, Factor) else v for v in term)
        kept, flags = zip(*factors, strict=True) if factors else ((), ())
        coded.append(Coded(kept, tuple(numbers), flags, written))
        earlier.append(set(term))
    return coded


def with_aliases(terms: list[Coded], frame: Frame) -> list[Coded]:
    """Marks the cells for which R reports NA: the empty ones, and those that others add up to.

    Terms that multiply the same numbers are searched together. Numbers that are collinear are
    left to the fit, which says that they have no one estimate.
    """
    marked = list(terms)
    for numbers in dict.fromkeys(frozenset(term.numbers) for term in terms):
        places = [k for k, term in enumerate(terms) if frozenset(term.numbers) == numbers]
        for place, cells in zip(places, _aliases([terms[k] for k in places], frame), strict=True):
            marked[place] = replace(terms[place], aliased=cells)
    if sum(len(term.aliased) for term in marked) > _MOST_ALIASES:
        raise GenstoryError(
            f"more than {_MOST_ALIASES} of the formula's combinations of labels have no rows of "
            "their own.",
            fix="If one factor lies within another, keep the inner one alone, or write (1 | a/b).",
        )
    return marked


def _aliases(terms: list[Coded], frame: Frame) -> list[tuple[tuple[Label, ...], ...]]:
    factors = list(dict.fromkeys(factor for term in terms for factor in term.factors))
    size = sum(term.size for term in terms)
    if len(factors) < 2 or size > _MOST_CELLS:
        return [()] * len(terms)
    rows = np.unique([frame.codes(factor) for factor in factors], axis=1)
    if rows.shape[1] * size > _MOST_ENTRIES:
        return [()] * len(terms)
    codes = dict(zip(factors, rows, strict=True))

    def column(term: Coded, cell: tuple[Label, ...]) -> Array:
        matches = (codes[f] == f.levels.index(x) for f, x in zip(term.factors, cell, strict=True))
        return np.asarray(np.prod([np.ones(rows.shape[1]), *matches], axis=0))

    design = np.array([column(term, cell) for term in terms for cell in term.cells()])
    flags = iter(_is_spanned_by_earlier(design @ design.T))
    return [tuple(cell for cell in term.cells() if next(flags)) for term in terms]


def _is_spanned_by_earlier(gram: Array) -> list[bool]:
    """A Cholesky factorisation in order, which passes over a column with nothing left."""
    factor, flags = np.zeros_like(gram), []
    for k in range(len(gram)):
        rest = gram[k:, k] - factor[k:, :k] @ factor[k, :k]
        flags.append(bool(rest[0] <= _ALIASED * gram[k, k]))
        if not flags[-1]:
            factor[k:, k] = rest / np.sqrt(rest[0])
    return flags
