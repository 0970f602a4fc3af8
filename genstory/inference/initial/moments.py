"""Starting values by the method of moments, one argument of one observed line at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from inspect import signature

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import lsqr

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axes, ordered, shape_of, size_of
from genstory.algebra.expression import ONE, ZERO, Expression, constant, symbol, symbols_in
from genstory.algebra.operation import Op
from genstory.algebra.pushing import push_take
from genstory.inference.initial.jumps import is_scaled_correlation
from genstory.inference.initial.kernels import solved_for, typical_values
from genstory.inference.optimize.search_basis import whitening
from genstory.library.families.continuous import GAMMA, LOG_NORMAL
from genstory.library.families.family import Distribution, pair_of
from genstory.model.bound import BoundModel, RandomVariable
from genstory.numerics.quadratic.iterative import rough_least_squares
from genstory.plan.density.matching import (
    MatchTarget,
    Solver,
    match_targets,
    values_at,
)
from genstory.plan.modes import ModePlan, Values
from genstory.plan.reparam.units import unit_covariance

_MOST_ROWS = 4_000  # a start needs no more
_ROUNDING = 1e-13  # of the response
_MOST_DENSE_COLUMNS = 300  # a wider design is solved by LSQR
_ELEMENTS_EACH = 10  # for a start with many coordinates
_CONFLICT = 2.5  # scales of a prior; a second peak needs the data to be further off
_LEAST_WIDTH = 1e-8  # as a share of the data's, so that an exact fit still starts with some noise
# Of an operation that picks a value, the arguments from which it picks.
_ALTERNATIVES = {Op.TAKE: slice(1), Op.WHERE: slice(1, None), Op.STACK: slice(None)}


@dataclass(frozen=True, eq=False)
class Guess:
    values: Values
    curves: tuple[MatchTarget, ...]  # not linear in their parameters, which have no value yet


def guess(model: BoundModel, given: Values, to_mean: bool = False, turn: int = 0) -> Guess:
    """`to_mean` aims at the data's mean, which keeps an identity link in range.

    Each `turn` has other length scales for the Gaussian processes.
    """
    return MomentMatcher(model, dict(given), _least_squares, to_mean, turn).run()


def wide_guess(model: BoundModel, given: Values, size: int) -> Values:
    """For so many coordinates: from enough elements to reach nearly all, with no factorisation."""
    elements = max(_MOST_ROWS, _ELEMENTS_EACH * size)
    matcher = MomentMatcher(model, dict(given), rough_least_squares, most_elements=elements)
    return matcher.run().values


def from_few_rows(model: BoundModel, rng: np.random.Generator) -> Values:
    """A fit through a handful of random rows, which outliers seldom reach."""

    def solve(design: csr_array, response: Array) -> Array:
        count, width = design.shape
        rows = rng.choice(count, min(count, 2 * width - 1), replace=False)
        return _least_squares(design[rows], response[rows])

    return MomentMatcher(model, {}, solve).run().values


@dataclass(eq=False)
class MomentMatcher:
    """Gathers values by matching each argument of each observed line to the data, in turn."""

    model: BoundModel
    values: dict[Expression, Expression]
    solve: Solver
    to_mean: bool = False
    turn: int = 0
    most_elements: int | None = None  # of a line, in place of a few thousand rows
    curves: list[MatchTarget] = field(default_factory=list)

    @cached_property
    def _centres(self) -> Values:
        return dict(_latent_centres(self.model))

    def run(self) -> Guess:
        for variable in self.model.observed:
            value = _with_gaps_filled(self.model, variable)
            if not value.is_constant:
                continue
            for distribution in variable.distribution.components or (variable.distribution,):
                axes = ordered(variable.axes, distribution.event_axes)
                sample = _sampled(axes, variable.counted, self.most_elements)
                self._match_line(distribution.map(sample), sample(value))
        return Guess(self.values, tuple(self.curves))

    def _match_line(self, distribution: Distribution, data: Expression) -> None:
        """The location comes first, as the spread is guessed from its residuals."""
        family, arguments = distribution.family, distribution.arguments
        if family.guess is None:
            return
        axes = ordered(data.axes, *(x.axes for x in distribution.expressions() if not family.rank))
        values, keywords = data.array(axes), signature(family.guess).parameters
        width = float(np.std(values)) or float(np.max(np.abs(values))) or 1.0
        known = {k: x.array(axes) for k, x in arguments.items() if k in keywords and x.is_constant}
        for argument in sorted(family.arguments, key=lambda a: a.role != "location"):
            x = arguments[argument.name]
            with np.errstate(all="ignore"):
                wanted = family.guess(values, width, **known).get(argument.name)
            if wanted is not None:
                rms = self._match(x, constant(wanted, axes if np.ndim(wanted) else ()))
                if (
                    rms is not None
                    and argument.role == "location"
                    and np.array_equal(wanted, values)
                ):
                    width = max(rms, _LEAST_WIDTH * width)
            elif argument.domain.kind == "covariance" and distribution.axis:
                self._match(x, _variances(data) * op.identity(*pair_of(distribution.axis)))

    def _match(self, x: Expression, wanted: Expression) -> float | None:
        """Set the unset parameters in x so that it is near `wanted`; returns the residuals' rms."""
        centres = {s: self._centres[s] for s in symbols_in(x) if s in self._centres}
        if not centres:
            return self._match_parameters(op.substitute(x, self.values), wanted)
        # Latents sit at their centres, and their spreads share what that leaves.
        rms = self._match(op.substitute(x, centres), wanted)
        size = constant(0.7 * (rms if rms and wanted.axes else 1.0))  # one number leaves rounding
        for curve in (curve for curve in self.model.curves if curve.latents[0] in centres):
            centres = {s: centre for s, centre in centres.items() if s not in curve.latents}
            for part, value in typical_values(curve, float(size.detail), self.turn):
                self.values.update(solved_for(op.substitute(part, self.values), value))
        for variable in self.model.variables:
            arguments, axis = variable.distribution.arguments, variable.distribution.axis
            spread = arguments.get("sigma", arguments.get("cov"))
            if variable.symbol not in centres or spread is None:
                continue
            unit = unit_covariance(x, variable)
            if axis and is_scaled_correlation(self.model, spread):
                self._match_scaled_correlation(spread, size**2 * unit, pair_of(axis))
            else:
                self._match(spread, size**2 * unit if axis else size * op.sqrt(unit))
        return rms

    def _match_scaled_correlation(self, spread: Expression, wanted: Expression, pair: Axes) -> None:
        matrix = wanted.array(pair)
        scales = np.sqrt(matrix.diagonal())
        for unknown in self.model.unknowns_in([spread]):
            if unknown.support.kind == "correlation":
                value = constant(matrix / scales / scales[:, None], unknown.event_axes)
            elif size_of(unknown.axes) == len(scales):
                value = constant(scales.reshape(shape_of(unknown.axes)), unknown.axes)
            else:
                value = constant(scales.min())
            self.values.setdefault(unknown.symbol, value)

    def _match_parameters(self, x: Expression, wanted: Expression) -> float | None:
        defaults = dict.fromkeys(symbols_in(x), ZERO)
        if not defaults:
            return _rms((wanted - x).detail)
        match = match_targets([MatchTarget(x, wanted)], defaults, self.solve, self.to_mean)
        if match.nonlinear:
            self._match_parts(*match.nonlinear.values())
            return None
        self.values.update(match.values)
        return _rms(match.residuals)

    def _match_parts(self, target: MatchTarget) -> None:
        """Match the parts of what is not linear; or else leave it to be fitted as a curve."""
        x, wanted = target.expression, target.wanted
        if x.operation in _ALTERNATIVES and self.model.latents:
            for part in x.arguments[_ALTERNATIVES[x.operation]]:
                self._match(part, constant(np.nanmean(wanted.detail)))
        elif x.operation == Op.ADD and not x.axes and x.arguments[0].operation != Op.SYMBOL:
            for part in x.arguments:
                self._match(part, wanted / 2)
        elif set(symbols_in(x)) <= {unknown.symbol for unknown in self.model.parameters}:
            self.curves.append(target)


def _with_gaps_filled(model: BoundModel, variable: RandomVariable) -> Expression:
    """The line's value, with each element that a vector lacks at its mean over the rows."""
    x = variable.value
    pins = next((latent.pins for latent in model.latents if latent.symbol is x), None)
    if pins is None or not variable.distribution.event_axes:
        return x
    is_there, data = constant(~np.isnan(pins), x.axes), constant(np.nan_to_num(pins), x.axes)
    means = op.total(data, variable.axes) / op.maximum(op.total(is_there, variable.axes), 1)
    return op.where(is_there, data, means)


def _latent_centres(model: BoundModel) -> Iterator[tuple[Expression, Expression]]:
    """A typical value of each continuous latent; a series is held at one free level."""
    for latent in model.latents:
        variable, x = model.variable_of(latent), latent.symbol
        if variable is None or latent.is_discrete:
            continue
        centre, family = variable.distribution.arguments.get("mu"), variable.distribution.family
        if centre is not None and x in symbols_in(centre):
            yield x, symbol(f"{latent.name} (level)", ())
        elif centre is not None:
            yield x, op.exp(centre) if family is LOG_NORMAL else centre
        elif family is GAMMA:
            yield x, ONE


def _variances(data: Expression) -> Expression:
    """Over the rows; 1 where the data do not vary."""
    rows = tuple(axis for axis in data.axes if axis.kind == ROW)
    centred = data - op.total(data, rows) / size_of(rows)
    variances = op.total(op.square(centred), rows) / size_of(rows)
    return op.where(variances, variances, 1.0)


def _sampled(
    axes: Axes, counted: Expression, elements: int | None
) -> Callable[[Expression], Expression]:
    """Keeps a few thousand of the rows that count."""
    rows = next((axis for axis in axes if axis.kind == ROW), None)
    if rows is None:
        return lambda x: x
    live = np.flatnonzero(op.largest(counted, set(counted.axes) - {rows}).array((rows,)))
    most = 1 + elements * rows.size // size_of(axes) if elements else _MOST_ROWS
    if len(live) == rows.size <= most or not len(live):
        return lambda x: x
    kept = np.sort(np.random.default_rng(0).choice(live, min(len(live), most), replace=False))
    index = constant(kept, (rows._replace(name="sampled row", size=len(kept)),))
    return lambda x: push_take(x, {rows: index})


def _rms(values: Array) -> float | None:
    size = float(np.sqrt(np.mean(np.square(values)))) if np.size(values) else np.nan
    return size if np.isfinite(size) else None


def _least_squares(design: csr_array, response: Array) -> Array:
    """By an orthogonal factorization, which keeps its digits with uncentred predictors."""
    if design.shape[1] > _MOST_DENSE_COLUMNS:
        return np.asarray(lsqr(design, response, iter_lim=200)[0])
    dense = design.toarray()
    basis = whitening(dense)[0]
    solution = basis @ ((dense @ basis).T @ response)
    # What is only rounding is 0, or it would pass for a scale, and for a point inside a bound.
    effects = np.abs(solution) * np.abs(dense).max(axis=0, initial=0.0)
    return np.where(effects > _ROUNDING * np.abs(response).max(initial=0.0), solution, 0.0)


def _prior_centres(model: BoundModel) -> Iterator[tuple[Expression, Expression]]:
    for unknown in model.parameters:
        variable = model.variable_of(unknown)
        if variable is None:
            continue
        family = variable.distribution.family
        if (location := family.argument_with("location")) and family.support.lower == -np.inf:
            centre = variable.distribution.arguments[location]
            if centre.is_constant:
                yield unknown.symbol, centre


def distant_centres(model: BoundModel, values: Values) -> Values:
    """The centres of the priors from which the values lie several of their scales away."""
    distant = {}
    for source, centre in _prior_centres(model):
        prior = next(x.distribution for x in model.variables if x.symbol is source)
        scale = prior.arguments.get(prior.family.argument_with("scale") or "", ZERO)
        is_known = scale.is_constant and not scale.equals(0) and source in values
        if is_known and np.any((abs(values[source] - centre) > _CONFLICT * scale).detail):
            distant[source] = centre
    return distant


def point_from(plan: ModePlan, values: Values) -> Array:
    """The values in coordinates; what is not given or out of range starts in the middle."""
    coordinates = plan.coordinates
    whole = values_at(coordinates, np.zeros(coordinates.size)) | dict(_prior_centres(plan.model))
    point = coordinates.point_of(whole | {x: value for x, value in values.items() if x in whole})
    return np.where(np.isfinite(point), point, 0.0)
