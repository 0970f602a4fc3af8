"""Say why the three answers differ, where they differ by much."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from genstory.errors import Notice, listed
from genstory.model.bound import BoundModel
from genstory.model.labelling import element_names
from genstory.results import NO_MEAN, NO_SD, SEVERAL_MODES, PointEstimate

if TYPE_CHECKING:
    import xarray as xr

_FAR_APART = 0.5  # posterior sds between the mode and the mean
_LEAST_DRAWS = 400  # with fewer, such a difference may be Monte Carlo error
_ROUNDING = 1e-9  # of a value: the least unit in which a difference is measured
_MESSAGES = {
    "prior_pull": "The prior moved the MAP of {} from the MLE, by {} standard errors.",
    "skew": "The MAP of {} is {} sd from the posterior mean, as the posterior is skewed.",
}


class _Difference(NamedTuple):
    name: str
    label: str  # of the element
    size: float


def differences(
    model: BoundModel,
    mle: PointEstimate,
    mode: PointEstimate,
    idata: "xr.DataTree",
    told: Sequence[Notice],
) -> Iterator[Notice]:
    drawn = idata["posterior"].data_vars if "posterior" in idata.children else {}
    parameters = {unknown.name for unknown in model.parameters if not unknown.is_discrete}
    pulls, skews = list[_Difference](), list[_Difference]()
    for quantity in (q for q in model.reported if q.name in parameters):
        name, labels = quantity.name, element_names(model, quantity.name, quantity.axes)
        pulls += _large_differences(name, labels, mode[name], mle[name], mle.se[name], 1.0)
        draws = drawn[name].values.reshape(-1, len(labels)) if name in drawn else np.zeros(0)
        if len(draws) >= _LEAST_DRAWS:
            skews += _large_differences(
                name, labels, mode[name], draws.mean(0), draws.std(0), _FAR_APART
            )
    # A mean between modes, or one that does not exist, has been explained already.
    explained = {x for n in told if n.kind in (SEVERAL_MODES, NO_MEAN, NO_SD) for x in n.names}
    skews = [skew for skew in skews if explained.isdisjoint((skew.name, skew.label))]
    for kind, large in (("prior_pull", pulls), ("skew", skews)):
        if large:
            most = f"{'up to ' * (len(large) > 1)}{max(each.size for each in large):.1f}"
            message = _MESSAGES[kind].format(listed([each.label for each in large], 4), most)
            yield Notice(kind, message, tuple(dict.fromkeys(each.name for each in large)))


@np.errstate(all="ignore")
def _large_differences(
    name: str, labels: list[str], mode: Any, other: Any, unit: Any, least: float
) -> list[_Difference]:
    """The elements of the mode that are more than `least` units from the other answer."""
    mode, other, unit = np.ravel(mode), np.ravel(other), np.ravel(unit)
    # A fixed element, as on a correlation matrix's diagonal, differs only by rounding.
    sizes = np.abs(mode - other) / np.maximum(unit, _ROUNDING * np.abs(mode))
    pairs = zip(labels, sizes, strict=True)
    return [_Difference(name, label, size) for label, size in pairs if least < size < np.inf]
