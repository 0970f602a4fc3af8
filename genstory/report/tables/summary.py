"""The three answers in one data frame."""

from collections.abc import Sequence
from math import nan
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genstory.algebra.axes import Array
from genstory.report.tables.elements import (
    Element,
    all_draws,
    element_draws,
    elements_of,
    estimated,
    quantities,
)
from genstory.results import NO_MEAN, NO_SD
from genstory.workflow.options import tails_of

if TYPE_CHECKING:
    from genstory.fitted import Fitted

_POSTERIOR = ("mean", "sd", "lower", "upper", "r_hat", "ess")
_COLUMNS = ("mle", "se", "mle_status", "map", "map_status", *_POSTERIOR, "exact")
_FEWEST_DRAWS = 4  # below which ArviZ has no diagnostics


def summary(fitted: "Fitted", prob: float = 0.95) -> pd.DataFrame:
    """One row for each element of each parameter, reported definition and latent."""
    model = fitted.model
    return summary_of(fitted, [e for q in quantities(model) for e in elements_of(model, q)], prob)


def summary_of(fitted: "Fitted", elements: Sequence[Element], prob: float) -> pd.DataFrame:
    tails = tails_of(prob)
    draws = {name: all_draws(fitted, name) for name in {element.name for element in elements}}

    def row(element: Element) -> tuple[object, ...]:
        mode, _, mode_status = estimated(fitted.map, element)
        of_name = draws[element.name]
        posterior = (
            (nan,) * 6 if of_name is None else _described(element_draws(of_name, element), tails)
        )
        lacks = {notice.kind for notice in fitted.notices if element.label in notice.names}
        absent = 2 if NO_MEAN in lacks else int(NO_SD in lacks)
        posterior = (*posterior[: 2 - absent], *(nan,) * absent, *posterior[2:])
        exact = fitted.exact.label(element.name, element.index) or ""
        return (*estimated(fitted.mle, element), mode, mode_status, *posterior, exact)

    index = pd.Index([element.label for element in elements], name="parameter")
    table = pd.DataFrame(map(row, elements), index=index, columns=list(_COLUMNS))
    table.attrs["interval"] = {"prob": prob, "kind": "equal-tailed"}
    return table


def _described(draws: Array, tails: tuple[float, float]) -> tuple[float, ...]:
    from arviz_stats.base import array_stats

    if draws.min() == draws.max():  # pinned: there is nothing to diagnose
        return draws.min(), 0.0, draws.min(), draws.min(), nan, nan
    with np.errstate(all="ignore"):
        lower, upper = np.quantile(draws, tails)
        mean, sd = draws.mean(), draws.std(ddof=1)
        judged = draws.shape[1] >= _FEWEST_DRAWS and bool(np.isfinite(sd)) and sd > 0
        # ArviZ takes a range under 1e-15 for a constant, whatever the units.
        unit = (draws - mean) / sd
        r_hat = float(array_stats.rhat(unit)) if judged and len(draws) > 1 else nan
        ess = float(array_stats.ess(unit)) if judged else nan
    return mean, sd, lower, upper, r_hat, ess
