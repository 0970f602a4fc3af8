"""Find the mixtures in a model, whether written with a class or with Mixture(…)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Axis, size_of, without
from genstory.algebra.dynamics.timeline import Timeline
from genstory.algebra.expression import Expression, constant, symbol, symbols_in
from genstory.algebra.linear import flat_positions
from genstory.algebra.pushing import push_takes_to
from genstory.library.families.family import Distribution
from genstory.model.bound import BoundModel, RandomVariable, Unknown
from genstory.plan.density.factors import references


@dataclass(frozen=True, eq=False)
class Branching:
    """A line, and its distribution in each component."""

    variable: RandomVariable
    distributions: tuple[Distribution, ...]
    units: Expression  # the unit to which each element of the line belongs


@dataclass(frozen=True, eq=False)
class Chain:
    """The weights of each row's class depend on the class in the row before."""

    source: Expression
    timeline: Timeline


@dataclass(frozen=True, eq=False)
class Mixing:
    """Each of some units, such as rows or groups, belongs to one component."""

    name: str
    units: int
    weights: tuple[Expression, ...]
    lines: tuple[Branching, ...]
    axis: Axis | None  # over the components
    chain: Chain | None = None


def _weights(distribution: Distribution, name: str) -> tuple[Expression, ...]:
    p = distribution.arguments[name]
    if distribution.axis is None:
        return (1 - p, p)
    return tuple(op.take(p, {distribution.axis: k}) for k in range(distribution.axis.size))


def _of_class(model: BoundModel, unknown: Unknown, label: RandomVariable) -> Mixing:
    source, weights, lines = unknown.symbol, _weights(label.distribution, "p"), []
    for variable in model.variables:
        if variable is label or source not in symbols_in(*variable.inputs()):
            continue
        uses = [
            r for x in variable.inputs() for r in references(push_takes_to(x, [source]), [source])
        ]
        units = op.substitute(uses[0], {source: flat_positions(source)})
        if not without(units.axes, variable.axes):
            cases = ({source: constant(k)} for k in range(len(weights)))
            distributions = (
                variable.distribution.map(partial(op.substitute, replacements=case))
                for case in cases
            )
            lines.append(Branching(variable, tuple(distributions), units))
    is_lagged = source in symbols_in(*weights) and [axis.kind for axis in source.axes] == [ROW]
    chain = Chain(source, model.timeline(source.axes[0])) if is_lagged else None
    count, axis = size_of(source.axes), label.distribution.axis
    return Mixing(unknown.name, count, weights, tuple(lines), axis, chain)


def _of_line(variable: RandomVariable) -> Mixing:
    axes = [axis for axis in variable.axes if axis.kind == ROW] or list(variable.axes)
    line = Branching(
        variable, variable.distribution.components, flat_positions(symbol("unit", axes))
    )
    return Mixing(
        variable.name,
        size_of(axes),
        _weights(variable.distribution, "w"),
        (line,),
        variable.distribution.axis,
    )


def mixings(model: BoundModel) -> Iterator[Mixing]:
    for unknown in model.latents:
        variable = model.variable_of(unknown)
        if variable and variable.distribution.family.is_categorical:
            yield _of_class(model, unknown, variable)
    yield from (
        _of_line(variable) for variable in model.observed if variable.distribution.components
    )
