"""Draws always have a mean and an sd. Whether the posterior has is a matter of its tails."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from genstory.algebra.axes import Array
from genstory.errors import Notice, listed
from genstory.inference.posterior.propriety import tail_indexes
from genstory.inference.posterior.samplers import MOST_PARETO_K, pareto_k
from genstory.model.bound import BoundModel
from genstory.model.labelling import element_names
from genstory.results import NO_MEAN, NO_SD

_MOST_ELEMENTS = 50  # among more, some would seem heavy by chance
_LEAST_DRAWS = 1000
_OUTERMOST = 0.002  # of the draws
# From the median to there, in half IQRs: 4.3 for a Normal, 11 for Student's t with 3 degrees of
# freedom, and 19 with 2.
_LONG_REACH = 9.0
_SLACK = 0.1  # in a tail's index, as it is measured
_MESSAGES = {
    NO_MEAN: "The posterior of {} has no mean and no sd: its tails are too heavy. Use the interval "
    "or the median of the draws. More rows, or a prior with light tails, would give it both.",
    NO_SD: "The posterior of {} has no finite sd: its tails are too heavy, and the mean of the "
    "draws settles slowly. Use the interval. More rows, or a prior with light tails, would help.",
    "heavy_tails": "The draws of {} have such heavy tails that its mean and sd may not exist, as "
    "those of a ratio seldom do. Use the interval or the median of the draws.",
}


def moment_notices(
    model: BoundModel, blocks: Sequence[BoundModel], posterior: xr.Dataset, fast: bool
) -> Iterator[Notice]:
    """Each names elements. A parameter's tail is measured; any other is judged by its draws."""
    owners = {u.name: (block, u) for block in blocks for u in block.parameters}
    hit: dict[str, list[str]] = {kind: [] for kind in _MESSAGES}
    for quantity in (q for q in model.reported if q.name in posterior):
        draws = posterior[quantity.name].values
        draws = draws.reshape(draws.shape[0] * draws.shape[1], -1)
        if draws.dtype.kind != "f" or draws.shape[1] > _MOST_ELEMENTS or len(draws) < _LEAST_DRAWS:
            continue
        if not (doubtful := np.flatnonzero(_reaches_far(draws))).size:
            continue
        labels = element_names(model, quantity.name, quantity.axes)
        owner = owners.get(quantity.name)
        indexes = tail_indexes(*owner, doubtful, fast) if owner else None
        for k, element in enumerate(doubtful):
            if indexes is None:
                kind = "heavy_tails" if _pareto_k(draws[:, element]) > MOST_PARETO_K else None
            else:
                order = indexes[k] - _SLACK
                kind = NO_MEAN if order < 1 else NO_SD if order < 2 else None
            if kind:
                hit[kind].append(labels[element])
    for kind, labels in hit.items():
        if labels:
            yield Notice(kind, _MESSAGES[kind].format(listed(labels)), tuple(labels))


def has_heavy_tails(draws: Array) -> Array:
    """For each column of draws of some quantity, whether its mean and sd may not exist."""
    heavy = np.zeros(draws.shape[1], dtype=bool)
    if draws.shape[1] <= _MOST_ELEMENTS and len(draws) >= _LEAST_DRAWS:
        for element in np.flatnonzero(_reaches_far(draws)):
            heavy[element] = _pareto_k(draws[:, element]) > MOST_PARETO_K
    return heavy


@np.errstate(all="ignore")
def _reaches_far(draws: Array) -> Array:
    low, first, middle, third, high = np.quantile(
        draws, [_OUTERMOST, 0.25, 0.5, 0.75, 1 - _OUTERMOST], axis=0
    )
    reach = np.maximum(high - middle, middle - low) / ((third - first) / 2)
    return np.asarray((reach > _LONG_REACH) & np.isfinite(reach))


@np.errstate(all="ignore")
def _pareto_k(draws: Array) -> float:
    """The shape of the farther tail (Vehtari et al. 2024); above 1 there is no mean."""
    return pareto_k(np.log(np.abs(draws - np.median(draws))))
