"""Ancestral sampling of one line, and of all the unknowns that are not per row."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import special

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, STATE, Axes, Axis, ordered, shape_of, without
from genstory.algebra.expression import ONE, ZERO, Expression, constant, symbols_in
from genstory.errors import GenstoryError, listed
from genstory.library.families import sampling
from genstory.library.families.continuous import NORMAL
from genstory.library.families.family import Distribution
from genstory.model.bound import BoundModel, RandomVariable, Unknown
from genstory.workflow.forward.values import Values, row_axis

_MOST_ROUNDS = 2_000
_INSIDE = 1e-9  # keeps a stratified probability off 0 and 1, whose quantiles are infinite


def needs(variable: RandomVariable) -> list[Expression]:
    """The symbols whose values a forward draw takes."""
    back = [] if variable.inverse is None else symbols_in(variable.inverse)
    return list(
        dict.fromkeys(
            (*symbols_in(*variable.inputs()), *(x for x in back if x is not variable.symbol))
        )
    )


def at_values(variable: RandomVariable, values: Mapping[Expression, Expression]) -> RandomVariable:
    """The line with constants for all that it takes, its inverse included."""
    change = {source: values[source] for source in needs(variable)}
    others = {source: x for source, x in change.items() if source is not variable.symbol}
    inverse = None if variable.inverse is None else op.substitute(variable.inverse, others)
    return replace(variable.substituted(change), inverse=inverse)


def recorded(variable: RandomVariable, x: Expression) -> Expression:
    """What the data would hold if the distribution gave x."""
    if variable.censoring and variable.censoring.limits:
        x = op.minimum(op.maximum(x, variable.censoring.limits[0]), variable.censoring.limits[1])
    return x if variable.inverse is None else op.substitute(variable.inverse, {variable.symbol: x})


def sample(
    variable: RandomVariable, lead: Axes, rng: np.random.Generator, evenly: Axis | None = None
) -> Expression:
    """Independent draws of a line whose inputs are constants, over `lead` as well as its axes.

    Along `evenly`, a Normal's draws are stratified, one in each equal slice,
    to steady averages.
    """
    if variable.gate is not None:
        return op.where(variable.gate, sample(replace(variable, gate=None), lead, rng, evenly), 0)
    extra = (axis for x in variable.inputs() for axis in x.axes if axis.kind in (BATCH, STATE))
    axes, distribution = ordered(lead, variable.axes, extra), variable.distribution
    if evenly is None or distribution.family is not NORMAL or variable.truncation:
        return recorded(variable, sampling.draw(distribution, axes, rng, variable.truncation))
    others = without(axes, (evenly,))
    slices = np.broadcast_to(np.arange(evenly.size), shape_of((*others, evenly)))
    shift = rng.uniform(_INSIDE, 1 - _INSIDE, (*shape_of(others), 1))
    scores = special.ndtri((rng.permuted(slices, axis=-1) + shift) / evenly.size)
    spread = op.where(distribution.arguments["sigma"] >= 0, distribution.arguments["sigma"], np.nan)
    return recorded(
        variable, distribution.arguments["mu"] + spread * constant(scores, (*others, evenly))
    )


def seen_part(distribution: Distribution, x: Expression, mask: Expression) -> Distribution:
    """A Normal in which the missing elements stand apart, each a standard Normal about x."""
    first, second = pair = (distribution.event_axes[0], distribution.event_axes[0].twin())
    seen = (1 - mask) * op.rename(1 - mask, {first: second})
    cov = op.where(seen, distribution.arguments["cov"], op.identity(*pair))
    return replace(
        distribution, arguments={"mu": op.where(mask, x, distribution.arguments["mu"]), "cov": cov}
    )


def conditional_normal(
    distribution: Distribution, free: Expression, x: Expression, mask: Expression
) -> Expression:
    """A draw or the mean of a Normal, moved to agree with the elements of x that are given."""
    pair = (distribution.event_axes[0], distribution.event_axes[0].twin())
    precision = op.inverse(seen_part(distribution, x, mask).arguments["cov"], pair)
    pull = op.times_vector(precision, op.where(mask, 0, x - free), pair)
    return free + op.times_vector(distribution.arguments["cov"], pull, pair)


def has_prior(model: BoundModel, unknown: Unknown) -> bool:
    variable = model.variable_of(unknown)
    return variable is not None and variable.distribution.family.proper


def sample_unknowns(
    model: BoundModel,
    known: Values,
    masks: Values,
    batch: Axis,
    rng: np.random.Generator,
) -> Values:
    """`known`, with a draw for each unknown that it lacks and each element that `masks` marks.

    An unknown that cannot be drawn, for want of a prior here or further up, is left out.
    Constraints are met by rejection sampling.
    """
    accepted, pending = dict(known), ONE
    for _ in range(_MOST_ROUNDS):
        tried = _sample_once(model, known, masks, batch, rng)
        for source, x in tried.items():
            accepted[source] = op.where(pending, x, accepted.get(source, x))
        broken = {u.name: _outside(u, accepted) for u in model.unknowns if u.symbol in tried}
        pending = op.add_all(broken.values())
        if not np.any(pending.detail):
            return accepted
    names = listed(name for name, outside in broken.items() if np.any(outside.detail))
    fix = "Move the prior to where the constraint holds, or give values."
    raise GenstoryError(f"draws of {names} almost never meet the story's constraints.", fix=fix)


def _sample_once(
    model: BoundModel, known: Values, masks: Values, batch: Axis, rng: np.random.Generator
) -> Values:
    values, sampled = dict(known), {}
    unknowns = {unknown.symbol: unknown for unknown in model.unknowns}
    for variable in model.variables:
        source = variable.symbol
        settled = source in known and source not in masks
        if settled or row_axis(source.axes) or not variable.distribution.family.proper:
            continue
        if not all(x in values for x in needs(variable)):
            continue
        line = at_values(variable, values)
        x = sample(line, (batch,), rng)
        if source in unknowns:
            x = _shaped(unknowns[source], line, x)
        if source in known:
            x = op.where(masks[source], x, known[source])
        values[source] = sampled[source] = x
    return sampled


def _shaped(unknown: Unknown, variable: RandomVariable, x: Expression) -> Expression:
    if unknown.pins is not None:
        axes = unknown.symbol.axes
        return op.where(constant(np.isnan(unknown.pins), axes), x, constant(unknown.pins, axes))
    along = unknown.event_axes
    if unknown.support.kind == "ordered" and not any(along[0] in y.axes for y in variable.inputs()):
        # Exchangeable draws, sorted, are the same as those that happen to be in order.
        return constant(np.sort(x.detail, x.axes.index(along[0])), x.axes)
    return x


def _outside(unknown: Unknown, values: Values) -> Expression:
    """For each sample, whether the unknown breaks a constraint."""
    x, support = values[unknown.symbol], unknown.support
    ends = op.substitute_all([support.lower, support.upper], values)
    broken = ZERO
    if all(end.is_constant for end in ends):
        broken = (x < ends[0]) + (x > ends[1])
    if support.kind == "ordered":
        (axis,) = unknown.event_axes
        broken = broken + (x < op.take(x, {axis: op.maximum(op.positions(axis) - 1, 0)}))
    return op.largest(broken, (axis for axis in broken.axes if axis.kind != BATCH))
