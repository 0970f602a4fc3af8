"""A story before any data: draws of its prior and of what that predicts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axes, size_of
from genstory.algebra.expression import ZERO, Expression, constant, symbol, symbols_in
from genstory.algebra.intervals import Range
from genstory.algebra.ranges import value_range
from genstory.binder.resolve.notation import in_plain_form
from genstory.binder.resolve.script import Script, written_lines
from genstory.data.columns.table import Label
from genstory.data.read import as_table
from genstory.errors import GenstoryError, Notice, StoryError, listed
from genstory.exact.grid.enumerated import enumerated
from genstory.model.bound import BoundModel, RandomVariable, Support, Unknown, labelled_value
from genstory.syntax import tree
from genstory.workflow.forward.ancestral import has_prior, needs
from genstory.workflow.forward.conditioned import lagged_symbols
from genstory.workflow.forward.values import Values, batch_axis, layout, row_axis
from genstory.workflow.predict.simulate import Simulator, check_drawable, unchecked_simulator
from genstory.workflow.predict.standins import column_choices

if TYPE_CHECKING:
    from genstory.probability.table import Table as Probabilities

_SERIES_ROWS = 101  # one more than the longest lag
_MOST_NUMBERS = 50_000_000
_ANY_GROUP = "any"


@dataclass(frozen=True, eq=False)
class Drawn:
    """One name's draws, which come first in `draws`; of labels, their positions."""

    name: str
    is_predicted: bool
    axes: Axes
    draws: Array
    labels: tuple[Label, ...] | None = None
    is_bounded: bool = False
    law: Any = None  # SciPy's, elementwise, where the line has nothing but numbers
    states: Array | None = None  # laid out as the draws are, at each cell of a network's table


@dataclass(frozen=True, eq=False)
class PriorDraws:
    model: BoundModel
    names: tuple[Drawn, ...]
    table: "Probabilities | None"
    notices: tuple[Notice, ...]
    seed: int


def draw_prior(script: Script, inputs: object, size: int, seed: int) -> PriorDraws:
    """With no `inputs`, what is predicted is one row."""
    prepared, notices = _prepared(script, inputs)
    whole = prepared.model
    lacking = _lacking(whole, is_one_row=inputs is None)
    prepared = _without(prepared, set(lacking))
    model = prepared.model
    if not model.variables:
        raise GenstoryError(
            ". ".join(("with no data, nothing can be drawn", *_reasons(whole, lacking))) + ".",
            fix="Give the data, or give the parameters priors.",
        )
    check_drawable(model, list(prepared.drawn))
    if size * sum(size_of(variable.symbol.axes) for variable in model.variables) > _MOST_NUMBERS:
        message = f"these draws would hold more than {_MOST_NUMBERS:,} numbers."
        raise GenstoryError(message, fix="Ask for fewer draws, or give fewer rows of inputs.")
    with np.errstate(all="ignore"):
        values = prepared.sample_forward(size, np.random.default_rng(seed))
    notices += [Notice("no_prior", f"{reason}.") for reason in _reasons(whole, lacking)]
    names = tuple(_drawn(model, values, size, is_one_row=inputs is None))
    table = None
    if network := _network(model) if inputs is None else None:
        table, at_cells = network
        cells = _drawn(model, values | at_cells, table.values.size, is_one_row=True)
        names = tuple(replace(x, states=y.draws) for x, y in zip(names, cells, strict=True))
    return PriorDraws(model, names, table, tuple(notices), seed)


def _prepared(script: Script, inputs: object) -> tuple[Simulator, list[Notice]]:
    """In one row a column and a parameter are drawn alike, so any reading that binds will do."""
    table = as_table({} if inputs is None else inputs)
    plain = in_plain_form(script, table, None)
    indexes = [
        x for n in tree.walk(*plain.statements) if isinstance(n, tree.Index) for x in n.indexes
    ]
    is_series = any(isinstance(x, tree.Binary) and x.operator == "-" for x in indexes)
    rows = None if inputs is not None else _SERIES_ROWS if is_series else 1
    attempts: list[tuple[object, Any, list[Notice]]] = [(inputs, None, [])]
    if inputs is None:
        choices = column_choices(plain)
        attempts += [(None, columns, []) for columns in choices]
        if groups := _groups(plain, indexes):
            message = f"With no data, {listed(groups)} has one label, which stands for any."
            given = {name: [_ANY_GROUP] * (rows or 1) for name in groups}
            attempts += [(given, x, [Notice("any_label", message)]) for x in (None, *choices)]
    errors = []
    for given_inputs, columns, notices in attempts:
        try:
            return unchecked_simulator(script, rows, None, given_inputs, columns), notices
        except GenstoryError as error:
            errors.append(error)
    fault = errors[0] if inputs is not None else errors[-1]
    if inputs is None and isinstance(fault, StoryError):
        fault.fix = (
            f"{fault.fix} If that is for the data to say, give the inputs: story.prior(inputs)."
        )
    raise fault


def _groups(script: Script, indexes: list[tree.Node]) -> list[str]:
    """Indexes that only a column could give labels to."""
    ranged = {n.index for n in tree.walk(*script.statements) if isinstance(n, tree.Range)}
    known = {"i", "t", *ranged, *script.constants, *(line.name for line in written_lines(script))}
    names = (index.name for index in indexes if isinstance(index, tree.Name))
    return list(dict.fromkeys(name for name in names if name not in known))


def _lacking(model: BoundModel, is_one_row: bool) -> dict[Expression, frozenset[str]]:
    """What cannot be drawn, each with the names that have no prior; with none, it is a series."""
    lacking = {u.symbol: frozenset([u.name]) for u in model.unknowns if not has_prior(model, u)}
    if is_one_row and lagged_symbols(model):
        rows = (variable.symbol for variable in model.variables if row_axis(variable.symbol.axes))
        lacking |= dict.fromkeys(rows, frozenset())
    inputs = {x.symbol: symbols_in(x.formula) for x in model.data_inputs if x.formula is not None}
    inputs |= {v.symbol: [*inputs.get(v.symbol, ()), *needs(v)] for v in model.variables}
    for unknown in model.unknowns:
        ends = symbols_in(unknown.support.lower, unknown.support.upper)
        inputs[unknown.symbol] = [*inputs.get(unknown.symbol, ()), *ends]
    for _ in inputs:
        before = dict(lacking)
        for source, used in inputs.items():
            if causes := [lacking[x] for x in used if x in lacking]:
                lacking[source] = lacking.get(source, frozenset()).union(*causes)
        if lacking == before:
            break
    return lacking


def _reasons(model: BoundModel, lacking: dict[Expression, frozenset[str]]) -> Iterator[str]:
    flat = [u.name for u in model.unknowns if u.name in lacking.get(u.symbol, ())]
    lines = [v for v in model.variables if v.symbol in lacking and v.name not in flat]
    waiting = listed(variable.name for variable in lines if lacking[variable.symbol])
    if flat:
        result = f", so there is nothing to draw {waiting} from" if waiting else ""
        yield f"There is no value and no proper prior for {listed(flat)}{result}"
    if series := listed(variable.name for variable in lines if not lacking[variable.symbol]):
        yield f"A series has no one distribution for a row: story.simulate draws {series}"


def _without(prepared: Simulator, dropped: set[Expression]) -> Simulator:
    model = prepared.model
    columns = {x.column for x in model.data_inputs if x.symbol in dropped}
    kept = replace(
        model,
        unknowns=tuple(u for u in model.unknowns if u.symbol not in dropped),
        variables=tuple(v for v in model.variables if v.symbol not in dropped),
        definitions=tuple(q for q in model.definitions if not dropped & set(symbols_in(q.value))),
    )
    drawn = {name: rows for name, rows in prepared.drawn.items() if name not in columns}
    return replace(prepared, model=kept, drawn=drawn)


def _drawn(model: BoundModel, values: Values, size: int, is_one_row: bool) -> Iterator[Drawn]:
    def entry(name: str, x: Expression, axes: Axes, line: RandomVariable | None) -> Drawn:
        draws = op.substitute(x, values).array((batch_axis(size), *axes))
        rows = row_axis(axes)
        if rows and is_one_row:
            draws, axes = draws.take(0, 1 + axes.index(rows)), _apart_from_rows(axes)
        if line is None:
            return Drawn(
                name, bool(rows), axes, draws, None, _is_bounded(value_range(x, model.ranges))
            )
        labels = layout(model, line.symbol)[1]
        is_text = any(isinstance(label, str) for label in labels or ())
        if labels and not is_text and x is line.symbol:
            draws = np.array(labels, dtype=float)[draws.astype(int)]
        ends = (
            value_range(end, model.ranges)[k] for k, end in enumerate(line.distribution.bounds())
        )
        is_bounded = line.value is line.symbol and _is_bounded(tuple(ends))
        law = None if labels else _law(model, line, axes)
        return Drawn(name, bool(rows), axes, draws, labels if is_text else None, is_bounded, law)

    unknowns = {unknown.symbol: unknown for unknown in model.unknowns}
    for line in model.variables:
        unknown = unknowns.get(line.symbol)
        if unknown is None:
            yield entry(line.name, line.symbol, layout(model, line.symbol)[0], line)
        elif not unknown.is_hidden:
            yield entry(unknown.name, labelled_value(unknown), unknown.axes, line)
    known = set(values)
    for quantity in model.definitions:
        used = set(symbols_in(quantity.value))
        is_random = bool(used & {line.symbol for line in model.variables})
        if used <= known and is_random and (quantity.is_reported or row_axis(quantity.axes)):
            yield entry(quantity.name, quantity.value, quantity.axes, None)


def _apart_from_rows(axes: Axes) -> Axes:
    return tuple(axis for axis in axes if axis.kind != ROW)


def _is_bounded(ends: tuple[float, ...]) -> bool:
    return bool(np.isfinite(ends).all())


def _law(model: BoundModel, line: RandomVariable, axes: Axes) -> Any:
    from scipy import stats

    drawn = {v.symbol for v in model.variables} | {
        x.symbol for x in model.data_inputs if x.formula is not None
    }
    line, family = (
        line.substituted({x: v for x, v in model.rows.items() if x not in drawn}),
        line.distribution.family,
    )
    unknown = next((u for u in model.unknowns if u.symbol is line.symbol), None)
    is_tied = unknown and (unknown.pins is not None or unknown.support.kind == "ordered")
    is_bound = any(
        line.symbol in symbols_in(u.support.lower, u.support.upper)
        or (u is unknown and symbols_in(u.support.lower, u.support.upper))
        for u in model.unknowns
    )
    is_changed = (
        line.truncation or line.censoring or line.inverse is not None or line.gate is not None
    )
    if is_tied or is_bound or is_changed or family.has_axis or not family.scipy:
        return None
    arguments = line.distribution.arguments
    if not all(x.is_constant and set(x.axes) <= set(axes) for x in arguments.values()):
        return None
    return family.scipy(stats, **{name: x.array(axes) for name, x in arguments.items()})


def _network(model: BoundModel) -> "tuple[Probabilities, Values] | None":
    """A discrete network's joint distribution, and the value of each draw at each of its cells."""
    if any(x.formula is not None for x in model.data_inputs) or not all(
        line.distribution.is_discrete and line.value is line.symbol and line.gate is None
        for line in model.variables
    ):
        return None
    by_row = [line.symbol for line in model.variables if row_axis(line.symbol.axes)]
    change = {x: symbol(x.detail, _apart_from_rows(x.axes)) for x in by_row}
    given = {x: value for x, value in model.rows.items() if x not in change}
    first = {x: op.take(v, {a: 0 for a in v.axes if a.kind == ROW}) for x, v in given.items()}
    one_row = model.substituted(first | change)
    known = {unknown.symbol: unknown for unknown in one_row.unknowns}
    unknowns, lines = [], []
    ranges: dict[Expression, Range] = {}
    for line in one_row.variables:
        if line.censoring:
            return None
        source = change.get(line.symbol, line.symbol)
        axes, labels = layout(model, line.symbol)
        lower, upper = (
            value_range(end, ranges)[k] for k, end in enumerate(line.distribution.bounds())
        )
        support = Support("integer", constant(lower), constant(upper))
        unknown = known.get(line.symbol) or Unknown(line.name, source, axes, support, labels=labels)
        unknowns.append(replace(unknown, symbol=source, axes=_apart_from_rows(axes)))
        ranges[source] = lower, upper
        is_cut = line.truncation and line.is_observed  # only then does its density hold the cut
        lines.append(
            replace(
                line,
                symbol=source,
                axes=_apart_from_rows(line.axes),
                is_observed=bool(is_cut),
                missing=ZERO,
            )
        )
    network = replace(
        one_row, unknowns=tuple(unknowns), variables=tuple(lines), data_inputs=(), rows={}
    )
    finite = enumerated(network)
    if finite is None:
        return None
    cells = finite.at_cells(batch_axis(finite.table.values.size))
    return finite.table, {v.symbol: cells[change.get(v.symbol, v.symbol)] for v in model.variables}
