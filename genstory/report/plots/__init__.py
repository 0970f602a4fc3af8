"""Every figure of a fit, by its kind."""

import inspect
from collections.abc import Callable
from typing import Any

from genstory.errors import GenstoryError, listed, suggestion
from genstory.figures.canvas import MOST_PANELS, drawing
from genstory.fitted import Fitted, refuse_partitioned
from genstory.report.plots.applied import effects, residuals, survival
from genstory.report.plots.arrival import arrival
from genstory.report.plots.boundary import boundary
from genstory.report.plots.chains import pairs, rank, trace
from genstory.report.plots.comparison import comparison
from genstory.report.plots.curve import curve
from genstory.report.plots.data.selection import default_elements
from genstory.report.plots.forest import forest
from genstory.report.plots.measures import score, sensitivity
from genstory.report.plots.predictive import predictive
from genstory.report.plots.shrinkage import shrinkage
from genstory.workflow.forward.partitions import refuse_reduced

KINDS: dict[str, Callable[..., Any]] = {
    "comparison": comparison,
    "forest": forest,
    "pairs": pairs,
    "trace": trace,
    "rank": rank,
    "predictive": predictive,
    "curve": curve,
    "boundary": boundary,
    "shrinkage": shrinkage,
    "arrival": arrival,
    "score": score,
    "sensitivity": sensitivity,
    "residuals": residuals,
    "effects": effects,
    "survival": survival,
}
_OF_THE_ROWS = ("predictive", "curve", "boundary", "arrival")
_OF_ALL_ROWS = ("shrinkage", "score", "residuals", "effects", "survival")  # or their statistics


def check_kind(kind: object) -> None:
    if not isinstance(kind, str) or kind not in KINDS:
        kinds = f"The kinds are {listed(KINDS, len(KINDS))}."
        fix = f"{suggestion(str(kind), KINDS)} {kinds}".strip()
        raise GenstoryError(f"{kind!r} is not a kind of plot.", fix=fix)


def plot(fitted: Fitted, kind: str | None = None, **options: Any) -> Any:
    """An ArviZ `PlotCollection`. With no kind: the comparison, or a forest of many parameters."""
    if kind is None:
        count = len(default_elements(fitted, options.get("names")))
        kind = "comparison" if count <= MOST_PANELS or "likelihood" in options else "forest"
    check_kind(kind)
    known = list(inspect.signature(KINDS[kind]).parameters)[1:]
    for option in options:
        if option not in known:
            fix = f"Its options are {listed(known)}."
            raise GenstoryError(f"the {kind} plot has no option {option}.", fix=fix)
    if kind in _OF_THE_ROWS:
        refuse_reduced(fitted, f"the {kind} plot")
    if kind in _OF_ALL_ROWS:
        refuse_partitioned(fitted, f"the {kind} plot")
    with drawing():
        return KINDS[kind](fitted, **options)
