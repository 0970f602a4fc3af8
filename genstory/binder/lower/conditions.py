"""Notices for a condition that is the same in every row, as when a status is coded 1 and 2."""

from collections.abc import Iterator, Sequence

import numpy as np

from genstory.binder.lower.lowering import Lowering
from genstory.data.columns.table import Column
from genstory.errors import Notice, listed
from genstory.model.bound import RandomVariable
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Name, Node, Number, Unary

_MOST_CODES = 6  # a column with more values is a measurement, not a code


def condition_notices(story: Lowering, variables: Sequence[RandomVariable]) -> Iterator[Notice]:
    told: set[Node] = set()
    for variable in (variable for variable in variables if variable.censoring):
        line = story.scope.variables[variable.name]
        for flag in (node for key, node in line.modifiers["censored"].items() if "_if" in key):
            holds = story.data_inputs.value(story.context(line).number(flag).expression).detail
            if np.ptp(holds) == 0 and (codes := _codes(story, flag)):
                told |= {*tree.walk(flag), *tree.walk(story.scope.behind(flag))}
                message = (
                    f"{'Every' if np.any(holds) else 'No'} row of {variable.name} is censored by "
                    f"{to_text(flag)}: {codes}. Compare with the code of a censored row; "
                    "in R's coding by 1 and 2, that is 1."
                )
                yield Notice("same_in_all_rows", message, (variable.name,))
    for node in dict.fromkeys(tree.walk(*story.scope.roots)):
        if node not in told and _misses(story, node) and (codes := _codes(story, node)):
            message = f"{to_text(node)} is the same in every row: {codes}."
            yield Notice("same_in_all_rows", message)


def _misses(story: Lowering, node: Node) -> bool:
    """Whether the node tests a column for a number that it never holds."""
    match node:
        case Unary("not", Name(name)):
            wanted = 0.0
        case Binary("==" | "!=", Name(name), Number(wanted)):
            pass
        case _:
            return False
    column = story.rows.columns.get(name)
    return bool(column and column.is_numeric and not np.any(column.values == wanted))


def _codes(story: Lowering, node: Node) -> str:
    """The values of the columns behind a condition, where they are a few codes."""
    names = sorted(story.scope.sources_in(node) & story.rows.columns.keys())
    values = {name: _distinct(story.rows.columns[name]) for name in names}
    return "; ".join(
        f"{name} has the values {listed(f'{x:g}' for x in codes)}"
        for name, codes in values.items()
        if 1 < len(codes) <= _MOST_CODES
    )


def _distinct(column: Column) -> list[float]:
    return list(np.unique(column.values[~column.missing])) if column.is_numeric else []
