"""Normal variables whose means are linear in the unknowns: means and regressions.

Each prior and each observation is one weighted equation. A spread may be unknown if it scales
all the equations of a coefficient alike, as in Normal–InverseGamma or with flat priors. A variance
group is the equations and coefficients that one spread scales, numbered by that spread's place.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axes, ordered, shape_of, size_of
from genstory.algebra.expression import Expression, constant, postorder, symbols_in
from genstory.algebra.linear import affine
from genstory.algebra.operation import Op
from genstory.errors import listed
from genstory.exact.conjugate.monomials import Monomial, compact, monomial, scaled_matrix
from genstory.exact.conjugate.natural_parameters import (
    DATA,
    NaturalParameters,
    names_in,
    refuse_degenerate,
)
from genstory.exact.conjugate.scalars import GammaPosterior
from genstory.exact.conjugate.squares import MOST_COUPLED, Rows, Squares, least_squares
from genstory.exact.forms import posteriors
from genstory.exact.forms.conditionals import ConditionalPosterior
from genstory.exact.forms.derivation import Step, added
from genstory.exact.forms.layout import Layout, NoClosedForm, Values, everywhere, row_slices, whole
from genstory.exact.forms.marginals import PINNED, Marginal, marginal, shown
from genstory.library.families.continuous import LOG_NORMAL
from genstory.library.families.family import pair_of
from genstory.library.families.formulas import LOG_ROOT_TWO_PI
from genstory.model.bound import RandomVariable, Unknown

_MOST_DENSE = 64  # coefficients, beyond which a design with indexes is kept sparse
UNSEEN = -2  # the variance group of a coefficient that no equation has used
_ROUNDING = 1e-13  # of the largest entry of a precision matrix; any less is shown as 0


def variance_of(variable: RandomVariable, spreads: Layout) -> Monomial:
    """The variance, or the covariance matrix, as a constant times a power of one unknown."""
    distribution = variable.distribution
    spread = distribution.arguments["cov" if distribution.event_axes else "sigma"]
    variance = monomial(spread, spreads)
    if variance and distribution.axis and distribution.event_axes:
        variance = scaled_matrix(variance, pair_of(distribution.axis))
    elif variance:
        variance = variance.raised(2) if everywhere(variance.coefficient >= 0) else None
    if variance is None or not compact(variance.complement).equals(0):
        raise NoClosedForm(
            f"the variance of {variable.name} is not a multiple of one power of {names_in(spread)}"
        )
    return variance


def _equations(
    variable: RandomVariable, layout: Layout, variance: Monomial, is_sparse: bool
) -> Rows:
    distribution = variable.distribution
    axes = ordered(variable.axes, distribution.event_axes)
    if distribution.family is LOG_NORMAL and not variable.is_observed:
        raise NoClosedForm(f"the LogNormal prior of {variable.name} is not conjugate")
    value = op.log(variable.value) if distribution.family is LOG_NORMAL else variable.value
    error, weight = distribution.arguments["mu"] - value, op.sqrt(variable.counted)
    if distribution.axis and distribution.event_axes:
        pair = pair_of(distribution.axis)
        error = error + constant(np.zeros(distribution.axis.size), pair[:1])
        error = op.times_vector(
            op.inverse(op.cholesky(variance.coefficient, pair), pair), error, pair
        )
    else:
        refuse_degenerate(variable, variance.coefficient, variable.counted)
        weight = op.scale(weight, 1 / op.sqrt(variance.coefficient))
    form = affine(error * weight, layout.symbols)
    if form is None or not form.has_constant_design:
        mean = distribution.arguments["mu"]
        raise NoClosedForm(f"the mean of {variable.name} is not linear in {names_in(mean)}")
    design = (form.design if is_sparse else form.dense)(axes, layout.symbols)
    group = compact(op.where(variance.power, variance.place, -1))
    target = -form.offset.array(axes).ravel()
    return Rows(design, target, whole(group, axes if group.axes else ()))


def _pins(layout: Layout) -> Array:
    """Each coefficient's pinned value, or NaN."""
    parts = (
        np.full(size_of(u.axes), np.nan) if u.pins is None else u.pins.ravel()
        for u in layout.unknowns
    )
    return np.concatenate([np.zeros(0), *parts])


def _is_sparse(variables: Sequence[RandomVariable], layout: Layout) -> bool:
    means = [variable.distribution.arguments["mu"] for variable in variables]
    indexed = any(
        (x.operation == Op.TAKE and any(axis.kind == ROW for axis in x.axes))
        or (x.operation == Op.SYMBOL and any(axis.kind == ROW for axis in x.axes))
        for x in postorder(means)
    )
    summed = any(x.operation in (Op.CONTRACT, Op.SUM) for x in postorder(means))
    return layout.size > (MOST_COUPLED if summed and not indexed else _MOST_DENSE)


def _assign_groups(groups: Array, rows: Rows, names: str) -> None:
    """Give each coefficient the one unknown spread that scales its equations."""
    if len(rows.group) == 1:
        columns = np.flatnonzero(abs(rows.design).sum(axis=0))
        assigned = rows.group[0]
    else:
        which, columns = rows.design.nonzero()
        assigned = rows.group[which]
    groups[columns] = np.where(groups[columns] == UNSEEN, assigned, groups[columns])
    if np.any(groups[columns] != assigned):
        raise NoClosedForm(
            f"the priors and the noise are not scaled alike by {names} (a mean's Normal prior is "
            "conjugate when its variance is a multiple of the noise's)"
        )


def fit_normals(
    variables: Sequence[RandomVariable], layout: Layout, natural: NaturalParameters
) -> "Coefficients":
    """Solve for the coefficients, and add what is left to the spreads' natural parameters."""
    spreads, pins, is_sparse = natural.layout, _pins(layout), _is_sparse(variables, layout)
    free, names = np.isnan(pins), listed(u.name for u in spreads.unknowns)
    groups = np.full(int(free.sum()), UNSEEN)
    shares = np.zeros((2, 2, len(groups)))  # of the priors and the data: diag(XᵀX) and Xᵀy
    passes = iter((True, False))

    def rows() -> Iterator[Rows]:
        is_first = next(passes)
        for variable in variables:
            for some in row_slices(variable, 4 if is_sparse else max(layout.size // 2, 1)):
                variance = variance_of(some, spreads)
                design, target, group = _equations(some, layout, variance, is_sparse)
                if not free.all():
                    design, target = design[:, free], target - design @ np.nan_to_num(pins)
                if is_first:
                    _assign_groups(groups, Rows(design, target, group), names)
                    _count(natural, some, variance)
                    if len(groups) == 1:
                        column = design[:, 0]
                        shares[int(variable.is_observed), :, 0] += column @ column, column @ target
                yield Rows(design, target, group)

    squares = least_squares(rows, groups, spreads.size, is_sparse)
    natural.rate[DATA] += squares.residual[:-1] / 2
    latent = layout.flat({u.symbol: constant(u.is_latent) for u in layout.unknowns})[free] > 0
    for volume, chosen in ((natural.latent_volume, latent), (natural.volume, ~latent)):
        counts = np.bincount(groups[chosen & (groups >= 0)], minlength=spreads.size)
        volume -= counts * (natural.exponent or 0) / 2
    return Coefficients(layout, pins, squares, np.maximum(groups, -1), shares)


def _count(natural: NaturalParameters, variable: RandomVariable, variance: Monomial) -> None:
    natural.agree(-variance.power)
    amount = -0.5 * variance.power * variable.counted
    axes = ordered(variable.axes, variable.distribution.event_axes)
    natural.power[DATA] += natural.layout.sums(variance.place, amount, axes)


def student(
    spreads: Sequence[GammaPosterior], mean: Array, variance: Array, group: Array
) -> Marginal:
    """The distribution of mean + √variance × a Normal whose precision is the group's."""
    if np.all(group < 0):
        return marginal(posteriors.NORMAL, mean, np.maximum(np.sqrt(variance), PINNED))
    layout = Layout(tuple(part.unknown for part in spreads))
    shapes = layout.flat({p.unknown.symbol: constant(p.a, p.unknown.axes) for p in spreads})
    rates = layout.flat({p.unknown.symbol: constant(p.b, p.unknown.axes) for p in spreads})
    a, b = shapes[np.maximum(group, 0)], rates[np.maximum(group, 0)]
    scale = np.sqrt(variance * np.where(group < 0, 1.0, b / a))
    nu = np.where(group < 0, np.inf, 2 * a)
    return marginal(posteriors.STUDENT_T, nu, mean, np.maximum(scale, PINNED))


@dataclass(frozen=True, eq=False)
class Coefficients(ConditionalPosterior):
    """Normal given the spreads. Arrays are over the coefficients that are not pinned."""

    layout: Layout
    pins: Array
    squares: Squares
    groups: Array
    shares: Array
    spreads: tuple[GammaPosterior, ...] = ()

    def given(self, spreads: Sequence[ConditionalPosterior]) -> "Coefficients":
        return replace(self, spreads=tuple(p for p in spreads if isinstance(p, GammaPosterior)))

    @cached_property
    def spread_layout(self) -> Layout:
        return Layout(tuple(part.unknown for part in self.spreads))

    def _values(self, free: Array, batch: Axes = ()) -> Values:
        flat = np.broadcast_to(self.pins, (*shape_of(batch), len(self.pins))).copy()
        flat[..., np.isnan(self.pins)] = free
        return self.layout.values(flat, batch)

    def _sds(self, values: Values, batch: Axes = ()) -> Array:
        exponent = self.spreads[0].exponent if self.spreads else 1.0
        sds = self.spread_layout.flat(values, batch) ** (-exponent / 2)
        return np.concatenate([sds, np.ones((*shape_of(batch), 1))], axis=-1)[..., self.groups]

    def mode(self) -> Values:
        return self._values(np.where(self.squares.unidentified, np.nan, self.squares.mean))

    def is_proper(self) -> bool:
        return not self.squares.unidentified.any()

    def marginals(self) -> dict[Unknown, Marginal]:
        marginals = {u: self.marginal_of(u.symbol, u.axes) for u in self.layout.unknowns}
        return {unknown: posterior for unknown, posterior in marginals.items() if posterior}

    def draw(self, batch: Axes, rng: np.random.Generator, given: Values) -> Values:
        white = rng.standard_normal((len(self.groups), size_of(batch)))
        noise = (self.squares.root @ white).T.reshape(*shape_of(batch), -1)
        return self._values(self.squares.mean + self._sds(given, batch) * noise, batch)

    def probe(self, step: float) -> Values:
        centre = {x: v for part in self.spreads for x, v in part.probe(0).items()}
        move = self.squares.root @ (step * np.cos(np.arange(len(self.groups))))
        return self._values(self.squares.mean + self._sds(centre) * move)

    def log_density(self, values: Values) -> float:
        sds = self._sds(values)
        deviation = self.layout.flat(values)[np.isnan(self.pins)] - self.squares.mean
        white = self.squares.whitener @ (deviation / sds)
        front = self.squares.log_determinant - np.sum(np.log(sds) + LOG_ROOT_TWO_PI)
        return float(front - 0.5 * white @ white)

    def projected(self, x: Expression, axes: Axes) -> tuple[Array, Array, Array] | None:
        """Of a linear function: its mean, its variance for a spread of 1, and its group."""
        form = affine(x, self.layout.symbols)
        if form is None or not form.has_constant_design or not form.offset.is_constant:
            return None
        design = form.design(axes, self.layout.symbols)
        mean = form.offset.array(axes).ravel() + design @ np.nan_to_num(self.pins)
        design = design[:, np.isnan(self.pins)]
        which, columns = design.nonzero()
        group = np.full(len(mean), UNSEEN)
        group[which] = self.groups[columns]
        if np.any(group[which] != self.groups[columns]):
            return None
        spread = design @ self.squares.root
        squares = spread.multiply(spread) if sparse.issparse(spread) else spread * spread
        flat = (mean + design @ self.squares.mean, squares.sum(axis=1), group)
        centre, variance, group = (np.reshape(array, shape_of(axes)) for array in flat)
        return centre, variance, group

    def marginal_of(self, x: Expression, axes: Axes) -> Marginal | None:
        if x.operation == Op.EXP:
            inner = self.marginal_of(x.arguments[0], axes)
            if inner is None or inner.family != posteriors.NORMAL:
                return None
            return replace(inner, family=posteriors.LOG_NORMAL)
        projection = self.projected(x, axes) if symbols_in(x) else None
        return projection and student(self.spreads, *projection)

    def steps(self) -> list[Step]:
        squares = self.squares
        if len(self.groups) == 1:
            weights, moments = self.shares[:, :, 0].T
            weighted = f"({shown(moments[0])} + {shown(moments[1])})/{shown(weights.sum())}"
            return [
                added("κ" if self.spreads else "Λ", weights[0], weights[1], "from the data"),
                Step("m", weighted, "", squares.mean[0]),
            ]
        corner = squares.whitener[:, :7]  # more than is shown
        precision = corner.T @ corner
        precision = precision.toarray() if sparse.issparse(precision) else precision
        rounding = _ROUNDING * abs(precision).max(initial=0)
        precision = np.where(abs(precision) > rounding, precision, 0)
        return [
            Step("Λ", "Λ₀ + XᵀWX", "", precision),
            Step("m", "Λ⁻¹(Λ₀m₀ + XᵀWy)", "", squares.mean),
        ]
