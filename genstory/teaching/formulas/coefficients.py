"""A log density as Σ coefficient × g(θ), for one element of one unknown."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import product

import sympy as sp

from genstory.teaching.formulas import nodes
from genstory.teaching.formulas.calculus import base_of, occurrences, picked, terms_of, total
from genstory.teaching.formulas.nodes import Formula, Index, Inverse, free_indexes, transposed

type Coefficients = dict[Formula, Formula]


class Entangled(Exception):
    """The unknown cannot be parted from the data, or from its own other elements."""


def coefficients(x: Formula, generic: Formula) -> Coefficients:
    """By g(θ). Terms without θ are left out.

    Of a vector, θ stands for cᵀθ and θ² for θᵀCθ. Of a matrix, θ and θ⁻¹ stand for tr(Cθ) and
    tr(Cθ⁻¹).
    """
    parts = _parts(x, generic, frozenset(generic.args[1:]))
    return {key: value for key, value in parts.items() if key != 1 and value != 0}


def distributed(*sums: Formula) -> Formula:
    """The product, multiplied out, with its factors kept in order."""
    return sp.Add(*(sp.Mul(*terms) for terms in product(*map(terms_of, map(sp.sympify, sums)))))


def _merged(pairs: Iterable[tuple[Formula, Formula]]) -> Coefficients:
    merged: Coefficients = defaultdict(lambda: sp.S.Zero)
    for key, value in pairs:
        merged[key] += value
    return merged


def _mapped(parts: Coefficients, change: Callable[[Formula], Formula]) -> Coefficients:
    return {key: change(value) for key, value in parts.items()}


def _parts(x: Formula, generic: Formula, unfixed: frozenset[Index]) -> Coefficients:
    """`unfixed` are the unknown's indexes for which no one element has been singled out yet."""
    base = base_of(generic)
    if not x.has(base):
        return {sp.S.One: x}
    if x.is_Add:
        return _merged(pair for term in x.args for pair in _parts(term, generic, unfixed).items())
    if isinstance(x, nodes.Total):
        return _summed(x, generic, unfixed)
    varying, fixed = sp.sift(sp.Mul.make_args(x), lambda factor: factor.has(base), True)
    if fixed:
        inner = _parts(sp.Mul(*varying), generic, unfixed)
        return _mapped(inner, lambda value: distributed(sp.Mul(*fixed, sp.S.One), value))
    (written, *others) = occurrences(x, base)
    where, unused = picked(written, generic)
    if others or unused != unfixed or not free_indexes(written) <= free_indexes(x):
        raise Entangled
    if unused:
        inner = _parts(x.xreplace({written: generic}), generic, frozenset())
        return _mapped(inner, lambda value: sp.Add(*(where * t for t in terms_of(value))))
    if x.is_Pow and x.exp == 2 and x.base.is_Add:
        varying = [x.base, x.base]
    if len(varying) > 1:
        each = product(*(_parts(factor, generic, unfixed).items() for factor in varying))
        return _merged(
            (sp.Mul(*(key for key, _ in pairs)), distributed(*(value for _, value in pairs)))
            for pairs in each
        )
    return _of_matrices(x, generic) if base.event else {x: sp.S.One}


def _summed(x: Formula, generic: Formula, unfixed: frozenset[Index]) -> Coefficients:
    body, *indexes = x.args
    own = set(indexes) & set(generic.args[1:])
    if not own <= unfixed:
        raise Entangled
    inner, over = _parts(body, generic, unfixed - own), set(indexes) - own
    if any(free_indexes(key) & over for key in inner):
        raise Entangled
    return _mapped(inner, lambda value: total(value, over))


def _of_matrices(x: Formula, generic: Formula) -> Coefficients:
    powers = (generic, Inverse(generic))
    if isinstance(x, nodes.Trace):
        scalar, factors = nodes.split(x.args[0])
        if factors[-1] in powers and not sp.Mul(*factors[:-1]).has(generic):
            return {factors[-1]: scalar * sp.Mul(*factors[:-1])}
    if not isinstance(x, nodes.Quadratic):
        return {x: sp.S.One}
    residual, matrix = x.args
    if matrix in powers and not residual.has(generic):
        return {matrix: residual * transposed(residual)}
    moving, rest = sp.sift(terms_of(residual), lambda term: term.has(generic), True)
    if matrix.has(generic) or len(moving) != 1 or nodes.split(moving[0])[1][-1] != generic:
        raise Entangled
    design = moving[0].xreplace({generic: sp.S.One})
    return {
        generic: distributed(2 * transposed(design), matrix, sp.Add(*rest)),
        generic**2: transposed(design) * matrix * design,
    }
