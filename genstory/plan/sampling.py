"""The plan for the posterior of one block."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, Axes
from genstory.algebra.expression import ZERO, Expression, symbols_in
from genstory.errors import Notice, listed
from genstory.model.bound import BoundModel, Unknown
from genstory.model.density import total_density
from genstory.plan.curvature.folds import may_have_modes
from genstory.plan.curves.collapse import Collapsed, collapsed
from genstory.plan.density.coordinates import Coordinates, coordinates_of, within_reach
from genstory.plan.density.evaluations import evaluations
from genstory.plan.density.factors import Intractable, Values
from genstory.plan.density.matching import mask_of, observed_medians, values_at
from genstory.plan.density.objective import ExpressionObjective
from genstory.plan.density.terms import factors_of
from genstory.plan.density.transforms import Transform
from genstory.plan.discrete.label_switching import Exchange, relabelled, symmetry
from genstory.plan.discrete.mixtures import Mixing, mixings
from genstory.plan.discrete.recovery import Responsibility, recovered, to_joint, window_notices
from genstory.plan.discrete.splits import Splitter, mixture_starts
from genstory.plan.discrete.variable_elimination import Step, sum_out
from genstory.plan.laplace.marginalization import refuse_repeated_rows
from genstory.plan.reparam.centring import Effect, Evidence, centring, effects_of, evidence_of
from genstory.plan.reparam.levels import Level, levels_of, rescaled
from genstory.plan.reparam.series import Series
from genstory.plan.reparam.smoothing import filter_of, latent_series
from genstory.results import Evaluation

_MOST_ITERATIONS = 200  # towards a rough mode


class Recovery(NamedTuple):
    values: Values
    notices: tuple[Notice, ...]
    responsibilities: tuple[Responsibility, ...]  # of each state of each discrete unknown


@dataclass(frozen=True, eq=False)
class SamplingPlan:
    """A smooth log density over unconstrained coordinates, and the way back to the story."""

    coordinates: Coordinates  # of the continuous unknowns
    density: Expression  # with the Jacobian; it may hold no coordinate at all
    start: Array
    centred_at: Callable[[Values], "SamplingPlan"]  # the plan for the parameters at another mode
    # Draws with a mixture's components numbered as in some other draws, where that is no change.
    aligned: Callable[[Values, Axes, Values], Values]
    # From points over the batch axes to draws of every unknown, the summed-out ones included.
    recover: Callable[[Array, Axes, np.random.Generator], Recovery]
    methods: tuple[str, ...] = ()
    # From one point, and values of the discrete unknowns, to the joint density there.
    evaluated: Callable[[Array, Values], tuple[Evaluation, ...]] = lambda *_: ()
    may_have_modes: Callable[[Unknown], bool] = lambda _: False  # given all the others


@dataclass(frozen=True, eq=False)
class _Posterior:
    """The density in the continuous unknowns' symbols, without the effects' or series' lines."""

    model: BoundModel
    plain: Coordinates
    effects: Sequence[Effect]
    rest: Expression
    steps: Sequence[Step]
    series: Sequence[Series]

    @property
    def _series_density(self) -> Expression:
        return op.add_all(total_density(s.variable, self.model.ranges) for s in self.series)

    def centred(self, at: Values | None) -> tuple[Coordinates, Expression]:
        """Coordinates and density, fitted to values of the unknowns; non-centred with none."""
        density, known = self.rest, dict(at or {})
        transforms = dict(zip(self.plain.unknowns, self.plain.transforms, strict=True))
        followed = [u.symbol for u in self.plain.unknowns if _is_unbounded(u)]
        moved, held = list[Unknown](), dict[Expression, Expression]()
        levels = list[Level]()
        for series in self.series:
            unknown = series.unknown
            # The free numbers of the series before this one must play no part in it.
            others = op.substitute(density, held)
            filtered = filter_of(series, others, at, self.model.ranges) if at else None
            density = density + total_density(series.variable, self.model.ranges)
            if at and filtered:
                smoothed = filtered.transform
                if len(self.series) == 1:
                    effects = [effect.unknown for effect in self.effects]
                    plain = {u: t for u, t in transforms.items() if u not in (unknown, *effects)}
                    levels = levels_of(filtered, others, plain, at)
                density = op.substitute(density, {unknown.symbol: smoothed.value})
                density, transforms[unknown] = density + smoothed.log_jacobian, smoothed
                followed.remove(unknown.symbol)
                known[smoothed.free] = held[smoothed.free] = ZERO
                moved.append(unknown)
        moved += [effect.unknown for effect in self.effects]
        for effect in self.effects:
            source, form = effect.unknown.symbol, effect.form
            followed = [x for x in followed if x is not source]
            evidence = evidence_of(effect, density, known, followed) if at else Evidence()
            chosen = centring(effect, evidence)
            standard = op.substitute(
                total_density(form.variable, {}), {form.unknown.symbol: chosen.standard}
            )
            density = (
                op.substitute(density, {source: chosen.value}) + standard + chosen.log_jacobian
            )
            slope = chosen.log_jacobian + _log_jacobian(effect, chosen.value)
            transforms[effect.unknown] = Transform(
                effect.free, chosen.value, slope, chosen.inverse, ZERO
            )
            if at:
                known[effect.free] = op.substitute(chosen.inverse, at)
        values = {u.symbol: t.value for u, t in transforms.items() if u not in moved}
        for unknown in reversed(moved):
            old = transforms[unknown]
            value, slope = op.substitute_all([old.value, old.log_jacobian], values)
            transforms[unknown] = replace(old, value=value, log_jacobian=slope)
            values[unknown.symbol] = value
        slopes = op.add_all(t.log_jacobian for u, t in transforms.items() if u not in moved)
        coordinates = Coordinates(self.plain.unknowns, tuple(transforms.values()))
        return rescaled(coordinates, op.substitute(density, values) + slopes, levels)

    def _symmetries(self, values: Values, batch: Axes) -> Iterator[tuple[Mixing, Exchange]]:
        lines = (self.model.variable_of(effect.unknown) for effect in self.effects)
        effects = op.add_all(total_density(line, self.model.ranges) for line in lines if line)
        density = self.rest + self._series_density + effects
        for mixing in mixings(self.model):
            if exchange := symmetry(self.model, mixing, density, values, batch):
                yield mixing, exchange

    def in_order(self, values: Values, batch: Axes) -> tuple[Values, tuple[Notice, ...]]:
        notices: tuple[Notice, ...] = ()
        for mixing, exchange in self._symmetries(values, batch):
            values, more = relabelled(mixing, exchange, values, batch)
            notices += more
        return values, notices

    def aligned(self, values: Values, batch: Axes, like: Values) -> Values:
        for _, exchange in self._symmetries(values, batch):
            values = exchange.aligned(values, batch, {**dict.fromkeys(values, ZERO), **like})
        return values


def _is_unbounded(unknown: Unknown) -> bool:
    support = unknown.support
    return support.kind == "real" and support.lower.equals(-np.inf) and support.upper.equals(np.inf)


def _log_jacobian(effect: Effect, value: Expression) -> Expression:
    """From the standard variable to the effect. The standard density already allows for it."""
    form = effect.form
    scale = op.diagonal(form.scale, form.pair) if form.pair else form.scale
    return op.total(op.log(scale) + form.link.log_slope(form.link.to_line(value)), effect.free.axes)


def sampling_plan(block: BoundModel, guess: Values, fast: bool = True) -> SamplingPlan:
    """Takes a filled block, and values near the mode for any of its unknowns."""
    whole = within_reach(block)
    closed = collapsed(whole) if fast else Collapsed(whole)
    model = closed.model
    refuse_repeated_rows(model)
    discrete = [unknown for unknown in model.unknowns if unknown.is_discrete]
    plain = coordinates_of([unknown for unknown in model.unknowns if not unknown.is_discrete])
    for unknown in model.unknowns_in(list(plain.values.values())):
        raise Intractable(
            f"{unknown.name} is discrete, and bounds a continuous unknown. Draw that one between "
            "fixed bounds, and scale it in a definition."
        )
    effects = effects_of(model)
    series = [] if discrete else latent_series(model, [effect.unknown for effect in effects])
    moved = [*(one.unknown for one in series), *(effect.unknown for effect in effects)]
    apart = {unknown.symbol for unknown in moved}
    lines = [variable for variable in model.variables if variable.symbol not in apart]
    factors, methods = factors_of(lines, model, {unknown.symbol for unknown in discrete}, fast)
    summation = sum_out(model, discrete, factors)
    steps, rest = summation.steps, op.add_all(factor.total for factor in summation.factors)
    posterior = _Posterior(model, plain, effects, rest + closed.density, steps, series)
    reference = _reference(posterior, guess)
    coordinates, density = posterior.centred(reference)

    def recover(points: Array, batch: Axes, generator: np.random.Generator) -> Recovery:
        values, notices = posterior.in_order(values_at(coordinates, points, batch), batch)
        drawn, shares = recovered(steps, values, batch, generator)
        notices += window_notices(steps, shares)
        curves = closed.draws(values, batch, generator)
        shown = tuple(share for share in shares if not share.unknown.is_hidden)
        return Recovery({**_with_unit_diagonals(model, values), **drawn, **curves}, notices, shown)

    def evaluated(point: Array, drawn: Values) -> tuple[Evaluation, ...]:
        values = {u.symbol: drawn[u.symbol] for u in discrete} | values_at(coordinates, point)
        summed = op.substitute(density - coordinates.log_jacobian, coordinates.at(point))
        joint = float(summed.detail) + to_joint(model, steps, values)
        values |= {u.symbol: drawn[u.symbol] for u in whole.unknowns if u.symbol not in values}
        return evaluations(whole, "draw", values, joint + closed.conditional_density(values))

    names = [unknown.name for unknown in moved]
    verb, them = ("are", "them") if names[1:] else ("is", "it")
    centred = f"{listed(names)} {verb} centred as far as the data determine {them}"
    start = _finite(coordinates.point_of(reference))
    if moved:  # zero is an effect's conditional mode, as far as the data's evidence is Gaussian
        options = (start, start * ~mask_of(coordinates, apart))
        start = max(options, key=ExpressionObjective(coordinates, density).value)
    methods = (*closed.methods, *summation.methods, *([centred] if moved else []), *methods)

    def centred_at(mode: Values) -> SamplingPlan:
        return sampling_plan(block, {**guess, **mode}, fast)

    return SamplingPlan(
        coordinates,
        density,
        start,
        centred_at,
        posterior.aligned,
        recover,
        methods,
        evaluated,
        partial(may_have_modes, model),
    )


def _with_unit_diagonals(model: BoundModel, values: Values) -> Values:
    """Rounding on a correlation matrix's diagonal would pass for draws that vary."""
    matrices = (unknown for unknown in model.unknowns if unknown.support.kind == "correlation")
    ones = {u.symbol: op.where(op.identity(*u.event_axes), 1, values[u.symbol]) for u in matrices}
    return {**values, **ones}


def _finite(point: Array) -> Array:
    return np.where(np.isfinite(point), point, 0.0)


def _reference(posterior: _Posterior, guess: Values) -> Values:
    """Values of all the continuous unknowns near the bulk of the posterior."""
    plain, effects = posterior.plain, posterior.effects
    given = {x: guess[x] for x in plain.values if x in guess and np.isfinite(guess[x].detail).all()}
    # The joint mode over an effect that is a parameter puts its spread at zero.
    for effect in effects:
        if not effect.unknown.is_latent:
            for x in (effect.unknown.symbol, *symbols_in(effect.form.scale)):
                given.pop(x, None)
    if len(given) == len(plain.values):
        return given
    coordinates, density = posterior.centred(None)
    point = _filled_in(posterior, coordinates, density, given)
    spreads = set(symbols_in(*(effect.form.scale for effect in effects)))
    spreads -= {effect.unknown.symbol for effect in effects}
    has_parameters = all(u.symbol in given for u in plain.unknowns if not u.is_latent)
    held = set(given) if has_parameters else spreads
    values = values_at(coordinates, _rough_mode(coordinates, density, point, held))
    if has_parameters or not effects:
        return values
    # Once the effects are centred, the joint mode is close to the mode with them integrated out.
    for _ in range(2):
        coordinates, density = posterior.centred(values)
        point = _finite(coordinates.point_of(values))
        values = values_at(coordinates, _rough_mode(coordinates, density, point, set()))
    return values


def _filled_in(
    posterior: _Posterior, coordinates: Coordinates, density: Expression, given: Values
) -> Array:
    """The best of a few points that agree with the given values."""
    candidates = [values_at(coordinates, np.zeros(coordinates.size))]
    model = posterior.model
    parameters = coordinates_of([u for u in coordinates.unknowns if not u.is_latent])
    splitters = [Splitter(model, parameters, mixing) for mixing in mixings(model)]
    if (
        splitters
        and any(x not in given for x in parameters.values)
        and not model.unknowns_in(list(parameters.values.values()))
    ):
        candidates = [{**candidates[0], **start} for start in mixture_starts(splitters, 0)]
    lacking = mask_of(coordinates, {e.unknown.symbol for e in posterior.effects} - set(given))
    typical = observed_medians(model)
    points = [
        _finite(coordinates.point_of({**c, **typical, **given})) * ~lacking for c in candidates
    ]
    return max(points, key=ExpressionObjective(coordinates, density).value)


def _rough_mode(
    coordinates: Coordinates, density: Expression, point: Array, held: set[Expression]
) -> Array:
    """A rough maximum over all but the held unknowns."""
    objective, moving = ExpressionObjective(coordinates, density), ~mask_of(coordinates, held)
    start = objective.value(point)
    if not (moving.any() and np.isfinite(start)):
        return point

    def moved(part: Array) -> Array:
        whole = point.copy()
        whole[moving] = part
        return whole

    def loss(part: Array) -> tuple[float, Array]:
        value, gradient = objective.value_and_gradient(moved(part))
        if np.isfinite(value) and np.isfinite(gradient).all():
            return -value, -gradient[moving]
        return 1e3 * (1 + abs(start)), np.zeros(len(part))  # the line search backs away from this

    options = {"maxiter": _MOST_ITERATIONS}
    optimum = minimize(loss, point[moving], jac=True, method="L-BFGS-B", options=options)
    return max(point, moved(optimum.x), key=objective.value)
