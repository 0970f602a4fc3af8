"""The data, with the fitted curve of each answer and a credible band."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axes, Axis
from genstory.algebra.expression import ONE, Expression, constant
from genstory.errors import GenstoryError
from genstory.figures.colours import COLOURS, TITLES
from genstory.fitted import Fitted
from genstory.model.bound import BoundModel, RandomVariable
from genstory.report.plots.canvas import MOST_PANELS, finished, line_style, literal, panels
from genstory.report.plots.data import inputs as data
from genstory.report.plots.data.inputs import Input
from genstory.report.plots.data.values import drawn_values, estimate_values
from genstory.report.tables.words import percent
from genstory.workflow.forward.ancestral import at_values, needs
from genstory.workflow.forward.means import expectation
from genstory.workflow.forward.options import tails_of
from genstory.workflow.forward.values import row_axis

MOST_POINTS = 5000
_GRID = 120
_ROW = "row"


@dataclass(frozen=True, eq=False)
class _Panel:
    title: str
    along: Axis
    grid: Array
    change: dict[Expression, Expression]
    rows: Array | slice  # those of the complete rows that are shown
    label: int | None = None  # whose chance is drawn


def curve(
    fitted: Fitted,
    x: str | None = None,
    y: str | None = None,
    by: str | None = None,
    prob: float = 0.95,
) -> Any:
    tails_of(prob)
    model = fitted.model
    variable, rows = _outcome(model, y, x)
    values, name = _observed(model, variable, rows)
    kept = data.complete_rows(model, variable)
    values, variable = values[kept], _in_columns(model, variable)
    inputs = data.inputs_in(model, needs(variable), rows, kept)
    tied = data.ties_rows(model, variable.inputs())
    if tied or x == _ROW:
        parts, places, notes = _over_rows(model, variable, rows, kept, x, by)
        x_name = _ROW
    else:
        chosen = _horizontal(inputs, x)
        parts, notes = _over_input(model, variable, inputs, chosen, by)
        places, x_name = chosen.values, chosen.label
    labels = data.feed_of(model, variable.symbol).labels or ()
    if variable.distribution.family.labelled:
        notes += ["Only the first labels are shown."] * (len(labels) > MOST_PANELS)
        parts = list(_by_label(parts, labels, name))
    weights = data.row_weights(model, variable)[kept]
    areas = weights / weights.mean()
    notes += ["A dot's area is its row's weight."] * bool(np.ptp(weights))
    titles = [f"{k}: {part.title}" for k, part in enumerate(parts)]
    collection, axes = panels(titles, "panel", sharex=True, sharey=True)
    for part, own in zip(parts, axes, strict=True):
        shown = values if part.label is None else values == part.label
        scatter(own, places[part.rows], shown[part.rows], areas[part.rows])
        notes += _answers(own, fitted, variable, part, prob)
        title = "probability" if part.label is not None else name
        own.set(xlabel=literal(x_name), ylabel=literal(title), title=literal(part.title))
    if variable.censoring and variable.censoring.limits is None:
        notes.append("The curves are for the outcome itself; a censored row shows only its bound.")
    notes += [f"At most {MOST_POINTS:,} rows are drawn in a panel."] * (rows.size > MOST_POINTS)
    return finished(collection, *notes)


def _outcome(model: BoundModel, name: str | None, x: str | None) -> tuple[RandomVariable, Axis]:
    for variable in data.outcomes(model, name):
        rows, roots = row_axis(variable.axes), variable.distribution.expressions()
        varies = any(rows in root.axes for root in roots) or x == _ROW
        if rows and variable.symbol.axes == (rows,) and varies:
            return variable, rows
    raise GenstoryError(
        "a curve needs an outcome of one number a row that depends on an input.",
        fix='Use kind="predictive" to see the data beside the fit.',
    )


def _trials(variable: RandomVariable) -> Expression | None:
    """The number of trials, where the outcome is better shown as a share of them."""
    plain = not (variable.truncation or variable.censoring or variable.inverse is not None)
    shares = plain and variable.distribution.family.name in ("Binomial", "BetaBinomial")
    return variable.distribution.arguments["n"] if shares else None


def _in_columns(model: BoundModel, variable: RandomVariable) -> RandomVariable:
    distribution = variable.distribution
    if _trials(variable) is not None:
        distribution = replace(distribution, arguments={**distribution.arguments, "n": ONE})
    return replace(variable, distribution=distribution.map(lambda x: data.expanded(model, x)))


def _centre(
    variable: RandomVariable, change: dict[Expression, Expression], axes: Axes, label: int | None
) -> Array | None:
    """The chance of the label, or else the mean. None if a value that it needs is lacking."""
    if any(source not in change for source in needs(variable)):
        return None
    placed = at_values(variable, change)
    if label is not None:
        return op.exp(placed.distribution.log_density(constant(label), {})).array(axes)
    return expectation(placed).array(axes)


def _observed(model: BoundModel, variable: RandomVariable, rows: Axis) -> tuple[Array, str]:
    """The outcome as it is plotted, and its name."""
    values, total = model.rows[variable.symbol], _trials(variable)
    labels = data.feed_of(model, variable.symbol).labels
    if total is not None:
        share = op.substitute(values / total, model.rows)
        if share.is_constant:
            return share.array((rows,)), f"{variable.name} per trial"
        raise GenstoryError("the number of trials is unknown.", fix='Use kind="predictive".')
    binary = labels and not variable.distribution.family.labelled
    name = f"P({variable.name} = {labels[-1]})" if labels and binary else variable.name
    return values.array((rows,)), name


def _horizontal(inputs: Sequence[Input], name: str | None) -> Input:
    numeric = [own for own in inputs if own.data_input.labels is None]
    if name is not None:
        return data.named(numeric, name)
    if not numeric:
        fix = 'Use kind="forest" for the groups, or x="row".'
        raise GenstoryError("a curve needs an input that is a number.", fix=fix)
    return next((own for own in numeric if not own.is_factor), numeric[0])


def _over_input(
    model: BoundModel, variable: RandomVariable, inputs: Sequence[Input], x: Input, by: str | None
) -> tuple[list[_Panel], list[str]]:
    along = Axis(BATCH, "grid", _GRID)
    grid = np.linspace(x.values.min(), x.values.max(), _GRID)
    given = {x: constant(grid, (along,))}
    others = [own for own in inputs if own is not x]
    factors = (own for own in others if own.is_factor and len(own.levels) > 1)
    group = next(factors, None) if by is None else data.named(others, by)
    notes = [data.held_note(inputs, (x, group))]
    if group is None:
        return [_Panel("", along, grid, data.placed(model, inputs, given), slice(None))], notes
    levels, counts = np.unique(group.values, return_counts=True)
    most = 1 + MOST_PANELS // 4 if variable.distribution.family.labelled else MOST_PANELS
    if len(levels) > most:
        notes.append(f"The {most} largest of {len(levels):,} groups by {group.label}.")
    largest = np.sort(levels[np.argsort(-counts, kind="stable")[:most]])
    return [
        _Panel(
            group.text(level),
            along,
            grid,
            data.placed(model, inputs, given | {group: constant(level)}),
            group.values == level,
        )
        for level in largest
    ], notes


def _over_rows(
    model: BoundModel,
    variable: RandomVariable,
    rows: Axis,
    kept: Array,
    x: str | None,
    by: str | None,
) -> tuple[list[_Panel], Array, list[str]]:
    if x not in (None, _ROW) or by is not None:
        fix = "Leave out x= and by=, to see each row's fitted value in the order of the rows."
        raise GenstoryError(
            f"{variable.name} is plotted row by row, and not over an input.", fix=fix
        )
    classes = any(u.is_discrete and rows in u.axes for u in model.unknowns_in(variable.inputs()))
    if classes and x is None:
        fix = 'Use kind="predictive", or x="row" for the fitted value of each row.'
        raise GenstoryError(
            f"each row of {variable.name} has its own class, so it has no one curve.", fix=fix
        )
    places, change = np.arange(rows.size), dict(model.rows)
    if data.feed_of(model, variable.symbol).labels is None:  # no line through a lag that is missing
        change[variable.symbol] = op.where(variable.missing, np.nan, change[variable.symbol])
    panel = _Panel("", rows, np.where(kept, places, np.nan), change, slice(None))
    return [panel], places[kept], ["Each row's fitted value."]


def _by_label(parts: Sequence[_Panel], labels: Sequence[object], name: str) -> Iterator[_Panel]:
    for part in parts:
        for place, label in enumerate(labels[:MOST_PANELS]):
            title = ", ".join(filter(None, (f"{name} = {label}", part.title)))
            yield replace(part, title=title, label=place)


def scatter(axes: Any, x: Array, y: Array, areas: Array | float = 1.0, **style: Any) -> None:
    """The rows as dots; of very many, an evenly spaced share."""
    step = -(-len(x) // MOST_POINTS) or 1
    size, alpha = (22, 0.7) if len(x) <= 100 else (12, 0.45) if len(x) <= 1000 else (5, 0.25)
    plain = {"color": COLOURS["data"], "label": "data", "linewidths": 0, "alpha": alpha}
    plain["zorder"] = 3 if len(x) <= 100 else 1
    axes.scatter(
        x[::step], y[::step], size * np.broadcast_to(areas, len(x))[::step], **plain | style
    )


def _answers(
    axes: Any, fitted: Fitted, variable: RandomVariable, part: _Panel, prob: float
) -> list[str]:
    notes = []
    batch, drawn = drawn_values(fitted, min(1000, max(4_000_000 // part.along.size, 40)))
    curves = _centre(variable, part.change | drawn, (batch, part.along), part.label)
    if curves is None:
        notes.append("The posterior is improper, so it has no curve.")
    elif not np.isfinite(curves).any():
        notes.append("The outcome has no mean to draw.")
    else:
        lower, middle, upper = np.quantile(curves, sorted([0.5, *tails_of(prob)]), axis=0)
        label = f"{percent(prob)} credible band"
        colour = COLOURS["posterior"]
        axes.fill_between(
            part.grid, lower, upper, color=colour, alpha=0.2, linewidth=0, label=label
        )
        axes.plot(part.grid, middle, **line_style("posterior", "posterior median"))
        notes.append("The band is equal-tailed, for the outcome's mean and not for a new row.")
    for answer in ("map", "mle"):
        values = estimate_values(fitted.model, getattr(fitted, answer))
        line = _centre(variable, part.change | values, (part.along,), part.label)
        if line is None or not np.isfinite(line).any():
            notes.append(f"There is no {TITLES[answer]} to draw.")
        else:
            axes.plot(part.grid, line, **line_style(answer))
    return notes
