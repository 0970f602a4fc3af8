"""Starting points from the data and the story's structure."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
from scipy.sparse.linalg import lsqr

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axes, ordered, shape_of, size_of
from genstory.algebra.expression import ONE, Expression, constant, symbol, symbols_in
from genstory.algebra.linear import affine
from genstory.algebra.operation import Op, inverted
from genstory.algebra.pushing import push_take
from genstory.inference.optimize.search_basis import whitening
from genstory.library.families.family import Distribution, pair_of
from genstory.model.bound import BoundModel
from genstory.plan.density.matching import values_at
from genstory.plan.modes import ModePlan, Values

type Chooser = Callable[[Array, int], Array]  # from usable rows and a count of unknowns, some rows

_MOST_ROWS = 4_000  # a start needs no more
_LINKS = (Op.EXP, Op.SIGMOID, Op.NDTR, Op.SQRT, Op.SQUARE, Op.NEGATIVE)
# Of an operation that picks a value, the arguments from which it picks.
_ALTERNATIVES = {Op.TAKE: slice(1), Op.WHERE: slice(1, None), Op.STACK: slice(None)}


@dataclass(frozen=True, eq=False)
class Curve:
    """An argument that is not linear in the parameters, and the values that it should be near."""

    expression: Expression
    target: Expression


@dataclass(frozen=True, eq=False)
class Guess:
    values: Values
    curves: tuple[Curve, ...]  # whose parameters have no value yet


def guess(model: BoundModel, given: Values, level: bool = False) -> Guess:
    """`level` aims at the data's mean, which keeps an identity link in range."""
    return MomentMatcher(model, dict(given), level=level).run()


def from_few_rows(model: BoundModel, rng: np.random.Generator) -> Values:
    """A fit through a handful of random rows, which outliers seldom reach."""

    def choose(rows: Array, width: int) -> Array:
        return rng.choice(rows, min(len(rows), 2 * width - 1), replace=False)

    return MomentMatcher(model, {}, choose=choose).run().values


@dataclass(eq=False)
class MomentMatcher:
    """Gathers values by aiming each argument of each observed line at the data, in turn."""

    model: BoundModel
    values: dict[Expression, Expression]
    curves: list[Curve] = field(default_factory=list)
    choose: Chooser = lambda rows, _: rows
    level: bool = False

    @cached_property
    def _centres(self) -> Values:
        return dict(_latent_centres(self.model))

    def run(self) -> Guess:
        for variable in (
            variable for variable in self.model.observed if variable.value.is_constant
        ):
            for distribution in variable.distribution.components or (variable.distribution,):
                sample = _sampled(ordered(variable.axes, distribution.event_axes), variable.counted)
                self._line(distribution.map(sample), sample(variable.value))
        return Guess(self.values, tuple(self.curves))

    def _line(self, distribution: Distribution, data: Expression) -> None:
        """The location comes first, as the spread is guessed from what it leaves."""
        targets = distribution.family.guess
        if targets is None:
            return
        axes = ordered(
            data.axes, *(x.axes for x in distribution.expressions() if not distribution.family.rank)
        )
        values, wanted = data.array(axes), signature(targets).parameters
        width = float(np.std(values)) or float(np.max(np.abs(values))) or 1.0
        known = {
            k: x.array(axes)
            for k, x in distribution.arguments.items()
            if k in wanted and x.is_constant
        }
        for argument in sorted(distribution.family.arguments, key=lambda a: a.role != "location"):
            x = distribution.arguments[argument.name]
            with np.errstate(all="ignore"):
                target = targets(values, width, **known).get(argument.name)
            if target is not None:
                left = self._aim(x, constant(target, axes if np.ndim(target) else ()))
                fitted = argument.role == "location" and np.array_equal(target, values)
                width = max(left, 1e-8 * width) if fitted and left is not None else width
            elif argument.domain.kind == "covariance" and distribution.axis:
                self._aim(x, _variances(data) * op.identity(*pair_of(distribution.axis)))

    def _aim(self, x: Expression, target: Expression) -> float | None:
        """Set the unset parameters in x so that it is near the target; returns the rms left."""
        centres = {s: self._centres[s] for s in symbols_in(x) if s in self._centres}
        if not centres:
            return self._solve(*_peeled(op.substitute(x, self.values), target))
        # Latents sit at their centres, and their spreads share what that leaves.
        left = self._aim(op.substitute(x, centres), target)
        size = constant(0.7 * (left or 1.0))
        for distribution in (
            variable.distribution for variable in self.model.variables if variable.symbol in centres
        ):
            spread = distribution.arguments.get("sigma", distribution.arguments.get("cov"))
            if spread is not None:
                self._aim(
                    spread,
                    size**2 * op.identity(*pair_of(distribution.axis))
                    if distribution.axis
                    else size,
                )
        return left

    def _solve(self, x: Expression, target: Expression) -> float | None:
        symbols = symbols_in(x)
        form = affine(x, symbols)
        if not symbols:
            return _rms((target - x).detail)
        if form is None or not form.has_constant_design:
            self._pass_through(x, target)
            return None
        axes = ordered(x.axes, target.axes)
        wanted = target.array(axes).ravel()
        rows = np.flatnonzero(np.isfinite(wanted))
        wanted = np.full_like(wanted, wanted[rows].mean()) if self.level and rows.size else wanted
        wanted = wanted - form.offset.array(axes).ravel()
        design = form.design(axes, symbols)
        used = self.choose(rows, design.shape[1])
        solution = _least_squares(design[used], wanted[used])
        ends = np.cumsum([size_of(source.axes) for source in symbols])[:-1]
        for source, part in zip(symbols, np.split(solution, ends), strict=True):
            self.values[source] = constant(part.reshape(shape_of(source.axes)), source.axes)
        return _rms((wanted - design @ solution)[rows])

    def _pass_through(self, x: Expression, target: Expression) -> None:
        """Aim the parts of what is not linear; or else leave it to be fitted as a curve."""
        if x.operation in _ALTERNATIVES and self.model.latents:
            for part in x.arguments[_ALTERNATIVES[x.operation]]:
                self._aim(part, constant(np.nanmean(target.detail)))
        elif x.operation == Op.ADD and not x.axes and x.arguments[0].operation != Op.SYMBOL:
            for part in x.arguments:
                self._aim(part, target / 2)
        elif set(symbols_in(x)) <= {unknown.symbol for unknown in self.model.parameters}:
            self.curves.append(Curve(x, target))


def _latent_centres(model: BoundModel) -> Iterator[tuple[Expression, Expression]]:
    """A typical value of each continuous latent; a series is held at one free level."""
    for latent in model.latents:
        variable, x = model.variable_of(latent), latent.symbol
        if variable is None or latent.is_discrete:
            continue
        centre, family = (
            variable.distribution.arguments.get("mu"),
            variable.distribution.family.name,
        )
        if centre is not None and x in symbols_in(centre):
            yield x, symbol(f"{latent.name} (level)", ())
        elif centre is not None:
            yield x, op.exp(centre) if family == "LogNormal" else centre
        elif family == "Gamma":
            yield x, ONE


def _variances(data: Expression) -> Expression:
    """Over the rows; 1 where the data do not vary."""
    rows = tuple(axis for axis in data.axes if axis.kind == ROW)
    centred = data - op.total(data, rows) / size_of(rows)
    variances = op.total(op.square(centred), rows) / size_of(rows)
    return op.where(variances, variances, 1.0)


def _sampled(axes: Axes, counted: Expression) -> Callable[[Expression], Expression]:
    """Keeps a few thousand of the rows that count."""
    rows = next((axis for axis in axes if axis.kind == ROW), None)
    if rows is None:
        return lambda x: x
    live = np.flatnonzero(op.largest(counted, set(counted.axes) - {rows}).array((rows,)))
    if len(live) == rows.size <= _MOST_ROWS or not len(live):
        return lambda x: x
    kept = np.sort(np.random.default_rng(0).choice(live, min(len(live), _MOST_ROWS), replace=False))
    index = constant(kept, (rows._replace(name="sampled row", size=len(kept)),))
    return lambda x: push_take(x, {rows: index})


def _peeled(x: Expression, target: Expression) -> tuple[Expression, Expression]:
    """Links undone, down to what is linear or cannot be undone."""
    while affine(x, symbols_in(x)) is None and (inner := _undone(x, target)):
        x, target = inner
    return x, target


def _undone(x: Expression, target: Expression) -> tuple[Expression, Expression] | None:
    """The moving argument of x, and what it must be for x to meet the target."""
    first, last = x.arguments[0], x.arguments[-1]
    if x.operation in _LINKS and (x.operation != Op.EXP or np.all(target.detail > 0)):
        with np.errstate(all="ignore"):
            return first, constant(inverted(x.operation, target.detail), target.axes)
    for exposure, rate in ((first, last), (last, first)) if x.operation == Op.MULTIPLY else ():
        if exposure.is_constant and rate.operation == Op.EXP:
            return rate, target / exposure
    if x.operation == Op.DIVIDE and first.is_constant and not first.axes:
        return None if np.any(target.detail <= 0) else (last, first / target)
    return None


def _rms(values: Any) -> float | None:
    size = float(np.sqrt(np.mean(np.square(values)))) if np.size(values) else np.nan
    return size if np.isfinite(size) else None


def _least_squares(design: Any, wanted: Array) -> Array:
    if design.shape[1] > 300:
        return np.asarray(lsqr(design, wanted, iter_lim=200)[0])
    dense = design.toarray()
    frame = whitening(dense)[0]
    return np.asarray(frame @ ((dense @ frame).T @ wanted))


def _prior_centres(model: BoundModel) -> Iterator[tuple[Expression, Expression]]:
    for unknown in model.parameters:
        variable = model.variable_of(unknown)
        located = (
            [a for a in variable.distribution.family.arguments if a.role == "location"]
            if variable
            else []
        )
        if variable and located and variable.distribution.family.support.lower == -np.inf:
            centre = variable.distribution.arguments[located[0].name]
            if centre.is_constant:
                yield unknown.symbol, centre


def point_from(plan: ModePlan, values: Values) -> Array:
    """The values in coordinates; what is not given or out of range starts in the middle."""
    coordinates = plan.coordinates
    whole = values_at(coordinates, np.zeros(coordinates.size)) | dict(_prior_centres(plan.model))
    point = coordinates.point_of(whole | {x: value for x, value in values.items() if x in whole})
    return np.where(np.isfinite(point), point, 0.0)
