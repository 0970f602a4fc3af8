"""A log density as a sum of factors, and which elements of an unknown each factor touches."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import Axes, Axis, ordered, without
from genstory.algebra.expression import ONE, Expression, dependents, postorder
from genstory.algebra.operation import ELEMENTWISE, Op
from genstory.algebra.pushing import push_takes_to, working_axes
from genstory.model.bound import BoundModel, RandomVariable
from genstory.model.density import pointwise_density, unweighted_density

type Values = Mapping[Expression, Expression]  # from symbols to constants


class Intractable(Exception):
    """The latents cannot be summed or integrated out. The message says why, for the user."""


class Unanchored(Intractable):
    """Some latents can go to infinity together at no cost, so their posterior is improper too."""


@dataclass(frozen=True, eq=False)
class Factor:
    """One term of the log density for each element over `axes`.

    `repeats` is how many rows each element stands for. It is kept apart since each of those rows
    has latents of its own. A latent's factor has None: it is repeated as its children are.
    """

    density: Expression
    axes: Axes
    repeats: Expression | None = None

    @property
    def weighted(self) -> Expression:
        return self.density if self.repeats is None else op.scale(self.repeats, self.density)

    @property
    def total(self) -> Expression:
        return op.total(self.weighted, self.axes)

    def substituted(self, change: Values) -> "Factor":
        return replace(self, density=op.substitute(self.density, change))


def has_frequencies(variable: RandomVariable) -> bool:
    return variable.weight.is_constant and not np.isin(variable.weight.detail, (0, 1)).all()


def factor_of(variable: RandomVariable, model: BoundModel) -> Factor:
    if has_frequencies(variable):
        density = op.scale(variable.counted > 0, unweighted_density(variable, model.ranges))
        return Factor(density, variable.axes, variable.weight)
    density = pointwise_density(variable, model.ranges)
    return Factor(density, variable.axes, ONE if variable.is_observed else None)


def factors_in(total: Expression, weight: Expression = ONE) -> list[Factor]:
    """A number that was made by summing, taken apart again."""
    parts = total.arguments
    match total.operation:
        case Op.ADD:
            return [*factors_in(parts[0], weight), *factors_in(parts[1], weight)]
        case Op.SUBTRACT:
            return [*factors_in(parts[0], weight), *factors_in(parts[1], -weight)]
        case Op.NEGATIVE:
            return factors_in(parts[0], -weight)
        case Op.MULTIPLY if parts[1].is_constant:
            return factors_in(parts[0], weight * parts[1])
        case Op.SUM:
            return [Factor(weight * parts[0], total.detail)]
        case Op.CONTRACT:
            return [Factor(weight * parts[0] * parts[1], total.detail)]
    return [] if total.equals(0) else [Factor(weight * total, ())]


def source_of(x: Expression) -> Expression:
    """What is left of an expression without the fixed indexes and renamings around it."""
    while x.operation in (Op.TAKE, Op.RENAME) and all(i.is_constant for i in x.arguments[1:]):
        x = x.arguments[0]
    return x


def references(root: Expression, sources: Collection[Expression]) -> list[Expression]:
    """The largest parts that only pick elements of one of the sources."""

    def is_reference(x: Expression) -> bool:
        return source_of(x) in sources

    return list(filter(is_reference, postorder([root], stop=is_reference)))


def localised(factor: Factor, sources: Collection[Expression]) -> tuple[Factor, list[Expression]]:
    """The same factor and its references, each element using them at its own position alone.

    An axis along which elements mix, as they do in a sum over it, is summed away.
    """
    density = push_takes_to(factor.density, sources)
    uses = references(density, sources)
    moving, mixed = dependents([density], uses), set[Axis]()
    for x in postorder([density], stop=lambda x: x not in moving or x in uses):
        is_structural = x in moving and x not in uses and x.operation not in ELEMENTWISE
        if is_structural and (x.operation != Op.TAKE or x.arguments[0] in moving):
            mixed |= working_axes(x)
    lost = ordered(mixed.intersection(factor.axes))
    if factor.repeats is not None and set(lost) & set(factor.repeats.axes):
        factor, density = replace(factor, repeats=ONE), op.scale(factor.repeats, density)
    kept = Factor(op.total(density, lost), without(factor.axes, lost), factor.repeats)
    return kept, uses
