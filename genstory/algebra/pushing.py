"""Move an index or a renaming down to the symbols, so that structure above them stays visible."""

from collections.abc import Callable, Collection, Mapping

from genstory.algebra import operations as op
from genstory.algebra.axes import Axis, ordered
from genstory.algebra.expression import Expression, dependents, postorder
from genstory.algebra.operation import ELEMENTWISE, Op

type Renamings = dict[frozenset[tuple[Axis, Axis]], dict[Expression, Expression]]


def working_axes(x: Expression) -> set[Axis]:
    """The axes that the node's operation itself works along."""
    pending, axes = [None if x.is_constant else x.detail], set()
    while pending:
        item = pending.pop()
        if isinstance(item, Axis):
            axes.add(item)
        elif isinstance(item, tuple):
            pending.extend(item)
    return axes


def _push(
    root: Expression,
    touched: set[Axis],
    at_leaf: Callable[[Expression], Expression],
    done: dict[Expression, Expression],
) -> Expression:
    def is_leaf(x: Expression) -> bool:
        blocked = x.operation not in ELEMENTWISE and bool(working_axes(x) & touched)
        return not x.arguments or blocked or not touched.intersection(x.axes)

    for current in postorder([root], stop=lambda x: x in done or is_leaf(x)):
        if current in done:
            continue
        if is_leaf(current):
            done[current] = at_leaf(current)
        else:
            done[current] = op.rebuild(current, [done[part] for part in current.arguments])
    return done[root]


def push_rename(
    root: Expression, names: Mapping[Axis, Axis], memory: Renamings | None = None
) -> Expression:
    """With a `memory`, what earlier calls renamed in the same way is not visited again."""
    changed = {old: new for old, new in names.items() if old != new and old in root.axes}
    done = {} if memory is None else memory.setdefault(frozenset(changed.items()), {})
    return _push(root, {*changed, *changed.values()}, lambda leaf: op.rename(leaf, changed), done)


def push_take(root: Expression, indexes: Mapping[Axis, Expression]) -> Expression:
    def at_leaf(leaf: Expression) -> Expression:
        if leaf.operation == Op.TAKE and set(indexes) & set(leaf.axes):
            table, *inner = leaf.arguments
            composed = [op.take(index, indexes) for index in inner]
            return push_take(table, {**indexes, **dict(zip(leaf.detail, composed, strict=True))})
        return op.take(leaf, indexes)

    touched = {*indexes, *ordered(*(index.axes for index in indexes.values()))}
    return _push(root, touched, at_leaf, {})


def push_takes_to(root: Expression, sources: Collection[Expression]) -> Expression:
    """The same value, with each index that reaches one of the sources applied to it directly."""
    moving = dependents([root], sources)
    done: dict[Expression, Expression] = {}
    for current in postorder([root], stop=lambda x: x not in moving):
        if current not in moving:
            done[current] = current
            continue
        arguments = [done[part] for part in current.arguments]
        if current.operation == Op.TAKE:
            indexes = dict(zip(current.detail, arguments[1:], strict=True))
            done[current] = push_take(arguments[0], indexes)
        elif current.operation == Op.RENAME:
            done[current] = push_rename(arguments[0], dict(current.detail))
        else:
            done[current] = op.rebuild(current, arguments)
    return done[root]
