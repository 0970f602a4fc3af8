"""For each parameter: prior, likelihood, posterior and exact curve, with the MLE and the MAP."""

from math import isfinite
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from genstory.algebra.axes import Array, size_of
from genstory.figures.colours import COLOURS, TITLES
from genstory.fitted import Fitted
from genstory.report.plots.canvas import (
    MOST_PANELS,
    NOTE_COLOUR,
    Names,
    default_elements,
    finished,
    first_few,
    line_style,
    literal,
    panels,
    point_style,
)
from genstory.report.plots.data.densities import Densities, smoothed
from genstory.report.tables.elements import Element, draws_of, estimated, exact_of
from genstory.report.tables.words import number
from genstory.results import HAS_A_VALUE
from genstory.workflow.forward.values import text_labels

_GRID = 241
_MOST_WORK = 500_000  # observations × panels, beyond which profiles are drawn only if asked for


def comparison(fitted: Fitted, names: Names = None, likelihood: bool | None = None) -> Any:
    elements, note = first_few(default_elements(fitted, names), names, MOST_PANELS)
    if likelihood is None:
        model = fitted.model
        rows = sum(size_of(variable.axes) for variable in model.observed) * (
            20 if model.latents else 1
        )
        unknown = sum(size_of(unknown.axes) for unknown in model.parameters)
        likelihood = rows * len(elements) <= _MOST_WORK and unknown <= 250
        note += (
            "" if likelihood else " The likelihood is slow to profile; likelihood=True draws it."
        )
    collection, axes = panels([element.label for element in elements])
    densities = Densities(fitted)
    for element, own in zip(elements, axes, strict=True):
        _panel(own, densities, element, likelihood)
    return finished(collection, note.strip())


def _panel(axes: Any, densities: Densities, element: Element, likelihood: bool) -> None:
    fitted, discrete = densities.fitted, densities.is_discrete(element)
    axes.set_xlabel(literal(element.label))
    axes.set_ylabel("probability" if discrete else "density")
    chains = draws_of(fitted, element)
    draws = None if chains is None else chains[np.isfinite(chains)]
    notes = ["posterior: improper"] * (draws is None)
    if draws is not None and (not draws.size or (not discrete and np.ptp(draws) == 0)):
        _write(axes, [f"every draw is {number(draws[0])}" if draws.size else "no draw is finite"])
        axes.set(xticks=[], yticks=[], ylabel="")
        return
    grid = _grid(densities, element, draws)
    if grid is None:
        axes.set(xticks=[], yticks=[])
    else:
        notes += _curves(axes, densities, element, draws, grid, likelihood)
    for answer in ("mle", "map"):
        value, _, status = estimated(getattr(fitted, answer), element)
        plain = discrete and status == "boundary"  # as every discrete value is
        notes += _mark(axes, answer, value, "ok" if plain else status, grid)
    if grid is not None and (labels := text_labels(fitted.model, element.name)):
        texts = [literal(labels[int(place)], 16) for place in grid]
        axes.set_xticks(grid, texts, rotation=90 * (sum(map(len, texts)) > 30))
    _write(axes, notes)


def _grid(densities: Densities, element: Element, draws: Array | None) -> Array | None:
    """Over the bulk of the posterior, and the estimates unless they are far from it."""
    found = [estimated(e, element) for e in (densities.fitted.mle, densities.fitted.map)]
    points = [(value, se) for value, se, _ in found if isfinite(value)]
    if draws is not None and draws.size:
        low, first, third, high = np.quantile(draws, [0.001, 0.25, 0.75, 0.999])
        fence = 6 * (third - first) or high - low  # a long tail must not squeeze the rest
        low, high = max(low, first - fence), min(high, third + fence)
    elif points:
        value, se = points[0]
        reach = 4 * se if se > 0 else abs(value) or 1.0
        low, high = value - reach, value + reach
    else:
        return None
    width = high - low
    near = [value for value, _ in points if low - 2 * width <= value <= high + 2 * width]
    low, high = min([low, *near]), max([high, *near])
    lower, upper = densities.limits(element)
    if densities.is_discrete(element):
        whole = draws is None or bool(np.all(draws == np.round(draws)))
        if draws is not None and (not whole or high - low > 2000):
            return np.unique(draws)
        return np.arange(max(np.floor(low) - 2, lower), min(np.ceil(high) + 2, upper) + 1)
    if high - low > 0.4 * (upper - lower):
        low, high = lower, upper
    margin = 0.12 * (high - low) or 0.1 * abs(high) or 1.0
    return np.linspace(max(low - margin, lower), min(high + margin, upper), _GRID)


def _curves(
    axes: Any,
    densities: Densities,
    element: Element,
    draws: Array | None,
    grid: Array,
    likelihood: bool,
) -> list[str]:
    """Draws them, and says which could not be drawn."""
    discrete, exact = densities.is_discrete(element), exact_of(densities.fitted, element)
    dots = {"marker": ".", "linewidth": 0.8} if discrete and len(grid) < 40 else {}
    prior = densities.prior(element, grid)
    notes = ["prior: flat"] * (prior is None and densities.has_flat_prior(element))
    if prior is not None:
        axes.plot(grid, prior, **line_style("prior"), **dots)
    heights = [] if draws is None else _posterior(axes, densities, element, draws, grid)
    title, numerical = "exact posterior", densities.fitted.exact.quadrature
    if exact is None and not discrete and element.name in numerical:
        title, exact = "posterior by quadrature", numerical[element.name].marginal(element.index)
    if exact is not None:
        curve = exact.pmf(grid) if hasattr(exact, "pmf") else exact.pdf(grid)
        axes.plot(
            grid,
            curve,
            **line_style("exact", title) | {"linewidth": 2} | dots,
            zorder=4,
        )
        heights.append(_height(curve))
    peak = max(heights, default=1.0 if prior is None else _height(prior) or 1.0)
    if likelihood and densities.block_of(densities.expression(element)):
        profile = densities.log_likelihood(element, grid)
        if profile is not None and np.isfinite(profile).any():
            scaled = peak * np.exp(profile - profile[np.isfinite(profile)].max())
            axes.plot(grid, scaled, **line_style("likelihood", "likelihood (scaled)"), **dots)
        elif not discrete:
            notes.append("likelihood: no profile found")
    top = max(peak, min(_height(prior), 2 * peak)) if prior is not None else peak
    margin = 0.6 if discrete else 0.01 * (grid[-1] - grid[0])
    axes.set(xlim=(grid[0] - margin, grid[-1] + margin), ylim=(0, 1.25 * top))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=discrete))
    return notes


def _height(curve: Array) -> float:
    """The top of a curve, short of a pole at either end."""
    inner = curve[2:-2] if len(curve) == _GRID else curve
    return float(np.max(inner, initial=0.0, where=np.isfinite(inner)))


def _posterior(
    axes: Any, densities: Densities, element: Element, draws: Array, grid: Array
) -> list[float]:
    colour = COLOURS["posterior"]
    if densities.is_discrete(element):
        shares = (draws[:, None] == grid).mean(axis=0)
        width = 0.8 * np.diff(grid).min(initial=1.0)
        axes.bar(grid, shares, width, color=colour, alpha=0.45, label="posterior")
        return [shares.max()]
    curve = smoothed(draws, grid, densities.reach(element))
    if curve is None:
        return []
    axes.fill_between(grid, curve, color=colour, alpha=0.15, linewidth=0)
    axes.plot(grid, curve, **line_style("posterior"))
    return [curve.max()]


def _mark(axes: Any, answer: str, value: float, status: str, grid: Array | None) -> list[str]:
    """Marks an estimate, or says why it has no mark."""
    title, word = TITLES[answer], status.replace("_", " ")
    if status not in (*HAS_A_VALUE, "latent") or not isfinite(value):
        return [f"no {title}: {word}"]
    if grid is None or not grid[0] <= value <= grid[-1]:
        return [f"{title}: {number(value)}, off the scale"]
    style = point_style(answer)
    axes.axvline(value, ymax=0.82, color=style["color"], linewidth=1)
    height = 0.03 if answer == "mle" else 0.09  # so that one never hides the other
    axes.plot(value, height, **style, transform=axes.get_xaxis_transform(), clip_on=False, zorder=5)
    return [] if status == "ok" else [f"{title}: {word}"]


def _write(axes: Any, notes: list[str]) -> None:
    lines = ["; ".join(notes[start : start + 2]) for start in range(0, len(notes), 2)]
    axes.text(
        0.02, 1, "\n".join(lines), transform=axes.transAxes, va="top", size=8, color=NOTE_COLOUR
    )
