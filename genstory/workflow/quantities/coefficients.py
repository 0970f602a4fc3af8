"""An estimate's table of coefficients."""

import numpy as np
import pandas as pd
from scipy import stats

from genstory.algebra import operations as op
from genstory.algebra.axes import Array, size_of
from genstory.algebra.expression import symbols_in
from genstory.errors import GenstoryError
from genstory.model.bound import BoundModel, Quantity
from genstory.model.labelling import element_names
from genstory.results import HAS_A_VALUE, PointEstimate
from genstory.workflow.options import one_of, tails_of
from genstory.workflow.quantities.intervals import Scale, critical_value, scale_of

COLUMNS = ["estimate", "se", "low", "high", "statistic", "df", "p", "status"]


def coefficients(
    model: BoundModel, estimate: PointEstimate, interval: str, prob: float
) -> pd.DataFrame:
    if one_of("interval", interval, ("wald", "profile")) == "profile":
        refuse_adjusted_profile(estimate)
    quantities = [q for q in model.filled.reported if q.name in estimate.point]
    parts = [_rows(model.filled, estimate, quantity, interval, prob) for quantity in quantities]
    table = pd.concat(parts or [pd.DataFrame(columns=COLUMNS)]).rename_axis("parameter")
    if estimate.kind == "mle" and symbols_in(model.penalty):  # it is biased towards the null
        table[["statistic", "p"]] = np.nan
    return table


def refuse_adjusted_profile(estimate: PointEstimate) -> None:
    if estimate.reml or estimate.errors != "model":
        lost = "REML" if estimate.reml else "the sandwich"
        raise GenstoryError(
            f"a profile interval follows the plain likelihood, and would ignore {lost}.",
            fix="Use summary()'s Wald intervals, or profile a plain MLE.",
        )


@np.errstate(all="ignore")
def _rows(
    model: BoundModel, estimate: PointEstimate, quantity: Quantity, interval: str, prob: float
) -> pd.DataFrame:
    name = quantity.name
    status = np.ravel(estimate.element_status[name])
    values = np.where(np.isin(status, (*HAS_A_VALUE, "diverges")), np.ravel(estimate[name]), np.nan)
    se = np.ravel(estimate.se[name])
    df = np.ravel(estimate.df[name]) if name in estimate.df else np.full(len(se), np.inf)
    scale, is_testable = _scale(model, quantity)
    df = np.where(se > 0, df, np.nan)
    low, high = scale.interval(
        values, se * critical_value(tails_of(prob)[1], np.where(se == 0, 1, df))
    )
    if interval == "profile" and estimate._profile:
        low, high = map(np.ravel, estimate._profile(name, prob))
    statistic = np.where(is_testable & (se > 0), values / se, np.nan)
    columns = (values, se, low, high, statistic, df, 2 * stats.t.sf(abs(statistic), df), status)
    return pd.DataFrame(
        dict(zip(COLUMNS, columns, strict=True)), element_names(model, name, quantity.axes)
    )


def _scale(model: BoundModel, quantity: Quantity) -> tuple[Scale, Array]:
    """The range of each element, and whether 0 lies inside it, as a z test needs."""
    scale, nowhere = scale_of(quantity.value, model.ranges), np.zeros(size_of(quantity.axes), bool)
    for unknown in model.unknowns_in([quantity.value]):
        if unknown.support.kind == "correlation" and unknown.name == quantity.name:
            return Scale(-1.0, 1.0), nowhere
        if unknown.support.kind == "covariance" and unknown.name == quantity.name:
            is_variance = op.identity(*unknown.event_axes).array(quantity.axes).ravel() > 0
            return Scale(np.where(is_variance, 0.0, -np.inf)), nowhere
    return scale, nowhere | bool(np.all(scale.lower < 0) and np.all(scale.upper > 0))
