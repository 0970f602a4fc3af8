"""Sequential Monte Carlo by `pm.sample_smc`, and the evidence that it gives.

A plan's coordinates have no prior of their own to draw from. So the particles start from
independent Student t's as wide as the prior, and are tempered from those to the posterior. The
normalising constant at the end is the same from any start.
"""

from dataclasses import replace
from math import lgamma

import numpy as np
from scipy import special, stats

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axes, Axis, ordered, shape_of, size_of, without
from genstory.algebra.expression import ZERO, Expression, constant, symbols_in
from genstory.errors import GenstoryError, listed
from genstory.inference.posterior import whitening
from genstory.inference.posterior.nuts import Chains
from genstory.inference.posterior.samplers import (
    MOST_PARETO_K,
    Drawn,
    Evidence,
    pareto_k,
    recovered,
)
from genstory.library.families import sampling
from genstory.model.bound import BoundModel, RandomVariable, Unknown
from genstory.plan.density.objective import ExpressionObjective
from genstory.plan.modes import Intractable, Values
from genstory.plan.sampling import SamplingPlan

MOST_COORDINATES = 200  # its proposals have a dense covariance, learned from the particles
_LEAST_PARTICLES = 2000  # PyMC's default
_PRIOR_DRAWS, _PRIOR_NUMBERS = 100_000, 2_000_000  # the most, of draws and of numbers in them
_LEAST_KEPT = 100  # prior draws that meet the constraints; their share is then known to a tenth
_WIDEST = 3e3  # in posterior sds; SciPy takes a wider proposal beside a narrow one as singular
_DEGREES = 5  # of freedom, of the first particles and of the importance sample
_IMPORTANCE_DRAWS = 4000


def refuse_flat_priors(model: BoundModel) -> None:
    if flat := [unknown.name for unknown in model.unknowns if _is_flat(model, unknown)]:
        raise GenstoryError(
            f'sampler="smc" needs proper priors, and the prior of {listed(flat)} is flat, '
            "at least in part. The evidence is then undefined.",
            fix="Give every parameter a prior, a series its first value too; or use NUTS.",
        )


def _is_flat(model: BoundModel, unknown: Unknown) -> bool:
    lines = [variable for variable in model.variables if variable.symbol is unknown.symbol]
    if not lines:
        return not unknown.is_hidden  # a missing value has its column's line
    pinned = (
        ZERO if unknown.pins is None else constant(~np.isnan(unknown.pins), unknown.symbol.axes)
    )
    covered = op.add_all(line.weight for line in lines if line.distribution.family.proper) + pinned
    return not np.all(covered.detail)


def sample(
    block: BoundModel,
    plan: SamplingPlan,
    batch: Axes,
    rng: np.random.Generator,
    cores: int,
    shown: bool,
) -> Drawn:
    size, (count, draws) = plan.coordinates.size, shape_of(batch)
    if size > MOST_COORDINATES:
        limit = f"SMC takes at most {MOST_COORDINATES} numbers, and there are {size:,}"
        raise Intractable(f'{limit}. Use sampler="nutpie".')
    objective = ExpressionObjective(plan.coordinates, plan.density)
    prior, log_mass = _prior_draws(block, rng)
    if not size:
        drawn = recovered(plan, Chains(np.zeros((count, draws, 0)), {}), batch, rng)
        summed = objective.value(plan.start) - log_mass
        return replace(drawn, evidence=Evidence(summed, 0.0, summed))
    from genstory.backend.pymc.sampling import sample_smc

    near = whitening.choose_preconditioner(objective, plan.start, True)
    sds = np.hypot(near.scale, np.linalg.norm(near.columns, axis=1))
    units = whitening.Preconditioner(near.centre, sds)
    particles = max(draws, _LEAST_PARTICLES)
    try:
        white, integrals = sample_smc(
            *units.applied(objective),
            (_DEGREES, *_first_particles(plan, prior, units)),
            draws=particles,
            chains=count,
            cores=cores,
            random_seed=int(rng.integers(2**31)),
            progressbar=shown,
        )
    except (np.linalg.LinAlgError, ValueError) as error:
        why = "SMC's particles fell onto too few points"
        raise Intractable(f'{why}. Give firmer priors, or use sampler="nutpie".') from error
    points, integrals = units.points(white), integrals + np.log(sds).sum()
    evidence = Evidence(
        float(special.logsumexp(integrals) - np.log(count)) - log_mass,
        float(integrals.var(ddof=1) / count) if count > 1 else np.nan,
        _by_importance(objective, points.reshape(-1, size), rng) - log_mass,
    )
    # Copies of one particle stay neighbours, so that the effective sample size sees them.
    kept = points[:, np.linspace(0, particles - 1, draws).round().astype(int)]
    method = f"sequential Monte Carlo by pm.sample_smc, with {particles:,} particles in each chain"
    return replace(recovered(plan, Chains(kept, {}, (method,)), batch, rng), evidence=evidence)


def _prior_draws(block: BoundModel, rng: np.random.Generator) -> tuple[Values, float]:
    """Draws of the unknowns that allow it, and the log of the prior's mass inside the constraints.

    A constraint between parameters cuts their joint prior, and the density leaves that cut out.
    """
    numbers = sum(size_of(unknown.axes) for unknown in block.unknowns)
    along = Axis(BATCH, "prior draw", min(_PRIOR_DRAWS, max(_PRIOR_NUMBERS // numbers, 1)))
    unknowns = {unknown.symbol: unknown for unknown in block.unknowns}
    values: dict[Expression, Expression] = {}
    log_mass, outside = 0.0, ZERO
    for variable in block.variables:
        unknown = unknowns.get(variable.symbol)
        if not unknown or not _can_draw(variable, values):
            continue
        x = _draw(unknown, variable, values, along, rng)
        if unknown.support.kind == "ordered":
            (axis,) = unknown.event_axes
            if not any(axis in part.axes for part in variable.inputs()):  # every order is as likely
                x = constant(np.sort(x.detail, x.axes.index(axis)), x.axes)
                log_mass -= size_of(without(unknown.axes, (axis,))) * lgamma(axis.size + 1)
            falls = x < op.take(x, {axis: op.maximum(op.positions(axis) - 1, 0)})
            outside = outside + op.largest(falls, unknown.axes)
        values[unknown.symbol] = x
    for unknown in block.unknowns:
        support, x = unknown.support, unknown.symbol
        beyond = op.substitute((x < support.lower) + (x > support.upper), values)
        if beyond.is_constant:
            outside = outside + op.largest(beyond, without(beyond.axes, (along,)))
        elif support.kind == "ordered" or symbols_in(support.lower, support.upper):
            why = f"SMC cannot tell how much of the prior of {unknown.name} its constraint leaves"
            raise Intractable(f'{why}. Use sampler="nutpie".')
    inside = outside.array((along,)) == 0
    if not inside.all() and inside.sum() < _LEAST_KEPT:
        why = "draws from the prior almost never meet the constraints"
        raise Intractable(f"{why}. Move the prior to where they hold.")
    return values, log_mass + float(np.log(inside.mean()))


def _can_draw(variable: RandomVariable, values: Values) -> bool:
    is_known = all(x in values for x in symbols_in(*variable.inputs()))
    return is_known and sampling.can_draw(variable.distribution)


def _draw(
    unknown: Unknown,
    variable: RandomVariable,
    values: Values,
    along: Axis,
    rng: np.random.Generator,
) -> Expression:
    line = variable.substituted(values)
    x = sampling.draw(line.distribution, ordered((along,), line.axes), rng, line.truncation)
    if variable.inverse is not None:
        x = op.substitute(variable.inverse, {**values, variable.symbol: x})
    if unknown.pins is None:
        return x
    axes = unknown.symbol.axes
    return op.where(constant(np.isnan(unknown.pins), axes), x, constant(unknown.pins, axes))


def _first_particles(
    plan: SamplingPlan, prior: Values, units: whitening.Preconditioner
) -> tuple[Array, Array]:
    """A location and a scale for each coordinate, in `units`, that span the prior and the mode."""
    quantiles = []
    for transform, part in zip(plan.coordinates.transforms, plan.coordinates.slices, strict=True):
        x, size = op.substitute(transform.inverse, prior), part.stop - part.start
        batch = without(x.axes, transform.free.axes)
        draws = x.array((*batch, *transform.free.axes)) if x.is_constant else np.zeros((0, size))
        for column, centre in zip(draws.reshape(-1, size).T, units.centre[part], strict=True):
            finite = column[np.isfinite(column)]
            quantiles.append(
                np.quantile(finite if finite.size else centre, special.ndtr([-1, 0, 1]))
            )
    low, middle, high = np.clip(
        (np.transpose(quantiles) - units.centre) / units.scale, -_WIDEST, _WIDEST
    )
    return middle, np.maximum.reduce([(high - low) / 2, abs(middle) / 2, np.full_like(middle, 2)])


def _by_importance(
    objective: ExpressionObjective, points: Array, rng: np.random.Generator
) -> float:
    """The same log integral, from a Student t about the points; NaN if its weights are too uneven.

    It has no bias from poor particles, as SMC's own estimate has in many dimensions.
    """
    centre, sds = points.mean(axis=0), points.std(axis=0)
    shape = np.atleast_2d(np.corrcoef(points, rowvar=False))
    if not (np.isfinite(shape).all() and np.linalg.cond(shape) < 1 / np.sqrt(np.spacing(1))):
        return np.nan
    proposal = stats.multivariate_t(shape=shape, df=_DEGREES + len(centre))
    white = proposal.rvs(_IMPORTANCE_DRAWS, random_state=rng).reshape(-1, len(centre))
    ratios = np.array([objective.value(centre + sds * x) for x in white]) - proposal.logpdf(white)
    if not pareto_k(ratios) < MOST_PARETO_K:
        return np.nan
    return float(special.logsumexp(ratios) - np.log(len(ratios)) + np.log(sds).sum())
