"""The posterior predictive of each observed line, for new rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axes, ordered
from genstory.algebra.expression import ZERO, Expression, constant, symbols_in
from genstory.binder.resolve.script import Script
from genstory.data.columns.table import Column, Table
from genstory.errors import GenstoryError
from genstory.exact.conjugate.findings import findings, sources
from genstory.exact.conjugate.matrices import Matrices, Means, vectors_of
from genstory.exact.conjugate.normals import UNSEEN, Coefficients, student, variance_of
from genstory.exact.conjugate.pairs import LIKELIHOODS
from genstory.exact.conjugate.scalars import GammaPosterior
from genstory.exact.forms import posteriors
from genstory.exact.forms.conditionals import ConditionalPosterior
from genstory.exact.forms.layout import Layout, can_be_sliced, row_axis, some_rows
from genstory.exact.forms.marginals import Marginal
from genstory.exact.forms.posteriors import Batch, PosteriorFamily
from genstory.exact.updating import (
    headers_behind,
    matching,
    outcomes,
    row_count,
    used_columns,
    with_rows,
)
from genstory.library.families.continuous import (
    EXPONENTIAL,
    GAMMA,
    HALF_NORMAL,
    HALF_STUDENT_T,
    INVERSE_GAMMA,
    LAPLACE,
    LOG_NORMAL,
    PARETO,
    UNIFORM,
    WEIBULL,
)
from genstory.library.families.discrete import (
    BERNOULLI,
    BINOMIAL,
    CATEGORICAL,
    GEOMETRIC,
    NEGATIVE_BINOMIAL,
    POISSON,
)
from genstory.library.families.family import Family
from genstory.library.families.multivariate import MULTINOMIAL
from genstory.model.bound import BoundModel, RandomVariable
from genstory.names import Named

_TINY = 1e-300  # keeps the branch that np.where discards from dividing by zero


class _NoMoments(stats.rv_continuous):  # type: ignore[misc]
    def _munp(self, n: int, *shapes: Array) -> Any:
        return np.full(np.broadcast(*shapes).shape, np.inf)


class _LogStudent(_NoMoments):
    def _pdf(self, x: Array, nu: Array, s: Array) -> Any:
        return stats.t.pdf(np.log(x) / s, nu) / (s * x)

    def _cdf(self, x: Array, nu: Array, s: Array) -> Any:
        return stats.t.cdf(np.log(x) / s, nu)

    def _ppf(self, q: Array, nu: Array, s: Array) -> Any:
        return np.exp(s * stats.t.ppf(q, nu))


class _LogLomax(_NoMoments):
    def _pdf(self, x: Array, a: Array, r: Array) -> Any:
        return stats.lomax.pdf(np.log(x) / r, a) / (r * x)

    def _cdf(self, x: Array, a: Array, r: Array) -> Any:
        return stats.lomax.cdf(np.log(x) / r, a)

    def _ppf(self, q: Array, a: Array, r: Array) -> Any:
        return np.exp(r * stats.lomax.ppf(q, a))


class _DoubleLomax(stats.rv_continuous):  # type: ignore[misc]
    def _pdf(self, x: Array, a: Array) -> Any:
        return stats.lomax.pdf(np.abs(x), a) / 2

    def _cdf(self, x: Array, a: Array) -> Any:
        tail = stats.lomax.sf(np.abs(x), a) / 2
        return np.where(x < 0, tail, 1 - tail)

    def _ppf(self, q: Array, a: Array) -> Any:
        return np.sign(q - 0.5) * stats.lomax.isf(2 * np.minimum(q, 1 - q), a)

    def _stats(self, a: Array) -> Any:
        variance = np.where(a > 2, 2 / np.maximum((a - 1) * (a - 2), _TINY), np.inf)
        return np.where(a > 1, 0.0, np.nan), variance, None, None


class _UniformPareto(stats.rv_continuous):  # type: ignore[misc]
    def _pdf(self, x: Array, a: Array) -> Any:
        return a / (a + 1) * np.maximum(x, 1) ** (-a - 1)

    def _cdf(self, x: Array, a: Array) -> Any:
        return np.where(x < 1, a * x / (a + 1), 1 - np.maximum(x, 1) ** -a / (a + 1))

    def _ppf(self, q: Array, a: Array) -> Any:
        return np.where(q < a / (a + 1), q * (a + 1) / a, ((1 - q) * (a + 1)) ** (-1 / a))

    def _munp(self, n: int, a: Array) -> Any:
        return np.where(a > n, a / np.maximum(a - n, _TINY) / (n + 1), np.inf)


def _half_student(a: Array, r: Array) -> Any:
    assert HALF_STUDENT_T.scipy
    return HALF_STUDENT_T.scipy(stats, nu=2 * a, sigma=np.sqrt(r / a))


def _beta_negative_binomial(a: Array, b: Array, alpha: Array) -> Any:
    return stats.betanbinom(alpha.astype(int), a, b) if np.all(alpha % 1 == 0) else None


def _categorical(a: Array, b: Array) -> Any:
    if a.ndim > 1:
        return Batch(map(_categorical, a, b))
    return stats.rv_discrete(values=(np.arange(len(a)), a / (a + b)))()


def _multinomial(a: Array, b: Array, n: Array) -> Any:
    whole = np.allclose(a.sum(-1, keepdims=True), a + b)
    return stats.dirichlet_multinomial(a, n[..., 0].astype(int)) if whole else None


# For each likelihood: the posterior family of its first factor's base, raised to the factor's
# exponent, and the predictive from that family's arguments and the likelihood's known ones.
_COMPOUNDS: dict[Family, tuple[PosteriorFamily, Callable[..., Any]]] = {
    BERNOULLI: (posteriors.BETA, lambda a, b: stats.bernoulli(a / (a + b))),
    BINOMIAL: (posteriors.BETA, lambda a, b, n: stats.betabinom(n.astype(int), a, b)),
    GEOMETRIC: (posteriors.BETA, lambda a, b: stats.betanbinom(1, a, b, loc=1)),
    NEGATIVE_BINOMIAL: (posteriors.BETA, _beta_negative_binomial),
    CATEGORICAL: (posteriors.BETA, _categorical),
    MULTINOMIAL: (posteriors.BETA, _multinomial),
    POISSON: (posteriors.GAMMA, lambda a, r: stats.nbinom(a, r / (r + 1))),
    EXPONENTIAL: (posteriors.GAMMA, lambda a, r: stats.lomax(a, scale=r)),
    GAMMA: (posteriors.GAMMA, lambda a, r, alpha: stats.betaprime(alpha, a, scale=r)),
    INVERSE_GAMMA: (posteriors.GAMMA, lambda a, r, alpha: stats.betaprime(a, alpha, scale=1 / r)),
    PARETO: (posteriors.GAMMA, lambda a, r, m: _LogLomax(a=1.0, name="log_lomax")(a, r, scale=m)),
    LAPLACE: (posteriors.GAMMA, lambda a, r, mu: _DoubleLomax(name="double_lomax")(a, mu, r)),
    HALF_NORMAL: (posteriors.GAMMA, _half_student),
    WEIBULL: (posteriors.GAMMA, lambda a, r, alpha: stats.burr12(alpha, a, scale=r ** (1 / alpha))),
    UNIFORM: (
        posteriors.PARETO,
        lambda a, m, lower: _UniformPareto(a=0.0, name="uniform_pareto")(a, lower, m),
    ),
}


def _compound(
    variable: RandomVariable, parts: Sequence[ConditionalPosterior], axes: Axes, row: Any
) -> Any:
    distribution, given = variable.distribution, variable.distribution.arguments
    likelihood = LIKELIHOODS[distribution.family]
    family, make = _COMPOUNDS[distribution.family]
    assert likelihood.factors
    if distribution.family is NEGATIVE_BINOMIAL:
        base = 1 / (1 + given["mu"] / given["alpha"])
    elif distribution.axis:
        base, axes = given["p"], axes if distribution.event_axes else (*axes, distribution.axis)
    else:
        factor = likelihood.factors(variable.value, **given)[0]
        base = factor.base**factor.exponent
    posterior = next(filter(None, (part.marginal_of(base, axes) for part in parts)), None)
    if posterior is None or posterior.family != family:
        return None
    known = {k: x.array(axes)[row] for k, x in given.items() if k not in likelihood.arguments}
    return make(*(x[row] for x in posterior.arguments), **known)


def _normal(
    variable: RandomVariable, parts: Sequence[ConditionalPosterior], axes: Axes
) -> Marginal | None:
    spreads = [part for part in parts if isinstance(part, GammaPosterior)]
    noise = variance_of(variable, Layout(tuple(part.unknown for part in spreads)))
    variance, mean = noise.coefficient, variable.distribution.arguments["mu"]
    for axis in variable.distribution.event_axes:
        variance = op.diagonal(variance, (axis, axis.twin(axis.copy + 1)))
    group = op.where(noise.power, noise.place, -1).array(axes).astype(int)
    if not symbols_in(mean):
        return student(spreads, mean.array(axes), variance.array(axes), group)
    coefficients = next(part for part in parts if isinstance(part, Coefficients))
    projection = coefficients.projected(mean, axes)
    if projection is None:
        return None
    centre, variance_of_mean, group_of_mean = projection
    if np.any((group_of_mean != group) & (group_of_mean != UNSEEN)):
        return None
    return student(spreads, centre, variance_of_mean + variance.array(axes), group)


def _vectors(
    variable: RandomVariable, matrices: Matrices, means: Means | None, axes: Axes
) -> Marginal:
    vectors = vectors_of(
        replace(variable, value=ZERO), matrices.unknown, means.unknown if means else None
    )
    centre, multiple = -vectors.offset, vectors.multiple
    if means:
        centre = centre - vectors.slope[:, None] * means.centre[vectors.mean]
        multiple = multiple + vectors.slope**2 / means.kappa[vectors.mean]
    nu = (matrices.nu - matrices.size + 1)[vectors.matrix, None]
    scale = np.sqrt(np.diagonal(matrices.psi, 0, -2, -1)[vectors.matrix] * multiple[:, None] / nu)
    value_axes = (*variable.axes, *variable.distribution.event_axes)
    given = (
        constant(x.reshape([axis.size for axis in value_axes]), value_axes).array(axes)
        for x in np.broadcast_arrays(nu, centre, scale)
    )
    return Marginal(posteriors.STUDENT_T, tuple(given))


def _distribution(
    variable: RandomVariable, parts: Sequence[ConditionalPosterior], axes: Axes, row: Any
) -> Any:
    """`row` indexes the rows that are wanted."""
    if variable.distribution.family in _COMPOUNDS:
        return _compound(variable, parts, axes, row)
    if isinstance(parts[0], Matrices):
        means = next((part for part in parts if isinstance(part, Means)), None)
        marginal: Marginal | None = _vectors(variable, parts[0], means, axes)
    else:
        marginal = _normal(variable, parts, axes)
    if marginal is None:
        return None
    *nu, centre, scale = (x[row] for x in marginal.arguments)
    if variable.distribution.family is not LOG_NORMAL:
        return Marginal(marginal.family, (*nu, centre, scale)).frozen()
    if nu:
        return _LogStudent(a=0.0, name="log_t")(*nu, scale, scale=np.exp(centre))
    return stats.lognorm(scale, scale=np.exp(centre))


def _needs(model: BoundModel, variable: RandomVariable) -> set[str]:
    return headers_behind(model, {*sources(model, *variable.inputs())})


def _padded(
    model: BoundModel, old: Mapping[str, Column], given: Mapping[str, Column]
) -> dict[str, Column]:
    """The new rows with every column: outcomes left empty, and stand-ins for what is lacking."""
    count, seen = row_count(given), outcomes(model)
    used = {header for variable in model.observed for header in _needs(model, variable)}
    rows = {}
    for header, column in old.items():
        entries = np.atleast_1d(column.values)
        if header in used and header in given:
            rows[header] = _complete(given[header], count)
        elif header in seen or not column.is_scalar:
            first = np.argmin(np.atleast_1d(column.missing).reshape(len(entries), -1).any(axis=1))
            values = np.repeat(entries[first : first + 1], count, axis=0)
            if header in seen and header not in used:
                values[...] = np.nan if column.is_numeric else None
            rows[header] = replace(column, values=values, row_numbers=None)
    return rows


def _complete(column: Column, count: int) -> Column:
    if column.missing.any():
        at = np.argwhere(np.atleast_1d(column.missing))[0]
        raise column.fault(at, "it is missing, and the prediction needs it.", fix="Fill it in.")
    if column.is_scalar:
        return replace(column, values=np.full(count, column.values[()], column.values.dtype))
    return column


def _unseen(model: BoundModel, count: int) -> BoundModel:
    """The model with no weight on its last rows, so that they only bring their labels."""

    def unweighted(variable: RandomVariable) -> RandomVariable:
        rows = row_axis(variable)
        if rows is None or not variable.is_observed:
            return variable
        earlier: Expression = op.positions(rows) < rows.size - count
        return replace(variable, weight=variable.weight * earlier)

    return replace(model, variables=tuple(map(unweighted, model.variables)))


def predictive(script: Script, model: BoundModel, table: Table | None, new: object) -> Named[Any]:
    old = used_columns(model, table)
    given = {} if new is None else matching(old, new)
    count = row_count(given)
    fixed = {header for header, column in old.items() if column.is_scalar} - outcomes(model)
    wanted = [
        variable.name for variable in model.observed if _needs(model, variable) <= {*given, *fixed}
    ]
    longer = _unseen(with_rows(script, model, old, _padded(model, old, given))[1], count)
    row = 0 if all(column.is_scalar for column in given.values()) else slice(None)
    distributions: dict[str, Any] = {}
    for finding in findings(longer):
        if finding.solution is None:
            continue
        for variable in finding.block.observed:
            rows = row_axis(variable)
            if variable.name not in wanted or rows is None or not can_be_sliced(variable, rows):
                continue
            last = some_rows(variable, rows, rows.size - count, count)
            data_axes = next(x.axes for x in longer.data_inputs if x.symbol is variable.symbol)
            axes = tuple(rows._replace(size=count) if a.kind == ROW else a for a in data_axes)
            assert ordered(axes) == ordered(last.axes, last.distribution.event_axes)
            with np.errstate(all="ignore"):
                distribution = _distribution(last, finding.solution.parts, axes, row)
            name = variable.name if variable.inverse is None else variable.text.split(" ~ ")[0]
            distributions |= {} if distribution is None else {name: distribution}
    if not distributions:
        needed = sorted(
            {h for variable in model.observed for h in _needs(model, variable)} - {*given, *fixed}
        )
        fix = f"Pass new rows with {', '.join(needed)}." if needed else "Use fit.predict."
        raise GenstoryError("no line has a closed-form predictive for these rows.", fix=fix)
    return Named(distributions)
