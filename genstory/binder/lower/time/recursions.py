"""Lower what rests on the rows before: lags, starts, running sums and recursive definitions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Axes, Axis, without
from genstory.algebra.dynamics.bodies import Elements, Place, Unsupported, is_elementwise, places_in
from genstory.algebra.dynamics.recursion import Lag, recursion
from genstory.algebra.dynamics.timeline import Timeline
from genstory.algebra.expression import ONE, ZERO, Expression, postorder, symbol, symbols_in
from genstory.algebra.operation import Op
from genstory.binder.lower.context import Context, StoryContext
from genstory.binder.lower.values import Value
from genstory.binder.resolve.lines import Line, Start, lags_in
from genstory.errors import Span, StoryError, listed
from genstory.syntax.edits import replacing
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Index, Name, Node, Number

MAXIMUM_STATES = 400  # numbers in a row, where a recursion mixes the elements of a vector

type Past = Mapping[Expression, tuple[str, int]]  # each symbol's name, and how many rows back


def timeline_of(story: StoryContext, x: Expression) -> Timeline | None:
    rows = next((axis for axis in x.axes if axis.kind == ROW), None)
    return story.timeline(rows) if rows else None


def _tidy(absent: Expression) -> Expression:
    return ZERO if absent.is_constant and not np.any(absent.detail) else absent


def chosen(at: Expression, start: Value, other: Value) -> Value:
    """The start in some rows, and the other value in the rest."""
    shape = max(other.shape, start.shape, key=len)
    picked = op.where(at, start.over(shape).expression, other.over(shape).expression)
    absent = _tidy(op.where(at, start.absent, other.absent))
    return replace(other, expression=picked, shape=shape, absent=absent)


def with_earlier_values(
    context: Context, name: str, steps: int, timeline: Timeline, lagged: Value
) -> Value:
    """A lag that reaches before the first row takes the start that is given there."""
    for start in context.line.starts if context.line else ():
        depth = start.row + steps - 1
        if start.line.name == name and start.row < 1 and depth >= 0:
            value = start_value(context, start, lagged)
            if depth:  # a per-row name in it is that of the first row
                first = {timeline.rows: timeline.earlier(depth)}
                parts = (op.take(x, first) for x in (value.expression, value.absent))
                value = Value(next(parts), value.shape, absent=next(parts))
            lagged = chosen(op.equal(timeline.depths, depth), value, lagged)
    return lagged


def start_value(context: Context, start: Start, like: Value) -> Value:
    assert start.line.value is not None
    if like.labels is None:
        return context.number(start.line.value)
    return context.label(start.line.value, like.labels, start.line.name)


def past_symbols(name: str, steps: int, axes: Axes) -> tuple[Expression, Expression]:
    """An earlier value of a definition that is being lowered, and whether it is absent."""
    rows = [axis for axis in axes if axis.kind == ROW]
    return symbol(f" {name} {steps} back", axes), symbol(f" no {name} {steps} back", rows)


def own_past(story: StoryContext, name: str, steps: int) -> Value:
    """Before the first row it is 1, and not 0: unused there, it must still have finite slopes."""
    rows, shape = story.rows.axis_of[name], story.shapes.axes_of(name)
    value, absent = past_symbols(name, steps, (rows, *shape))
    is_early = story.timeline(rows).depths < steps
    return Value(op.where(is_early, ONE, value), shape, absent=absent + is_early)


def running_sum(context: Context, inner: Node, value: Value, timeline: Timeline) -> Value:
    story, span = context.story, inner.span
    _refuse_missing_inputs(story, [value.expression], "a running sum")
    if not value.absent.is_constant or np.any(value.absent.detail):
        raise _no_start(story, [context.line] if context.line else [], "this sum", span)
    last = symbol(" running sum", value.expression.axes)
    (total,) = recursion(timeline, [last + value.expression], {last: (0, 1)})
    return Value(total, value.shape)


def solved(story: StoryContext, lines: Sequence[Line], bodies: Sequence[Value]) -> list[Value]:
    """Definitions that use one another's past, from their values in terms of that past."""
    names, span = [line.name for line in lines], lines[0].target.span
    rows = story.rows.axis_of[names[0]]
    timeline, shapes = story.timeline(rows), [story.shapes.axes_of(name) for name in names]
    past, gaps = dict[Expression, Lag](), dict[Expression, Lag]()
    for name, steps in (lag for line in lines for lag in lags_in(line) if lag[0] in names):
        slot = names.index(name)
        value, absent = past_symbols(name, steps, (rows, *shapes[slot]))
        past[value] = gaps[absent] = slot, steps
    states = [body.expression for body in bodies]
    _refuse_missing_inputs(story, states, f"the recursion for {listed(names)}")
    absents = recursion(timeline, [body.absent > 0 for body in bodies], gaps)
    # A value that is absent, and on which the next one rests, leaves all later rows without one.
    is_last = (timeline.reversed.depths < 1) * (timeline.depths >= timeline.depth.max())
    if any(np.any((absent * is_last).detail) for absent in absents):
        raise _no_start(story, lines, listed(names), span)
    try:
        if is_elementwise(states, past):
            values = recursion(timeline, states, past)
        else:
            values = _element_by_element(timeline, states, shapes, past, span)
        refuse_uncompiled(values)
    except Unsupported as error:
        raise unsupported(error, f"the past of {listed(names)}", span) from None
    parts = zip(values, shapes, absents, strict=True)
    return [Value(value, shape, absent=_tidy(absent)) for value, shape, absent in parts]


def _element_by_element(
    timeline: Timeline,
    states: Sequence[Expression],
    shapes: Sequence[Axes],
    past: Mapping[Expression, Lag],
    span: Span,
) -> list[Expression]:
    """Where a row mixes the elements of the row before, as in A·x[t-1], each is a state."""
    if sum(np.prod([axis.size for axis in shape]) for shape in shapes) > MAXIMUM_STATES:
        message = f"this recursion mixes more than {MAXIMUM_STATES} numbers in each row."
        raise StoryError(message, span, fix="Use shorter vectors.")
    cells = [(k, (*place.values(),)) for k, axes in enumerate(shapes) for place in places_in(axes)]
    lags: dict[Expression, Lag] = {}

    def earlier(x: Expression, place: Place) -> Expression:
        state, steps = past[x]
        slot = cells.index((state, tuple(place[axis] for axis in shapes[state])))
        element = symbol(f" element {slot}, {steps} back", (timeline.rows,))
        lags[element] = slot, steps
        return element

    elements = Elements(states, past, earlier)
    bodies = [elements.at(states[k], dict(zip(shapes[k], cell, strict=True))) for k, cell in cells]
    values = iter(recursion(timeline, bodies, lags))
    return [_stacked(shape, values.__next__) for shape in shapes]


def _stacked(axes: Sequence[Axis], element: Callable[[], Expression]) -> Expression:
    if not axes:
        return element()
    return op.stack(axes[0], [_stacked(axes[1:], element) for _ in range(axes[0].size)])


def refuse_uncompiled(values: Sequence[Expression]) -> None:
    from genstory.codegen.routines import can_compile

    for x in postorder(values):
        if x.operation in (Op.RECURSION, Op.SOLUTION):
            for part in postorder(x.detail[-1].bodies):
                if part.arguments and not can_compile(part.operation):
                    raise Unsupported(part.operation)


def unsupported(error: Unsupported, subject: str, span: Span) -> StoryError:
    what = {Op.TAKE: "a lag of an expression", Op.RECURSION: "cumsum", Op.CUMULATIVE: "cumsum"}
    return StoryError(
        f"{what.get(error.operation, error.operation)} cannot be applied to {subject}.",
        span,
        fix="Use arithmetic, sums and the usual functions; and lag each name by itself.",
    )


def _refuse_missing_inputs(story: StoryContext, roots: Sequence[Expression], what: str) -> None:
    inputs = story.data_inputs
    for source in (x for x in symbols_in(*roots) if x in inputs.made):
        name, missing = inputs.made[source].column, inputs.missing[source]
        if name and name not in story.scope.variables and not missing.equals(0):
            rows = tuple(axis for axis in missing.axes if axis.kind == ROW)
            at = np.argwhere(op.largest(missing, without(missing.axes, rows)).detail)[0]
            message = f"it has no value, and {what} needs one in every row."
            fix = f"Fill the entry in, or give {name} a ~ line, which then integrates it out."
            raise story.rows.columns[name].fault(at, message, fix=fix)


def _no_start(story: StoryContext, lines: Sequence[Line], subject: str, span: Span) -> StoryError:
    labels = story.scope.script.series.labels
    given = {(start.line.name, start.row) for line in lines for start in line.starts}
    lags = dict.fromkeys(lag for line in lines for lag in lags_in(line))
    wanted = dict.fromkeys((name, -k) for name, steps in lags for k in range(steps))
    lacking = [
        to_text(Index(Name(name), (*labels, Number(row))))
        for name, row in wanted
        if (name, row) not in given
    ]
    fix = f"Add {listed(f'{start} = …' for start in lacking)}, for before the first row."
    for line in (line for line in lines if line.name in dict(lags.keys()) and line.value):
        first = to_text(Index(Name(line.name), (*labels, Number(1))))
        fix += f" Or give the first row its own line, as {first} = … does."
        break
    message = f"{subject} has no start: it needs {listed(lacking) or 'a value in every row'}."
    end = Span(span.source, len(span.source), len(span.source))
    zeros = "".join(f"\n{start} = 0" for start in lacking)
    return StoryError(message, span, fix=fix, edits=replacing(end, zeros))
