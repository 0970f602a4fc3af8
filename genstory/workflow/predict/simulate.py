"""Simulate data from a story, by ancestral sampling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from genstory.algebra import operations as op
from genstory.algebra.axes import Array
from genstory.algebra.expression import ONE, ZERO, Expression, constant, symbols_in
from genstory.binder.bind import bind
from genstory.binder.resolve.columns import match_columns, read_column
from genstory.binder.resolve.notation import in_plain_form
from genstory.binder.resolve.script import Script, written_lines
from genstory.binder.validate import validate
from genstory.data.columns.table import Column, Table, as_label
from genstory.data.read import as_table
from genstory.errors import DataError, GenstoryError, StoryError, listed, suggestion
from genstory.model.bound import BoundModel
from genstory.model.labelling import read_values
from genstory.model.solving import SolverWatch
from genstory.names import canonical
from genstory.syntax import tree
from genstory.workflow.forward.ancestral import has_prior, needs, sample_unknowns
from genstory.workflow.forward.conditioned import (
    ConditionedModel,
    lagged_symbols,
    refuse_circular,
    solved,
)
from genstory.workflow.forward.groups import completed
from genstory.workflow.forward.hurdles import with_hurdles
from genstory.workflow.forward.values import (
    Values,
    batch_axis,
    decoded,
    is_whole,
    row_axis,
    table_of,
    text_labels,
)
from genstory.workflow.options import count_of, seed_of
from genstory.workflow.predict.standins import checked_columns, default_columns, stand_ins

_MOST_PASSES = 6
_FIXED_POINT = 1e-12  # relative: statistics that move less between passes have converged
_SIMPLEX_SLACK = 1e-6  # how far from 1 probabilities that were typed in may sum


@dataclass(frozen=True, eq=False)
class Simulator:
    """A story bound to its inputs, and to stand-ins for the columns that it draws."""

    script: Script
    model: BoundModel
    columns: dict[str, Column]
    drawn: dict[str, Array]  # for each column that is drawn, the rows at which it is
    known: Values

    def sample_forward(
        self, size: int, rng: np.random.Generator, shown: bool | None = False
    ) -> Values:
        """A constant for every symbol, over a batch of that many whole data sets."""
        model, batch = self.model, batch_axis(size)
        masks, watch = self.masks(), SolverWatch(model)
        values = {**model.rows, **self.known}
        for source in lagged_symbols(model) & set(masks):  # a series starts from rest
            values[source] = op.where(masks[source], 0, values[source])
        once = {x: mask for x, mask in masks.items() if not row_axis(x.axes)}
        values = sample_unknowns(model, values, once, batch, rng)
        for data_input in model.data_inputs:
            if data_input.symbol in once and data_input.formula is not None:
                codes = {axis: op.substitute(code, values) for axis, code in data_input.groups}
                values[data_input.formula] = op.take(values[data_input.symbol], codes)
                masks.pop(data_input.formula, None)
        by_row = {x: mask for x, mask in masks.items() if x not in once}
        values = completed(ConditionedModel(model, batch, values, by_row), rng, shown)
        for variable in model.variables:
            if not np.isfinite(values[variable.symbol].detail).all():
                watch.refuse_failures()
                raise StoryError(
                    f"{variable.name} cannot be drawn: an argument of its line is out of range.",
                    variable.span,
                    fix="Check the values and the priors. A series starts from 0 unless data= "
                    "gives its first rows.",
                )
        return values

    def masks(self) -> Values:
        masks: Values = {}
        for data_input in self.model.data_inputs:
            if data_input.column in self.drawn:
                masks[data_input.symbol] = constant(
                    self.drawn[data_input.column], data_input.axes[:1]
                )
            elif data_input.formula is not None and (
                behind := set(symbols_in(data_input.formula)) & set(masks)
            ):
                from_drawn = op.add_all(masks[x] for x in behind) > 0
                masks[data_input.symbol] = ONE if data_input.groups else from_drawn
        return masks

    def drawn_columns(self, values: Values, size: int, place: int) -> dict[str, Column]:
        """One data set of the batch."""
        columns, batch = dict(self.columns), batch_axis(size)
        for data_input in self.model.data_inputs:
            if data_input.column in self.drawn and (
                data_input.symbol in self._sources or data_input.column not in self._row_names
            ):
                codes = values[data_input.symbol].array((batch, *data_input.axes))[place]
                array = decoded(codes, data_input.labels)
                array = array if array.dtype == object else array.astype(float)
                columns[data_input.column] = replace(columns[data_input.column], values=array)
        return columns

    @property
    def _sources(self) -> set[Expression]:
        return {variable.symbol for variable in self.model.observed}

    @property
    def _row_names(self) -> set[str]:
        return {variable.name for variable in self.model.observed if row_axis(variable.axes)}

    def frame(self, columns: Mapping[str, Column]) -> pd.DataFrame:
        whole = {variable.name for variable in self.model.observed if is_whole(variable)}
        whole |= set(columns) - set(self.drawn)
        parts = [_flattened(name, c, name in whole) for name, c in columns.items()]
        return pd.DataFrame({key: values for part in parts for key, values in part.items()})

    def settled(
        self, seed: Sequence[int], shown: bool | None = False
    ) -> tuple["Simulator", Values]:
        """One data set in which mean(x) and its kin are those of the columns that were drawn."""
        current = self
        for _ in range(_MOST_PASSES):
            values = current.sample_forward(1, np.random.default_rng(seed), shown)
            if not self.model.statistics:
                return current, values
            table = table_of(current.drawn_columns(values, 1, 0))
            statistics = bind(self.script, table, checked=False).statistics
            pairs = (
                (x.detail, current.model.statistics[key].detail) for key, x in statistics.items()
            )
            if all(np.allclose(*pair, rtol=_FIXED_POINT, atol=0) for pair in pairs):
                return current, values
            model = bind(self.script, table_of(self.columns), statistics=statistics, checked=False)
            current = replace(current, model=with_hurdles(model))
        raise GenstoryError(
            f"the story uses {listed(self.model.statistics)} to draw the column it comes from.",
            fix="Write fixed numbers in its place.",
        )


def _flattened(name: str, column: Column, is_count: bool) -> dict[str, Any]:
    def entries(values: Array) -> Any:
        if not column.is_numeric or column.order:
            labels = [None if x is None or x != x else as_label(x) for x in values.tolist()]
            is_ordered = not column.is_unordered
            return pd.Categorical(labels, column.order, is_ordered) if column.order else labels
        if column.is_boolean:
            return values.astype(bool)
        return decoded(values, None, is_count) if values.ndim else values.item()

    shape, labels = column.entry_shape, column.element_labels
    if not shape:
        return {name: entries(column.values) if not column.is_scalar else column.values.item()}
    if len(shape) > 1:
        return {name: column.values.tolist()}
    numbered = labels and all(isinstance(label, int) for label in labels) and labels[0] in (0, 1)
    joint = "_" if name[-1].isdigit() else ""
    numbers = labels if labels and numbered else range(1, shape[0] + 1)
    return {f"{name}{joint}{k}": entries(column.values[:, at]) for at, k in enumerate(numbers)}


def _given(script: Script, values: Mapping[str, Any] | None) -> dict[str, Any]:
    if values is not None and not hasattr(values, "items"):
        raise GenstoryError("values must be a mapping.", fix='Write it like {"theta": 0.3}.')
    both = {} if values is None else dict(values.items())
    drawn = {canonical(line.name): line.name for line in written_lines(script)}
    return {
        drawn.get(canonical(str(name)), script.spelled(str(name))): value
        for name, value in both.items()
    }


def read_inputs(script: Script, table: Table) -> dict[str, Column]:
    script = in_plain_form(script, table, None)
    names = list(dict.fromkeys(name.name for name in tree.names_in(*script.statements)))
    wanted = [name for name in names if name not in script.constants]
    matches = match_columns(wanted, (), table)[0]
    columns = {name: read_column(name, match, table, {}) for name, match in matches.items()}
    # With values for the unknowns, a category with no rows does no harm, and is kept.
    return {name: replace(column, is_categorical=False) for name, column in columns.items()}


def _inputs(script: Script, table: Table, n: int | None) -> tuple[dict[str, Column], int]:
    columns = read_inputs(script, table)
    lengths = [len(column.values) for column in columns.values() if not column.is_scalar]
    if n is None and not lengths:
        raise GenstoryError("nothing says how many rows to draw.", fix="Give n, or data=.")
    return columns, max(lengths) if n is None else count_of("n", n)


def _unit_weights(script: Script, inputs: Mapping[str, Column], n: int) -> dict[str, Column]:
    """A column of weights that is not given is all ones: each row is one observation."""
    lines = written_lines(script)
    taken = {*inputs, *script.constants, *(line.name for line in lines)}
    weights = (node for line in lines for node in line.modifiers.get("weighted", {}).values())
    names = (node.name for node in weights if isinstance(node, tree.Name))
    return {name: Column(name, np.ones(n)) for name in names if name not in taken}


def simulator(
    script: Script,
    n: int | None,
    values: Mapping[str, Any] | None,
    data: object,
    columns: Sequence[str] | None,
) -> Simulator:
    table = as_table({} if data is None else data)
    prepared = unchecked_simulator(script, n, values, table, columns)
    model = prepared.model
    _check_values(model, prepared.known, list(table))
    check_drawable(model, list(prepared.drawn))
    # Stand-ins must not be held against the families, so only lines of real inputs are.
    real = (
        variable for variable in model.variables if not set(needs(variable)) & set(prepared.masks())
    )
    lines = tuple(replace(d, is_observed=False, value=ZERO) for d in real)
    validate(replace(model, variables=lines), prepared.columns)
    return prepared


def unchecked_simulator(
    script: Script,
    n: int | None,
    values: Mapping[str, Any] | None,
    data: object,
    columns: Sequence[str] | None,
) -> Simulator:
    table = as_table({} if data is None else data)
    script = in_plain_form(script, table, None)
    given = _given(script, values)
    inputs, n = _inputs(script, table, n)
    inputs = {name: column for name, column in inputs.items() if name not in given}
    inputs |= _unit_weights(script, inputs, n)
    names = (
        default_columns(script, list(given), table)
        if columns is None
        else checked_columns(script, columns, list(given))
    )
    starts = {name: inputs.pop(name) for name in names if name in inputs}
    for column in inputs.values():
        if not column.is_scalar and len(column.values) != n:
            fix = "Leave n out, or give one entry a row."
            message = f"it has {len(column.values)} rows, and n is {n}."
            raise DataError(message, column=column.name, source=column.source, fix=fix)
        if column.missing.any():
            at = np.argwhere(np.atleast_1d(column.missing))[0]
            raise column.fault(list(at), "an input is missing.", fix="Fill it in, or drop the row.")
    placeholders, drawn = stand_ins(script, names, given, inputs, n), dict[str, Array]()
    for name in names:
        placeholders[name], drawn[name] = _started(placeholders[name], starts.get(name), n)
    if not any(rows.any() for rows in drawn.values()):
        fix = "Leave a drawn name out of values and out of data."
        raise GenstoryError("every draw is given, so there is nothing to simulate.", fix=fix)
    every = {**inputs, **placeholders}
    model = with_hurdles(bind(script, table_of(every), checked=False))
    known = read_values(model, given, "values")
    return Simulator(script, model, every, {k: v for k, v in drawn.items() if v.any()}, known)


def _started(stand_in: Column, start: Column | None, n: int) -> tuple[Column, Array]:
    """A drawn column whose first entries, or some of them, are given; and which are not."""
    if start is None:
        return stand_in, np.ones(n, dtype=bool)
    given = np.repeat(start.values, n) if start.is_scalar else start.values
    if len(given) > n:
        message = f"it has {len(given)} rows, and n is {n}."
        raise DataError(message, column=start.name, fix="Leave n out, or give fewer rows.")
    start = replace(start, values=given)
    lacks = np.ones(n, dtype=bool)
    lacks[: len(given)] = start.missing.reshape(len(given), -1).any(axis=1)
    if lacks.all():
        return stand_in, lacks
    rows = np.where(lacks, np.argmin(lacks), np.arange(n))
    order = start.order or stand_in.order
    return replace(start, values=given[rows], order=order, row_numbers=None), lacks


def _check_values(model: BoundModel, known: Values, headers: Sequence[str]) -> None:
    for unknown in model.unknowns:
        x, support = known.get(unknown.symbol), unknown.support
        if x is None and not has_prior(model, unknown):
            raise GenstoryError(
                f"{unknown.name} has no value, and no prior to draw it from.",
                fix=suggestion(unknown.name, headers)
                or "Give it in values=; or, if it is a column, in data=.",
            )
        if x is not None:
            ends = op.substitute_all([support.lower, support.upper], {**model.rows, **known})
            inside = (abs(x) < np.inf) * (x >= ends[0]) * (x <= ends[1])
            if support.kind == "simplex":
                inside = inside * (abs(op.total(x, unknown.event_axes) - 1) < _SIMPLEX_SLACK)
            if inside.is_constant and not np.all(inside.detail):
                fix = "Give a finite value that its prior, its constraints and its use allow."
                raise GenstoryError(f"the value of {unknown.name} is outside its support.", fix=fix)


def check_drawable(model: BoundModel, names: Sequence[str]) -> None:
    """That the columns of those names can be had from their lines' draws."""
    formulas = {data_input.symbol: data_input for data_input in model.data_inputs}
    gates = {x for variable in model.observed for x in variable.gate_symbols}
    for variable in (variable for variable in model.observed if variable.symbol not in gates):
        data_input = formulas[variable.symbol]
        formula = data_input.formula
        behind = [] if formula is None or data_input.groups else symbols_in(formula)
        wanted = [x for x in behind if formulas[x].column in names]
        unsolved = formula is not None and set(wanted) - set(solved(formula, ZERO, wanted))
        has_no_inverse = variable.value is not variable.symbol and variable.inverse is None
        if unsolved or (variable.name in names and has_no_inverse):
            fix = "Give all but one of its columns in data=, or draw the columns themselves."
            raise StoryError(
                f"the columns cannot be told from a draw of {variable.name}.",
                variable.span,
                fix=fix,
            )
        if variable.name in names:
            refuse_circular(model, variable)
        cut = variable.censoring
        if variable.name in names and cut and not cut.limits:
            raise StoryError(
                f"the story says which values of {variable.name} are censored, "
                "but not when or why.",
                variable.span,
                fix="To simulate, give the limit itself: censored(0, follow_up).",
            )


def simulate(
    script: Script,
    n: int | None = None,
    values: Mapping[str, Any] | None = None,
    data: object = None,
    columns: Sequence[str] | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """The rows. Their `attrs` hold the "values" that made them, and the "seed"."""
    seed = seed_of(seed)
    prepared = simulator(script, n, values, data, columns)
    # Only a series, which is drawn row by row, takes long enough for a bar.
    prepared, sampled = prepared.settled([seed], None if lagged_symbols(prepared.model) else False)
    rows = prepared.frame(prepared.drawn_columns(sampled, 1, 0))
    rows.attrs = {"seed": seed, "values": _plain_values(prepared.model, sampled)}
    return rows


def _plain_values(model: BoundModel, values: Values) -> dict[str, Any]:
    """Numbers, lists and dicts by label, which a DataFrame can carry and `values=` takes."""
    plain, batch = {}, batch_axis(1)
    for quantity in model.reported:
        if not row_axis(quantity.axes):
            array = op.substitute(quantity.value, values).array((batch, *quantity.axes))[0]
            labels = model.coordinate(quantity.axes[0]) if quantity.axes else ()
            named = any(data_input.labels == labels for data_input in model.data_inputs)
            entries = decoded(array, text_labels(model, quantity.name)).tolist()
            plain[quantity.name] = dict(zip(labels, entries, strict=True)) if named else entries
    return plain
