"""Find the mixtures in a model, whether written with a class or with Mixture(…)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Axis, size_of, without
from genstory.algebra.expression import Expression, constant, symbol, symbols_in
from genstory.algebra.linear import flat_positions
from genstory.algebra.pushing import push_takes_to
from genstory.library.families.family import Law
from genstory.model.bound import BoundModel, Draw, Unknown
from genstory.plan.density.factors import references


@dataclass(frozen=True, eq=False)
class Branching:
    """A line, and its law in each component."""

    draw: Draw
    laws: tuple[Law, ...]
    units: Expression  # the unit to which each element of the line belongs


@dataclass(frozen=True, eq=False)
class Mixing:
    """Each of some units, such as rows or groups, belongs to one component."""

    name: str
    units: int
    weights: tuple[Expression, ...]
    lines: tuple[Branching, ...]
    axis: Axis | None  # over the components


def _weights(law: Law, name: str) -> tuple[Expression, ...]:
    p = law.arguments[name]
    if law.axis is None:
        return (1 - p, p)
    return tuple(op.take(p, {law.axis: k}) for k in range(law.axis.size))


def _of_class(model: BoundModel, unknown: Unknown, own: Draw) -> Mixing:
    source, weights, lines = unknown.symbol, _weights(own.law, "p"), []
    for draw in model.draws:
        if draw is own or source not in symbols_in(*draw.inputs()):
            continue
        found = [r for x in draw.inputs() for r in references(push_takes_to(x, [source]), [source])]
        units = op.substitute(found[0], {source: flat_positions(source)})
        if not without(units.axes, draw.axes):
            cases = ({source: constant(k)} for k in range(len(weights)))
            laws = (draw.law.map(partial(op.substitute, replacements=case)) for case in cases)
            lines.append(Branching(draw, tuple(laws), units))
    return Mixing(unknown.name, size_of(source.axes), weights, tuple(lines), own.law.axis)


def _of_line(draw: Draw) -> Mixing:
    axes = [axis for axis in draw.axes if axis.kind == ROW] or list(draw.axes)
    line = Branching(draw, draw.law.components, flat_positions(symbol("unit", axes)))
    return Mixing(draw.name, size_of(axes), _weights(draw.law, "w"), (line,), draw.law.axis)


def mixings(model: BoundModel) -> Iterator[Mixing]:
    for unknown in model.latents:
        own = model.draw_of(unknown)
        if own and own.law.family.name in ("Bernoulli", "Categorical"):
            yield _of_class(model, unknown, own)
    yield from (_of_line(draw) for draw in model.observed if draw.law.components)
