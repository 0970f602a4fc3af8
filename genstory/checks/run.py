"""Every check of one fit."""

from typing import TYPE_CHECKING

from genstory.checks.curves import check_approximations
from genstory.checks.diagnostics import diagnostics
from genstory.checks.draws import check_draws
from genstory.checks.evidence import check_evidence
from genstory.checks.modes import check_modes
from genstory.exact.result import Exact
from genstory.model.bound import BoundModel
from genstory.results import Check, PointEstimate

if TYPE_CHECKING:
    import xarray as xr


def run_checks(
    model: BoundModel, mle: PointEstimate, mode: PointEstimate, idata: "xr.DataTree", exact: Exact
) -> tuple[Check, ...]:
    """A penalised MLE is not the closed form's, and an improper posterior has no draws."""
    estimates = [mle, mode] if model.penalty.equals(0) else [mode]
    of_draws = (*check_draws(idata, exact), *diagnostics(idata), *check_evidence(idata, exact))
    return (*check_modes(estimates, exact), *of_draws, *check_approximations(model, idata))
