"""Formulas of single numbers, cut out of expressions that run over axes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce
from itertools import product

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Axes, Axis
from genstory.algebra.expression import ZERO, Expression, apply, dependents, postorder, symbol
from genstory.algebra.operation import ELEMENTWISE, Op

type Place = Mapping[Axis, int]
type Step = float | tuple[str, tuple[int, ...]]

_FOLDS = {Op.SUM: Op.ADD, Op.CONTRACT: Op.ADD, Op.LARGEST: Op.MAXIMUM, Op.LOGSUMEXP: Op.LOGADDEXP}


class Unsupported(Exception):
    """An operation that cannot be applied to a state."""

    def __init__(self, operation: Op) -> None:
        super().__init__(operation)
        self.operation = operation


def numbered(word: str, count: int) -> list[Expression]:
    """The symbols that stand in a body for its states or its inputs."""
    return [symbol(f" {word} {k}") for k in range(count)]


def is_elementwise(roots: Sequence[Expression], states: Collection[Expression]) -> bool:
    moving = dependents(roots, states)
    return all(x in states or x.operation in ELEMENTWISE for x in moving)


def separated(
    roots: Sequence[Expression], states: Mapping[Expression, Expression]
) -> tuple[tuple[Expression, ...], list[Expression]]:
    """The bodies, with the states renamed; and their inputs, the largest parts with no state."""
    moving = dependents(roots, states)
    parts = list(postorder(roots, stop=lambda x: x not in moving or x in states))
    for x in parts:
        if x in moving and x not in states and x.operation not in ELEMENTWISE:
            raise Unsupported(x.operation)
    inputs = [x for x in parts if x not in moving and (x.axes or not x.is_constant)]
    change = {**states, **dict(zip(inputs, numbered("input", len(inputs)), strict=True))}
    return tuple(op.substitute_all(roots, change)), inputs


def steps_of(
    inputs: Sequence[Expression], outputs: Sequence[Expression]
) -> tuple[int, tuple[Step, ...], tuple[int, ...]]:
    """Bodies as the parts of a tape."""
    places, steps = {x: k for k, x in enumerate(inputs)}, list[Step]()
    for x in postorder(outputs):
        if x not in places:
            places[x] = len(inputs) + len(steps)
            operands = tuple(places[part] for part in x.arguments)
            steps.append(float(x.detail) if x.is_constant else (str(x.operation), operands))
    return len(inputs), tuple(steps), tuple(places[x] for x in outputs)


def places_in(axes: Axes) -> list[Place]:
    cells = product(*(range(axis.size) for axis in axes))
    return [dict(zip(axes, cell, strict=True)) for cell in cells]


class Elements:
    """Single elements of expressions that mix the elements of some states, as A·x does."""

    def __init__(
        self,
        roots: Sequence[Expression],
        states: Collection[Expression],
        of_state: Callable[[Expression, Place], Expression],
    ) -> None:
        self._moving, self._of_state = dependents(roots, states), of_state
        self._known: dict[tuple[Expression, tuple[int | None, ...]], Expression] = {}

    def at(self, x: Expression, place: Place) -> Expression:
        key = (x, tuple(map(place.get, x.axes)))
        if key not in self._known:
            self._known[key] = self._made(x, {a: place[a] for a in x.axes if a in place})
        return self._known[key]

    def _made(self, x: Expression, place: Place) -> Expression:
        if x not in self._moving:
            return op.take(x, place)
        if not x.arguments:
            return self._of_state(x, place)
        if x.operation in ELEMENTWISE:
            return apply(x.operation, *(self.at(part, place) for part in x.arguments))
        if x.operation in _FOLDS:
            factors = (
                [self.at(y, {**place, **p}) for y in x.arguments] for p in places_in(x.detail)
            )
            return reduce(_FOLDS[x.operation], (reduce(Op.MULTIPLY, each) for each in factors))
        if x.operation == Op.STACK:
            return self.at(x.arguments[place[x.detail]], place)
        if x.operation == Op.RENAME:
            old = {new: old for old, new in x.detail}
            return self.at(x.arguments[0], {old.get(axis, axis): k for axis, k in place.items()})
        if x.operation == Op.TAKE and not any(axis.kind == ROW for axis in x.detail):
            return self._picked(x, place)
        raise Unsupported(x.operation)

    def _picked(self, x: Expression, place: Place) -> Expression:
        table, *indexes = x.arguments
        wanted, result = [self.at(index, place) for index in indexes], ZERO
        for cell in places_in(x.detail):
            is_it = reduce(Op.MULTIPLY, map(op.equal, wanted, cell.values()))
            result = op.where(is_it, self.at(table, {**place, **cell}), result)
        return result
