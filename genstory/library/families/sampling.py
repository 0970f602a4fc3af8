"""Random draws from a distribution whose arguments are constants."""

from math import inf

import numpy as np
from scipy import stats

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axes, Axis, shape_of, size_of, without
from genstory.algebra.expression import Expression, constant, symbol
from genstory.algebra.program import Program
from genstory.errors import GenstoryError
from genstory.library.families.family import Distribution
from genstory.library.families.samplers import choose

type Bounds = tuple[Expression, Expression]

_REJECTION_ROUNDS = 4


def draw(
    distribution: Distribution,
    axes: Axes,
    rng: np.random.Generator,
    truncation: Bounds | None = None,
) -> Expression:
    """One independent draw for each element over `axes`, as a constant over them and the event's.

    Labels come as their positions. An element whose arguments are out of range is NaN.

    >>> from genstory.library.families.registry import find_family
    >>> poisson = Distribution(find_family("Poisson"), {"mu": constant(2.0)})
    >>> far = (constant(300.0), constant(300.5))
    >>> draw(poisson, (Axis(ROW, "row", 2),), np.random.default_rng(1), far).array().tolist()
    [300.0, 300.0]
    """
    axes = without(axes, distribution.event_axes)
    line = Axis(ROW, "element to draw", size_of(axes))

    def in_line(x: Expression) -> Expression:
        event = without(x.axes, axes)
        if event == x.axes:
            return x
        return constant(
            x.array((*axes, *event)).reshape(line.size, *shape_of(event)), (line, *event)
        )

    with np.errstate(all="ignore"):
        if truncation is None:
            values = _plain(distribution.map(in_line), line, rng)
        else:
            lower, upper = (in_line(end).array((line,)) for end in truncation)
            values = _truncated(distribution.map(in_line), line, rng, lower, upper)
    full = (*axes, *distribution.event_axes)
    return constant(values.reshape(shape_of(full)), full)


def _part(distribution: Distribution, line: Axis, chosen: Array) -> tuple[Distribution, Axis]:
    """The distribution of the chosen elements alone."""
    shorter = line._replace(size=int(chosen.sum()))
    places = constant(np.flatnonzero(chosen), (shorter,))
    return distribution.map(lambda x: op.take(x, {line: places})), shorter


def can_draw(distribution: Distribution) -> bool:
    if distribution.components:
        return all(map(can_draw, distribution.components))
    family = distribution.family
    return bool(family.sample or family.scipy or family.log_cdf)


def _plain(distribution: Distribution, line: Axis, rng: np.random.Generator) -> Array:
    family = distribution.family
    if not (distribution.components or can_draw(distribution)):
        fix = "Give it a proper distribution, or a value."
        fix = "Give the family a sample= or a log_cdf=." if family.proper else fix
        raise GenstoryError(f"nothing can be drawn from {family.name}.", fix=fix)
    values = np.full((line.size, *shape_of(distribution.event_axes)), np.nan)
    valid = distribution.guards({}).array((line,)) == 0
    for x in distribution.arguments.values():
        valid = valid & (op.largest(abs(x), without(x.axes, (line,))).array((line,)) < inf)
    for argument in family.arguments:
        if argument.domain.kind == "integer":
            valid = valid & (distribution.arguments[argument.name].array((line,)) % 1 == 0)
    if not valid.any():
        return values
    if not valid.all():
        values[valid] = _plain(*_part(distribution, line, valid), rng)
        return values
    arrays = {
        argument.name: distribution.arguments[argument.name].array(
            (line, *distribution.axes_of(argument))
        )
        for argument in family.arguments
    }
    if distribution.components:
        classes = choose(rng, arrays["w"])
        for number, component in enumerate(distribution.components):
            values[classes == number] = _plain(*_part(component, line, classes == number), rng)
    elif family.truncation:
        whole, *ends = distribution.untruncated()
        values = _truncated(whole, line, rng, *(end.array((line,)) for end in ends))
    elif family.sample is not None:
        size = {"size": distribution.axis.size} if distribution.axis and family.rank else {}
        values[:] = family.sample(rng, **arrays, **size)
    elif family.scipy is not None:
        values[:] = family.scipy(stats, **arrays).rvs(size=line.size, random_state=rng)
    else:
        values = _inverted(
            distribution, line, rng, *(end.array((line,)) for end in distribution.bounds())
        )
    return values


def _truncated(
    distribution: Distribution, line: Axis, rng: np.random.Generator, lower: Array, upper: Array
) -> Array:
    """By rejection where that is quick, and otherwise by inverting the tails."""
    if distribution.is_discrete:
        lower, upper = np.ceil(lower), np.floor(upper)
    if not distribution.family.proper:
        lower = np.maximum(lower, distribution.bounds()[0].array((line,)))
        if np.all(upper - lower < inf):
            return rng.uniform(lower, upper)
    values, pending = np.full(line.size, np.nan), np.ones(line.size, dtype=bool)
    for _ in range(_REJECTION_ROUNDS):
        values[pending] = _plain(*_part(distribution, line, pending), rng)
        pending = (values < lower) | (values > upper)
        if not pending.any():
            return values
    values[pending] = _inverted(
        *_part(distribution, line, pending), rng, lower[pending], upper[pending]
    )
    return values


def _inverted(
    distribution: Distribution, line: Axis, rng: np.random.Generator, lower: Array, upper: Array
) -> Array:
    """The least x with P(lower ≤ X ≤ x) past a random share of the mass between the bounds."""
    x, start = symbol("drawn value", (line,)), constant(lower, (line,))
    mass = Program([x], [distribution.log_between(start, x)])
    goal = mass(upper)[0] + np.log1p(-rng.random(line.size))
    # Bisecting the floats' bit patterns finds any scale, and any point mass, in 64 steps.
    low, high = _rank(lower) - 1, _rank(upper)
    for _ in range(64):
        middle = np.maximum((low >> 1) + (high >> 1) + (low & high & 1), np.minimum(low + 1, high))
        enough = mass(_unrank(middle))[0] >= goal
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return np.where((goal > -inf) & (lower <= upper), _unrank(high), np.nan)


def _rank(values: Array) -> Array:
    """Whole numbers in the order of the floats, with none skipped."""
    return np.where(values < 0, -1, 1) * np.abs(values).view(np.int64)


def _unrank(ranks: Array) -> Array:
    return np.asarray(np.sign(ranks) * np.abs(ranks).view(np.float64))
