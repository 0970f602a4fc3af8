"""The tables of `fit.score` and `fit.sensitivity`, drawn."""

from typing import Any

import numpy as np

from genstory.errors import GenstoryError
from genstory.figures.colours import COLOURS, TITLES
from genstory.fitted import Fitted
from genstory.report.plots.canvas import NOTE_COLOUR, finished, literal, panels, point_style
from genstory.workflow.predict.score import score as score_table
from genstory.workflow.studies.sensitivity import THRESHOLD
from genstory.workflow.studies.sensitivity import sensitivity as sensitivity_table

_MOST_ROWS = 40
_MEASURES = {
    "log_loss": "log loss (lower is better)",
    "accuracy": "accuracy (higher is better)",
    "rmse": "RMSE (lower is better)",
}


def score(fitted: Fitted, held_out: object = None, y: str | None = None) -> Any:
    if held_out is None:
        raise GenstoryError("a score needs rows that were not fitted.", fix="Pass held_out=.")
    table = score_table(fitted, held_out, y)
    measures = [name for name in _MEASURES if name in table]
    collection, found = panels(measures, "measure")
    for name, axes in zip(measures, found, strict=True):
        for place, (answer, value) in enumerate(table[name].items()):
            axes.plot(place, value, markersize=8, **point_style(answer))
        axes.set_xticks(range(len(table)), [TITLES[answer] for answer in table.index])
        axes.set(xlim=(-0.5, len(table) - 0.5), ylabel=_MEASURES[name])
    lacking = [TITLES[answer] for answer in table.index[~np.isfinite(table["log_loss"])]]
    return finished(collection, *(f"The {title} has no finite log loss." for title in lacking))


def sensitivity(fitted: Fitted) -> Any:
    whole = sensitivity_table(fitted)
    table = whole if len(whole) <= _MOST_ROWS else whole.nlargest(_MOST_ROWS, "prior")
    collection, (axes,) = panels(["sensitivity"], figsize=(6.8, 1.6 + 0.35 * len(table)))
    places = np.arange(len(table))
    for part, shift in (("prior", -0.2), ("likelihood", 0.2)):
        axes.barh(places + shift, table[part], 0.38, color=COLOURS[part], label=part)
    axes.axvline(THRESHOLD, color=NOTE_COLOUR, linestyle=":", label="threshold")
    axes.set_yticks(places, [literal(name) for name in table.index])
    axes.set(ylim=(len(table) - 0.5, -0.5), xlabel="how far power scaling moves the posterior")
    cut = f"Showing the {_MOST_ROWS} that the prior moves most." * (len(whole) > _MOST_ROWS)
    return finished(
        collection, "Both bars past the line suggest that prior and data conflict.", cut
    )
