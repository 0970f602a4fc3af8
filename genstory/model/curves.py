"""What the later stages must know of a curve, beyond its Normal lines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, LABEL, Array, Axis, ordered, shape_of, size_of
from genstory.algebra.expression import ZERO, Expression, constant, postorder, symbols_in
from genstory.algebra.operation import Op
from genstory.algebra.program import Program
from genstory.errors import Notice
from genstory.library.curves.bases import MOST_COLUMNS
from genstory.library.curves.hilbert import Box, covariance_error
from genstory.library.curves.kernels import Kernel
from genstory.library.families.family import pair_of

JITTER = 1e-10  # the share of its mean that is added to a covariance's diagonal, so that it factors
MOST_ERROR = 0.01  # of an approximate covariance, as a share of the variance
INPUTS = " input"  # the axis along which the inputs of a curve are stacked
_TINY = 1e-200
_MOST_USED = 0.9  # of a spline's wiggles; beyond it the knots, not the penalty, keep it smooth
_AT_ONCE = 2_000_000  # numbers in the matrices of a batch
_PROBES = 60  # inputs between which the approximation's error is measured
_MOST_PROBED_WAVES = 20_000


@dataclass(frozen=True, eq=False)
class Curve:
    """A Gaussian process, a spline or an ICAR.

    An exact process has one latent, its values at `points`. Any other curve is a sum of fixed
    functions, and its latents are their weights.
    """

    name: str
    latents: tuple[Expression, ...]
    points: Array  # the distinct inputs in rising order, over (point, input)
    kernel: Kernel | None = None
    box: Box | None = None  # of the Hilbert-space approximation
    spread: Expression = ZERO  # of a spline or an ICAR

    @property
    def is_spline(self) -> bool:
        return self.kernel is None and bool(self.points.size)

    @property
    def is_exact_process(self) -> bool:
        return self.kernel is not None and self.box is None


def coordinates(points: Array, axis: Axis) -> list[Expression]:
    return [constant(column, (axis,)) for column in points.T]


def covariance(kernel: Kernel, here: Sequence[Expression], axis: Axis) -> Expression:
    """Over the axis and its twin, with the jitter."""
    pair = pair_of(axis)
    mean_variance = op.total(kernel.covariance(here, here), (axis,)) / axis.size
    exact = kernel.covariance(here, [op.rename(x, {axis: pair[1]}) for x in here])
    return exact + (JITTER * mean_variance + _TINY) * op.identity(*pair)


def approximation_error(
    curve: Curve, values: Mapping[Expression, Expression], box: Box | None = None
) -> float | None:
    """At values of the kernel's unknowns; None if the curve is exact, or one has no value."""
    if curve.kernel is None or curve.box is None:
        return None
    kernel = curve.kernel.map(lambda x: op.substitute(x, values))
    numbers = [t.variance for t in kernel.terms]
    numbers += [x for factor in kernel.factors for given in factor.arguments for x in given]
    if not all(x.is_constant and not np.isnan(x.detail).any() for x in numbers):
        return None
    spaced = np.linspace(0, len(curve.points) - 1, _PROBES).astype(int)
    ends = (*curve.points.argmin(axis=0), *curve.points.argmax(axis=0))
    points = curve.points[np.unique([*spaced, *ends])]
    probes = coordinates(points, Axis(LABEL, " probe", len(points)))
    return covariance_error(kernel, box or curve.box, probes)


def too_coarse(curve: Curve, values: Mapping[Expression, Expression], where: str) -> Notice | None:
    """If the approximation is not to be trusted at these values, what would mend it."""
    error, box = approximation_error(curve, values), curve.box
    if error is None or box is None or error <= MOST_ERROR:
        return None
    options = (
        Box(box.centres, box.half_ranges, box.boundary * wider, box.terms * wider * finer)
        for wider, finer in ((1, 2), (2, 1), (1, 4), (4, 1), (2, 2), (1, 8), (8, 1), (1, 16))
    )
    small = (x for x in options if x.terms ** len(x.centres) <= _MOST_PROBED_WAVES)
    better = next(
        (x for x in small if (approximation_error(curve, values, x) or 0) <= MOST_ERROR), None
    )
    fix = "No nearby terms= or boundary= mends that: use the exact process, or a smoother kernel."
    if better:
        fix = f"Fit again with terms={better.terms}, boundary={better.boundary:g}."
    message = (
        f"The approximation of {curve.name} is too coarse: at {where} a covariance is off by "
        f"{error:.1%} of the variance, and the limit is {MOST_ERROR:.0%}. {fix}"
    )
    return Notice("approximation", message, (curve.name,))


def too_few_knots(curve: Curve, variances: Array) -> Notice | None:
    """From the conditional variances of a spline's weights, as shares of their prior variances."""
    used, knots = float(np.sum(1 - variances)), len(variances) + 2
    if not (used > _MOST_USED * len(variances) and knots < len(curve.points)):
        return None
    message = (
        f"{curve.name} uses {used:.1f} of the {len(variances)} bends that its knots allow, so they "
        f"may be too few. Compare with knots={min(2 * knots, len(curve.points), MOST_COLUMNS)}."
    )
    return Notice("knots", message, (curve.name,)) if knots < MOST_COLUMNS else None


def evaluated(
    roots: Sequence[Expression], values: Mapping[Expression, Expression]
) -> list[Expression]:
    """As `substitute_all`; but one draw at a time, where each needs a large matrix of its own."""
    sources = symbols_in(*roots)
    batch = ordered(a for x in sources if x in values for a in values[x].axes if a.kind == BATCH)
    largest = max(
        (size_of(x.axes) for x in postorder(roots) if x.operation == Op.CHOLESKY), default=0
    )
    if not batch or largest * size_of(batch) <= _AT_ONCE or not values.keys() >= set(sources):
        return op.substitute_all(roots, values)
    moving = [x for x in sources if set(batch) & set(values[x].axes)]
    rest = op.substitute_all(roots, {x: values[x] for x in sources if x not in moving})
    program, arrays = Program(moving, rest), [values[x].array((*batch, *x.axes)) for x in moving]
    results = [np.empty(shape_of((*batch, *x.axes))) for x in rest]
    for index in np.ndindex(shape_of(batch)):
        for result, array in zip(results, program(*(x[index] for x in arrays)), strict=True):
            result[index] = array
    return [constant(array, (*batch, *x.axes)) for array, x in zip(results, rest, strict=True)]
