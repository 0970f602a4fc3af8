"""The data, with the fitted curve of each answer and a credible band."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import arviz_plots
import numpy as np
import xarray as xr
from arviz_base import rc_context
from arviz_plots import visuals

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, Array, Axes, Axis
from genstory.algebra.expression import ONE, Expression, constant
from genstory.errors import GenstoryError, listed
from genstory.figures.canvas import MOST_PANELS, VALUE, each_panel, finished, grid_size, line_style
from genstory.figures.colours import COLOURS, TITLES
from genstory.figures.text import literal
from genstory.fitted import Fitted
from genstory.model.bound import BoundModel, RandomVariable
from genstory.report.plots.data import inputs as data
from genstory.report.plots.data.inputs import Input
from genstory.report.plots.data.processes import between_inputs
from genstory.report.plots.data.values import drawn_values, estimate_values
from genstory.report.tables.words import percent
from genstory.workflow.forward.ancestral import at_values, needs
from genstory.workflow.forward.means import expectation
from genstory.workflow.forward.values import Values, row_axis
from genstory.workflow.options import tails_of

MOST_POINTS = 5000
_GRID = 120
_FEWEST_DRAWS, _MOST_DRAWS = 40, 1000
_MOST_NUMBERS = 4_000_000  # in the curves of one panel
_ROW = "row"


@dataclass(frozen=True, eq=False)
class _Panel:
    title: str
    along: Axis
    grid: Array  # NaN where no curve is drawn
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
    labels = data.data_input_of(model, variable.symbol).labels or ()
    if variable.distribution.family.labelled:
        notes += ["Only the first labels are shown."] * (len(labels) > MOST_PANELS)
        parts = list(_by_label(parts, labels, name))
    weights = data.row_weights(model, variable)[kept]
    areas = weights / weights.mean()
    notes += ["A dot's area is its row's weight."] * bool(np.ptp(weights))
    dots = [_dots(part, places, values, areas) for part in parts]
    collection, lacking = _fitted_curves(fitted, variable, parts, dots, prob)
    notes += lacking
    for axes, part in zip(each_panel(collection), parts, strict=True):
        y_name = "probability" if part.label is not None else name
        axes.set(xlabel=literal(x_name), ylabel=literal(y_name), title=literal(part.title))
        axes.tick_params(labelbottom=True)  # the last row of panels may be short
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
    name = variable.distribution.family.argument_with("trials")
    return variable.distribution.arguments[name] if plain and name else None


def _in_columns(model: BoundModel, variable: RandomVariable) -> RandomVariable:
    distribution = variable.distribution
    name = distribution.family.argument_with("trials")
    if name and _trials(variable) is not None:
        distribution = replace(distribution, arguments={**distribution.arguments, name: ONE})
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
    labels = data.data_input_of(model, variable.symbol).labels
    if total is not None:
        share = op.substitute(values / total, model.rows)
        if share.is_constant:
            return share.array((rows,)), f"{variable.name} per trial"
        raise GenstoryError("the number of trials is unknown.", fix='Use kind="predictive".')
    binary = labels and not variable.distribution.family.labelled
    name = f"P({variable.name} = {labels[-1]})" if labels and binary else variable.name
    return values.array((rows,)), name


def _horizontal(inputs: Sequence[Input], name: str | None) -> Input:
    numeric = [candidate for candidate in inputs if candidate.data_input.labels is None]
    if name is not None:
        return data.named(numeric, name)
    if not numeric:
        fix = 'Use kind="forest" for the groups, or x="row".'
        raise GenstoryError("a curve needs an input that is a number.", fix=fix)
    return next((candidate for candidate in numeric if not candidate.is_factor), numeric[0])


def _over_input(
    model: BoundModel, variable: RandomVariable, inputs: Sequence[Input], x: Input, by: str | None
) -> tuple[list[_Panel], list[str]]:
    along = Axis(BATCH, "grid", _GRID)
    grid = np.linspace(x.values.min(), x.values.max(), _GRID)
    given = {x: constant(grid, (along,))}
    others = [candidate for candidate in inputs if candidate is not x]
    factors = (
        candidate for candidate in others if candidate.is_factor and len(candidate.levels) > 1
    )
    group = next(factors, None) if by is None else data.named(others, by)
    if group is None:
        panel = _Panel("", along, grid, data.placed(model, inputs, given), slice(None))
        return [panel], [data.held_note(inputs, [x])]
    most = 1 + MOST_PANELS // 4 if variable.distribution.family.labelled else MOST_PANELS
    levels, counts = np.unique(group.values, return_counts=True)
    largest = np.sort(levels[np.argsort(-counts, kind="stable")[:most]])
    members = {level: group.values == level for level in largest}
    # One value for all panels keeps them comparable, unless some group has no rows near it.
    by_group = [
        other
        for other in others
        if other is not group and not all(map(other.is_typical_of, members.values()))
    ]
    parts = []
    for level, rows in members.items():
        held = {column: constant(column.typical_in(rows)) for column in by_group}
        change = data.placed(model, inputs, given | held | {group: constant(level)})
        parts.append(_Panel(group.text(level), along, grid, change, rows))
    notes = [data.held_note(inputs, (x, group, *by_group))]
    if by_group:
        names = listed((column.label for column in by_group), 4)
        notes.append(f"Held at each panel's mean or commonest value: {names}.")
    if len(levels) > most:
        notes.append(f"The {most} largest of {len(levels):,} groups by {group.label}.")
    return parts, notes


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
    # No line is drawn through a lag that is missing.
    if data.data_input_of(model, variable.symbol).labels is None:
        change[variable.symbol] = op.where(variable.missing, np.nan, change[variable.symbol])
    panel = _Panel("", rows, np.where(kept, places, np.nan), change, slice(None))
    return [panel], places[kept], ["Each row's fitted value."]


def _by_label(parts: Sequence[_Panel], labels: Sequence[object], name: str) -> Iterator[_Panel]:
    for part in parts:
        for place, label in enumerate(labels[:MOST_PANELS]):
            title = ", ".join(filter(None, (f"{name} = {label}", part.title)))
            yield replace(part, title=title, label=place)


def evenly_spaced(count: int) -> slice:
    """All of so many rows; of very many, an evenly spaced share."""
    return slice(None, None, -(-count // MOST_POINTS) or 1)


def dot_style(count: int) -> dict[str, Any]:
    """The more rows, the smaller and fainter their dots. A few lie over the lines."""
    size, alpha = (22, 0.7) if count <= 100 else (12, 0.45) if count <= 1000 else (5, 0.25)
    return {"size": size, "alpha": alpha, "zorder": 3 if count <= 100 else 1}


def _dots(part: _Panel, x: Array, values: Array, areas: Array) -> Array:
    """The x, y and relative area of each row that the panel shows."""
    y = values if part.label is None else values == part.label
    dots = np.array([x, y, areas], dtype=float)[:, part.rows]
    return np.asarray(dots[:, evenly_spaced(dots.shape[1])])


def _means(
    model: BoundModel,
    variable: RandomVariable,
    parts: Sequence[_Panel],
    values: Values,
    *batch: Axis,
) -> Array | None:
    """The curves at these values, over panel, batch and point. None if a value is lacking."""
    curves = []
    for part in parts:
        line = variable.substituted(between_inputs(model, variable.inputs(), part.change | values))
        means = _centre(line, part.change | values, (*batch, part.along), part.label)
        if means is None:
            return None
        shown = evenly_spaced(part.along.size)
        curves.append(np.where(np.isnan(part.grid[shown]), np.nan, means[..., shown]))
    return np.array(curves)


def _tree(titles: list[str], grid: Array, curves: Array, dots: Array) -> xr.DataTree:
    """The panels as `plot_lm` takes them: the grid as new inputs, the curves as predictions."""
    arrays = {
        "constant_data": (VALUE, ("panel", "row"), dots[:, 0]),
        "observed_data": ("y", ("panel", "row"), dots[:, 1]),
        "predictions_constant_data": (VALUE, ("panel", "point"), np.tile(grid, (len(titles), 1))),
        "predictions": ("y", ("chain", "panel", "draw", "point"), curves[None]),
    }
    groups = {
        group: xr.Dataset({name: (dims, array)}, {"panel": titles})
        for group, (name, dims, array) in arrays.items()
    }
    return xr.DataTree.from_dict(groups)


def _fitted_curves(
    fitted: Fitted,
    variable: RandomVariable,
    parts: Sequence[_Panel],
    dots: Sequence[Array],
    prob: float,
) -> tuple[Any, list[str]]:
    """The PlotCollection, and notes on what it shows and lacks."""
    size = parts[0].along.size
    # `plot_lm` sorts the grid, so a gap is marked in the curves alone.
    grid = np.where(np.isnan(parts[0].grid), np.arange(size), parts[0].grid)[evenly_spaced(size)]
    batch, drawn = drawn_values(fitted, min(max(_MOST_NUMBERS // size, _FEWEST_DRAWS), _MOST_DRAWS))
    curves = _means(fitted.model, variable, parts, drawn, batch)
    if curves is None:
        notes = ["The posterior is improper, so it has no curve."]
        curves = np.full((len(parts), 1, len(grid)), np.nan)
    elif not np.isfinite(curves).any():
        notes = ["The outcome has no mean to draw."]
    else:
        notes = ["The band is equal-tailed, for the outcome's mean and not for a new row."]
    titles = [f"{k}: {part.title}" for k, part in enumerate(parts)]
    collection = _posterior_and_data(titles, grid, curves, dots, prob)
    for answer in ("map", "mle"):
        lines = _means(
            fitted.model, variable, parts, estimate_values(fitted.model, getattr(fitted, answer))
        )
        if lines is None or not np.isfinite(lines).any(axis=1).all():
            notes.append(f"There is no {TITLES[answer]} to draw.")
        if lines is not None and np.isfinite(lines).any():
            means = xr.Dataset({VALUE: (("panel", "point"), lines)}, {"panel": titles})
            style = {"ignore_aes": "all", **line_style(answer)}
            collection.map(visuals.line_xy, answer, data=means, x=grid, **style)
    return collection, notes


def _posterior_and_data(
    titles: list[str], grid: Array, curves: Array, dots: Sequence[Array], prob: float
) -> Any:
    most = max(panel.shape[1] for panel in dots)
    padded = np.array(
        [np.pad(x, ((0, 0), (0, most - x.shape[1])), constant_values=np.nan) for x in dots]
    )
    scatter = {"color": COLOURS["data"], "label": "data", **dot_style(most)}
    scatter["size"] *= xr.DataArray(padded[:, 2], {"panel": titles}, ("panel", "row"))
    band = {"color": COLOURS["posterior"], "alpha": 0.2, "label": f"{percent(prob)} credible band"}
    median = {**line_style("posterior", "posterior median"), "alpha": 1}
    has_curves = bool(np.isfinite(curves).any())
    layout = grid_size(len(titles))
    layout["figure_kwargs"] |= {"sharex": True, "sharey": True}
    with rc_context({"stats.round_to": "none"}):  # or the median would have two digits
        return arviz_plots.plot_lm(
            _tree(titles, grid, curves, padded),
            group="predictions",
            sample_dims=["chain", "draw"],
            plot_dim="point",
            smooth=False,
            point_estimate="median",
            ci_kind="eti",
            ci_prob=prob,
            cols=["panel"],
            aes={"color": False},
            visuals={
                "observed_scatter": scatter,
                "ci_band": has_curves and band,
                "pe_line": has_curves and median,
                "xlabel": False,
                "ylabel": False,
            },
            **layout,
        )
