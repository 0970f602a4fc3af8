"""ArviZ's plots of the draws themselves: trace, rank and pairs."""

from collections.abc import Sequence
from itertools import combinations, cycle, islice
from typing import Any

import arviz_plots
import numpy as np
import xarray as xr
from arviz_base.labels import BaseLabeller

from genstory.algebra.axes import Array
from genstory.errors import GenstoryError, listed
from genstory.figures.canvas import MOST_PANELS, figure_of, finished, grid_size, point_style
from genstory.figures.colours import COLOURS, TITLES
from genstory.figures.text import literal
from genstory.fitted import Fitted
from genstory.report.plots.contours import add_contours
from genstory.report.plots.data.selection import Names, default_elements, draws_tree, first_few
from genstory.report.tables.elements import Element, draws_of, estimated

_MOST_PAIRS = 5
_ONE_PAIR_RATIOS = {"width_ratios": (4, 1.4), "height_ratios": (1.4, 4)}
_CHAIN_COLOURS = ("#0072B2", "#56B4E9", "#332288", "#999999", "#000000", "#88CCAA")


class _Labeller(BaseLabeller):
    def make_label_vert(self, var_name: Any, sel: Any, isel: Any) -> str:
        return literal(sel["parameter"], 26)

    make_label_flat = make_label_vert


def _varying_draws(
    fitted: Fitted, names: Names, most: int
) -> tuple[list[Element], xr.DataTree, str]:
    """The elements that vary, and their draws as one variable over a `parameter` dimension."""
    wanted = default_elements(fitted, names)
    varied = [e for e in wanted if (draws := draws_of(fitted, e)) is not None and np.ptp(draws) > 0]
    if not varied:
        fix = "An improper posterior has no draws; fit.notices says how to mend it."
        raise GenstoryError(f"no draws of {listed(e.label for e in wanted)} vary.", fix=fix)
    elements, note = first_few(varied, names, most)
    if left_out := [element.label for element in wanted if element not in set(varied)]:
        note += f" Left out, with no draws that vary: {listed(left_out, 4)}."
    return elements, draws_tree(fitted, elements), note.strip()


def _by_chain(fitted: Fitted, count: int) -> dict[str, Any]:
    colours = list(islice(cycle(_CHAIN_COLOURS), fitted.settings.chains))
    return {"labeller": _Labeller(), "color": colours, **grid_size(count)}


def trace(fitted: Fitted, names: Names = None) -> Any:
    elements, draws, note = _varying_draws(fitted, names, MOST_PANELS)
    visuals = {"trace": {"width": 0.5, "alpha": 0.7}, "title": False}
    collection = arviz_plots.plot_trace(draws, visuals=visuals, **_by_chain(fitted, len(elements)))
    for element, axes in zip(elements, figure_of(collection).axes, strict=False):
        axes.set(xlabel="draw", ylabel=literal(element.label, 26))
    return finished(collection, "One shade for each chain; a tick marks a divergence.", note)


def rank(fitted: Fitted, names: Names = None) -> Any:
    if fitted.settings.chains < 2:
        raise GenstoryError("a rank plot compares chains, and there is one.", fix="Use chains=4.")
    elements, draws, note = _varying_draws(fitted, names, MOST_PANELS)
    values = draws["posterior"].dataset["value"]
    draws["posterior"]["value"] = values.copy(data=_untied(values.values, fitted.settings.seed))
    options = _by_chain(fitted, len(elements))
    collection = arviz_plots.plot_rank(draws, visuals={"remove_axis": False}, **options)
    for axes in figure_of(collection).axes[: len(elements)]:
        axes.set(xlabel="fractional rank", ylabel="ECDF − uniform")
    return finished(collection, "One shade for each chain; chains that agree stay near 0.", note)


def _untied(draws: Array, seed: int) -> Array:
    """Ranks, with ties broken at random: ArviZ breaks them by chain, which sets chains apart."""
    flat = draws.reshape(-1, draws.shape[-1])
    order = np.lexsort((np.random.default_rng(seed).random(flat.shape), flat), axis=0)
    return np.asarray(order.argsort(axis=0).reshape(draws.shape), dtype=float)


def pairs(fitted: Fitted, names: Names = None) -> Any:
    parameters = {unknown.name for unknown in fitted.model.parameters}
    plain = [element for element in default_elements(fitted, names) if element.name in parameters]
    two = names is None and len(plain) == 2  # their definitions would cost them their contours
    elements, draws, note = _varying_draws(
        fitted, [e.label for e in plain] if two else names, _MOST_PAIRS
    )
    if len(elements) < 2:
        fix = 'Name two that have draws, or use kind="comparison".'
        raise GenstoryError(f"pairs need two parameters, and {elements[0].label} is one.", fix=fix)
    count = len(elements)
    side = 6.4 if count == 2 else max(2.0 * count, 7)
    dots = {"color": COLOURS["posterior"], "alpha": 0.25, "size": 7}
    matrix = arviz_plots.plot_pair(
        draws,
        labeller=_Labeller(),
        visuals={"scatter": dots, "dist": {"color": COLOURS["posterior"]}, "divergence": True},
        figure_kwargs={"figsize": (side, side + 0.5), **(_ONE_PAIR_RATIOS if count == 2 else {})},
    )
    grid = np.reshape(figure_of(matrix).axes, (count, count))
    grid[0, 0].set_ylabel("density")
    notes = [note]
    for column, row in combinations(range(count), 2):
        pair = (elements[column], elements[row])
        grid[row, column].plot([], [], **point_style("posterior", "posterior draws"))
        notes += _estimates(grid[row, column], fitted, pair)
        if count == 2:
            notes += add_contours(grid[row, column], fitted, pair)
    return finished(matrix, *notes)


def _estimates(axes: Any, fitted: Fitted, pair: Sequence[Element]) -> list[str]:
    notes = []
    for answer, size in (("mle", 11), ("map", 7)):
        point = [estimated(getattr(fitted, answer), element)[0] for element in pair]
        limits = (axes.get_xlim(), axes.get_ylim())
        near = [2 * a - b <= x <= 2 * b - a for x, (a, b) in zip(point, limits, strict=True)]
        if all(near):
            axes.plot(
                *point, **point_style(answer), markeredgecolor="white", markersize=size, zorder=5
            )
        for element, value, shown in zip(pair, point, near, strict=True):
            why = "is off the scale" if np.isfinite(value) else "does not exist"
            notes += [f"The {TITLES[answer]} of {element.label} {why}."] * (not shown)
    return notes
