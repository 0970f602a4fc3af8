"""How far the prior and the likelihood each move the posterior, by ArviZ's power scaling."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr

from genstory.algebra.axes import Array
from genstory.errors import GenstoryError
from genstory.fitted import Fitted, refuse_partitioned
from genstory.progress import progress as progress_bar
from genstory.workflow.forward.groups import log_likelihood, log_prior
from genstory.workflow.forward.values import posterior_of, sample_shape
from genstory.workflow.studies.replicate import estimand_names, estimands

THRESHOLD = 0.05  # ArviZ's
COMPONENTS = ("prior", "likelihood")
_FLAT = 1e-9  # nats; a log density that varies less is constant, up to rounding
_TIE_BREAK = 1e-6  # nats; too little to move any weight that matters


def sensitivity(fitted: Fitted, progress: bool | None = None) -> pd.DataFrame:
    """Only priors with no unknown in them are scaled; a hierarchy's inner lines are left alone."""
    return sensitivity_table(scaling_groups(fitted, progress))


def scaling_groups(fitted: Fitted, progress: bool | None = None) -> xr.DataTree:
    """What power scaling needs: the draws, and each draw's log prior and log likelihood."""
    refuse_partitioned(fitted, "power scaling")
    model, posterior, shape = fitted.model, posterior_of(fitted), sample_shape(fitted)
    wanted = [quantity for quantity in estimands(model) if quantity.name in posterior]
    if not wanted:
        raise GenstoryError(
            "the fit has no posterior of a parameter.", fix="Give one a proper prior."
        )
    flat = np.concatenate([posterior[q.name].values.reshape(*shape, -1) for q in wanted], axis=-1)
    draws = {"value": (("chain", "draw", "name"), flat * 1.0)}
    groups = {"posterior": xr.Dataset(draws, {"name": list(estimand_names(model, wanted))})}
    rng = np.random.default_rng(fitted.settings.seed)
    with progress_bar("Scaling", len(COMPONENTS), progress) as advance:
        for component, terms in zip(COMPONENTS, (log_prior, log_likelihood), strict=True):
            arrays = (array.reshape(*shape, -1) for array, _ in terms(fitted, rng).values())
            total = sum((array.sum(axis=-1) for array in arrays), np.zeros(shape))
            # ArviZ cannot fit a tail of tied weights, as a discrete parameter gives.
            untied = total + np.linspace(0, _TIE_BREAK, total.size).reshape(shape)
            groups[f"log_{component}"] = xr.Dataset(
                {"total": (("chain", "draw"), untied)}, attrs={"is_flat": np.ptp(total) <= _FLAT}
            )
            advance(1)
    return xr.DataTree.from_dict(groups)


def sensitivity_table(groups: xr.DataTree) -> pd.DataFrame:
    """Power-scaling sensitivity and its diagnosis (Kallioinen and others, 2024)."""
    names = pd.Index(groups["posterior"].dataset["name"].values.tolist(), name="name")
    table = pd.DataFrame({part: _distances(groups, part) for part in COMPONENTS}, names)
    strong = table >= THRESHOLD
    table["diagnosis"] = np.select(
        [strong["prior"] & strong["likelihood"], strong["prior"]],
        ["potential prior-data conflict", "potential strong prior / weak likelihood"],
        "✓",
    )
    return table


def with_elements(groups: xr.DataTree, places: Array) -> xr.DataTree:
    """The same groups, with only the elements at these places."""
    return groups.isel(name=places, missing_dims="ignore")


def _distances(groups: xr.DataTree, component: str) -> Array:
    """How far each element of the draws moves when the component is raised to a power."""
    from arviz_stats import psense

    varies = np.ptp(groups["posterior"].dataset["value"].values, axis=(0, 1)) > 0
    distances = np.zeros(len(varies))
    if groups[f"log_{component}"].attrs["is_flat"] or not varies.any():
        return distances
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "DataTree.ds", FutureWarning)  # within ArviZ
        try:
            varying = with_elements(groups, np.flatnonzero(varies))
            distances[varies] = psense(varying, group=component)["value"].values
        except ValueError as error:  # a few draws carry all the weight
            fix = "See fit.checks: the chains may not have converged."
            raise GenstoryError(f"these draws cannot be reweighted: {error}.", fix=fix) from None
    return distances
