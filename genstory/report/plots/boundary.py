"""A classifier's rows over two inputs, with the decision boundary of each answer."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
import xarray as xr
from arviz_plots import visuals
from scipy.special import softmax

from genstory.algebra import operations as op
from genstory.algebra.axes import BATCH, STATE, Array, Axes, Axis, without
from genstory.algebra.expression import Expression, constant, symbols_in
from genstory.errors import GenstoryError
from genstory.figures.canvas import add_visual, finished, line_style, panels, variable_name
from genstory.figures.colours import COLOURS, LINES, TITLES
from genstory.figures.text import literal
from genstory.fitted import Fitted
from genstory.model.bound import BoundModel, DataInput, RandomVariable
from genstory.model.density import unweighted_density
from genstory.report.plots.curve import dot_style, evenly_spaced
from genstory.report.plots.data import inputs as data
from genstory.report.plots.data.inputs import Input
from genstory.report.plots.data.processes import between_inputs
from genstory.report.plots.data.values import drawn_values, estimate_values
from genstory.workflow.forward.values import Values, row_axis

_GRID = 71
_DRAWS = 200
_SINGLE_DRAWS = 25
_LEAST_CHANCE = 1e-300  # keeps the log finite, as the contours need
_CLASSES = (
    ("o", "#222222"),
    ("^", "#FFFFFF"),
    ("s", "#F0E442"),
    ("v", "#AAAAAA"),
    ("P", "#56B4E9"),
)


def boundary(fitted: Fitted, x: Sequence[str] | None = None, y: str | None = None) -> Any:
    model = fitted.model
    variable, labels, rows = _outcome(model, y)
    lines, terms = _terms(model, variable, rows)
    kept = np.all([data.complete_rows(model, line) for line in lines], axis=0)
    candidates = data.inputs_in(model, terms, rows, kept)
    inputs = [column for column in candidates if column.data_input.symbol is not variable.symbol]
    pair = _plane(inputs, x)
    plane = (Axis(BATCH, "down", _GRID), Axis(BATCH, "across", _GRID))
    grids = [_padded(column.values) for column in pair]
    given = {
        column: constant(grid, (axis,))
        for column, grid, axis in zip(pair, grids, plane[::-1], strict=True)
    }
    classes = Axis(STATE, "class", len(labels))
    change = data.placed(model, inputs, given) | {variable.symbol: op.positions(classes)}
    joint = op.substitute(op.add_all(terms), change)
    collection, (axes,) = panels([variable.name], "outcome", figsize=(6.8, 5.8))
    codes = model.rows[variable.symbol].array((rows,))[kept]
    for code, (label, (marker, colour)) in enumerate(zip(labels, cycle(_CLASSES))):
        members = np.flatnonzero(codes == code)
        across, up = (column.values[members[evenly_spaced(len(members))]] for column in pair)
        style = dot_style(len(members)) | {
            "marker": marker,
            "color": colour,
            "edgecolor": "#222222",
            "width": 0.7,
            "alpha": 0.85,
            "label": literal(f" {variable.name} = {label}"),
        }
        name = variable_name(f"{variable.name} = {label}")
        add_visual(
            collection, visuals.scatter_xy, "observed_scatter", name, x=across, y=up, **style
        )
    notes = _boundaries(collection, fitted, joint, (classes, *plane), grids)
    axes.set(xlabel=literal(pair[0].label), ylabel=literal(pair[1].label))
    return finished(collection, *notes, data.held_note(inputs, pair))


def _outcome(model: BoundModel, name: str | None) -> tuple[RandomVariable, Sequence[object], Axis]:
    for variable in data.outcomes(model, name):
        rows, labels = row_axis(variable.axes), data.data_input_of(model, variable.symbol).labels
        binary = variable.distribution.family.is_binary
        if (
            rows
            and variable.symbol.axes == (rows,)
            and (binary or variable.distribution.family.labelled)
        ):
            return variable, labels or (0, 1), rows
    raise GenstoryError(
        "a decision boundary needs an outcome that is a label.", fix='Use kind="curve".'
    )


def _terms(
    model: BoundModel, outcome: RandomVariable, rows: Axis
) -> tuple[list[RandomVariable], list[Expression]]:
    """One row's log densities that change with its label: the label's, and the features'."""
    variables = [
        d for d in model.observed if d is outcome or outcome.symbol in symbols_in(*d.inputs())
    ]
    # The label may be coded once as an outcome and again as an index.
    coded = data.data_input_of(model, outcome.symbol)
    twins = {
        f.symbol: _recoded(coded, f)
        for f in model.data_inputs
        if f.column == coded.column and f is not coded and coded.column
    }
    variables += [
        d
        for d in model.observed
        if d not in variables and set(twins) & set(symbols_in(*d.inputs()))
    ]
    densities = (
        op.total(unweighted_density(replace(d, censoring=None), {}), without(d.axes, (rows,)))
        for d in variables
    )
    terms = [op.substitute(data.expanded(model, x, [outcome.symbol]), twins) for x in densities]
    if data.ties_rows(model, terms):
        fix = 'Use kind="curve", which shows each row\'s fitted value.'
        raise GenstoryError(f"{outcome.name} depends on more than its own row's inputs.", fix=fix)
    return variables, terms


def _recoded(outcome: DataInput, other: DataInput) -> Expression:
    labels = outcome.labels or (0, 1)
    codes = [other.labels.index(x) if other.labels and x in other.labels else x for x in labels]
    axis = Axis(STATE, "label", len(labels))
    return op.take(constant(codes, (axis,)), {axis: outcome.symbol})


def _plane(inputs: Sequence[Input], names: Sequence[str] | None) -> list[Input]:
    numeric = [x for x in inputs if x.data_input.labels is None and len(x.levels) > 1]
    if names is None:
        pair = sorted(numeric, key=lambda column: column.is_factor)[:2]
    else:
        pair = [data.named(numeric, n) for n in ([names] if isinstance(names, str) else names)]
    if len(pair) != 2 or pair[0] is pair[1]:
        fix = 'Name two, as in x=["age", "height"]; with one input use kind="curve".'
        raise GenstoryError("a decision boundary needs two inputs that are numbers.", fix=fix)
    return pair


def _padded(values: Array) -> Array:
    margin = 0.05 * np.ptp(values)
    return np.linspace(values.min() - margin, values.max() + margin, _GRID)


def _chances(model: BoundModel, joint: Expression, values: Values, axes: Axes) -> Array | None:
    log_joint = op.substitute(joint, values | between_inputs(model, [joint], values))
    return softmax(log_joint.array(axes), axis=0) if log_joint.is_constant else None


def _boundaries(
    collection: Any, fitted: Fitted, joint: Expression, layout: Axes, grids: Sequence[Array]
) -> list[str]:
    batch, drawn = drawn_values(fitted, _DRAWS)
    each = (
        _chances(fitted.model, joint, {s: op.take(x, {batch: k}) for s, x in drawn.items()}, layout)
        for k in range(batch.size)
    )
    draws = [chances for chances in each if chances is not None]
    for draw, chances in enumerate(draws[:: max(len(draws) // _SINGLE_DRAWS, 1)]):
        _add_boundary(collection, f"draw_{draw}", grids, chances, "posterior", 0.5, alpha=0.2)
    answers = {"posterior": np.mean(draws, axis=0) if draws else None}
    for answer in ("map", "mle"):
        values = estimate_values(fitted.model, getattr(fitted, answer))
        answers[answer] = _chances(fitted.model, joint, values, layout)
    notes = ["Faint lines are single posterior draws."] * bool(draws)
    for answer, surfaces in answers.items():
        if surfaces is None:
            notes.append(f"There is no {TITLES[answer]} to draw.")
        elif _add_boundary(collection, answer, grids, surfaces, answer, 2):
            # A contour has no entry in a legend, so an empty line stands for it.
            collection.get_viz("plot").plot([], [], **line_style(answer), linewidth=2)
        else:
            notes.append(f"The {TITLES[answer]} gives one label everywhere in view.")
    return notes


def _add_boundary(
    collection: Any,
    key: str,
    grids: Sequence[Array],
    chances: Array,
    answer: str,
    width: float,
    alpha: float = 1.0,
) -> bool:
    """Draws where the likeliest label changes, and says whether it does."""
    logs, likeliest = np.log(np.maximum(chances, _LEAST_CHANCE)), chances.argmax(axis=0)
    winners = np.unique(likeliest)
    style = {"colors": COLOURS[answer], "linestyles": LINES[answer], "linewidths": width}
    for place, label in enumerate(winners[:-1]):
        # The border of two labels is drawn once: by the earlier of them.
        lead = logs[label] - logs[winners[place + 1 :]].max(axis=0)
        lead = np.where(np.isin(likeliest, winners[:place]), np.nan, lead)
        log_odds = xr.Dataset({f"label_{label}": (("y", "x"), lead)})
        collection.map(_zero_contour, key, data=log_odds, grids=grids, alpha=alpha, **style)
    return len(winners) > 1


def _zero_contour(surface: xr.DataArray, target: Any, grids: Sequence[Array], **style: Any) -> Any:
    """As a visual. ArviZ's `contour` returns no artist for `get_viz` to keep."""
    return target.contour(*grids, surface, [0], **style)
