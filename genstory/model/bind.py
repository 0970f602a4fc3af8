"""Bind a story to data. Every stage of the reading is called from here."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, shape_of
from genstory.algebra.expression import ZERO, Expression, constant, symbol, symbols_in
from genstory.algebra.linear import affine, elements_of
from genstory.algebra.ranges import value_range
from genstory.data.table import Table
from genstory.errors import Notice, StoryError, counted
from genstory.model.bound import BoundModel, Draw, Quantity, Unknown
from genstory.model.draws import read_draw
from genstory.model.lowering import Lowering
from genstory.model.mistakes import doubts, refuse_mistakes
from genstory.model.ranks import Ranks
from genstory.model.roles import read_rows
from genstory.model.scope import Scope, read_scope
from genstory.model.script import Script, check_calls
from genstory.model.shapes import Shapes
from genstory.model.spread import is_square
from genstory.model.supports import Constraint, with_supports
from genstory.model.validate import validate
from genstory.syntax import tree
from genstory.syntax.parse import parse_expression
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Call, Name, Node

_RESERVED = ("chain", "draw", "row")


def bind(
    script: Script,
    table: Table,
    penalty: str | None = None,
    statistics: Mapping[str, Expression] | None = None,
    *,
    checked: bool = True,
) -> BoundModel:
    """The bound model. `statistics` are the means and sds of an earlier binding, to be reused.

    Stand-in data, which only give the schema, are not `checked` against the families.
    """
    cost = None if penalty is None else script.normalised(parse_expression(penalty))
    check_calls(script, [cost] if cost else [])
    scope = read_scope(script, table, cost)
    refuse_mistakes(scope)
    _refuse_strays(scope)
    ranks = Ranks(scope)
    rows = read_rows(scope, ranks.of)
    story = Lowering(Shapes(scope, ranks, rows.columns), rows, statistics or {})
    _check_time_and_order(story)
    pins = _pins(story)
    draws = tuple(_unpinned(read_draw(story, line), pins) for line in scope.draws.values())
    constraints = list(_constraints(story))
    unknowns = tuple(_unknown(story, name, pins) for name in scope.unknowns)
    definitions, total_cost = tuple(_definitions(story)), _penalty(story, cost)
    model = BoundModel(
        unknowns,
        draws,
        definitions,
        tuple(story.feeds.made.values()),
        story.shapes.labels,
        story.feeds.rows,
        story.statistics,
        {name: match.headers for name, match in scope.matches.items()},
        (*scope.notices, *rows.notices, *_missing(draws), *doubts(scope)),
        total_cost,
    )
    if checked:  # before bad numbers can be blamed on a support
        validate(model, rows.columns)
    model = with_supports(model, constraints)
    if checked:
        validate(model, rows.columns)
    _check_pins(story, model)
    return model


def _refuse_strays(scope: Scope) -> None:
    used = {name.name for line in scope.lines for name in tree.names_in(line.target, *line.nodes())}
    for name in (*scope.unknowns, *scope.definitions):
        if name in _RESERVED:
            fix = f"Rename it, to {name}_ for example."
            raise StoryError(
                f"results use the name {name} for an axis.", scope.span_of(name), fix=fix
            )
        if name not in used and name not in scope.order:
            fix = f"Check its spelling. The parameters are {', '.join(n for n in scope.unknowns if n in used)}."
            raise StoryError(f"{name} is in no draw or definition.", scope.span_of(name), fix=fix)


def _unknown(story: Lowering, name: str, pins: Mapping[Expression, Array]) -> Unknown:
    scope, axes = story.scope, story.axes_of(name)
    line, source = scope.draws.get(name), symbol(name, story.axes_of(name))
    latent = False
    if line:
        observed = (other for other in scope.draws.values() if scope.is_observed(other.name))
        direct = set(scope.unknowns_in(*(node for other in observed for node in other.nodes())))
        random = story.shapes.is_grouped(name) and bool(
            set(scope.unknowns_in(*line.nodes())) - direct
        )
        implied = name in story.rows.axis_of or random
        latent = "latent" in line.modifiers or (implied and "parameter" not in line.modifiers)
    hidden = bool(line and isinstance(line.target, tree.Vector))
    return Unknown(
        name,
        source,
        axes,
        is_latent=latent,
        pins=pins.get(source),
        labels=story.labels_of(name),
        is_hidden=hidden,
    )


def _definitions(story: Lowering) -> Iterator[Quantity]:
    scope = story.scope
    for name in sorted(scope.definitions, key=lambda n: scope.definitions[n].target.span.start):
        value = (
            story.context(None).numeric(story.definition(name, ()), Name(name))
            if scope.unknowns_in(Name(name))
            else story.definition(name, ())
        )
        rows = tuple(axis for axis in value.expression.axes if axis.kind == ROW)
        line = scope.definitions[name]
        shown = bool(scope.unknowns_in(Name(name))) and (not rows or line.is_implied)
        yield Quantity(name, value.expression, (*rows, *value.shape), shown, line.text)
    # A variance written as sigma^2 is reported under that name too.
    laws = [part for law in story.ranks.laws.values() for part in (law, *law.components)]
    squares = [
        law.given["var"] for law in laws if "var" in law.given and is_square(law.given["var"])
    ]
    for square in dict.fromkeys(squares):
        assert isinstance(square, Binary)
        if (
            isinstance(square.left, Name)
            and square.left.name in scope.unknowns
            and square.left.name not in scope.draws
        ):
            value = story.context(None).number(square)
            yield Quantity(to_text(square), value.expression, story.axes_of(square.left.name))


def _constraints(story: Lowering) -> Iterator[Constraint]:
    context = story.context(None)
    pending = [s.condition for s in story.scope.extras if isinstance(s, tree.ConstraintStatement)]
    while pending:
        match pending.pop(0):
            case Binary("and", left, right):
                pending[:0] = [left, right]
            case Call("ordered", (vector,), ()) as node:
                yield Constraint(context.number(vector).expression, node.span, is_order=True)
            case Binary("<" | "<=" | ">" | ">=" as sign, left, right) as node if (
                story.scope.unknowns_in(node)
            ):
                check_calls(story.scope.script, [node])
                small, large = (left, right) if sign[0] == "<" else (right, left)
                excess = context.number(Binary("-", large, small)).expression
                whole = dict.fromkeys(story.scope.unknowns_in(node), excess.axes)
                names = {
                    axis: axis.twin(0) for axes in whole.values() for axis in axes if axis.copy > 1
                }
                yield Constraint(
                    story.feeds.value(op.rename(excess, names)), node.span, is_strict=len(sign) == 1
                )
            case node:
                raise StoryError(
                    "this line is not a draw, a definition or a constraint on a parameter.",
                    node.span,
                    fix="Write y ~ … to draw, m = … to define, or sigma > 0 to constrain.",
                )


def _penalty(story: Lowering, cost: Node | None) -> Expression:
    if cost is None:
        return ZERO
    value = story.context(None).number(cost)
    if value.expression.axes or not story.scope.unknowns_in(cost):
        fix = "Write one number made of parameters, such as 2*sum(w^2) or sum(abs(w))."
        raise StoryError("this is not a penalty on the parameters.", cost.span, fix=fix)
    return value.expression


def _pins(story: Lowering) -> dict[Expression, Array]:
    pins: dict[Expression, Array] = {}
    for statement in story.scope.extras:
        if not isinstance(statement, tree.DefinitionStatement):
            continue
        pair = Binary("-", statement.target, statement.value)
        target, gap = (
            story.feeds.value(story.context(None).number(n).expression)
            for n in (statement.target, pair)
        )
        form = affine(gap, symbols_in(gap))
        found = (
            elements_of(form, gap.axes)
            if form and not story.scope.unknowns_in(statement.value)
            else None
        )
        if form is None or found is None or target.operation not in ("take", "rename"):
            fix = 'A pin gives one element of a parameter a fixed number: skill["Leeds"] = 0.'
            raise StoryError("this cannot be pinned.", statement.span, fix=fix)
        source, places, _ = found
        values = pins.setdefault(source, np.full(shape_of(source.axes), np.nan))
        if not np.isnan(values.flat[places]).all():
            raise StoryError(
                "this element is already pinned.", statement.span, fix="Keep one of the two lines."
            )
        values.flat[places] = 0.0 - form.offset.array(gap.axes).ravel()
    return pins


def _check_pins(story: Lowering, model: BoundModel) -> None:
    for unknown in model.unknowns:
        if unknown.pins is not None:
            low, high = value_range(unknown.support.lower)[0], value_range(unknown.support.upper)[1]
            draw = model.draw_of(unknown)
            joint = unknown.support.kind != "real" or bool(draw and draw.law.event_axes)
            if joint or np.any((unknown.pins < low) | (unknown.pins > high)):
                fix = "Pin a value inside its support, on a parameter whose elements are drawn one by one."
                raise StoryError(
                    f"{unknown.name} cannot be pinned so.",
                    story.scope.span_of(unknown.name),
                    fix=fix,
                )


def _unpinned(draw: Draw, pins: Mapping[Expression, Array]) -> Draw:
    """A prior has no say about a pinned element."""
    if draw.symbol not in pins:
        return draw
    return replace(
        draw, weight=draw.weight * constant(np.isnan(pins[draw.symbol]), draw.symbol.axes)
    )


def _missing(draws: tuple[Draw, ...]) -> Iterator[Notice]:
    for draw in draws:
        if count := int(np.sum(draw.missing.detail)):
            how = "summed" if draw.law.is_discrete else "integrated"
            message = f"Missing, and {how} out: {counted(count, 'value')} of {draw.name}."
            yield Notice("missing", message, (draw.name,))


def _check_time_and_order(story: Lowering) -> None:
    for name in story.scope.row_indexes & set(story.rows.columns):
        column = story.rows.columns[name]
        steps = np.diff(np.atleast_1d(column.values)) if column.is_numeric else np.ones(1)
        odd = np.flatnonzero(~np.isclose(steps, steps[:1], rtol=1e-6, atol=0) | ~(steps > 0))
        if odd.size:
            fix = "Sort the rows, and add an empty row for each step that is skipped."
            raise column.fault(
                [odd[0] + 1],
                "{} does not follow the row before by the usual step, as a lag needs.",
                "a rise in equal steps",
                fix,
            )
    for name, law in story.ranks.laws.items():
        outcome = story.rows.columns.get(name)
        if (
            law.family.name == "OrderedLogistic"
            and outcome
            and not (outcome.is_numeric or outcome.order)
        ):
            fix = f'Give them from lowest to highest: labels={{"{name}": {list(outcome.labels)}}}.'
            raise StoryError(f"the labels of {name} have no known order.", law.call.span, fix=fix)
