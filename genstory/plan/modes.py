"""The plan for the MLE and the MAP of one block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf, nan

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.expression import ZERO, Expression, constant
from genstory.errors import Notice, counted
from genstory.model.bound import BoundModel
from genstory.model.curves import too_coarse, too_few_knots
from genstory.model.density import total_density
from genstory.plan.curves.collapse import collapsed
from genstory.plan.curves.dense import dense_integral
from genstory.plan.curves.rows import with_fewer_rows
from genstory.plan.density.coordinates import Coordinates, coordinates_of, within_reach
from genstory.plan.density.factors import Intractable, Unanchored, Values
from genstory.plan.density.matching import values_at
from genstory.plan.density.objective import ExpressionObjective, Objective
from genstory.plan.density.terms import factors_of
from genstory.plan.discrete.mixtures import mixings
from genstory.plan.discrete.recovery import likeliest, recovered, to_joint, window_notices
from genstory.plan.discrete.splits import Splitter, collapse_notice, mixture_starts
from genstory.plan.discrete.variable_elimination import Step, sum_out
from genstory.plan.fused.discrete import FusedSums, fused_sums
from genstory.plan.fused.patterns import PartlyMissing, partly_missing
from genstory.plan.laplace.integral import Integral, MarginalObjective
from genstory.plan.laplace.marginalization import (
    BY_LAPLACE,
    EXACTLY,
    Integration,
    integration,
    integration_method,
    refuse_nonsmooth,
    refuse_repeated_rows,
    standardised,
)
from genstory.plan.laplace.quadrature import rough_rule
from genstory.plan.partitioned import SummedLikelihood, SummedObjective
from genstory.plan.reparam.series import EitherObjective, departures_form
from genstory.plan.reparam.units import shears

__all__ = ["Intractable", "Marginal", "ModePlan", "Unanchored", "Values", "mode_plan"]

_HARMLESS_LOSS = 100.0  # the factor by which rounding may grow before a series changes its form


@dataclass(frozen=True, eq=False)
class Marginal:
    """A likelihood that is no one expression: latents removed numerically, or partitions summed."""

    objective: Callable[[Expression], Objective]  # the log likelihood plus a term
    modes: Callable[[Array], Values]  # every latent's conditional mode at a point
    written: Expression  # the log likelihood, but for the integral; NaN if that is dense
    integral: Integral | None = None
    # Like `objective`, with few nodes if it has any: near enough to lead a search to the peak.
    rough: Callable[[Expression], Objective] | None = None


@dataclass(frozen=True, eq=False)
class ModePlan:
    """Likelihood, prior and penalty as separate terms in the parameters' coordinates."""

    model: BoundModel  # filled, with supports within reach
    coordinates: Coordinates
    likelihood: Expression | Marginal
    prior: Expression
    penalty: Expression
    methods: tuple[str, ...] = ()  # how latents were removed and what was made faster, in words
    latent_values: Values = field(default_factory=dict)  # summed-out latents' modes, in coordinates
    starts: Callable[[int], list[Values]] | None = None  # structural starts, from a seed
    collapse: Callable[[bool], Notice | None] | None = None  # if unbounded, given use of the prior
    cautions: Callable[[Array], tuple[Notice, ...]] = lambda _: ()  # about the answer at a point
    # From a point, every unknown's value and the log likelihood to the latents' and the data's
    # joint log density. Of a numerical integral it takes the integrand.
    joint: Callable[[Array, Values, float], float] = lambda point, values, likelihood: likelihood
    summed: SummedLikelihood | None = None  # if the model's rows are a sample of partitions
    fused: FusedSums | None = None  # the likelihood again, in a quicker form

    def objective(self, term: Expression) -> Objective:
        """The log likelihood plus a term."""
        if isinstance(self.likelihood, Marginal):
            return self.likelihood.objective(term)
        likelihood = self.fused.total if self.fused else self.likelihood
        return ExpressionObjective(self.coordinates, likelihood + term)


def mode_plan(
    block: BoundModel, fast: bool = True, dense: bool = True, sheared: bool = False
) -> ModePlan:
    """Takes a filled block whose parameters are all continuous.

    A `dense` integral, over curves or missing elements, is quicker, but cannot be written out for
    another engine. `sheared` coordinates suit badly scaled columns, but are these rows' own.
    """
    model = within_reach(replace(block, partitions=None))
    coordinates = coordinates_of(model.parameters, shears(model) if sheared else None)
    # A discrete parameter that has been given a value is no unknown here, yet keeps its prior.
    latents = {unknown.symbol for unknown in model.latents}
    priors = [v for v in model.variables if not v.is_observed and v.symbol not in latents]
    prior = op.add_all(total_density(variable, model.ranges) for variable in priors)
    ends = [end for u in model.parameters for end in (u.support.lower, u.support.upper)]
    for unknown in model.unknowns_in([prior, model.penalty, *ends]):
        if unknown.is_latent:
            raise Intractable(
                f"a prior, a constraint or the penalty uses {unknown.name}, which the likelihood "
                f"integrates out. End its line with parameter to estimate it with the others."
            )
    prior, penalty = op.substitute_all([prior, model.penalty], coordinates.values)
    plan = _with_likelihood(ModePlan(model, coordinates, ZERO, prior, penalty), fast, dense)
    plan = _with_approximations(plan)
    if block.partitions:
        plan = _over_partitions(plan, replace(model, partitions=block.partitions), fast)
    splitters = [Splitter(model, coordinates, mixing) for mixing in mixings(model)]
    if not splitters or not coordinates.size:
        return plan

    def collapse(with_prior: bool) -> Notice | None:
        return collapse_notice(splitters, plan.objective(prior if with_prior else -penalty).value)

    return replace(plan, starts=partial(mixture_starts, splitters), collapse=collapse)


def _over_partitions(plan: ModePlan, block: BoundModel, fast: bool) -> ModePlan:
    """The sample's plan, with the likelihood of all the rows."""
    summed, precision = (
        SummedLikelihood(block, plan, mode_plan, fast),
        plan.objective(ZERO).precision,
    )
    objective = partial(SummedObjective, summed, plan.coordinates, precision)
    modes = plan.likelihood.modes if isinstance(plan.likelihood, Marginal) else lambda _: {}
    methods = plan.methods[:1] if block.latents else ()  # the rest count the sample's rows
    likelihood = Marginal(objective, modes, constant(float("nan")))
    return replace(plan, likelihood=likelihood, summed=summed, methods=methods)


def _with_likelihood(plan: ModePlan, fast: bool, dense: bool) -> ModePlan:
    refuse_nonsmooth(plan.model)
    if plan.model.curve_latents and (with_curves := _with_curves(plan, fast, dense)):
        return with_curves
    if fast and dense and (lines := partly_missing(plan.model)):
        return _by_patterns(plan, lines)
    first, one = _in_one_form(plan, fast, departures=False)
    if not any(departures_form(plan.model, unknown) for unknown in plan.model.latents):
        return first
    second, other = _in_one_form(plan, fast, departures=True)
    forms = [form.likelihood for form in (first, second) if isinstance(form.likelihood, Marginal)]

    def choose(point: Array) -> int:
        assert one and other
        loss = one.integral.loss(point)
        return int(loss > _HARMLESS_LOSS and other.integral.loss(point) < loss)

    def objective(term: Expression) -> Objective:
        return EitherObjective(tuple(form.objective(term) for form in forms), choose)

    either = replace(
        forms[0],
        objective=objective,
        modes=lambda point: forms[choose(point)].modes(point),
        rough=objective,
    )
    return replace(first, likelihood=either)


def _with_curves(plan: ModePlan, fast: bool, dense: bool) -> ModePlan | None:
    """In closed form where the latents are all exact processes under Normal noise, else densely."""
    coordinates, closed, model = plan.coordinates, collapsed(plan.model), plan.model
    if fast and not closed.model.latents:
        factors, taken = factors_of(closed.model.observed, closed.model, (), fast)
        total = closed.density + op.add_all(factor.total for factor in factors)
        total = op.substitute(total, coordinates.values)
        return replace(
            plan,
            likelihood=Marginal(
                lambda x: ExpressionObjective(coordinates, total + x),
                lambda point: closed.modes(values_at(coordinates, point)),
                total,
            ),
            methods=(*closed.methods, *taken),
            joint=lambda point, values, likelihood: likelihood + closed.conditional_density(values),
        )
    refuse_repeated_rows(model)
    standard = standardised(with_fewer_rows(model) if fast else model)
    if not dense or (integral := dense_integral(standard.model, coordinates)) is None:
        return None

    def modes(point: Array) -> Values:
        effects = op.substitute_all(list(standard.values.values()), coordinates.values)
        at = {**integral.modes(point), **coordinates.at(point)}
        return dict(zip(standard.values, op.substitute_all(effects, at), strict=True))

    def joint(point: Array, values: Values, likelihood: float) -> float:
        change = _of_latents(model, values) - _of_latents(standard.model, integral.modes(point))
        return integral.integrand(point) + change

    def cautions(point: Array) -> tuple[Notice, ...]:
        splines = [x for x in model.curves if x.is_spline and x.latents[0] in standard.values]
        if not splines:
            return ()
        variances = integral.unpacked((integral.covariance_factor(point) ** 2).sum(axis=0))
        pairs = zip(model.latents, standard.model.latents, strict=True)
        shares = {old.symbol: variances[new.symbol].array() for old, new in pairs}
        return tuple(filter(None, (too_few_knots(x, shares[x.latents[0]]) for x in splines)))

    names = [unknown.name for unknown in model.latents]
    how = EXACTLY if integral.is_quadratic else BY_LAPLACE
    return replace(
        plan,
        likelihood=Marginal(
            partial(MarginalObjective, coordinates, integral), modes, constant(nan)
        ),
        methods=(integration_method(names, how),),
        joint=joint,
        cautions=cautions,
    )


def _by_patterns(plan: ModePlan, lines: Sequence[PartlyMissing]) -> ModePlan:
    coordinates, model = plan.coordinates, plan.model
    others = (x for x in model.observed if all(x is not line.variable for line in lines))
    factors, taken = factors_of(others, model, (), fast=True)
    total = op.substitute(op.add_all(factor.total for factor in factors), coordinates.values)
    total += op.add_all(line.log_likelihood(coordinates.values) for line in lines)

    def modes(point: Array) -> Values:
        at = coordinates.at(point)
        return {line.latent.symbol: line.completed(coordinates.values, at) for line in lines}

    def joint(point: Array, values: Values, likelihood: float) -> float:
        densities = op.add_all(total_density(x, model.ranges) for x in model.observed)
        return float(op.substitute(densities, values).detail)

    methods = (
        integration_method([line.latent.name for line in lines], EXACTLY),
        *(
            f"{x.variable.name}: {counted(x.pattern_count, 'pattern')} of missing elements"
            for x in lines
        ),
    )
    marginal = Marginal(lambda x: ExpressionObjective(coordinates, total + x), modes, constant(nan))
    return replace(plan, likelihood=marginal, methods=(*methods, *taken), joint=joint)


def _with_approximations(plan: ModePlan) -> ModePlan:
    sources = {unknown.symbol for unknown in plan.model.latents}
    curves = [x for x in plan.model.curves if x.box and sources.intersection(x.latents)]

    def cautions(point: Array) -> tuple[Notice, ...]:
        values = values_at(plan.coordinates, point)
        coarse = (too_coarse(curve, values, "the estimate") for curve in curves)
        return (*plan.cautions(point), *filter(None, coarse))

    return replace(plan, cautions=cautions) if curves else plan


def _in_one_form(
    plan: ModePlan, fast: bool, departures: bool
) -> tuple[ModePlan, Integration | None]:
    standard, coordinates = standardised(plan.model, departures), plan.coordinates
    model, latents = standard.model, {unknown.symbol for unknown in standard.model.latents}
    lines = [
        variable
        for variable in model.variables
        if variable.is_observed or variable.symbol in latents
    ]
    factors, methods = factors_of(lines, model, latents, fast)
    summation = sum_out(model, [u for u in model.latents if u.is_discrete], factors)
    steps, names = summation.steps, [u.name for u in plan.model.latents if not u.is_discrete]
    integrated = integration(model, coordinates, summation.factors, names) if names else None
    unstandardised = plan.model

    def joint_density(point: Array, values: Values, likelihood: float) -> float:
        if integrated:
            standard_values = {**values, **_continuous_values(coordinates, integrated, point)}
            integrand = op.add_all(factor.total for factor in summation.factors)
            likelihood = float(op.substitute(integrand, standard_values).detail)
            likelihood += _of_latents(unstandardised, values) - _of_latents(model, standard_values)
            values = standard_values
        return likelihood + to_joint(model, steps, values)

    plan = replace(
        plan,
        joint=joint_density,
        methods=(*summation.methods, *([integrated.method] if integrated else []), *methods),
        cautions=lambda point: _cautions(steps, coordinates, integrated, point),
    )

    def modes(point: Array) -> Values:
        values = _continuous_values(coordinates, integrated, point)
        values |= recovered(steps, values, (), None)[0] | coordinates.at(point)
        # By way of the coordinates, which hold the factor of a covariance that is singular.
        effects = op.substitute_all(list(standard.values.values()), coordinates.values)
        return dict(zip(standard.values, op.substitute_all(effects, values), strict=True))

    if integrated and fast and not steps and _is_closed(model, integrated):
        data, taken = factors_of(plan.model.observed, plan.model, (), fast)
        joint = op.substitute(op.add_all(factor.total for factor in data), standard.values)
        latent_densities = (
            total_density(variable, model.ranges) for variable in lines if not variable.is_observed
        )
        closed = integrated.closed_form(joint + op.add_all(latent_densities))
        marginal = Marginal(lambda x: ExpressionObjective(coordinates, closed + x), modes, closed)
        return replace(plan, likelihood=marginal, methods=(integrated.method, *taken)), integrated
    if integrated:
        integral, rest = integrated.integral, integrated.rest
        rough = integral.with_rule(rough_rule()) if integral.rule else integral
        marginal = Marginal(
            lambda x: MarginalObjective(coordinates, integral, rest + x),
            modes,
            rest,
            integral,
            lambda x: MarginalObjective(coordinates, rough, rest + x),
        )
        return replace(plan, likelihood=marginal), integrated
    total = op.add_all(factor.total for factor in summation.factors)
    plan = replace(plan, fused=fused_sums(total, steps, coordinates.values)) if fast else plan
    total = op.substitute(total, coordinates.values)
    if any(step.variable.lagged for step in steps):
        quick = plan.fused.total if plan.fused else total
        marginal = Marginal(lambda x: ExpressionObjective(coordinates, quick + x), modes, total)
        return replace(plan, likelihood=marginal), integrated
    best = {x: op.substitute(value, coordinates.values) for x, value in likeliest(steps).items()}
    return replace(plan, likelihood=total, latent_values=best), integrated


def _of_latents(model: BoundModel, values: Values) -> float:
    """The log density of the continuous latents' lines, which is all that standardising changes."""
    lines = (model.variable_of(unknown) for unknown in model.latents if not unknown.is_discrete)
    total = op.add_all(total_density(line, model.ranges) for line in lines if line)
    return float(op.substitute(total, values).detail)


def _is_closed(model: BoundModel, integrated: Integration) -> bool:
    """Bounded latents are integrated on another scale, whose Jacobian the closed form lacks."""
    unbounded = all(model.ranges[u.symbol] == (-inf, inf) for u in model.latents)
    return unbounded and integrated.has_closed_form


def _continuous_values(
    coordinates: Coordinates, integrated: Integration | None, point: Array
) -> dict[Expression, Expression]:
    return values_at(coordinates, point) | (integrated.modes(point) if integrated else {})


def _cautions(
    steps: Sequence[Step], coordinates: Coordinates, integrated: Integration | None, point: Array
) -> tuple[Notice, ...]:
    notices = integrated.cautions(point) if integrated else ()
    if not any(step.variable.is_windowed for step in steps):
        return notices
    values = _continuous_values(coordinates, integrated, point)
    return (*notices, *window_notices(steps, recovered(steps, values, (), None)[1]))
