"""Starting points from the data and the story's structure."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

import numpy as np
from scipy import special
from scipy.sparse.linalg import lsqr

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axes, ordered, shape_of, size_of
from genstory.algebra.expression import Expression, constant, symbols_in
from genstory.algebra.linear import affine
from genstory.algebra.pushing import push_take
from genstory.inference.frames import whitening
from genstory.library.family import Law
from genstory.model.bound import BoundModel, Draw
from genstory.plan.matching import values_at
from genstory.plan.modes import ModePlan, Values

MOST_ROWS = 4_000  # a start needs no more
_UNDONE: dict[str, Callable[[Array], Array]] = {
    "exp": np.log,
    "sigmoid": special.logit,
    "ndtr": special.ndtri,
    "sqrt": np.square,
    "square": np.sqrt,
    "negative": np.negative,
}


@dataclass(frozen=True, eq=False)
class Curve:
    """An argument that is not linear in the parameters, and the values that it should be near."""

    expression: Expression
    target: Expression


@dataclass(eq=False)
class Guess:
    """Values found so far, by aiming each argument of each observed line at the data."""

    model: BoundModel
    values: dict[Expression, Expression] = field(default_factory=dict)
    curves: list[Curve] = field(default_factory=list)
    choose: Callable[[Array, int], Array] = lambda rows, _: rows  # the rows that a fit may use
    level: bool = False  # aim at the data's mean, which keeps an identity link in range

    def run(self) -> "Guess":
        for draw in self.model.observed:
            for law in draw.law.components or (draw.law,):
                self._line(draw, law)
        return self

    def _line(self, draw: Draw, law: Law) -> None:
        guess = law.family.guess
        if guess is None or not draw.value.is_constant:
            return
        sample = _sampled(ordered(draw.axes, law.event_axes), draw.counted)
        law, data = law.map(sample), sample(draw.value)
        axes = ordered(data.axes, *(x.axes for x in law.expressions() if not law.family.rank))
        values = data.array(axes)
        width = float(np.std(values)) or float(np.max(np.abs(values))) or 1.0
        wanted = signature(guess).parameters
        known = {
            k: x.array(axes) for k, x in law.arguments.items() if k in wanted and x.is_constant
        }
        for argument in sorted(law.family.arguments, key=lambda a: a.role != "location"):
            x = law.arguments[argument.name]
            with np.errstate(all="ignore"):
                target = guess(values, width, **known).get(argument.name)
            if target is not None:
                aim = constant(target, axes if np.ndim(target) else ())
                left = self.aim(x, aim)
                fitted = argument.role == "location" and np.array_equal(target, values)
                width = max(left, 1e-8 * width) if fitted and left is not None else width
            elif argument.domain.kind == "covariance" and law.axis:
                centred = data - op.total(data, draw_rows(data)) / size_of(draw_rows(data))
                spread = op.total(op.square(centred), draw_rows(data)) / size_of(draw_rows(data))
                spread = op.where(spread, spread, 1.0)
                self.aim(x, spread * op.identity(law.axis, law.axis.twin(law.axis.copy + 1)))

    def aim(self, x: Expression, target: Expression) -> float | None:
        """Set the unset parameters in x so that it is near the target; returns the rms left."""
        latents = [latent for latent in self.model.unknowns_in([x]) if latent.is_latent]
        laws = {u.symbol: d.law for u in latents if (d := self.model.draw_of(u))}
        centres = {s: law.arguments["mu"] for s, law in laws.items() if "mu" in law.arguments}
        centres = {s: centre for s, centre in centres.items() if s not in symbols_in(centre)}
        if centres:
            spreads = [
                (law, law.arguments.get("sigma", law.arguments.get("cov"))) for law in laws.values()
            ]
            left = self.aim(op.substitute(x, centres), target)
            for law, spread in spreads:
                size = constant(0.7 * (left or 1.0))
                pair = (law.axis, law.axis.twin(law.axis.copy + 1)) if law.axis else None
                if spread is not None:
                    self.aim(spread, size**2 * op.identity(*pair) if pair else size)
            return left
        return self._solve(*_peeled(op.substitute(x, self.values), target))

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
        if x.operation in ("take", "where", "stack") and self.model.latents:
            typical = constant(np.nanmean(target.detail))
            for part in (
                x.arguments[:1] if x.operation == "take" else x.arguments[x.operation == "where" :]
            ):
                self.aim(part, typical)
        elif x.operation == "add" and not x.axes and x.arguments[0].operation != "symbol":
            for part in x.arguments:
                self.aim(part, target / 2)
        elif not any(unknown.is_latent for unknown in self.model.unknowns_in([x])):
            self.curves.append(Curve(x, target))


def draw_rows(x: Expression) -> Axes:
    return tuple(axis for axis in x.axes if axis.kind == ROW)


def _sampled(axes: Axes, counted: Expression) -> Callable[[Expression], Expression]:
    """Keeps a few thousand of the rows that count."""
    rows = next((axis for axis in axes if axis.kind == ROW), None)
    if rows is None:
        return lambda x: x
    live = np.flatnonzero(op.largest(counted, set(counted.axes) - {rows}).array((rows,)))
    if len(live) == rows.size <= MOST_ROWS or not len(live):
        return lambda x: x
    kept = np.sort(np.random.default_rng(0).choice(live, min(len(live), MOST_ROWS), replace=False))
    index = constant(kept, (rows._replace(name="sampled row", size=len(kept)),))
    return lambda x: push_take(x, {rows: index})


def _peeled(x: Expression, target: Expression) -> tuple[Expression, Expression]:
    """Links undone, down to what is linear or cannot be undone."""
    while affine(x, symbols_in(x)) is None:
        fixed = [part.is_constant for part in x.arguments]
        if x.operation in _UNDONE and (x.operation != "exp" or np.all(target.detail > 0)):
            with np.errstate(all="ignore"):
                x, target = (
                    x.arguments[0],
                    constant(_UNDONE[x.operation](target.detail), target.axes),
                )
        elif (
            x.operation == "multiply"
            and any(fixed)
            and "exp" in (part.operation for part in x.arguments)
        ):
            x, target = x.arguments[fixed[0]], target / x.arguments[not fixed[0]]
        elif x.operation == "divide" and fixed[0] and not x.arguments[0].axes:
            if np.any(target.detail <= 0):
                break
            x, target = x.arguments[1], x.arguments[0] / target
        else:
            break
    return x, target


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
        draw = model.draw_of(unknown)
        located = [a for a in draw.law.family.arguments if a.role == "location"] if draw else []
        if draw and located and draw.law.family.support.lower == -np.inf:
            centre = draw.law.arguments[located[0].name]
            if centre.is_constant:
                yield unknown.symbol, centre


def point_from(plan: ModePlan, values: Values) -> Array:
    """The values in coordinates; what is not given or out of range starts in the middle."""
    coordinates = plan.coordinates
    whole = values_at(coordinates, np.zeros(coordinates.size)) | dict(_prior_centres(plan.model))
    point = coordinates.point_of(whole | {x: value for x, value in values.items() if x in whole})
    return np.where(np.isfinite(point), point, 0.0)


def from_few_rows(model: BoundModel, given: Values, rng: np.random.Generator) -> Values:
    """A fit through a handful of random rows, which outliers seldom reach."""

    def choose(rows: Array, width: int) -> Array:
        return rng.choice(rows, min(len(rows), 2 * width - 1), replace=False)

    return Guess(model, dict(given), choose=choose).run().values
