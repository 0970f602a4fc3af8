"""Say why the three answers differ, where they differ by much."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from genstory.errors import Notice, listed
from genstory.inference.explanations import element_names
from genstory.model.bound import BoundModel
from genstory.results import Estimate

if TYPE_CHECKING:
    import xarray as xr

_FAR_APART = 0.5  # posterior sds between the mode and the mean


def differences(
    model: BoundModel, mle: Estimate, mode: Estimate, idata: "xr.DataTree"
) -> Iterator[Notice]:
    drawn = idata["posterior"].data_vars if "posterior" in idata.children else {}
    parameters = {unknown.name for unknown in model.parameters if not unknown.is_discrete}
    pulled: dict[str, tuple[str, float]] = {}
    skewed: dict[str, tuple[str, float]] = {}
    for quantity in (q for q in model.reported if q.name in parameters):
        name, labels = quantity.name, element_names(model, quantity)
        # A fixed element, as on a correlation matrix's diagonal, differs only by rounding.
        rounding = 1e-9 * np.abs(np.ravel(mode[name]))
        with np.errstate(all="ignore"):
            pull = np.abs(np.ravel(mode[name]) - np.ravel(mle[name])) / np.maximum(
                np.ravel(mle.se[name]), rounding
            )
            pulled |= {
                label: (name, size)
                for label, size in zip(labels, pull, strict=True)
                if 1 < size < np.inf
            }
            if name in drawn:
                draws = drawn[name].values.reshape(-1, len(labels))
                gap = np.abs(np.ravel(mode[name]) - draws.mean(axis=0)) / np.maximum(
                    draws.std(axis=0), rounding
                )
                skewed |= {
                    label: (name, size)
                    for label, size in zip(labels, gap, strict=True)
                    if _FAR_APART < size < np.inf
                }
    for kind, found, message in (
        (
            "prior_pull",
            pulled,
            "The prior moved the MAP of {} from the MLE, by {} standard errors.",
        ),
        (
            "skew",
            skewed,
            "The MAP of {} is {} sd from the posterior mean, as the posterior is skewed.",
        ),
    ):
        if found:
            most = f"{'up to ' * (len(found) > 1)}{max(size for _, size in found.values()):.1f}"
            names = tuple(dict.fromkeys(name for name, _ in found.values()))
            yield Notice(kind, message.format(listed(found, 4), most), names)
