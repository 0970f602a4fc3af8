"""SMC's log evidence against the closed form, or else against importance sampling."""

from collections.abc import Iterator
from math import isfinite
from typing import TYPE_CHECKING

from genstory.exact.result import Exact
from genstory.results import Check

if TYPE_CHECKING:
    import xarray as xr

# In nats. It would move a Bayes factor by two thirds, and is ten times a sound run's error.
MOST_ERROR = 0.5


def check_evidence(idata: "xr.DataTree", exact: Exact) -> Iterator[Check]:
    if "log_evidence" not in idata.attrs:
        return
    value, error = idata.attrs["log_evidence"], idata.attrs["log_evidence_se"]
    said = f"The log evidence is {value:.2f}" + f" ± {error:.2f}" * isfinite(error)
    source, other = "the closed form", exact.log_evidence
    if other is None:
        source, other = "importance sampling", idata.attrs["log_evidence_by_importance"]
    advice = "Raise draws=, which gives SMC more particles."
    if not isfinite(other):
        yield Check("evidence", False, f"{said}, but {source} cannot confirm it. {advice}")
    elif abs(value - other) <= MOST_ERROR:
        yield Check("evidence", True, f"{said}, and {source} gives {other:.2f}.")
    else:
        yield Check("evidence", False, f"{said}, but {source} gives {other:.2f}. {advice}")
