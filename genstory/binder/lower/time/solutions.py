"""Lower the solution of a system of differential equations."""

from collections.abc import Iterator

import numpy as np

from genstory.algebra.dynamics.bodies import Unsupported
from genstory.algebra.dynamics.equations import TIME, Record, solution
from genstory.algebra.expression import Expression, dependents, symbol, symbols_in
from genstory.algebra.operation import TRUTHS
from genstory.binder.lower.context import Context, StoryContext
from genstory.binder.lower.time.recursions import refuse_uncompiled, unsupported
from genstory.binder.lower.values import Value, combined
from genstory.binder.resolve.rewrites.priors import nodes_behind
from genstory.binder.shapes.roles import rows_behind
from genstory.errors import Notice, StoryError, listed
from genstory.syntax import tree
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Index, Local, Name, Solution


def local_symbol(node: Local) -> Expression:
    return TIME if node.name == "t" else symbol(f" running {node.name}")


def solved_at(context: Context, node: Solution) -> Value:
    story, count = context.story, len(node.states)
    names = tuple(to_text(state) for state in node.states)
    record = story.records.setdefault(names, Record(names))
    states = [context.value(state).expression for state in node.states]
    _refuse_changing_columns(story, node)

    def solve(time: Expression, *parts: Expression) -> Expression:
        rates = dict(zip(states, parts[:count], strict=True))
        _refuse_early_times(story, node, time)
        _refuse_unknown_jumps(story, node, rates)
        try:
            values = solution(record, rates, parts[count:], node.origin, time)
            refuse_uncompiled(values)
        except Unsupported as error:
            raise unsupported(error, f"{listed(names)} as the time runs", node.span) from None
        return values[names.index(node.state)]

    return combined(solve, [context.number(x) for x in (node.time, *node.rates, *node.starts)])


def _refuse_early_times(story: StoryContext, node: Solution, time: Expression) -> None:
    early = story.data_inputs.value(time) < node.origin
    if not (early.is_constant and np.any(early.detail)):
        return
    start = f"{node.state}({node.origin:g})"
    fix = "Give the start at the earliest time, or count the times from the start."
    if isinstance(node.time, Name) and node.time.name in story.rows.columns:
        at = np.argwhere(np.atleast_1d(early.detail))[0]
        message = f"{{}} comes before the start, {start}."
        raise story.rows.columns[node.time.name].fault(at, message, f"{node.origin:g} or more", fix)
    raise StoryError(f"{to_text(node)} comes before the start, {start}.", node.span, fix=fix)


def _refuse_unknown_jumps(
    story: StoryContext, node: Solution, rates: dict[Expression, Expression]
) -> None:
    """The sensitivity equations would miss that the time of a jump moves with the unknowns."""
    for x in dependents(rates.values(), [TIME, *rates]):
        if x.operation in TRUTHS and set(symbols_in(x)) - {TIME, *story.data_inputs.made}:
            raise StoryError(
                f"a rate behind {node.state} jumps at a time that is not known beforehand.",
                next((rate.span for rate in node.rates if _compares(rate)), node.span),
                fix="Compare t with numbers or columns only. For a switch at an unknown time or "
                "level write sigmoid((t - when)/width), or use min and max.",
            )


def _compares(root: tree.Node) -> bool:
    return any(getattr(x, "operator", "") in tree.COMPARISONS for x in tree.walk(root))


def _labels_of(story: StoryContext, node: Solution) -> list[str]:
    """The columns for each of whose labels there is a solution."""
    behind = nodes_behind([*node.rates, *node.starts], story.scope.definitions)
    indexes = (index for x in behind if isinstance(x, Index) for index in x.indexes)
    names = dict.fromkeys(index.name for index in indexes if isinstance(index, Name))
    return [name for name in names if name in story.rows.axis_of and name in story.rows.columns]


def _members(story: StoryContext, names: list[str], size: int) -> np.ndarray:
    codes = [story.rows.columns[name].factorised[1].reshape(size, -1) for name in names]
    return np.unique(np.hstack([np.zeros((size, 1)), *codes]), axis=0, return_inverse=True)[1]


def _refuse_changing_columns(story: StoryContext, node: Solution) -> None:
    """A row's value of a column is taken to have held from the start until that row's time."""
    scope, labels = story.scope, _labels_of(story, node)
    by_row = (rows_behind(scope, x, None, story.rows.axis_of) for x in node.rates)
    used = scope.sources_in(*(Name(name) for names in by_row for name in names))
    for name in sorted((used - {*labels}) & scope.columns.keys() & story.rows.axis_of.keys()):
        column = story.rows.columns[name]
        size, known = len(column.values), ~column.missing.reshape(len(column.values), -1).any(1)
        alone, both = (_members(story, x, size).ravel()[known] for x in (labels, [*labels, name]))
        if len(set(both)) > len(set(alone)):
            within = f" for one {listed(labels)}" if labels else ""
            raise StoryError(
                f"the column {name} has several values{within}, and a rate can use only what "
                "holds from the start.",
                next((x.span for x in tree.names_in(*node.rates) if x.name == name), node.span),
                fix=f"If each subject has one value, write {name}[subject] with your column of "
                "labels. In a rate the time is t, so write what changes as a function of t, "
                "such as where(t < 5, a, b).",
            )


def phase_notices(story: StoryContext) -> Iterator[Notice]:
    """A label such as `phase`, which takes its turn in time, does not switch one solution."""
    for node in (x for x in tree.walk(*story.scope.roots) if isinstance(x, Solution)):
        clock = node.time.name if isinstance(node.time, Name) else ""
        if clock not in story.rows.columns or clock not in story.rows.axis_of:
            continue
        times = story.rows.columns[clock].values
        for name in _labels_of(story, node):
            members = _members(story, [name], len(times)).ravel()[np.argsort(times, kind="stable")]
            count = members.max() + 1
            in_turn = np.count_nonzero(np.diff(members)) == count - 1 > 0
            if in_turn and len(np.unique(times)) >= 2 * count:
                message = (
                    f"Each {name} has a solution of its own, from the start. If {name} marks "
                    "stretches of one course, switch the rate by the time: where(t < 5, a, b)."
                )
                yield Notice("solution_for_each", message)
