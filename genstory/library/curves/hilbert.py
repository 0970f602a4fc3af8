"""A Gaussian process as a finite sum of fixed waves with independent Normal weights.

The sines in a box are those of Solin and Särkkä (2020) and of `pm.gp.HSGP`. A periodic kernel has
its Fourier series, and a linear or constant one is such a sum already.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import pi

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, Axis
from genstory.algebra.expression import ONE, ZERO, Expression, constant
from genstory.algebra.operation import Op
from genstory.library.curves.kernels import (
    LENGTH,
    LINEAR,
    PERIOD,
    PERIODIC,
    Kernel,
    Points,
    Term,
)

# A weight's variance never falls below this share of the largest, so that it has a density.
_LEAST_SHARE = 1e-14
_TINY = 1e-200
_SAMPLES_A_HARMONIC = 4  # of a period, for its Fourier coefficients


@dataclass(frozen=True)
class Box:
    """The sines span `boundary` times the inputs' range, with `terms` of them along each input."""

    centres: tuple[float, ...]
    half_ranges: tuple[float, ...]
    boundary: float
    terms: int

    @property
    def half_widths(self) -> tuple[float, ...]:
        return tuple(self.boundary * half for half in self.half_ranges)


@dataclass(frozen=True, eq=False)
class Waves:
    """Functions of the inputs along `axis`, and the variance of each one's weight."""

    axis: Axis
    values: Expression
    variances: Expression


def has_waves(term: Term, inputs: int) -> bool:
    forms = [factor.form for factor in term.factors]
    if len(forms) != 1:
        return not forms
    return bool(forms[0].log_spectrum) or forms[0] is LINEAR or (forms[0], inputs) == (PERIODIC, 1)


def waves(kernel: Kernel, box: Box, x: Points, name: str) -> list[Waves]:
    """Their axes are named after `name`. Every term must have waves."""
    spectral = [t for t in kernel.terms if t.factors and t.factors[0].form.log_spectrum]
    names = _axis_names(name)
    parts = [_sines(spectral, box, x, next(names))] if spectral else []
    for term in (term for term in kernel.terms if term not in spectral):
        if term.factors and term.factors[0].form is PERIODIC:
            parts.append(_harmonics(term, box.terms, x[0], next(names)))
        else:
            axis = Axis(LABEL, next(names), len(x) if term.factors else 1)
            values = op.stack(axis, x if term.factors else [ONE])
            parts.append(Waves(axis, values, term.variance + _TINY))
    return parts


def _axis_names(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}_{k}" for k in range(2, 1000))


def _sines(terms: Sequence[Term], box: Box, x: Points, name: str) -> Waves:
    orders = np.array(list(product(range(1, box.terms + 1), repeat=len(x))))
    axis, halves = Axis(LABEL, name, len(orders)), box.half_widths
    frequencies = [
        constant(pi * k / (2 * h), (axis,)) for k, h in zip(orders.T, halves, strict=True)
    ]
    sides = zip(x, frequencies, box.centres, halves, strict=True)
    sines = (Op.SIN(frequency * (at - (centre - half))) for at, frequency, centre, half in sides)
    variances = ZERO
    for term in terms:
        form, lengths = term.factors[0].form, term.factors[0].given(LENGTH)
        assert form.log_spectrum is not None
        square = op.add_all(map(op.square, map(Expression.__mul__, frequencies, lengths)))
        # The sines have a height of 1, so that a weight is in the curve's own units.
        volume = reduce(Expression.__mul__, lengths) / float(np.prod(halves))
        share = volume * op.exp(form.log_spectrum(square, len(x)))
        variances = variances + term.variance * (share + _LEAST_SHARE * op.take(share, {axis: 0}))
    return Waves(axis, reduce(Expression.__mul__, sines), variances + _TINY)


def _harmonics(term: Term, terms: int, x: Expression, name: str) -> Waves:
    """A constant, and then a cosine and a sine of each harmonic."""
    (period,), lengths = term.factors[0].given(PERIOD), term.factors[0].given(LENGTH)
    axis = Axis(LABEL, name, terms | 1)
    places = np.arange(axis.size)
    orders = constant((places + 1) // 2, (axis,))
    phases = constant(np.where((places % 2 == 0) & (places > 0), pi / 2, 0), (axis,))
    samples = Axis(LABEL, " phase", _SAMPLES_A_HARMONIC * axis.size)
    turns = op.positions(samples) / samples.size
    cosines = Op.COS(2 * pi * orders * turns) * ((1 + (orders > 0)) / samples.size)
    shares = op.contract(cosines, PERIODIC.covariance([turns], [ZERO], [ONE], lengths), (samples,))
    values = Op.COS(2 * pi * orders * (x / period) - phases)
    return Waves(axis, values, term.variance * (shares + 10 * _LEAST_SHARE) + _TINY)


def covariance_error(kernel: Kernel, box: Box, points: Sequence[Expression]) -> float:
    """The largest error of a covariance between the points, as a share of its term's variance.

    The kernel holds numbers only, and the points lie along one axis.
    """
    (axis,) = points[0].axes
    others = [op.rename(x, {axis: axis.twin()}) for x in points]
    whole, errors = float(np.max(kernel.covariance(points, points).detail)), [0.0]
    for term in kernel.terms:
        approximate = op.add_all(
            op.contract(w.values * w.variances, op.rename(w.values, {axis: axis.twin()}), (w.axis,))
            for w in waves(Kernel((term,)), box, points, " wave")
        )
        exact = term.covariance(points, others)
        # A term that the fit has all but dropped may have any length scale.
        if (variance := float(np.max(exact.detail))) > 1e-6 * whole:
            errors.append(float(np.max(abs(approximate - exact).detail)) / variance)
    return max(errors)
