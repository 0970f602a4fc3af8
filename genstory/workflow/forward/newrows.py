"""Bind new rows to a fit: after its own rows, so that labels, groups and lags carry on."""

from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import ROW, Array, Axis, shape_of, without
from genstory.algebra.expression import ZERO, Expression, constant, symbols_in
from genstory.binder.bind import bind
from genstory.binder.resolve.columns import (
    check_indexes,
    match_columns,
    read_column,
    unequal_lengths,
)
from genstory.binder.resolve.rewrites.intervals import with_open_ends
from genstory.binder.resolve.script import Script, written_lines
from genstory.data.columns.append import appended, as_labels, repeated
from genstory.data.columns.table import Column
from genstory.data.read import as_table
from genstory.errors import DataError, Notice, counted, listed, suggestion
from genstory.fitted import BoundStory
from genstory.model.bound import BoundModel, Unknown
from genstory.model.zero_sum import FREE
from genstory.syntax import tree
from genstory.workflow.forward.ancestral import has_prior, sample_unknowns
from genstory.workflow.forward.conditioned import ConditionedModel, lagged_symbols
from genstory.workflow.forward.curves import drawn_at_new_inputs
from genstory.workflow.forward.hurdles import selection_notices, with_hurdles
from genstory.workflow.forward.panels import check_continuation, continued_times, refuse_unlabelled
from genstory.workflow.forward.values import Values, row_axis, table_of, used_columns
from genstory.workflow.options import count_of


@dataclass(frozen=True, eq=False)
class Extended:
    """The model of the fit's rows followed by `count` new ones."""

    original: BoundModel
    model: BoundModel
    count: int
    given: dict[str, Column]  # the new rows' own columns
    masks: Values
    notices: tuple[Notice, ...]

    def new_rows(self, axis: Axis) -> Array:
        return np.arange(axis.size - self.count, axis.size)

    def rows_to_sample(self, conditioned: ConditionedModel, axis: Axis) -> Array:
        """The new rows, and before them any run of missing values on which their lags rest."""
        rows, past = self.new_rows(axis), lagged_symbols(self.model)
        masks = [conditioned.open_rows(x, axis) for x in past if axis in x.axes]
        if not masks:
            return rows
        timeline, parts = self.model.timeline(axis), [rows]
        before, is_open = timeline.before(1), np.any(masks, axis=0) & (timeline.depth > 0)
        while parts[-1].size:
            earlier = before[parts[-1]]
            parts.append(earlier[(earlier >= 0) & (earlier < rows[0]) & is_open[earlier]])
        return np.sort(np.concatenate(parts))

    def carried(self, fitted: Values) -> tuple[Values, Values]:
        """The data and the fit's values; and masks of the labels that it has not seen."""
        values, unseen = dict(self.model.rows), {}
        before = {unknown.name: unknown for unknown in self.original.unknowns}
        for unknown in self.model.unknowns:
            old = before[unknown.name]
            if old.symbol not in fitted:
                continue
            values[unknown.symbol], mask = self._carried(old, unknown, fitted[old.symbol])
            if not (mask.equals(0) or row_axis(unknown.axes)):
                unseen[unknown.symbol] = mask
        return values, unseen

    def conditioned(
        self, fitted: Values, batch: Axis, rng: np.random.Generator
    ) -> ConditionedModel:
        """With the fit's values, and a fresh draw for each label that it has not seen."""
        (values, unseen), masks = self.carried(fitted), dict(self.masks)
        for unknown in self.model.unknowns:
            if unknown.symbol in values and (rows := row_axis(unknown.axes)):
                masks[unknown.symbol] = op.positions(rows) >= rows.size - self.count
        values, unseen = drawn_at_new_inputs(self.model, values, unseen, batch, rng)
        lacking = {u.symbol for u in self.model.unknowns} - set(values)
        fresh = replace(
            self.model, variables=tuple(d for d in self.model.variables if d.symbol not in lacking)
        )
        values = sample_unknowns(fresh, values, unseen, batch, rng) if unseen else values
        axes = filter(None, (row_axis(variable.symbol.axes) for variable in self.model.variables))
        return ConditionedModel(
            self.model, batch, values, masks, {a: a.size - self.count for a in axes}
        )

    def _carried(self, old: Unknown, new: Unknown, x: Expression) -> tuple[Expression, Expression]:
        places, mask = {}, ZERO
        for before, after in zip(old.axes, new.axes, strict=True):
            if before.kind == ROW:
                continue
            seen = {label: k for k, label in enumerate(self.original.coordinate(before))}
            old_places = np.array([seen.get(label, -1) for label in self.model.coordinate(after)])
            if before != after or np.any(old_places != np.arange(after.size)):
                places[before] = constant(np.maximum(old_places, 0), (after,))
                mask = op.maximum(mask, constant(old_places < 0, (after,)))
        return op.where(mask, np.nan, op.take(x, places)), mask


def extend(fitted: BoundStory, new: object) -> Extended:
    model, script = fitted.model, fitted.script
    old = used_columns(model, fitted.table)
    given, count, notices = _read(fitted, new)
    given = with_open_ends(written_lines(script), given)
    drawn = {variable.name for variable in model.observed}
    if all(column.is_scalar for column in old.values()):  # one row, written as numbers
        old |= {n: replace(old[n], values=old[n].values[None]) for n in drawn & set(old)}
    columns, lacking = {}, {}
    rows = max((len(c.values) for c in old.values() if not c.is_scalar), default=1)
    for name, column in old.items():
        if column.is_scalar and (name not in given or given[name].is_scalar):
            columns[name] = given.get(name, column)
            continue
        column = repeated(column, rows)
        added = repeated(given[name], count) if name in given else _empty(column, count)
        added = _like(added, column)
        given |= {name: added} if name in given else {}
        _refuse_new_classes(model, name, added)
        columns[name], lacking[name] = _with_new_rows(column, added), added.missing
    refuse_unlabelled(script.series, lacking)
    for name in [name for name in lacking if name not in drawn and lacking[name].any()]:
        columns[name], lacking[name] = _stood_in(fitted, name, columns, lacking[name])
    longer = bind(_by_rows(script, model), table_of(columns), statistics=model.statistics)
    check_continuation(script.series, model, longer, count)
    longer = with_hurdles(longer)
    notices += [*_unseen(model, longer, given), *selection_notices(longer)]
    return Extended(model, longer, count, given, _masks(longer, lacking), tuple(notices))


def _read(fitted: BoundStory, new: object) -> tuple[dict[str, Column], int, list[Notice]]:
    if isinstance(new, Integral):
        return {}, count_of("the number of rows", new), []
    table, model = as_table(new), fitted.model
    matches, notices = match_columns(list(model.headers), (), table)
    given = {name: read_column(name, match, table, {}) for name, match in matches.items()}
    notices += [*table.notices, *(x for column in given.values() for x in column.notices)]
    used = {header for match in matches.values() for header in match.headers}
    notices += [
        Notice("ignored", f"The column {u.name} is ignored: in the fit it has no data.", (u.name,))
        for u in model.unknowns
        if u.name in table and u.name not in used
    ]
    long = [column for column in given.values() if not column.is_scalar]
    for column in long[1:]:
        if len(column.values) != len(long[0].values):
            raise unequal_lengths(long[0], column, "they are both of the new rows")
    indexed = [column for column in long if column.index is not None]
    for column in indexed[1:]:
        check_indexes(indexed[0], column)
    if not given and table:
        long = [table[next(iter(table))]]
        message = f"The story uses none of the columns {listed(table)}."
        notices.append(Notice("ignored", message))
    count = len(np.atleast_1d(long[0].values)) if long else len(getattr(new, "index", "1"))
    if not count:
        raise DataError("there are no new rows.", fix="Pass at least one row.")
    return given, count, notices


def _empty(like: Column, count: int) -> Column:
    values = np.full((count, *like.entry_shape), np.nan if like.is_numeric else None)
    return replace(like, values=values, row_numbers=None, source="", index=None)


def _like(added: Column, column: Column) -> Column:
    """The new entries, in the shape and the type of the old."""
    if column.entry_shape == (1,) and not added.entry_shape:
        added = replace(added, values=added.values[:, None])
    numbers = (added.element_labels, column.element_labels)
    if added.entry_shape != column.entry_shape or (None not in numbers and len(set(numbers)) > 1):
        sizes = [counted(int(np.prod(c.entry_shape)), "element") for c in (added, column)]
        raise DataError(
            f"an entry has {sizes[0]}, which do not match the {sizes[1]} of the fit.",
            column=added.name,
            source=added.source,
            fix="Give the same elements as in the data that were fitted.",
        )
    if column.is_numeric and added.is_numeric:
        return added
    known = {str(label): label for label in column.labels}
    labels, codes = added.factorised
    spelled = [known.get(str(label), label) for label in labels]
    if column.is_numeric and not any(isinstance(label, str) for label in spelled):
        return replace(added, values=np.array([*spelled, np.nan], dtype=float)[codes])
    return replace(added, values=np.array([*spelled, None], dtype=object)[codes])


def _with_new_rows(column: Column, added: Column) -> Column:
    """The fit's labels keep their spellings, and gain only those that the new rows hold."""
    return replace(
        appended(column, added, added.factorised[0] if column.order else ()),
        spellings={**(added.spellings or {}), **(column.spellings or {})} or None,
        is_boolean=column.is_boolean and set(added.factorised[0]) <= {0, 1},
    )


def _refuse_new_classes(model: BoundModel, name: str, added: Column) -> None:
    for variable in model.observed:
        labels = next(x.labels for x in model.data_inputs if x.symbol is variable.symbol)
        labels = labels or ((0, 1) if variable.distribution.family.is_binary else None)
        if variable.name == name and labels and variable.value is variable.symbol:
            _refuse_others(added, labels, f"{{}} is not among the labels of {name} in the fit.")


def _refuse_others(column: Column, labels: tuple[object, ...], message: str, fix: str = "") -> None:
    present, codes = column.factorised
    for code, label in enumerate(present):
        if label not in labels:
            at = np.argwhere(np.atleast_1d(codes) == code)[0]
            close = suggestion(str(label), map(str, labels)) if isinstance(label, str) else ""
            otherwise = fix or "Mend the entry, or fit again with the label in labels=."
            raise column.fault(
                list(at), message, listed(labels, 12), f"{close} {otherwise}".strip()
            )


def _stood_in(
    fitted: BoundStory, name: str, columns: dict[str, Column], masks: Array
) -> tuple[Column, Array]:
    """Real entries in place of those that an input lacks, and which of them remain unknown."""
    column, count = columns[name], len(masks)
    values, old = column.values.copy(), len(column.values) - count
    series = fitted.script.series
    if name in series.letters and series.labels:
        return continued_times(series, name, columns, masks), ~masks
    if name in series.letters and column.is_numeric and masks.all() and old > 1:
        values[old:] = values[old - 1] + (values[1] - values[0]) * np.arange(1, count + 1)
        return replace(column, values=values), ~masks
    sources = np.full(count, np.argmax(~column.missing[:old].reshape(old, -1).any(axis=1)))
    known = np.zeros(count, dtype=bool)
    if groups := _groups_of(fitted.model, name):  # its value in a group is known from the fit
        keys = list(zip(*(as_labels(columns[group]) for group in groups), strict=True))
        firsts = {key: k for k, key in enumerate(keys[:old]) if not column.missing[k].any()}
        known = np.array([key in firsts for key in keys[old:]])
        sources = np.array([firsts.get(key, sources[0]) for key in keys[old:]])
        unknown = masks.reshape(count, -1).any(axis=1) & ~known
        if unknown.any() and not any(d.name == name for d in fitted.model.observed):
            raise DataError(
                f"a new {listed(groups)} needs its value, and the row has none.",
                column=name,
                row=int(unknown.argmax()) + 1,
                fix=f"Give {name} in the new rows.",
            )
    values[old:] = np.where(masks, values[sources], values[old:])
    return replace(column, values=values), masks & ~known.reshape(-1, *[1] * (masks.ndim - 1))


def _groups_of(model: BoundModel, name: str) -> list[str]:
    """The columns within whose labels the story takes this one to be constant."""
    columns = {x.symbol: x.column for x in model.data_inputs if x.column}
    for data_input in model.data_inputs:
        if (
            data_input.groups
            and data_input.formula in columns
            and columns[data_input.formula] == name
        ):
            codes = symbols_in(*(code for _, code in data_input.groups))
            return [columns[code] for code in codes if code in columns]
    return []


def _by_rows(script: Script, model: BoundModel) -> Script:
    """`y[school] ~ …` stays a line about rows when a school comes a second time."""
    by_row = {variable.name for variable in model.observed if row_axis(variable.axes)}
    by_row = set() if script.series.labels else by_row

    def plain(target: tree.Node) -> tree.Node:
        match target:
            case tree.Index(tree.Name(name) as base, (tree.Name(first), *rest)):
                if name in by_row and first in model.headers and first in model.labels:
                    return replace(target, indexes=tuple(rest)) if rest else base
        return target

    statements = tuple(
        replace(line, targets=tuple(map(plain, line.targets)))
        if isinstance(line, tree.DrawStatement)
        else line
        for line in script.statements
    )
    return replace(script, statements=statements)


def _unseen(model: BoundModel, longer: BoundModel, given: dict[str, Column]) -> list[Notice]:
    """Refuses the new labels that no line can draw, and names the others."""
    before, notices = {unknown.name: unknown for unknown in model.unknowns}, {}
    for unknown in (u for u in longer.unknowns if u not in longer.curve_latents):
        variable = longer.variable_of(unknown)
        joint = (*unknown.event_axes, *(variable.distribution.event_axes if variable else ()))
        for old, new in zip(before[unknown.name].axes, unknown.axes, strict=True):
            seen, now = model.coordinate(old), longer.coordinate(new)
            if new.kind == ROW or len(seen) == len(now):
                continue
            if new.name not in longer.labels:  # the free numbers behind effects that sum to zero
                message = (
                    f"a new label would change the sum over {unknown.name.removesuffix(FREE)}."
                )
                raise DataError(message, fix="Predict for the labels that were fitted.")
            added = sorted(set(now) - set(seen), key=str)
            if has_prior(longer, unknown) and new not in joint:
                message = (
                    f"Not seen in the fit: {new.name} {listed(added)}. "
                    f"Each gets a fresh draw of {unknown.name}."
                )
                notices[message] = Notice("unseen", message, (unknown.name,))
                continue
            why = "is drawn for all its labels at once" if new in joint else "has no proper ~ line"
            message = f"{{}} was not seen in the fit, and {unknown.name} {why}."
            fix = "" if new in joint else f"Give {unknown.name} a prior to draw new labels from."
            coded = {x.column for x in longer.data_inputs if x.labels == now}
            for name in [n for n in given if n in coded] or given:
                if set(given[name].factorised[0]) & set(added):
                    _refuse_others(given[name], seen, message, fix)
            raise DataError(message.format(repr(added[0])), column=new.name, fix=fix)
    _refuse_undrawn(model, longer, given)
    return list(notices.values())


def _refuse_undrawn(model: BoundModel, longer: BoundModel, given: dict[str, Column]) -> None:
    """In (sex == "female"), a new label such as "F" would pass for the other sex."""
    axes = {axis.name for unknown in longer.unknowns for axis in unknown.axes}
    indexes = {
        data_input.column
        for data_input in longer.data_inputs
        for name in axes
        if data_input.labels == longer.labels.get(name, ())
    }
    for data_input in model.data_inputs:
        name, labels = data_input.column, data_input.labels
        if labels and name in given and name not in indexes and not given[name].is_date:
            _refuse_others(given[name], labels, "{} was not seen in the fit.")


def _masks(model: BoundModel, lacking: dict[str, Array]) -> Values:
    masks = {
        variable.symbol: variable.missing
        for variable in model.observed
        if np.any(variable.missing.detail)
    }
    for data_input in model.data_inputs:
        if (
            data_input.column in lacking
            and data_input.symbol not in masks
            and lacking[data_input.column].any()
        ):
            flags, in_new_rows = np.zeros(shape_of(data_input.axes)), lacking[data_input.column]
            flags[len(flags) - len(in_new_rows) :] = in_new_rows
            masks[data_input.symbol] = constant(flags, data_input.axes)
        elif data_input.formula is not None and not data_input.groups:
            sources = symbols_in(data_input.formula)
            holes = {x: op.where(masks.get(x, ZERO), np.nan, model.rows[x]) for x in sources}
            spoiled = op.substitute(data_input.formula, holes)
            mask = constant(np.isnan(spoiled.array(data_input.axes)), data_input.axes)
            if not np.any(mask.detail):  # a comparison hides a NaN
                inner = (
                    op.largest(masks[x], without(x.axes, data_input.axes))
                    for x in sources
                    if x in masks
                )
                mask = op.add_all(inner) > 0
            masks |= {data_input.symbol: mask} if np.any(mask.detail) else {}
    return masks
