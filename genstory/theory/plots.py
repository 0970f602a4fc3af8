"""Pictures of what a class of hypotheses can and cannot do."""

from itertools import product
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np

from genstory.errors import GenstoryError
from genstory.figures.colours import COLOURS
from genstory.theory.bounds import Between, sauer, whole
from genstory.theory.classes import HypothesisClass, as_points

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_MOST_DRAWN, _LONGEST_CURVE = 6, 500
_LONGEST_TITLE = 70  # characters
_ONE, _REFUSED = COLOURS["posterior"], COLOURS["mle"]


def plot_labellings(hypotheses: HypothesisClass, points: Any) -> "Figure":
    """Every labelling of up to six points on a line or a plane, with a witness where there is one.

    >>> from genstory.theory import Intervals
    >>> len(plot_labellings(Intervals(), [1, 2, 3]).axes)
    8
    """
    from genstory.figures.figure import ShownFigure
    from genstory.figures.text import literal, with_fonts

    array = as_points(points, hypotheses.dim)
    count, dim = array.shape
    if count > _MOST_DRAWN or dim > 2:
        fix = f"Give at most {_MOST_DRAWN} points, on a line or a plane; labellings lists more."
        raise GenstoryError(f"{count} points in {dim} dimensions cannot be drawn.", fix=fix)
    witnesses = hypotheses.labellings(array)
    flat = np.hstack([array, np.zeros((count, 2 - dim))])
    margin = 0.35 * np.where(np.ptp(flat, axis=0) > 0, np.ptp(flat, axis=0), 2)
    low, high = flat.min(axis=0) - margin, flat.max(axis=0) + margin
    x, y = np.meshgrid(*map(np.linspace, low, high, (300, 300 if dim == 2 else 2)))
    grid = np.column_stack([x.ravel(), y.ravel()])[:, :dim]
    columns = 2 ** ((count + 1) // 2)
    rows = 2**count // columns
    size = (max(5.0, 1.5 * columns), (0.7, 1.5)[dim - 1] * rows + 0.7)
    figure = ShownFigure(figsize=size, layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False).ravel()
    for panel, labels in zip(panels, product((0, 1), repeat=count), strict=True):
        panel.set(xticks=[], yticks=[], xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        if labels in witnesses:
            region = witnesses[labels](grid).reshape(x.shape)
            panel.contourf(x, y, region, [0.5, 1.5], colors=[_ONE], alpha=0.18)
            if region.min() < region.max():
                panel.contour(x, y, region, [0.5], colors=[_ONE], linewidths=1)
        else:
            panel.spines[:].set(color=_REFUSED, linewidth=2)
            panel.text(
                0.5, 0.03, "impossible", ha="center", color=_REFUSED, transform=panel.transAxes
            )
        faces = [_ONE if label else "white" for label in labels]
        panel.scatter(*flat.T, c=faces, edgecolors="black", s=45, zorder=3)
    title = f"{literal(repr(hypotheses), _LONGEST_TITLE)}: {len(witnesses)} of {2**count}"
    figure.suptitle(f"{title} labellings\nFilled points and shade are 1", fontsize=11)
    return with_fonts(figure)


def plot_growth(hypotheses: HypothesisClass, up_to: int = 12) -> "Figure":
    """The growth function against 2^M and Sauer's bound.

    >>> from genstory.theory import Halfspaces
    >>> figure = plot_growth(Halfspaces(2))
    """
    from matplotlib.ticker import MaxNLocator

    from genstory.figures.figure import ShownFigure
    from genstory.figures.text import literal, with_fonts

    if whole("up_to", up_to) > _LONGEST_CURVE:
        raise GenstoryError(f"up_to is {up_to}.", fix=f"Give at most {_LONGEST_CURVE}.")
    sizes, vc = range(1, int(up_to) + 1), hypotheses.vc_dimension
    counts = [hypotheses.growth(m) for m in sizes]
    ends = [(n.lower, n.upper) if isinstance(n, Between) else (n, n) for n in counts]
    lower, upper = np.array(ends, dtype=float).T
    figure = ShownFigure(figsize=(6.4, 4.2), layout="constrained")
    panel = figure.subplots()
    panel.plot(sizes, 2.0 ** np.array(sizes), ":", color="black", label="$2^M$", zorder=3)
    if vc != inf:
        most = vc.upper if isinstance(vc, Between) else vc
        limits = [float(sauer(m, most)) for m in sizes]
        panel.plot(sizes, limits, "--", color=_REFUSED, label=f"Sauer's bound, d = {most}")
    exact = np.where(lower == upper, lower, np.nan)
    panel.plot(sizes, exact, "o-", color=_ONE, markersize=4, label="growth function")
    if np.any(lower < upper):
        panel.fill_between(sizes, lower, upper, color=_ONE, alpha=0.2, lw=0, label="bounds on it")
    panel.set(yscale="log", xlabel="points, M", ylabel="labellings")
    title = literal(repr(hypotheses), _LONGEST_TITLE)
    panel.set_title(f"{title}\nVC dimension {'infinite' if vc == inf else vc}", fontsize=11)
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.legend(frameon=False)
    return with_fonts(figure)
