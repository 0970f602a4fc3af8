"""The three answers for many parameters, one row each."""

from math import ceil, isfinite
from typing import Any

import numpy as np
from scipy.special import ndtri

from genstory.figures.colours import COLOURS, TITLES
from genstory.fitted import Fitted
from genstory.report.plots.canvas import (
    NOTE_COLOUR,
    Names,
    default_elements,
    finished,
    first_few,
    literal,
    panels,
    point_style,
)
from genstory.report.tables.elements import Element, draws_of, estimated
from genstory.report.tables.words import number, percent
from genstory.results import HAS_A_VALUE
from genstory.workflow.forward.options import tails_of

_MOST_ROWS = 240
_ROWS_IN_A_COLUMN = 50
_OFFSETS = {"mle": -0.27, "map": 0.0, "posterior": 0.27}


def forest(fitted: Fitted, names: Names = None, prob: float = 0.95) -> Any:
    tails_of(prob)
    elements, note = first_few(default_elements(fitted, names, whole=True), names, _MOST_ROWS)
    across = min(ceil(len(elements) / _ROWS_IN_A_COLUMN), 5)
    rows = ceil(len(elements) / across)
    parts = [elements[start : start + rows] for start in range(0, len(elements), rows)]
    width = 7 if across == 1 else 3.6 * across + 1
    height = 1.5 + rows * (0.36 if rows <= 20 else 0.22)
    labels = [part[0].label for part in parts]
    collection, axes = panels(labels, across=len(parts), figsize=(width, height), sharex=True)
    table = {element: _intervals(fitted, element, prob) for element in elements}
    limits = _limits(list(table.values()))
    for part, own in zip(parts, axes, strict=True):
        _column(own, fitted, {element: table[element] for element in part}, limits, prob)
        own.set(xlim=limits, ylim=(rows - 0.5, -0.5), xlabel="value")
    latent = any(estimated(fitted.mle, element)[2] == "latent" for element in elements)
    modes = "A latent's MLE and MAP marks are its modes, given those estimates."
    return finished(collection, note, modes * latent)


type Intervals = dict[str, tuple[float, float, float]]  # by answer: the point, and the two ends


def _intervals(fitted: Fitted, element: Element, prob: float) -> Intervals:
    found: Intervals = {}
    for answer in ("mle", "map"):
        value, se, status = estimated(getattr(fitted, answer), element)
        if status in (*HAS_A_VALUE, "latent") and isfinite(value):
            reach = ndtri((1 + prob) / 2) * se if answer == "mle" and isfinite(se) else 0.0
            found[answer] = (value, value - reach, value + reach)
    if (draws := draws_of(fitted, element)) is not None:
        median, lower, upper = np.quantile(draws, [0.5, *tails_of(prob)])
        found["posterior"] = (median, lower, upper)
    return found


def _limits(table: list[Intervals]) -> tuple[float, float]:
    """Wide enough for every posterior; one wild MLE does not squeeze the rest."""
    every = np.array(
        [x for row in table for own in row.values() for x in own if isfinite(x)] or [0]
    )
    core = [x for row in table for x in row.get("posterior", row.get("mle", ())) if isfinite(x)]
    low, high = min(core, default=every.min()), max(core, default=every.max())
    width = high - low or abs(high) or 1.0
    low, high = max(every.min(), low - width), min(every.max(), high + width)
    return low - 0.05 * width, high + 0.05 * width


def _column(
    axes: Any,
    fitted: Fitted,
    table: dict[Element, Intervals],
    limits: tuple[float, float],
    prob: float,
) -> None:
    size = 5 if len(table) <= 20 else 3
    labels = {
        "mle": f"MLE ± {number(ndtri((1 + prob) / 2))} se",
        "map": "MAP",
        "posterior": f"posterior median, {percent(prob)} equal-tailed interval",
    }
    axes.axvline(0, color="#999999", linewidth=0.7)
    for answer, offset in _OFFSETS.items():
        rows = [(k + offset, *row[answer]) for k, row in enumerate(table.values()) if answer in row]
        if rows:
            places, points, lower, upper = np.array(rows).T
            axes.hlines(places, lower, upper, color=COLOURS[answer], linewidth=1.2)
            axes.plot(points, places, **point_style(answer, labels[answer]), markersize=size)
    for place, (element, row) in enumerate(table.items()):
        if place % 2 == 0:
            axes.axhspan(place - 0.5, place + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
        if absent := _absent(fitted, element, row, limits):
            where = axes.get_yaxis_transform()
            axes.text(
                1.01, place, absent, transform=where, va="center", size=7.5, color=NOTE_COLOUR
            )
    axes.set_yticks(range(len(table)), [literal(element.label, 28) for element in table])
    axes.tick_params(axis="y", length=0, labelsize=9.5 if len(table) <= 20 else 8)


def _absent(fitted: Fitted, element: Element, row: Intervals, limits: tuple[float, float]) -> str:
    lacking: dict[str, list[str]] = {}
    for answer in ("mle", "map"):
        value, _, status = estimated(getattr(fitted, answer), element)
        if answer in row and not limits[0] <= value <= limits[1]:
            lacking.setdefault(f"at {number(value)}", []).append(TITLES[answer])
        elif status not in ("ok", "latent"):
            lacking.setdefault(status.replace("_", " "), []).append(TITLES[answer])
    if "posterior" not in row:
        lacking["improper"] = ["posterior"]
    return "; ".join(f"{', '.join(answers)} {why}" for why, answers in lacking.items())
