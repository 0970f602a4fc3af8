"""The error of each Hilbert-space approximation, at the fitted kernel."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from genstory.algebra.expression import Expression, constant
from genstory.model.bound import BoundModel, dimension_name
from genstory.model.curves import approximation_error, too_coarse
from genstory.results import Check

if TYPE_CHECKING:
    import xarray as xr


def check_approximations(model: BoundModel, idata: "xr.DataTree") -> Iterator[Check]:
    """At the posterior's median. The MLE and the MAP have notices of their own."""
    approximate = [curve for curve in model.curves if curve.box]
    if not approximate:
        return
    draws, medians = idata["posterior"].to_dataset(), dict[Expression, Expression]()
    for unknown in (u for u in model.parameters if u.name in draws):
        median = draws[unknown.name].median(("chain", "draw"))
        array = median.transpose(*map(dimension_name, unknown.axes)).values
        medians[unknown.symbol] = constant(array, unknown.axes)
    for curve in approximate:
        if notice := too_coarse(curve, medians, "the posterior's median"):
            yield Check("approximation", False, notice.message, notice.names)
        elif (error := approximation_error(curve, medians)) is not None:
            message = (
                f"The approximation of {curve.name} has every covariance within "
                f"{max(error, 1e-4):.2%} of the variance."
            )
            yield Check("approximation", True, message, (curve.name,))
