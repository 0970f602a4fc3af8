"""A hurdle is written as two lines, and forward sampling must join them.

In `(y > 0) ~ Bernoulli(p); y ~ … weighted(y > 0)` the second line leaves the zeros to the first.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axis
from genstory.algebra.expression import Expression, constant, symbols_in
from genstory.errors import Notice
from genstory.model.bound import BoundModel, RandomVariable
from genstory.workflow.forward.ancestral import needs

# Outcomes at which a condition is tried, to see that it singles out zero.
_COUNTS = (0.0, 1.0, 2.0, 1e9)
_AMOUNTS = (*_COUNTS, 1e-9)


def with_hurdles(model: BoundModel) -> BoundModel:
    """The model in which each such outcome is 0 where its Bernoulli says so."""
    gates = {variable: _gate(model, variable) for variable in model.observed}
    if all(gate is None for gate in gates.values()):
        return model
    lines = {x.symbol: replace(x, gate=gates.get(x)) for x in model.variables}
    ordered: dict[Expression, RandomVariable] = {}

    def place(source: Expression) -> None:
        if (line := lines.pop(source, None)) is not None:
            for parent in needs(line):
                place(parent)
            ordered[source] = line

    for source in list(lines):
        place(source)
    return replace(model, variables=tuple(ordered.values()))


def selection_notices(model: BoundModel) -> Iterator[Notice]:
    """For a line that leaves rows out by what is drawn, and is no hurdle."""
    drawn = {variable.symbol for variable in model.observed}
    for variable in (variable for variable in model.observed if variable.gate is None):
        behind = symbols_in(variable.weight, _in_columns(model, variable.weight))
        if drawn.intersection(behind):
            message = (
                f"{variable.name} is predicted as in the rows that its weighted(…) counts. "
                "Its line says nothing of the others."
            )
            yield Notice("selected", message, (variable.name,))


def _in_columns(model: BoundModel, x: Expression) -> Expression:
    formulas = {d.symbol: d.formula for d in model.data_inputs if d.formula is not None}
    return op.substitute(x, formulas)


def _gate(model: BoundModel, variable: RandomVariable) -> Expression | None:
    """What is 1 where the outcome clears the hurdle, in terms of the Bernoulli's symbol."""
    if variable.symbol not in symbols_in(_in_columns(model, variable.weight)):
        return None
    counts = _tried(model, variable, variable.weight)
    if counts[0] or not counts[1:].all():
        return None
    for other in model.observed:
        is_about_it = symbols_in(_in_columns(model, other.symbol)) == [variable.symbol]
        if other is not variable and other.distribution.family.is_binary and is_about_it:
            holds = _tried(model, variable, other.symbol)
            if np.array_equal(holds, counts) or np.array_equal(holds, ~counts):
                return 1 - other.symbol if holds[0] else other.symbol
    return None


def _tried(model: BoundModel, variable: RandomVariable, x: Expression) -> Array:
    """For each trial outcome, whether x is other than 0 in some row."""
    outcomes = _COUNTS if variable.distribution.is_discrete else _AMOUNTS
    axis = Axis(BATCH, " trial", len(outcomes))
    values = {**model.rows, variable.symbol: constant(outcomes, (axis,))}
    result = abs(op.substitute(_in_columns(model, x), values))
    return op.largest(result, (a for a in result.axes if a != axis)).array((axis,)) > 0
