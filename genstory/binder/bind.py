"""Bind a story to data. Every stage of the reading is called from here."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from genstory.algebra.axes import ROW, Array, size_of
from genstory.algebra.expression import ZERO, Expression, symbol
from genstory.binder.lint.habits import fractional_weights
from genstory.binder.lint.mistakes import refuse_mistakes
from genstory.binder.lint.rewrites import offer_rewrites
from genstory.binder.lower.codings import coding_notices
from genstory.binder.lower.conditions import condition_notices
from genstory.binder.lower.constraints import (
    check_pins,
    read_constraints,
    read_pins,
    read_zero_sums,
    unpinned,
)
from genstory.binder.lower.lowering import Lowering
from genstory.binder.lower.random_variables import read_random_variable
from genstory.binder.lower.sequences import (
    check_label_order,
    check_row_ranges,
    check_steps,
    order_notices,
)
from genstory.binder.lower.time.first_rows import check_recurring_values, first_values
from genstory.binder.lower.time.solutions import phase_notices
from genstory.binder.resolve.notation import in_plain_form, typed_lines
from genstory.binder.resolve.resolver import read_scope
from genstory.binder.resolve.scope import Scope
from genstory.binder.resolve.script import Script, check_calls
from genstory.binder.shapes.ambiguities import refuse_ambiguities
from genstory.binder.shapes.categories import without_empty_categories
from genstory.binder.shapes.effects import random_effects, refuse_shared_indicators
from genstory.binder.shapes.notices import story_notices
from genstory.binder.shapes.ranks import Ranks
from genstory.binder.shapes.roles import read_rows
from genstory.binder.shapes.unification import Shapes
from genstory.binder.validate import check_edges, check_shares, validate
from genstory.data.columns.table import Table
from genstory.errors import GenstoryError, Notice, StoryError, counted, listed
from genstory.model.bound import BoundModel, Quantity, RandomVariable, Unknown
from genstory.model.partitions import Partitions
from genstory.model.supports import with_supports
from genstory.model.zero_sum import with_zero_sum
from genstory.names import storable
from genstory.syntax import tree
from genstory.syntax.parse import parse_expression
from genstory.syntax.printing import to_text
from genstory.syntax.tree import Binary, Name, Node, Number

MAXIMUM_PARAMETER_SIZE = 10_000_000
_OF_COUNTS = ("rows_left_out", "missing")  # kinds of notice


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
    with _offering(script, table, penalty):
        return _bind(_settled(script, table), table, penalty, statistics or {}, checked)


def settled(script: Script, table: Table) -> Script:
    """The script in its plain form for these data, which it then keeps for any others."""
    with _offering(script, table, None):
        return _settled(script, table)


def _settled(script: Script, table: Table) -> Script:
    return in_plain_form(script, table, lambda literal: not _refusal(lambda: literal, table, None))


def _refusal(read: Callable[[], Script], table: Table, penalty: str | None) -> GenstoryError | None:
    try:
        _bind(_settled(read(), table), table, penalty, {}, checked=True)
    except GenstoryError as error:
        return error
    return None


@contextmanager
def _offering(script: Script, table: Table, penalty: str | None) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        fix = "Shorten the longest chain of definitions, or gather its terms in a vector."
        raise StoryError("the story is nested too deeply to read.", fix=fix) from None
    except GenstoryError as error:
        offer_rewrites(
            error, lambda text: _refusal(partial(script.with_text, text), table, penalty)
        )
        raise


def _bind(
    script: Script,
    table: Table,
    penalty: str | None,
    statistics: Mapping[str, Expression],
    checked: bool,
) -> BoundModel:
    cost = None if penalty is None else script.normalised(parse_expression(penalty))
    check_calls(script, [cost] if cost else [])
    scope = read_scope(script, table, cost)
    refuse_mistakes(scope)
    ranks = Ranks(scope)
    rows = without_empty_categories(scope, read_rows(scope, ranks.of))
    refuse_ambiguities(ranks)
    shapes = Shapes(scope, ranks, rows.columns)
    _refuse_huge(shapes)
    refuse_shared_indicators(shapes, rows.axis_of)
    story = Lowering(shapes, rows, {**table.statistics, **statistics})
    check_steps(story)
    check_label_order(story)
    fixed_rows = first_values(story, has_real_data=checked)
    pins = read_pins(story) | fixed_rows
    variables = tuple(unpinned(variable, pins) for variable in _variables(story))
    constraints = read_constraints(story)
    definitions, total_cost = (*_definitions(story), *_variances(story)), _penalty(story, cost)
    model = BoundModel(
        tuple(_unknowns(story, pins)),
        variables,
        definitions,
        tuple(story.data_inputs.made.values()),
        shapes.labels,
        story.data_inputs.rows,
        story.statistics,
        {name: match.headers for name, match in scope.matches.items()},
        (
            *scope.notices,
            *rows.notices,
            *_data_notices(story, table, variables),
            *story_notices(shapes),
        ),
        total_cost,
        typed_lines(scope),
        timelines=story.timelines,
        fixed_rows=fixed_rows,
        unfolding=tuple(_unfolding(scope)),
        summands=story.summands,
    )
    model = story.curves.added_to(model)
    if checked:
        check_row_ranges(story)
        check_recurring_values(story, model)
        validate(model, rows.columns)  # before bad numbers can be blamed on a support
    model = with_supports(model, constraints)
    if checked:
        validate(model, rows.columns)
        check_shares(model)
        if script.edition > 1:  # a fit that was saved before must still load
            check_edges(model, rows.columns)
        habits = tuple(fractional_weights(scope, model))
        model = replace(model, notices=(*model.notices, *habits)) if habits else model
    check_pins(story, model)
    for effects, rank, span in read_zero_sums(story):
        model = with_zero_sum(model, effects, rank, span)
    return _as_a_sample(model, table) if table.is_partitioned else model


def _as_a_sample(model: BoundModel, table: Table) -> BoundModel:
    """The table has the counts of all the partitions, which replace those of the sample."""
    if model.summands:
        message = f"{listed(model.summands)} needs the rows, and only {table.kept} is kept."
        raise GenstoryError(message, fix="Write its value as a number.")
    notices = (n for n in model.notices if n in table.notices or n.kind not in _OF_COUNTS)
    return replace(model, notices=tuple(notices), partitions=Partitions(table.source))


def _refuse_huge(shapes: Shapes) -> None:
    for name, (size, span) in shapes.scope.script.sizes.items():
        axes = shapes.axes_of(name) if Name(name) in tree.names_in(*shapes.scope.roots) else None
        if size and axes is not None and size != size_of(axes):
            message = f"{name} has {counted(size_of(axes), 'element')} here, not {size:g}."
            raise StoryError(message, span, fix="Mend the size, or leave it out.")
    for name in shapes.scope.unknowns:
        if (size := size_of(shapes.axes_of(name))) > MAXIMUM_PARAMETER_SIZE:
            raise StoryError(
                f"{name} has {size:,} elements, and the limit is {MAXIMUM_PARAMETER_SIZE:,}.",
                shapes.scope.span_of(name),
                fix="Give it fewer indexes or shorter ranges.",
            )


def _variables(story: Lowering) -> Iterator[RandomVariable]:
    for name, line in story.scope.variables.items():
        if name in story.curves.lines:
            yield from story.curves[name].variables
        else:
            yield read_random_variable(story, line)


def _unknowns(story: Lowering, pins: Mapping[Expression, Array]) -> Iterator[Unknown]:
    scope, effects = story.scope, random_effects(story.shapes)
    for name in scope.unknowns:
        line, source = scope.variables.get(name), symbol(name, story.axes_of(name))
        latent = False
        if line and "parameter" not in line.modifiers:
            latent = "latent" in line.modifiers or name in story.rows.axis_of or name in effects
        yield Unknown(
            storable(name),
            source,
            story.axes_of(name),
            is_latent=latent,
            pins=pins.get(source),
            labels=story.labels_of(name),
            is_hidden=bool(line and isinstance(line.target, tree.Vector)),
        )


def _definitions(story: Lowering) -> Iterator[Quantity]:
    for line in sorted(story.scope.definitions.values(), key=lambda line: line.target.span.start):
        name = Name(line.name, span=line.target.span)
        value, fitted = story.definition(line.name, ()), bool(story.scope.unknowns_in(name))
        value = story.context(None).numeric(value, name) if fitted else value
        rows = tuple(axis for axis in value.expression.axes if axis.kind == ROW)
        shown = fitted and (not rows or line.is_implied)
        called = storable(line.name) if shown else line.name
        yield Quantity(called, value.expression, (*rows, *value.shape), shown, line.text)


def _variances(story: Lowering) -> Iterator[Quantity]:
    """A variance written as sigma^2 is reported under that name too."""
    distributions = (
        part
        for distribution in story.ranks.distributions.values()
        for part in (distribution, *distribution.components)
    )
    for square in dict.fromkeys(distribution.given.get("var") for distribution in distributions):
        match square:
            case Binary("^", Name(name), Number(2)) if name in story.scope.places:
                if name not in story.scope.variables:
                    value = story.context(None).number(square)
                    yield Quantity(to_text(square), value.expression, story.axes_of(name))


def _unfolding(scope: Scope) -> Iterator[tuple[str, str, str]]:
    yield from scope.script.equations.written
    for start in dict.fromkeys(start for line in scope.lines for start in line.starts):
        if start.line.distribution or "~" not in start.text:  # or it has an unknown's line
            where = f"row {start.row} of each series" if start.row > 0 else "before the first row"
            yield start.line.name, start.text, f"start: {where}"


def _penalty(story: Lowering, cost: Node | None) -> Expression:
    if cost is None:
        return ZERO
    value = story.context(None).number(cost)
    if value.expression.axes or not story.scope.unknowns_in(cost):
        fix = "Write one number made of parameters, such as 2*sum(w^2) or sum(abs(w))."
        raise StoryError("this is not a penalty on the parameters.", cost.span, fix=fix)
    return value.expression


def _data_notices(
    story: Lowering, table: Table, variables: tuple[RandomVariable, ...]
) -> Iterator[Notice]:
    chosen = story.scope.script.labels
    yield from coding_notices(variables, story.data_inputs.made, story.rows.columns, chosen)
    yield from condition_notices(story, variables)
    yield from order_notices(story, table, variables)
    yield from dict.fromkeys(phase_notices(story))
    for variable in variables:
        if count := int(np.sum(variable.missing.detail)):
            yield missing_notice(variable, count)


def missing_notice(variable: RandomVariable, count: int) -> Notice:
    how = "summed" if variable.distribution.is_discrete else "integrated"
    message = f"Missing, and {how} out: {counted(count, 'value')} of {variable.name}."
    return Notice("missing", message, (variable.name,))
