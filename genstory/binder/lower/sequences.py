"""Checks on what a story assumes about order: of the rows, and of an outcome's labels."""

import numpy as np

from genstory.binder.lower.lowering import Lowering
from genstory.binder.resolve.lines import lag_of
from genstory.binder.resolve.scope import Scope
from genstory.errors import StoryError
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Index, Name, Node, Number

_STEP_TOLERANCE = 1e-6  # relative; steps such as 0.1 are equal only up to rounding


def check_steps(story: Lowering) -> None:
    for name in sorted(story.scope.row_indexes & set(story.rows.columns)):
        column = story.rows.columns[name]
        steps = np.diff(np.atleast_1d(column.values).ravel()) if column.is_numeric else np.ones(1)
        if column.is_timeline:
            steps = np.diff(np.atleast_1d(column.factorised[1]).ravel())
        odd = np.flatnonzero(
            ~np.isclose(steps, steps[:1], rtol=_STEP_TOLERANCE, atol=0) | ~(steps > 0)
        )
        if odd.size and column.values.ndim == 1:
            raise column.fault(
                [odd[0] + 1],
                "{} does not follow the row before by the usual step, as a lag needs.",
                "a rise in equal steps",
                "Sort the rows, and add an empty row for each step that is skipped.",
            )


def check_label_order(story: Lowering) -> None:
    for name, distribution in story.ranks.distributions.items():
        outcome = story.rows.columns.get(name)
        unordered = outcome and not (outcome.is_numeric or outcome.is_ranked)
        if distribution.family.is_ordinal and outcome and unordered:
            fix = f'Give them from lowest to highest: labels={{"{name}": {list(outcome.labels)}}}.'
            why = ": its categories are only sorted by the alphabet" if outcome.order else ""
            message = f"the labels of {name} have no known order{why}."
            raise StoryError(message, distribution.call.span, fix=fix)


def check_row_ranges(story: Lowering) -> None:
    """`for i in 1..N` may say that a line is about all the rows, but cannot pick some."""
    scope, axis_of = story.scope, story.rows.axis_of
    lengths = {axis_of[n]: len(c.values) for n, c in scope.columns.items() if n in axis_of}
    for line in scope.lines:
        rows = lengths.get(axis_of[line.name]) if line.name in axis_of else None
        for loop in line.ranges:
            if rows is None or loop.index not in scope.row_indexes:
                continue
            lags = (lag_of(n.indexes[0]) for n in tree.walk(*line.nodes()) if isinstance(n, Index))
            lag = max((pair[1] for pair in lags if pair), default=0)
            first, last = _number(scope, loop.first), _number(scope, loop.last)
            fits = (
                first in (None, start, start + lag) and last in (None, start + rows - 1)
                for start in (0, 1)
            )
            if not any(fits):
                raise StoryError(
                    f"{loop.index} is the row, and there are {rows:,} rows, "
                    f"not {to_text(loop.first)}..{to_text(loop.last)}.",
                    loop.span,
                    fix="Leave the range out; or, if the rows are not meant, use another letter.",
                )


def _number(scope: Scope, node: Node) -> float | None:
    given = scope.script.constants.get(node.name) if isinstance(node, Name) else None
    if isinstance(node, Number):
        return node.value
    return float(given) if isinstance(given, int | float | np.number) else None
