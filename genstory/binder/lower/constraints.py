"""Read the constraints and the pins."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, shape_of
from genstory.algebra.expression import Expression, constant, symbols_in
from genstory.algebra.linear import affine, elements_of
from genstory.algebra.operation import Op, inverted
from genstory.algebra.ranges import value_range
from genstory.binder.lower.lowering import Lowering
from genstory.binder.lower.values import combined
from genstory.errors import Span, StoryError
from genstory.model.bound import BoundModel, RandomVariable
from genstory.model.supports import Constraint
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Node, Unary

_INCREASING = (Op.SQRT, Op.EXP, Op.LOG, Op.SIGMOID)


def read_constraints(story: Lowering) -> list[Constraint]:
    statements = (s for s in story.scope.extras if isinstance(s, tree.ConstraintStatement))
    parts = (_constraints(story, statement.condition) for statement in statements)
    return _with_orders([constraint for part in parts for constraint in part])


def read_zero_sums(story: Lowering) -> Iterator[tuple[Expression, int, Span]]:
    """What each `sum(b) = 0` or `margins(b) = 0` sums, and along how many axes."""
    for statement in story.scope.extras:
        match statement:
            case tree.ConstraintStatement(
                Binary("==", Call("sum" | "margins" as word, (effects,)))
            ):
                if isinstance(effects, tree.Name) and effects.name in story.curves.lines:
                    fix = "Remove this line. A Spline and an ICAR sum to zero as they are."
                    raise StoryError("a curve takes no constraint.", statement.span, fix=fix)
                value = story.context(None).number(effects)
                yield value.expression, 1 if word == "sum" else 2, statement.span


def _constraints(story: Lowering, node: Node) -> Iterator[Constraint]:
    context = story.context(None)
    if isinstance(node, Binary) and node.operator == "and":
        yield from _constraints(story, node.left)
        yield from _constraints(story, node.right)
    elif not story.scope.unknowns_in(node):
        fix = "To say that other values are never seen, end the draw with truncated(0, inf)."
        raise StoryError("a constraint is on a parameter, and this has none.", node.span, fix=fix)
    elif isinstance(node, Call):
        vector = context.number(node.arguments[0]).expression
        yield Constraint(vector, node.span, is_order=True)
    elif isinstance(node, Binary) and node.operator != "==":
        small, large = (node.left, node.right)[:: 1 if node.operator[0] == "<" else -1]
        sides = [small]
        if isinstance(small, Call) and small.name == "abs":
            sides = [small.arguments[0], Unary("-", small.arguments[0], span=small.span)]
        for side in sides:
            pair = [context.number(side), context.number(large)]
            if pair[0].expression.equals(-np.inf) or pair[1].expression.equals(np.inf):
                continue
            filled = [replace(v, expression=story.data_inputs.value(v.expression)) for v in pair]
            excess = combined(_excess, filled).expression
            plain = op.rename(excess, {axis: axis.twin(0) for axis in excess.axes if axis.copy > 1})
            yield Constraint(plain, node.span, is_strict=len(node.operator) == 1)


def _excess(small: Expression, large: Expression) -> Expression:
    """large − small, with rising functions undone: a bound on sigma is one on sigma^2."""
    while True:
        inner, bound = (small, large) if large.is_constant else (large, small)
        if not bound.is_constant or inner.operation not in _INCREASING:
            return large - small
        undone = inverted(inner.operation, bound)
        if inner.operation == Op.SQRT:  # a negative bound on a root stays below every square
            undone = undone * Op.SIGN(bound)
        if not np.isfinite(undone.detail).all():
            return large - small
        small, large = (inner.arguments[0], undone)[:: 1 if large.is_constant else -1]


def _with_orders(constraints: list[Constraint]) -> list[Constraint]:
    """`mu[1] < mu[2] < mu[3]`, over all of a vector, is `ordered(mu)`."""
    steps: dict[Expression, dict[int, Constraint]] = {}
    for constraint in constraints:
        symbols = symbols_in(constraint.excess)
        form = affine(constraint.excess, symbols)
        if form and len(symbols) == 1 == len(symbols[0].axes) and not constraint.excess.axes:
            row = form.design((), symbols) if form.has_constant_design else None
            rises = row is not None and row.data.tolist() == [-1, 1] and np.ptp(row.indices) == 1
            if row is not None and rises and form.offset.equals(0):
                steps.setdefault(symbols[0], {})[int(row.indices[0])] = constraint
    for vector, links in steps.items():
        if len(links) == vector.axes[0].size - 1:
            others = [c for c in constraints if c not in links.values()]
            constraints = [*others, Constraint(vector, links[0].span, is_order=True)]
    return constraints


def read_pins(story: Lowering) -> dict[Expression, Array]:
    """For each symbol with pins, their values; NaN where an element is free."""
    pins: dict[Expression, Array] = {}
    for statement in story.scope.extras:
        if isinstance(statement, tree.DefinitionStatement):
            source, places, given = _pin(story, statement)
            values = pins.setdefault(source, np.full(shape_of(source.axes), np.nan))
            if np.any(np.abs(values.flat[places] - given) > 0):
                message = "this element is already pinned, to another value."
                raise StoryError(message, statement.span, fix="Keep one of the two lines.")
            values.flat[places] = given
    return pins


def _pin(story: Lowering, statement: tree.DefinitionStatement) -> tuple[Expression, Array, Array]:
    pair = Binary("-", statement.target, statement.value, span=statement.span)
    lowered = (story.context(None).number(node) for node in (statement.target, pair))
    target, difference = (story.data_inputs.value(value.expression) for value in lowered)
    form = (
        None
        if story.scope.unknowns_in(statement.value)
        else affine(difference, symbols_in(difference))
    )
    elements = elements_of(form, difference.axes) if form else None
    picks = target.operation in (Op.TAKE, Op.RENAME) and difference.axes == target.axes
    if form and elements and picks and all(axis.kind != ROW for axis in difference.axes):
        values = 0.0 - form.offset.array(difference.axes).ravel()
        source, places, slopes = elements
        if np.all(slopes == 1) and np.isfinite(values).all():
            return source, places, values
    raise StoryError(
        f"{to_text(statement.target)} cannot be pinned to {to_text(statement.value)}.",
        statement.span,
        fix='A pin gives one element of a parameter a fixed number: skill["Leeds"] = 0. '
        "To build a vector from parts write m = [first, second].",
    )


def check_pins(story: Lowering, model: BoundModel) -> None:
    for unknown in model.unknowns:
        if unknown.pins is None:
            continue
        variable, span = model.variable_of(unknown), story.scope.span_of(unknown.name)
        if unknown.support.kind != "real" or (variable and variable.distribution.event_axes):
            fix = "Pin a parameter whose elements are continuous and drawn one by one."
            raise StoryError(f"the elements of {unknown.name} cannot be pinned.", span, fix=fix)
        low, high = value_range(unknown.support.lower)[0], value_range(unknown.support.upper)[1]
        if np.any((unknown.pins < low) | (unknown.pins > high)):
            fix = f"Pin a value from {low:g} to {high:g}."
            raise StoryError(f"{unknown.name} is pinned outside its support.", span, fix=fix)


def unpinned(variable: RandomVariable, pins: Mapping[Expression, Array]) -> RandomVariable:
    """A prior has no say about a pinned element."""
    if variable.symbol not in pins:
        return variable
    free = constant(np.isnan(pins[variable.symbol]), variable.symbol.axes)
    return replace(variable, weight=variable.weight * free)
