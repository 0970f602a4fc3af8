"""Effects that sum to zero, as a rotation of one fewer free numbers.

The rotation keeps lengths, so a Normal prior on the free numbers is PyMC's ZeroSumNormal.
"""

from dataclasses import replace
from math import inf, sqrt

from genstory.algebra import operations as op
from genstory.algebra.axes import LABEL, ROW, Array, Axis
from genstory.algebra.expression import Expression, symbol
from genstory.errors import Span, StoryError
from genstory.library.families.continuous import NORMAL
from genstory.model.bound import BoundModel, Quantity, RandomVariable, Unknown

FREE = "_free"


def with_zero_sum(model: BoundModel, source: Expression, rank: int, span: Span) -> BoundModel:
    """The model in which the unknown is a definition, made of a hidden one."""
    unknown = next((u for u in model.unknowns if u.symbol is source), None)
    if unknown is None or len(unknown.axes) != rank or any(x.kind == ROW for x in unknown.axes):
        fix = "Write sum(b) = 0 once for a b with one index, or margins(b) = 0 for one with two."
        raise StoryError("only one vector of effects can sum to zero.", span, fix=fix)
    is_free = model.ranges[source] == (-inf, inf) and unknown.support.kind == "real"
    if not is_free or unknown.pins is not None or min(x.size for x in unknown.axes) < 2:
        message = (
            f"to sum to zero, {unknown.name} needs two elements or more, with no bound or pin."
        )
        raise StoryError(message, span, fix="Keep the sum or the other constraint, not both.")
    names = (f"free {unknown.name}", f"free {unknown.name} across")
    shorts = tuple(Axis(LABEL, n, x.size - 1) for n, x in zip(names, unknown.axes, strict=False))
    free = replace(unknown, name=unknown.name + FREE, axes=shorts, is_hidden=True)
    free = replace(free, symbol=symbol(free.name, shorts))
    variables = (
        _prior(v, unknown, free, span) if v.symbol is source else v for v in model.variables
    )
    value, word = free.symbol, "sum" if rank == 1 else "margins"
    for short, axis in zip(shorts, unknown.axes, strict=True):
        value = _rotated(value, short, axis)
    model = replace(
        model,
        unknowns=tuple(free if u is unknown else u for u in model.unknowns),
        variables=tuple(variables),
        definitions=(
            Quantity(unknown.name, source, unknown.axes, text=f"{word}({unknown.name}) = 0"),
            *model.definitions,
        ),
    )
    return model.substituted({source: value})


def _rotated(free: Expression, short: Axis, axis: Axis) -> Expression:
    """A Householder reflection of the free numbers, with a zero appended."""
    total, place, root = op.total(free, (short,)), op.positions(axis), sqrt(axis.size)
    element = op.take(free, {short: op.minimum(place, short.size - 1)})
    return op.where(place < short.size, element - total / (axis.size + root), -total / root)


def free_numbers(effects: Array) -> Array:
    """The inverse of the rotation, for effects that sum to zero but for rounding."""
    for _ in range(effects.ndim):
        centred = effects - effects.mean(axis=0)
        effects = (centred[:-1] - centred[-1] / (sqrt(len(effects)) + 1)).T
    return effects


def _prior(variable: RandomVariable, unknown: Unknown, free: Unknown, span: Span) -> RandomVariable:
    distribution = variable.distribution
    is_centred = distribution.family is NORMAL and distribution.arguments["mu"].equals(0)
    is_alike = not any(x.axes for x in variable.inputs()) and variable.value is variable.symbol
    if not (is_alike and (is_centred or not distribution.family.proper)):
        fix = f"Write {unknown.name}[…] ~ Normal(0, s), and put the mean in an intercept."
        raise StoryError(
            "effects that sum to zero take a Normal about 0, with one spread.", span, fix=fix
        )
    return replace(variable, name=free.name, symbol=free.symbol, value=free.symbol, axes=free.axes)
