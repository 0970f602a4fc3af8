"""A prior and its predictions: as a table, as text, as HTML and as a figure."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from genstory.algebra.axes import Array, shape_of
from genstory.errors import counted
from genstory.model.labelling import element_names, labelled
from genstory.names import Named
from genstory.report.tables.exports import PROB, export_table, json_text
from genstory.report.tables.sheets import Sheet, table_sheet
from genstory.report.tables.templating import render
from genstory.report.tables.text import notes_text, sheets_text
from genstory.report.tables.words import percent
from genstory.workflow.forward.values import batch_axis, decoded
from genstory.workflow.options import tails_of
from genstory.workflow.predict.prior import Drawn, PriorDraws

_MOST_ROWS = 64  # of a table that is printed
_TAIL_SHARE = 0.05
_LEAST_TAIL = 20  # draws
# A generalised Pareto tail of shape k has a mean if k < 1 and an sd if k < 1/2; estimates of them
# settle only well below that.
_MEAN_SHAPE, _SD_SHAPE = 0.6, 0.35
_MOST_BARS = 60
_EXACT = (np.nan, "exact")  # no Monte Carlo error


class _Element(NamedTuple):
    label: str
    name: Drawn
    place: tuple[int, ...]

    @property
    def draws(self) -> Array:
        return self.of(self.name.draws)

    def of(self, array: Array) -> Array:
        return np.asarray(np.moveaxis(array, 0, -1)[self.place])


def _elements(prior: PriorDraws) -> Iterator[_Element]:
    for name in sorted(prior.names, key=lambda name: name.is_predicted):
        labels = element_names(prior.model, name.name, name.axes)
        for label, place in zip(labels, np.ndindex(shape_of(name.axes)), strict=True):
            yield _Element(label, name, place)


def labelled_draws(prior: PriorDraws) -> Named[xr.DataArray]:
    def one(name: Drawn) -> xr.DataArray:
        axes = (batch_axis(len(name.draws))._replace(name="draw"), *name.axes)
        return labelled(prior.model, decoded(name.draws, name.labels), axes, name.name)

    return Named((name.name, one(name)) for name in prior.names)


def _tail_shape(draws: Array) -> float:
    """Of the distances from the median, by probability-weighted moments of the largest."""
    count = int(len(draws) * _TAIL_SHARE)
    distances = np.sort(np.abs(draws - np.median(draws)))[-count - 1 :]
    excess = distances[1:] - distances[0]
    if (
        count < _LEAST_TAIL
        or np.median(excess) <= 0
        or ((draws % 1 == 0).all() and excess.max() < _MOST_BARS)
    ):
        return 0.0
    weighted = np.mean(excess * (1 - (np.arange(count) + 0.65) / count))
    return float(2 - excess.mean() / (excess.mean() - 2 * weighted))


def _masses(prior: PriorDraws, element: _Element) -> tuple[Any, Array] | None:
    """An element's values and their exact probabilities."""
    if prior.table is None or element.name.states is None:
        return None
    values, places = np.unique(element.of(element.name.states), return_inverse=True)
    labels = element.name.labels
    chances = np.bincount(places, prior.table.values.ravel())
    return [labels[int(value)] for value in values] if labels else values, chances


def _rows(prior: PriorDraws, element: _Element, levels: Array) -> Iterator[tuple[Any, ...]]:
    name, draws, masses = element.name, element.draws, _masses(prior, element)
    role, root = _role(name), len(draws) ** 0.5
    if name.labels:
        counts = np.bincount(draws.astype(int), minlength=len(name.labels))
        for label, chance in zip(*(masses or (name.labels, counts / len(draws))), strict=True):
            source = _EXACT if masses else ((chance * (1 - chance)) ** 0.5 / root, "draws")
            yield f"P({element.label} = {label})", role, chance, *[np.nan] * 4, *source
    elif masses or name.law:
        law = stats.rv_discrete(values=masses) if masses else name.law
        place = () if masses else element.place
        with np.errstate(all="ignore"):
            numbers = (law.mean(), law.std(), *map(law.ppf, levels))
        yield element.label, role, *(np.asarray(x)[place] for x in numbers), *_EXACT
    else:
        shape = 0.0 if name.is_bounded else _tail_shape(draws)
        mean = draws.mean() if shape < _MEAN_SHAPE else np.nan
        sd = draws.std() if shape < _SD_SHAPE else np.nan
        quantiles = np.quantile(draws, levels, method="inverted_cdf")
        yield element.label, role, mean, sd, *quantiles, sd / root, "draws"


def _role(name: Drawn) -> str:
    return "predicted" if name.is_predicted else "prior"


def summary(prior: PriorDraws, prob: float, most: int | None = None) -> pd.DataFrame:
    low, high = tails_of(prob)
    levels = np.array([0.5, low, high])
    rows = (row for element in _elements(prior) for row in _rows(prior, element, levels))
    columns = ["name", "role", "mean", "sd", "median", "low", "high", "mcse", "source"]
    table = pd.DataFrame(islice(rows, most), columns=columns).set_index("name")
    return table.astype(dict.fromkeys(columns[2:-1], float))


def _joint(prior: PriorDraws) -> pd.DataFrame | None:
    if prior.table is None or len(prior.table.variables) < 2:
        return None
    index = pd.MultiIndex.from_product(
        list(prior.table.variables.values()), names=list(prior.table.variables)
    )
    return pd.DataFrame(prior.table.values.ravel(), index, ["P(all of them)"])


def _sheets(prior: PriorDraws) -> Iterator[Sheet]:
    table = summary(prior, PROB, _MOST_ROWS + 1)
    key = [f"No data were given. From low to high is the middle {percent(PROB)}."]
    if "draws" in set(table["source"]):
        key.append(
            f"There are {counted(len(prior.names[0].draws), 'draw')}, with seed {prior.seed}; "
            "mcse is the Monte Carlo error of their mean."
        )
    if (table["sd"].isna() & table["median"].notna()).any():
        key.append("A mean or an sd is left out where the tails are too heavy to give one.")
    if len(table) > _MOST_ROWS:
        key.append(f"The first {_MOST_ROWS} rows are shown, and summary() has all.")
    yield table_sheet(table[:_MOST_ROWS].dropna(axis=1, how="all"), *key)
    if (joint := _joint(prior)) is not None:
        note = f"The first {_MOST_ROWS} of {len(joint):,} rows are shown, and .table has all."
        yield table_sheet(joint[:_MOST_ROWS], *[note] * (len(joint) > _MOST_ROWS))


def prior_text(prior: PriorDraws) -> str:
    return sheets_text(_sheets(prior), notes_text(prior.notices, ()))


def prior_html(prior: PriorDraws) -> str:
    return render("prior", sheets=list(_sheets(prior)), notices=prior.notices)


def export(prior: PriorDraws, form: str) -> str:
    text = export_table(summary(prior, PROB), form)
    if form != "json":
        return text
    joint = _joint(prior)
    return json_text(
        {
            "summary": json.loads(text),
            "table": None if joint is None else json.loads(export_table(joint, form)),
            "notices": list(map(asdict, prior.notices)),
            "seed": prior.seed,
        }
    )


def plot(prior: PriorDraws) -> Any:
    from genstory.figures.canvas import MOST_PANELS, drawing, finished, panels
    from genstory.figures.colours import COLOURS
    from genstory.figures.text import literal

    elements = list(islice(_elements(prior), MOST_PANELS))
    with drawing():
        collection, axes = panels([str(place) for place in range(len(elements))])
        for element, panel in zip(elements, axes, strict=True):
            colour = COLOURS["data" if element.name.is_predicted else "prior"]
            _draw(prior, element, panel, colour)
            panel.set_title(f"{literal(element.label)}: {_role(element.name)}")
        is_cut = next(islice(_elements(prior), MOST_PANELS, None), None) is not None
        return finished(collection, f"The first {MOST_PANELS} are shown." * is_cut)


def _draw(prior: PriorDraws, element: _Element, panel: Any, colour: str) -> None:
    from genstory.figures.text import literal

    draws, labels = element.draws, element.name.labels
    values, counts = np.unique(draws, return_counts=True)
    if labels or ((values % 1 == 0).all() and np.ptp(values) < _MOST_BARS):
        seen = [labels[int(value)] for value in values] if labels else values
        places, chances = _masses(prior, element) or (seen, counts / len(draws))
        panel.bar(list(map(literal, places)) if labels else places, chances, color=colour)
        panel.set_ylabel("probability")
        if not labels:
            panel.locator_params(axis="x", integer=True)
        return
    # The far tails are left out, so that a heavy one does not flatten the rest.
    quartiles = np.quantile(draws, [0.25, 0.75])
    reach = quartiles + np.array([-4, 4]) * (np.ptp(quartiles) or np.inf)
    low, high = np.clip(np.quantile(draws, [0.001, 0.999]), *reach)
    heights, edges = np.histogram(draws, 40, (low, high))
    panel.stairs(heights / np.diff(edges) / len(draws), edges, fill=True, color=colour, alpha=0.6)
    law = element.name.law
    if hasattr(law, "pdf"):
        grid = np.linspace(low, high, 200)
        panel.plot(grid, [np.asarray(law.pdf(x))[element.place] for x in grid], color=colour)
    panel.set_ylabel("density")
