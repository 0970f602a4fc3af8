"""The shapes that a log density can take in one unknown and still have a closed form.

A kernel is known by its terms, whichever lines they came from. So any prior and likelihood whose
terms add up to one of these are conjugate.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

import sympy as sp

from genstory.algebra import operations as op
from genstory.algebra.intervals import Range
from genstory.teaching.formulas import nodes
from genstory.teaching.formulas.calculus import base_of, log_of, terms_of, tidy, total
from genstory.teaching.formulas.coefficients import (
    Coefficients,
    Entangled,
    coefficients,
    distributed,
)
from genstory.teaching.formulas.nodes import Formula, Index, Inverse, Letter, inverse
from genstory.teaching.steps import Law


class Target(NamedTuple):
    """An unknown, as a kernel needs it."""

    generic: Formula
    support: Range
    simplex: Index | None = None  # along which it sums to 1
    size: Formula = None  # of a vector or a matrix
    floor: Formula = None  # below which the density is zero


@dataclass(frozen=True)
class Kernel:
    mode: Formula
    support: Range  # of the family
    law: Callable[..., Law]  # from letters for the parameters
    parameters: dict[str, Formula]  # each is positive, but for a Normal's mean
    has_mode: tuple[Formula, ...]  # where none of these is negative
    log: Formula = None  # of one element; None for a Normal, a vector or a matrix
    subject: Formula = None  # what has the law, if not the unknown itself: σ² for σ
    gradient: Formula = None  # of a vector or a matrix
    log_width: Formula = None  # of a Normal: the log of its integral, as the other unknowns move it
    is_edge: bool = False  # whether the mode is an end of the support, where the score is not zero


def kernel_of(log_density: Formula, target: Target, unknowns: Collection[Letter]) -> Kernel | None:
    try:
        terms = coefficients(log_density, target.generic)
    except Entangled:
        return None
    rank = len(base_of(target.generic).event)
    kinds = (
        (_simplex,)
        if target.simplex
        else (_pareto,)
        if target.floor is not None
        else ((_beta, _gamma, _normal), (_normal,), (_wishart,))[rank]
    )
    kernels = (kind(terms, target, unknowns) for kind in kinds)
    return next(filter(None, kernels), None) if terms else None


def _law(family: str) -> Callable[..., Law]:
    return lambda *arguments: Law(family, arguments)


def _log(terms: Coefficients) -> Formula:
    return sp.Add(*(value * key for key, value in terms.items()))


def _simplex(terms: Coefficients, target: Target, _: object) -> Kernel | None:
    if set(terms) != {sp.log(target.generic)} or target.simplex is None:
        return None
    (counts,) = terms.values()
    mode = counts / total(counts, [target.simplex])
    law = _law("Dirichlet")
    return Kernel(mode, (0, 1), law, {"alpha": counts + 1}, (counts,), _log(terms))


def _beta(terms: Coefficients, target: Target, _: object) -> Kernel | None:
    logs = sp.log(target.generic), sp.log(1 - target.generic)
    if not set(terms) <= set(logs) or target.support[1] > 1:
        return None
    a, b = (terms.get(key, sp.S.Zero) for key in logs)
    parameters = {"alpha": a + 1, "beta": b + 1}
    law = _law("Beta")
    return Kernel(a / _joined(a + b), (0, 1), law, parameters, (a, b), _log(terms))


def _joined(x: Formula) -> Formula:
    """Sums over the same rows as one, where that is shorter: Σ g x + Σ g (1 − x) is Σ g."""
    sums, rest = sp.sift(terms_of(x), lambda t: isinstance(t, nodes.Total), True)
    if len({term.args[1:] for term in sums}) != 1:
        return x
    body = tidy(sp.Add(*(term.args[0] for term in sums)))
    return min(x, sp.Add(*rest, total(body, sums[0].args[1:])), key=sp.count_ops)


def _gamma(terms: Coefficients, target: Target, _: object) -> Kernel | None:
    """θ^a exp(−b θ^k), under which θ^k is a Gamma."""
    x = target.generic
    powers = [key for key in terms if key != sp.log(x)]
    if len(powers) != 1 or target.support[0] < 0:
        return None
    base, k = powers[0].as_base_exp()
    if base != x or not k.is_Number:
        return None
    a, b = terms.get(sp.log(x), sp.S.Zero), distributed(-1, terms[powers[0]])
    top, bottom = distributed(a, 1 / k), b
    top, bottom = _without_fractions(*((top, bottom) if k > 0 else (bottom, top)))
    mode = nodes.Root(top / bottom) if abs(k) == 2 else (top / bottom) ** (1 / abs(k))
    law = _law("Gamma" if k > 0 else "InverseGamma")
    parameters = {"alpha": distributed(a + 1, 1 / k), "beta": b}
    return Kernel(mode, (0, inf), law, parameters, (top, bottom), _log(terms), x ** abs(k))


def _without_fractions(top: Formula, bottom: Formula) -> tuple[Formula, Formula]:
    """Both times what clears the fractions of both, such as the halves of a Normal."""
    shared = sp.igcd(*(sp.ilcm(1, *_denominators(side)) for side in (top, bottom)))
    return distributed(top, shared), distributed(bottom, shared)


def _denominators(x: Formula) -> list[int]:
    return [term.as_coeff_Mul(rational=True)[0].q for term in terms_of(x)]


def _pareto(terms: Coefficients, target: Target, _: object) -> Kernel | None:
    if set(terms) != {sp.log(target.generic)}:
        return None
    (a,) = terms.values()
    parameters = {"alpha": distributed(-1, a + 1), "m": target.floor}
    law = _law("Pareto")
    return Kernel(target.floor, (-inf, inf), law, parameters, (-a,), _log(terms), is_edge=True)


def _normal(terms: Coefficients, target: Target, unknowns: Collection[Letter]) -> Kernel | None:
    """h θ − P θ²/2. A factor of both that holds other unknowns, such as 1/σ², is kept apart."""
    x = target.generic
    if x**2 not in terms or not set(terms) <= {x, x**2}:
        return None
    shift, precision = terms.get(x, sp.S.Zero), distributed(-2, terms[x**2])
    gradient = shift + distributed(-1, precision, x) if base_of(x).event else None
    leading = max(terms_of(precision), key=_from_data)
    scalar, matrices = nodes.split(leading)
    shared = sp.Mul(*(f for f in sp.Mul.make_args(scalar) if f.has(*unknowns)))
    if len(matrices) == 1 and _all_begin_with(matrices[0], shift + precision):
        shift, precision = (y.xreplace({matrices[0]: sp.S.One}) for y in (shift, precision))
        common = shared * matrices[0]
    else:
        common = shared
    shift, precision = distributed(shift, 1 / shared), distributed(precision, 1 / shared)
    # Times the noise's variance, a ridge's λ = σ²/τ² is in plain sight.
    noise = sp.denom(scalar / shared)
    mean = _solved(distributed(precision, noise), distributed(shift, noise), x)
    precision = _with_identity(precision, x)
    family, keyword = ("MvNormal", "cov") if base_of(x).event else ("Normal", "var")
    width = -log_of(nodes.determinant(common, target.size or 1)) / 2
    return Kernel(
        mean,
        (-inf, inf),
        lambda m, p: Law(family, (m, inverse(common) * inverse(p)), (None, keyword)),
        {"mu": mean, "kappa" if precision.is_commutative else "Lambda": precision},
        (precision,) if precision.is_commutative else (),
        gradient=gradient,
        log_width=total(width, x.args[1:]),
    )


def _from_data(term: Formula) -> tuple[bool, int]:
    """Ranks the likelihood's term above the prior's, whose letters were made later."""
    made = (-part.dummy_index for part in term.atoms(Letter))
    return term.has(nodes.Total, nodes.Transposed), min(made, default=-sp.oo)


def _all_begin_with(matrix: Formula, x: Formula) -> bool:
    return all(nodes.split(term)[1][:1] == [matrix] for term in terms_of(x))


def _with_identity(matrix: Formula, vector: Formula) -> Formula:
    """A number among matrices is that multiple of the identity."""
    if matrix.is_commutative:
        return matrix
    (axis,) = base_of(vector).event
    pair = axis, axis.twin(axis.copy + 1)
    identity = nodes.letter("I", op.identity(*pair), event=pair)
    return sp.Add(*(t * identity if t.is_commutative else t for t in terms_of(matrix)))


def _solved(precision: Formula, shift: Formula, x: Formula) -> Formula:
    return inverse(_with_identity(precision, x)) * shift


def _wishart(terms: Coefficients, target: Target, _: object) -> Kernel | None:
    """a log |θ| − tr(B θ)/2, or the same with θ⁻¹."""
    x, size = target.generic, target.size
    log_determinant = sp.log(nodes.Determinant(x))
    if set(terms) not in ({log_determinant, x}, {log_determinant, Inverse(x)}):
        return None
    a, is_inverse = terms[log_determinant], Inverse(x) in terms
    squares = distributed(-2, terms[Inverse(x) if is_inverse else x])
    count = distributed(-2 if is_inverse else 2, a)
    if is_inverse:
        mode, gradient = squares / count, a * Inverse(x) + Inverse(x) * squares * Inverse(x) / 2
        parameters = {"nu": count - size - 1, "Psi": squares}
    else:
        mode, gradient = count * inverse(squares), a * Inverse(x) - squares / 2
        parameters = {"nu": count + size + 1, "V": inverse(squares)}
    law = _law("InverseWishart" if is_inverse else "Wishart")
    return Kernel(mode, (-inf, inf), law, parameters, (count,), gradient=gradient)
