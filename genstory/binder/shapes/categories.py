"""Categories with no rows, which a categorical keeps after its frame is filtered."""

from dataclasses import replace

from genstory.binder.resolve.scope import Scope
from genstory.binder.shapes.roles import Rows
from genstory.data.columns.table import Column, Label
from genstory.errors import Notice, listed
from genstory.syntax import tree
from genstory.syntax.tree import Index, Name, Node, Number, Text


def without_empty_categories(scope: Scope, rows: Rows) -> Rows:
    """An empty category is left out where it would add an unknown that nothing can settle."""
    columns, notices = dict(rows.columns), list(rows.notices)
    categoricals = {name: column for name, column in columns.items() if column.is_categorical}
    for name, column in categoricals.items():
        empty, unsettled = _empty(column, list(categoricals.values())), _unsettled(scope, name)
        if not (empty and unsettled):
            continue
        message = f"Column {name} has no rows of {listed(map(repr, empty))}"
        if _counts_on(scope, empty):
            message += (
                f", so the data cannot settle all of {listed(unsettled)}. "
                "Give it a prior, or use .cat.remove_unused_categories()."
            )
        else:
            kept = tuple(label for label in column.labels if label not in set(empty))
            columns[name] = replace(column, order=kept)
            message += f". With no prior for {listed(unsettled)}, such a category is left out."
        notices.append(Notice("empty_category", message, tuple(unsettled)))
    return replace(rows, columns=columns, notices=tuple(notices))


def _empty(column: Column, categoricals: list[Column]) -> list[Label]:
    """Columns of one type, such as home and away, may share their categories' unknowns."""
    alike = (other for other in categoricals if other.order == column.order)
    seen = {label for other in alike for label in other.factorised[0]}
    return [label for label in column.labels if label not in seen] if seen else []


def _unsettled(scope: Scope, name: str) -> list[str]:
    """The unknowns that run over the column's labels, and have no proper prior."""
    indexed = (node for node in tree.walk(*scope.roots) if isinstance(node, Index))
    over: list[Node] = [node.base for node in indexed if Name(name) in node.indexes]
    line, family = scope.variables.get(name), scope.family_of(name)
    if line and family and family.labelled:
        # A bare vector of shares is bounded, so its flat prior is proper.
        over += [x for x in line.nodes() if family.is_ordinal or not isinstance(x, Name)]
    families = {unknown: scope.family_of(unknown) for unknown in scope.unknowns_in(*over)}
    return [unknown for unknown, prior in families.items() if not (prior and prior.proper)]


def _counts_on(scope: Scope, empty: list[Label]) -> bool:
    """Whether the story names one of these labels, or may have written the number of labels."""
    nodes = list(tree.walk(*scope.roots))
    indexes = {index for node in nodes if isinstance(node, Index) for index in node.indexes}
    named = {x.value for x in nodes if isinstance(x, Text)}
    numbered = {x.value for x in indexes if isinstance(x, Number)}
    return (
        any(label in named or label in numbered for label in empty)
        or any(isinstance(node, tree.Vector) for node in nodes)
        or any(line.ranges for line in scope.lines)
        or not all(isinstance(x, str | int | float) for x in scope.script.constants.values())
    )
